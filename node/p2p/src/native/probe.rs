//! Reads the network and the greeting that a node sends to every peer, for `nitro init` and `nitro
//! doctor`. It needs no engine.

use nitro_engine::wire::{Frame, Query};

use super::Direct;
use crate::{address::Target, prelude::*, swarm::CONNECT_WITHIN};

/// What a node of the native dialect says of itself. Only its address is proved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Probed {
    pub address: Address,
    /// As it was dialled, in its usual spelling.
    pub multiaddr: String,
    pub network: Network,
    pub serves_mailbox: bool,
    /// The ERC-20 tokens that it allows. Only [`probe_hub`] asks for them.
    pub tokens: Vec<Address>,
}

/// Connects, reads the greeting and disconnects. Use a throwaway key: with a real node's key, the
/// peer would send that node's messages here.
pub async fn probe(multiaddr: &str, key: &Signer) -> Result<Probed, Error> {
    probe_within_limit(multiaddr, key, false).await
}

/// Like [`probe`], and also waits for the node's terms.
pub async fn probe_hub(multiaddr: &str, key: &Signer) -> Result<Probed, Error> {
    probe_within_limit(multiaddr, key, true).await
}

async fn probe_within_limit(
    multiaddr: &str,
    key: &Signer,
    asks_terms: bool,
) -> Result<Probed, Error> {
    let target: Target = multiaddr.parse()?;
    let late = || broken(format_args!("no answer within {CONNECT_WITHIN:?}"));
    match tokio::time::timeout(CONNECT_WITHIN, ask(&target, key, asks_terms))
        .await
        .unwrap_or_else(|_| Err(late()))
    {
        Err(Error::Unreachable(cause)) => Err(target.unreachable(cause)),
        answer => answer,
    }
}

async fn ask(target: &Target, key: &Signer, asks_terms: bool) -> Result<Probed, Error> {
    let mut link = Direct::open(target, key).await?;
    let network = link.network;
    if asks_terms {
        let queries = vec![Query { asks_terms, ..Query::default() }];
        link.send(Frame { queries, ..Frame::default() }.encode()).await?;
    }
    let (mut greeting, mut terms) = (None, None);
    loop {
        let frame = Frame::decode(&link.receive().await?);
        let frame = frame.map_err(|error| Error::Mismatch(error.to_string()))?;
        greeting = greeting.or(frame.greeting);
        terms = terms.or(frame.findings.into_iter().find_map(|finding| finding.terms));
        if let Some(greeting) = greeting.as_ref().filter(|_| terms.is_some() || !asks_terms) {
            let assets = terms.into_iter().flat_map(|terms| terms.assets).map(|it| it.asset);
            return Ok(Probed {
                address: target.address,
                multiaddr: target.multiaddr.to_string(),
                network,
                serves_mailbox: greeting.serves_mailbox,
                tokens: assets.filter(|asset| *asset != Address::ZERO).collect(),
            });
        }
    }
}

//! Reads the network and the greeting that a node sends to every peer, for `nitro init` and `nitro
//! doctor`. It needs no engine.

use futures::SinkExt;
use libp2p::swarm::{SwarmEvent, dial_opts::DialOpts};
use nitro_engine::wire::{Frame, Hello, MAX_FRAME_BYTES, Query};
use tokio_util::{
    codec::{Framed, LengthDelimitedCodec},
    compat::FuturesAsyncReadCompatExt,
};

use super::BehaviourEvent;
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
    let mut swarm = super::swarm(key)?;
    let dial = DialOpts::peer_id(target.peer_id).addresses(vec![target.multiaddr.clone()]);
    swarm.dial(dial.build()).map_err(|error| dial_fault(&error))?;
    let stream = loop {
        match swarm.select_next_some().await {
            SwarmEvent::Behaviour(BehaviourEvent::Streams((.., stream))) => break stream?,
            SwarmEvent::OutgoingConnectionError { error, .. } => return Err(dial_fault(&error)),
            SwarmEvent::ConnectionClosed { .. } => return Err(hung_up()),
            _ => {}
        }
    };
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
    let mut stream = Framed::new(stream.compat(), codec);
    let unreadable = |error: nitro_engine::wire::WireError| Error::Mismatch(error.to_string());
    let hello = stream.next().await.ok_or_else(hung_up)?.map_err(broken)?;
    let Hello { network } = Hello::decode(&hello).map_err(unreadable)?;
    // A node greets only peers on its own network, so claim that network.
    stream.send(Hello { network }.encode()).await.map_err(broken)?;
    if asks_terms {
        let queries = vec![Query { asks_terms, ..Query::default() }];
        stream.send(Frame { queries, ..Frame::default() }.encode()).await.map_err(broken)?;
    }
    let (mut greeting, mut terms) = (None, None);
    loop {
        let frame = stream.next().await.ok_or_else(hung_up)?.map_err(broken)?;
        if frame.is_empty() {
            continue;
        }
        let frame = Frame::decode(&frame).map_err(unreadable)?;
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

//! Answers the RPC calls that do not need the engine: the node's identity, its health, and dialling
//! a peer. It reads the chain client's health and uses the transport.

use futures::future::join_all;
use nitro_engine::figures::Cover;
use nitro_p2p::Transport;
use nitro_protocols::Network;
use nitro_rpc::server;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::api::{Address, CallError, ErrorKind, Info, Token};

/// A node's health. As JSON it is the body of `GET /health`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    pub status: HealthStatus,
    /// What an operator should look at, in words.
    pub problems: Vec<String>,
    chain: nitro_chain::Health,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guardians: Vec<Cover>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HealthStatus {
    /// It has yet to catch up with the chain, or to try its configured peers.
    Starting,
    Ok,
    /// It works, but has problems, such as too little gas for a dispute.
    Degraded,
    /// It has not been able to read the chain's newest block lately.
    Behind,
}

pub(crate) struct Host {
    pub(crate) address: Address,
    pub(crate) network: Network,
    pub(crate) tokens: Vec<Token>,
    pub(crate) transport: Transport,
    pub(crate) chain: watch::Receiver<nitro_chain::Health>,
    pub(crate) cover: watch::Receiver<Vec<Cover>>,
    pub(crate) warnings: watch::Receiver<Vec<(Address, String)>>,
    /// Cancelled by [`Host::warm_up`] when the node becomes ready.
    pub(crate) started: CancellationToken,
}

impl Host {
    /// Waits for the chain and tries each peer once. The engine keeps trying those that fail.
    pub(crate) async fn warm_up(&self, peers: Vec<(Address, String)>) {
        let tries = peers.iter().map(|(peer, multiaddr)| async move {
            if let Err(error) = self.transport.connect(multiaddr).await {
                tracing::warn!(%peer, %error, "a configured peer cannot be reached yet");
            }
        });
        let mut chain = self.chain.clone();
        let caught_up = async { chain.wait_for(|health| health.caught_up).await.is_ok() };
        if tokio::join!(caught_up, join_all(tries)).0 {
            self.started.cancel();
            tracing::info!("ready");
        }
    }

    pub(crate) fn report(&self) -> Health {
        let chain = self.chain.borrow().clone();
        let (guardians, mut problems) = (self.cover.borrow().clone(), chain.problems.clone());
        problems.extend(guardians.iter().filter_map(|guardian| guardian.problem.clone()));
        problems.extend(self.warnings.borrow().iter().map(|(_, warning)| warning.clone()));
        let status = if !self.started.is_cancelled() {
            HealthStatus::Starting
        } else if !chain.caught_up {
            HealthStatus::Behind
        } else if chain.short_of_gas || !problems.is_empty() {
            HealthStatus::Degraded
        } else {
            HealthStatus::Ok
        };
        Health { status, problems, chain, guardians }
    }
}

#[async_trait::async_trait]
impl server::Host for Host {
    fn info(&self) -> Info {
        Info::new(
            self.address,
            self.transport.peer_id(),
            self.transport.multiaddrs(),
            self.network,
            self.tokens.clone(),
            self.report().problems,
        )
    }

    fn health(&self) -> server::Health {
        let health = self.report();
        let ready = matches!(health.status, HealthStatus::Ok | HealthStatus::Degraded);
        server::Health { ready, body: serde_json::to_value(health).unwrap_or_default() }
    }

    fn chain(&self) -> server::ChainFigures {
        let Health { problems, chain, .. } = self.report();
        server::ChainFigures {
            head: chain.head,
            lag_blocks: chain.lag_blocks,
            lag_seconds: chain.lag_seconds,
            gas_balance: chain.gas_balance,
            short_of_gas: chain.short_of_gas,
            rationed: chain.rationed,
            problems: problems.len(),
        }
    }

    async fn connect_peer(&self, multiaddr: &str) -> Result<Address, CallError> {
        self.transport.connect(multiaddr).await.map_err(|error| {
            let kind = match error {
                nitro_p2p::Error::Multiaddr(_) => ErrorKind::InvalidParams,
                nitro_p2p::Error::Stopped => ErrorKind::ShuttingDown,
                _ => ErrorKind::PeerUnreachable,
            };
            CallError::new(kind, error.to_string())
        })
    }
}

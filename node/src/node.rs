//! A running node. It owns the engine, the RPC server, the transport and the chain client's task,
//! and stops them in order.

use std::{fmt, ops::Deref, sync::Arc, time::Duration};

use nitro_engine::{Engine, Handle};
use nitro_rpc::server::{Host as _, Server};
use nitro_store::Loss;
use tokio::time::{Instant, timeout_at};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use zeroize::Zeroizing;

use crate::{
    Error, Health,
    api::{Address, CallError, Info},
    data_dir::DataDir,
    host::Host,
};

/// Both deadlines count from the start of a stop. The engine has until the first to answer queued
/// calls, which leaves the RPC server the 1.5 s that it may need before the second.
const DRAIN_DEADLINE: Duration = Duration::from_millis(2500);
const STOP_DEADLINE: Duration = Duration::from_secs(4);

/// A running node, made by a [`Builder`](crate::Builder).
///
/// It derefs to a [`Handle`], which has the calls on channels and is cheap to clone. Dropping the
/// node stops it without waiting; [`Node::stop`] waits.
pub struct Node {
    pub(crate) engine: Engine,
    pub(crate) handle: Handle,
    pub(crate) host: Arc<Host>,
    pub(crate) rpc: Option<Rpc>,
    pub(crate) loss: Loss,
    pub(crate) chain_ended: CancellationToken,
    pub(crate) _tasks: [AbortOnDropHandle<()>; 3],
}

pub(crate) struct Rpc {
    pub(crate) server: Server,
    pub(crate) url: String,
    pub(crate) token: Zeroizing<String>,
    pub(crate) data_dir: DataDir,
    pub(crate) _url_file: std::fs::File,
}

impl Node {
    pub fn info(&self) -> Info {
        self.host.info()
    }

    pub fn health(&self) -> Health {
        self.host.report()
    }

    /// The `ws://` URL and the token of the JSON-RPC API, if the node serves it.
    pub fn rpc(&self) -> Option<(&str, &str)> {
        self.rpc.as_ref().map(|rpc| (rpc.url.as_str(), rpc.token.as_str()))
    }

    /// Dials a peer, and answers once it has proved its address.
    pub async fn connect_peer(&self, multiaddr: &str) -> Result<Address, CallError> {
        self.host.connect_peer(multiaddr).await
    }

    /// Waits until the node has first caught up with the chain and tried its configured peers.
    pub async fn ready(&self) -> Result<(), Error> {
        tokio::select! {
            biased;
            error = self.failed() => Err(error),
            () = self.host.started.cancelled() => Ok(()),
        }
    }

    /// Waits for a fault that the node cannot run with, such as a store that fails to write.
    pub async fn failed(&self) -> Error {
        // When the engine fails, the chain client ends too, so ask the engine for the cause first.
        tokio::select! {
            cause = self.loss.cause() => return cause.into(),
            _ = self.chain_ended.run_until_cancelled(self.engine.ended()) => {}
        }
        match self.engine.stop().await {
            Err(error) => error.into(),
            Ok(()) => Error::Chain("the chain client ended, so no channel is defended".into()),
        }
    }

    /// Stops intake, answers the calls that are queued, tells the subscribers and closes the
    /// store, within 4 seconds. The error is that of [`Node::failed`], if the node had failed.
    pub async fn stop(mut self) -> Result<(), Error> {
        let began = Instant::now();
        let had_failed = self.chain_ended.is_cancelled() || self.loss.now().is_some();
        timeout_at(began + DRAIN_DEADLINE, self.engine.stop()).await.ok();
        let rpc = self.rpc.take();
        let close_rpc = async {
            if let Some(rpc) = rpc {
                rpc.data_dir.forget_rpc_url();
                rpc.server.stop().await;
            }
        };
        let close = async {
            tokio::join!(close_rpc, self.host.transport.stop());
            if had_failed { Err(self.failed().await) } else { Ok(self.engine.ended().await?) }
        };
        timeout_at(began + STOP_DEADLINE, close).await.unwrap_or_else(|_| {
            tracing::warn!("not waiting any longer to close; whatever was acknowledged is on disk");
            Ok(())
        })
    }
}

impl Deref for Node {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("address", &self.host.address).finish_non_exhaustive()
    }
}

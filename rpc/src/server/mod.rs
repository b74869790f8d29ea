//! Serves the API over websocket and HTTP. It owns the RPC port's connections, and reaches the node
//! only through the engine's `Handle` and [`Host`]. Internal to the node.
//!
//! The methods are jsonrpsee's, but the connections are served here: its own loop reads without
//! limit from a client that has stopped reading, and cannot be stopped while that client stalls.

mod access;
mod answers;
mod backup;
mod browsers;
mod dispatch;
mod facilitator;
mod fault;
mod go_nitro;
mod http;
mod id;
mod lobby;
mod methods;
mod metrics;
mod pages;
mod places;
mod prelude;
mod request;
mod response;
mod switchboard;
mod tls;
mod websocket;

use jsonrpsee::core::async_trait;
use tokio::{net::TcpListener, task::JoinSet};

use self::{
    access::Access, browsers::Browsers, dispatch::Dispatcher, lobby::Lobby, places::Places,
    prelude::*,
};

pub use self::tls::Tls;

/// How long clients have to read their last answers once the server stops.
const STOP_DEADLINE: Duration = Duration::from_millis(1500);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// What the API needs from the node besides its engine.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    fn info(&self) -> Info;

    fn health(&self) -> Health;

    fn chain(&self) -> ChainFigures {
        ChainFigures::default()
    }

    /// Answers once the peer has proved its address.
    async fn connect_peer(&self, multiaddr: &str) -> Result<Address, CallError>;
}

/// The answer to `GET /health`, which anyone may ask for.
#[derive(Debug, Clone)]
pub struct Health {
    /// The status is 200 if it is true, and otherwise 503.
    pub ready: bool,
    pub body: serde_json::Value,
}

/// How the chain client stands, for `GET /metrics`.
#[derive(Debug, Clone, Copy, Default)]
pub struct ChainFigures {
    pub head: u64,
    pub lag_blocks: u64,
    pub lag_seconds: u64,
    pub gas_balance: Amount,
    pub short_of_gas: bool,
    pub rationed: bool,
    pub problems: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Connections that have presented a token. The others wait in the lobby.
    pub connections: usize,
    pub request_bytes: usize,
    /// Unanswered calls on one websocket, or in one batch.
    pub calls_in_flight: u32,
    /// Bytes of list results that may wait to be sent on one websocket, or in one batch.
    pub list_bytes: u32,
    /// How long a call waits for room among those in flight before it is refused.
    pub wait_for_room: Duration,
    /// Subscriptions on one websocket.
    pub subscriptions: u32,
    /// A client that is silent for three of these, or reads nothing for as long, is dropped.
    pub ping_interval: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1000,
            request_bytes: 1 << 20,
            calls_in_flight: 1024,
            list_bytes: 32 << 20,
            wait_for_room: Duration::from_secs(5),
            subscriptions: 1024,
            ping_interval: Duration::from_secs(30),
        }
    }
}

impl Limits {
    fn silence(&self) -> Duration {
        self.ping_interval * 3
    }
}

/// The RPC port's optional features. By default it serves only the API, without TLS.
#[derive(Debug, Clone, Default)]
pub struct Extras {
    pub tls: Option<Tls>,
    /// go-nitro's API, at `/api/v1`.
    pub go_nitro: bool,
    /// Names for this node in a `Host` header, besides addresses and `localhost`.
    pub hosts: Vec<String>,
    /// Web pages that may call, besides the node's own.
    pub origins: Vec<String>,
    /// The dashboard's files. They hold no data, so they are served without a token.
    pub pages: &'static [Page],
    /// What `GET /backup` sends to an admin.
    pub backups: Option<Arc<dyn Backups>>,
}

/// A file of the dashboard.
#[derive(Debug, Clone, Copy)]
pub struct Page {
    pub path: &'static str,
    pub content_type: &'static str,
    pub body: &'static str,
}

/// Copies a running node's store.
pub trait Backups: std::fmt::Debug + Send + Sync + 'static {
    /// One consistent copy, in pieces. An error ends it early.
    fn snapshot(&self) -> tokio::sync::mpsc::Receiver<Result<Vec<u8>, String>>;
}

/// What every connection uses.
struct Shared {
    /// The dispatcher for `admin.token`.
    dispatcher: Arc<Dispatcher>,
    host: Arc<dyn Host>,
    access: Access,
    browsers: Browsers,
    places: Arc<Places>,
    tls: Option<Tls>,
    go_nitro: Option<go_nitro::Api>,
    pages: &'static [Page],
    backups: Option<Arc<dyn Backups>>,
    limits: Limits,
    stopping: CancellationToken,
}

/// A running server. Dropping it cuts every connection.
#[derive(Debug)]
pub struct Server {
    stopping: CancellationToken,
    places: Arc<Places>,
    task: AbortOnDropHandle<()>,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        engine: Handle,
        host: Arc<dyn Host>,
        token: &str,
        limits: Limits,
        extras: Extras,
    ) -> Self {
        let stopping = CancellationToken::new();
        let places = Arc::new(Places::new(limits.connections));
        let go_nitro = || go_nitro::Api::new(engine.clone(), host.info().address, token);
        let shared = Shared {
            browsers: Browsers::new(&extras),
            places: places.clone(),
            go_nitro: extras.go_nitro.then(go_nitro),
            tls: extras.tls,
            pages: extras.pages,
            backups: extras.backups,
            dispatcher: Dispatcher::new(engine.clone(), host.clone(), Arc::default()).into(),
            host,
            access: Access::new(token, engine),
            limits,
            stopping: stopping.clone(),
        };
        let task = AbortOnDropHandle::new(tokio::spawn(listen(listener, Arc::new(shared))));
        Self { stopping, places, task }
    }

    /// How long no connection with a token has been open.
    pub fn unused_for(&self) -> Duration {
        self.places.unused_for()
    }

    /// Stops listening, unless a connection with a token is open. Says whether it has.
    pub fn close_if_unused(&self) -> bool {
        let is_closed = self.places.close_if_unused();
        if is_closed {
            self.stopping.cancel();
        }
        is_closed
    }

    /// Takes no more calls, sends what is left to send, and closes, within 1.5 s.
    ///
    /// Stop the engine first: that is what answers waiting calls and ends subscriptions.
    pub async fn stop(self) {
        self.stopping.cancel();
        self.task.await.ok();
    }
}

async fn listen(listener: TcpListener, shared: Arc<Shared>) {
    let lobby = Lobby::new(shared.limits.connections);
    let mut connections = JoinSet::new();
    while let Some(accepted) = shared.stopping.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        let (socket, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept an RPC connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        connections.spawn(http::serve(socket, shared.clone(), lobby.enter(peer.ip())));
    }
    drop(listener);
    let all_closed = async { while connections.join_next().await.is_some() {} };
    tokio::time::timeout(STOP_DEADLINE, all_closed).await.ok();
    connections.shutdown().await;
}

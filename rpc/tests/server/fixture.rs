use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jsonrpsee::core::async_trait;
use nitro_engine::{Config, Engine, Ports, chain::Wallet};
use nitro_protocols::Network;
use nitro_rpc::{
    Address, Amount, CallError, Client, CreateToken, ErrorKind, Info, RevokeToken, Scope,
    server::{Extras, Health, Host, Limits, Server},
};
use nitro_store::MemoryStore;
use tokio::{net::TcpListener, sync::watch};

pub(crate) const TOKEN: &str = "0123456789abcdef";
pub(crate) const ADDRESS: Address = Address([7; 20]);
const NETWORK: Network = Network {
    chain_id: 1337,
    adjudicator: Address([2; 20]),
    consensus_app: Address([3; 20]),
    payment_app: Address([4; 20]),
    takes_claims: true,
};

pub(crate) async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("timed out")
}

/// Connecting to `slow` waits until `released`, and to anything else fails.
#[derive(Default)]
pub(crate) struct TestHost {
    pub(crate) ready: AtomicBool,
    pub(crate) released: watch::Sender<bool>,
    dials: watch::Sender<usize>,
}

impl TestHost {
    pub(crate) async fn has_dialled(&self, count: usize) {
        in_time(self.dials.subscribe().wait_for(|dials| *dials >= count)).await.unwrap();
    }

    pub(crate) fn dials(&self) -> usize {
        *self.dials.borrow()
    }
}

#[async_trait]
impl Host for TestHost {
    fn info(&self) -> Info {
        Info::new(ADDRESS, "peer".into(), vec!["/ip4/127.0.0.1".into()], NETWORK, vec![], vec![])
    }

    fn health(&self) -> Health {
        let ready = self.ready.load(Ordering::Relaxed);
        Health { ready, body: serde_json::json!({ "ready": ready }) }
    }

    async fn connect_peer(&self, multiaddr: &str) -> Result<Address, CallError> {
        self.dials.send_modify(|dials| *dials += 1);
        if multiaddr != "slow" {
            let error = CallError::new(ErrorKind::PeerUnreachable, "nobody is there");
            return Err(error.with("multiaddr", multiaddr));
        }
        self.released.subscribe().wait_for(|released| *released).await.unwrap();
        Ok(ADDRESS)
    }
}

#[async_trait]
impl Wallet for TestHost {
    async fn balance(&self, _: Address) -> Option<Amount> {
        None
    }
}

pub(crate) struct Node {
    pub(crate) addr: SocketAddr,
    pub(crate) host: Arc<TestHost>,
    pub(crate) server: Server,
    engine: Engine,
    _ports: Ports,
}

impl Node {
    pub(crate) async fn start() -> Self {
        Self::limited(Limits::default()).await
    }

    pub(crate) async fn limited(limits: Limits) -> Self {
        Self::new(limits, Extras::default()).await
    }

    pub(crate) async fn with(extras: Extras) -> Self {
        Self::new(Limits::default(), extras).await
    }

    pub(crate) async fn new(limits: Limits, extras: Extras) -> Self {
        let host = Arc::new(TestHost::default());
        let (signer, store) = ("01".repeat(32).parse().unwrap(), Box::new(MemoryStore::default()));
        let (engine, _ports) =
            Engine::start(Config::new(NETWORK), signer, store, host.clone()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addr = listener.local_addr().unwrap();
        let server = Server::start(listener, engine.handle(), host.clone(), TOKEN, limits, extras);
        Self { addr, host, server, engine, _ports }
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(&format!("ws://{}", self.addr), TOKEN).await.unwrap()
    }

    /// A new token's id and secret.
    pub(crate) async fn token(&self, name: &str, scopes: &[Scope]) -> (String, String) {
        let params = CreateToken::new(name.into(), scopes.into());
        let created = self.client().await.create_token(params).await.unwrap();
        (created.token.token_id, created.secret.unwrap())
    }

    pub(crate) async fn revoke(&self, id: String) {
        self.client().await.revoke_token(RevokeToken::new(id)).await.unwrap();
    }

    pub(crate) async fn stop(self) {
        in_time(self.engine.stop()).await.unwrap();
        in_time(self.server.stop()).await;
    }
}

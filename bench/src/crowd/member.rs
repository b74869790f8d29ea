//! One node of the crowd: an engine with its own key, a store in memory, a client of the simulated
//! chain, and a transport on loopback.

use std::ops::Deref;

use nitro_chain::sim::SharedChain;
use nitro_engine::{Config, Engine, Handle};
use nitro_p2p::{Options, Transport};
use nitro_store::MemoryStore;
use tokio_util::task::AbortOnDropHandle;

use crate::{load::PATIENCE, nodes::FUNDS, prelude::*};

pub(super) const ETH: Address = Address::ZERO;

/// It derefs to its engine's handle.
pub(super) struct Member {
    pub(super) info: Info,
    handle: Handle,
    engine: Engine,
    transport: Transport,
    chain: AbortOnDropHandle<()>,
}

impl Member {
    /// A node with [`FUNDS`] in its account.
    pub(super) async fn start(chain: &SharedChain, config: Config, listens: bool) -> Result<Self> {
        let (key, network) = (Signer::from_bytes(&rand::random())?, chain.network());
        chain.fund(ETH, key.address(), FUNDS.into());
        let (driver, store) = (chain.client(key.address()), Box::<MemoryStore>::default());
        let (engine, ports) = Engine::start(config, key.clone(), store, driver.wallet())?;
        let mut health = driver.health();
        let chain = AbortOnDropHandle::new(tokio::spawn(driver.run(ports.chain)));
        let listen = listens.then(|| "/ip4/127.0.0.1/tcp/0".to_owned()).into_iter().collect();
        let options = Options { listen, announce: Vec::new(), network };
        let transport = Transport::start(options, &key, ports.link).await?;
        health.wait_for(|health| health.caught_up).await?;
        let (peer_id, multiaddrs) = (transport.peer_id(), transport.multiaddrs());
        let info = Info::new(key.address(), peer_id, multiaddrs, network, Vec::new(), Vec::new());
        Ok(Self { info, handle: engine.handle(), engine, transport, chain })
    }

    pub(super) async fn connect(&self, hub: &Self) -> Result<()> {
        let multiaddr = hub.info.multiaddrs.first().context("the hub has no port")?;
        Ok(self.transport.connect(multiaddr).await.map(drop)?)
    }

    pub(super) fn stop_reading(&self) {
        self.chain.abort();
    }

    /// Opens a ledger, and waits until both sides have it.
    pub(super) async fn join(&self, hub: &Self, ledger: CreateLedgerChannel) -> Result<ChannelId> {
        self.connect(hub).await?;
        let started = self.create_ledger_channel(ledger).await?;
        self.finish(started).await?;
        hub.finish(started).await
    }

    /// Waits until an objective that this node knows of has completed here.
    pub(super) async fn finish(&self, started: Started) -> Result<ChannelId> {
        let params = WaitObjective::new(started.objective_id);
        let ended = self.wait_objective(params.timeout_ms(PATIENCE.as_millis() as u64)).await?;
        let why = ended.reason.or(ended.waiting_for).unwrap_or_default();
        let (kind, status) = (ended.kind, ended.status);
        ensure!(status == ObjectiveStatus::Completed, "a {kind} is {status}: {why}");
        Ok(started.channel_id)
    }

    pub(super) async fn ledger(&self, id: ChannelId) -> Result<LedgerChannel> {
        Ok(self.get_ledger_channel(GetChannel::new(id)).await?)
    }

    pub(super) async fn channels(&self, status: ChannelStatus) -> Result<Vec<PaymentChannel>> {
        Ok(List::new().status(status).read_all(|list| self.list_payment_channels(list)).await?)
    }

    /// Stops for good, and closes nothing first.
    pub(super) async fn vanish(self) -> Result<()> {
        self.engine.stop().await?;
        self.transport.stop().await;
        Ok(())
    }
}

impl Deref for Member {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

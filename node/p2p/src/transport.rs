//! The handle through which the node starts, uses and stops the driver's task.

use nitro_engine::{LaneSender, link::LinkPort};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    address::{self, Target},
    driver::{Dialect, Driver, Request},
    go_nitro, native,
    prelude::*,
    swarm::{self, CONNECT_WITHIN},
};

const QUEUED_REQUESTS: usize = 64;

#[derive(Debug, Clone)]
pub struct Options {
    /// Empty for a node that opens no port.
    pub listen: Vec<String>,
    /// What peers are told to dial. If empty, the addresses listened on.
    pub announce: Vec<String>,
    pub network: Network,
}

impl Options {
    /// Reads the multiaddrs, without I/O. Only a start can tell whether a `/p2p/` part is ours.
    pub fn check(&self) -> Result<(), Error> {
        self.listen.iter().try_for_each(|text| address::to_listen(text, None).map(drop))?;
        self.announce.iter().try_for_each(|text| address::to_announce(text, None).map(drop))
    }
}

/// A running transport. It stops with the engine, or when its last clone is dropped.
#[derive(Debug, Clone)]
pub struct Transport {
    peer_id: PeerId,
    multiaddrs: watch::Receiver<Vec<String>>,
    requests: mpsc::Sender<Request>,
    events: LaneSender<LinkEvent>,
    remembered: broadcast::WeakSender<Address>,
    stop: CancellationToken,
}

impl Transport {
    /// Returns once every port is bound.
    pub async fn start(options: Options, signer: &Signer, port: LinkPort) -> Result<Self, Error> {
        if options.network.dialect().is_native() {
            Self::spawn((native::Native(options.network), native::swarm(signer)?), &options, port)
                .await
        } else {
            Self::spawn(go_nitro::build(signer)?, &options, port).await
        }
    }

    async fn spawn<D: Dialect>(
        (dialect, mut swarm): (D, libp2p::Swarm<D::Behaviour>),
        options: &Options,
        port: LinkPort,
    ) -> Result<Self, Error> {
        let (peer_id, events) = (*swarm.local_peer_id(), port.events.clone());
        let announce =
            options.announce.iter().map(|text| address::to_announce(text, Some(peer_id)));
        let announce = announce.collect::<Result<_, _>>()?;
        let listeners = swarm::listen(&mut swarm, &options.listen)?;
        let mut driver = Driver::new(dialect, swarm, port, announce);
        let (multiaddrs, remembered) =
            (driver.multiaddrs.subscribe(), driver.remembered.downgrade());
        let early = driver.learn_own_multiaddrs(listeners).await;
        let (requests, inbox) = mpsc::channel(QUEUED_REQUESTS);
        let stop = CancellationToken::new();
        tokio::spawn(driver.run(early, inbox, stop.clone()));
        Ok(Self { peer_id, multiaddrs, requests, events, remembered, stop })
    }

    pub fn peer_id(&self) -> String {
        self.peer_id.to_string()
    }

    /// Where peers can reach this node. Each ends in `/p2p/` and the peer id.
    pub fn multiaddrs(&self) -> Vec<String> {
        self.multiaddrs.borrow().clone()
    }

    /// Reaches the node at `multiaddr`, and returns its address once the engine has stored both.
    pub async fn connect(&self, multiaddr: &str) -> Result<Address, Error> {
        let target: Target = multiaddr.parse()?;
        if target.peer_id == self.peer_id {
            return Err(Error::Multiaddr(format!("{} is this node itself", target.multiaddr)));
        }
        let connect = async {
            self.reach(&target).await?;
            self.remember(&target).await.ok_or(Error::Stopped)
        };
        tokio::time::timeout(CONNECT_WITHIN, connect).await.unwrap_or_else(|_| {
            Err(target.unreachable(format_args!("no answer within {CONNECT_WITHIN:?}")))
        })
    }

    /// Returns once the ports are closed.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.requests.closed().await;
    }

    async fn reach(&self, target: &Target) -> Result<(), Error> {
        let (reply, answer) = oneshot::channel();
        let request = Request { target: target.clone(), reply };
        self.requests.send(request).await.map_err(|_| Error::Stopped)?;
        let mut outcome = answer.await.map_err(|_| Error::Stopped)?;
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        match outcome.ok_or(Error::Stopped)? {
            Err(Error::Unreachable(cause)) => Err(target.unreachable(cause)),
            other => other,
        }
    }

    async fn remember(&self, target: &Target) -> Option<Address> {
        let mut remembered = self.remembered.upgrade()?.subscribe();
        let (peer, multiaddr) = (target.address, target.multiaddr.to_string());
        self.events.send(LinkEvent::Remember { peer, multiaddr }).await.ok()?;
        while remembered.recv().await.ok()? != peer {}
        Some(peer)
    }
}

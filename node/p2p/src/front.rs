//! What a driver of either dialect shows the rest of the node: its multiaddrs and its failures.

use std::{collections::HashSet, time::Duration};

use futures::{FutureExt, StreamExt};
use libp2p::{
    Multiaddr, Swarm,
    core::transport::ListenerId,
    swarm::{NetworkBehaviour, SwarmEvent},
};
use nitro_engine::link::{LinkEvent, LinkPort};
use nitro_protocols::Address;
use tokio::sync::{broadcast, watch};

use crate::{Error, address, driver::Link};

/// A machine may have no address of some family yet. It is announced when it comes.
const ADDRESSES_WITHIN: Duration = Duration::from_secs(2);
const MAX_WARNED: usize = 1024;
const QUEUED_REMEMBERED: usize = 4096;

pub(crate) struct Front {
    pub(crate) port: LinkPort,
    pub(crate) announce: Vec<Multiaddr>,
    pub(crate) multiaddrs: watch::Sender<Vec<String>>,
    pub(crate) remembered: broadcast::Sender<Address>,
    /// The mismatches already logged, since every dial finds them again.
    warned: HashSet<String>,
}

impl Front {
    pub(crate) fn new(port: LinkPort, announce: Vec<Multiaddr>) -> Self {
        Self {
            port,
            announce,
            multiaddrs: watch::Sender::default(),
            remembered: broadcast::Sender::new(QUEUED_REMEMBERED),
            warned: HashSet::new(),
        }
    }

    /// Runs the swarm until it knows the listeners' addresses, and returns its events so far.
    pub(crate) async fn start<B: NetworkBehaviour>(
        &mut self,
        swarm: &mut Swarm<B>,
        mut listeners: Vec<ListenerId>,
    ) -> Vec<SwarmEvent<B::ToSwarm>> {
        let (deadline, mut events) = (tokio::time::Instant::now() + ADDRESSES_WITHIN, Vec::new());
        while !listeners.is_empty()
            && let Ok(Some(event)) = tokio::time::timeout_at(deadline, swarm.next()).await
        {
            if let SwarmEvent::NewListenAddr { listener_id, .. } = &event {
                listeners.retain(|id| id != listener_id);
            }
            events.push(event);
        }
        // A wildcard has an address for each interface.
        while let Some(Some(event)) = swarm.next().now_or_never() {
            events.push(event);
        }
        self.publish_multiaddrs(swarm).await;
        events
    }

    pub(crate) async fn on_listener<B: NetworkBehaviour>(
        &mut self,
        swarm: &mut Swarm<B>,
        event: SwarmEvent<B::ToSwarm>,
    ) {
        match event {
            SwarmEvent::NewListenAddr { .. } | SwarmEvent::ExpiredListenAddr { .. } => {
                self.publish_multiaddrs(swarm).await;
            }
            SwarmEvent::ListenerError { error, .. }
            | SwarmEvent::ListenerClosed { reason: Err(error), .. } => {
                tracing::warn!(%error, "cannot accept a peer");
            }
            _ => {}
        }
    }

    async fn publish_multiaddrs<B: NetworkBehaviour>(&mut self, swarm: &mut Swarm<B>) {
        let mut places = self.announce.clone();
        if places.is_empty() {
            places.extend(swarm.listeners().cloned());
            places.sort_by_key(address::preference);
        }
        let peer_id = swarm.local_peer_id();
        let multiaddrs: Vec<_> = places.iter().map(|at| format!("{at}/p2p/{peer_id}")).collect();
        if self.multiaddrs.send_replace(multiaddrs.clone()) != multiaddrs {
            self.port.events.send(LinkEvent::Listening { multiaddrs }).await.ok();
        }
    }

    /// Says why a connection has ended, in the log and to whoever waits for it.
    pub(crate) fn report(&mut self, link: Link, error: Error) {
        let (at, connection) = (&link.dialled, link.session.map(|connection| connection.0));
        match &error {
            Error::Mismatch(text) if !at.is_empty() && self.is_news(text) => {
                tracing::warn!(?at, %error, "cannot use a peer");
            }
            _ => tracing::debug!(?at, connection, %error, "a connection has ended"),
        }
        if link.outcome.borrow().is_none() {
            link.outcome.send_replace(Some(Err(error)));
        }
    }

    pub(crate) fn is_news(&mut self, mismatch: &str) -> bool {
        if self.warned.len() >= MAX_WARNED {
            self.warned.clear();
        }
        self.warned.insert(mismatch.into())
    }
}

//! The task that polls the swarm, carries out the engine's commands and publishes the node's own
//! multiaddrs. It never waits for a peer: each connection's session is a task of its own.

use futures::FutureExt;
use libp2p::{core::transport::ListenerId, swarm::SwarmEvent};
use nitro_engine::link::{LinkCommand, LinkPort};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    address::{self, Target},
    connections::{Connections, Outcome},
    prelude::*,
};

/// How long a start waits for the listeners' addresses. One that comes later is announced then.
const ADDRESSES_WITHIN: Duration = Duration::from_secs(2);
const QUEUED_REMEMBERED: usize = 4096;

pub(crate) type Event<D> = <<D as Dialect>::Behaviour as NetworkBehaviour>::ToSwarm;

/// What differs between our own peer protocol and go-nitro's.
pub(crate) trait Dialect: Sized + Send + 'static {
    type Behaviour: NetworkBehaviour + Send;
    type Outlet: Send;

    /// Queues a frame for a session. False means that its queue is full, and ends the session.
    fn push(outlet: &Self::Outlet, frame: Bytes) -> bool;

    fn on_event(
        &mut self,
        connections: &mut Connections<Self::Behaviour, Self::Outlet>,
        event: Event<Self>,
    ) -> impl Future<Output = ()> + Send;

    /// Looks for `peer` at other multiaddrs than the stored ones, if the dialect has a way to.
    fn search(&mut self, _: &mut Self::Behaviour, _peer: Address) {}
}

/// The operator asks to reach a node.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) reply: oneshot::Sender<watch::Receiver<Outcome>>,
}

pub(crate) struct Driver<D: Dialect> {
    dialect: D,
    connections: Connections<D::Behaviour, D::Outlet>,
    port: LinkPort,
    announce: Vec<Multiaddr>,
    pub(crate) multiaddrs: watch::Sender<Vec<String>>,
    /// The peers whose multiaddrs the engine has just stored.
    pub(crate) remembered: broadcast::Sender<Address>,
}

impl<D: Dialect> Driver<D> {
    pub(crate) fn new(
        dialect: D,
        mut swarm: Swarm<D::Behaviour>,
        port: LinkPort,
        announce: Vec<Multiaddr>,
    ) -> Self {
        // go-nitro's peers learn these through libp2p's identify protocol.
        announce.iter().for_each(|place| swarm.add_external_address(place.clone()));
        let connections = Connections::new(swarm, port.events.clone());
        let remembered = broadcast::Sender::new(QUEUED_REMEMBERED);
        Self { dialect, connections, port, announce, multiaddrs: Default::default(), remembered }
    }

    /// Polls the swarm until it knows the listeners' addresses, and returns its events so far.
    pub(crate) async fn learn_own_multiaddrs(
        &mut self,
        mut listeners: Vec<ListenerId>,
    ) -> Vec<SwarmEvent<Event<D>>> {
        let swarm = &mut self.connections.swarm;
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
        self.publish_multiaddrs().await;
        events
    }

    pub(crate) async fn run(
        mut self,
        early: Vec<SwarmEvent<Event<D>>>,
        mut requests: mpsc::Receiver<Request>,
        stop: CancellationToken,
    ) {
        for event in early {
            self.on_swarm(event).await;
        }
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                command = self.port.commands.recv() => match command {
                    Some(command) => self.on_command(command),
                    None => break,
                },
                request = requests.recv() => match request {
                    Some(it) => drop(it.reply.send(self.connections.reach(it.target))),
                    None => break,
                },
                event = self.connections.swarm.select_next_some() => self.on_swarm(event).await,
                Some(Ok((id, error))) = self.connections.sessions.join_next() => {
                    self.connections.end(id, error);
                }
            }
        }
        // Close the ports before `requests`, since `Transport::stop` returns when that closes.
        drop(self);
    }

    fn on_command(&mut self, command: LinkCommand) {
        let connections = &mut self.connections;
        match command {
            LinkCommand::Send { connection, frame } => {
                if connections.outlets.get(&connection).is_some_and(|it| !D::push(it, frame)) {
                    connections.outlets.remove(&connection);
                }
            }
            LinkCommand::Close { connection } => drop(connections.outlets.remove(&connection)),
            LinkCommand::Remembered { peer } => drop(self.remembered.send(peer)),
            LinkCommand::Dial { peer, multiaddrs } => {
                if let Some((peer_id, multiaddrs)) = address::places_of(peer, &multiaddrs) {
                    connections.dial(peer_id, multiaddrs, PeerCondition::DisconnectedAndNotDialing);
                }
                self.dialect.search(connections.swarm.behaviour_mut(), peer);
            }
        }
    }

    async fn on_swarm(&mut self, event: SwarmEvent<Event<D>>) {
        let connections = &mut self.connections;
        match event {
            SwarmEvent::Behaviour(event) => self.dialect.on_event(connections, event).await,
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                connections.end(connection_id, dial_fault(&error));
            }
            SwarmEvent::ConnectionClosed { connection_id, .. } => {
                connections.on_closed(connection_id);
            }
            SwarmEvent::NewListenAddr { .. } | SwarmEvent::ExpiredListenAddr { .. } => {
                self.publish_multiaddrs().await;
            }
            SwarmEvent::ListenerError { error, .. }
            | SwarmEvent::ListenerClosed { reason: Err(error), .. } => {
                tracing::warn!(%error, "cannot accept a peer");
            }
            _ => {}
        }
    }

    async fn publish_multiaddrs(&mut self) {
        let mut places = self.announce.clone();
        if places.is_empty() {
            places.extend(self.connections.swarm.listeners().cloned());
            places.sort_by_key(address::preference);
        }
        let peer_id = *self.connections.swarm.local_peer_id();
        let multiaddrs: Vec<_> = places.iter().map(|at| format!("{at}/p2p/{peer_id}")).collect();
        if self.multiaddrs.send_replace(multiaddrs.clone()) != multiaddrs {
            self.port.events.send(LinkEvent::Listening { multiaddrs }).await.ok();
        }
    }
}

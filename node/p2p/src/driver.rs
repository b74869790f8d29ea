//! The task that owns the swarm: it dials, starts a session on each stream, and routes frames.
//! It never waits for a peer.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use libp2p::{
    Multiaddr, PeerId,
    core::transport::ListenerId,
    swarm::{
        self, DialError, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use nitro_engine::link::{ConnectionId, LinkCommand, LinkEvent, LinkPort};
use nitro_protocols::{Address, Network};
use tokio::{
    sync::{broadcast, mpsc, oneshot, watch},
    task::JoinSet,
};
use tokio_util::{compat::FuturesAsyncReadCompatExt, sync::CancellationToken};

use crate::{
    Error,
    address::{self, Target},
    behaviour::Opened,
    session::{self, Outcome, Outlet, Session},
    swarm::{BehaviourEvent, Swarm, cause},
};

/// A machine may have no address of some family yet. It is announced when it comes.
const ADDRESSES_WITHIN: Duration = Duration::from_secs(2);
const MAX_WARNED: usize = 1024;
const QUEUED_REMEMBERED: usize = 4096;

/// The operator asks to reach a node.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) reply: oneshot::Sender<watch::Receiver<Outcome>>,
}

/// A connection, from its dial or its stream to its end.
#[derive(Default)]
struct Link {
    /// Empty if the peer dialled.
    dialled: Vec<Multiaddr>,
    outcome: watch::Sender<Outcome>,
    session: Option<ConnectionId>,
}

pub(crate) struct Driver {
    swarm: Swarm,
    port: LinkPort,
    network: Network,
    announce: Vec<Multiaddr>,
    multiaddrs: watch::Sender<Vec<String>>,
    remembered: broadcast::Sender<Address>,
    links: HashMap<swarm::ConnectionId, Link>,
    outlets: HashMap<ConnectionId, Outlet>,
    sessions: JoinSet<(swarm::ConnectionId, Error)>,
    last_session: u64,
    /// The mismatches already logged, since every dial finds them again.
    warned: HashSet<String>,
}

impl Driver {
    pub(crate) fn new(
        swarm: Swarm,
        port: LinkPort,
        network: Network,
        announce: Vec<Multiaddr>,
    ) -> Self {
        Self {
            swarm,
            port,
            network,
            announce,
            multiaddrs: watch::Sender::default(),
            remembered: broadcast::Sender::new(QUEUED_REMEMBERED),
            links: HashMap::new(),
            outlets: HashMap::new(),
            sessions: JoinSet::new(),
            last_session: 0,
            warned: HashSet::new(),
        }
    }

    pub(crate) fn multiaddrs(&self) -> watch::Receiver<Vec<String>> {
        self.multiaddrs.subscribe()
    }

    pub(crate) fn remembered(&self) -> broadcast::WeakSender<Address> {
        self.remembered.downgrade()
    }

    /// Runs the swarm until it knows the listeners' addresses.
    pub(crate) async fn start(&mut self, mut listeners: Vec<ListenerId>) {
        let deadline = tokio::time::Instant::now() + ADDRESSES_WITHIN;
        while !listeners.is_empty()
            && let Ok(Some(event)) = tokio::time::timeout_at(deadline, self.swarm.next()).await
        {
            if let SwarmEvent::NewListenAddr { listener_id, .. } = &event {
                listeners.retain(|id| id != listener_id);
            }
            self.on_swarm(event).await;
        }
        // A wildcard has an address for each interface.
        while let Some(Some(event)) = self.swarm.next().now_or_never() {
            self.on_swarm(event).await;
        }
        self.publish_multiaddrs().await;
    }

    pub(crate) async fn run(
        mut self,
        mut requests: mpsc::Receiver<Request>,
        stop: CancellationToken,
    ) {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                command = self.port.commands.recv() => match command {
                    Some(command) => self.on_command(command),
                    None => break,
                },
                request = requests.recv() => match request {
                    Some(Request { target, reply }) => drop(reply.send(self.reach(target))),
                    None => break,
                },
                event = self.swarm.select_next_some() => self.on_swarm(event).await,
                Some(Ok((id, error))) = self.sessions.join_next() => self.end(id, error),
            }
        }
        // Whoever waits for `requests` to close may then bind our ports.
        drop(self);
    }

    fn on_command(&mut self, command: LinkCommand) {
        match command {
            LinkCommand::Send { connection, frame } => {
                if self.outlets.get(&connection).is_some_and(|outlet| !outlet.push(frame)) {
                    self.outlets.remove(&connection);
                }
            }
            LinkCommand::Close { connection } => drop(self.outlets.remove(&connection)),
            LinkCommand::Remembered { peer } => drop(self.remembered.send(peer)),
            LinkCommand::Dial { peer, multiaddrs } => {
                let targets = multiaddrs.iter().filter_map(|text| text.parse::<Target>().ok());
                let targets: Vec<_> = targets.filter(|target| target.address == peer).collect();
                if let Some(peer_id) = targets.first().map(|target| target.peer_id) {
                    let multiaddrs = targets.into_iter().map(|target| target.multiaddr).collect();
                    self.dial(peer_id, multiaddrs, PeerCondition::DisconnectedAndNotDialing);
                }
            }
        }
    }

    /// Only a connection made at this very multiaddr shows that it is worth remembering.
    fn reach(&mut self, target: Target) -> watch::Receiver<Outcome> {
        let dialled = vec![target.multiaddr];
        let is_alive = |link: &Link| link.session.is_none_or(|id| self.outlets.contains_key(&id));
        match self.links.values().find(|link| link.dialled == dialled && is_alive(link)) {
            Some(link) => link.outcome.subscribe(),
            None => self.dial(target.peer_id, dialled, PeerCondition::Always),
        }
    }

    fn dial(
        &mut self,
        peer_id: PeerId,
        dialled: Vec<Multiaddr>,
        condition: PeerCondition,
    ) -> watch::Receiver<Outcome> {
        // From the listening port, simultaneous dials would become one socket with two dialers.
        let options = DialOpts::peer_id(peer_id).condition(condition).allocate_new_port();
        let options = options.addresses(dialled.clone()).build();
        let (id, link) = (options.connection_id(), Link { dialled, ..Default::default() });
        let outcome = link.outcome.subscribe();
        self.links.insert(id, link);
        if let Err(error) = self.swarm.dial(options) {
            self.end(id, dial_fault(&error));
        }
        outcome
    }

    async fn on_swarm(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(BehaviourEvent::Streams(opened)) => self.open(opened),
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.end(connection_id, dial_fault(&error));
            }
            // A session first reads what has arrived, and then ends by itself.
            SwarmEvent::ConnectionClosed { connection_id: id, .. }
                if self.links.get(&id).is_some_and(|link| link.session.is_none()) =>
            {
                self.end(id, session::hung_up());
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

    fn open(&mut self, Opened { peer_id, connection: id, stream }: Opened) {
        let foreign = || Error::Mismatch(format!("the key of {peer_id} is not secp256k1"));
        let peer = address::address_of_peer(peer_id).ok_or_else(foreign);
        let (peer, stream) = match peer.and_then(|peer| Ok((peer, stream?))) {
            Ok(both) => both,
            Err(error) => return self.end(id, error),
        };
        self.last_session += 1;
        let connection = ConnectionId(self.last_session);
        let link = self.links.entry(id).or_default();
        link.session = Some(connection);
        let (outlet, inlet) = session::queue();
        self.outlets.insert(connection, outlet);
        let session = Session {
            peer,
            connection,
            network: self.network,
            events: self.port.events.clone(),
            outcome: link.outcome.clone(),
            silence: session::SILENCE,
        };
        tracing::debug!(%peer, connection = connection.0, "a connection has opened");
        self.sessions.spawn(async move { (id, session.run(stream.compat(), inlet).await) });
    }

    fn end(&mut self, id: swarm::ConnectionId, error: Error) {
        self.swarm.close_connection(id);
        let Some(link) = self.links.remove(&id) else { return };
        link.session.map(|connection| self.outlets.remove(&connection));
        if self.warned.len() >= MAX_WARNED {
            self.warned.clear();
        }
        let (at, connection) = (&link.dialled, link.session.map(|connection| connection.0));
        match &error {
            Error::Mismatch(text) if !at.is_empty() && self.warned.insert(text.clone()) => {
                tracing::warn!(?at, %error, "cannot use a peer");
            }
            _ => tracing::debug!(?at, connection, %error, "a connection has ended"),
        }
        if link.outcome.borrow().is_none() {
            link.outcome.send_replace(Some(Err(error)));
        }
    }

    async fn publish_multiaddrs(&mut self) {
        let mut places = self.announce.clone();
        if places.is_empty() {
            places.extend(self.swarm.listeners().cloned());
            // A contact has room for only a few, so those that others can use come first.
            let is_loopback = |place: &_| address::socket(place).map(|at| at.ip().is_loopback());
            places.sort_by_key(|place| (is_loopback(place), place.to_vec()));
        }
        let peer_id = self.swarm.local_peer_id();
        let multiaddrs: Vec<_> = places.iter().map(|at| format!("{at}/p2p/{peer_id}")).collect();
        if self.multiaddrs.send_replace(multiaddrs.clone()) != multiaddrs {
            self.port.events.send(LinkEvent::Listening { multiaddrs }).await.ok();
        }
    }
}

fn dial_fault(error: &DialError) -> Error {
    match error {
        DialError::WrongPeerId { obtained, address } => {
            Error::Mismatch(format!("the node at {address} has another peer id: {obtained}"))
        }
        DialError::Transport(attempts) => {
            let causes: Vec<_> = attempts.iter().map(|(_, error)| cause(error)).collect();
            Error::Unreachable(causes.join("; "))
        }
        other => Error::Unreachable(cause(other)),
    }
}

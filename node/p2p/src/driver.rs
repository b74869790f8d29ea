//! The task that owns the swarm: it dials, starts a session on each stream, and routes frames.
//! It never waits for a peer.

use std::collections::HashMap;

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId,
    swarm::{
        self, DialError, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use nitro_engine::link::{ConnectionId, LinkCommand};
use nitro_protocols::Network;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};
use tokio_util::{compat::FuturesAsyncReadCompatExt, sync::CancellationToken};

use crate::{
    Error,
    address::{self, Target},
    behaviour::Opened,
    front::Front,
    session::{self, Outcome, Outlet, Session},
    swarm::{BehaviourEvent, Swarm, cause},
};

/// The operator asks to reach a node.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) reply: oneshot::Sender<watch::Receiver<Outcome>>,
}

/// A connection, from its dial or its stream to its end.
#[derive(Default)]
pub(crate) struct Link {
    /// Empty if the peer dialled.
    pub(crate) dialled: Vec<Multiaddr>,
    pub(crate) outcome: watch::Sender<Outcome>,
    pub(crate) session: Option<ConnectionId>,
}

pub(crate) struct Driver {
    swarm: Swarm,
    front: Front,
    network: Network,
    links: HashMap<swarm::ConnectionId, Link>,
    outlets: HashMap<ConnectionId, Outlet>,
    sessions: JoinSet<(swarm::ConnectionId, Error)>,
    last_session: u64,
}

impl Driver {
    pub(crate) fn new(swarm: Swarm, front: Front, network: Network) -> Self {
        Self {
            swarm,
            front,
            network,
            links: HashMap::new(),
            outlets: HashMap::new(),
            sessions: JoinSet::new(),
            last_session: 0,
        }
    }

    pub(crate) async fn run(
        mut self,
        early: Vec<SwarmEvent<BehaviourEvent>>,
        mut requests: mpsc::Receiver<Request>,
        stop: CancellationToken,
    ) {
        for event in early {
            self.on_swarm(event).await;
        }
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                command = self.front.port.commands.recv() => match command {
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
            LinkCommand::Remembered { peer } => drop(self.front.remembered.send(peer)),
            LinkCommand::Dial { peer, multiaddrs } => {
                if let Some((peer_id, multiaddrs)) = address::places_of(peer, &multiaddrs) {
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
            other => self.front.on_listener(&mut self.swarm, other).await,
        }
    }

    fn open(&mut self, Opened { peer_id, connection: id, stream }: Opened) {
        let foreign = || Error::Mismatch(format!("the key of {peer_id} is not secp256k1"));
        let peer = address::address_of_peer(peer_id).ok_or_else(foreign);
        let (peer, stream) = match peer.and_then(|peer| Ok((peer, stream?))) {
            Ok(both) => both,
            Err(error) => {
                if !self.links.contains_key(&id) && self.front.is_news("an unknown caller") {
                    tracing::warn!(%peer_id, %error, "cannot use a peer that has connected");
                }
                return self.end(id, error);
            }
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
            events: self.front.port.events.clone(),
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
        self.front.report(link, error);
    }
}

pub(crate) fn dial_fault(error: &DialError) -> Error {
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

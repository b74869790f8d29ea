//! The swarm and the record of each connection, from its dial to its end, in either dialect.

use std::collections::{HashMap, HashSet};

use libp2p::swarm::{self, dial_opts::DialOpts};
use nitro_engine::{LaneSender, link::ConnectionId};
use tokio::task::JoinSet;

use crate::{
    address::{self, Target},
    prelude::*,
};

const MAX_WARNED: usize = 1024;

/// None until a connection has reached the engine or failed.
pub(crate) type Outcome = Option<Result<(), Error>>;

#[derive(Default)]
struct Connection {
    /// Empty if the peer dialled.
    dialled: Vec<Multiaddr>,
    outcome: watch::Sender<Outcome>,
    session: Option<ConnectionId>,
}

/// Who is on a connection, and how its session reports to the engine and to whoever dialled.
pub(crate) struct Reporter {
    pub(crate) peer: Address,
    pub(crate) connection: ConnectionId,
    pub(crate) events: LaneSender<LinkEvent>,
    pub(crate) outcome: watch::Sender<Outcome>,
}

impl Reporter {
    /// Tells the engine of the connection for as long as `session` runs, and returns why it ended.
    pub(crate) async fn while_connected(&self, session: impl Future<Output = Error>) -> Error {
        let Self { peer, connection, .. } = *self;
        if self.events.send(LinkEvent::Connected { peer, connection }).await.is_err() {
            return Error::Stopped;
        }
        self.outcome.send_replace(Some(Ok(())));
        let error = session.await;
        self.events.send(LinkEvent::Disconnected { connection }).await.ok();
        error
    }

    /// Passes a frame to the engine. It waits while the engine's lane is full.
    pub(crate) async fn deliver(&self, frame: bytes::Bytes) -> Result<(), Error> {
        let kib = frame.len().div_ceil(1024).max(1) as u32;
        let event = LinkEvent::Frame { connection: self.connection, frame };
        self.events.send_weighted(event, kib).await.map_err(|_| Error::Stopped)
    }
}

/// `O` is the outlet through which frames reach a session. Dropping it ends that session.
pub(crate) struct Connections<B: NetworkBehaviour, O> {
    pub(crate) swarm: Swarm<B>,
    pub(crate) events: LaneSender<LinkEvent>,
    pub(crate) outlets: HashMap<ConnectionId, O>,
    pub(crate) sessions: JoinSet<(swarm::ConnectionId, Error)>,
    all: HashMap<swarm::ConnectionId, Connection>,
    last_session: u64,
    /// The failures already logged as warnings, since every dial meets them again.
    warned: HashSet<String>,
}

impl<B: NetworkBehaviour, O> Connections<B, O> {
    pub(crate) fn new(swarm: Swarm<B>, events: LaneSender<LinkEvent>) -> Self {
        let (outlets, sessions, all, last_session, warned) = Default::default();
        Self { swarm, events, outlets, sessions, all, last_session, warned }
    }

    /// Dials `target` even if the peer is connected elsewhere, because only a connection made at
    /// this multiaddr shows that the multiaddr is worth storing.
    pub(crate) fn reach(&mut self, target: Target) -> watch::Receiver<Outcome> {
        let dialled = vec![target.multiaddr];
        let is_alive = |it: &Connection| it.session.is_none_or(|id| self.outlets.contains_key(&id));
        match self.all.values().find(|it| it.dialled == dialled && is_alive(it)) {
            Some(connection) => connection.outcome.subscribe(),
            None => self.dial(target.peer_id, dialled, PeerCondition::Always),
        }
    }

    /// If `dialled` is empty, libp2p uses the multiaddrs that go-nitro's DHT has for the peer.
    pub(crate) fn dial(
        &mut self,
        peer_id: PeerId,
        dialled: Vec<Multiaddr>,
        condition: PeerCondition,
    ) -> watch::Receiver<Outcome> {
        // From the listening port, simultaneous dials would become one socket with two dialers.
        let options = DialOpts::peer_id(peer_id).condition(condition).allocate_new_port();
        let options = match dialled.is_empty() {
            true => options.build(),
            false => options.addresses(dialled.clone()).build(),
        };
        let (id, connection) =
            (options.connection_id(), Connection { dialled, ..Default::default() });
        let outcome = connection.outcome.subscribe();
        self.all.insert(id, connection);
        if let Err(error) = self.swarm.dial(options) {
            self.end(id, dial_fault(&error));
        }
        outcome
    }

    /// Registers a session, which the caller then spawns on [`Self::sessions`]. A peer whose key
    /// gives no address is refused.
    pub(crate) fn begin_session(
        &mut self,
        id: swarm::ConnectionId,
        peer_id: PeerId,
        outlet: O,
    ) -> Option<Reporter> {
        let Some(peer) = address::address_of_peer(peer_id) else {
            let error = Error::Mismatch(format!("the key of {peer_id} is not secp256k1"));
            self.refuse(id, peer_id, error);
            return None;
        };
        self.last_session += 1;
        let connection = ConnectionId(self.last_session);
        let record = self.all.entry(id).or_default();
        record.session = Some(connection);
        self.outlets.insert(connection, outlet);
        tracing::debug!(%peer, connection = connection.0, "a connection has opened");
        let (events, outcome) = (self.events.clone(), record.outcome.clone());
        Some(Reporter { peer, connection, events, outcome })
    }

    /// Ends a connection that cannot have a session. Unknown callers share one warning.
    pub(crate) fn refuse(&mut self, id: swarm::ConnectionId, peer_id: PeerId, error: Error) {
        if !self.all.contains_key(&id) && self.is_first_warning("an unknown caller") {
            tracing::warn!(%peer_id, %error, "cannot use a peer that has connected");
        }
        self.end(id, error);
    }

    /// A connection with a session is left to it: it reads what has arrived, and then ends.
    pub(crate) fn on_closed(&mut self, id: swarm::ConnectionId) {
        if self.all.get(&id).is_some_and(|connection| connection.session.is_none()) {
            self.end(id, hung_up());
        }
    }

    /// Closes a connection, and says why in the log and to whoever waits for it.
    pub(crate) fn end(&mut self, id: swarm::ConnectionId, error: Error) {
        self.swarm.close_connection(id);
        let Some(Connection { dialled: at, outcome, session }) = self.all.remove(&id) else {
            return;
        };
        session.map(|session| self.outlets.remove(&session));
        let at = at.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match &error {
            Error::Mismatch(text) if !at.is_empty() && self.is_first_warning(text) => {
                tracing::warn!(at, %error, "cannot use a peer");
            }
            _ => {
                let connection = session.map(|session| session.0);
                tracing::debug!(at, connection, %error, "a connection has ended");
            }
        }
        if outcome.borrow().is_none() {
            outcome.send_replace(Some(Err(error)));
        }
    }

    fn is_first_warning(&mut self, subject: &str) -> bool {
        if self.warned.len() >= MAX_WARNED {
            self.warned.clear();
        }
        self.warned.insert(subject.into())
    }
}

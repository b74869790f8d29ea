//! The task that owns the swarm in go-nitro's dialect. It never waits for a peer.

use std::{
    collections::HashMap,
    time::{SystemTime, UNIX_EPOCH},
};

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, identify,
    swarm::{
        self, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use nitro_engine::link::{ConnectionId, LinkCommand, LinkEvent};
use nitro_protocols::Signer;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    BehaviourEvent, Swarm,
    directory::{self, Directory},
    record,
    session::{self, Outlet, Session},
    streams::Established,
};
use crate::{
    Error,
    address::{self, Target},
    driver::{Link, Request, dial_fault},
    front::Front,
    session::Outcome,
};

/// Of the places at which a peer says that it listens.
const MAX_PLACES: usize = 3;

pub(crate) struct Driver {
    swarm: Swarm,
    front: Front,
    directory: Directory,
    links: HashMap<swarm::ConnectionId, Link>,
    outlets: HashMap<ConnectionId, Outlet>,
    sessions: JoinSet<(swarm::ConnectionId, Error)>,
    last_session: u64,
}

impl Driver {
    pub(crate) fn new(mut swarm: Swarm, front: Front, signer: &Signer) -> Result<Self, Error> {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let own = record::sign(signer, seconds as i64);
        let own = own.ok_or_else(|| Error::Listen("cannot sign this node's DHT record".into()))?;
        front.announce.iter().for_each(|place| swarm.add_external_address(place.clone()));
        Ok(Self {
            directory: Directory::new(&mut swarm.behaviour_mut().dht, own),
            swarm,
            front,
            links: HashMap::new(),
            outlets: HashMap::new(),
            sessions: JoinSet::new(),
            last_session: 0,
        })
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
                self.outlets.get(&connection).inspect(|outlet| outlet.push(frame));
            }
            LinkCommand::Close { connection } => drop(self.outlets.remove(&connection)),
            LinkCommand::Remembered { peer } => drop(self.front.remembered.send(peer)),
            LinkCommand::Dial { peer, multiaddrs } => {
                if let Some((peer_id, multiaddrs)) = address::places_of(peer, &multiaddrs) {
                    self.dial(peer_id, multiaddrs, PeerCondition::DisconnectedAndNotDialing);
                }
                // It may have moved.
                self.directory.search(&mut self.swarm.behaviour_mut().dht, peer);
            }
        }
    }

    fn reach(&mut self, target: Target) -> watch::Receiver<Outcome> {
        let dialled = vec![target.multiaddr];
        match self.links.values().find(|link| link.dialled == dialled) {
            Some(link) => link.outcome.subscribe(),
            None => self.dial(target.peer_id, dialled, PeerCondition::Always),
        }
    }

    /// Without a multiaddr, at those that the DHT has.
    fn dial(
        &mut self,
        peer_id: PeerId,
        dialled: Vec<Multiaddr>,
        condition: PeerCondition,
    ) -> watch::Receiver<Outcome> {
        let options = DialOpts::peer_id(peer_id).condition(condition).allocate_new_port();
        let options = match dialled.is_empty() {
            true => options.build(),
            false => options.addresses(dialled.clone()).build(),
        };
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
            SwarmEvent::Behaviour(BehaviourEvent::Streams(established)) => self.open(established),
            SwarmEvent::Behaviour(BehaviourEvent::Identify(identify::Event::Received {
                peer_id,
                info,
                ..
            })) => self.identified(peer_id, info).await,
            SwarmEvent::Behaviour(BehaviourEvent::Dht(event)) => {
                let dht = &mut self.swarm.behaviour_mut().dht;
                if let Some((peer_id, places)) = self.directory.handle(dht, event) {
                    self.dial(peer_id, places, PeerCondition::DisconnectedAndNotDialing);
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.end(connection_id, dial_fault(&error));
            }
            SwarmEvent::ConnectionClosed { connection_id: id, .. }
                if self.links.get(&id).is_some_and(|link| link.session.is_none()) =>
            {
                self.end(id, crate::session::hung_up());
            }
            other => self.front.on_listener(&mut self.swarm, other).await,
        }
    }

    /// A peer that dialled us is listed, and found again after a restart, by what it says here.
    async fn identified(&mut self, peer_id: PeerId, info: identify::Info) {
        let serves_dht = info.protocols.contains(&directory::PROTOCOL);
        let Some(peer) = address::address_of_peer(peer_id).filter(|_| serves_dht) else { return };
        let places = info.listen_addrs.into_iter().filter_map(|at| at.with_p2p(peer_id).ok());
        let mut targets: Vec<Target> =
            places.filter_map(|at| at.to_string().parse().ok()).collect();
        targets.sort_by_key(|target| address::preference(&target.multiaddr));
        targets.dedup_by(|one, other| one.multiaddr == other.multiaddr);
        for Target { multiaddr, .. } in targets.into_iter().take(MAX_PLACES) {
            let event = LinkEvent::Remember { peer, multiaddr: multiaddr.to_string() };
            self.swarm.behaviour_mut().dht.add_address(&peer_id, multiaddr);
            self.front.port.events.send(event).await.ok();
        }
    }

    fn open(&mut self, Established { peer_id, connection: id, opener, inbound }: Established) {
        let Some(peer) = address::address_of_peer(peer_id) else {
            return self.end(id, Error::Mismatch(format!("the key of {peer_id} is not secp256k1")));
        };
        self.last_session += 1;
        let connection = ConnectionId(self.last_session);
        let link = self.links.entry(id).or_default();
        link.session = Some(connection);
        let (outlet, inlet) = session::queue();
        self.outlets.insert(connection, outlet);
        let (done, published) = oneshot::channel();
        self.directory.greet(&mut self.swarm.behaviour_mut().dht, (peer_id, peer), done);
        let (events, outcome) = (self.front.port.events.clone(), link.outcome.clone());
        let session = Session { peer, connection, events, outcome, opener };
        tracing::debug!(%peer, connection = connection.0, "a connection has opened");
        self.sessions.spawn(async move { (id, session.run(inbound, inlet, published).await) });
    }

    fn end(&mut self, id: swarm::ConnectionId, error: Error) {
        self.swarm.close_connection(id);
        let Some(link) = self.links.remove(&id) else { return };
        link.session.map(|connection| self.outlets.remove(&connection));
        self.front.report(link, error);
    }
}

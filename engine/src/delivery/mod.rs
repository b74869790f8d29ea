//! Gets every message of the native dialect to its recipient: numbering, acknowledgements,
//! resending, contacts and the mailbox. It owns the peers, their connections and its own tables in
//! the store. It changes no channel, and has no socket or clock.
//!
//! A *letter* is a numbered message. A *contact* is a node's signed record of how to reach it. A
//! *mediator* holds sealed *envelopes* for its *clients*, which are nodes that do not listen. A
//! *partner* is a peer that an unfinished channel or the configuration names; any other peer is a
//! *stranger*.

mod connection;
mod holding;
mod idle;
mod mailbox;
mod neighbours;
mod outbox;
mod peer;
mod receive;
mod records;
mod schedule;
mod send;
#[cfg(test)]
mod tests;
pub mod wire;

use nitro_protocols::{Message, text::trim};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use self::{
    connection::{Connections, Item},
    holding::Holding,
    idle::Idle,
    mailbox::Mailbox,
    neighbours::NeighbourList,
    peer::PeerState,
    records::Records,
    schedule::Clock,
    wire::{Ack, Contact, Finding, Greeting, Label, Mediator, Query},
};
use crate::{
    config::Config,
    link::{LinkCommand, LinkEvent},
    prelude::*,
    timers::Timers,
};

/// A peer with this many unacknowledged messages gets no new channel.
const BACKED_UP: usize = 16_384;

/// Names one received message, so that it can be answered later. A repeat has the same ticket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// The authenticated sender.
    pub from: Address,
    pub number: u64,
}

/// A recipient's acknowledgement. Either kind deletes the message from the sender's outbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Taken,
    /// The text is for people: nothing decides by it.
    Refused(String),
    /// Refused, because the recipient has no such channel.
    UnknownChannel,
}

impl Verdict {
    /// Why the message was refused, if it was.
    pub(crate) fn reason(&self) -> Option<&str> {
        match self {
            Self::Taken => None,
            Self::Refused(reason) => Some(reason),
            Self::UnknownChannel => Some("the channel is unknown"),
        }
    }
}

#[derive(Debug)]
pub enum Arrival {
    /// A message for a channel. It may be early, late or repeated, since its sender repeats it
    /// until it is acknowledged.
    Message {
        ticket: Ticket,
        message: Message,
    },
    /// `from` has taken or refused a message of ours, and has committed that.
    Answer {
        from: Address,
        message: Message,
        verdict: Verdict,
    },
    /// A question about routes or terms. Neither it nor its answer, a finding, is ever sent again.
    Query {
        from: Address,
        query: Query,
    },
    Finding {
        from: Address,
        finding: Finding,
    },
}

/// An input only updates what is known of a peer, and marks the peer as dirty. [`Delivery::flush`]
/// then works out from that state alone what to send the peer, and by which route. No send depends
/// on one event, so no order of messages, handshakes and disconnections can leave a message unsent.
pub struct Delivery {
    signer: Signer,
    /// With the payment app that the store began on, so that an upgrade voids no contact or mail.
    network: Network,
    mediator: Option<Mediator>,
    greeting: Greeting,
    clock: Clock,
    rng: ChaCha20Rng,
    records: Records,
    peers: BTreeMap<Address, PeerState>,
    /// The peers whose state has changed since the last flush.
    dirty: BTreeSet<Address>,
    timers: Timers<Address>,
    idle: Idle,
    connections: Connections,
    /// Pairs of a mediator and a peer for whom we have messages to leave there.
    relayed: BTreeSet<(Address, Address)>,
    mailbox: Mailbox,
    neighbour_list: NeighbourList,
    /// The envelopes whose letters the core has yet to acknowledge. Our mediator keeps them until
    /// then.
    uncollected: BTreeMap<Ticket, Label>,
    /// None unless the node relies on guardians.
    holding: Option<Holding>,
    /// A peer that has shown a contact which this node signed in a run that its store has no record
    /// of. That proves the store to be an old copy.
    pub(crate) lost_run_witness: Option<Address>,
    commands: Vec<LinkCommand>,
}

impl Delivery {
    pub fn restore(
        config: &Config,
        signer: Signer,
        store: &dyn Store,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        let me = signer.address();
        let mut records = Records::restore(store, now)?;
        let mediator = config.mediator.clone().filter(|(address, _)| *address != me);
        let mediator =
            mediator.map(|(address, text)| Mediator { address, multiaddr: trim(&text).into() });
        let payment_app = store.load(Table::FirstApp, 0)?.unwrap_or(config.network.payment_app);
        let network = Network { payment_app, ..config.network };
        let contact = Contact {
            address: me,
            sequence: records.number(),
            multiaddrs: Vec::new(),
            mediator: mediator.clone(),
            digest_app: Some(payment_app),
        };
        let contact = contact.sign(&signer, &network);

        let mut peers = peer::restore(store, &network, &mut records)?;
        for (address, multiaddr) in config.peers.iter().chain(&config.mediator) {
            if *address != me {
                peers.entry(*address).or_default().configured.push(trim(multiaddr).into());
            }
        }
        Ok(Self {
            signer,
            network,
            mediator,
            greeting: Greeting { contact, serves_mailbox: config.serve_mailbox },
            clock: Clock::new(now),
            rng: ChaCha20Rng::from_seed(entropy),
            records,
            dirty: peers.keys().copied().collect(),
            peers,
            timers: Timers::default(),
            idle: Idle::default(),
            connections: Connections::default(),
            relayed: BTreeSet::new(),
            mailbox: Mailbox::restore(store)?,
            neighbour_list: NeighbourList::default(),
            uncollected: BTreeMap::new(),
            holding: None,
            lost_run_witness: None,
            commands: Vec::new(),
        })
    }

    pub fn handle(&mut self, now: Millis, event: LinkEvent) -> Vec<Arrival> {
        self.clock.set(now);
        match event {
            LinkEvent::Frame { connection, frame } => return self.read(connection, &frame),
            LinkEvent::Listening { multiaddrs } => self.announce(multiaddrs),
            LinkEvent::Connected { peer, connection } => self.connected(peer, connection),
            LinkEvent::Disconnected { connection } => self.disconnected(connection),
            LinkEvent::Remember { peer, multiaddr } => {
                self.peer(peer).remember(multiaddr);
                self.commands.push(LinkCommand::Remembered { peer });
            }
        }
        Vec::new()
    }

    /// Queues a message until `to` acknowledges it. A voucher replaces its channel's last one.
    pub fn send(&mut self, to: Address, message: Message) {
        self.dirty.insert(to);
        let number = self.peers.entry(to).or_default().outbox.push(to, &message, &mut self.records);
        if !message.is_payment() {
            self.hold_letter(to, number);
        }
    }

    /// Deletes the queued messages, for any peer, that `is_outdated` picks.
    pub fn retract(&mut self, is_outdated: fn(&Message) -> bool) {
        for peer in self.peers.values_mut() {
            peer.outbox.retract(is_outdated, &mut self.records);
        }
    }

    /// Deletes the messages queued for `peer` that `is_outdated` picks.
    pub fn retract_to(&mut self, peer: Address, is_outdated: impl Fn(&Message) -> bool) {
        if let Some(state) = self.peers.get_mut(&peer) {
            state.outbox.retract(is_outdated, &mut self.records);
            self.dirty.insert(peer);
        }
    }

    /// Takes no contact from a run that the store has missed for proof that it is an old copy.
    pub(crate) fn excuse_lost_runs(&mut self) {
        self.records.skipped = 0..0;
    }

    /// What the clock of `peer` reads when ours reads `now`, less the time that a frame takes.
    pub fn clock_of(&self, peer: Address, now: Millis) -> Option<Millis> {
        Some(now.wrapping_add(self.peers.get(&peer)?.clock_lead?))
    }

    /// How many channel snapshots `peer` has yet to acknowledge.
    pub fn unread_snapshots(&self, peer: Address) -> usize {
        self.peers.get(&peer).map_or(0, |peer| peer.outbox.snapshots.len())
    }

    /// Queues an acknowledgement. It leaves after the commit that holds the effects of the message.
    pub fn acknowledge(&mut self, ticket: Ticket, verdict: Verdict) {
        let code =
            (verdict == Verdict::UnknownChannel).then_some(wire::RefusalCode::UnknownChannel);
        let ack =
            Ack { number: ticket.number, refusal: verdict.reason().map(wire::sanitise), code };
        if let Some(label) = self.uncollected.remove(&ticket) {
            self.collect(label);
            self.peer(ticket.from).queue_ack(ack);
        } else if let Some(id) = self.peers.get(&ticket.from).and_then(PeerState::last_heard) {
            // If this connection is lost, the sender repeats the message on its next route.
            self.connections.push(id, ack);
        }
    }

    /// Sends a query once, and says whether there was a connection with room for it.
    pub fn ask(&mut self, peer: Address, query: &Query) -> bool {
        let id = self.peers.get(&peer).and_then(PeerState::connection);
        let open = id.and_then(|id| self.connections.get_mut(id)).filter(|open| open.has_room());
        open.map(|open| open.push(Item::Query(query.clone()))).is_some()
    }

    pub fn answer(&mut self, peer: Address, finding: Finding) {
        if let Some(id) = self.peers.get(&peer).and_then(PeerState::last_heard) {
            self.connections.push(id, Item::Finding(finding));
        }
    }

    /// Keeps `peer` within reach until the matching [`Delivery::release`]. `via` is the path of
    /// hubs to it, nearest first, and is empty for a neighbour. Calls are counted, and repeated
    /// after a restart.
    pub fn want(&mut self, peer: Address, via: &[Address]) {
        if peer != self.signer.address() {
            self.peer(peer).want(via);
            self.neighbour_list.note_partner(peer);
        }
    }

    pub fn release(&mut self, peer: Address) {
        self.peer(peer).release();
    }

    /// Whether `peer` is connected, configured or remembered.
    pub fn knows(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(PeerState::is_known)
    }

    pub fn is_connected(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(|peer| peer.connection().is_some())
    }

    /// Whether `peer` has left so much unacknowledged that it must get no new channel.
    pub fn is_backed_up(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(|peer| peer.outbox.len() >= BACKED_UP)
    }

    /// Why our messages cannot reach `peer`, unless the only cause is a failed dial.
    pub fn obstacle(&self, peer: Address) -> Option<String> {
        self.peers.get(&peer)?.obstacle()
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.peers.iter().filter_map(|(address, peer)| peer.view(*address)).collect()
    }

    /// Ends a step: adds its writes to `batch`, which already holds the core's, and returns what
    /// to do once that is durable. An empty batch is not committed.
    pub fn flush(
        &mut self,
        now: Millis,
        store: &dyn Store,
        batch: &mut Batch,
    ) -> Result<Vec<LinkCommand>, StoreError> {
        self.clock.set(now);
        let now = self.clock.now();
        for id in self.connections.overdue(now) {
            self.close(id, "it has stopped answering");
        }
        self.mailbox.expire(now, &mut self.records);
        self.dirty.extend(self.timers.take_due(now));
        while let Some(address) = self.dirty.pop_first() {
            self.send_due(address, store)?;
        }
        while let Some(address) = self.idle.pop_excess() {
            self.forget(address);
        }
        self.send_neighbour_list();
        self.connections.flush(now, self.clock.to_wall(now), &self.greeting, &mut self.commands);
        self.records.flush(now, batch);
        Ok(std::mem::take(&mut self.commands))
    }

    /// When `flush` next has something to do, even without an input.
    pub fn deadline(&self) -> Option<Millis> {
        let dirty = (!self.dirty.is_empty()).then(|| self.clock.now());
        let timers = [self.timers.next(), self.connections.deadline(), self.mailbox.deadline()];
        let first = timers.into_iter().chain([self.records.deadline(), dirty]).flatten().min();
        first.map(|at| self.clock.to_wall(at))
    }

    /// A peer's state, marked as dirty.
    fn peer(&mut self, address: Address) -> &mut PeerState {
        self.dirty.insert(address);
        self.peers.entry(address).or_default()
    }
}

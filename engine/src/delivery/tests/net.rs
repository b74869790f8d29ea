//! Nodes that have only a delivery layer, on a network that the test controls, in virtual time.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
pub(super) use nitro_protocols::{Address, Message, Millis};
use nitro_protocols::{ChannelId, Network, Signature, Signer, Voucher, keccak};
pub(super) use nitro_store::Table;
use nitro_store::{Batch, MemoryStore, Store};

pub(super) use crate::{
    config::Config,
    delivery::{
        Arrival, Delivery, Ticket, Verdict,
        schedule::{MINUTE, SECOND},
        wire::*,
    },
    link::{ConnectionId, LinkCommand, LinkEvent},
};

pub(super) const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};
pub(super) const A: usize = 0;
pub(super) const HUB: usize = 1;
pub(super) const B: usize = 2;
pub(super) const C: usize = 3;

pub(super) fn signer(node: usize) -> Signer {
    Signer::from_bytes(&keccak(&node.to_be_bytes()).0).unwrap()
}

pub(super) fn multiaddr(node: usize) -> String {
    format!("/node/{node}")
}

pub(super) fn note(number: usize) -> Message {
    sized_note(number, 0)
}

pub(super) fn sized_note(number: usize, bytes: usize) -> Message {
    let reason = format!("note {number}{}", ".".repeat(bytes));
    Message::Abort { channel: ChannelId::ZERO, reason, released: false }
}

pub(super) fn notes(numbers: std::ops::Range<usize>) -> Vec<Message> {
    numbers.map(note).collect()
}

pub(super) fn voucher(channel: u8, total: u64) -> Message {
    let channel = ChannelId([channel; 32]);
    Message::Voucher(Voucher::new(channel, total.into(), Signature::ZERO))
}

pub(super) struct Node {
    pub(super) address: Address,
    pub(super) config: Config,
    pub(super) store: MemoryStore,
    pub(super) delivery: Option<Delivery>,
    pub(super) listens_at: Option<String>,
    /// None leaves a message unacknowledged, as the core does with an early one.
    pub(super) judge: fn(&Message) -> Option<Verdict>,
    /// Every arrival, with repeats.
    pub(super) received: Vec<Message>,
    pub(super) unanswered: Vec<Ticket>,
    pub(super) answers: Vec<(Message, Verdict)>,
    pub(super) commits: usize,
    pub(super) dials: Vec<Millis>,
    pub(super) sent: Vec<Bytes>,
}

pub(super) struct Wire {
    pub(super) ends: [usize; 2],
    pub(super) swallows: bool,
}

pub(super) struct Net {
    pub(super) now: Millis,
    pub(super) nodes: Vec<Node>,
    pub(super) wires: BTreeMap<ConnectionId, Wire>,
    pub(super) flying: VecDeque<(usize, LinkEvent)>,
    last_wire: u64,
}

impl Net {
    /// Four listening nodes that know nothing of each other, after `arrange`.
    pub(super) fn new(arrange: impl FnOnce(&mut [Node])) -> Self {
        let node = |index| Node {
            address: signer(index).address(),
            config: Config::new(NETWORK),
            store: MemoryStore::default(),
            delivery: None,
            listens_at: Some(multiaddr(index)),
            judge: |_| Some(Verdict::Taken),
            received: Vec::new(),
            unanswered: Vec::new(),
            answers: Vec::new(),
            commits: 0,
            dials: Vec::new(),
            sent: Vec::new(),
        };
        let mut nodes: Vec<_> = (0..4).map(node).collect();
        arrange(&mut nodes);
        let (wires, flying) = Default::default();
        let mut net = Self { now: 1_800_000_000_000, nodes, wires, flying, last_wire: 0 };
        (0..4).for_each(|index| net.start(index));
        net.wait(SECOND);
        net
    }

    /// A dials B.
    pub(super) fn pair() -> Self {
        Self::new(|nodes| nodes[A].config.peers.push((nodes[B].address, multiaddr(B))))
    }

    /// The others do not listen and use the hub's mailbox, and A has a channel with B and with C.
    pub(super) fn mediated() -> Self {
        let mut net = Self::new(|nodes| {
            nodes[HUB].config.serve_mailbox = true;
            for client in [A, B, C] {
                nodes[client].listens_at = None;
                nodes[client].config.mediator = Some((nodes[HUB].address, multiaddr(HUB)));
            }
        });
        net.want(A, B, &[HUB]);
        net.want(A, C, &[HUB]);
        net.settle();
        net
    }

    pub(super) fn address(&self, node: usize) -> Address {
        self.nodes[node].address
    }

    pub(super) fn at(&mut self, node: usize) -> &mut Delivery {
        self.nodes[node].delivery.as_mut().unwrap()
    }

    pub(super) fn rows(&self, node: usize, table: Table) -> usize {
        self.nodes[node].store.scan(table, 0, usize::MAX).unwrap().len()
    }

    pub(super) fn start(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let restored =
            Delivery::restore(&node.config, signer(index), &node.store, [7; 32], self.now);
        node.delivery = Some(restored.unwrap());
        let multiaddrs = node.listens_at.iter().cloned().collect();
        self.step(index, vec![LinkEvent::Listening { multiaddrs }]);
    }

    pub(super) fn kill(&mut self, node: usize) {
        self.nodes[node].delivery = None;
        let own = self.wires.iter().filter(|(_, wire)| wire.ends.contains(&node));
        own.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.cut(id));
        self.flying.retain(|(to, _)| *to != node);
    }

    pub(super) fn restart(&mut self, node: usize) {
        self.kill(node);
        self.start(node);
    }

    /// A connection that neither end has heard of yet.
    pub(super) fn lay(&mut self, ends: [usize; 2]) -> ConnectionId {
        self.last_wire += 1;
        self.wires.insert(ConnectionId(self.last_wire), Wire { ends, swallows: false });
        ConnectionId(self.last_wire)
    }

    pub(super) fn connected(&self, peer: usize, connection: ConnectionId) -> LinkEvent {
        LinkEvent::Connected { peer: self.address(peer), connection }
    }

    pub(super) fn connect(&mut self, one: usize, other: usize) -> ConnectionId {
        let id = self.lay([one, other]);
        self.flying.extend([(one, self.connected(other, id)), (other, self.connected(one, id))]);
        id
    }

    pub(super) fn cut(&mut self, connection: ConnectionId) {
        for end in self.wires.remove(&connection).into_iter().flat_map(|wire| wire.ends) {
            self.flying.push_back((end, LinkEvent::Disconnected { connection }));
        }
    }

    pub(super) fn between(&self, one: usize, other: usize) -> Vec<ConnectionId> {
        let joins = |wire: &Wire| wire.ends.contains(&one) && wire.ends.contains(&other);
        self.wires.iter().filter(|(_, wire)| joins(wire)).map(|(id, _)| *id).collect()
    }

    pub(super) fn swallow(&mut self, one: usize, other: usize) -> ConnectionId {
        let id = self.between(one, other)[0];
        self.wires.get_mut(&id).unwrap().swallows = true;
        id
    }

    pub(super) fn want(&mut self, node: usize, peer: usize, via: &[usize]) {
        let via: Vec<_> = via.iter().map(|hub| self.address(*hub)).collect();
        let peer = self.address(peer);
        self.at(node).want(peer, &via);
        self.step(node, Vec::new());
    }

    pub(super) fn send(&mut self, from: usize, to: usize, messages: impl Into<Vec<Message>>) {
        let to = self.address(to);
        messages.into().into_iter().for_each(|message| self.at(from).send(to, message));
        self.step(from, Vec::new());
    }

    /// Hands `to` a frame of the test's making.
    pub(super) fn forge(&mut self, from: usize, to: usize, frame: Frame) {
        let connection = self.between(from, to)[0];
        self.step(to, vec![LinkEvent::Frame { connection, frame: frame.encode() }]);
    }

    pub(super) fn frames(&self, from: usize) -> impl Iterator<Item = Frame> {
        self.nodes[from].sent.iter().map(|bytes| Frame::decode(bytes).unwrap())
    }

    /// One step of the core: inputs, flush, commit, and only then the commands.
    pub(super) fn step(&mut self, index: usize, events: Vec<LinkEvent>) {
        let node = &mut self.nodes[index];
        let Some(delivery) = &mut node.delivery else { return };
        for event in events {
            for arrival in delivery.handle(self.now, event) {
                match arrival {
                    Arrival::Query { .. } | Arrival::Finding { .. } => {}
                    Arrival::Answer { message, verdict, .. } => {
                        node.answers.push((message, verdict))
                    }
                    Arrival::Message { ticket, message } => {
                        match (node.judge)(&message) {
                            Some(verdict) => delivery.acknowledge(ticket, verdict),
                            None => node.unanswered.push(ticket),
                        }
                        node.received.push(message);
                    }
                }
            }
        }
        let mut batch = Batch::default();
        let commands = delivery.flush(self.now, &node.store, &mut batch).unwrap();
        assert!(delivery.deadline().is_none_or(|at| at > self.now), "it would spin");
        if !batch.is_empty() {
            node.store.commit(batch).unwrap();
            node.commits += 1;
        }
        commands.into_iter().for_each(|command| self.obey(index, command));
    }

    fn obey(&mut self, from: usize, command: LinkCommand) {
        match command {
            LinkCommand::Dial { peer, multiaddrs } => {
                self.nodes[from].dials.push(self.now);
                let answers = |node: &Node| {
                    let is_there =
                        node.listens_at.as_ref().is_some_and(|at| multiaddrs.contains(at));
                    is_there && node.address == peer && node.delivery.is_some()
                };
                let to = self.nodes.iter().position(answers);
                if let Some(to) = to.filter(|to| self.between(from, *to).is_empty()) {
                    self.connect(from, to);
                }
            }
            LinkCommand::Send { connection, frame } => {
                assert!(frame.len() <= MAX_FRAME_BYTES);
                self.nodes[from].sent.push(frame.clone());
                if let Some(wire) = self.wires.get(&connection).filter(|wire| !wire.swallows) {
                    let to = wire.ends[usize::from(wire.ends[0] == from)];
                    self.flying.push_back((to, LinkEvent::Frame { connection, frame }));
                }
            }
            LinkCommand::Close { connection } => self.cut(connection),
            LinkCommand::Remembered { .. } => {}
        }
    }

    /// Delivers one event. Returns whether there was any.
    pub(super) fn hop(&mut self) -> bool {
        self.flying.pop_front().map(|(to, event)| self.step(to, vec![event])).is_some()
    }

    /// Delivers what is in flight. No time passes, so no timer can cover for a missed send.
    pub(super) fn settle(&mut self) {
        while self.hop() {}
    }

    pub(super) fn wait(&mut self, millis: Millis) {
        let end = self.now + millis;
        loop {
            self.settle();
            let deadline =
                |index: usize| Some((self.nodes[index].delivery.as_ref()?.deadline()?, index));
            let first = (0..self.nodes.len()).filter_map(deadline).min();
            let Some((at, index)) = first.filter(|(at, _)| *at <= end) else { break };
            self.now = self.now.max(at);
            self.step(index, Vec::new());
        }
        self.now = end;
    }
}

//! Connections: ordered streams of frames that can break, or swallow what they are given.

use std::{collections::BTreeSet, hash::Hasher};

use bytes::Bytes;
use nitro_engine::{
    Input, Millis,
    link::{ConnectionId, LinkCommand, LinkEvent},
    wire::Frame,
};
use rand::Rng;

use super::{Happening, World};
use crate::NodeId;

/// What the network does to its traffic. The default is a quick and faultless one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    /// The most that a frame is slower than a millisecond.
    pub jitter: Millis,
    /// The most that an input waits for its step.
    pub batching: Millis,
    /// The chance that a frame is lost, and the chance for each message in it.
    pub loss: f64,
    /// The chance that a message arrives a second time, later.
    pub doubling: f64,
    /// The chance that a message is overtaken by those sent up to `longest_delay` after it.
    pub delay: f64,
    pub longest_delay: Millis,
}

pub(super) struct Traffic {
    connection: usize,
    to: NodeId,
    what: Cargo,
}

enum Cargo {
    Connected,
    /// The bytes, and what they say if they say anything.
    Frame(Bytes, Box<Frame>),
    Disconnected,
}

struct Connection {
    ends: [NodeId; 2],
    /// By end: it has not closed the connection, died, or been told that it is closed.
    is_open: [bool; 2],
    /// By end: when the last of the traffic so far reaches it.
    busy_until: [Millis; 2],
    has_lost: bool,
}

#[derive(Default)]
pub(super) struct Net {
    connections: Vec<Connection>,
    /// Pairs that cannot reach each other, the lower first.
    cuts: BTreeSet<(NodeId, NodeId)>,
}

pub(super) fn multiaddr(node: NodeId) -> String {
    format!("/memory/{node}")
}

fn pair(one: NodeId, other: NodeId) -> (NodeId, NodeId) {
    (one.min(other), one.max(other))
}

impl Connection {
    fn side(&self, node: NodeId) -> usize {
        usize::from(self.ends[1] == node)
    }

    fn peer(&self, node: NodeId) -> NodeId {
        self.ends[1 - self.side(node)]
    }

    fn joins(&self, one: NodeId, other: NodeId) -> bool {
        pair(self.ends[0], self.ends[1]) == pair(one, other)
    }
}

impl World {
    /// From now on nothing passes between these two, and neither is told.
    pub fn partition(&mut self, one: NodeId, other: NodeId) {
        log!(self, "n{one} and n{other} are partitioned");
        self.net.cuts.insert(pair(one, other));
    }

    /// Ends every partition. A stream cannot go on with a gap in it, so those that lost
    /// something break.
    pub fn mend(&mut self) {
        log!(self, "the network mends");
        self.net.cuts.clear();
        self.break_where(|connection| connection.has_lost);
    }

    /// Breaks the connections between these two.
    pub fn hang_up(&mut self, one: NodeId, other: NodeId) {
        log!(self, "the connections of n{one} and n{other} break");
        self.break_where(|connection| connection.joins(one, other));
    }

    /// Opens a connection, whether or not the two have one.
    pub fn connect(&mut self, from: NodeId, to: NodeId) -> usize {
        let connection = self.net.connections.len();
        log!(self, "n{from} connects to n{to} as c{connection}");
        // A liar's key works while its core is down, but then nobody reads the answers.
        let (ends, is_open) = ([from, to], [from, to].map(|end| self.nodes[end].is_up()));
        let has_lost = is_open.contains(&false);
        self.net.connections.push(Connection { ends, is_open, busy_until: [0; 2], has_lost });
        self.carry(connection, from, Cargo::Connected);
        self.carry(connection, to, Cargo::Connected);
        connection
    }

    /// Sends bytes in the name of `from`.
    pub fn inject(&mut self, from: NodeId, to: NodeId, bytes: Bytes) {
        if !self.nodes[to].is_up() {
            return;
        }
        let connection = self.newest_connection(from, to).unwrap_or_else(|| self.connect(from, to));
        let frame = Box::new(Frame::decode(&bytes).unwrap_or_default());
        self.carry(connection, to, Cargo::Frame(bytes, frame));
    }

    pub(super) fn disconnect(&mut self, node: NodeId) {
        self.disconnect_guardians(node);
        for id in 0..self.net.connections.len() {
            if self.net.connections[id].ends.contains(&node) {
                self.close_end(id, node);
            }
        }
    }

    pub(super) fn command_link(&mut self, node: NodeId, commands: Vec<LinkCommand>) {
        for command in commands {
            match command {
                _ if self.command_guardian(node, &command) => {}
                LinkCommand::Dial { peer, multiaddrs } => {
                    let Some(to) = self.judge.node_of(peer) else { continue };
                    let listens =
                        self.nodes[to].is_up() && self.nodes[to].config.mediator.is_none();
                    let is_cut = self.net.cuts.contains(&pair(node, to));
                    // go-nitro's DHT finds any node.
                    let is_found = multiaddrs.contains(&multiaddr(to)) || !self.dialect.is_native();
                    if listens && !is_cut && to != node && is_found {
                        self.connect(node, to);
                    }
                }
                LinkCommand::Send { connection, frame } => {
                    self.send(connection.0 as usize, node, frame);
                }
                LinkCommand::Close { connection } => {
                    log!(self, "n{node} closes c{}", connection.0);
                    self.close_end(connection.0 as usize, node);
                }
                LinkCommand::Remembered { .. } => {}
            }
        }
        if self.nodes[node].config.serve_mailbox && !self.nodes[node].is_starting() {
            self.judge.check_flushed(node, &self.nodes[node].disk.mailbox());
        }
    }

    fn send(&mut self, connection: usize, from: NodeId, bytes: Bytes) {
        self.digest.write(&bytes);
        let to = self.net.connections[connection].peer(from);
        let mut frame = match self.dialect.is_native() {
            true => Frame::decode(&bytes).expect("a node sent a frame that does not decode"),
            false => Frame::default(),
        };
        self.judge.sent(from, connection, &frame);
        let count = (frame.letters.len(), frame.acks.len());
        self.intercept(from, to, &mut frame);
        if self.net.cuts.contains(&pair(from, to)) || self.rng.random_bool(self.weather.loss) {
            log!(self, "c{connection} loses a frame from n{from} to n{to}");
            return self.net.connections[connection].has_lost = true;
        }
        for letter in std::mem::take(&mut frame.letters) {
            let weather = self.weather;
            let is_late = self.rng.random_bool(weather.delay);
            if is_late || self.rng.random_bool(weather.doubling) {
                let at = self.now + self.rng.random_range(1..=weather.longest_delay);
                let late = Box::new(Frame { letters: vec![letter.clone()], ..Frame::default() });
                let traffic = Traffic { connection, to, what: Cargo::Frame(late.encode(), late) };
                self.schedule(at.max(self.busy_until(connection, to)), Happening::Traffic(traffic));
            }
            if self.rng.random_bool(weather.loss) {
                self.net.connections[connection].has_lost = true;
            } else if !is_late {
                frame.letters.push(letter);
            }
        }
        let is_whole = count == (frame.letters.len(), frame.acks.len());
        let bytes = if is_whole { bytes } else { frame.encode() };
        self.carry(connection, to, Cargo::Frame(bytes, Box::new(frame)));
    }

    fn busy_until(&self, connection: usize, to: NodeId) -> Millis {
        let connection = &self.net.connections[connection];
        connection.busy_until[connection.side(to)]
    }

    fn carry(&mut self, connection: usize, to: NodeId, what: Cargo) {
        let at = self.now + 1 + self.rng.random_range(0..=self.weather.jitter);
        let at = at.max(self.busy_until(connection, to));
        let side = self.net.connections[connection].side(to);
        self.net.connections[connection].busy_until[side] = at;
        self.schedule(at, Happening::Traffic(Traffic { connection, to, what }));
    }

    pub(super) fn arrive(&mut self, Traffic { connection: id, to, what }: Traffic) {
        let connection = &mut self.net.connections[id];
        let (side, from) = (connection.side(to), connection.peer(to));
        if !connection.is_open[side] {
            return;
        }
        let event = match what {
            Cargo::Connected => {
                self.judge.connected(to, from, id);
                LinkEvent::Connected {
                    peer: self.address(from),
                    connection: ConnectionId(id as u64),
                }
            }
            Cargo::Frame(bytes, frame) => {
                self.witness(from, to, id, &frame);
                LinkEvent::Frame { connection: ConnectionId(id as u64), frame: bytes }
            }
            Cargo::Disconnected => {
                connection.is_open[side] = false;
                self.judge.disconnected(to, id);
                LinkEvent::Disconnected { connection: ConnectionId(id as u64) }
            }
        };
        self.input(to, Input::Link(event));
    }

    fn newest_connection(&self, one: NodeId, other: NodeId) -> Option<usize> {
        self.net.connections.iter().rposition(|c| c.joins(one, other) && c.is_open == [true; 2])
    }

    fn close_end(&mut self, id: usize, node: NodeId) {
        let connection = &mut self.net.connections[id];
        let (side, peer) = (connection.side(node), connection.peer(node));
        if std::mem::take(&mut connection.is_open[side]) {
            self.judge.disconnected(node, id);
            self.carry(id, peer, Cargo::Disconnected);
        }
    }

    fn break_where(&mut self, breaks: impl Fn(&Connection) -> bool) {
        for id in 0..self.net.connections.len() {
            let connection = &self.net.connections[id];
            if connection.is_open.contains(&true) && breaks(connection) {
                connection
                    .ends
                    .into_iter()
                    .for_each(|end| self.carry(id, end, Cargo::Disconnected));
            }
        }
    }
}

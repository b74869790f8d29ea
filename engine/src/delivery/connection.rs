//! Packs what is to be sent into frames, limits what is in flight, and notices silence.

use super::{
    schedule::SECOND,
    wire::{Ack, Envelope, Finding, Frame, Greeting, Introduction, Label, Letter, Query, Receipt},
};
use crate::{
    link::{ConnectionId, LinkCommand},
    prelude::*,
    timers::Timers,
};

/// The most that is packed into one frame. A single larger item gets a frame of its own.
const FRAME_BYTES: u64 = 64 * 1024;
/// The most bytes in flight on a connection. Pongs free this window, and acknowledgements do not:
/// the recipient may not acknowledge one message until a later one has arrived.
const WINDOW_BYTES: u64 = 1024 * 1024;
const PING_AGAIN: Millis = 2 * SECOND;
const GIVE_UP: Millis = 30 * SECOND;
/// Upper bounds on the encoded size of an item's field names and numbers, and of a label.
const ITEM_BYTES: usize = 32;
const LABEL_BYTES: usize = 128;

/// One entry of a frame.
pub(super) enum Item {
    Introduction(Introduction),
    Letter(Letter),
    Deposit(Envelope),
    Mail(Envelope),
    Ack(Ack),
    Receipt(Receipt),
    Collected(Label),
    Neighbours(Vec<Address>),
    Query(Query),
    Finding(Finding),
}

impl From<Ack> for Item {
    fn from(ack: Ack) -> Self {
        Self::Ack(ack)
    }
}

impl Item {
    fn bytes(&self) -> u64 {
        let text = |refusal: &Option<String>| refusal.as_ref().map_or(0, String::len);
        let content = match self {
            Self::Introduction(introduction) => 320 + introduction.contact.record.len(),
            Self::Letter(letter) => letter.body.len(),
            Self::Deposit(envelope) | Self::Mail(envelope) => LABEL_BYTES + envelope.sealed.len(),
            Self::Ack(ack) => text(&ack.refusal),
            Self::Receipt(receipt) => LABEL_BYTES + text(&receipt.refusal),
            Self::Collected(_) => LABEL_BYTES,
            Self::Neighbours(addresses) => 48 * addresses.len(),
            Self::Query(_) => 320,
            Self::Finding(finding) => 64 + 128 * finding.routes.len(),
        };
        (ITEM_BYTES + content) as u64
    }

    /// Answers do not count against the window. The peer's own window limits how many it can ask
    /// for, and if one is lost the peer asks again.
    fn is_answer(&self) -> bool {
        matches!(self, Self::Ack(_) | Self::Receipt(_) | Self::Collected(_) | Self::Finding(_))
    }

    fn add_to(self, frame: &mut Frame) {
        match self {
            Self::Introduction(introduction) => frame.introductions.push(introduction),
            Self::Letter(letter) => frame.letters.push(letter),
            Self::Deposit(envelope) => frame.deposits.push(envelope),
            Self::Mail(envelope) => frame.mail.push(envelope),
            Self::Ack(ack) => frame.acks.push(ack),
            Self::Receipt(receipt) => frame.receipts.push(receipt),
            Self::Collected(label) => frame.collected.push(label),
            Self::Neighbours(addresses) => frame.neighbours = Some(addresses),
            Self::Query(query) => frame.queries.push(query),
            Self::Finding(finding) => frame.findings.push(finding),
        }
    }
}

#[derive(Default)]
pub(super) struct Connection {
    pub(super) peer: Address,
    frames: Vec<Frame>,
    last_frame_bytes: u64,
    /// A ping is the count of bytes sent so far, so its pong says how many have been read.
    sent: u64,
    read: u64,
    /// Frames carry our greeting until a pong shows that the peer has read more than this many
    /// bytes.
    greet_from: u64,
    must_ping: bool,
    pong: Option<u64>,
    /// While sent bytes are unconfirmed: when the wait for a pong began, and when to ping again.
    waiting: Option<(Millis, Millis)>,
    /// The peers whose messages wait for room here.
    blocked: BTreeSet<Address>,
}

impl Connection {
    pub(super) fn has_room(&self) -> bool {
        self.sent - self.read < WINDOW_BYTES
    }

    /// Whether the peer has answered a ping on this connection.
    pub(super) fn is_proven(&self) -> bool {
        self.read > 0
    }

    /// Notes that messages for `peer` wait for room in the window.
    pub(super) fn block(&mut self, peer: Address) {
        self.blocked.insert(peer);
    }

    pub(super) fn push(&mut self, item: Item) {
        let bytes = item.bytes();
        if self.frames.is_empty() || self.last_frame_bytes + bytes > FRAME_BYTES {
            self.frames.push(Frame::default());
            self.last_frame_bytes = 0;
        }
        self.last_frame_bytes += bytes;
        let Some(frame) = self.frames.last_mut() else { return };
        if !item.is_answer() {
            self.sent += bytes;
            frame.ping = Some(self.sent);
        }
        item.add_to(frame);
    }

    /// Notes a frame's ping and pong. Returns the peers that were waiting for room.
    pub(super) fn read_ping_pong(&mut self, frame: &Frame) -> BTreeSet<Address> {
        self.pong = self.pong.max(frame.ping);
        let Some(read) = frame.pong.filter(|read| (self.read + 1..=self.sent).contains(read))
        else {
            return BTreeSet::new();
        };
        (self.read, self.waiting) = (read, None);
        std::mem::take(&mut self.blocked)
    }

    fn take_frames(&mut self, now: Millis, greeting: &Greeting) -> Vec<Frame> {
        if self.frames.is_empty() && (self.must_ping || self.pong.is_some()) {
            self.frames.push(Frame::default());
        }
        let mut frames = std::mem::take(&mut self.frames);
        if let Some(last) = frames.last_mut() {
            last.pong = self.pong.take();
            if std::mem::take(&mut self.must_ping) {
                self.sent += 1;
                last.ping = Some(self.sent);
            }
        }
        if self.read <= self.greet_from {
            let pinging = frames.iter_mut().filter(|frame| frame.ping.is_some());
            pinging.for_each(|frame| frame.greeting = Some(greeting.clone()));
        }
        if self.sent > self.read {
            self.waiting.get_or_insert((now, now + PING_AGAIN));
        }
        frames
    }
}

#[derive(Default)]
pub(super) struct Connections {
    open: BTreeMap<ConnectionId, Connection>,
    touched: BTreeSet<ConnectionId>,
    timers: Timers<ConnectionId>,
}

impl Connections {
    pub(super) fn open(&mut self, id: ConnectionId, peer: Address) {
        self.open.insert(id, Connection { peer, must_ping: true, ..Default::default() });
        self.touched.insert(id);
    }

    /// Forgets a connection, and returns its peer.
    pub(super) fn remove(&mut self, id: ConnectionId) -> Option<Address> {
        self.timers.set(id, None);
        self.open.remove(&id).map(|connection| connection.peer)
    }

    /// Each connection's peer, oldest first.
    pub(super) fn peers(&self) -> impl ExactSizeIterator<Item = (ConnectionId, Address)> {
        self.open.iter().map(|(id, connection)| (*id, connection.peer))
    }

    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.touched.insert(id);
        self.open.get_mut(&id)
    }

    pub(super) fn push(&mut self, id: ConnectionId, item: impl Into<Item>) {
        if let Some(connection) = self.get_mut(id) {
            connection.push(item.into());
        }
    }

    /// Sends our greeting again on every connection, after our contact has changed.
    pub(super) fn greet_again(&mut self) {
        for (id, connection) in &mut self.open {
            (connection.greet_from, connection.must_ping) = (connection.sent, true);
            self.touched.insert(*id);
        }
    }

    /// Pings again where a pong is late, and returns the connections to give up on.
    pub(super) fn overdue(&mut self, now: Millis) -> Vec<ConnectionId> {
        let mut dead = Vec::new();
        for id in self.timers.take_due(now) {
            let Some(connection) = self.get_mut(id) else { continue };
            let Some((since, ping_at)) = &mut connection.waiting else { continue };
            if now >= *since + GIVE_UP {
                dead.push(id);
            }
            *ping_at = (now + (now - *since).max(PING_AGAIN)).min(*since + GIVE_UP);
            connection.must_ping = true;
        }
        dead
    }

    pub(super) fn flush(
        &mut self,
        now: Millis,
        wall: Millis,
        greeting: &Greeting,
        out: &mut Vec<LinkCommand>,
    ) {
        for id in std::mem::take(&mut self.touched) {
            let Some(connection) = self.open.get_mut(&id) else { continue };
            for frame in connection.take_frames(now, greeting) {
                let frame = Frame { clock: Some(wall), ..frame };
                out.push(LinkCommand::Send { connection: id, frame: frame.encode() });
            }
            self.timers.set(id, connection.waiting.map(|(_, ping_at)| ping_at));
        }
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.timers.next()
    }
}

//! Owns the connection to one guardian: when to dial, when to ask, and when to give it up. It
//! also says in words what is wrong with that guardian.

use std::{collections::BTreeMap, mem};

use nitro_protocols::{Address, ChannelId, Millis, brief::Mark};

use super::backlog::{Backlog, Sent};
use crate::{
    core::channels::Channels,
    figures::Cover,
    guardian::wire::{Answer, MAX_ITEMS, Readiness, Refusal, Request},
    link::{ConnectionId, LinkCommand, LinkEvent},
};

const FIRST_DIAL_PAUSE: Millis = 200;
const LONGEST_DIAL_PAUSE: Millis = 30_000;
/// The least time between requests, which bounds what a guardian costs a busy node.
const REQUEST_GAP: Millis = 50;
/// How often an idle node asks whether its guardian is ready, and how often while it is not.
const ASK_READY: Millis = 10_000;
const ASK_UNREADY: Millis = 1000;
const ANSWER_WITHIN: Millis = 30_000;
/// A lag from which the guardian counts as having a problem.
const LONG_LAG: Millis = 60_000;

enum Link {
    /// The address is that of a node with which we have a ledger. Its connections are a peer's.
    Neighbour,
    Down {
        dialled_at: Option<Millis>,
    },
    Up(Connection),
}

struct Connection {
    id: ConnectionId,
    /// Until the guardian has listed all that it holds: where it is to go on, and the list so far.
    listing: Option<(ChannelId, BTreeMap<ChannelId, Mark>)>,
    asked_at: Option<Millis>,
    /// The request that has not been answered yet.
    awaited: Option<Sent>,
    /// What the last answer said. The inner None is from a guardian that does not guard us.
    said: Option<Option<Readiness>>,
}

pub(super) struct Session {
    address: Address,
    multiaddr: String,
    link: Link,
    dial_pause: Millis,
    closed: Vec<ConnectionId>,
    has_news: bool,
    pub(super) backlog: Backlog,
}

impl Session {
    pub(super) fn new(address: Address, multiaddr: String, is_neighbour: bool) -> Self {
        let link = if is_neighbour { Link::Neighbour } else { Link::Down { dialled_at: None } };
        let (closed, backlog) = Default::default();
        Self { address, multiaddr, link, dial_pause: 0, closed, has_news: true, backlog }
    }

    /// Says whether the event was this guardian's.
    pub(super) fn take(&mut self, channels: &Channels, now: Millis, event: &LinkEvent) -> bool {
        match (event, &self.link) {
            (_, Link::Neighbour) => return false,
            (&LinkEvent::Connected { peer, connection: id }, _) if peer == self.address => {
                self.close(now);
                let listing = Some((ChannelId::ZERO, BTreeMap::new()));
                self.link =
                    Link::Up(Connection { id, listing, asked_at: None, awaited: None, said: None });
            }
            (LinkEvent::Disconnected { connection }, Link::Up(it)) if *connection == it.id => {
                self.close(now);
            }
            (LinkEvent::Frame { connection, frame }, Link::Up(it)) if *connection == it.id => {
                if Answer::decode(frame)
                    .and_then(|it| self.take_answer(channels, now, it))
                    .is_none()
                {
                    self.close(now);
                }
            }
            _ => return false,
        }
        true
    }

    fn close(&mut self, now: Millis) {
        let down = Link::Down { dialled_at: Some(now) };
        if let Link::Up(connection) = mem::replace(&mut self.link, down) {
            self.closed.push(connection.id);
            self.has_news = true;
        }
    }

    /// None if no honest guardian would have sent it.
    fn take_answer(&mut self, channels: &Channels, now: Millis, answer: Answer) -> Option<()> {
        let Link::Up(connection) = &mut self.link else { return None };
        let sent = (connection.awaited.take()?, connection.asked_at?);
        self.has_news |= connection.said.replace(answer.readiness) != Some(answer.readiness);
        self.dial_pause = FIRST_DIAL_PAUSE;
        if answer.readiness.is_none() {
            connection.listing = Some((ChannelId::ZERO, BTreeMap::new()));
            self.backlog.reset(BTreeMap::new(), channels, now);
        } else if let Some((from, mut held)) = connection.listing.take() {
            let next = answer.held.get(MAX_ITEMS - 1).map(|(id, _)| *id);
            // A channel that we do not know stays with the guardian: our store may be an old copy.
            held.extend(answer.held.into_iter().filter(|(id, _)| channels.has_seen(*id)));
            match next {
                Some(next) if next <= from => return None,
                Some(next) => connection.listing = Some((next, held)),
                None => self.backlog.reset(held, channels, now),
            }
        } else {
            self.has_news |= !answer.refused.is_empty();
            self.backlog.settle(sent, &answer.refused.into_iter().collect(), channels, now);
        }
        Some(())
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        let connection = match &self.link {
            Link::Neighbour => return None,
            Link::Down { dialled_at } => {
                return Some(dialled_at.map_or(0, |at| at + self.dial_pause));
            }
            Link::Up(connection) => connection,
        };
        let Some(asked_at) = connection.asked_at else { return Some(0) };
        let pause = match connection.said {
            _ if connection.awaited.is_some() => return Some(asked_at + ANSWER_WITHIN),
            Some(None) => return Some(asked_at + ASK_READY),
            _ if connection.listing.is_some() => REQUEST_GAP,
            Some(Some(Readiness { is_watching: true, has_gas: true })) => ASK_READY,
            _ => ASK_UNREADY,
        };
        let due_at = self.backlog.due_at().unwrap_or(Millis::MAX);
        Some(due_at.clamp(asked_at + REQUEST_GAP, asked_at + pause))
    }

    pub(super) fn flush(&mut self, channels: &Channels, now: Millis, out: &mut Vec<LinkCommand>) {
        // After the clock has been set back, every time that we hold lies ahead. Start again.
        let last = match &self.link {
            Link::Neighbour => None,
            Link::Down { dialled_at } => *dialled_at,
            Link::Up(connection) => connection.asked_at,
        };
        if last.is_some_and(|last| last > now) {
            self.close(now);
        }
        if self.deadline().is_some_and(|at| at <= now) {
            self.act(channels, now, out);
        }
        out.extend(self.closed.drain(..).map(|connection| LinkCommand::Close { connection }));
    }

    fn act(&mut self, channels: &Channels, now: Millis, out: &mut Vec<LinkCommand>) {
        match &mut self.link {
            Link::Neighbour => {}
            Link::Down { dialled_at } => {
                *dialled_at = Some(now);
                self.dial_pause = (2 * self.dial_pause).clamp(FIRST_DIAL_PAUSE, LONGEST_DIAL_PAUSE);
                let multiaddrs = vec![self.multiaddr.clone()];
                out.push(LinkCommand::Dial { peer: self.address, multiaddrs });
            }
            Link::Up(connection) if connection.awaited.is_some() => self.close(now),
            Link::Up(connection) => {
                let (request, sent) = match &connection.listing {
                    Some((from, _)) => {
                        (Request { list_from: Some(*from), ..Request::default() }, Sent::new())
                    }
                    None => self.backlog.request(channels, now),
                };
                (connection.asked_at, connection.awaited) = (Some(now), Some(sent));
                out.push(LinkCommand::Send { connection: connection.id, frame: request.encode() });
            }
        }
    }

    /// Whether the cover has changed by more than a degree since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        mem::take(&mut self.has_news) | mem::take(&mut self.backlog.has_news)
    }

    pub(super) fn cover(&self, channels: &Channels, now: Millis) -> Cover {
        let said = if let Link::Up(connection) = &self.link { connection.said } else { None };
        let (readiness, lag) = (said.flatten(), self.backlog.lag(channels, now));
        let Readiness { is_watching, has_gas } = readiness.unwrap_or_default();
        let problem = match (said, self.backlog.refusal()) {
            _ if matches!(self.link, Link::Neighbour) => {
                Some("is a peer with a ledger: name a process that runs `nitro guardian` instead")
            }
            (None, _) => Some("does not answer: check that `nitro guardian` runs at its multiaddr"),
            (Some(None), _) => {
                Some("does not guard this node: have its operator add this address with --guard")
            }
            _ if !is_watching => {
                Some("is not reading the chain: have its operator check its provider")
            }
            _ if !has_gas => Some(
                "lacks gas for this node: have its operator fund it, or raise --max-gas-per-node",
            ),
            (_, Some(Refusal::Full)) => {
                Some("has no room for this node: have its operator raise --max-space-per-node")
            }
            (_, Some(_)) => {
                Some("refuses some channels: check that it has this node's payment-app and version")
            }
            _ if lag >= LONG_LAG => Some("is over a minute behind: check its disk and its network"),
            _ => None,
        };
        Cover {
            address: self.address,
            connected: readiness.is_some(),
            watching: is_watching,
            has_gas,
            lag_seconds: lag / 1000,
            uncovered_channels: self.backlog.uncovered_channels(),
            uncovered: self.backlog.uncovered(channels),
            problem: problem.map(|problem| format!("guardian {} {problem}", self.address)),
        }
    }
}

//! Owns the connection to one guardian: when to dial, when to ask, and when to give it up. It
//! also says in words what is wrong with that guardian.

use std::{collections::BTreeMap, mem};

use nitro_protocols::{Address, ChannelId, Millis, brief::Mark};
use nitro_store::{Store, StoreError};

use super::{
    backlog::{Backlog, Commits, Sent},
    copy::{Copy, Origin},
};
use crate::{
    core::channels::Channels,
    figures::Cover,
    guardian::wire::{Answer, CopyAnswer, MAX_ITEMS, Readiness, Refusal, Request},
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
    pub(super) address: Address,
    multiaddr: String,
    link: Link,
    dial_pause: Millis,
    closed: Vec<ConnectionId>,
    has_news: bool,
    pub(super) backlog: Backlog,
    pub(super) copy: Copy,
}

impl Session {
    pub(super) fn new(address: Address, multiaddr: String, is_neighbour: bool) -> Self {
        let link = if is_neighbour { Link::Neighbour } else { Link::Down { dialled_at: None } };
        let (closed, backlog, copy) = Default::default();
        Self { address, multiaddr, link, dial_pause: 0, closed, has_news: true, backlog, copy }
    }

    /// Whether a start has heard all that it will from this guardian.
    pub(super) fn has_answered(&self) -> bool {
        self.copy.has_answered || matches!(self.link, Link::Neighbour)
    }

    /// Says whether the event was this guardian's.
    pub(super) fn take(
        &mut self,
        channels: &Channels,
        origin: Origin<'_>,
        now: Millis,
        event: &LinkEvent,
    ) -> Result<bool, StoreError> {
        match (event, &self.link) {
            (_, Link::Neighbour) => return Ok(false),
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
                let makes_sense = match CopyAnswer::decode(frame) {
                    Some(answer) => self.copy.take((self.address, answer), origin, now)?,
                    None => (Answer::decode(frame))
                        .and_then(|answer| self.take_answer(channels, now, answer))
                        .is_some(),
                };
                if !makes_sense {
                    self.close(now);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn close(&mut self, now: Millis) {
        let down = Link::Down { dialled_at: Some(now) };
        if let Link::Up(connection) = mem::replace(&mut self.link, down) {
            self.closed.push(connection.id);
            self.copy.disconnect();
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

    pub(super) fn deadline(&self, origin: Origin<'_>) -> Option<Millis> {
        let copy = self.copy.deadline(origin).filter(|_| matches!(self.link, Link::Up(_)));
        [self.request_due_at(), copy, self.copy_overdue_at()].into_iter().flatten().min()
    }

    fn copy_overdue_at(&self) -> Option<Millis> {
        self.copy.waiting_since().map(|since| since + ANSWER_WITHIN)
    }

    /// When to dial, to send briefs, or to give up waiting for their answer.
    fn request_due_at(&self) -> Option<Millis> {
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

    pub(super) fn flush(
        &mut self,
        (channels, commits): (&Channels, Commits),
        (store, origin): (&dyn Store, Origin<'_>),
        now: Millis,
        out: &mut Vec<LinkCommand>,
    ) -> Result<(), StoreError> {
        // After the clock has been set back, every time that we hold lies ahead. Start again.
        let last = match &self.link {
            Link::Neighbour => None,
            Link::Down { dialled_at } => *dialled_at,
            Link::Up(connection) => connection.asked_at,
        };
        if last > Some(now) || self.copy_overdue_at().is_some_and(|at| at <= now) {
            self.close(now);
        }
        self.backlog.note_safe(commits.safe, now);
        if self.request_due_at().is_some_and(|at| at <= now) {
            self.act(channels, commits, now, out);
        }
        if let Link::Up(Connection { id: connection, .. }) = self.link {
            let requests = self.copy.flush(store, origin, now)?.into_iter();
            out.extend(requests.map(|it| LinkCommand::Send { connection, frame: it.encode() }));
        }
        out.extend(self.closed.drain(..).map(|connection| LinkCommand::Close { connection }));
        Ok(())
    }

    fn act(
        &mut self,
        channels: &Channels,
        commits: Commits,
        now: Millis,
        out: &mut Vec<LinkCommand>,
    ) {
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
                    None => self.backlog.request(channels, commits, now),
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

    /// What is wrong with the guardian, and the remedy.
    fn problem(&self, said: Option<Option<Readiness>>, lag: Millis) -> Option<&'static str> {
        let Readiness { is_watching, has_gas } = said.flatten().unwrap_or_default();
        Some(match (said, self.copy.refusal, self.backlog.refusal()) {
            _ if matches!(self.link, Link::Neighbour) => {
                "is a peer with a ledger: name a process that runs `nitro guardian` instead"
            }
            (None, ..) => "does not answer: check that `nitro guardian` runs at its multiaddr",
            (Some(None), ..) => {
                "does not guard this node: have its operator add this address with --guard"
            }
            (_, Some(Refusal::Full), _) => {
                "has no room for this node's store: have its operator raise --max-store-per-node"
            }
            _ if !is_watching => "is not reading the chain: have its operator check its provider",
            _ if !has_gas => {
                "lacks gas for this node: have its operator fund it, or raise --max-gas-per-node"
            }
            (.., Some(Refusal::Full)) => {
                "has no room for this node: have its operator raise --max-space-per-node"
            }
            (.., Some(_)) => {
                "refuses some channels: check that it has this node's payment-app and version"
            }
            (_, Some(_), _) => "refuses this node's store: check that it has this node's version",
            _ if self.copy.is_nearly_full => {
                "will soon be full of this node's store: have its operator raise --max-store-per-node"
            }
            _ if lag >= LONG_LAG => "is over a minute behind: check its disk and its network",
            _ => return None,
        })
    }

    /// `holds_us_up` says that the node is waiting for its guardians, and this one counts.
    pub(super) fn cover(
        &self,
        channels: &Channels,
        is_relied_on: bool,
        holds_us_up: bool,
        now: Millis,
    ) -> Cover {
        let said = if let Link::Up(connection) = &self.link { connection.said } else { None };
        let (lag, store_lag) = (self.backlog.lag(channels, now), self.copy.lag(now));
        let Readiness { is_watching, has_gas } = said.flatten().unwrap_or_default();
        let problem = self.problem(said, lag.max(store_lag));
        let (problem, effect) = match holds_us_up && store_lag > 0 {
            true => (
                problem.or(Some("is slow: check its disk and its network")),
                ". Until then no channel opens or closes, unless you restart without it",
            ),
            false => (problem, ""),
        };
        Cover {
            address: self.address,
            connected: said.flatten().is_some(),
            watching: is_watching,
            has_gas,
            has_store: is_relied_on && self.copy.is_whole(),
            lag_seconds: lag / 1000,
            store_lag_seconds: store_lag / 1000,
            uncovered_channels: self.backlog.uncovered_channels(),
            uncovered: self.backlog.uncovered(channels),
            problem: problem.map(|problem| format!("guardian {} {problem}{effect}", self.address)),
        }
    }
}

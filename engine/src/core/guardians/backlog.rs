//! Owns what one guardian is known to hold, and works out what it lacks.
//!
//! It queues channel ids, never states. A state is read from its channel when a request is made, so
//! any number of payments make one brief, and a week's absence costs no more than a second's.

use std::collections::BTreeMap;

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Millis,
    brief::{Brief, Mark},
};

use crate::{
    api::ObjectiveStatus,
    core::channels::{Channels, LoadedChannel},
    guardian::wire::{self, MAX_ITEMS, Refusal, Request},
    timers::Timers,
};

/// A request takes no further brief at this size. With the largest brief it still fits in a frame.
const REQUEST_BYTES: u64 = 96 * 1024;
const RETRY_REFUSED: Millis = 30_000;
/// A release that has overtaken its ledger's state can follow soon.
const RETRY_RELEASE: Millis = 1000;

/// What a request carried: each brief's mark, or none for a release.
pub(super) type Sent = Vec<(ChannelId, Option<Mark>)>;

/// The store's last commit, and the last that a majority of the guardians has.
#[derive(Debug, Clone, Copy)]
pub(super) struct Commits {
    pub(super) newest: u64,
    pub(super) safe: u64,
}

struct Gap {
    since: Millis,
    refusal: Option<Refusal>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// As the guardian has last said, of the channels that this node knows.
    held: BTreeMap<ChannelId, Mark>,
    /// The channels in which the guardian does not cover all that this node could lose.
    gaps: BTreeMap<ChannelId, Gap>,
    /// When each channel is next to be sent or released.
    queue: Timers<ChannelId>,
    /// The briefs that wait for their commit to be safe, since they may bear a new signature of ours.
    staged: BTreeMap<ChannelId, (u64, Brief)>,
    /// The safe commit when those were last looked at.
    seen_safe: u64,
    /// A first gap has opened, or the last has closed.
    pub(super) has_news: bool,
}

fn live(channels: &Channels, id: ChannelId) -> Option<&Channel> {
    channels.get(id).filter(|loaded| !loaded.plan.dormant).map(LoadedChannel::channel)
}

/// Whether the guardian holds money in a channel that our store says never opened. Then the store
/// is an old copy, and the brief is all that defends that money.
fn is_forgotten(channels: &Channels, id: ChannelId, held: Mark) -> bool {
    let directory = channels.directory();
    let row = directory.ordinal(id).and_then(|ordinal| directory.rows().get(ordinal));
    row.is_some_and(|row| row.fund == ObjectiveStatus::Failed)
        && !held.is_final
        && (held.turn > 1 || !held.total.is_zero())
}

impl Backlog {
    /// Compares a channel with what the guardian holds. `channel` is None once it has ended.
    pub(super) fn note(&mut self, id: ChannelId, channel: Option<&Channel>, now: Millis) {
        let (held, was_whole) = (self.held.get(&id).copied(), self.gaps.is_empty());
        let is_due = channel.map_or(held.is_some(), |channel| channel.mark() > held);
        if channel.is_some_and(|channel| is_due || !channel.uncovered(held).is_zero()) {
            self.gaps.entry(id).or_insert(Gap { since: now, refusal: None });
        } else {
            self.gaps.remove(&id);
        }
        if !is_due {
            self.queue.set(id, None);
            self.staged.remove(&id);
        } else if !self.queue.has(id) {
            self.queue.set(id, Some(now));
        }
        self.has_news |= was_whole != self.gaps.is_empty();
    }

    /// Starts again from the guardian's own list of what it holds.
    pub(super) fn reset(&mut self, held: BTreeMap<ChannelId, Mark>, all: &Channels, now: Millis) {
        (self.held, self.queue) = (held, Timers::default());
        let ids: Vec<_> = self.held.keys().copied().chain(all.ids()).collect();
        ids.into_iter().for_each(|id| self.note(id, live(all, id), now));
    }

    pub(super) fn due_at(&self) -> Option<Millis> {
        self.queue.next()
    }

    /// Queues the briefs whose commit has become safe.
    pub(super) fn note_safe(&mut self, safe: u64, now: Millis) {
        if std::mem::replace(&mut self.seen_safe, safe) != safe {
            let due = self.staged.iter().filter(|(_, (commit, _))| *commit <= safe);
            due.for_each(|(id, _)| self.queue.set(*id, Some(now)));
        }
    }

    /// A channel's brief, if it may leave the node. One with a voucher is a payment, and never waits.
    fn safe_brief(&mut self, channel: &Channel, commits: Commits) -> Option<Brief> {
        let (id, brief) = (channel.id(), channel.brief()?);
        if commits.newest <= commits.safe || brief.voucher.is_some() {
            self.staged.remove(&id);
            return Some(brief);
        }
        let (commit, _) = self.staged.entry(id).or_insert((commits.newest, brief));
        (*commit <= commits.safe).then(|| self.staged.remove(&id)).flatten().map(|(_, it)| it)
    }

    /// The request for the channels that have waited longest.
    pub(super) fn request(
        &mut self,
        channels: &Channels,
        commits: Commits,
        now: Millis,
    ) -> (Request, Sent) {
        let (mut request, mut sent, mut bytes) = (Request::default(), Sent::new(), 0);
        while sent.len() < MAX_ITEMS
            && bytes < REQUEST_BYTES
            && let Some(id) = self.queue.pop_due(now)
        {
            let Some(channel) = live(channels, id) else {
                self.staged.remove(&id);
                if self.held.get(&id).is_some_and(|held| is_forgotten(channels, id, *held)) {
                    self.held.remove(&id);
                } else {
                    request.releases.push(id);
                    sent.push((id, None));
                }
                continue;
            };
            if let Some(brief) = self.safe_brief(channel, commits) {
                bytes += wire::size_of(&brief);
                sent.push((id, Some(brief.mark())));
                request.briefs.push(brief);
            }
        }
        (request, sent)
    }

    /// Takes the answer to a request that was made at `sent_at`.
    pub(super) fn settle(
        &mut self,
        (sent, sent_at): (Sent, Millis),
        refused: &BTreeMap<ChannelId, Refusal>,
        channels: &Channels,
        now: Millis,
    ) {
        for (id, mark) in sent {
            let refusal = refused.get(&id).copied();
            match (refusal, mark) {
                (None, Some(mark)) => _ = self.held.insert(id, mark),
                (None, None) => _ = self.held.remove(&id),
                (Some(_), Some(_)) => self.queue.set(id, Some(now + RETRY_REFUSED)),
                (Some(_), None) => self.queue.set(id, Some(now + RETRY_RELEASE)),
            }
            if let Some(gap) = self.gaps.get_mut(&id) {
                // Whatever the guardian still lacks has happened since the request.
                *gap = Gap { since: if refusal.is_some() { gap.since } else { sent_at }, refusal };
            }
            self.note(id, live(channels, id), now);
        }
    }

    /// How long the oldest state has waited that the guardian could hold and does not.
    pub(super) fn lag(&self, channels: &Channels, now: Millis) -> Millis {
        let lacks =
            |id| live(channels, id).is_some_and(|it| it.mark() > self.held.get(&id).copied());
        let waiting = self.gaps.iter().filter(|(id, _)| lacks(**id));
        waiting.map(|(_, gap)| now.saturating_sub(gap.since)).max().unwrap_or_default()
    }

    pub(super) fn uncovered_channels(&self) -> usize {
        self.gaps.len()
    }

    /// By asset.
    pub(super) fn uncovered(&self, channels: &Channels) -> BTreeMap<Address, Amount> {
        let mut sums = BTreeMap::<Address, Amount>::new();
        for channel in self.gaps.keys().filter_map(|id| live(channels, *id)) {
            let sum = sums.entry(channel.asset()).or_default();
            *sum = sum.saturating_add(channel.uncovered(self.held.get(&channel.id()).copied()));
        }
        sums
    }

    pub(super) fn refusal(&self) -> Option<Refusal> {
        self.gaps.values().filter_map(|gap| gap.refusal).min()
    }
}

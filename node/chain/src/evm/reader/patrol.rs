//! Goes round all live channels, so that no challenge depends on a log.

use std::{collections::VecDeque, time::Duration};

use nitro_protocols::Hash;

use super::{
    Live,
    blocks::Head,
    states::{LARGEST_BATCH, Readings, Target},
};

/// A node whose live channels fit in this many batches reads them all at each poll.
const MOST_BATCHES: usize = 8;
/// A larger node reads this many, and the logs for the rest.
const BATCHES_BESIDE_LOGS: usize = 4;

/// How many batches an idle node reads at each poll, and whether it needs the logs too.
pub(in crate::evm) fn batches_per_poll(live_channels: usize) -> (usize, bool) {
    match live_channels.div_ceil(LARGEST_BATCH) {
        batches @ ..=MOST_BATCHES => (batches, false),
        _ => (BATCHES_BESIDE_LOGS, true),
    }
}

/// A pass reads each live channel once, which may take several polls.
pub(super) struct Patrol {
    interval: Duration,
    left: VecDeque<Target>,
    /// The newest block when the pass under way began, and when the last complete one did.
    current: Option<Head>,
    pub done: Option<Head>,
}

impl Patrol {
    pub(super) fn new(poll: Duration) -> Self {
        Self { interval: poll * 3 / 4, left: VecDeque::new(), current: None, done: None }
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.current.is_some()
    }

    pub(super) fn is_due(&self, head: Hash) -> bool {
        let is_old = |began: Head| began.header.hash != head && began.at.elapsed() >= self.interval;
        self.is_under_way() || self.done.is_none_or(is_old)
    }

    /// The channels to read at this poll.
    pub(super) fn next(&mut self, live: &Live, head: Head, batch: usize) -> Vec<Target> {
        // One batch costs the same however many channels are in it.
        if self.current.is_none() && (self.is_due(head.header.hash) || live.len() <= batch) {
            self.left = live.values().map(|it| (it.channel, it.asset)).collect();
            self.current = Some(head);
        }
        let batches = batches_per_poll(live.len()).0.max(1);
        self.left.iter().take(batches * LARGEST_BATCH).copied().collect()
    }

    pub(super) fn tick_off(&mut self, readings: &Readings) {
        self.left.retain(|(channel, _)| !readings.contains_key(channel));
        if self.left.is_empty() {
            self.done = self.current.take().or(self.done);
        }
    }
}

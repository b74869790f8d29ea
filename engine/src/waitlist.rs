//! An index of messages that arrived before their channel could take them. Both dialects use it.

use crate::{prelude::*, timers::Timers};

/// The most early messages, from all peers together.
pub(crate) const MAX_EARLY: usize = 16_384;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Early<T> {
    pub(crate) from: Address,
    pub(crate) item: T,
    /// The channel whose next change gives the message another try.
    pub(crate) on: ChannelId,
    pub(crate) expires: Millis,
}

pub(crate) struct Waitlist<K, T> {
    entries: BTreeMap<K, (Early<T>, ChannelId)>,
    by_channel: BTreeSet<(ChannelId, Option<K>)>,
    expiries: Timers<K>,
    counts: BTreeMap<Address, usize>,
}

impl<K, T> Default for Waitlist<K, T> {
    fn default() -> Self {
        let (entries, by_channel, expiries, counts) = Default::default();
        Self { entries, by_channel, expiries, counts }
    }
}

impl<K: Ord + Copy, T> Waitlist<K, T> {
    pub(crate) fn has_room(&self, peer: Address, per_peer: usize, in_all: usize) -> bool {
        self.entries.len() < in_all && self.counts.get(&peer).copied().unwrap_or(0) < per_peer
    }

    /// Lists a message under the channel that it waits for, and under `also_under`.
    pub(crate) fn insert(&mut self, key: K, early: Early<T>, also_under: ChannelId) {
        self.remove(key);
        self.by_channel.extend([early.on, also_under].map(|id| (id, Some(key))));
        self.expiries.set(key, Some(early.expires));
        *self.counts.entry(early.from).or_default() += 1;
        self.entries.insert(key, (early, also_under));
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<Early<T>> {
        let (early, also_under) = self.entries.remove(&key)?;
        self.by_channel.remove(&(early.on, Some(key)));
        self.by_channel.remove(&(also_under, Some(key)));
        self.expiries.set(key, None);
        if let Some(count) = self.counts.remove(&early.from).filter(|count| *count > 1) {
            self.counts.insert(early.from, count - 1);
        }
        Some(early)
    }

    /// The messages listed under a channel, in the order of their keys.
    pub(crate) fn under(&self, id: ChannelId) -> impl Iterator<Item = (K, &Early<T>)> {
        let keys = self.by_channel.range((id, None)..).take_while(move |(it, _)| *it == id);
        keys.filter_map(|&(_, key)| Some((key?, &self.entries.get(&key?)?.0)))
    }

    /// The messages to try again: those under the channel that `changed`, or else those that have
    /// expired. The caller must remove each.
    pub(crate) fn due(&mut self, changed: Option<ChannelId>, now: Millis) -> Vec<K> {
        match changed {
            Some(id) => self.under(id).map(|(key, _)| key).collect(),
            None => self.expiries.take_due(now),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.expiries.next()
    }
}

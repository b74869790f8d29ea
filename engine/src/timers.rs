//! A table of deadlines, with at most one for each key.

use crate::prelude::*;

pub(crate) struct Timers<K> {
    by_key: BTreeMap<K, Millis>,
    by_time: BTreeSet<(Millis, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Copy> Timers<K> {
    pub(crate) fn set(&mut self, key: K, at: Option<Millis>) {
        if let Some(old) = self.by_key.remove(&key) {
            self.by_time.remove(&(old, key));
        }
        if let Some(at) = at {
            self.by_key.insert(key, at);
            self.by_time.insert((at, key));
        }
    }

    pub(crate) fn has(&self, key: K) -> bool {
        self.by_key.contains_key(&key)
    }

    pub(crate) fn next(&self) -> Option<Millis> {
        self.by_time.first().map(|(at, _)| *at)
    }

    /// Removes the earliest deadline if it has passed, and returns its key.
    pub(crate) fn pop_due(&mut self, now: Millis) -> Option<K> {
        let &(_, key) = self.by_time.first().filter(|(at, _)| *at <= now)?;
        self.set(key, None);
        Some(key)
    }

    pub(crate) fn take_due(&mut self, now: Millis) -> Vec<K> {
        std::iter::from_fn(|| self.pop_due(now)).collect()
    }
}

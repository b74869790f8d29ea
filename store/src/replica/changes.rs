//! Numbers a store's commits, and owns [`Table::Change`], which lists the keys that each wrote.
//!
//! It keeps keys and never values. A guardian that is behind gets each record as it stands now, so
//! a record that has changed a million times costs no more than one that has changed once.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::{
    Batch, Store, Table,
    batch::Write,
    prelude::*,
    writes::{Key, Writes, key_of},
};

/// A guardian that lacks more commits than this gets the whole store again.
const MOST_KEPT: u64 = 1 << 18;
const PRUNED_PER_COMMIT: u64 = 64;
const ROWS_PER_READ: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
struct Row {
    bytes: usize,
    /// Consecutive keys: a table, the first number and the last.
    spans: Vec<(u8, u64, u64)>,
}

/// Every commit from `oldest` to `newest` has a row. The oldest may list nothing, as after a restore.
#[derive(Debug, Clone, Copy)]
pub struct Changes {
    oldest: u64,
    newest: u64,
}

pub(super) fn size_of((.., value): &Write) -> usize {
    std::mem::size_of::<Key>() + value.as_ref().map_or(0, Vec::len)
}

fn spans(keys: BTreeSet<(u8, u64)>) -> Vec<(u8, u64, u64)> {
    let mut spans: Vec<(u8, u64, u64)> = Vec::new();
    for (table, key) in keys {
        match spans.last_mut() {
            Some((of, _, last)) if *of == table && *last + 1 == key => *last = key,
            _ => spans.push((table, key, key)),
        }
    }
    spans
}

impl Changes {
    pub fn open(store: &dyn Store) -> Result<Self> {
        Ok(match store.scan(Table::Change, 0, 1)?.first() {
            Some(&(oldest, _)) => Self { oldest, newest: store.last_key(Table::Change)? },
            None => Self { oldest: 1, newest: 0 },
        })
    }

    /// The number of the last commit that was noted.
    pub fn newest(&self) -> u64 {
        self.newest
    }

    pub(super) fn begin_at(commit: u64, batch: &mut Batch) {
        batch.put(Table::Change, commit, &Row::default());
    }

    /// Numbers a batch that is about to be committed. The rows before commit `needed_from` may go.
    pub fn note(&mut self, batch: &mut Batch, needed_from: u64) {
        let writes = || batch.writes().iter().filter(|(table, ..)| *table != Table::Change);
        let keys = writes().map(|(table, key, _)| (*table as u8, *key)).collect();
        let row = Row { bytes: writes().map(size_of).sum(), spans: spans(keys) };
        self.newest += 1;
        batch.put(Table::Change, self.newest, &row);
        let kept = needed_from.max(self.newest.saturating_sub(MOST_KEPT));
        self.prune(kept.min(self.newest).min(self.oldest + PRUNED_PER_COMMIT), batch);
    }

    /// Records that the store has changed, or will, in ways that no row lists. Every guardian then
    /// needs the whole store again.
    pub fn interrupt(&mut self, batch: &mut Batch) {
        self.prune(self.newest + 1, batch);
        (self.oldest, self.newest) = (self.newest + 1, self.newest + 1);
        Self::begin_at(self.newest, batch);
    }

    fn prune(&mut self, kept: u64, batch: &mut Batch) {
        (self.oldest..kept).for_each(|commit| batch.delete(Table::Change, commit));
        self.oldest = self.oldest.max(kept);
    }

    /// Whether the rows list all that has changed since this commit.
    pub(super) fn reach(&self, commit: u64) -> bool {
        commit >= self.oldest
    }

    /// Adds the records that the commits after `commit` wrote, until those come to about `budget`
    /// bytes. Gives the last commit that it has covered.
    pub(super) fn read_after(
        &self,
        store: &dyn Store,
        mut commit: u64,
        budget: usize,
        writes: &mut Writes,
    ) -> Result<u64> {
        let (mut keys, mut bytes) = (BTreeSet::new(), 0);
        let count = ROWS_PER_READ.min(self.newest.saturating_sub(commit) as usize);
        for (number, row) in store.load_page::<Row>(Table::Change, commit + 1, count)? {
            for (table, first, last) in row.spans {
                keys.extend((first..=last).map(|key| (table, key)));
            }
            (commit, bytes) = (number, bytes + row.bytes);
            if bytes >= budget {
                break;
            }
        }
        for (table, first, last) in spans(keys) {
            let unknown = || StoreError::Damaged(format!("commit {commit} names table {table}"));
            let table = Table::numbered(table).ok_or_else(unknown)?;
            writes.extend((first..=last).map(|key| (key_of(table, key), None)));
            let rows = match last - first {
                0 => store.get(table, first)?.map(|value| (first, value)).into_iter().collect(),
                more => store.scan(table, first, more as usize + 1)?,
            };
            let found = rows.into_iter().take_while(|(key, _)| *key <= last);
            writes.extend(found.map(|(key, value)| (key_of(table, key), Some(value))));
        }
        Ok(commit)
    }
}

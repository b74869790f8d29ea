//! A table whose rows are in order of time, so that a period can be listed and the oldest pruned
//! without an index.

use std::collections::BTreeMap;

use nitro_protocols::Millis;
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Serialize, de::DeserializeOwned};

use crate::api::Timestamp;

/// A row's id starts from its second times this, so a time leads straight to its rows, and a
/// restored store repeats no id.
const IDS_PER_SECOND: u64 = 1_000_000;
/// One call reads no more rows than this, so that a filter which matches little delays nobody.
const MOST_ROWS: usize = 1000;
const PRUNED_PER_STEP: usize = 256;
const PRUNE_EVERY: Millis = 1000;

pub(crate) trait Dated: Clone + Serialize + DeserializeOwned {
    fn created_at(&self) -> Timestamp;
}

/// Which rows one page may have.
pub(crate) struct Span {
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) first: u64,
    pub(crate) limit: usize,
    /// A filter may leave most rows out, so more than `limit` are read.
    pub(crate) is_sparse: bool,
}

pub(crate) struct Timeline<T> {
    table: Table,
    last_id: u64,
    last_at: Timestamp,
    /// None deletes the row.
    uncommitted: BTreeMap<u64, Option<T>>,
    prune_at: Millis,
}

/// The start of a stranger's text, to keep a row small.
pub(crate) fn clipped(text: &str, most_bytes: usize) -> String {
    text.char_indices().take_while(|(at, _)| *at < most_bytes).map(|(_, c)| c).collect()
}

impl<T: Dated> Timeline<T> {
    pub(crate) fn restore(store: &dyn Store, table: Table) -> Result<Self, StoreError> {
        let last_id = store.last_key(table)?;
        let last_at = store.load(table, last_id)?.as_ref().map(T::created_at).unwrap_or_default();
        Ok(Self { table, last_id, last_at, uncommitted: BTreeMap::new(), prune_at: 0 })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.last_id == 0
    }

    /// The id and the time of a new row. The time never goes back.
    pub(crate) fn next(&mut self, now: Millis) -> (u64, Timestamp) {
        self.last_at = self.last_at.max(Timestamp(now));
        self.last_id = (self.last_id + 1).max(self.last_at.0 / 1000 * IDS_PER_SECOND);
        (self.last_id, self.last_at)
    }

    pub(crate) fn find(&self, store: &dyn Store, id: u64) -> Result<Option<T>, StoreError> {
        self.uncommitted.get(&id).map_or_else(|| store.load(self.table, id), |it| Ok(it.clone()))
    }

    pub(crate) fn set(&mut self, id: u64, row: Option<T>) {
        self.uncommitted.insert(id, row);
    }

    /// The committed rows that `view` keeps, and the cursor of the next page.
    pub(crate) fn page<V>(
        &self,
        store: &dyn Store,
        span: &Span,
        view: impl Fn(T) -> Option<V>,
    ) -> Result<(Vec<V>, Option<String>), StoreError> {
        let since = span.since.unwrap_or_default();
        let first = span.first.max((since.0 / 1000).saturating_mul(IDS_PER_SECOND));
        let count = if span.is_sparse { MOST_ROWS } else { span.limit };
        let (mut items, mut last) = (Vec::new(), None);
        for (id, row) in store.load_page::<T>(self.table, first, count)? {
            if span.until.is_some_and(|until| row.created_at() >= until) {
                return Ok((items, None));
            }
            last = Some(id);
            items.extend(Some(row).filter(|row| row.created_at() >= since).and_then(&view));
            if items.len() == span.limit {
                break;
            }
        }
        Ok((items, last.filter(|last| *last < self.last_id).map(|last| last.to_string())))
    }

    /// Visits the committed rows from the second of `since` on.
    pub(crate) fn for_each_since(
        &self,
        store: &dyn Store,
        since: Millis,
        mut visit: impl FnMut(T),
    ) -> Result<(), StoreError> {
        store.for_each_from(self.table, since / 1000 * IDS_PER_SECOND, |_, row| visit(row))
    }

    /// True about once a second, and at each step while [`Self::prune`] has more to do.
    pub(crate) fn is_due(&mut self, now: Millis) -> bool {
        let next = now.saturating_add(PRUNE_EVERY);
        // The clock may have been set back.
        let is_due = self.prune_at <= now || next < self.prune_at;
        if is_due {
            self.prune_at = next;
        }
        is_due
    }

    /// Deletes some of the rows up to `cutoff`, and stops at one that `is_open`. It comes first in
    /// a step, when nothing is uncommitted.
    pub(crate) fn prune(
        &mut self,
        store: &dyn Store,
        cutoff: Millis,
        is_open: impl Fn(u64) -> bool,
    ) -> Result<(), StoreError> {
        for (id, row) in store.load_page::<T>(self.table, 0, PRUNED_PER_STEP)? {
            if is_open(id) || row.created_at().0 > cutoff {
                break;
            }
            self.set(id, None);
            self.prune_at = 0;
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        for (id, row) in std::mem::take(&mut self.uncommitted) {
            match row {
                Some(row) => batch.put(self.table, id, &row),
                None => batch.delete(self.table, id),
            }
        }
    }
}

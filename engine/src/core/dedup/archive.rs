//! A table of records in order of arrival, each found by a hash and kept for at least a day.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Hash, Millis};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Serialize, de::DeserializeOwned};

use super::{ALWAYS_KEPT, LIFETIME, quota::Quota};

/// One step may delete this many expired records, or more if records arrive faster.
const EXPIRED_PER_STEP: u64 = 256;

pub(crate) trait Archived: Clone + Serialize + DeserializeOwned {
    /// The hashes by which it is found. They never change.
    fn keys(&self) -> impl Iterator<Item = Hash>;

    fn stored_at(&self) -> Millis;

    /// Whose quota it uses.
    fn owner(&self) -> Hash;

    /// How much of the quota it uses.
    fn weight(&self) -> u64 {
        1
    }
}

pub(crate) struct Archive<T> {
    table: Table,
    /// The first eight bytes of each key, and its row. It is all that stays in memory of a record.
    index: BTreeSet<(u64, u64)>,
    quota: Quota,
    len: u64,
    /// No record has a lower row.
    first_row: u64,
    next_row: u64,
    /// `next_row` when expired records were last looked for.
    expired_at_row: u64,
    /// No record is older.
    oldest_at: Millis,
    /// None deletes the row.
    uncommitted: BTreeMap<u64, Option<T>>,
}

fn fingerprint(Hash([a, b, c, d, e, f, g, h, ..]): Hash) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}

impl<T: Archived> Archive<T> {
    pub(crate) fn restore(store: &dyn Store, table: Table, quota: u64) -> Result<Self, StoreError> {
        let mut archive = Self {
            table,
            index: BTreeSet::new(),
            quota: Quota::new(quota),
            len: 0,
            first_row: 0,
            next_row: 0,
            expired_at_row: 0,
            oldest_at: 0,
            uncommitted: BTreeMap::new(),
        };
        store.for_each(table, |row, record: T| {
            archive.quota.add(record.owner(), record.stored_at(), record.weight());
            archive.enter(row, &record);
        })?;
        archive.expired_at_row = archive.next_row;
        Ok(archive)
    }

    fn enter(&mut self, row: u64, record: &T) {
        self.index.extend(record.keys().map(|key| (fingerprint(key), row)));
        self.len += 1;
        self.next_row = row.saturating_add(1);
    }

    fn remove(&mut self, row: u64, record: &T) {
        for key in record.keys() {
            self.index.remove(&(fingerprint(key), row));
        }
        self.len = self.len.saturating_sub(1);
        self.uncommitted.insert(row, None);
    }

    /// The records with this key, from row `first` on.
    pub(super) fn all<'a>(
        &'a self,
        store: &'a dyn Store,
        key: Hash,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, T), StoreError>> + 'a {
        let print = fingerprint(key);
        self.index.range((print, first)..=(print, u64::MAX)).filter_map(move |&(_, row)| {
            let record = match self.uncommitted.get(&row) {
                Some(record) => Ok(record.clone()),
                None => store.load::<T>(self.table, row),
            };
            let has_key = |record: &T| record.keys().any(|held| held == key);
            record.map(|record| record.filter(has_key).map(|record| (row, record))).transpose()
        })
    }

    pub(super) fn find(
        &self,
        store: &dyn Store,
        key: Hash,
    ) -> Result<Option<(u64, T)>, StoreError> {
        self.all(store, key, 0).next().transpose()
    }

    /// The oldest committed record, and whether any before it has been deleted.
    pub(super) fn oldest(&self, store: &dyn Store) -> Result<Option<(T, bool)>, StoreError> {
        let oldest = store.load_page(self.table, self.first_row, 1)?.pop();
        Ok(oldest.map(|(row, record)| (record, row > 0)))
    }

    /// Gives the quota if `owner` has used it up.
    pub(super) fn check_room(&self, owner: Hash) -> Result<(), u64> {
        if self.quota.has_room(owner) { Ok(()) } else { Err(self.quota.limit) }
    }

    /// No later record gets this row, or a lower one.
    pub(super) fn next_row(&self) -> u64 {
        self.next_row
    }

    pub(crate) fn push(&mut self, record: T) {
        self.quota.add(record.owner(), record.stored_at(), record.weight());
        self.append(record);
    }

    fn append(&mut self, record: T) {
        let row = self.next_row;
        self.enter(row, &record);
        self.uncommitted.insert(row, Some(record));
    }

    /// A record whose time has changed moves to the end, since records expire in order.
    pub(super) fn replace(&mut self, row: u64, old: &T, new: T) {
        self.quota.add(new.owner(), new.stored_at(), new.weight().saturating_sub(old.weight()));
        if new.stored_at() == old.stored_at() {
            self.uncommitted.insert(row, Some(new));
        } else {
            self.remove(row, old);
            self.append(new);
        }
    }

    /// Deletes some of what has expired, faster than records arrive, and gives those. It comes
    /// first in a step, when nothing is uncommitted.
    pub(crate) fn expire(&mut self, store: &dyn Store, now: Millis) -> Result<Vec<T>, StoreError> {
        self.quota.expire(now);
        let arrived = self.next_row - std::mem::replace(&mut self.expired_at_row, self.next_row);
        let surplus = self.len.saturating_sub(ALWAYS_KEPT.min(self.quota.limit).max(1));
        let (cutoff, mut expired) = (now.saturating_sub(LIFETIME), Vec::new());
        if surplus == 0 || self.oldest_at > cutoff {
            return Ok(expired);
        }
        let count = surplus.min(EXPIRED_PER_STEP.max(2 * arrived)) as usize;
        for (row, record) in store.load_page::<T>(self.table, self.first_row, count)? {
            (self.first_row, self.oldest_at) = (row, record.stored_at());
            if self.oldest_at > cutoff {
                break;
            }
            self.remove(row, &record);
            expired.push(record);
        }
        Ok(expired)
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        for (row, record) in std::mem::take(&mut self.uncommitted) {
            match record {
                Some(record) => batch.put(self.table, row, &record),
                None => batch.delete(self.table, row),
            }
        }
    }
}

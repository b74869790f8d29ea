//! A table that keeps a fixed number of the newest values, each found by a hash.

use std::collections::{BTreeMap, HashMap, VecDeque};

use nitro_protocols::Hash;
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    key: Hash,
    value: T,
}

/// Only the keys stay in memory.
pub(super) struct Ring<T> {
    table: Table,
    limit: u64,
    /// Oldest first, each with its row.
    order: VecDeque<(Hash, u64)>,
    rows: HashMap<Hash, u64>,
    uncommitted: BTreeMap<u64, Entry<T>>,
}

impl<T: Clone + Serialize + DeserializeOwned> Ring<T> {
    pub(super) fn restore(store: &dyn Store, table: Table, limit: u64) -> Result<Self, StoreError> {
        let mut order = VecDeque::new();
        store.for_each(table, |row, entry: Entry<T>| order.push_back((entry.key, row)))?;
        let rows = order.iter().copied().collect();
        Ok(Self { table, limit, order, rows, uncommitted: BTreeMap::new() })
    }

    pub(super) fn get(&self, store: &dyn Store, key: Hash) -> Result<Option<T>, StoreError> {
        let Some(row) = self.rows.get(&key) else { return Ok(None) };
        match self.uncommitted.get(row) {
            Some(entry) => Ok(Some(entry.value.clone())),
            None => Ok(store.load(self.table, *row)?.map(|entry: Entry<T>| entry.value)),
        }
    }

    /// A key that is already there keeps its value.
    pub(super) fn insert(&mut self, key: Hash, value: T) {
        if !self.rows.contains_key(&key) {
            let row = self.order.back().map_or(0, |(_, row)| row.saturating_add(1));
            self.order.push_back((key, row));
            self.rows.insert(key, row);
            self.uncommitted.insert(row, Entry { key, value });
        }
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) {
        for (row, entry) in std::mem::take(&mut self.uncommitted) {
            batch.put(self.table, row, &entry);
        }
        while self.order.len() as u64 > self.limit
            && let Some((key, row)) = self.order.pop_front()
        {
            self.rows.remove(&key);
            batch.delete(self.table, row);
        }
    }
}

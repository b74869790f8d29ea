//! A small table that is kept whole in memory.

use std::collections::{BTreeMap, BTreeSet};

use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Serialize, de::DeserializeOwned};

pub(super) struct Rows<T> {
    table: Table,
    rows: BTreeMap<u64, T>,
    changed: BTreeSet<u64>,
}

impl<T: Serialize + DeserializeOwned> Rows<T> {
    pub(super) fn restore(store: &dyn Store, table: Table) -> Result<Self, StoreError> {
        let mut rows = BTreeMap::new();
        store.for_each(table, |id, row| drop(rows.insert(id, row)))?;
        Ok(Self { table, rows, changed: BTreeSet::new() })
    }

    pub(super) fn get(&self, id: u64) -> Option<&T> {
        self.rows.get(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.rows.iter().map(|(id, row)| (*id, row))
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn set(&mut self, id: u64, row: T) {
        self.rows.insert(id, row);
        self.changed.insert(id);
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<T> {
        let row = self.rows.remove(&id)?;
        self.changed.insert(id);
        Some(row)
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) {
        for id in std::mem::take(&mut self.changed) {
            match self.rows.get(&id) {
                Some(row) => batch.put(self.table, id, row),
                None => batch.delete(self.table, id),
            }
        }
    }
}

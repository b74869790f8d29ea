//! The back end for the simulator and tests, which keeps its records in memory.

use std::sync::MutexGuard;

use crate::{Batch, Row, Store, Table, prelude::*};

type Records = BTreeMap<(Table, u64), Vec<u8>>;

/// A store that lasts as long as its last clone. Clones share their records, so that a
/// simulated node can restart on the same ones.
#[derive(Debug, Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Records>>);

impl MemoryStore {
    /// An independent store with a copy of the current records.
    pub fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.records().clone())))
    }

    /// An independent store with a copy of another back end's records.
    pub fn copy_of(store: &dyn Store) -> Result<Self> {
        let mut records = Records::new();
        for &table in Table::ALL {
            let rows = store.scan(table, 0, usize::MAX)?;
            records.extend(rows.into_iter().map(|(key, value)| ((table, key), value)));
        }
        Ok(Self(Arc::new(Mutex::new(records))))
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for MemoryStore {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.records().get(&(table, key)).cloned())
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>> {
        let records = self.records();
        let rows = records.range((table, first)..=(table, u64::MAX)).take(limit);
        Ok(rows.map(|((_, key), value)| (*key, value.clone())).collect())
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        let writes = batch.into_writes()?;
        let mut records = self.records();
        for (table, key, value) in writes {
            match value {
                Some(value) => records.insert((table, key), value),
                None => records.remove(&(table, key)),
            };
        }
        Ok(())
    }
}

//! Versioned records and atomic, durable batches, in sled, PostgreSQL or memory. This crate owns a
//! node's store directory and database, and does not interpret the records.
//!
//! A record is a MessagePack map under a table and a number. Numbers rise with time, because sled
//! commits neighbouring keys three times faster than random ones; whoever needs another index keeps
//! it in memory.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

pub mod backup;
mod batch;
mod claim;
pub mod codec;
mod error;
mod home;
mod identity;
mod memory;
pub mod moving;
#[cfg_attr(not(feature = "postgres"), path = "postgres/absent.rs")]
mod postgres;
mod prelude;
pub mod replica;
pub mod restoring;
mod sled;
pub mod trust;
mod writes;

use serde::de::DeserializeOwned;

use self::prelude::Result;

pub use batch::{Batch, Table};
pub use error::StoreError;
pub use home::{Held, Home};
pub use identity::Identity;
pub use memory::MemoryStore;
pub use postgres::{Database, Loss};

pub use self::sled::SledStore;

/// A record's number and bytes.
pub type Row = (u64, Vec<u8>);

/// A back end. It has one writer.
pub trait Store: Send {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>>;

    /// Up to `limit` records from `first` on, in order.
    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>>;

    /// Applies all of the batch or none, and returns once it is on disk. After an error it is
    /// unknown which happened, and the store must not be used again.
    fn commit(&mut self, batch: Batch) -> Result<()>;

    /// Fails if another writer has taken over. The engine calls it when it has nothing to commit,
    /// so that a node that was paused and replaced does not answer from outdated state.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}

const PAGE: usize = 1024;

impl dyn Store + '_ {
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: u64) -> Result<Option<T>> {
        self.get(table, key)?.map(|bytes| decode(table, key, &bytes)).transpose()
    }

    /// Up to `limit` decoded records from `first` on, in order.
    pub fn load_page<T: DeserializeOwned>(
        &self,
        table: Table,
        first: u64,
        limit: usize,
    ) -> Result<Vec<(u64, T)>> {
        let rows = self.scan(table, first, limit)?;
        rows.into_iter().map(|(key, bytes)| Ok((key, decode(table, key, &bytes)?))).collect()
    }

    /// The highest number in a table whose numbers are below 2^63, or zero if it is empty.
    pub fn last_key(&self, table: Table) -> Result<u64> {
        // A store scans only forward, so it is found one bit at a time.
        (0..63).rev().try_fold(0, |last, bit| {
            let higher = last | 1 << bit;
            Ok(if self.scan(table, higher, 1)?.is_empty() { last } else { higher })
        })
    }

    /// Visits a whole table in order, holding one page of it at a time.
    pub fn for_each<T: DeserializeOwned>(
        &self,
        table: Table,
        visit: impl FnMut(u64, T),
    ) -> Result<()> {
        self.for_each_from(table, 0, visit)
    }

    /// Visits the records from `first` on, in the same way.
    pub fn for_each_from<T: DeserializeOwned>(
        &self,
        table: Table,
        first: u64,
        mut visit: impl FnMut(u64, T),
    ) -> Result<()> {
        let mut next = Some(first);
        while let Some(first) = next {
            let page = self.load_page(table, first, PAGE)?;
            next = page.get(PAGE - 1).and_then(|(key, _)| key.checked_add(1));
            page.into_iter().for_each(|(key, record)| visit(key, record));
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(table: Table, key: u64, bytes: &[u8]) -> Result<T> {
    codec::decode(bytes).map_err(|error| StoreError::Damaged(format!("{table:?} {key}: {error}")))
}

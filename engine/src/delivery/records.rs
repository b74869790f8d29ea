//! Owns delivery's rows in the store, the counter that numbers them, and the writes that wait for
//! the next batch.

use std::ops::Range;

use super::{
    schedule::SECOND,
    wire::{Envelope, SignedContact},
};
use crate::prelude::*;

const COUNTER_KEY: u64 = 0;
const NUMBERS_PER_MILLI: u64 = 1 << 16;
const NUMBERS_RESERVED: u64 = 1 << 20;
/// The highest number that the clock can make the counter start at. It leaves so much room that
/// counting never overflows.
const HIGHEST_START: u64 = u64::MAX / 2;
/// How long a deletion waits for a batch that is synced anyway.
const DELETE_WITHIN: Millis = 5 * SECOND;

#[derive(Serialize, Deserialize)]
struct CounterRow {
    /// No number from here on has been used.
    unused: u64,
}

/// Stored under the message's number.
#[derive(Serialize, Deserialize)]
pub(super) struct OutboxRow {
    pub(super) to: Address,
    pub(super) body: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ContactRow {
    pub(super) address: Address,
    pub(super) contact: Option<SignedContact>,
    pub(super) multiaddr: Option<String>,
    pub(super) paths: Vec<Vec<Address>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) neighbours: Vec<Address>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MailRow {
    pub(super) envelope: Envelope,
    pub(super) expires: Millis,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Row {
    Outbox(OutboxRow),
    Contact(ContactRow),
    Mail(MailRow),
}

pub(super) struct Records {
    next: u64,
    reserved: u64,
    /// The numbers between the stored counter and this run's first. If one of them has been used,
    /// the store is an old copy.
    pub(super) skipped: Range<u64>,
    puts: BTreeMap<(Table, u64), Row>,
    deletes: Vec<(Table, u64)>,
    delete_by: Option<Millis>,
}

impl Records {
    pub(super) fn restore(store: &dyn Store, now: Millis) -> Result<Self, StoreError> {
        let stored = store.load::<CounterRow>(Table::Delivery, COUNTER_KEY)?;
        let unused = stored.map_or(0, |row| row.unused);
        if unused > HIGHEST_START + HIGHEST_START / 2 {
            return Err(damaged(Table::Delivery, COUNTER_KEY, "the counter is too high"));
        }
        // The clock keeps numbers fresh when the store is an old copy. With a number used twice, a
        // late acknowledgement would delete a message that never arrived.
        let next = unused.max(now.saturating_mul(NUMBERS_PER_MILLI).min(HIGHEST_START));
        let (puts, deletes) = Default::default();
        Ok(Self { next, reserved: 0, skipped: unused..next, puts, deletes, delete_by: None })
    }

    /// A number above all that came before, for a message, a contact or a row.
    pub(super) fn number(&mut self) -> u64 {
        self.next += 1;
        self.next - 1
    }

    pub(super) fn put(&mut self, key: u64, row: Row) {
        let table = match row {
            Row::Outbox(_) => Table::Outbox,
            Row::Contact(_) => Table::Contact,
            Row::Mail(_) => Table::Mailbox,
        };
        self.puts.insert((table, key), row);
    }

    /// Deletes a row with a later batch, to save a disk sync. If a crash comes first, a message is
    /// only sent again.
    pub(super) fn delete(&mut self, table: Table, key: u64) {
        self.puts.remove(&(table, key));
        self.deletes.push((table, key));
    }

    pub(super) fn envelope(&self, store: &dyn Store, key: u64) -> Result<Envelope, StoreError> {
        if let Some(Row::Mail(row)) = self.puts.get(&(Table::Mailbox, key)) {
            return Ok(row.envelope.clone());
        }
        let row = store.load::<MailRow>(Table::Mailbox, key)?;
        row.map(|row| row.envelope).ok_or_else(|| damaged(Table::Mailbox, key, "it is missing"))
    }

    pub(super) fn flush(&mut self, now: Millis, batch: &mut Batch) {
        if self.next > self.reserved {
            self.reserved = self.next + NUMBERS_RESERVED;
            batch.put(Table::Delivery, COUNTER_KEY, &CounterRow { unused: self.reserved });
        }
        for ((table, key), row) in std::mem::take(&mut self.puts) {
            batch.put(table, key, &row);
        }
        if self.deletes.is_empty() {
            return;
        }
        if !batch.is_empty() || *self.delete_by.get_or_insert(now + DELETE_WITHIN) <= now {
            self.deletes.drain(..).for_each(|(table, key)| batch.delete(table, key));
            self.delete_by = None;
        }
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.delete_by
    }
}

/// Visits every row of a table. An error from `visit` is reported as damage to the store.
pub(super) fn read_all<T: DeserializeOwned, E: ToString>(
    store: &dyn Store,
    table: Table,
    mut visit: impl FnMut(u64, T) -> Result<(), E>,
) -> Result<(), StoreError> {
    let mut result = Ok(());
    store.for_each(table, |key, row| {
        if result.is_ok() {
            result = visit(key, row).map_err(|fault| damaged(table, key, &fault.to_string()));
        }
    })?;
    result
}

fn damaged(table: Table, key: u64, fault: &str) -> StoreError {
    StoreError::Damaged(format!("{table:?} {key}: {fault}"))
}

//! The rows of `Table::GoNitro`, and the writes that wait for the next batch.

use super::wire::Item;
use crate::{prelude::*, waitlist::Early};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Row {
    /// Sent in the order of their numbers.
    Queued {
        to: Address,
        item: Item,
    },
    Held(Early<Item>),
    Peer {
        address: Address,
        multiaddrs: Vec<String>,
    },
}

#[derive(Default)]
pub(super) struct Records {
    next: u64,
    /// The numbers from here on are not in the store yet.
    first_new: u64,
    writes: BTreeMap<u64, Option<Row>>,
}

impl Records {
    pub(super) fn note_stored(&mut self, number: u64) {
        self.next = self.next.max(number.saturating_add(1));
        self.first_new = self.next;
    }

    pub(super) fn add(&mut self, row: Row) -> u64 {
        self.writes.insert(self.next, Some(row));
        self.next += 1;
        self.next - 1
    }

    pub(super) fn delete(&mut self, number: u64) {
        if number < self.first_new {
            self.writes.insert(number, None);
        } else {
            self.writes.remove(&number);
        }
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) {
        self.first_new = self.next;
        for (number, row) in std::mem::take(&mut self.writes) {
            match row {
                Some(row) => batch.put(Table::GoNitro, number, &row),
                None => batch.delete(Table::GoNitro, number),
            }
        }
    }
}

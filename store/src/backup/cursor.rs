//! Reads a whole store a page at a time, for backups, moves and guardians.

use serde::Deserialize;

use crate::{Store, Table, batch::Write, prelude::*};

/// Records in a page: few enough not to delay a commit, and to fit in memory if each is a large
/// message.
const PAGE: usize = 256;

/// A walk over every record of every table. It is the first key that has not been read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    table: u8,
    first: u64,
}

impl Cursor {
    /// The puts that make up the next page, which may be empty. None after the last.
    pub(crate) fn next_page(&mut self, store: &dyn Store) -> Result<Option<Vec<Write>>> {
        let Some(table) = self.next_table() else { return Ok(None) };
        let rows = store.scan(table, self.first, PAGE)?;
        match rows.get(PAGE - 1).and_then(|(key, _)| key.checked_add(1)) {
            Some(first) => *self = Self { table: table as u8, first },
            None => self.skip(table),
        }
        Ok(Some(rows.into_iter().map(|(key, value)| (table, key, Some(value))).collect()))
    }

    /// Moves past `table`, if that is the next to be read.
    pub(crate) fn skip(&mut self, table: Table) {
        if self.next_table() == Some(table) {
            *self = Self { table: table as u8 + 1, first: 0 };
        }
    }

    fn next_table(&self) -> Option<Table> {
        Table::ALL.iter().copied().find(|table| *table as u8 >= self.table)
    }

    pub(super) fn has_passed(&self, table: Table, key: u64) -> bool {
        (table as u8, key) < (self.table, self.first)
    }
}

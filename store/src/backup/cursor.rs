//! Reads a whole store a page at a time, for backups and moves.

use crate::{Store, Table, batch::Write, prelude::*};

/// Records in a page: few enough not to delay a commit, and to fit in memory if each is a large
/// message.
const PAGE: usize = 256;

/// A walk over every record of every table.
#[derive(Default)]
pub(crate) struct Cursor {
    /// An index into [`Table::ALL`].
    table: usize,
    first: u64,
}

impl Cursor {
    /// The puts that make up the next page, which may be empty. None after the last.
    pub(crate) fn next_page(&mut self, store: &dyn Store) -> Result<Option<Vec<Write>>> {
        let Some(&table) = Table::ALL.get(self.table) else { return Ok(None) };
        let rows = store.scan(table, self.first, PAGE)?;
        match rows.get(PAGE - 1).and_then(|(key, _)| key.checked_add(1)) {
            Some(next) => self.first = next,
            None => *self = Self { table: self.table + 1, first: 0 },
        }
        Ok(Some(rows.into_iter().map(|(key, value)| (table, key, Some(value))).collect()))
    }

    pub(super) fn has_passed(&self, table: Table, key: u64) -> bool {
        let (passed, ahead) = Table::ALL.split_at(self.table);
        passed.contains(&table) || (ahead.first() == Some(&table) && key < self.first)
    }
}

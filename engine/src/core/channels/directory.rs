//! One short row for every channel that this node has ever accepted, in order of creation.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use nitro_protocols::ChannelId;
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use crate::api::{ChannelStatus, ObjectiveStatus};

/// Enough to filter a list by, without reading the channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) id: ChannelId,
    pub(crate) is_ledger: bool,
    pub(crate) status: ChannelStatus,
    pub(crate) fund: ObjectiveStatus,
    pub(crate) defund: Option<ObjectiveStatus>,
    /// The channel has nothing left to do, so it is not kept in memory.
    pub(crate) dormant: bool,
    #[serde(default, skip_serializing_if = "Kept::is_all")]
    pub(crate) kept: Kept,
}

/// What retention has left of a channel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kept {
    #[default]
    All,
    /// Callers no longer see it, but the chain or a peer may need its record.
    Record,
    Id,
}

impl Kept {
    pub(crate) fn is_all(&self) -> bool {
        *self == Self::All
    }
}

/// A channel's position in the directory is also the key of its record. No id is ever forgotten,
/// since old signatures would hold for a new channel with the same id.
#[derive(Default)]
pub(crate) struct Directory {
    rows: Vec<Row>,
    /// Positions in `rows`, hashed by their ids. A map would hold every id a second time.
    ordinals: HashTable<usize>,
    hasher: RandomState,
}

impl Directory {
    pub(crate) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let (mut directory, mut is_whole) = (Self::default(), true);
        store.for_each(Table::Index, |key, row: Row| {
            is_whole &= key == directory.rows.len() as u64 && directory.ordinal(row.id).is_none();
            directory.push(row);
        })?;
        if !is_whole {
            return Err(StoreError::Damaged("the index of channels has a gap or a repeat".into()));
        }
        Ok(directory)
    }

    fn push(&mut self, row: Row) -> usize {
        let Self { rows, ordinals, hasher } = self;
        let ordinal = rows.len();
        rows.push(row);
        ordinals
            .insert_unique(hasher.hash_one(row.id), ordinal, |at| hasher.hash_one(rows[*at].id));
        ordinal
    }

    pub(crate) fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub(crate) fn ordinal(&self, id: ChannelId) -> Option<usize> {
        self.ordinals.find(self.hasher.hash_one(id), |at| self.rows[*at].id == id).copied()
    }

    pub(crate) fn kept(&self, id: ChannelId) -> Option<Kept> {
        Some(self.rows[self.ordinal(id)?].kept)
    }

    /// Stores a row, and returns its position. A pruned channel stays pruned unless it has become
    /// active again.
    pub(crate) fn put(&mut self, mut row: Row, batch: &mut Batch) -> usize {
        if row.dormant {
            row.kept = row.kept.max(self.kept(row.id).unwrap_or_default());
        }
        let ordinal = match self.ordinal(row.id) {
            Some(ordinal) if self.rows[ordinal] == row => return ordinal,
            Some(ordinal) => ordinal,
            None => self.push(row),
        };
        self.rows[ordinal] = row;
        batch.put(Table::Index, ordinal as u64, &row);
        ordinal
    }
}

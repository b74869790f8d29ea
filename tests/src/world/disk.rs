//! A store that fails on cue, and that the judge can read behind the node's back.

use std::{
    hash::{DefaultHasher, Hash},
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use nitro_engine::{
    Millis,
    wire::{Envelope, Label, Letter},
};
use nitro_protocols::Address;
use nitro_store::{Batch, MemoryStore, Row, Store, StoreError, Table, codec};
use serde::Deserialize;

/// Where in a commit a node dies. To the node, the first two are a failed write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crash {
    /// Nothing of the batch is stored.
    BeforeCommit,
    /// The batch is stored, and none of its effects leave.
    AfterCommit,
    /// The batch is stored, and its frames and transactions leave, but no reply or event.
    WhileReleasing,
}

impl Crash {
    pub const ALL: [Self; 3] = [Self::BeforeCommit, Self::AfterCommit, Self::WhileReleasing];
}

#[derive(Debug, Default)]
pub(super) struct Cue {
    pub commits: u64,
    /// Of every batch so far.
    pub digest: DefaultHasher,
    /// The number of the commit that fails, how, and how long the node then stays down.
    pub planned: Option<(u64, Crash, Millis)>,
    pub struck: Option<(Crash, Millis)>,
    pub loses_commits: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Disk {
    pub records: MemoryStore,
    cue: Arc<Mutex<Cue>>,
}

#[derive(Deserialize)]
struct OutboxRow {
    to: Address,
    body: Bytes,
}

#[derive(Deserialize)]
struct MailboxRow {
    envelope: Envelope,
}

impl Disk {
    pub(super) fn cue(&self) -> MutexGuard<'_, Cue> {
        self.cue.lock().unwrap()
    }

    /// The stored messages from number `first` on, each with its recipient.
    pub(super) fn outbox(&self, first: u64) -> Vec<(Address, Letter)> {
        let rows = self.records.scan(Table::Outbox, first, usize::MAX).unwrap();
        let read = |(number, bytes): Row| {
            let OutboxRow { to, body } = codec::decode(&bytes).unwrap();
            (to, Letter { number, body })
        };
        rows.into_iter().map(read).collect()
    }

    pub(super) fn is_empty(&self, table: Table) -> bool {
        self.records.scan(table, 0, 1).unwrap().is_empty()
    }

    /// What a mediator holds.
    pub(super) fn mailbox(&self) -> Vec<Label> {
        let rows = self.records.scan(Table::Mailbox, 0, usize::MAX).unwrap();
        rows.iter()
            .map(|(_, bytes)| codec::decode::<MailboxRow>(bytes).unwrap().envelope.label)
            .collect()
    }
}

impl Store for Disk {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        self.records.get(table, key)
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        self.records.scan(table, first, limit)
    }

    fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        let mut cue = self.cue.lock().unwrap();
        assert!(cue.struck.is_none(), "a store was used after it had failed");
        cue.commits += 1;
        batch.hash(&mut cue.digest);
        let commits = cue.commits;
        let due = cue.planned.take_if(|(at, ..)| *at <= commits);
        cue.struck = due.map(|(_, crash, downtime)| (crash, downtime));
        let crash = cue.struck.map(|(crash, _)| crash);
        if crash != Some(Crash::BeforeCommit) && !cue.loses_commits {
            self.records.commit(batch)?;
        }
        match crash {
            None | Some(Crash::WhileReleasing) => Ok(()),
            Some(_) => Err(StoreError::Io("a planned failure".into())),
        }
    }
}

//! Copies of a node's store, and putting one back.

use std::collections::BTreeMap;

use nitro_engine::{
    Millis,
    api::{LedgerChannel, Objective, ObjectiveId, PaymentChannel},
};
use nitro_protocols::ChannelId;
use nitro_store::{Batch, MemoryStore, Store, restoring::mark_outdated};

use super::World;
use crate::{NodeId, judge::Memory};

/// A node's store at one moment, and what its subscriber had read by then.
pub struct Backup {
    node: NodeId,
    taken_at: Millis,
    pub(super) records: MemoryStore,
    events: usize,
    payments: BTreeMap<ChannelId, PaymentChannel>,
    ledgers: BTreeMap<ChannelId, LedgerChannel>,
    objectives: BTreeMap<ObjectiveId, Objective>,
    pub(super) memory: Memory,
}

impl Backup {
    /// The store of a node that has only its key. The backup must be from before its first channel.
    pub fn emptied(self) -> Self {
        assert!(self.ledgers.is_empty(), "its subscriber knows of a channel");
        Self { records: MemoryStore::default(), ..self }
    }
}

impl World {
    /// Copies the store of a node that is up, between two of its commits.
    pub fn back_up(&self, id: NodeId) -> Backup {
        log!(self, "n{id} is backed up");
        assert!(self.nodes[id].is_up(), "its subscriber may have events yet to read");
        self.copy_of(id)
    }

    pub(super) fn copy_of(&self, id: NodeId) -> Backup {
        let node = &self.nodes[id];
        Backup {
            node: id,
            taken_at: node.clock(self.now),
            records: node.disk.records.copy(),
            events: node.events.len(),
            payments: node.payments.clone(),
            ledgers: node.ledgers.clone(),
            objectives: node.objectives.clone(),
            memory: self.judge.memory(id),
        }
    }

    /// Kills the node and does what `nitro restore` does. It stays down until it is started.
    pub fn restore(&mut self, backup: &Backup) {
        self.put_back(backup);
        let (node, mut batch) = (&mut self.nodes[backup.node], Batch::default());
        mark_outdated(&mut batch, backup.taken_at);
        node.disk.records.commit(batch).unwrap();
        node.events.clear();
        self.judge.nodes[backup.node].knows_of_loss = true;
    }

    /// Kills the node and replaces its store, with nothing to tell it so.
    pub fn put_back(&mut self, backup: &Backup) {
        self.crash(backup.node);
        log!(self, "n{} gets an old store", backup.node);
        self.go_back_to(backup);
        self.judge.forget(backup.node, &backup.memory);
    }

    /// Gives a node that is down its old store, and its subscriber what that had read by then.
    pub(super) fn go_back_to(&mut self, backup: &Backup) {
        // A node's numbers are fresh only if the clock has moved on.
        self.now += 1000;
        let node = &mut self.nodes[backup.node];
        node.disk.records = backup.records.copy();
        node.events.truncate(backup.events);
        node.payments = backup.payments.clone();
        node.ledgers = backup.ledgers.clone();
        node.objectives = backup.objectives.clone();
    }
}

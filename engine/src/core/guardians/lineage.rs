//! Owns what the store records for its guardians' sake: the numbers of its commits, the runs that
//! made them, and which guardians it relies on. From those it tells whether a guardian's copy is of
//! this store's own past.

use nitro_protocols::{Address, Millis};
use nitro_store::{
    Batch, StoreError, Table,
    replica::{Changes, Epoch, Stamp},
};
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{
    core::{env::Env, resync},
    guardian::restoring::{MARKER, Marker},
};

/// The key in [`Table::Recovery`] of [`Record`].
const RECORD: u64 = 3;
const RUNS_KEPT: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    restores: u64,
    /// Each run and its first commit, oldest first.
    runs: Vec<(u64, u64)>,
    /// The guardians that have had a whole copy. A majority of them must have each commit.
    members: Vec<Address>,
}

/// How a guardian's copy stands to this store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    /// It is one of this store's own commits.
    Ancestor,
    /// It is from before a restore, or too old to tell.
    Outdated,
    /// Another store of this key has made it. This one may lack what that one signed.
    Rival,
}

pub(super) struct Lineage {
    record: Record,
    pub(super) changes: Changes,
    /// The commit that last changed the members, or began this run.
    pub(super) changed_in: u64,
}

impl Lineage {
    /// Begins a run. None if the node has no guardians, and so numbers no commits.
    pub(super) fn open(env: &mut Env) -> Result<Option<Self>, StoreError> {
        let is_guarded = !env.config.guardians.is_empty();
        let stored = env.store().load::<Record>(Table::Recovery, RECORD)?;
        let Some(mut record) = stored.or(is_guarded.then(Record::default)) else { return Ok(None) };
        if let Some(Marker { restores }) = env.store().load(Table::Recovery, MARKER)? {
            record.restores = restores;
        }
        let mut changes = Changes::open(env.store())?;
        // By the clock, a restart outranks any copy of this store that started earlier.
        let by_clock = env.ctx.now << u16::BITS | u64::from(env.rng.random::<u16>());
        let run = record.runs.last().map_or(by_clock, |(last, _)| by_clock.max(last + 1));
        record.runs.push((run, changes.newest() + 1));
        if !is_guarded || resync::is_from_backup(env.store())? {
            changes.interrupt(&mut env.storage.batch);
        }
        record.members.retain(|guardian| {
            let is_kept = env.config.guardians.iter().any(|(address, _)| address == guardian);
            if !is_kept {
                tracing::warn!(%guardian, "no longer a guardian: never restore from its old copy");
            }
            is_kept
        });
        // The store writes this by itself when it is opened, so no commit has listed it.
        if let Some(first_app) = env.store().load::<Address>(Table::FirstApp, 0)? {
            env.storage.batch.put(Table::FirstApp, 0, &first_app);
        }
        env.storage.batch.put(Table::Recovery, RECORD, &record);
        Ok(is_guarded.then(|| Self { record, changes, changed_in: changes.newest() + 1 }))
    }

    pub(super) fn epoch(&self) -> Epoch {
        let run = self.record.runs.last().map_or(0, |(run, _)| *run);
        Epoch { restores: self.record.restores, run }
    }

    pub(super) fn members(&self) -> &[Address] {
        &self.record.members
    }

    /// Adds a member with the next commit.
    pub(super) fn enlist(&mut self, guardian: Address, batch: &mut Batch) {
        tracing::info!(%guardian, "a guardian has the whole store, and new states now wait for it");
        self.record.members.push(guardian);
        self.changed_in = self.changes.newest() + 1;
        batch.put(Table::Recovery, RECORD, &self.record);
    }

    /// Call it only once a majority has a commit of this run. An old copy that is restarted again
    /// and again would otherwise forget where it parted from the true store.
    pub(super) fn forget_old_runs(&mut self, batch: &mut Batch) {
        if self.record.runs.len() > RUNS_KEPT {
            self.record.runs.drain(..self.record.runs.len() - RUNS_KEPT);
            batch.put(Table::Recovery, RECORD, &self.record);
        }
    }

    pub(super) fn stamp(&self, time: Millis) -> Stamp {
        let (commit, members) = (self.changes.newest(), self.record.members.clone());
        Stamp { epoch: self.epoch(), commit, time, members }
    }

    pub(super) fn relation(&self, &Stamp { epoch, commit, .. }: &Stamp) -> Relation {
        let Record { restores, runs, .. } = &self.record;
        let ends = runs.iter().skip(1).map(|(_, first)| *first).chain([self.changes.newest() + 1]);
        let is_forgotten = runs.first().is_some_and(|(_, first)| commit < *first);
        if runs.iter().zip(ends).any(|((run, _), end)| *run == epoch.run && commit < end) {
            Relation::Ancestor
        } else if epoch.restores < *restores || (epoch.restores == *restores && is_forgotten) {
            Relation::Outdated
        } else {
            Relation::Rival
        }
    }
}

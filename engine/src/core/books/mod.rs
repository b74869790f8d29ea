//! Owns the journal of every movement of the node's money, and its totals. It reads channels, and
//! writes only its own three tables, in the batch that holds each movement's cause.
//!
//! Movements that are alike and in the same minute share an entry, so the journal grows with the
//! channels in use and not with their vouchers. With the first entry of a minute, the totals of all
//! earlier entries are stored. So a period's totals are the difference between two rows, and a
//! start reads only the last minute's entries.

mod movements;
mod queries;
mod rankings;
#[cfg(test)]
mod tests;
mod worth;

use std::{
    collections::{BTreeMap, HashMap},
    mem,
};

use nitro_protocols::{Address, ChannelId, Millis};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use self::rankings::Rankings;
use crate::{
    api::{Entry, EntryKind, Flows, SignedAmount, Timestamp},
    core::storage::{Dated, Storage, Timeline},
};

const MINUTE: Millis = 60_000;
/// Past this many entries that can still grow, all of them are closed.
const MOST_GROWING: usize = 16_384;
const MINUTES_PRUNED_PER_STEP: usize = 64;

/// One asset's totals since the books began.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Running {
    /// What the channels held when the books began.
    opening: SignedAmount,
    flows: Flows,
}

impl Running {
    fn balance(&self) -> SignedAmount {
        self.opening + self.flows.channels_change()
    }
}

type ByAsset = BTreeMap<Address, Running>;

/// What movements must have in common to share an entry.
type Likeness = (EntryKind, Address, Option<ChannelId>, Option<Address>, Option<String>);

pub(crate) struct Books {
    journal: Timeline<Entry>,
    running: ByAsset,
    /// The first and the last minute that have a row of totals, counted from the Unix epoch.
    minutes: Option<(u64, u64)>,
    /// The last minute's sales. Those of earlier minutes are in the store.
    rankings: Rankings,
    /// The last minute's entries that can still grow.
    growing: HashMap<Likeness, Entry>,
    /// This step's movements.
    noted: Vec<Entry>,
}

impl Dated for Entry {
    fn created_at(&self) -> Timestamp {
        self.created_at
    }
}

impl Books {
    pub(crate) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let last = store.last_key(Table::Totals)?;
        let first = store.scan(Table::Totals, 0, 1)?.first().map(|(minute, _)| *minute);
        let journal = Timeline::restore(store, Table::Entry)?;
        let mut running: ByAsset = store.load(Table::Totals, last)?.unwrap_or_default();
        let mut rankings = Rankings::default();
        journal.for_each_since(store, last * MINUTE, |entry: Entry| {
            running.entry(entry.asset).or_default().flows.count(&entry);
            rankings.count(&entry);
        })?;
        let (minutes, growing) = (first.map(|first| (first, last)), HashMap::new());
        Ok(Self { journal, running, minutes, rankings, growing, noted: Vec::new() })
    }

    /// Has a movement written with this step's commit.
    pub(crate) fn note(&mut self, movement: Entry) {
        if !movement.amount.is_zero() {
            self.noted.push(movement);
        }
    }

    /// The totals since the books began, whatever has been pruned.
    pub(crate) fn lifetime(&self, asset: Address) -> Flows {
        self.running.get(&asset).map(|it| it.flows).unwrap_or_default()
    }

    /// Enters the movements that have been noted.
    fn enter(&mut self, storage: &mut Storage, now: Millis) -> Result<(), StoreError> {
        if self.noted.is_empty() {
            return Ok(());
        }
        // The clock may have been set back.
        let now = now.max(self.minutes.map_or(0, |(_, last)| last * MINUTE));
        self.begin_minute(storage, now / MINUTE)?;
        for mut movement in mem::take(&mut self.noted) {
            movement.path.take_if(|path| !self.rankings.has_room_for(movement.asset, path));
            self.running.entry(movement.asset).or_default().flows.count(&movement);
            self.rankings.count(&movement);
            self.write(movement, now);
        }
        self.journal.flush(&mut storage.batch);
        Ok(())
    }

    fn begin_minute(&mut self, storage: &mut Storage, minute: u64) -> Result<(), StoreError> {
        match self.minutes {
            Some((_, last)) if last == minute => return Ok(()),
            Some((_, last)) => mem::take(&mut self.rankings).store(storage, last)?,
            None => {}
        }
        storage.batch.put(Table::Totals, minute, &self.running);
        self.minutes = Some((self.minutes.map_or(minute, |(first, _)| first), minute));
        self.growing.clear();
        Ok(())
    }

    fn write(&mut self, mut entry: Entry, now: Millis) {
        let is_on_chain = entry.transaction.is_some()
            || matches!(entry.kind, EntryKind::Deposit | EntryKind::Payout);
        let likeness = (!is_on_chain).then(|| {
            (entry.kind, entry.asset, entry.channel_id, entry.counterparty, entry.path.clone())
        });
        match likeness.as_ref().and_then(|likeness| self.growing.get(likeness)) {
            Some(earlier) => {
                (entry.entry_id, entry.created_at) = (earlier.entry_id, earlier.created_at);
                entry.amount += earlier.amount;
                entry.count += earlier.count;
            }
            None => (entry.entry_id, entry.created_at) = self.journal.next(now),
        }
        let is_undone = entry.amount.is_zero() && entry.count == 0;
        self.journal.set(entry.entry_id, (!is_undone).then(|| entry.clone()));
        if self.growing.len() >= MOST_GROWING {
            self.growing.clear();
        }
        self.growing.extend(likeness.map(|likeness| (likeness, entry)));
    }

    /// Deletes some of the minutes that ended by `cutoff`, but never the last. What they moved becomes
    /// part of the opening balance. It comes first in a step, when nothing is uncommitted.
    pub(crate) fn prune(
        &mut self,
        store: &dyn Store,
        (now, cutoff): (Millis, Millis),
        batch: &mut Batch,
    ) -> Result<(), StoreError> {
        let Some((mut first, last)) = self.minutes.filter(|_| self.journal.is_due(now)) else {
            return Ok(());
        };
        if first < last.min(cutoff / MINUTE) {
            for (next, _) in store.scan(Table::Totals, first + 1, MINUTES_PRUNED_PER_STEP)? {
                if first < cutoff / MINUTE {
                    batch.delete(Table::Totals, first);
                    Rankings::forget(batch, first, next);
                    first = next;
                }
            }
            self.minutes = Some((first, last));
        }
        if let Some(end) = (first * MINUTE).checked_sub(1) {
            self.journal.prune(store, end, |_| false)?;
        }
        self.journal.flush(batch);
        Ok(())
    }
}

//! Prunes what ended longer ago than the retention, a little at each step.
//!
//! A channel first leaves the lists. Its record goes once no money can depend on it, and its row
//! in the directory never does, so that its id is not accepted again.

use nitro_protocols::{Channel, ChannelId};
use nitro_store::{StoreError, Table};

use super::{
    Core,
    directory::{Kept, Row},
    millis,
};
use crate::Millis;

/// What one step reads of the store, and how many rows it looks at in memory.
const READS_PER_STEP: usize = 128;
const ROWS_PER_STEP: usize = 16_384;
const STEP_GAP: Millis = 50;
const SHORTEST_PAUSE: Millis = 1000;
const LONGEST_PAUSE: Millis = 3_600_000;

#[derive(Default)]
pub(super) struct Pruning {
    /// The place in the directory that this pass has reached.
    ordinal: usize,
    next_at: Millis,
}

impl Core {
    pub(super) fn pruning_deadline(&self) -> Option<Millis> {
        self.config.retention.map(|_| self.pruning.next_at)
    }

    /// It comes first in a step, when the store and the directory agree.
    pub(super) fn prune(&mut self) -> Result<(), StoreError> {
        let Some(retention) = self.config.retention.map(millis) else { return Ok(()) };
        let (now, pause) = (self.ctx.now, (retention / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        // The clock may have been set back.
        self.pruning.next_at = self.pruning.next_at.min(now.saturating_add(pause));
        if now < self.pruning.next_at {
            return Ok(());
        }
        let cutoff = now.saturating_sub(retention);
        let has_events = self.log.prune(&*self.store, cutoff, READS_PER_STEP, &mut self.batch)?;
        let has_rows = self.prune_channels(cutoff)?;
        self.pruning.next_at = now + if has_events || has_rows { STEP_GAP } else { pause };
        if !has_events && !has_rows {
            self.pruning.ordinal = 0;
        }
        Ok(())
    }

    /// Deletes keys, charges and references whose time is up, whatever the retention. It also
    /// comes first in a step.
    pub(super) fn expire_promises(&mut self) -> Result<(), StoreError> {
        let (store, now) = (&*self.store, self.ctx.now);
        self.answers.expire(store, now, &mut self.batch)?;
        self.references.expire(store, now)?;
        let live = |ordinal: usize| {
            Some(self.live.get(self.directory.rows().get(ordinal)?.id)?.record.requests)
        };
        self.charges.expire(store, now, live, &mut self.batch)
    }

    /// Says whether the pass has more to do.
    fn prune_channels(&mut self, cutoff: Millis) -> Result<bool, StoreError> {
        let (end, mut reads) = (self.pruning.ordinal + ROWS_PER_STEP, 0);
        while let Some(row) = self.directory.rows().get(self.pruning.ordinal).copied() {
            if reads == READS_PER_STEP || self.pruning.ordinal == end {
                return Ok(true);
            }
            let ordinal = self.pruning.ordinal;
            self.pruning.ordinal += 1;
            if !row.dormant || row.kept == Kept::Id || self.live.get(row.id).is_some() {
                continue;
            }
            reads += 1;
            let Some(record) = self.read_kept(row.id, |slot| slot.record.clone())? else {
                continue;
            };
            // The directory is in order of creation.
            if record.channel.life().created_at > cutoff {
                self.pruning.ordinal = usize::MAX - ROWS_PER_STEP;
            } else if record.updated_at <= cutoff {
                let kept = if self.is_needed(&record.channel)? { Kept::Record } else { Kept::Id };
                self.directory.put(Row { kept, ..row }, &mut self.batch);
                if kept == Kept::Id {
                    self.batch.delete(Table::Channel, ordinal as u64);
                }
            }
        }
        Ok(false)
    }

    /// By rule 13, an old state of a ledger could need any channel that it ever funded. And a
    /// peer that has lost its store needs to be shown a ledger that still holds its money.
    fn is_needed(&self, channel: &Channel) -> Result<bool, StoreError> {
        let ledgers: Vec<ChannelId> = match channel {
            Channel::Ledger(ledger) => return Ok(!ledger.is_emptied()),
            Channel::Payment(payment) => payment.ledgers().collect(),
        };
        for id in ledgers {
            let is_emptied =
                self.read_kept(id, |slot| Some(slot.channel().as_ledger()?.is_emptied()));
            if is_emptied?.flatten() == Some(false) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

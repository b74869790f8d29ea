//! Owns the progress of pruning, which removes what ended longer ago than the retention, a little
//! at each step. It touches the event log, the books and the channels that are not in memory.
//!
//! A channel first leaves the lists. Its record goes once no money can depend on it, and its row in
//! the directory never does, so that its id is not accepted again.

#[cfg(test)]
mod tests;

use nitro_protocols::{Channel, ChannelId, Millis};
use nitro_store::StoreError;

use crate::core::{
    channels::{Kept, LoadedChannel},
    env::Env,
};

/// What one step reads of the store, and how many rows it looks at in memory.
const READS_PER_STEP: usize = 128;
const ROWS_PER_STEP: usize = 16_384;
const STEP_GAP: Millis = 50;
const SHORTEST_PAUSE: Millis = 1000;
const LONGEST_PAUSE: Millis = 3_600_000;

pub(crate) struct Pruning {
    retention: Option<Millis>,
    /// The place in the directory that this pass has reached.
    ordinal: usize,
    next_at: Millis,
}

impl Pruning {
    pub(crate) fn new(retention: Option<Millis>) -> Self {
        Self { retention, ordinal: 0, next_at: 0 }
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.retention.map(|_| self.next_at)
    }

    /// Must come first in a step, when the store and the directory agree.
    pub(crate) fn prune(&mut self, env: &mut Env) -> Result<(), StoreError> {
        let Some(retention) = self.retention else { return Ok(()) };
        let (now, cutoff) = (env.ctx.now, env.ctx.now.saturating_sub(retention));
        env.books.prune(&*env.storage.store, (now, cutoff), &mut env.storage.batch)?;
        let pause = (retention / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // The clock may have been set back.
        self.next_at = self.next_at.min(now.saturating_add(pause));
        if now < self.next_at {
            return Ok(());
        }
        let storage = &mut env.storage;
        let has_events =
            storage.log.prune(&*storage.store, cutoff, READS_PER_STEP, &mut storage.batch)?;
        let has_rows = self.prune_channels(env, cutoff)?;
        self.next_at = now + if has_events || has_rows { STEP_GAP } else { pause };
        if !has_events && !has_rows {
            self.ordinal = 0;
        }
        Ok(())
    }

    /// Prunes the next few channels, and says whether the pass has more to do.
    fn prune_channels(&mut self, env: &mut Env, cutoff: Millis) -> Result<bool, StoreError> {
        let (end, mut reads) = (self.ordinal + ROWS_PER_STEP, 0);
        while let Some(row) = env.channels.directory().rows().get(self.ordinal).copied() {
            if reads == READS_PER_STEP || self.ordinal == end {
                return Ok(true);
            }
            self.ordinal += 1;
            if !row.dormant || row.kept == Kept::Id || env.channels.get(row.id).is_some() {
                continue;
            }
            reads += 1;
            let record = env.channels.read_kept(&env.storage, row.id, |it| it.record.clone())?;
            let Some(record) = record else { continue };
            // The directory is in order of creation.
            if record.channel.life().created_at > cutoff {
                self.ordinal = usize::MAX - ROWS_PER_STEP;
            } else if record.updated_at <= cutoff {
                let kept = if is_needed(env, &record.channel)? { Kept::Record } else { Kept::Id };
                env.channels.set_kept(&mut env.storage, row, kept);
            }
        }
        Ok(false)
    }
}

/// Whether the record must be kept. By rule 13 of `docs/protocol.md`, a dispute over an old state
/// of a ledger could need any channel that it ever funded. And a peer that has lost its store needs
/// to be shown a ledger that still holds its money.
fn is_needed(env: &Env, channel: &Channel) -> Result<bool, StoreError> {
    let ledgers: Vec<ChannelId> = match channel {
        Channel::Ledger(ledger) => return Ok(!ledger.is_emptied()),
        Channel::Payment(payment) => payment.ledgers().collect(),
    };
    for id in ledgers {
        let holds_funds =
            |it: &LoadedChannel| it.channel().as_ledger().is_some_and(|it| !it.is_emptied());
        if env.channels.read_kept(&env.storage, id, holds_funds)? == Some(true) {
            return Ok(true);
        }
    }
    Ok(false)
}

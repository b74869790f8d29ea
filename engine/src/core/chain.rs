//! What the chain client tells the core, and whether that is recent enough to act on.

use bytes::Bytes;
use nitro_protocols::{Address, Channel, ChannelId};
use nitro_store::{Batch, Store, StoreError, Table};

use super::{Core, millis};
use crate::{
    Millis,
    chain::{ChainCommand, ChainEvent, ChainUpdate},
};

const CURSOR: u64 = 0;
const JOURNAL: u64 = 1;

/// Blocks that an idle node reads again after a restart, sooner than sync for each.
const CURSOR_SLACK: u64 = 64;

/// The least time between two readings of the sweep.
const SWEEP_GAP: Millis = 1000;
/// The most time that the sweep makes up for in one update.
const SWEEP_ARREARS: Millis = 16 * SWEEP_GAP;

/// A slow round of all live channels. A provider can leave a log out without saying so, and the
/// challenge in it would never be seen.
#[derive(Default)]
struct Sweep {
    left: Vec<ChannelId>,
    gap: Millis,
    next_at: Millis,
}

pub(super) struct Sight {
    /// When the chain was last read, unless the provider has been lost since.
    as_of: Option<Millis>,
    cursor: Option<u64>,
    saved_cursor: Option<u64>,
    sweep: Sweep,
}

impl Sight {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let cursor = store.load(Table::Chain, CURSOR)?;
        Ok(Self { as_of: None, cursor, saved_cursor: cursor, sweep: Sweep::default() })
    }

    /// The cursor goes into the same batch as whatever the blocks before it changed.
    pub(super) fn flush(&mut self, batch: &mut Batch) {
        let Some(cursor) = self.cursor.filter(|_| self.cursor != self.saved_cursor) else { return };
        let is_far = self.saved_cursor.is_none_or(|saved| saved.abs_diff(cursor) >= CURSOR_SLACK);
        if is_far || !batch.is_empty() {
            batch.put(Table::Chain, CURSOR, &cursor);
            self.saved_cursor = self.cursor;
        }
    }
}

impl Core {
    /// The cursor and the journal that were last committed.
    pub fn chain_progress(&self) -> Result<(Option<u64>, Bytes), StoreError> {
        let journal = self.store.load(Table::Chain, JOURNAL)?.unwrap_or_default();
        Ok((self.sight.saved_cursor, journal))
    }

    /// Those of `ids` that are ours, open or closed, each with its asset.
    pub fn interest(&self, ids: &[ChannelId]) -> Result<Vec<(ChannelId, Address)>, StoreError> {
        let asset =
            |id: &ChannelId| self.read_kept(*id, |slot| (*id, slot.channel().asset())).transpose();
        ids.iter().filter_map(asset).collect()
    }

    pub(super) fn save_journal(&mut self, journal: &Bytes) {
        self.batch.put(Table::Chain, JOURNAL, journal);
    }

    pub(super) fn chain_event(&mut self, event: ChainEvent) -> Result<(), StoreError> {
        match event {
            ChainEvent::Update(update) => self.chain_update(update)?,
            ChainEvent::Scanned { cursor } => self.sight.cursor = Some(cursor),
            ChainEvent::Lost => {
                self.sight.as_of = None;
                self.check_sight();
            }
            ChainEvent::Recalled { channel } => {
                if let Some(Channel::Ledger(ledger)) =
                    self.live.get_mut(channel).map(|slot| &mut slot.record.channel)
                {
                    ledger.note_recall();
                    self.schedule(channel);
                }
            }
            ChainEvent::CallFailed { channel, call, reverted, reason } => {
                self.call_failed(channel, call, reverted, reason);
            }
        }
        Ok(())
    }

    fn chain_update(&mut self, update: ChainUpdate) -> Result<(), StoreError> {
        self.sight.cursor = Some(update.cursor);
        let time_has_passed = self.ctx.times.replace(update.times) != Some(update.times);
        for report in &update.reports {
            self.wake(report.channel)?;
            self.live.change(report.channel, &self.delivery, |slot, others| {
                slot.record.channel.observe(&mut self.ctx, others, report);
            });
        }
        if time_has_passed {
            self.agenda.on_chain().into_iter().for_each(|id| self.schedule(id));
        }
        // A ledger's dispute must reach its payment channels before any of them takes a voucher,
        // be it parked or later in this batch. So sight returns only after they are cranked.
        self.settle()?;
        self.sight.as_of = Some(update.as_of);
        self.check_sight();
        self.sweep();
        Ok(())
    }

    fn sweep(&mut self) {
        let (sweep, now) = (&mut self.sight.sweep, self.ctx.now);
        // The clock may have been set back.
        sweep.next_at =
            sweep.next_at.clamp(now.saturating_sub(SWEEP_ARREARS), now.saturating_add(sweep.gap));
        while sweep.next_at <= now {
            if let Some(slot) = sweep.left.pop().and_then(|id| self.live.get(id)) {
                let (channel, asset) = (slot.channel().id(), slot.channel().asset());
                self.effects.chain.push(ChainCommand::Read { channel, asset });
            }
            if sweep.left.is_empty() {
                sweep.left.extend(self.live.ids());
                sweep.left.sort_unstable();
                let round = millis(self.config.min_challenge_duration) / 4;
                sweep.gap = (round / sweep.left.len().max(1) as u64).max(SWEEP_GAP);
            }
            sweep.next_at = sweep.next_at.saturating_add(sweep.gap);
        }
    }

    fn call_failed(&mut self, id: ChannelId, call: &str, reverted: bool, reason: String) {
        let Some(slot) = self.live.get_mut(id) else { return };
        if slot.wanted.as_ref().is_none_or(|(wanted, _)| wanted.name() != call) {
            return;
        }
        tracing::warn!(channel = %id, call, ?reason, "a transaction cannot be sent");
        slot.call_failure = Some(reason);
        if let Some(ledger) = slot.record.channel.as_ledger_mut().filter(|_| reverted) {
            ledger.note_revert(call);
            self.schedule(id);
        }
    }

    pub(super) fn blind_at(&self) -> Option<Millis> {
        self.sight.as_of.map(|as_of| as_of.saturating_add(millis(self.config.blind_after)))
    }

    pub(super) fn check_sight(&mut self) {
        let blind = self.blind_at().is_none_or(|at| self.ctx.now >= at);
        if blind == self.ctx.blind {
            return;
        }
        self.ctx.blind = blind;
        if blind {
            tracing::warn!("the chain has not been read lately; taking on no new risk");
        } else {
            tracing::info!("caught up with the chain");
            self.ctx.awake_since = self.ctx.now;
        }
        // What was parked goes first: a payee must count a voucher before it signs a final state.
        for id in self.live.ids().collect::<Vec<_>>() {
            self.agenda.note_change(id);
            self.schedule(id);
        }
    }
}

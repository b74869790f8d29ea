//! What the chain client tells the core, and whether that is recent enough to act on.

use bytes::Bytes;
use nitro_protocols::{Address, Channel, ChannelId, Ledger, Phase, Waiting};
use nitro_store::{Batch, Store, StoreError, Table};

use super::{Core, directory::Kept, live::Slot, millis};
use crate::{
    Millis,
    chain::{ChainEvent, ChainUpdate, LiveChannel},
};

const CURSOR: u64 = 0;
const JOURNAL: u64 = 1;

/// Blocks that an idle node reads again after a restart, sooner than sync for each.
const CURSOR_SLACK: u64 = 64;

pub(super) struct Sight {
    /// When the chain was last read, unless the provider has been lost since.
    as_of: Option<Millis>,
    cursor: Option<u64>,
    saved_cursor: Option<u64>,
}

impl Sight {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let cursor = store.load(Table::Chain, CURSOR)?;
        Ok(Self { as_of: None, cursor, saved_cursor: cursor })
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

fn live_channel(slot: &Slot) -> LiveChannel {
    let (channel, waiting) = (slot.channel(), &slot.plan.waiting);
    let (latest, ledger) = (channel.latest_reading(), channel.as_ledger());
    let is_changing = ledger.is_some() && (slot.phase() != Phase::Open || waiting.is_some());
    LiveChannel {
        channel: channel.id(),
        asset: channel.asset(),
        holdings: latest.holdings,
        status: latest.status,
        is_unconfirmed: !channel.is_confirmed(),
        is_in_flight: channel.is_on_chain() || is_changing,
        lacks_evidence: channel.has_unknown_outcome() || *waiting == Some(Waiting::Evidence),
        is_underfunded: ledger.is_some_and(Ledger::is_underfunded),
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

    pub(crate) fn live_channels(&self) -> Vec<LiveChannel> {
        self.live.ids().filter_map(|id| self.live.get(id)).map(live_channel).collect()
    }

    pub(crate) fn kept_channels(&self) -> Vec<ChannelId> {
        self.directory.rows().iter().filter(|row| row.kept != Kept::Id).map(|row| row.id).collect()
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
        Ok(())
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

//! Owns the chain cursor and the time of the last reading. It passes the chain client's reports to
//! the channels, and marks the node as blind, so that it takes on no new risk, when the last
//! reading is too old.

#[cfg(test)]
mod tests;

use bytes::Bytes;
use nitro_protocols::Millis;
use nitro_store::{Batch, Store, StoreError, Table};

use crate::{chain::ChainEvent, core::env::Env};

const CURSOR: u64 = 0;
const JOURNAL: u64 = 1;

/// An idle node saves its cursor only every so many blocks, to avoid a disk sync for each.
const CURSOR_SLACK: u64 = 64;

pub(crate) struct ChainSync {
    /// When the chain was last read, unless the provider has been lost since.
    as_of: Option<Millis>,
    cursor: Option<u64>,
    saved_cursor: Option<u64>,
    blind_after: Millis,
}

impl ChainSync {
    pub(crate) fn restore(store: &dyn Store, blind_after: Millis) -> Result<Self, StoreError> {
        let cursor = store.load(Table::Chain, CURSOR)?;
        Ok(Self { as_of: None, cursor, saved_cursor: cursor, blind_after })
    }

    /// The cursor goes into the same batch as whatever the blocks before it changed.
    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        let Some(cursor) = self.cursor.filter(|_| self.cursor != self.saved_cursor) else { return };
        let is_far = self.saved_cursor.is_none_or(|saved| saved.abs_diff(cursor) >= CURSOR_SLACK);
        if is_far || !batch.is_empty() {
            batch.put(Table::Chain, CURSOR, &cursor);
            self.saved_cursor = self.cursor;
        }
    }

    /// The cursor and the chain client's journal, as last committed.
    pub(crate) fn progress(&self, env: &Env) -> Result<(Option<u64>, Bytes), StoreError> {
        Ok((self.saved_cursor, env.store().load(Table::Chain, JOURNAL)?.unwrap_or_default()))
    }

    /// For an update, gives the time of its reading, to pass to [`Self::mark_read`].
    pub(crate) fn handle(
        &mut self,
        env: &mut Env,
        event: ChainEvent,
    ) -> Result<Option<Millis>, StoreError> {
        match event {
            ChainEvent::Update(update) => {
                self.cursor = Some(update.cursor);
                if let Some(gas) = update.gas {
                    let before = env.ctx.prices.gas.replace(gas);
                    if before.map(|it| it.per_million) != Some(gas.per_million) {
                        env.channels.reprice_exits(&env.ctx.prices);
                    }
                }
                let time_has_passed = env.ctx.times.replace(update.times) != Some(update.times);
                for report in &update.reports {
                    env.channels.wake(&env.storage, report.channel)?;
                    env.channels.change(report.channel, &env.transport, |loaded, others| {
                        loaded.note_logs(&report.logged);
                        loaded.record.channel.observe(&mut env.ctx, others, report);
                    });
                }
                if time_has_passed {
                    env.channels.schedule_on_chain();
                }
                return Ok(Some(update.as_of));
            }
            ChainEvent::Scanned { cursor } => self.cursor = Some(cursor),
            ChainEvent::Lost => self.mark_read(env, None),
            ChainEvent::Recalled { channel } => {
                if let Some(ledger) = env.channels.as_ledger_mut(channel) {
                    ledger.note_recall();
                    env.channels.schedule(channel);
                }
            }
            ChainEvent::CallFailed { channel, call, reverted, reason } => {
                let Some(loaded) = env.channels.get_mut(channel) else { return Ok(None) };
                if loaded.wanted.as_ref().is_some_and(|(wanted, _)| wanted.name() == call) {
                    tracing::warn!(%channel, call, reason, "a transaction cannot be sent");
                    loaded.call_failure = Some(reason);
                    if let Some(ledger) = loaded.record.channel.as_ledger_mut().filter(|_| reverted)
                    {
                        ledger.note_revert(call);
                        env.channels.schedule(channel);
                    }
                }
            }
        }
        Ok(None)
    }

    pub(crate) fn mark_read(&mut self, env: &mut Env, as_of: Option<Millis>) {
        self.as_of = as_of;
        self.update_blindness(env);
    }

    pub(crate) fn blind_at(&self) -> Option<Millis> {
        self.as_of.map(|as_of| as_of.saturating_add(self.blind_after))
    }

    pub(crate) fn update_blindness(&self, Env { ctx, channels, .. }: &mut Env) {
        let blind = self.blind_at().is_none_or(|at| ctx.now >= at);
        if blind == ctx.blind {
            return;
        }
        ctx.blind = blind;
        if blind {
            tracing::warn!("the chain has not been read lately; taking on no new risk");
        } else {
            tracing::info!("caught up with the chain");
            ctx.awake_since = ctx.now;
        }
        // Parked messages are retried before the crank: a payee must count a voucher before it
        // closes the channel.
        for id in channels.ids().collect::<Vec<_>>() {
            channels.note_change(id);
            channels.schedule(id);
        }
    }
}

pub(crate) fn save_journal(env: &mut Env, journal: &Bytes) {
    env.storage.batch.put(Table::Chain, JOURNAL, journal);
}

//! Cranks channels until none has anything more to do.

use std::{collections::BTreeSet, mem};

use nitro_protocols::ChannelId;
use nitro_store::StoreError;

use super::Core;
use crate::Millis;

#[derive(Default)]
pub(super) struct Agenda {
    /// Channels whose parked messages and waiting calls get another try.
    changed: BTreeSet<ChannelId>,
    /// Channels to crank, each marked as a ledger or not. Ledgers sort last, so that one update
    /// takes in all that their payment channels ask for.
    due: BTreeSet<(bool, ChannelId)>,
    timers: BTreeSet<(Millis, ChannelId)>,
    /// Channels that block time can change.
    on_chain: BTreeSet<ChannelId>,
}

impl Agenda {
    pub(super) fn deadline(&self, now: Millis) -> Option<Millis> {
        if self.due.is_empty() { self.timers.first().map(|(at, _)| *at) } else { Some(now) }
    }

    pub(super) fn note_change(&mut self, id: ChannelId) {
        self.changed.insert(id);
    }

    pub(super) fn on_chain(&self) -> Vec<ChannelId> {
        self.on_chain.iter().copied().collect()
    }

    pub(super) fn forget(&mut self, id: ChannelId, wake_at: Option<Millis>) {
        self.on_chain.remove(&id);
        if let Some(at) = wake_at {
            self.timers.remove(&(at, id));
        }
    }

    fn pop_timer(&mut self, now: Millis) -> Option<ChannelId> {
        self.timers.first().filter(|(at, _)| *at <= now)?;
        self.timers.pop_first().map(|(_, id)| id)
    }
}

impl Core {
    /// Has a channel in memory cranked, and saved if it changed, before this step ends.
    pub(super) fn schedule(&mut self, id: ChannelId) {
        if let Some(slot) = self.live.get(id) {
            self.agenda.due.insert((slot.channel().as_ledger().is_some(), id));
        }
    }

    pub(super) fn wake(&mut self, id: ChannelId) -> Result<(), StoreError> {
        self.load(id)?;
        self.schedule(id);
        Ok(())
    }

    pub(super) fn settle(&mut self) -> Result<(), StoreError> {
        loop {
            self.dispatch()?;
            for id in mem::take(&mut self.ctx.woken) {
                self.wake(id)?;
            }
            if let Some(id) = self.agenda.changed.pop_first() {
                self.retry_parked(id)?;
                self.retry_held(id)?;
                self.review_waiters(id)?;
            } else if let Some((_, id)) = self.agenda.due.pop_first() {
                self.crank(id);
            } else if let Some(id) = self.agenda.pop_timer(self.ctx.now) {
                self.schedule(id);
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn crank(&mut self, id: ChannelId) {
        self.hold_to_total(id);
        let Self { ctx, agenda, log, .. } = self;
        self.live.change(id, &self.delivery, |slot, others| {
            let phase = slot.phase();
            agenda.forget(id, slot.plan.wake_at);
            slot.plan = slot.record.channel.crank(ctx, others);
            // The confirmed block's time is zero until that block has been read.
            let times = ctx.times.filter(|times| times.confirmed != 0);
            slot.confirmation_lag = times.map_or(0, |it| it.latest.saturating_sub(it.confirmed));
            agenda.timers.extend(slot.plan.wake_at.map(|at| (at, id)));
            agenda.on_chain.extend(slot.channel().is_on_chain().then_some(id));
            slot.publish(ctx.now, log);
            if slot.phase() != phase {
                ctx.wake(id);
            }
        });
        self.agenda.note_change(id);
        self.touched.insert(id);
    }
}

//! Which channels need attention in this step, and the crank of one channel.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Amount, ChannelId, Context, Millis};
use nitro_store::StoreError;

use super::Channels;
use crate::{
    core::{storage::Storage, transport::Transport},
    timers::Timers,
};

#[derive(Default)]
pub(super) struct Scheduler {
    /// Channels whose parked messages and waiting calls get another try.
    changed: BTreeSet<ChannelId>,
    /// Channels to crank, each marked as a ledger or not. Ledgers sort last, so that one update
    /// takes in all that their payment channels ask for.
    due: BTreeSet<(bool, ChannelId)>,
    timers: Timers<ChannelId>,
    /// Channels that block time can change.
    on_chain: BTreeSet<ChannelId>,
    /// Ledgers that want their idle capacity withdrawn, and how much.
    idle: BTreeMap<ChannelId, Amount>,
}

/// What a channel needs next.
pub(crate) enum Task {
    /// It has changed: offer its parked messages and waiting calls again.
    Retry(ChannelId),
    Crank(ChannelId),
    /// Its timer has run out.
    Wake(ChannelId),
    /// Withdraw this much, which we have lent and the peer does not use.
    Free(ChannelId, Amount),
}

impl Scheduler {
    pub(super) fn forget(&mut self, id: ChannelId) {
        self.on_chain.remove(&id);
        self.timers.set(id, None);
    }
}

impl Channels {
    /// Schedules a channel that is in memory to be cranked in this step, and saved if it changes.
    pub(crate) fn schedule(&mut self, id: ChannelId) {
        if let Some(loaded) = self.get(id) {
            self.scheduler.due.insert((loaded.channel().as_ledger().is_some(), id));
        }
    }

    pub(crate) fn wake(&mut self, storage: &Storage, id: ChannelId) -> Result<(), StoreError> {
        self.load(storage, id)?;
        self.schedule(id);
        Ok(())
    }

    /// Schedules another try of the channel's parked messages and waiting calls.
    pub(crate) fn note_change(&mut self, id: ChannelId) {
        self.scheduler.changed.insert(id);
    }

    /// Schedules the channels that block time can change.
    pub(crate) fn schedule_on_chain(&mut self) {
        self.scheduler.on_chain.clone().into_iter().for_each(|id| self.schedule(id));
    }

    pub(crate) fn next_task(&mut self, now: Millis) -> Option<Task> {
        (self.scheduler.changed.pop_first().map(Task::Retry))
            .or_else(|| self.scheduler.due.pop_first().map(|(_, id)| Task::Crank(id)))
            .or_else(|| self.scheduler.idle.pop_first().map(|(id, amount)| Task::Free(id, amount)))
            .or_else(|| self.scheduler.timers.pop_due(now).map(Task::Wake))
    }

    pub(crate) fn deadline(&self, now: Millis) -> Option<Millis> {
        let Scheduler { due, timers, .. } = &self.scheduler;
        if due.is_empty() { timers.next() } else { Some(now) }
    }

    /// Takes every step that a channel can take now. Call it through `Env::crank`, which
    /// first holds a ledger to the deposit limit.
    pub(crate) fn advance(
        &mut self,
        ctx: &mut Context,
        storage: &mut Storage,
        transport: &Transport,
        id: ChannelId,
    ) {
        let timers = self.change(id, transport, |loaded, others| {
            let phase = loaded.phase();
            loaded.plan = loaded.record.channel.crank(ctx, others);
            // The confirmed block's time is zero until that block has been read.
            let times = ctx.times.filter(|times| times.confirmed != 0);
            loaded.confirmation_lag = times.map_or(0, |it| it.latest.saturating_sub(it.confirmed));
            loaded.publish(ctx.now, &mut storage.log);
            if loaded.phase() != phase {
                ctx.wake(id);
            }
            (loaded.plan.wake_at, loaded.channel().is_on_chain(), loaded.plan.idle_capacity)
        });
        if let Some((wake_at, is_on_chain, idle)) = timers {
            self.scheduler.idle.extend(idle.map(|amount| (id, amount)));
            self.scheduler.forget(id);
            self.scheduler.timers.set(id, wake_at);
            self.scheduler.on_chain.extend(is_on_chain.then_some(id));
        }
        if let Some(ledger) = self.loaded.get(&id).and_then(|it| it.channel().as_ledger()) {
            self.exits.note(ledger, &ctx.prices);
        }
        self.note_change(id);
        self.touched.insert(id);
    }
}

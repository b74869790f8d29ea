//! Brings a busy ledger to rest for a withdrawal, since the successor must carry the state that
//! both parties hold. It owns the withdrawer's preparation and the other party's pause.
//!
//! Each side stops proposing payment channels, the withdrawer first, and lets those under way get
//! their guarantees. Nothing here is signed, and a pause binds nobody.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    common::{Context, Plan, Receipt, Waiting},
    ids::ChannelId,
    ledger::{Ledger, Related},
    message::Message,
    state::Millis,
};

/// What the withdrawer waits for before it fixes the successor's shares.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::ledger) enum Preparation {
    /// Every payment channel to close.
    #[default]
    Draining,
    /// These channels to close, so that their proceeds can be withdrawn.
    Collecting { channels: BTreeSet<ChannelId>, since: Millis },
    /// The buyers of those channels to open new ones.
    Lingering { since: Millis },
    /// The channels that we have proposed to get their guarantees.
    Quieting { since: Millis },
    /// The peer's `Paused`.
    Asked { since: Millis },
    /// Our own last update.
    Granted,
}

/// The peer has asked for a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::ledger) struct Pause {
    successor: ChannelId,
    since: Millis,
    is_granted: bool,
}

impl Ledger {
    /// Our preparation, while the successor's shares are not fixed.
    fn preparation(&self) -> Option<&Preparation> {
        self.successor.as_ref().filter(|it| it.taken.is_none()).map(|it| &it.preparation)
    }

    /// Whether the ledger has no reservation or update, and so could be carried into a successor.
    pub fn is_quiet(&self) -> bool {
        self.reserved.is_empty() && self.pending.is_none()
    }

    pub(super) fn is_prepared(&self) -> bool {
        self.preparation() == Some(&Preparation::Granted) && self.is_quiet()
    }

    /// Whether a withdrawal keeps a new guarantee out for now. `is_ours` if we would fund it.
    pub(in crate::ledger) fn defers_guarantee(&self, is_ours: bool) -> bool {
        match (self.preparation(), &self.successor) {
            _ if self.life.is_opening() => self.predecessor.is_some(),
            (Some(Preparation::Collecting { .. } | Preparation::Lingering { .. }), _)
            | (_, None) => is_ours && self.pause.is_some(),
            // The peer may have proposed a channel before it heard of the pause.
            (Some(Preparation::Quieting { .. } | Preparation::Asked { .. }), _) => is_ours,
            _ => true,
        }
    }

    /// Whether proposals wait for a withdrawal from this ledger, or into it.
    pub fn is_withdrawing(&self) -> bool {
        self.defers_guarantee(true) && self.life.disputed.is_none() && self.life.aborted.is_none()
    }

    /// Whether the leader proposes no update, because of a withdrawal.
    pub(in crate::ledger) fn is_held_still(&self) -> bool {
        let is_asking =
            matches!(self.preparation(), Some(Preparation::Asked { .. } | Preparation::Granted));
        let is_fixed = self.successor.as_ref().is_some_and(|it| it.taken.is_some());
        is_fixed || (self.reserved.is_empty() && (is_asking || self.pause.is_some()))
    }

    /// What our withdrawal is waiting for, before the successor is proposed.
    pub(super) fn preparation_wait(&self) -> Option<Waiting> {
        Some(match self.preparation()? {
            Preparation::Draining | Preparation::Collecting { .. } => {
                Waiting::Drain { ledger: self.id }
            }
            _ => Waiting::Pause { from: self.counterparty() },
        })
    }

    pub(in crate::ledger) fn receive_pause(
        &mut self,
        ctx: &mut Context,
        successor: ChannelId,
    ) -> Receipt {
        if self.life.is_opening() {
            return Receipt::Early(self.id);
        }
        match self.check_withdrawable() {
            Ok(()) => self.pause = Some(Pause { successor, since: ctx.now, is_granted: false }),
            // The proposal that follows is refused, with the reason.
            Err(_) => ctx.send(self.counterparty(), Message::Paused { ledger: self.id, successor }),
        }
        Receipt::Taken
    }

    pub(in crate::ledger) fn receive_paused(&mut self, successor: ChannelId) {
        if let Some(own) = self.successor.as_mut().filter(|it| it.ledger == successor)
            && matches!(own.preparation, Preparation::Asked { .. })
        {
            own.preparation = Preparation::Granted;
        }
    }

    /// Grants the peer's pause once the ledger is quiet, and ends it after a grace.
    pub(in crate::ledger) fn keep_pause(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        plan: &mut Plan,
    ) {
        let Some(Pause { successor, since, is_granted }) = self.pause else { return };
        // A withdrawer proposes no channel during its pause, unless it has given the withdrawal up.
        let is_abandoned = is_granted && !self.reserved.is_empty();
        if self.life.is_ending()
            || is_abandoned
            || plan.is_due(ctx, since.saturating_add(ctx.grace()))
        {
            self.pause = None;
        } else if !self.is_quiet() {
            self.give_up_slow_openings(ctx, others, since, plan);
        } else if !is_granted {
            self.pause = Some(Pause { successor, since, is_granted: true });
            ctx.send(self.counterparty(), Message::Paused { ledger: self.id, successor });
        }
    }

    /// Takes our own withdrawal's preparation as far as it can go.
    pub(in crate::ledger) fn prepare(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        plan: &mut Plan,
    ) {
        while let Some(next) = self.next_preparation(ctx, others, plan) {
            let Some(successor) = &mut self.successor else { return };
            let (peer, ledger) = (self.fixed.participants[1 - self.me], self.id);
            if matches!(next, Preparation::Asked { .. }) {
                ctx.send(peer, Message::Pause { ledger, successor: successor.ledger });
            }
            successor.preparation = next;
        }
    }

    fn next_preparation(
        &self,
        ctx: &mut Context,
        others: &mut dyn Related,
        plan: &mut Plan,
    ) -> Option<Preparation> {
        let (now, grace) = (ctx.now, ctx.grace().max(1));
        let preparation = self
            .preparation()
            .filter(|_| !self.life.is_ending() && !self.life.is_stale() && self.is_current(ctx))?;
        match *preparation {
            Preparation::Draining => self.is_idle().then_some(Preparation::Quieting { since: now }),
            Preparation::Collecting { ref channels, .. } if channels.is_empty() => {
                Some(Preparation::Quieting { since: now })
            }
            // A channel that waits for an absent participant must not hold the withdrawal up.
            Preparation::Collecting { ref channels, since } => {
                let is_done = !self.targets().any(|target| channels.contains(&target));
                (is_done || plan.is_due(ctx, ctx.expiry(since, grace)))
                    .then_some(Preparation::Lingering { since: now })
            }
            Preparation::Lingering { since } => plan
                .is_due(ctx, since.saturating_add(grace / 10))
                .then_some(Preparation::Quieting { since: now }),
            Preparation::Quieting { since } => {
                let has_own = self.reserved.values().any(|it| it.from_leader == self.leads());
                if has_own {
                    self.give_up_slow_openings(ctx, others, since, plan);
                }
                (!has_own).then_some(Preparation::Asked { since: now })
            }
            // The peer's pause has run out, or it has lost our question in a restore.
            Preparation::Asked { since } if plan.is_due(ctx, since.saturating_add(grace)) => {
                plan.is_due(ctx, now.saturating_add(grace));
                others
                    .reachable_since(self.counterparty())
                    .map(|_| Preparation::Asked { since: now })
            }
            Preparation::Asked { .. } | Preparation::Granted => None,
        }
    }

    fn give_up_slow_openings(
        &self,
        ctx: &mut Context,
        others: &mut dyn Related,
        since: Millis,
        plan: &mut Plan,
    ) {
        // After a start, the peer may yet show that a channel has opened.
        if !self.is_current(ctx)
            || !plan.is_due(ctx, since.max(ctx.awake_since).saturating_add(ctx.grace() / 4))
        {
            return;
        }
        for &target in self.reserved.keys() {
            if let Some(payment) = others.payment_mut(target).filter(|it| !it.is_aborted()) {
                payment.give_up_opening(
                    ctx,
                    &format!("it held up a withdrawal from ledger {}", self.id),
                );
                ctx.wake(target);
            }
        }
    }
}

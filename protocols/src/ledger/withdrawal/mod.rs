//! Withdrawing part of a balance. The adjudicator pays only finalised channels, so the ledger ends
//! with a final state, the *handover*, that pays a successor ledger and the withdrawer's wallet.
//!
//! The withdrawer leads the successor. It signs the handover first, and only once both have signed
//! the successor's turn 0, with which it could claim its money there. Until then it may give up,
//! and the old ledger goes on. The other party is bound from the moment it signs turn 0, until it
//! receives either the handover or the withdrawer's abort.
//!
//! The successor's turn 0 carries the old ledger's guarantees, so payment channels stay open.
//!
//! This module owns the links between the two ledgers. The successor's crank changes both.

mod pause;
mod payout;

use std::collections::BTreeSet;

pub(super) use pause::{Pause, Preparation};
use serde::{Deserialize, Serialize};

use super::{Ledger, LedgerState, Related};
use crate::{
    amount::Amount,
    common::{Context, Plan, Question, SignatureSet, Terms, Waiting},
    ids::ChannelId,
    message::Signed,
    state::{FixedPart, Millis},
};

/// The old ledger's link to the successor that it is to be paid into.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Successor {
    pub(super) ledger: ChannelId,
    pub(super) is_ours: bool,
    #[serde(default)]
    pub(super) preparation: Preparation,
    /// What goes to the withdrawer's wallet, once the successor's shares are fixed.
    pub(super) taken: Option<Amount>,
    /// Both have signed the successor's turn 0.
    pub(super) is_stored: bool,
    /// The withdrawer has not submitted the handover in time, so we do.
    pub(super) is_overdue: bool,
    /// Whether this ledger's payout went into the successor. None until the successor has been read
    /// after the payout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) is_funded: Option<bool>,
}

impl Successor {
    pub(super) fn new(ledger: ChannelId, is_ours: bool, taken: Option<Amount>) -> Self {
        let (preparation, is_stored, is_overdue, is_funded) = Default::default();
        Self { ledger, is_ours, preparation, taken, is_stored, is_overdue, is_funded }
    }
}

/// A successor's link to the old ledger that is to fund it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Predecessor {
    pub(super) ledger: ChannelId,
    pub(super) inflow: Inflow,
    /// When `inflow` last changed.
    since: Millis,
    /// What we had deposited into the old ledger at the peer's request, and have not taken out.
    lent: Amount,
    /// The withdrawer has promised never to sign the handover, which releases us.
    leader_gave_up: bool,
    /// The chain has shown the money in this ledger, or paid out of it.
    #[serde(default)]
    has_arrived: bool,
}

impl Predecessor {
    pub(super) fn new(ledger: ChannelId, inflow: Inflow, since: Millis, lent: Amount) -> Self {
        Self { ledger, inflow, since, lent, leader_gave_up: false, has_arrived: false }
    }
}

/// How far the old ledger has got toward funding its successor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Inflow {
    /// The old ledger is being brought to rest. Then this much is withdrawn, or with None all that
    /// we can spare.
    #[serde(rename = "Draining")]
    Preparing(Option<Amount>),
    /// The successor's shares are fixed, and we have not signed the handover.
    Proposed,
    /// We have signed the handover, so this ledger can be funded at any time.
    Signed,
    /// The old ledger has been paid out. No log names the recipient, so only a reading of this
    /// ledger can tell whether the money came here.
    Ended,
    /// The old ledger can pay nothing more into this one: it has been paid out, or the withdrawal
    /// was given up.
    Over,
}

impl Ledger {
    pub fn successor(&self) -> Option<ChannelId> {
        self.successor.as_ref().map(|successor| successor.ledger)
    }

    pub fn predecessor(&self) -> Option<ChannelId> {
        self.predecessor.as_ref().map(|predecessor| predecessor.ledger)
    }

    /// What the ledger opened with that we had deposited because the peer asked us to.
    pub(super) fn lent_at_opening(&self) -> Amount {
        match &self.predecessor {
            Some(Predecessor { inflow: Inflow::Ended | Inflow::Over, lent, .. }) => *lent,
            Some(_) => Amount::ZERO,
            None if self.leads() => Amount::ZERO,
            None => self.my_share(),
        }
    }

    /// The predecessor and what we had lent in it, while its handover is signed and not paid out.
    pub fn lent_in_transit(&self) -> Option<(ChannelId, Amount)> {
        let predecessor = self.predecessor.as_ref().filter(|it| it.inflow == Inflow::Signed)?;
        Some((predecessor.ledger, predecessor.lent.min(self.state.side(self.me))))
    }

    /// Whether the ledger counts toward the limit on all our deposits. A mere proposal costs us
    /// nothing, so it does not.
    pub fn has_lent(&self) -> bool {
        self.deposited || self.life.has_opened() || self.predecessor.is_some()
    }

    /// Whether the next crank may make the deposit that the peer has asked for.
    pub fn is_about_to_lend(&self) -> bool {
        self.life.is_opening()
            && !self.has_lent()
            && !self.lent().is_zero()
            && self.watch.latest.holdings >= self.shares[0]
    }

    /// Whether its predecessor may still be paid out into it.
    pub(super) fn may_be_funded(&self) -> bool {
        self.inflow().is_some_and(|inflow| inflow != Inflow::Over)
    }

    /// Whether it is too late to call off the withdrawal that makes this ledger.
    pub fn is_committed(&self) -> bool {
        self.inflow().is_some_and(|it| !matches!(it, Inflow::Preparing(_) | Inflow::Proposed))
    }

    /// Whether it is a successor that takes over guarantees.
    pub(super) fn carries(&self) -> bool {
        !self.carried.is_empty()
    }

    /// Whether it carries guarantees and may be funded. Then it is not given up for a timeout, a
    /// cancel or a restore, since only an open ledger can remove them off chain.
    pub fn must_open(&self) -> bool {
        self.carries() && self.can_challenge()
    }

    /// Whether to stop waiting for the peer's part in a withdrawal, once the timeout has passed.
    /// A dispute would take every payment channel to the chain, so an absent peer gets longer.
    pub(super) fn has_stalled(
        &self,
        ctx: &Context,
        others: &dyn Related,
        since: Millis,
        plan: &mut Plan,
    ) -> bool {
        let connected_at = others.reachable_since(self.counterparty());
        let absent_until = ctx.expiry(since, ctx.wait_for_absent);
        self.state.is_unlocked() || plan.silence(ctx, since, connected_at, absent_until).is_some()
    }

    /// Whether the ledger has no guarantee, reservation or update, and so could conclude.
    pub fn is_idle(&self) -> bool {
        self.targets().next().is_none() && self.pending.is_none()
    }

    /// The successor for taking `amount` out, or all that we can spare. The withdrawal first waits
    /// for the `closing` payment channels, or with None for all of them. The caller has checked
    /// that the ledger is withdrawable.
    pub fn withdraw_into(
        &mut self,
        ctx: &Context,
        terms: &Terms,
        nonce: u64,
        amount: Option<Amount>,
        closing: Option<BTreeSet<ChannelId>>,
    ) -> Result<Self, String> {
        let participants = vec![ctx.me(), self.counterparty()];
        let fixed = FixedPart { participants, nonce, ..self.fixed.clone() };
        let is_decided = closing.as_ref().map_or(self.is_idle(), BTreeSet::is_empty);
        // Until the channels have closed, the shares are only for display.
        let opening = match is_decided {
            true => self.split(self.me, amount.unwrap_or(self.spare(ctx.me())))?,
            false => self.remainder(self.me, Amount::ZERO),
        };
        let mut next =
            Self::with_opening(ctx, &self.successors_terms(terms), fixed, self.asset, opening)?;
        self.bind(ctx, &mut next, Inflow::Preparing(amount), None);
        if let Some((successor, channels)) = self.successor.as_mut().zip(closing) {
            successor.preparation = Preparation::Collecting { channels, since: ctx.now };
        }
        Ok(next)
    }

    /// Checks the peer's proposal to withdraw from this ledger, and gives the successor.
    pub fn check_successor(
        &self,
        ctx: &Context,
        terms: &Terms,
        fixed: &FixedPart,
        signed: &Signed,
    ) -> Result<Self, String> {
        self.check_withdrawable()?;
        let terms = self.successors_terms(terms);
        let next = Self::proposed(ctx, &terms, self.counterparty(), fixed, signed)?;
        if !self.is_quiet() {
            return Err("the ledger is taking an update".into());
        }
        let taken = self.state.balances[self.peer()].saturating_sub(next.shares[0]);
        if next.asset != self.asset || self.split(self.peer(), taken)? != next.opening(0) {
            return Err("the successor differs from the ledger by more than the withdrawal".into());
        }
        self.check_spare(ctx, self.peer(), taken)?;
        Ok(next)
    }

    /// A successor keeps the ledger's challenge duration, even if a new ledger could not have it.
    fn successors_terms(&self, terms: &Terms) -> Terms {
        let seconds = self.fixed.challenge_duration;
        Terms { challenge_seconds: seconds..=seconds, ..terms.clone() }
    }

    /// Links this ledger to the successor that [`Ledger::check_successor`] returned.
    pub fn accept_successor(&mut self, ctx: &Context, next: &mut Self) {
        let taken = self.state.balances[self.peer()].saturating_sub(next.shares[0]);
        self.bind(ctx, next, Inflow::Proposed, Some(taken));
        self.pause = None;
    }

    fn bind(&mut self, ctx: &Context, next: &mut Self, inflow: Inflow, taken: Option<Amount>) {
        self.successor = Some(Successor::new(next.id, next.leads(), taken));
        let (ledger, since, lent) = (self.id, ctx.now, self.principal());
        next.predecessor = Some(Predecessor::new(ledger, inflow, since, lent));
        (next.accepted_fee, next.fees) = (self.accepted_fee, self.fees.clone());
    }

    /// The successor's turn 0, if the withdrawer can take that much.
    pub(super) fn split(&self, withdrawer: usize, taken: Amount) -> Result<LedgerState, String> {
        let own = self.state.balances[withdrawer];
        if taken > own {
            Err(format!("the balance is {own}, less than the {taken} to withdraw"))
        } else if taken.is_zero() {
            Err("there is nothing to withdraw".into())
        } else if taken == self.state.total() {
            Err("nothing would be left in the ledger: close it instead".into())
        } else {
            Ok(self.remainder(withdrawer, taken))
        }
    }

    /// The state less `taken`, as turn 0 of a ledger that the withdrawer leads.
    fn remainder(&self, withdrawer: usize, taken: Amount) -> LedgerState {
        let (own, other) = (self.state.balances[withdrawer], self.state.balances[1 - withdrawer]);
        let mut guarantees = self.state.guarantees.clone();
        guarantees.values_mut().for_each(|guarantee| guarantee.from_leader ^= withdrawer == 1);
        LedgerState { guarantees, ..LedgerState::opening(0, [own.saturating_sub(taken), other]) }
    }

    /// The fees of open channels stay in the ledger, so that a refund never lacks funds.
    fn check_spare(&self, ctx: &Context, withdrawer: usize, taken: Amount) -> Result<(), String> {
        let spare = self.spare(self.fixed.participants[withdrawer]);
        if spare >= taken {
            return Ok(());
        }
        let [spare, taken] = ctx.symbols.show_all([spare, taken], self.asset);
        Err(format!(
            "only {spare} is free of fees that may yet be refunded, less than the {taken} to withdraw"
        ))
    }

    /// Whether a successor keeps us from signing a final state yet.
    pub(super) fn awaits_handover(&self) -> bool {
        let is_due =
            |it: &Successor| it.is_stored && (it.is_ours || self.final_signatures.has(self.peer()));
        self.successor.as_ref().is_some_and(|successor| !is_due(successor))
    }

    /// Whether we have agreed on a successor's shares, and can no longer give it up alone.
    pub(super) fn is_bound_to_successor(&self) -> bool {
        self.successor.as_ref().is_some_and(|successor| successor.is_stored || !successor.is_ours)
    }

    pub(super) fn leaves_handover_to_peer(&self) -> bool {
        self.successor.as_ref().is_some_and(|it| !it.is_ours && !it.is_overdue)
    }

    pub(super) fn note_overdue_handover(
        &mut self,
        ctx: &Context,
        others: &dyn Related,
        plan: &mut Plan,
    ) {
        let is_spent = self.watch.latest.payout_seen && self.watch.latest.holdings.is_zero();
        let is_owed =
            self.final_signatures.has(self.me) && !is_spent && !self.is_paid_out() && !ctx.blind;
        if let Some(since) =
            self.life.closing_since.filter(|_| is_owed && self.leaves_handover_to_peer())
            && plan.is_due(ctx, ctx.expiry(since, ctx.timeout))
            && self.has_stalled(ctx, others, since, plan)
        {
            self.successor.iter_mut().for_each(|successor| successor.is_overdue = true);
        }
    }

    pub(super) fn inflow(&self) -> Option<Inflow> {
        self.predecessor.as_ref().map(|predecessor| predecessor.inflow)
    }

    pub(super) fn opening_since(&self) -> Millis {
        self.predecessor.as_ref().map_or(self.life.created_at, |predecessor| predecessor.since)
    }

    pub(super) fn note_leader_gave_up(&mut self) {
        let leads = self.leads();
        self.predecessor.iter_mut().for_each(|it| it.leader_gave_up |= !leads);
    }

    /// Whether this ledger is waiting for its predecessor's payout. That needs nobody's help, so
    /// the wait has no timeout.
    pub(super) fn awaits_predecessor(&self, plan: &mut Plan) -> bool {
        let Some(Predecessor { ledger, inflow, .. }) = self.predecessor else { return false };
        let waits = matches!(inflow, Inflow::Signed | Inflow::Ended);
        if waits {
            plan.waiting = Some(Waiting::Predecessor { ledger });
            plan.question = (inflow == Inflow::Ended).then_some(Question::Reading);
        }
        waits
    }

    /// Whether we have yet to fix this successor's shares, and so to propose it.
    pub(super) fn is_preparing(&self) -> bool {
        matches!(self.inflow(), Some(Inflow::Preparing(_)))
    }

    pub(super) fn predecessors_wait(&self, others: &dyn Related) -> Option<Waiting> {
        others.ledger(self.predecessor()?)?.preparation_wait()
    }

    /// Whether the successor has been proposed and we have not yet signed the handover.
    pub(super) fn awaits_payout(&self) -> bool {
        self.inflow() == Some(Inflow::Proposed)
    }

    /// Moves this ledger and its predecessor on together.
    pub(super) fn follow_predecessor(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        plan: &mut Plan,
    ) {
        let Some(Predecessor { ledger, inflow, .. }) = self.predecessor else { return };
        if matches!(inflow, Inflow::Ended | Inflow::Over) {
            return self.report_inflow(ctx, others);
        }
        let has_stalled =
            others.ledger(ledger).is_some_and(|old| self.is_kept_waiting(ctx, others, old, plan));
        let is_worth_gas = has_stalled
            && others.ledger(ledger).is_some_and(|old| old.is_worth_leaving(&ctx.prices, others));
        let next = match others.ledger_mut(ledger) {
            Some(old) if old.final_signatures.has(old.me) => self.follow_payout(old),
            Some(old) => {
                if is_worth_gas {
                    let (me, peer) = (ctx.me(), self.counterparty());
                    old.dispute(
                        ctx,
                        &format!("{me} timed out waiting for {peer} to finish its withdrawal"),
                    );
                    ctx.wake(old.id);
                } else if has_stalled && !old.life.close_wanted {
                    // Its close then tells the operator that only force would end it.
                    old.life.want_close();
                    ctx.wake(old.id);
                }
                self.negotiate(ctx, old, inflow)
            }
            None => Inflow::Ended,
        };
        if let Some(predecessor) = self.predecessor.as_mut().filter(|_| next != inflow) {
            (predecessor.inflow, predecessor.since) = (next, ctx.now);
            ctx.wake(ledger);
        }
    }

    /// Whether the withdrawer has neither signed the handover nor given up in time. Until it does
    /// one or the other, we cannot use the old ledger.
    fn is_kept_waiting(
        &self,
        ctx: &Context,
        others: &dyn Related,
        old: &Self,
        plan: &mut Plan,
    ) -> bool {
        let is_bound =
            !self.leads() && self.predecessor.as_ref().is_some_and(|it| !it.leader_gave_up);
        let is_signed = old.final_signatures.has(old.peer()) || old.final_signatures.has(old.me);
        let since = self.opening_since();
        is_bound
            && !(is_signed || old.life.is_stale() || ctx.blind)
            && plan.is_due(ctx, ctx.expiry(since, ctx.timeout))
            && old.has_stalled(ctx, others, since, plan)
    }

    fn follow_payout(&mut self, old: &Self) -> Inflow {
        self.deposited = true;
        // If we had to pay the gas for the peer's withdrawal, we close the successor, so that the
        // peer cannot repeat that.
        let is_overdue = old.successor.as_ref().is_some_and(|successor| successor.is_overdue);
        if is_overdue || old.life.disputed.is_some() {
            self.life.want_close();
        }
        // The old ledger's phase ends only after `report_inflow`, so we must not wait for that
        // here.
        let is_paid_out = old.life.phase.has_ended()
            || (old.is_paid_out() && (!self.life.is_stale() || self.carries()));
        if is_paid_out { Inflow::Ended } else { Inflow::Signed }
    }

    /// Advances the withdrawal, or gives it up, while we have not signed the handover.
    fn negotiate(&mut self, ctx: &mut Context, old: &mut Self, inflow: Inflow) -> Inflow {
        let is_stored = old.successor.as_ref().is_some_and(|successor| successor.is_stored);
        if old.life.disputed.is_some() {
            self.life.abort(ctx, &format!("ledger {} is in dispute", old.id));
        } else if self.leads() && old.life.close_wanted && !is_stored {
            self.life.abort(ctx, &format!("ledger {} is closing", old.id));
        } else if let (Inflow::Preparing(amount), true) =
            (inflow, old.is_prepared() && self.life.is_opening())
        {
            let taken = amount.unwrap_or(old.spare(ctx.me()));
            match old
                .split(old.me, taken)
                .and_then(|it| old.check_spare(ctx, old.me, taken).map(|()| it))
            {
                Ok(opening) => return self.fix_shares(old, opening, taken),
                Err(reason) => self.life.abort(ctx, &reason),
            }
        } else if self.leads()
            && !is_stored
            && inflow == Inflow::Proposed
            && !self.follows_from(old)
        {
            self.life.abort(ctx, &format!("an update has changed ledger {} meanwhile", old.id));
        }
        let is_released = self.leads() && !is_stored
            || old.life.disputed.is_some()
            || self.predecessor.as_ref().is_some_and(|it| it.leader_gave_up)
                && !old.final_signatures.has(old.peer());
        if self.life.aborted.is_some() && is_released {
            (old.successor, old.final_signatures, self.deposited) =
                (None, SignatureSet::new(2), false);
            return Inflow::Over;
        }
        if !is_stored && self.can_challenge() {
            old.successor.iter_mut().for_each(|successor| successor.is_stored = true);
            ctx.wake(old.id);
            if self.leads() {
                old.life.want_close();
                (old.asked_to_close, self.deposited) = (true, true);
                return Inflow::Signed;
            }
        }
        inflow
    }

    /// As the withdrawer: whether our shares are still what the withdrawal leaves of `old`.
    fn follows_from(&self, old: &Self) -> bool {
        let taken = old.successor.as_ref().and_then(|successor| successor.taken);
        taken.is_some_and(|taken| old.split(old.me, taken) == Ok(self.opening(0)))
    }

    fn fix_shares(&mut self, old: &mut Self, opening: LedgerState, taken: Amount) -> Inflow {
        self.set_opening(opening);
        self.fees = old.fees.clone();
        old.successor.iter_mut().for_each(|successor| successor.taken = Some(taken));
        self.predecessor.iter_mut().for_each(|it| it.lent = old.principal().saturating_sub(taken));
        Inflow::Proposed
    }
}

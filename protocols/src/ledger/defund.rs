//! Closes a ledger by agreement (direct defund): both sign the current outcome as final, and one
//! submits it. A ledger that failed to open gives back its deposits in the same way.
//!
//! It owns the signatures on the final state, and starts a dispute if the peer does not sign in
//! time.

use super::{Ledger, LedgerState, Related};
use crate::{
    adjudicator::Call,
    common::{Context, Phase, Plan, Receipt, SignatureSet, Waiting},
    message::{Message, Signed},
    state::VariablePart,
};

/// How many grace periods a transaction that may have been sent is given to land.
pub(super) const LANDING_GRACES: u64 = 3;

impl Ledger {
    pub(crate) fn final_state(&self) -> VariablePart {
        let plain = self.final_state_after(&self.state);
        match self.handover() {
            Some(outcome) => VariablePart { outcome, ..plain },
            None => plain,
        }
    }

    fn final_state_after(&self, ledger_state: &LedgerState) -> VariablePart {
        let state = self.variable_part(ledger_state);
        VariablePart { turn: state.turn.max(1) + 1, is_final: true, ..state }
    }

    /// The adjudicator function of this name has reverted.
    pub fn note_revert(&mut self, call: &str) {
        self.payout_refused |= call == Call::CONCLUDE_AND_TRANSFER_ALL;
    }

    /// Takes the peer's signature on a final state. One that is early is checked before it is
    /// parked, so that a peer cannot fill our memory with junk.
    pub(super) fn receive_final(&mut self, signed: &Signed) -> Receipt {
        let pending = self.pending.as_ref().map(|pending| pending.state.clone());
        let with_fee = self.is_fee_undecided().then(|| self.opening(1));
        // The final state may have arrived before a countersignature, turn 1, or the abort of a
        // successor. So it is also compared with the state that each of those would lead to.
        let without_handover = self.successor.is_some().then(|| self.state.clone());
        let mut states = pending.into_iter().chain(with_fee).chain(without_handover);
        let overtaken =
            states.find(|ledger_state| self.final_state_after(ledger_state) == signed.state);
        let ledger_state = overtaken.as_ref().unwrap_or(&self.state);
        let is_handover = overtaken.is_none() && self.handover().is_some();
        if !ledger_state.is_unlocked() && !is_handover {
            return Receipt::refused("the ledger still funds a payment channel");
        }
        let is_early = overtaken.is_some() || self.life.is_opening() || self.is_earning_fee();
        let set = if is_early { &SignatureSet::new(2) } else { &self.final_signatures };
        let state = overtaken.map_or_else(|| self.final_state(), |_| signed.state.clone());
        match self.with_peer(set, signed, &state) {
            Ok(_) if is_early && self.life.disputed.is_some() => return Receipt::Taken,
            Ok(_) if is_early => return Receipt::Early(self.id),
            Ok(final_signatures) => self.final_signatures = final_signatures,
            Err(reason) => return Receipt::Refused(reason),
        }
        if self.life.has_opened() {
            self.life.want_close();
        }
        Receipt::Taken
    }

    pub(super) fn defund(&mut self, ctx: &mut Context, others: &dyn Related, plan: &mut Plan) {
        let Some(since) = self.life.closing(ctx) else { return };
        if let Some(cause) = self.life.aborted.as_ref().filter(|_| !self.abort_told) {
            let (channel, reason) = (self.id, cause.reason.clone());
            if self.signatures.has(0) {
                // For a successor, `released` promises that we have not signed the predecessor's
                // handover.
                let released = self.predecessor.is_none() || !self.deposited;
                ctx.send(self.counterparty(), Message::Abort { channel, reason, released });
            }
            self.abort_told = true;
        }
        if self.life.disputed.is_some() {
            return;
        }
        // A pending update needs no check of its own: it always concerns a target or a top-up.
        let count =
            if self.handover().is_some() { self.reserved.len() } else { self.targets().count() };
        let is_held = self.top_up_holds_close(ctx)
            || self.awaits_handover()
            || self.awaits_fee_verdict(ctx, since, plan);
        let is_ready = count == 0 && self.signatures.is_complete() && self.may_sign_final(ctx);
        if is_ready && !is_held && !self.final_signatures.has(self.me) {
            self.final_signatures =
                self.sign_and_send(ctx, &self.final_signatures, self.final_state());
        }
        if !self.has_stake() || self.is_left_to_chain(ctx, plan) {
            return;
        }
        if self.final_signatures.is_complete() {
            plan.waiting = Some(Waiting::Payout { from: self.counterparty() });
            return;
        }
        plan.waiting = Some(match count {
            0 if self.top_up_holds_close(ctx) => Waiting::TopUp { from: self.counterparty() },
            0 => self.final_signatures.waiting(&self.fixed, self.me, "the final state"),
            count => Waiting::Channels { count },
        });
        let graces = if self.is_fee_undecided() { LANDING_GRACES + 2 } else { 1 };
        let wait = match graces * ctx.grace() {
            _ if self.life.has_opened() => ctx.timeout,
            wait if self.is_fee_confirming() => wait.max(ctx.timeout),
            wait => wait,
        };
        let may_dispute = !ctx.blind && self.is_enforceable() && !self.life.is_stale();
        let is_over = may_dispute
            && plan.is_due(ctx, self.close_deadline(ctx, ctx.expiry(since, wait)))
            && (self.handover().is_none() || self.has_stalled(ctx, others, since, plan));
        if is_over && self.is_worth_leaving(&ctx.prices, others) {
            self.dispute(ctx, &plan.timed_out(ctx));
        } else if is_over {
            plan.waiting = Some(Waiting::NotWorthGas { from: self.counterparty() });
            plan.look_again(ctx);
        }
    }

    /// Whether we should now act on chain. Once both have signed a final state, the party that
    /// asked to close submits it, and the other waits a while before paying the gas itself.
    pub(crate) fn is_left_to_chain(&self, ctx: &Context, plan: &mut Plan) -> bool {
        let latest = &self.watch.latest;
        if self.life.disputed.is_none() && self.leaves_handover_to_peer() {
            return false;
        }
        if self.life.disputed.is_some() || latest.finalized || latest.payout_seen {
            return true;
        }
        let Some(since) = self.life.closing_since.filter(|_| self.final_signatures.is_complete())
        else {
            return false;
        };
        self.submits_first()
            || !self.life.has_opened()
            || plan.is_due(ctx, ctx.expiry(since, LANDING_GRACES * ctx.grace()))
    }

    /// How the ledger ends, once the chain holds nothing of ours in it.
    pub(super) fn end(&mut self, ctx: &Context, plan: &mut Plan) -> Option<Phase> {
        if self.life.has_opened() {
            return (self.is_paid_out() && !self.awaits_recall()).then_some(Phase::Complete);
        }
        // The predecessor may still be paid into this ledger, so it must not end yet.
        if self.awaits_predecessor(plan) || self.may_be_funded() {
            plan.waiting.get_or_insert(Waiting::Payout { from: self.counterparty() });
            return None;
        }
        self.deposited &= !self.is_repaid();
        if self.has_stake() || self.life.phase.has_ended() {
            return None;
        }
        // If our deposit lands after this wait, the failed ledger is loaded again and takes it
        // back.
        let since = self.life.closing_since?;
        plan.waiting = Some(Waiting::Confirmations);
        let landed_by = ctx.expiry(since, LANDING_GRACES * ctx.grace());
        (!self.deposited || (!ctx.blind && plan.is_due(ctx, landed_by))).then_some(Phase::Failed)
    }
}

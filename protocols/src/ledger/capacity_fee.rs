//! What a ledger's leader pays for the follower's deposit.
//!
//! Turn 0 holds the deposits, and turn 1 moves the fee. The leader signs turn 1 first, so the
//! follower deposits only with the fee in hand. The follower signs it only once its deposit is
//! confirmed, so one that never deposits leaves the leader with all of its own.
//!
//! This module owns the fee's amount. It may sign turn 1, and delay the final state.

use super::{Ledger, LedgerState, defund::LANDING_GRACES};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    state::Millis,
};

impl Ledger {
    /// Sets the capacity fee, which comes out of the leader's deposit.
    pub fn with_capacity_fee(mut self, fee: Amount) -> Result<Self, String> {
        if fee > self.shares[0] {
            return Err("the capacity fee is more than its payer deposits".into());
        }
        if !fee.is_zero() && (self.shares[1].is_zero() || self.is_go_nitro()) {
            return Err("a fee pays for the other side's deposit, in the native dialect".into());
        }
        self.capacity_fee = fee;
        Ok(self)
    }

    pub fn capacity_fee(&self) -> Amount {
        self.capacity_fee
    }

    /// The capacity fees that we have earned: as the follower once both have signed turn 1, and
    /// for the top-ups that we have sold.
    pub fn earned(&self) -> Amount {
        let is_earned = !self.leads() && self.state.turn > 0;
        self.loan.fees.saturating_add(if is_earned { self.capacity_fee } else { Amount::ZERO })
    }

    /// The state at turn 0, or at turn 1, which moves the fee.
    pub(crate) fn opening(&self, turn: u64) -> LedgerState {
        let fee = if turn == 0 { Amount::ZERO } else { self.capacity_fee };
        let [leader, follower] = self.shares;
        let balances = [leader.saturating_sub(fee), follower.saturating_add(fee)];
        LedgerState { guarantees: self.carried.clone(), ..LedgerState::opening(turn, balances) }
    }

    /// Whether the leader has signed turn 1 with a fee, and the follower has not yet.
    pub(super) fn is_fee_undecided(&self) -> bool {
        !self.capacity_fee.is_zero() && self.state.turn == 0 && self.funded.has(0)
    }

    pub(super) fn awaits_capacity_fee(&self) -> bool {
        !self.leads() && !self.capacity_fee.is_zero() && !self.funded.has(0)
    }

    /// Completes turn 1 in a ledger that has been given up. The follower's deposit earns its fee
    /// even then, or a leader could tie the deposit up for free.
    pub(super) fn collect_capacity_fee(&mut self, ctx: &mut Context) {
        let is_too_late = self.final_signatures.has(0)
            || self.final_signatures.has(1)
            || self.watch.latest.finalized;
        if !self.is_fee_undecided() || is_too_late || self.life.phase.has_ended() {
            return;
        }
        if self.deposited && !self.funded.has(self.me) && !ctx.blind && self.is_safely_held() {
            self.sign_turn_1(ctx);
        }
        if self.funded.is_complete() {
            self.move_to(ctx, self.opening(1), self.funded.clone());
            // Turn 1 has changed the final state, so the timeout for signing it starts again.
            self.life.closing_since = None;
        }
    }

    /// Whether to wait before signing a final state, because it is not yet known if the fee is
    /// earned. Only the follower knows whether its deposit will land, so it signs first.
    pub(super) fn awaits_fee_verdict(&self, ctx: &Context, since: Millis, plan: &mut Plan) -> bool {
        let landed_by = ctx.expiry(since, LANDING_GRACES * ctx.grace());
        self.is_fee_undecided()
            && !self.final_signatures.has(self.peer())
            && (self.leads()
                || (self.deposited && (self.is_fee_confirming() || !plan.is_due(ctx, landed_by))))
    }

    /// Whether the follower's deposit is in a block, so that turn 1 is about to be signed.
    pub(super) fn is_fee_confirming(&self) -> bool {
        self.is_fee_undecided() && self.watch.latest.holdings >= Amount::saturating_sum(self.shares)
    }

    /// Whether we, as the follower, may still earn the fee. Meanwhile we park the leader's final
    /// state, which leaves the fee out.
    pub(super) fn is_earning_fee(&self) -> bool {
        self.is_fee_undecided()
            && !self.leads()
            && self.deposited
            && !self.final_signatures.has(self.me)
    }
}

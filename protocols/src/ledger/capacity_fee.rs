//! What a ledger's leader pays for the follower's deposit.
//!
//! Turn 0 holds the deposits, and turn 1 moves the fee. The leader signs turn 1 first, so the
//! follower deposits only with the fee in hand. The follower signs it only once its deposit is
//! confirmed, so one that never deposits leaves the leader with all of its own.

use super::{Ledger, LedgerState, defund::LANDING_GRACES};
use crate::{
    amount::Amount,
    common::{Context, Plan},
    state::Millis,
};

impl Ledger {
    /// The fee comes out of the leader's deposit.
    pub fn with_capacity_fee(mut self, fee: Amount) -> Result<Self, String> {
        if fee > self.shares[0] {
            return Err(format!("a fee of {fee} is more than its payer deposits"));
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

    /// The capacity fee, once it is ours.
    pub fn earned(&self) -> Amount {
        if self.leads() || self.state.turn == 0 { Amount::ZERO } else { self.capacity_fee }
    }

    /// Turn 0 or 1.
    pub(crate) fn opening(&self, turn: u64) -> LedgerState {
        let fee = if turn == 0 { Amount::ZERO } else { self.capacity_fee };
        let [leader, follower] = self.shares;
        LedgerState::opening(turn, [leader.saturating_sub(fee), follower.saturating_add(fee)])
    }

    /// Whether the fee has been offered, and the ledger has yet to show if it is paid.
    pub(super) fn is_fee_undecided(&self) -> bool {
        !self.capacity_fee.is_zero() && self.state.turn == 0 && self.funded.has(0)
    }

    pub(super) fn awaits_capacity_fee(&self) -> bool {
        !self.leads() && !self.capacity_fee.is_zero() && !self.funded.has(0)
    }

    /// A deposit earns its fee even if the ledger is given up, or it could be tied up for free.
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
            // The time to sign the final state starts only now that it is known.
            self.life.closing_since = None;
        }
    }

    /// Only the follower knows whether its deposit will land, so it chooses the final state.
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

    /// While so, the leader's signature on a final state without the fee has to wait.
    pub(super) fn is_earning_fee(&self) -> bool {
        self.is_fee_undecided()
            && !self.leads()
            && self.deposited
            && !self.final_signatures.has(self.me)
    }
}

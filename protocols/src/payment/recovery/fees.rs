//! Restores a stale payment channel's fees. They are in none of its signed states, so they come
//! from the neighbours' unsigned summaries.

use crate::{
    message::FeeSummary,
    payment::{PaymentChannel, Side},
};

impl PaymentChannel {
    pub(super) fn fee_summary(&self, side: Side) -> FeeSummary {
        let (is_cleared, is_moved) =
            (self.fees.cleared[side as usize], self.fees.moved[side as usize]);
        FeeSummary { amount: self.fees.on_hop(side), is_cleared, is_moved }
    }

    /// Takes the fee that the neighbour reports. A false report could cost us that much, so it is
    /// believed only up to what we had allowed, or the channel's amount.
    pub(super) fn take_fee_summary(&mut self, side: Side, told: FeeSummary) {
        let is_payer = self.is_payer();
        let is_fixed = self.hop(side).is_none_or(|hop| hop.was_added());
        let fees = &mut self.fees;
        // A proposal allows a hub any fee, since the payer does not tell its limit.
        let allowed = if is_payer { fees.allowed } else { fees.allowed.min(self.amount) };
        let most = self.amount.max(fees.own.saturating_add(allowed));
        if !is_fixed && !told.amount.is_zero() && told.amount <= most {
            fees.on_hop[side as usize] = told.amount;
            if !is_payer {
                fees.own = fees.on_hop(Side::Left).saturating_sub(fees.on_hop(Side::Right));
            }
        }
        fees.cleared[side as usize] |= told.is_cleared;
    }

    /// Notes whether the fee has been paid: it has if its guarantee stands, and otherwise we go by
    /// the neighbour's summary.
    pub(super) fn reconcile_fee(&mut self, side: Side, stands: bool, told: Option<FeeSummary>) {
        let Some(hop) = self.hop(side).copied() else { return };
        if self.fees.on_hop(side).is_zero() || (!stands && told.is_none()) {
            return;
        }
        let is_moved = stands || told.is_some_and(|told| told.is_moved);
        self.fees.is_refunded |= side == Side::Right && hop.is_unwound() && !is_moved;
        if !self.life.phase.has_ended() {
            self.fees.moved[side as usize] = is_moved;
        }
    }
}

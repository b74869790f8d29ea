//! Fees are in no signed state of the payment channel, so a stale one takes its neighbours' word.

use serde::{Deserialize, Serialize};

use super::Side;
use crate::{Amount, Payment};

/// How the fee on a hop stands at the neighbour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FeeStory {
    amount: Amount,
    is_cleared: bool,
    /// It has been paid, and not refunded.
    is_moved: bool,
}

impl Payment {
    pub(in crate::payment) fn fee_story(&self, side: Side) -> FeeStory {
        let (is_cleared, is_moved) =
            (self.fees.cleared[side as usize], self.fees.moved[side as usize]);
        FeeStory { amount: self.fees.crossing(side), is_cleared, is_moved }
    }

    /// A neighbour's word can cost us this fee, so it is believed only up to what we had allowed
    /// or the channel's amount.
    pub(in crate::payment) fn take_fee_story(&mut self, side: Side, told: FeeStory) {
        let is_payer = self.is_payer();
        let is_settled = self.hop(side).is_none_or(|hop| hop.added);
        let fees = &mut self.fees;
        // A proposal allows a hub any fee, since the payer does not tell its limit.
        let allowed = if is_payer { fees.allowed } else { fees.allowed.min(self.amount) };
        let most = self.amount.max(fees.own.saturating_add(allowed));
        if !is_settled && !told.amount.is_zero() && told.amount <= most {
            fees.crossing[side as usize] = told.amount;
            if !is_payer {
                fees.own = fees.crossing(Side::Left).saturating_sub(fees.crossing(Side::Right));
            }
        }
        fees.cleared[side as usize] |= told.is_cleared;
    }

    /// Notes where the fee is, by whether its guarantee stands, and otherwise by `told`.
    pub(in crate::payment) fn reconcile_fee(
        &mut self,
        side: Side,
        stands: bool,
        told: Option<FeeStory>,
    ) {
        let Some(hop) = self.hop(side).copied() else { return };
        if self.fees.crossing(side).is_zero() || (!stands && told.is_none()) {
            return;
        }
        let is_moved = stands || told.is_some_and(|told| told.is_moved);
        self.fees.is_refunded |= side == Side::Right && hop.is_unwound() && !is_moved;
        if !self.life.phase.has_ended() {
            self.fees.moved[side as usize] = is_moved;
        }
    }
}

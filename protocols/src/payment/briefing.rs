//! What a payment channel gives a guardian. It changes nothing.

use super::PaymentChannel;
use crate::{
    amount::Amount,
    brief::{Brief, Mark},
    voucher::Voucher,
};

impl PaymentChannel {
    /// The voucher that this node would claim. A payer has none to give, since a guardian could
    /// use it against the payer.
    fn voucher_to_guard(&self) -> Option<Voucher> {
        let voucher = self.closing.cash_out.and_then(|it| it.voucher).or(self.best_voucher())?;
        let is_claimable = !self.is_payer() && self.funded.signatures.is_complete();
        (is_claimable && !voucher.total.is_zero())
            .then_some(Voucher { prepaid: Amount::ZERO, ..voucher })
    }

    /// Under the first app only the payee's key can redeem a voucher, so only a final state counts.
    pub(crate) fn mark(&self) -> Option<Mark> {
        if self.window.is_some() {
            return Some(Mark { is_final: false, turn: 1, total: self.voucher_to_guard()?.total });
        }
        let is_agreed = self.agreed().is_some() && self.is_enforceable();
        is_agreed.then_some(Mark { is_final: true, turn: 2, total: Amount::ZERO })
    }

    pub(crate) fn brief(&self) -> Option<Brief> {
        let (signed, voucher) = if self.mark()?.is_final {
            let it = self.final_state.as_ref()?;
            (it.relay.signatures.unanimous(self.closing_state(it.paid))?, None)
        } else {
            (self.funded.signatures.unanimous(self.opening_state(1))?, self.voucher_to_guard())
        };
        Some(Brief { fixed: self.fixed.clone(), signed, voucher })
    }

    pub(crate) fn uncovered(&self, held: Option<Mark>) -> Amount {
        let held = held.unwrap_or_default();
        if held.is_final || self.is_payer() {
            return Amount::ZERO;
        }
        let owed = self.agreed().or(self.voucher_to_guard().map(|it| it.total));
        owed.unwrap_or_default().saturating_sub(held.total)
    }
}

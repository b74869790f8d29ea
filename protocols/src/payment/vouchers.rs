//! Issuing and counting vouchers.

use super::Payment;
use crate::{Address, Amount, Context, Message, Phase, Receipt, Voucher};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum VoucherError {
    #[error("the channel is not open yet")]
    NotYetOpen,
    #[error("the channel is closing, closed or in dispute, and takes no more payments")]
    Closed,
    #[error("a total of {total} is more than the {amount} that the channel holds")]
    TooLarge { total: Amount, amount: Amount },
    #[error("the voucher is not signed by the channel's payer")]
    WrongSigner,
    #[error("the node has not caught up with the chain, so the channel may have been challenged")]
    Blind,
}

impl Payment {
    /// As the payer, adds to the total. Nothing is signed yet, so that a batch of payments costs
    /// one signature.
    pub fn issue(&mut self, payment: Amount) -> Result<(), VoucherError> {
        if self.life.is_opening() {
            return Err(VoucherError::NotYetOpen);
        }
        if !self.can_issue() {
            return Err(VoucherError::Closed);
        }
        let total = self.total.saturating_add(payment);
        if payment > self.amount.saturating_sub(self.total) {
            return Err(VoucherError::TooLarge { total, amount: self.amount });
        }
        self.total = total;
        Ok(())
    }

    fn can_issue(&self) -> bool {
        self.is_payer()
            && self.life.phase == Phase::Open
            && !self.life.is_ending()
            && !self.life.is_stale()
    }

    /// Has the next crank send the payee the total as it then stands.
    pub fn announce(&mut self) {
        self.voucher_due |= self.can_issue();
    }

    /// The crank calls this before it signs a final state.
    pub(super) fn send_voucher(&mut self, ctx: &mut Context) {
        if std::mem::take(&mut self.voucher_due) {
            let voucher = Voucher::sign(self.id, self.total, &ctx.signer);
            ctx.send(self.payee(), Message::Voucher(voucher));
        }
    }

    pub(crate) fn best_voucher(&self) -> Option<Voucher> {
        self.voucher.map(|signature| Voucher { channel: self.id, total: self.total, signature })
    }

    /// As the payee, counts a voucher that `signer` signed, and returns what it added.
    pub fn count(
        &mut self,
        ctx: &Context,
        voucher: &Voucher,
        signer: Option<Address>,
    ) -> Result<Amount, VoucherError> {
        let total = voucher.total;
        if signer != Some(self.payer()) {
            return Err(VoucherError::WrongSigner);
        }
        if total > self.amount {
            return Err(VoucherError::TooLarge { total, amount: self.amount });
        }
        if total <= self.paid() {
            return Ok(Amount::ZERO);
        }
        if self.life.is_opening() {
            return Err(VoucherError::NotYetOpen);
        }
        // A higher voucher could no longer be enforced.
        if !self.life.has_opened()
            || self.life.phase.has_ended()
            || self.life.disputed.is_some()
            || self.has_signed_final()
        {
            return Err(VoucherError::Closed);
        }
        if ctx.blind {
            return Err(VoucherError::Blind);
        }
        let delta = total.saturating_sub(self.total);
        (self.total, self.voucher) = (total, Some(voucher.signature));
        Ok(delta)
    }

    /// The final state may have overtaken the voucher, and yet pay for its reference.
    pub(super) fn receive_referenced(&mut self, ctx: &Context, voucher: &Voucher) -> Receipt {
        let will_pay = self.finale.as_ref().is_some_and(|finale| voucher.total <= finale.paid);
        match self.receive_voucher(ctx, voucher) {
            Receipt::Refused(_) if will_pay && !self.life.phase.has_ended() => {
                Receipt::Early(self.id)
            }
            receipt => receipt,
        }
    }

    pub(super) fn receive_voucher(&mut self, ctx: &Context, voucher: &Voucher) -> Receipt {
        match self.count(ctx, voucher, voucher.signer()) {
            Ok(_) => Receipt::Taken,
            Err(VoucherError::NotYetOpen | VoucherError::Blind) => Receipt::Early(self.id),
            Err(error) => Receipt::Refused(error.to_string()),
        }
    }
}

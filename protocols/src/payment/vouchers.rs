//! Owns a channel's total: the payer issues vouchers and the payee counts them. Counting also
//! divides each rise between plain payments and credit.

use super::PaymentChannel;
use crate::{
    amount::Amount,
    common::{Context, Phase, Receipt},
    crypto::Signer,
    ids::Address,
    message::Message,
    voucher::Voucher,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum VoucherError {
    #[error("the channel is not open yet")]
    NotYetOpen,
    #[error("the channel is closing, closed or in dispute, and takes no more payments")]
    Closed,
    #[error("the total is more than the channel holds")]
    TooLarge { total: Amount, amount: Amount },
    #[error("the voucher is not signed by the channel's payer")]
    WrongSigner,
    #[error("the node has not caught up with the chain, so the channel may have been challenged")]
    Blind,
}

/// How a voucher reached the payee, which decides how much of it is a plain payment.
#[derive(Debug, Clone, Copy)]
pub enum VoucherSource {
    /// The payer's node sent it, so its `prepaid` is what the payer says.
    Payer,
    /// A caller brought it, perhaps with a `prepaid` that anyone could have changed.
    Caller { prepaid: Option<Amount> },
    /// It pays for a request. If the payer signed the request, `limit` is the most that it may
    /// cost.
    Request { limit: Option<Amount> },
}

/// What a voucher added at the payee.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counted {
    pub plain: Amount,
    pub prepaid: Amount,
}

impl PaymentChannel {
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

    /// The crank calls this before it closes the channel.
    pub(super) fn send_voucher(&mut self, ctx: &mut Context) {
        if std::mem::take(&mut self.voucher_due) {
            let voucher = self.voucher_for(self.total, &ctx.signer);
            ctx.send(self.payee(), Message::Voucher(voucher));
        }
    }

    /// As the payer, signs a voucher for a total that it has issued.
    pub fn voucher_for(&self, total: Amount, signer: &Signer) -> Voucher {
        let prepaid = total.saturating_sub(self.plain());
        Voucher { prepaid, ..Voucher::sign(self.id, total, signer) }
    }

    pub(crate) fn best_voucher(&self) -> Option<Voucher> {
        let voucher = Voucher::new(self.id, self.total, self.voucher?);
        Some(Voucher {
            prepaid: self.credit.prepaid.saturating_sub(self.credit.unrequested),
            ..voucher
        })
    }

    /// Whether the payee may count a higher voucher: it could still enforce one, and has not stated
    /// what it is owed.
    pub fn takes_vouchers(&self) -> bool {
        self.life.has_opened()
            && !self.life.phase.has_ended()
            && self.life.disputed.is_none()
            && !self.has_signed_final()
            && !self.has_stated()
    }

    /// As the payee, counts a voucher that `signer` signed, and returns what it added.
    pub fn count(
        &mut self,
        ctx: &Context,
        voucher: &Voucher,
        signer: Option<Address>,
        source: VoucherSource,
    ) -> Result<Counted, VoucherError> {
        let total = voucher.total;
        if signer != Some(self.payer()) {
            return Err(VoucherError::WrongSigner);
        }
        if total > self.amount {
            return Err(VoucherError::TooLarge { total, amount: self.amount });
        }
        // A request's voucher may have included a plain payment, which was counted as credit. This
        // voucher can identify that payment even if its total is no higher.
        let named = self.plain_with(ctx, voucher, source);
        let names_plain = !self.lacks_plain(named).is_zero();
        // If the close gives that credit back, the payment has not arrived.
        if named > self.plain() && self.owed() < self.total {
            return Err(VoucherError::Closed);
        }
        if total <= self.paid() && !(names_plain && self.takes_vouchers()) {
            return Ok(Counted::default());
        }
        if self.life.is_opening() {
            return Err(VoucherError::NotYetOpen);
        }
        if !self.takes_vouchers() {
            return Err(VoucherError::Closed);
        }
        if ctx.blind {
            return Err(VoucherError::Blind);
        }
        let (plain, prepaid) = (self.plain(), self.credit.prepaid);
        self.adopt(ctx, voucher, source);
        self.used_at = Some(ctx.now);
        Ok(Counted {
            plain: self.plain().saturating_sub(plain),
            prepaid: self.credit.prepaid.saturating_sub(prepaid),
        })
    }

    /// The sum of the plain payments that this voucher implies. `raise_plain` limits it to the
    /// credit that is unspent.
    fn plain_with(&self, ctx: &Context, voucher: &Voucher, source: VoucherSource) -> Amount {
        let total = voucher.total;
        let all_new = self.plain().saturating_add(total.saturating_sub(self.total));
        let is_restored = self.life.is_stale() || self.restored.is_some();
        let named = match source {
            VoucherSource::Request { .. } => return self.plain(),
            // On a node that sells no requests, a shop may deliver for any rise of the total. A
            // restored node may have forgotten that it sells them.
            VoucherSource::Payer if self.is_payee() && !ctx.sales.has_charged && !is_restored => {
                return all_new;
            }
            VoucherSource::Payer => return self.as_plain(total.saturating_sub(voucher.prepaid)),
            VoucherSource::Caller { prepaid: Some(prepaid) } => total.saturating_sub(prepaid),
            // It was issued before any prepayment, and the first request's voucher overtook it.
            VoucherSource::Caller { prepaid: None } if total < self.credit.prepaid_since => total,
            VoucherSource::Caller { prepaid: None } => return all_new,
        };
        // Whoever has seen a request's voucher must not turn its buyer's credit into a payment.
        self.as_plain(named).min(all_new.saturating_add(self.credit.unexplained))
    }

    /// Raises the total and the plain payments to those of a voucher that the payer has signed.
    pub(super) fn adopt(&mut self, ctx: &Context, voucher: &Voucher, source: VoucherSource) {
        let plain = self.plain_with(ctx, voucher, source);
        let (rise, credit) = (voucher.total.saturating_sub(self.total), &mut self.credit);
        match source {
            VoucherSource::Request { limit: None } => {
                credit.unrequested = credit.unrequested.saturating_add(rise);
            }
            VoucherSource::Request { limit: Some(limit) } => {
                credit.unexplained = credit.unexplained.saturating_add(rise.saturating_sub(limit));
            }
            // `raise_plain` below subtracts the part that is a plain payment.
            _ => credit.unexplained = credit.unexplained.saturating_add(rise),
        }
        if !rise.is_zero() {
            credit.prepaid = credit.prepaid.saturating_add(rise);
            self.total = voucher.total;
            self.voucher = self.is_payee().then_some(voucher.signature);
        }
        self.raise_plain(plain);
        if self.credit.prepaid_since.is_zero() && !self.credit.prepaid.is_zero() {
            self.credit.prepaid_since = self.total;
        }
    }

    /// Counts a voucher with a reference. If a final state that covers it has arrived first, the
    /// voucher waits for the close, so that its reference is still recorded.
    pub(super) fn receive_referenced(&mut self, ctx: &Context, voucher: &Voucher) -> Receipt {
        let will_pay =
            self.final_state.as_ref().is_some_and(|final_state| voucher.total <= final_state.paid);
        match self.receive_voucher(ctx, voucher) {
            Receipt::Refused(_) if will_pay && !self.life.phase.has_ended() => {
                Receipt::Early(self.id)
            }
            receipt => receipt,
        }
    }

    pub(super) fn receive_voucher(&mut self, ctx: &Context, voucher: &Voucher) -> Receipt {
        match self.count(ctx, voucher, voucher.signer(), VoucherSource::Payer) {
            Ok(_) => Receipt::Taken,
            Err(VoucherError::NotYetOpen | VoucherError::Blind) => Receipt::Early(self.id),
            Err(error) => Receipt::Refused(error.to_string()),
        }
    }
}

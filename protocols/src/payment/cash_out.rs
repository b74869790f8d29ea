//! Cashes a payment channel out. The payee offers its neighbour a removal at what it is owed, and
//! each hub offers the same to its left once it has paid on its right.
//!
//! This module sends and takes those offers, and says which removals they bind us to. It signs the
//! payee's statement and nothing else.

use super::{
    Fundings, PaymentChannel, Side, VoucherSource,
    closing::{OfferStage, Request},
    hop::Stage,
};
use crate::{
    amount::Amount,
    common::{Context, Plan, Receipt},
    ledger::{Funding, Related},
    message::{CashOut, Message, Owed, Signed},
    state::Millis,
    voucher::Voucher,
};

/// The plain payments that the payee had counted when it cashed out.
fn counted_plain(cash_out: &CashOut) -> Amount {
    let counted = cash_out.voucher.map(|it| it.total.saturating_sub(it.prepaid));
    counted.unwrap_or_default().min(cash_out.amount())
}

impl PaymentChannel {
    /// Whether the payment app would take this voucher.
    pub(super) fn is_claimable(&self, voucher: &Voucher) -> bool {
        let is_counted = (voucher.total, Some(voucher.signature)) == (self.total, self.voucher);
        voucher.channel == self.id
            && voucher.total <= self.amount
            && (is_counted || voucher.signer() == Some(self.payer()))
    }

    /// As the payee, stops counting vouchers and signs for what it is owed.
    pub(super) fn cash_out(&mut self, ctx: &mut Context, since: Millis, plan: &mut Plan) {
        let Some(request) = self.closing.request.filter(|_| self.is_payee()) else { return };
        // While blind, we may have parked a voucher that we have yet to count.
        if self.closing.is_bound() || self.waives() || self.has_waived() || ctx.blind {
            return;
        }
        match request {
            // A restored payee may lack turn 1, and can count no voucher until its payer shows it.
            Request::ByPayer(last) if self.funded.signatures.is_complete() => {
                self.count_last(ctx, &last.voucher)
            }
            _ if !self.knows_vouchers(ctx, since, plan) => return,
            _ => {}
        }
        let can_claim = self.total.is_zero() || self.funded.signatures.is_complete();
        if !can_claim || self.is_statement_due() || !self.fix_owed(ctx, since, plan) {
            return;
        }
        let amount = self.owed().min(self.forgotten_statement().unwrap_or(Amount::MAX));
        self.bind_to(self.statement(ctx, amount));
    }

    fn count_last(&mut self, ctx: &Context, voucher: &Voucher) {
        let may_count = self.takes_vouchers() || (self.life.is_stale() && !self.has_stated());
        if may_count && voucher.total >= self.total {
            // A hub could have changed `prepaid`, to turn the payer's credit into a payment.
            let source = match ctx.sales.has_charged && self.len() > 2 {
                true => VoucherSource::Caller { prepaid: Some(voucher.prepaid) },
                false => VoucherSource::Payer,
            };
            self.adopt(ctx, voucher, source);
        }
    }

    /// As the payee, makes `owed` our cash-out. The lowest voucher that covers it goes along, since
    /// the hubs could claim all of that voucher on chain.
    fn bind_to(&mut self, owed: Owed) {
        let last = self.closing.last_voucher().map(|last| last.voucher);
        let covering = last.into_iter().chain(self.best_voucher());
        let covering = covering.filter(|voucher| voucher.total >= owed.amount);
        self.note_stated(owed.amount);
        self.closing.cash_out = Some(CashOut {
            owed: Some(owed),
            voucher: covering.min_by_key(|voucher| voucher.total),
            returned: self.total.saturating_sub(owed.amount).min(self.credit.prepaid),
            is_eviction: last.is_none(),
        });
    }

    /// The credit that `cash_out` gives back.
    pub(super) fn returned_by(&self, cash_out: &CashOut) -> Amount {
        let amount = cash_out.amount();
        if self.is_payer() {
            let paid = self.total.saturating_sub(self.voided_by(cash_out));
            return paid.saturating_sub(amount);
        }
        // A payee that sells no requests never counts a prepayment, so a hub goes by the payer.
        let last = self.closing.last_voucher().filter(|it| it.voucher.total == amount);
        let last = last.filter(|_| !self.is_payee());
        last.map_or(cash_out.returned, |it| it.returned).min(self.amount.saturating_sub(amount))
    }

    /// At the payer, the plain payments that the payee had not counted when it cashed out.
    fn voided_by(&self, cash_out: &CashOut) -> Amount {
        let uncounted = self.plain().saturating_sub(counted_plain(cash_out));
        uncounted.min(self.total.saturating_sub(cash_out.amount()))
    }

    /// At the payer, once the close is decided: the total up to which every payment has arrived.
    pub fn delivered(&self) -> Option<Amount> {
        match self.closing.cash_out.filter(|it| it.amount() == self.payout()) {
            Some(it) if self.voided_by(&it).is_zero() => Some(self.paid()),
            // The credit that went back may hide a void payment, which a request had overtaken.
            Some(it) if it.voucher.is_some_and(|voucher| voucher.total > it.amount()) => {
                Some(counted_plain(&it))
            }
            Some(it) => Some(it.amount()),
            None => (self.life.phase.has_ended() || self.agreed().is_some()).then(|| self.paid()),
        }
    }

    /// The cash-out that we offer on the left. A hub makes none before it has paid on the right,
    /// because until then its neighbour there could claim a higher voucher on chain.
    pub(super) fn offer(&self) -> Option<CashOut> {
        if self.closing.is_written_off {
            return Some(CashOut { is_eviction: true, ..CashOut::default() });
        }
        let cash_out = self.closing.cash_out?;
        let has_paid = |stage| stage == Stage::Removed(cash_out.amount());
        self.hop(Side::Right).is_none_or(|right| has_paid(right.stage())).then_some(cash_out)
    }

    /// The amount at which both parties of a hop are bound to remove its guarantee.
    pub(super) fn cashed_out(&self, side: Side) -> Option<Amount> {
        let cash_out = match side {
            Side::Left => self.offer().filter(|_| self.closing.left == OfferStage::Accepted),
            Side::Right => self.closing.cash_out,
        };
        cash_out.map(|it| it.amount())
    }

    pub(super) fn pass_cash_out_on(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        fundings: Fundings,
        since: Millis,
        plan: &mut Plan,
    ) {
        let Some(left) = self.hop(Side::Left).copied() else { return };
        if fundings.0[Side::Left as usize] != Funding::Placed || left.removal().is_some() {
            return;
        }
        if !self.closing.is_written_off && self.may_write_off(ctx, others, since, plan) {
            (self.closing.is_written_off, self.closing.left) = (true, OfferStage::Unsent);
        }
        if self.closing.left == OfferStage::Unsent && self.offer().is_some() {
            self.send_offer(ctx);
            self.closing.left = OfferStage::Sent;
        }
    }

    pub(super) fn send_offer(&self, ctx: &mut Context) {
        if let Some((hop, cash_out)) = self.hop(Side::Left).zip(self.offer()) {
            let funded = self.funded.signatures.signed(self.opening_state(1), 0..self.len());
            let (channel, cash_out) = (self.id, Box::new(cash_out));
            ctx.send(hop.peer, Message::CashOut { channel, funded, cash_out });
        }
    }

    pub(super) fn receive_acceptance(&mut self, ctx: &Context, owed: Option<Owed>) {
        if self.closing.left == OfferStage::Accepted || self.life.phase.has_ended() {
            return;
        }
        let amount = owed.map_or(Amount::ZERO, |owed| owed.amount);
        let is_offered = |this: &Self| this.offer().is_some_and(|it| it.amount() == amount);
        if let Some(owed) = owed.filter(|_| !is_offered(self)) {
            self.adopt_statement(ctx, owed);
        }
        if is_offered(self) {
            self.closing.left = OfferStage::Accepted;
        } else if amount.is_zero() && self.closing.left == OfferStage::Sent && self.me > 1 {
            // Only a hub writes a channel off. A payer that declines is trying to keep the money.
            self.closing.left = OfferStage::Declined;
        }
    }

    /// As a restored payee, keeps to a cash-out that we signed and forgot. Our neighbour is bound
    /// to it, and would accept no other.
    pub(super) fn adopt_statement(&mut self, ctx: &Context, owed: Owed) {
        let is_open =
            self.hop(Side::Left).is_some_and(|hop| !matches!(hop.stage(), Stage::Removing(_)));
        if self.is_payee()
            && self.life.is_stale()
            && is_open
            && owed.signer(self.id) == Some(ctx.me())
        {
            self.bind_to(owed);
            self.life.want_close();
        }
    }

    /// Takes the offer of the neighbour on our right, by rule 18.
    pub(super) fn receive_cash_out(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        funded: &Signed,
        cash_out: &CashOut,
    ) -> Receipt {
        let Some(right) = self.hop(Side::Right).copied() else { return Receipt::Taken };
        let Fundings([left_funding, right_funding]) = self.fundings(others);
        let mut answer = |owed| {
            ctx.outbox.push((right.peer, Message::CashOutAccepted { channel: self.id, owed }));
            Receipt::Taken
        };
        if !right_funding.stands() || right.removal().is_some() {
            return Receipt::Taken;
        }
        // A ledger in dispute takes no update, but it may yet hand the guarantee to a successor.
        if right_funding != Funding::Placed {
            return Receipt::Early(self.id);
        }
        if let Some(held) = self.closing.cash_out {
            return answer(held.owed);
        }
        if !self.funded.signatures.has(self.me) {
            return Receipt::refused("the channel was never funded here");
        }
        let amount = cash_out.amount();
        if let Some(left) = self.hop(Side::Left).filter(|_| !amount.is_zero()) {
            if self.closing.is_written_off {
                return answer(None);
            }
            // We begin no window for a ledger that is not worth leaving, so none is to be awaited.
            let is_abandoned = left_funding == Funding::Contested
                && others.ledger(left.ledger).is_some_and(|it| it.may_be_abandoned(&ctx.prices));
            let (latest, confirmed) = (self.watch.latest.window, self.watch.confirmed.window);
            let can_collect = (left_funding == Funding::Placed || is_abandoned)
                && left.removal().is_none()
                && (!latest.has_begun() || amount <= confirmed.total);
            // A restored hub may have been paid on the left already, for a removal on the right whose
            // countersignature never reached its neighbour.
            let has_collected = left.stage() == Stage::Removed(amount);
            if !(can_collect || has_collected) || ctx.blind {
                return Receipt::Early(self.id);
            }
        }
        if let Err(reason) = self.take_cash_out(ctx, Some(funded), cash_out) {
            return Receipt::Refused(reason);
        }
        ctx.send(right.peer, Message::CashOutAccepted { channel: self.id, owed: cash_out.owed });
        Receipt::Taken
    }

    /// Stores a cash-out from the right, if it holds all that we would need to claim it on chain.
    pub(super) fn take_cash_out(
        &mut self,
        ctx: &Context,
        funded: Option<&Signed>,
        cash_out: &CashOut,
    ) -> Result<(), String> {
        let voucher = cash_out.voucher.filter(|_| !cash_out.amount().is_zero());
        if let Some(owed) = cash_out.owed.filter(|owed| !owed.amount.is_zero()) {
            if let Some(funded) = funded {
                let state = self.opening_state(1);
                funded.state.must_be(&state)?;
                let (hash, all) = (state.hash(self.id), 0..self.len());
                self.funded.signatures.absorb(&self.fixed, hash, &funded.signatures, all)?;
            }
            if !self.funded.signatures.is_complete() {
                return Err("a signature on turn 1 is missing".into());
            }
            if owed.signer(self.id) != Some(self.payee()) {
                return Err("the statement is not the payee's".into());
            }
            let own = self.closing.last_voucher().filter(|_| self.is_payer()).map(|it| it.voucher);
            let covers = |it: &Voucher| {
                it.total >= owed.amount && (Some(*it) == own || self.is_claimable(it))
            };
            let voucher =
                voucher.filter(covers).ok_or("no voucher of the payer's covers the amount")?;
            // A restored payer may have forgotten the voucher.
            if self.is_payer() && voucher.total > self.total {
                self.adopt(ctx, &voucher, VoucherSource::Payer);
            }
        }
        self.closing.cash_out = Some(CashOut { voucher, ..*cash_out });
        self.life.want_close();
        Ok(())
    }
}

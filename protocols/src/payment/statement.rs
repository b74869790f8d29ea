//! Before a close, the payee states what it is owed, so that the payer's credit goes back.
//!
//! The payee's vouchers are worth their whole total on chain. It gives the credit up only by
//! a close off chain, which pays at least what it has stated.
//!
//! This module owns the statement. Once it is given, the payee takes no more vouchers.

use serde::{Deserialize, Serialize};

use super::PaymentChannel;
use crate::{
    amount::Amount,
    common::{Context, Plan, Receipt},
    ids::Address,
    message::{Billing, Owed},
    state::Millis,
    voucher::Voucher,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Statement {
    #[default]
    NotAsked,
    Asked {
        since: Millis,
    },
    /// At the payee, nothing changes the channel's total, plain payments or charges after this.
    Given {
        owed: Amount,
        /// At the payer, the statement as the payee signed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Owed>,
    },
}

impl PaymentChannel {
    /// Whether the payee has said what it is owed.
    pub fn has_stated(&self) -> bool {
        matches!(self.credit.statement, Statement::Given { .. })
    }

    /// The least that a close must pay for this node to agree to it.
    pub(super) fn owed(&self) -> Amount {
        match self.credit.statement {
            Statement::Given { owed, .. } => owed,
            _ => self.total,
        }
    }

    /// As a restored payee, the statement that it signed and forgot, if the close brings one
    /// and it covers the plain payments counted since.
    pub(super) fn forgotten_statement(&self) -> Option<Amount> {
        let by_final = self.final_state.as_ref().and_then(|it| it.owed.as_deref().copied());
        let owed = by_final.or(self.closing.last_voucher().and_then(|last| last.owed))?;
        let is_ours = self.is_payee()
            && self.life.is_stale()
            && self.plain() <= owed.amount
            && owed.signer(self.id) == Some(self.payee());
        is_ours.then_some(owed.amount)
    }

    /// As the payer, the payee's statement, to go along with the close.
    pub(super) fn signed_statement(&self) -> Option<Owed> {
        match self.credit.statement {
            Statement::Given { signed, .. } => signed,
            _ => None,
        }
    }

    pub(super) fn statement(&self, ctx: &Context, amount: Amount) -> Owed {
        Owed { amount, signature: ctx.signer.sign(Owed::hash(self.id, amount)) }
    }

    fn send_owed(&self, ctx: &mut Context, amount: Amount) {
        self.send_billing(ctx, Billing::Owed(self.statement(ctx, amount)));
    }

    fn ask_owed(&self, ctx: &mut Context) {
        self.send_billing(
            ctx,
            Billing::AskOwed { voucher: self.voucher_for(self.total, &ctx.signer) },
        );
    }

    /// Sends `peer` what it may have acknowledged and then lost in a restore.
    pub fn repeat_requests(&self, ctx: &mut Context, peer: Address) {
        if let Some(side) = self.side_at(peer) {
            self.repeat_closing(ctx, side);
        }
        if self.awaits_statement() && peer == self.payee() {
            self.ask_owed(ctx);
        }
    }

    /// As the payer, whether it knows what the close is to pay. A payee that cannot be
    /// reached is paid the whole total after half the timeout, since a dispute would pay it that too.
    pub(super) fn knows_owed(&mut self, ctx: &mut Context, plan: &mut Plan) -> bool {
        if self.credit.prepaid.is_zero() || self.is_go_nitro() || self.has_stated() {
            return true;
        }
        if self.credit.statement == Statement::NotAsked {
            self.credit.statement = Statement::Asked { since: ctx.now };
            self.ask_owed(ctx);
        }
        let since = self.life.closing_since.unwrap_or(ctx.now).max(ctx.awake_since);
        plan.is_due(ctx, since.saturating_add(ctx.timeout / 2))
    }

    pub(super) fn awaits_statement(&self) -> bool {
        let is_asked = matches!(self.credit.statement, Statement::Asked { .. });
        self.is_payer() && is_asked && !self.has_named_amount()
    }

    /// As the payer, whether it has said what the close pays, or has accepted the payee's figure.
    pub(super) fn has_named_amount(&self) -> bool {
        self.final_state.is_some() || self.closing.request.is_some() || self.closing.is_bound()
    }

    /// Makes a restored payer ask for the statement again: it may have lost the answer, and may
    /// learn of a higher total.
    pub(super) fn forget_statement(&mut self) {
        if self.is_payer() && !self.has_named_amount() {
            self.credit.statement = Statement::NotAsked;
        }
    }

    /// Takes the payee's statement, or None if it refused to give one. Whatever it says, we pay at
    /// least our plain payments and at most our total.
    pub(super) fn receive_owed(&mut self, signed: Option<Owed>) {
        if self.awaits_statement() {
            let owed = signed.map_or(self.total, |it| it.amount).max(self.plain()).min(self.total);
            self.credit.statement = Statement::Given { owed, signed };
        }
    }

    pub(super) fn receive_ask_owed(&mut self, ctx: &mut Context, voucher: &Voucher) -> Receipt {
        if let Statement::Given { owed, .. } = self.credit.statement {
            if !self.has_signed_final() {
                self.send_owed(ctx, owed);
            }
            return Receipt::Taken;
        }
        if self.life.is_opening() {
            return Receipt::Early(self.id);
        }
        if !self.takes_vouchers() || voucher.channel != self.id {
            return Receipt::refused("the channel is not open at its payee");
        }
        // A node that sells no requests keeps all that it counts. So it does not count a voucher
        // that adds only prepayments, and the payer gets those back.
        let adds_plain =
            self.as_plain(voucher.total.saturating_sub(voucher.prepaid)) > self.plain();
        if ctx.sales.has_charged || adds_plain {
            match self.receive_voucher(ctx, voucher) {
                Receipt::Taken => {}
                other => return other,
            }
        }
        if self.credit.statement == Statement::NotAsked {
            self.credit.statement = Statement::Asked { since: ctx.now };
        }
        self.life.want_close();
        Receipt::Taken
    }

    /// As the payee, whether the payer has asked for the statement and has no answer yet.
    pub(super) fn is_statement_due(&self) -> bool {
        self.is_payee() && matches!(self.credit.statement, Statement::Asked { .. })
    }

    /// As the payee, answers the payer's question.
    pub(super) fn state_owed(&mut self, ctx: &mut Context, plan: &mut Plan) {
        if let Statement::Asked { since } = self.credit.statement
            && self.is_payee()
            && !self.has_signed_final()
            && self.fix_owed(ctx, since, plan)
        {
            self.closing.stated_at = self.window.map(|_| ctx.now);
            self.send_owed(ctx, self.owed());
        }
    }

    /// As the payee, fixes what it is owed, once the requests under way have their final cost or
    /// have had time to since `since`. Says whether that is done.
    pub(super) fn fix_owed(&mut self, ctx: &Context, since: Millis, plan: &mut Plan) -> bool {
        if self.has_stated() {
            return true;
        }
        let patience = (ctx.grace() / 2).min(ctx.timeout / 4);
        let waits_from = if ctx.sales.held.contains_key(&self.id) {
            Some(since.max(ctx.awake_since))
        } else {
            self.credit.has_held.then_some(ctx.awake_since)
        };
        if waits_from.is_some_and(|from| !plan.is_due(ctx, from.saturating_add(patience))) {
            return false;
        }
        // A restored payee may have charged requests that it no longer knows of.
        let knows_charges = !self.life.is_stale() && self.lacks_total_from().is_none();
        let returns_credit = ctx.sales.has_charged && knows_charges;
        let credit = if returns_credit { self.unspent() } else { Amount::ZERO };
        self.note_stated(self.total.saturating_sub(credit));
        true
    }

    pub(super) fn note_stated(&mut self, owed: Amount) {
        self.credit.statement = Statement::Given { owed, signed: None };
    }
}

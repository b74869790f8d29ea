//! Owns the part of a channel's total that was paid for requests, and how much of it they have
//! spent. It exchanges `Billing` messages with the other end, and signs nothing.
//!
//! Money is either a plain payment, which the payee keeps, or prepaid for requests. What is prepaid
//! and unspent is the payer's credit. The payer's word can turn credit into a plain payment, and
//! nothing turns a plain payment into credit, because a shop may have delivered for it.

use serde::{Deserialize, Serialize};

use super::{PaymentChannel, statement::Statement};
use crate::{
    amount::Amount,
    common::{Context, Plan, Receipt},
    message::{Billing, Message},
    state::Millis,
};

/// A channel's credit. The payee's figures decide. The payer keeps its own, to know how much to
/// prepay.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Credit {
    /// The part of the channel's total that was paid for requests.
    pub(super) prepaid: Amount,
    /// The total of a channel from store format 2, which did not tell plain payments from credit.
    /// Requests may spend it, and do so first, but it counts as plain and never goes back.
    carried_over: Amount,
    /// What requests have cost, at most `prepaid` and `carried_over` together.
    spent: Amount,
    /// At the payee, what it counted as prepaid from vouchers without a signed request. The payer's
    /// node counts those as plain payments, so this is subtracted from the payer's count of them.
    pub(super) unrequested: Amount,
    /// At the payee, what it took as prepaid and saw no request for. It may be a plain payment
    /// whose own voucher has yet to arrive.
    pub(super) unexplained: Amount,
    /// The channel's total when the first prepayment was counted.
    pub(super) prepaid_since: Amount,
    /// At the payee, how much of the plain payments has been claimed by references.
    referenced: Amount,
    /// At the payer, how often its count has changed. An answer about an earlier count is ignored.
    revision: u64,
    /// At the payer, when its count last changed, unless it has asked the payee since.
    changed_at: Option<Millis>,
    /// The payer awaits an answer to [`Billing::AskSpent`].
    is_asking: bool,
    /// The payee has held a charge open, and so may have forgotten one at a restart.
    pub(super) has_held: bool,
    pub(super) statement: Statement,
}

impl Credit {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }
}

impl PaymentChannel {
    /// The part of [`PaymentChannel::paid`] that was paid for requests. The rest never falls.
    pub fn prepaid(&self) -> Amount {
        // A window can end between what the payee is owed and its total, which gives credit back.
        let plain = if self.is_payee() { self.plain() } else { Amount::ZERO };
        self.credit.prepaid.min(self.paid().saturating_sub(plain))
    }

    /// What requests may still spend.
    pub fn credit(&self) -> Amount {
        let credit = self.most_credit().saturating_sub(self.credit.spent);
        if self.life.phase.has_ended() { Amount::ZERO } else { credit }
    }

    /// The credit if no request had spent any.
    pub fn most_credit(&self) -> Amount {
        self.credit.prepaid.saturating_add(self.credit.carried_over)
    }

    /// The credit that a close gives back.
    pub(super) fn unspent(&self) -> Amount {
        self.credit().min(self.credit.prepaid)
    }

    /// The part of the vouchers' total that was not paid for requests.
    pub(super) fn plain(&self) -> Amount {
        self.total.saturating_sub(self.credit.prepaid)
    }

    /// How much credit must be converted for the plain payments to reach `plain`.
    pub(super) fn lacks_plain(&self, plain: Amount) -> Amount {
        plain.saturating_sub(self.plain()).min(self.unspent())
    }

    pub(super) fn raise_plain(&mut self, plain: Amount) {
        let converted = self.lacks_plain(plain);
        self.credit.prepaid = self.credit.prepaid.saturating_sub(converted);
        self.credit.unexplained = self.credit.unexplained.saturating_sub(converted);
    }

    /// Converts the payer's count of its plain payments into ours.
    pub(super) fn as_plain(&self, payers_count: Amount) -> Amount {
        payers_count.saturating_sub(self.credit.unrequested)
    }

    /// As the payer, marks what it has just issued as prepaid for requests.
    pub fn prepay(&mut self, issued: Amount) {
        self.credit.prepaid = self.credit.prepaid.saturating_add(issued).min(self.total);
    }

    /// Sets the credit, as far as what is prepaid allows. A payer then checks it with the payee.
    pub fn set_credit(&mut self, ctx: &Context, credit: Amount) {
        if self.life.phase.has_ended() {
            return;
        }
        self.credit.spent = self.most_credit().saturating_sub(credit);
        if self.is_payer() {
            self.credit.revision = self.credit.revision.wrapping_add(1);
            self.credit.changed_at = Some(ctx.now);
        } else {
            self.used_at = Some(ctx.now);
        }
    }

    /// Counts as spent whatever credit there is above `credit`.
    pub(super) fn lower_credit(&mut self, credit: Amount) {
        self.credit.spent = self.credit.spent.max(self.most_credit().saturating_sub(credit));
    }

    /// As the payee, notes that a caller will say later what a request finally cost.
    pub fn note_hold(&mut self) {
        self.credit.has_held = true;
    }

    /// As the payee, assigns `amount` of the plain payments to a reference. Otherwise gives what is
    /// unclaimed: the amount is only the payer's word, and the same money must not pay twice.
    pub fn claim_for_reference(&mut self, amount: Amount) -> Result<(), Amount> {
        let plain = self.paid().saturating_sub(self.prepaid());
        let Credit { referenced, carried_over, spent, .. } = self.credit;
        let new = plain.saturating_sub(carried_over).saturating_sub(referenced);
        let unclaimed = new.saturating_add(carried_over.saturating_sub(spent));
        if amount.is_zero() || amount > unclaimed {
            return Err(unclaimed);
        }
        self.credit.referenced = referenced.saturating_add(amount.min(new));
        self.credit.spent = spent.saturating_add(amount.saturating_sub(new));
        Ok(())
    }

    /// Migrates a record of store format 2, which did not tell plain payments from credit and had
    /// one count of what requests and references had `spent`. On a node that has never bought or
    /// sold a request, none of the money was meant as credit.
    pub fn adopt_format_2(&mut self, spent: Amount, has_had_requests: bool) {
        if has_had_requests {
            (self.credit.carried_over, self.credit.spent) = (self.total, spent.min(self.total));
        } else if self.is_payee() {
            self.credit.referenced = spent;
        }
    }

    /// As the payer, asks the payee what has been spent, once our count has not changed for a
    /// moment and our requests have most likely arrived. This finds refunds that a killed client
    /// never reported.
    pub(super) fn check_credit(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let may_ask = !self.is_go_nitro() && !self.life.is_ending() && !self.credit.is_asking;
        if let Some(changed_at) = self.credit.changed_at.filter(|_| may_ask)
            && plan.is_due(ctx, changed_at.saturating_add(ctx.grace() / 4))
        {
            (self.credit.changed_at, self.credit.is_asking) = (None, true);
            self.send_billing(
                ctx,
                Billing::AskSpent { revision: self.credit.revision, plain: self.plain() },
            );
        }
    }

    /// Sends a message to the other end of the channel.
    pub fn send_billing(&self, ctx: &mut Context, body: Billing) {
        if let Some(peer) = self.far_end().filter(|_| !self.is_go_nitro()) {
            ctx.send(peer, Message::Billing { channel: self.id, body });
        }
    }

    /// Takes a billing message from the other end. The engine keeps the cost of each request, so it
    /// handles `AskCost` and `Cost` afterwards.
    pub(super) fn receive_billing(&mut self, ctx: &mut Context, body: &Billing) -> Receipt {
        match (body, self.is_payer()) {
            (Billing::AskSpent { .. } | Billing::AskCost { .. }, false) if self.life.is_stale() => {
                return Receipt::refused("the payee was restored, and may have lost charges");
            }
            (Billing::AskSpent { .. } | Billing::AskOwed { .. }, false)
                if self.awaits_total_from().is_some() && !self.is_total_fixed() =>
            {
                return Receipt::Early(self.id);
            }
            (&Billing::AskSpent { revision, plain }, false) => {
                let uncounted = self.as_plain(plain).saturating_sub(self.plain());
                let amount = self.total.saturating_sub(self.credit()).saturating_add(uncounted);
                self.send_billing(ctx, Billing::Spent { revision, amount });
            }
            (&Billing::Spent { revision, amount }, true) => {
                self.credit.is_asking = false;
                if revision == self.credit.revision && !self.life.is_ending() {
                    let credit = self.total.saturating_sub(amount);
                    self.credit.spent = self.most_credit().saturating_sub(credit);
                }
            }
            (Billing::AskOwed { voucher }, false) => return self.receive_ask_owed(ctx, voucher),
            (&Billing::Owed(owed), true) => self.receive_owed(Some(owed)),
            (Billing::AskCost { .. }, false) | (Billing::Cost { .. }, true) => {}
            _ => return Receipt::refused("that end of a channel sends no such message"),
        }
        Receipt::Taken
    }

    /// The payee has refused one of our questions.
    pub fn billing_refused(&mut self, body: &Billing) {
        match body {
            Billing::AskSpent { .. } => self.credit.is_asking = false,
            Billing::AskOwed { .. } => self.receive_owed(None),
            _ => {}
        }
    }
}

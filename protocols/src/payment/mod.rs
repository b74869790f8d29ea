//! A payment channel: a path from payer to payee, funded by a guarantee on each hop.
//!
//! [`PaymentChannel`] owns its signed states and vouchers, and each submodule runs one of its
//! protocols. In its ledgers it may reserve and release capacity, and start a dispute.

mod briefing;
mod cash_out;
mod claims;
mod closing;
mod credit;
mod defence;
mod defund;
mod escalation;
mod eviction;
mod fees;
mod fund;
mod go_nitro;
mod guarantees;
mod hop;
mod recovery;
mod relay;
mod statement;
mod stored;
#[cfg(test)]
mod tests;
mod unwind;
mod vouchers;
mod write_off;

use closing::Closing;
use credit::Credit;
use fees::Fees;
pub use fund::Offer;
use guarantees::Fundings;
use hop::{Hop, Side};
use recovery::Restored;
use relay::Relay;
use serde::{Deserialize, Serialize};
pub use vouchers::{Counted, VoucherError, VoucherSource};

use crate::{
    amount::Amount,
    common::{Context, Lifecycle, Phase, Plan, Receipt, Watch},
    ids::{Address, ChannelId, Signature},
    ledger::{Funding, Related},
    message::{Message, Owed, Signed},
    outcome::Outcome,
    state::{FixedPart, Millis, VariablePart, window_data},
    voucher::Voucher,
};

/// Participant 0 is the payer and the last is the payee. Left is toward the payer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct PaymentChannel {
    pub(crate) id: ChannelId,
    pub(crate) fixed: FixedPart,
    pub(crate) me: usize,
    pub(crate) asset: Address,
    pub(crate) amount: Amount,
    /// The length of its claim window in seconds. None under the first app and in go-nitro's
    /// dialect, where a channel closes by a final state instead of a cash-out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    window: Option<u64>,
    pub(crate) life: Lifecycle,
    /// The hop to our left, then the one to our right.
    hops: [Option<Hop>; 2],
    #[serde(default, skip_serializing_if = "Fees::is_free")]
    fees: Fees,
    /// Turn 0.
    pub(crate) proposed: Relay,
    /// Turn 1.
    pub(crate) funded: Relay,
    /// Turn 2, once the payer has signed one.
    #[serde(rename = "finale")]
    pub(crate) final_state: Option<FinalState>,
    #[serde(default, skip_serializing_if = "Closing::is_unused")]
    closing: Closing,
    /// At the payee, when it last counted a voucher, or charged or refunded a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    used_at: Option<Millis>,
    /// The evicted channel that this one replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaces: Option<ChannelId>,
    /// At a hub, the channel that has replaced this one without a fee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced_by: Option<ChannelId>,
    /// The highest total that the payer has issued, or that the payee has counted.
    total: Amount,
    /// At the payee, the payer's signature on that total.
    voucher: Option<Signature>,
    #[serde(default, skip_serializing_if = "Credit::is_unused")]
    credit: Credit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restored: Option<Restored>,
    /// A voucher is due. The crank that follows in the same batch signs and sends it.
    #[serde(skip)]
    voucher_due: bool,
    close_request_sent: bool,
    /// No timeout takes the channel to the chain, because a limited token or a withdrawal would
    /// cause the gas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    defers_dispute: bool,
    /// We have signed a removal at zero, and so will never sign a final state.
    unwinding: bool,
    #[serde(default, skip_serializing_if = "Watch::is_untouched")]
    pub(crate) watch: Watch,
    /// A voucher that was shown on chain, with the payee's signature on its redemption.
    pub(crate) redemption: Option<(Voucher, Signature)>,
    /// When we saw the finalised outcome confirmed.
    pub(crate) finalized_at: Option<Millis>,
    /// The ledgers that it was last reported with, if a guarantee has moved since it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ledgers_at_end: Option<Vec<ChannelId>>,
    /// What had been paid when the channel ended.
    #[serde(rename = "settled")]
    paid_at_end: Option<Amount>,
}

/// A payment channel's final state, with its signatures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FinalState {
    pub(crate) paid: Amount,
    pub(crate) relay: Relay,
    /// At a hub, the credit that goes back to the payer, as its neighbour reports it.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    returned: Amount,
    /// The payee's statement, on its way back to the payee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owed: Option<Box<Owed>>,
    /// Signatures came during a dispute, perhaps too late for the chain to take them.
    #[serde(default)]
    came_late: bool,
}

impl FinalState {
    fn new(paid: Amount, participants: usize) -> Self {
        Self {
            paid,
            relay: Relay::new(participants),
            returned: Amount::ZERO,
            owed: None,
            came_late: false,
        }
    }

    /// A final state that another participant has shown, without its signatures.
    fn like(signed: &Signed, paid: Amount, participants: usize) -> Self {
        let (returned, owed) = (signed.returned, signed.owed.clone());
        Self { returned, owed, ..Self::new(paid, participants) }
    }
}

impl PaymentChannel {
    pub fn amount(&self) -> Amount {
        self.amount
    }

    pub fn window(&self) -> Option<u64> {
        self.window
    }

    pub fn life(&self) -> &Lifecycle {
        &self.life
    }

    pub fn payer(&self) -> Address {
        self.fixed.participants[0]
    }

    pub fn payee(&self) -> Address {
        self.fixed.participants[self.len() - 1]
    }

    pub fn intermediaries(&self) -> &[Address] {
        &self.fixed.participants[1..self.len() - 1]
    }

    pub fn is_payer(&self) -> bool {
        self.me == 0
    }

    pub fn is_payee(&self) -> bool {
        self.me + 1 == self.len()
    }

    /// Our ledgers that fund the channel, the payer's side first.
    pub fn ledgers(&self) -> impl Iterator<Item = ChannelId> {
        self.hops.iter().flatten().map(|hop| hop.ledger).filter(|id| *id != ChannelId::ZERO)
    }

    /// The ledgers to report, which do not change once the channel has ended.
    pub fn reported_ledgers(&self) -> Vec<ChannelId> {
        self.ledgers_at_end.clone().unwrap_or_else(|| self.ledgers().collect())
    }

    /// All that the payer has paid in, with any credit that the close gives back.
    pub fn paid(&self) -> Amount {
        self.payout().saturating_add(self.returned())
    }

    /// The credit that goes back to the payer. A hub knows only once the channel has ended.
    pub fn returned(&self) -> Amount {
        let payout = self.payout();
        let is_known = self.far_end().is_some() || self.paid_at_end.is_some();
        if let Some(cash_out) = self.closing.cash_out.filter(|it| is_known && it.amount() == payout)
        {
            return self.returned_by(&cash_out);
        }
        let is_by_final = is_known && self.final_state.as_ref().is_some_and(|it| it.paid == payout);
        if is_by_final && self.has_signed_final() { self.returned_by_final() } else { Amount::ZERO }
    }

    fn returned_by_final(&self) -> Amount {
        let Some(final_state) = &self.final_state else { return Amount::ZERO };
        match self.far_end() {
            Some(_) => self.total.saturating_sub(final_state.paid),
            None => final_state.returned.min(self.amount.saturating_sub(final_state.paid)),
        }
    }

    /// Adds the returned credit and the payee's statement to a final state that is about to be
    /// sent.
    fn with_final_details(&self, signed: Signed) -> Signed {
        let Some(final_state) = self.final_state.as_ref().filter(|_| signed.state.is_final) else {
            return signed;
        };
        Signed { returned: self.returned_by_final(), owed: final_state.owed.clone(), ..signed }
    }

    /// What the payee gets: by the removed guarantee, the chain, the agreed close or the vouchers,
    /// in that order. Vouchers come last because a close can arrive before the last of them.
    pub fn payout(&self) -> Amount {
        // Only the payer can trust a final state that lacks signatures. A hub sees no voucher to
        // check it by, and the payee may still refuse it.
        let is_resolved = |final_state: &&FinalState| {
            let set = &final_state.relay.signatures;
            if self.is_payer() { set.has(0) } else { set.is_complete() && !final_state.came_late }
        };
        let final_state = self.final_state.as_ref().filter(is_resolved).map(|it| it.paid);
        // A hub that is unwinding may yet remove its guarantee at zero, whatever the chain says.
        let on_chain = self.paid_on_chain().filter(|_| self.is_payer() || !self.unwinding);
        let cash_out = self.closing.cash_out.map(|it| it.amount());
        self.paid_at_end.or(on_chain).or(final_state).or(cash_out).unwrap_or(self.total)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let final_state = self.final_state.as_ref();
        let mut relays =
            [&self.proposed, &self.funded].into_iter().chain(final_state.map(|f| &f.relay));
        self.len() >= 2
            && relays.all(|relay| relay.signatures.len() == self.len())
            && self.hop(Side::Left).is_none() == self.is_payer()
            && self.hop(Side::Right).is_none() == self.is_payee()
    }

    fn len(&self) -> usize {
        self.fixed.participants.len()
    }

    pub(crate) fn outcome(&self, paid: Amount) -> Outcome {
        let kept = self.amount.saturating_sub(paid);
        let outcome = Outcome::payment(self.asset, (self.payer(), kept), (self.payee(), paid));
        if self.is_go_nitro() { outcome.with_plain_allocations() } else { outcome }
    }

    pub(crate) fn opening_state(&self, turn: u64) -> VariablePart {
        let app_data = self.window.map(window_data).unwrap_or_default();
        VariablePart { app_data, ..VariablePart::new(self.outcome(Amount::ZERO), turn, false) }
    }

    pub(crate) fn closing_state(&self, paid: Amount) -> VariablePart {
        VariablePart::new(self.outcome(paid), 2, true)
    }

    pub(crate) fn receive(
        &mut self,
        ctx: &mut Context,
        others: &dyn Related,
        sender: usize,
        message: &Message,
    ) -> Receipt {
        if self.is_go_nitro() {
            return self.receive_broadcast(ctx, sender, message);
        }
        let side = [(sender + 1 == self.me, Side::Left), (sender == self.me + 1, Side::Right)];
        let side = side.into_iter().find_map(|(is_neighbour, side)| is_neighbour.then_some(side));
        let end_to_end = sender == 0 && self.is_payee();
        let is_far_end = self.far_end() == Some(self.fixed.participants[sender]);
        let has_window = self.window.is_some();
        match (message, side) {
            (Message::Billing { body, .. }, _) if is_far_end => self.receive_billing(ctx, body),
            (Message::Voucher(voucher), _) if end_to_end => self.receive_voucher(ctx, voucher),
            (Message::Referenced { voucher, .. }, _) if end_to_end => {
                self.receive_referenced(ctx, voucher)
            }
            (Message::Signatures { state, .. }, Some(side)) if state.state.is_final => {
                self.receive_final(side, state).into()
            }
            (Message::Signatures { state, .. }, Some(side)) => {
                self.receive_opening(side, state).into()
            }
            (Message::Signatures { state, .. }, None) if end_to_end => {
                self.receive_opening(Side::Left, state).into()
            }
            (Message::Priced { state, fee, .. }, Some(Side::Right)) if state.state.turn == 0 => {
                self.receive_price(ctx, state, *fee).into()
            }
            (Message::Cleared { .. }, Some(Side::Left)) => {
                self.fees.note_cleared();
                Receipt::Taken
            }
            (Message::CloseRequest { .. }, Some(Side::Right)) => {
                self.life.want_close();
                Receipt::Taken
            }
            (Message::Close { last, .. }, Some(Side::Left)) if has_window => {
                self.receive_close(ctx, last.as_deref());
                Receipt::Taken
            }
            (Message::CashOut { funded, cash_out, .. }, Some(Side::Right)) if has_window => {
                self.receive_cash_out(ctx, others, funded, cash_out)
            }
            (Message::CashOutAccepted { owed, .. }, Some(Side::Left)) if has_window => {
                self.receive_acceptance(ctx, *owed);
                Receipt::Taken
            }
            (Message::Abort { reason, released, .. }, Some(side)) => {
                self.receive_abort(ctx, side, reason, *released);
                Receipt::Taken
            }
            _ => Receipt::refused("that participant sends no such message on a payment channel"),
        }
    }

    pub(crate) fn crank(&mut self, ctx: &mut Context, others: &mut dyn Related) -> Plan {
        let mut plan = Plan::default();
        self.watch.advance(ctx.times);
        self.follow_successors(others);
        if let Some(plan) = self.recover(ctx, others) {
            return plan;
        }
        let fundings = self.follow_ledgers(ctx, others);
        let was_opening = self.life.is_opening();
        self.advance_fees(ctx, others, fundings);
        self.fund(ctx, fundings, &mut plan);
        // A voucher that came early is counted between this crank and the next.
        if was_opening {
            self.spend_free_replacement(ctx, others);
            if self.life.aborted.is_none() {
                return plan;
            }
        }
        self.ask_for_total(ctx, &mut plan);
        self.send_voucher(ctx);
        self.check_credit(ctx, &mut plan);
        self.state_owed(ctx, &mut plan);
        let fundings = self.unwind(ctx, others, fundings);
        self.close(ctx, others, fundings, &mut plan);
        self.defend(ctx, others, fundings, &mut plan);
        if fundings.any_stands() || self.may_end(ctx, &mut plan) {
            let had_ended = self.life.phase.has_ended();
            self.advance(fundings);
            if !had_ended && self.life.phase.has_ended() {
                self.note_free_replacement(ctx, others);
            }
        } else {
            self.life.advance(None);
        }

        let mut hops = self.hops_with(fundings);
        plan.dormant = self.life.phase.has_ended()
            && plan.call.is_none()
            && hops.all(|(_, funding)| funding == Funding::Gone);
        if self.life.phase != Phase::Open {
            ctx.woken.extend(self.ledgers());
        }
        plan
    }

    fn advance(&mut self, fundings: Fundings) {
        if fundings.any_stands() {
            return self.life.advance(None);
        }
        // The amount that moved in our own ledger is what was paid, whatever the vouchers say.
        let paid = self.hops.iter().flatten().next().map(|hop| hop.paid(self.paid_on_chain()));
        let paid = *self.paid_at_end.get_or_insert(paid.unwrap_or_default());
        let is_agreed = self.agreed().is_some() || self.closing.cash_out.is_some();
        let was_used = self.life.has_opened() || is_agreed || !paid.is_zero();
        self.life.advance(Some(if was_used { Phase::Complete } else { Phase::Failed }));
    }
}

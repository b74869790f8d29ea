//! Settles a payment channel on chain through its app's claim window: begin, claim, and then show
//! the adjudicator the result if a disputed ledger needs it. It only plans calls.

use super::{Fundings, PaymentChannel, Side};
use crate::{
    adjudicator::{Call, SignedPart, Support},
    amount::Amount,
    common::{Context, Insistence, Plan, Question, Waiting, challenge},
    gas,
    ledger::{Funding, Related},
    state::{VariablePart, begin_hash},
    voucher::Voucher,
};

const SETTLEMENT_TURN: u64 = 2;

impl PaymentChannel {
    /// The one state that the app supports after a window with this total.
    pub(super) fn settlement(&self, total: Amount) -> VariablePart {
        VariablePart::new(self.outcome(total), SETTLEMENT_TURN, false)
    }

    /// Whether the chain is to decide the channel. One whose window has not begun is still closed by
    /// agreement if the window is not worth beginning, or if we were restored and may not begin it.
    pub(super) fn is_left_to_chain(
        &self,
        ctx: &Context,
        others: &dyn Related,
        fundings: Fundings,
    ) -> bool {
        let may_begin = !self.life.is_stale() || self.life.is_forced();
        !self.is_negotiable()
            && (self.window.is_none()
                || self.watch.latest.window.has_begun()
                || (may_begin && self.is_worth_beginning(ctx, others, fundings)))
    }

    /// Whether the chain is needed for a ledger that we are leaving, or for our own stake.
    pub(super) fn is_worth_beginning(
        &self,
        ctx: &Context,
        others: &dyn Related,
        fundings: Fundings,
    ) -> bool {
        self.life.spends_gas()
            || self.must_finalize(others, fundings)
            || !ctx.prices.is_dust(self.asset, self.stake(fundings), gas::BEGIN_AND_CLAIM)
    }

    /// Whether a ledger that we are leaving on chain pays out only once this channel has finalised.
    fn must_finalize(&self, others: &dyn Related, fundings: Fundings) -> bool {
        self.hops_with(fundings).any(|(hop, funding)| {
            funding == Funding::Contested
                && others.ledger(hop.ledger).is_some_and(|it| it.is_being_left())
        })
    }

    /// What we are owed on the left, and the voucher that collects it.
    fn own_claim(&self, fundings: Fundings) -> Option<(Amount, Voucher)> {
        if !fundings.0[Side::Left as usize].stands() || !self.funded.signatures.is_complete() {
            return None;
        }
        let voucher = self.closing.cash_out.and_then(|it| it.voucher).or(self.best_voucher())?;
        let owed = self.closing.cash_out.map_or(self.owed(), |it| it.amount());
        Some((owed, Voucher { prepaid: Amount::ZERO, ..voucher })).filter(|_| !owed.is_zero())
    }

    pub(super) fn settle_by_window(
        &mut self,
        ctx: &Context,
        others: &dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        let (window, times) = (self.watch.latest.window, ctx.times.unwrap_or_default());
        let claim = self.own_claim(fundings);
        if !window.has_begun() {
            if self.is_worth_beginning(ctx, others, fundings) {
                self.life.is_worth_gas = true;
                self.want_claim(ctx, true, claim.map(|(_, voucher)| voucher), plan);
            }
        } else if !window.has_ended(times.latest) {
            plan.waiting = Some(Waiting::ChallengePeriod);
            let Some((owed, voucher)) = claim.filter(|(owed, _)| window.total < *owed) else {
                return;
            };
            let gain = owed.saturating_sub(window.total);
            if self.life.spends_gas() || !ctx.prices.is_dust(self.asset, gain, gas::CLAIM) {
                // A reorganisation may undo the window, and then we would have to begin it too.
                self.life.is_worth_gas |=
                    !ctx.prices.is_dust(self.asset, gain, gas::BEGIN_AND_CLAIM);
                self.want_claim(ctx, false, Some(voucher), plan);
                // The chain client spends no more on a claim than this.
                let is_weighed =
                    self.life.insistence != Insistence::Forced && !ctx.prices.claims_dust;
                plan.worth = ctx.prices.in_wei(self.asset, gain).filter(|_| is_weighed);
            } else {
                plan.look_again(ctx);
            }
        } else {
            plan.waiting = Some(Waiting::Confirmations);
            // The total counts only from a reading that was made after the window had ended.
            if window.has_ended(times.confirmed) && !self.watch.has_final_total {
                plan.question = Some(Question::Reading);
            }
            if self.watch.latest.status.finalizes_at == 0 && self.must_finalize(others, fundings) {
                let candidate =
                    SignedPart { state: self.settlement(window.total), signatures: Vec::new() };
                plan.want(challenge(ctx, &self.fixed, Support { proof: Vec::new(), candidate }), 0);
            }
        }
    }

    fn want_claim(&self, ctx: &Context, begins: bool, voucher: Option<Voucher>, plan: &mut Plan) {
        let funded = self.funded.signatures.unanimous(self.opening_state(1));
        let Some(opening) =
            funded.or_else(|| self.proposed.signatures.unanimous(self.opening_state(0)))
        else {
            return plan.waiting = Some(Waiting::Evidence);
        };
        let begin = begins.then(|| ctx.signer.sign(begin_hash(self.id)));
        let call = Call::Claim { fixed: self.fixed.clone(), opening, begin, voucher };
        plan.want(call, self.watch.latest.window.ends_at);
    }
}

//! Defends a payment channel on chain. It owns the channel's chain readings and sends no message.
//! A channel with a claim window is settled in `claims`. One under the first app is settled here:
//! conclude, redeem or challenge, and then go by the outcome that finalises.

use super::{Fundings, PaymentChannel};
use crate::{
    adjudicator::{BlockTimes, Call, Report, SignedPart, Status, Support, Window},
    amount::Amount,
    common::{CHALLENGED, Context, Plan, SignatureSet, Waiting, challenge, shown_states},
    ledger::Related,
    state::VariablePart,
    voucher::Voucher,
};

const REDEMPTION_TURN: u64 = 2;

impl PaymentChannel {
    pub(crate) fn observe(&mut self, ctx: &Context, report: &Report) {
        // Even a checkpoint counts, since it can stand in the way of a redemption.
        if report.latest.window.has_begun() {
            self.life.dispute(ctx, "its claim window was begun on chain");
        } else if report.challenged || report.latest.status != Status::default() {
            self.life.dispute(ctx, CHALLENGED);
        }
        for support in shown_states(report) {
            self.adopt_shown(support);
        }
        let final_state =
            self.final_state.as_ref().map(|final_state| self.closing_state(final_state.paid));
        let signed = [0, 1].map(|turn| self.opening_state(turn)).into_iter().chain(final_state);
        let windows = [report.latest.window, report.confirmed.window].into_iter();
        let settled = windows.filter(Window::has_begun).map(|it| self.settlement(it.total));
        self.watch.observe(report, signed.chain(settled).collect());
        let has_ended = |times: BlockTimes| report.confirmed.window.has_ended(times.confirmed);
        self.watch.has_final_total |= !report.is_latest_only
            && report.latest.window == report.confirmed.window
            && ctx.times.is_some_and(has_ended);
        self.watch.advance(ctx.times);
    }

    /// Keeps the signatures and the redemption that the chain has shown. After a checkpoint, only a
    /// state at least as new can finalise the channel, and without one its ledgers stay frozen.
    fn adopt_shown(&mut self, support: &Support) {
        for SignedPart { state, signatures } in support.proof.iter().chain([&support.candidate]) {
            if *state == self.opening_state(1) {
                self.funded.signatures.adopt(&self.fixed, state.hash(self.id), signatures);
            }
        }
        let SignedPart { state, signatures } = &support.candidate;
        let Some(voucher) = Voucher::from_app_data(self.id, &state.app_data) else { return };
        if self.redemption.is_none()
            && self.window.is_none()
            && voucher.total <= self.amount
            && *state == self.redemption_state(&voucher)
            && voucher.signer() == Some(self.payer())
        {
            let mut set = SignatureSet::new(self.fixed.participants.len());
            set.adopt(&self.fixed, state.hash(self.id), signatures);
            let payee = set.len() - 1;
            let signature = set.signed(state.clone(), payee..payee + 1).signatures.pop();
            self.redemption = signature.map(|(_, signature)| (voucher, signature));
        }
    }

    fn redemption_state(&self, voucher: &Voucher) -> VariablePart {
        let state = VariablePart::new(self.outcome(voucher.total), REDEMPTION_TURN, false);
        VariablePart { app_data: voucher.app_data(), ..state }
    }

    /// What the payee gets by the chain, once that can no longer change.
    pub(crate) fn paid_on_chain(&self) -> Option<Amount> {
        if self.watch.has_final_total {
            return Some(self.watch.confirmed.window.total.min(self.amount));
        }
        let recorded = self.watch.confirmed.final_record()?;
        Some(recorded.outcome.allocations().get(1)?.amount.min(self.amount))
    }

    pub(super) fn defend(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        if self.life.disputed.is_none() || !self.is_enforceable() {
            return;
        }
        if fundings.any_stands() {
            // The price of gas comes with the first reading of the chain.
            if ctx.times.is_none() && !self.life.spends_gas() {
                return plan.waiting = Some(Waiting::Chain);
            }
            plan.worth = ctx.prices.in_wei(self.asset, self.stake(fundings));
            if self.window.is_some() {
                self.settle_by_window(ctx, others, fundings, plan);
            } else if self.is_worth_beginning(ctx, others, fundings) {
                self.life.is_worth_gas = true;
                self.finalize(ctx, plan);
            } else if self.agreed().is_some() {
                // A hub may have paid on one hop by the final state, whatever its stake is now.
                self.finalize(ctx, plan);
            } else if let Some((hop, _)) = self.hops_with(fundings).find(|(_, it)| it.stands()) {
                plan.waiting = Some(Waiting::NotWorthGas { from: hop.peer });
                plan.look_again(ctx);
            }
            return self.leave_ledgers(ctx, others, fundings, plan);
        }
        // An old state of a ledger still names this channel, and could yet be shown.
        let is_live = |id| others.ledger(id).is_some_and(|ledger| !ledger.life.phase.has_ended());
        if self.watch.latest.status != Status::default()
            && self.agreed().is_some()
            && self.ledgers().any(is_live)
        {
            self.finalize(ctx, plan);
        }
    }

    fn finalize(&self, ctx: &Context, plan: &mut Plan) {
        let latest = &self.watch.latest;
        let deadline = latest.status.finalizes_at;
        let final_state = self.final_state.as_ref();
        if latest.finalized {
            let is_known = latest.recorded.is_some();
            plan.waiting = Some(if is_known { Waiting::Confirmations } else { Waiting::Evidence });
        } else if let Some(candidate) =
            final_state.and_then(|it| it.relay.signatures.unanimous(self.closing_state(it.paid)))
        {
            // A hub may have removed one guarantee by this state, so the other must follow it.
            plan.want(Call::Conclude { fixed: self.fixed.clone(), candidate }, deadline);
        } else if let Some(support) = self.best_support(ctx)
            && latest.yields_to(support.candidate.state.turn)
            // Turns 0 and 1 pay the same, so only a voucher is worth answering a challenge with.
            && (deadline == 0 || (self.is_payee() && !support.proof.is_empty()))
        {
            plan.want(challenge(ctx, &self.fixed, support), deadline);
        } else {
            let is_challenged = deadline != 0;
            plan.waiting =
                Some(if is_challenged { Waiting::ChallengePeriod } else { Waiting::Evidence });
        }
    }

    /// The best state to challenge with. A channel takes only one redemption, and no voucher is
    /// counted once it is disputed, so the payee's current voucher is its last.
    fn best_support(&self, ctx: &Context) -> Option<Support> {
        let Some(funded) = self.funded.signatures.unanimous(self.opening_state(1)) else {
            let candidate = self.proposed.signatures.unanimous(self.opening_state(0))?;
            return Some(Support { proof: Vec::new(), candidate });
        };
        let ours = self.best_voucher().map(|voucher| {
            (voucher, ctx.signer.sign(self.redemption_state(&voucher).hash(self.id)))
        });
        Some(match ours.or(self.redemption) {
            Some((voucher, signature)) => {
                let state = self.redemption_state(&voucher);
                let candidate = SignedPart { state, signatures: vec![signature] };
                Support { proof: vec![funded], candidate }
            }
            None => Support { proof: Vec::new(), candidate: funded },
        })
    }
}

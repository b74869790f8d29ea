//! Defends a payment channel on chain: conclude, redeem or challenge, and then go by the outcome
//! that finalises. It owns the channel's chain readings and sends no message. It disputes a ledger
//! whose peer will not remove the guarantee afterwards.

use super::{Fundings, PaymentChannel};
use crate::{
    adjudicator::{Call, Report, SignedPart, Status, Support},
    amount::Amount,
    common::{CHALLENGED, Context, Plan, SignatureSet, Waiting, challenge, shown_states},
    ledger::{Funding, Related},
    state::VariablePart,
    voucher::Voucher,
};

const REDEMPTION_TURN: u64 = 2;

impl PaymentChannel {
    pub(crate) fn observe(&mut self, ctx: &Context, report: &Report) {
        // Even a checkpoint counts, since it can stand in the way of a redemption.
        if report.challenged || report.latest.status != Status::default() {
            self.life.dispute(ctx, CHALLENGED);
        }
        for support in shown_states(report) {
            self.adopt_shown(support);
        }
        let final_state =
            self.final_state.as_ref().map(|final_state| self.closing_state(final_state.paid));
        let signed = [0, 1].map(|turn| self.opening_state(turn)).into_iter().chain(final_state);
        self.watch.observe(report, signed.collect());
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
            self.finalize(ctx, plan);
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

    /// Once the channel has finalised, waits for each neighbour to remove the guarantee off chain,
    /// which keeps their ledger open. If a neighbour does not, we dispute that ledger.
    fn leave_ledgers(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        fundings: Fundings,
        plan: &mut Plan,
    ) {
        if self.paid_on_chain().is_none() {
            return;
        }
        let since = *self.finalized_at.get_or_insert(ctx.now);
        for (hop, funding) in self.hops_with(fundings).filter(|(_, funding)| funding.stands()) {
            let (ledger, from) = (hop.ledger, hop.peer);
            if funding == Funding::Contested {
                plan.waiting = Some(Waiting::Reclaim { ledger });
                continue;
            }
            plan.waiting = Some(Waiting::Removal { ledger, from });
            let is_over = !ctx.blind
                && plan.is_due(ctx, ctx.expiry(since, ctx.grace()))
                && (plan.is_due(ctx, ctx.expiry(since, ctx.timeout)) || !others.is_reachable(from));
            let channel = others.ledger_mut(ledger).filter(|channel| !channel.life.is_stale());
            if is_over && let Some(channel) = channel {
                channel.dispute(ctx, &plan.timed_out(ctx));
                ctx.wake(ledger);
            }
        }
    }
}

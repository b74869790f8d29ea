//! Defends a ledger on chain: challenge with the newest state, wait, reclaim each guarantee,
//! withdraw. It owns the ledger's chain readings and its finalised state, and sends no message.

mod final_balances;
mod funds;
mod reclaims;

use super::{Ledger, LedgerState, Related};
use crate::{
    adjudicator::{Call, Recorded, Report, SignedPart, Support},
    amount::Amount,
    common::{CHALLENGED, Context, Plan, Reading, SignatureSet, Waiting, challenge, shown_states},
    gas,
    ids::ChannelId,
    outcome::{Allocation, Outcome},
};

impl Ledger {
    pub(crate) fn dispute(&mut self, ctx: &mut Context, reason: &str) {
        if self.life.disputed.is_none() {
            self.life.dispute(ctx, reason);
            self.wake_targets(ctx);
        }
    }

    pub(crate) fn observe(&mut self, ctx: &mut Context, others: &mut dyn Related, report: &Report) {
        // Without a challenge, only a final state that we signed can finalise the ledger. Any other
        // ending means that we missed a challenge.
        let deadline = report.latest.status.finalizes_at;
        let is_ending = deadline != 0 || report.latest.payout_seen;
        // Only a challenge sets a deadline in the future, so this finds one whose log was left out.
        let is_running = ctx.times.is_some_and(|times| deadline > times.latest);
        if report.challenged || is_running || (is_ending && !self.final_signatures.has(self.me)) {
            self.dispute(ctx, CHALLENGED);
        }
        if self.life.disputed.is_some() {
            self.wake_targets(ctx);
        }
        for support in shown_states(report) {
            self.adopt_shown(ctx, others, &support.candidate);
        }
        let pending = self.pending.as_ref().map(|pending| self.variable_part(&pending.state));
        let has_two_openings = !self.life.has_opened() && !self.capacity_fee().is_zero();
        let with_fee =
            has_two_openings.then(|| self.variable_part(&self.opening(1 - self.state.turn.min(1))));
        let handover = self.successor().map(|_| self.final_state());
        let signed = [pending, with_fee, handover, Some(self.variable_part(&self.state))];
        let inferred = self.infer_payout(ctx, report);
        self.watch
            .observe(inferred.as_ref().unwrap_or(report), signed.into_iter().flatten().collect());
        self.watch.advance(ctx.times);
        self.note_unopened(&report.evidence);
        if !report.is_latest_only {
            self.note_top_up_reading();
            self.note_inflow_reading();
            self.check_funds(ctx);
        }
        self.wake_origins_targets(ctx);
        self.note_finalized_state(&report.evidence);
        if self.life.disputed.is_some() {
            self.wake_targets(ctx);
        }
    }

    /// The follower can countersign in private, so the chain may know a state that we do not.
    fn adopt_shown(&mut self, ctx: &mut Context, others: &mut dyn Related, shown: &SignedPart) {
        let SignedPart { state, signatures } = shown;
        if state.is_final {
            if *state == self.final_state() {
                self.final_signatures.adopt(&self.fixed, state.hash(self.id), signatures);
            }
            return;
        }
        let is_newer = state.turn > self.state.turn || !self.signatures.is_complete();
        let ledger_state = self.read(state.turn, &state.outcome);
        let Some(ledger_state) = ledger_state
            .filter(|ledger_state| is_newer && self.variable_part(ledger_state) == *state)
        else {
            return;
        };
        let mut set = SignatureSet::new(2);
        set.adopt(&self.fixed, state.hash(self.id), signatures);
        if set.is_complete() {
            let held = self.state.guarantees.keys().copied();
            let removed = held.filter(|target| !ledger_state.guarantees.contains_key(target));
            self.removed_on_chain = removed.collect();
            self.adopt(ctx, others, ledger_state, set);
        }
    }

    fn read_state(&self, outcome: &Outcome) -> Option<LedgerState> {
        self.read(0, outcome)
    }

    /// Whether the holdings at this block cover anything that is, or may become, ours.
    fn owes_us(&self, reading: &Reading) -> bool {
        if let Some(indices) = reading.final_record().and_then(|it| self.handover_indices(it)) {
            return !indices.is_empty() && !reading.holdings.is_zero();
        }
        let recorded = reading.final_record().and_then(|record| self.read_state(&record.outcome));
        let ledger_state = if reading.finalized { recorded.as_ref() } else { Some(&self.state) };
        match ledger_state.filter(|ledger_state| ledger_state.is_unlocked() || self.is_go_nitro()) {
            Some(ledger_state) => {
                let ahead = if self.leads() { Amount::ZERO } else { ledger_state.balances[0] };
                let has_top_up = ledger_state.top_up.is_some_and(|top_up| {
                    top_up.depositor() == self.me && !top_up.amount.is_zero()
                });
                (reading.holdings > ahead && !ledger_state.balances[self.me].is_zero())
                    || (has_top_up && reading.holdings > ledger_state.total())
            }
            None => !reading.holdings.is_zero(),
        }
    }

    /// Whether our whole allocation has been sent to us, and not merely all that was held of it.
    pub(crate) fn is_repaid(&self) -> bool {
        let confirmed = &self.watch.confirmed;
        let ledger_state =
            confirmed.final_record().and_then(|record| self.read_state(&record.outcome));
        let is_spent =
            ledger_state.is_some_and(|ledger_state| ledger_state.balances[self.me].is_zero());
        confirmed.payout_seen && (is_spent || !confirmed.finalized)
    }

    pub(crate) fn is_paid_out(&self) -> bool {
        // A full payout clears the status, so the ledger then reads as never finalised.
        let confirmed = &self.watch.confirmed;
        if confirmed.finalized { !self.owes_us(confirmed) } else { confirmed.payout_seen }
    }

    /// Whether going to the chain is worth our gas.
    pub(crate) fn has_stake(&self) -> bool {
        if self.life.has_opened() {
            // An untraced deposit can land after the end, if the peer has left its share there.
            let is_depositor = self.state.top_up.is_some_and(|it| it.depositor() == self.me);
            let is_owed = |it: &Reading| it.final_record().is_some() && self.owes_us(it);
            return !self.life.phase.has_ended()
                || (is_depositor
                    && (is_owed(&self.watch.latest) || is_owed(&self.watch.confirmed)));
        }
        self.deposited && (self.owes_us(&self.watch.latest) || self.owes_us(&self.watch.confirmed))
    }

    /// Plans the next call, if it answers a challenge or our money is worth its gas.
    pub(crate) fn defend(&mut self, ctx: &mut Context, others: &dyn Related, plan: &mut Plan) {
        if !self.has_stake() || !self.is_left_to_chain(ctx, plan) {
            return;
        }
        // The price of gas comes with the first reading of the chain.
        if ctx.times.is_none() && !self.life.spends_gas() {
            return plan.waiting = Some(Waiting::Chain);
        }
        self.plan_call(ctx, others, plan);
        plan.worth = ctx.prices.in_wei(self.asset, self.stake(others));
        if self.is_worth_leaving(&ctx.prices, others) {
            let was_decided = std::mem::replace(&mut self.life.is_worth_gas, true);
            if !was_decided && self.life.disputed.is_some() {
                self.wake_targets(ctx);
            }
            return;
        }
        let is_skipped = match &plan.call {
            _ if plan.call_deadline.is_some() => false,
            Some(Call::Challenge { .. } | Call::Reclaim { .. }) => true,
            // Our own caller has asked for this payout, and the peer has agreed to it.
            Some(_) if self.asked_to_close && self.final_signatures.is_complete() => false,
            Some(call) => ctx.prices.is_dust(self.asset, self.stake(others), gas::of(call)),
            None => matches!(plan.waiting, Some(Waiting::Finalization { .. })),
        };
        if is_skipped {
            plan.call = None;
            plan.waiting = Some(Waiting::NotWorthGas { from: self.counterparty() });
            plan.look_again(ctx);
        }
    }

    fn plan_call(&self, ctx: &Context, others: &dyn Related, plan: &mut Plan) {
        let (latest, fixed) = (&self.watch.latest, || self.fixed.clone());
        let deadline = latest.status.finalizes_at;
        plan.waiting = Some(Waiting::Confirmations);
        if latest.finalized {
            match &latest.recorded {
                Some(recorded) => self.withdraw(recorded, others, plan),
                None if self.owes_us(latest) => plan.waiting = Some(Waiting::Evidence),
                None => {}
            }
        } else if latest.payout_seen {
            // It is paid out in full, and only the confirmations are missing.
        } else if let Some(candidate) = self.final_signatures.unanimous(self.final_state()) {
            // A payout to both runs the peer's code, which could make it revert until too late.
            let call = match self.payout_refused || self.life.disputed.is_some() {
                true => Call::Conclude { fixed: fixed(), candidate },
                false => Call::ConcludeAndTransferAll { fixed: fixed(), candidate },
            };
            plan.want(call, deadline);
        } else if let Some(candidate) = self.signatures.unanimous(self.variable_part(&self.state))
            && latest.yields_to(self.state.turn)
        {
            // A checkpoint would also clear a stale challenge, but whoever made it could make
            // us pay for another. A challenge of our own ends the matter.
            let support = Support { proof: Vec::new(), candidate };
            plan.want(challenge(ctx, &self.fixed, support), deadline);
        } else {
            let is_challenged = deadline != 0;
            plan.waiting =
                Some(if is_challenged { Waiting::ChallengePeriod } else { Waiting::Evidence });
        }
    }

    /// Plans the next call on a finalised ledger. The adjudicator pays nothing until the last
    /// guarantee is reclaimed. Then we take only our own allocation, since the peer's address could
    /// make a payout to both revert.
    fn withdraw(&self, recorded: &Recorded, others: &dyn Related, plan: &mut Plan) {
        let allocations = recorded.outcome.allocations().iter();
        let guarantees = allocations.take_while(|entry| entry.kind == Allocation::GUARANTEE);
        let targets: Vec<ChannelId> = guarantees.map(|g| ChannelId(g.destination.0)).collect();
        let finalized = targets.iter().zip(0..).find_map(|(target, index)| {
            Some((index, others.payment(*target)?.latest_reading().final_record()?.clone()))
        });
        let channel = self.id;
        if let Some((index, target)) = finalized {
            plan.want(Call::Reclaim { channel, source: recorded.clone(), index, target }, 0);
        } else if let Some(&channel) = targets.first() {
            plan.waiting = Some(Waiting::Finalization { channel });
        } else if self.owes_us(&self.watch.latest) {
            let me = self.fixed.participants[self.me].to_word();
            let ours =
                (0..).zip(recorded.outcome.allocations()).filter(|(_, a)| a.destination == me);
            let ours = || ours.map(|(index, _)| index).collect();
            let indices = self.handover_indices(recorded).unwrap_or_else(ours);
            plan.want(Call::Transfer { channel, from: recorded.clone(), indices }, 0);
        }
    }
}

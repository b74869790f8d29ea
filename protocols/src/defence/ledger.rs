//! A ledger on chain: challenge with the newest state, wait, reclaim each guarantee, withdraw.

use super::{CHALLENGED, challenge, shown_states};
use crate::{
    Allocation, ChannelId, Channels, Context, Ledger, Plan, Waiting,
    adjudicator::{Call, Evidence, Recorded, Report, SignedPart, Support},
    channel::{Reading, Round},
    ledger::Book,
};

impl Ledger {
    pub(crate) fn dispute(&mut self, ctx: &mut Context, reason: &str) {
        if self.life.disputed.is_none() {
            self.life.dispute(ctx, reason);
            self.wake_targets(ctx);
        }
    }

    pub(crate) fn observe(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        report: &Report,
    ) {
        // Short of a challenge, only a final state that we signed can finalise the ledger.
        let is_ending = report.latest.status.finalizes_at != 0 || report.latest.payout_seen;
        if report.challenged || (is_ending && !self.finale.has(self.me)) {
            self.dispute(ctx, CHALLENGED);
        }
        if self.life.disputed.is_some() {
            self.wake_targets(ctx);
        }
        for support in shown_states(report) {
            self.learn(ctx, others, &support.candidate);
        }
        let pending = self.pending.as_ref().map(|pending| self.state(&pending.book));
        let signed = pending.into_iter().chain([self.state(&self.book)]);
        self.watch.observe(report, signed.collect());
        self.watch.advance(ctx.times);
        self.note_settlement(report);
        if self.life.disputed.is_some() {
            self.wake_targets(ctx);
        }
    }

    /// The follower can countersign in private, so the chain may know a state that we do not.
    fn learn(&mut self, ctx: &mut Context, others: &mut dyn Channels, shown: &SignedPart) {
        let SignedPart { state, signatures } = shown;
        if state.is_final {
            if *state == self.final_state() {
                self.finale.adopt(&self.fixed, state.hash(self.id), signatures);
            }
            return;
        }
        let is_newer = state.turn > self.book.turn || !self.signatures.is_complete();
        let book = Book::read(&self.fixed, self.asset, state.turn, &state.outcome);
        let Some(book) = book.filter(|book| is_newer && self.state(book) == *state) else { return };
        let mut round = Round::new(2);
        round.adopt(&self.fixed, state.hash(self.id), signatures);
        if round.is_complete() {
            self.adopt(ctx, others, book, round);
        }
    }

    /// Keeps the balances to show. A payout zeroes them on chain, perhaps within one report.
    fn note_settlement(&mut self, report: &Report) {
        let shown = report.evidence.iter().map(|evidence| match evidence {
            Evidence::State(support) => &support.candidate.state.outcome,
            Evidence::Remainder(recorded) => &recorded.outcome,
        });
        let confirmed = self.watch.confirmed.recorded.as_ref().map(|recorded| &recorded.outcome);
        let mut books = (shown.chain(confirmed).rev())
            .filter_map(|outcome| Book::read(&self.fixed, self.asset, 0, outcome));
        if !self.life.phase.has_ended()
            && let Some(book) = books.find(|book| book.total() == self.book.total())
        {
            self.settled = Some(book);
        }
    }

    /// Whether the holdings at this block cover anything that is, or may become, ours.
    fn owes_us(&self, reading: &Reading) -> bool {
        let recorded = reading.final_record().map(|recorded| &recorded.outcome);
        let book = recorded.and_then(|outcome| Book::read(&self.fixed, self.asset, 0, outcome));
        let book = book.as_ref().unwrap_or(&self.book);
        let ahead = if self.leads() { Default::default() } else { book.balances[0] };
        if book.guarantees.is_empty() {
            reading.holdings > ahead && !book.balances[self.me].is_zero()
        } else {
            !reading.holdings.is_zero()
        }
    }

    pub(crate) fn is_paid_out(&self) -> bool {
        // A full payout clears the status, so the ledger then reads as never finalised.
        let confirmed = &self.watch.confirmed;
        if confirmed.finalized { !self.owes_us(confirmed) } else { confirmed.payout_seen }
    }

    /// Whether going to the chain is worth our gas.
    pub(crate) fn has_stake(&self) -> bool {
        if self.life.has_opened() {
            return !self.life.phase.has_ended();
        }
        self.deposited && (self.owes_us(&self.watch.latest) || self.owes_us(&self.watch.confirmed))
    }

    pub(crate) fn defend(&self, ctx: &Context, others: &dyn Channels, plan: &mut Plan) {
        if !self.has_stake() || !self.is_left_to_chain(ctx, plan) {
            return;
        }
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
        } else if let Some(candidate) = self.finale.unanimous(self.final_state()) {
            let call = match self.payout_refused {
                true => Call::Conclude { fixed: fixed(), candidate },
                false => Call::ConcludeAndTransferAll { fixed: fixed(), candidate },
            };
            plan.want(call, deadline);
        } else if let Some(candidate) = self.signatures.unanimous(self.state(&self.book))
            && latest.yields_to(self.book.turn)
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

    /// Nothing leaves the ledger until its last guarantee is reclaimed. Then we take only our
    /// own allocation, since the peer's address could make a payout to both revert.
    fn withdraw(&self, recorded: &Recorded, others: &dyn Channels, plan: &mut Plan) {
        let allocations = recorded.outcome.allocations().iter();
        let guarantees = allocations.take_while(|entry| entry.kind == Allocation::GUARANTEE);
        let targets: Vec<ChannelId> = guarantees.map(|g| ChannelId(g.destination.0)).collect();
        let finalized = targets.iter().zip(0..).find_map(|(target, index)| {
            Some((index, others.payment(*target)?.watch.latest.final_record()?.clone()))
        });
        let channel = self.id;
        if let Some((index, target)) = finalized {
            plan.want(Call::Reclaim { channel, source: recorded.clone(), index, target }, 0);
        } else if let Some(&channel) = targets.first() {
            plan.waiting = Some(Waiting::Finalization { channel });
        } else if self.owes_us(&self.watch.latest) {
            let indices = vec![self.me as u64];
            plan.want(Call::Transfer { channel, from: recorded.clone(), indices }, 0);
        }
    }
}

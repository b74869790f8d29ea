//! Explains why the adjudicator holds less than a ledger's balances: either it has paid the ledger
//! out, or a deposit was reorganised away. In the second case this module starts a dispute.

use crate::{
    adjudicator::{OnChain, Report, Status},
    common::{Context, Reading},
    ledger::Ledger,
};

const VANISHED: &str = "the adjudicator holds less than its balances: a deposit that had counted \
                        was reorganised away";

impl Ledger {
    /// Whether part of what the ledger's states allocate is not on the chain.
    pub fn is_underfunded(&self) -> bool {
        self.watch.is_short && !self.life.phase.has_ended()
    }

    /// A full payout leaves only a log, which the provider may not give. A ledger that could be
    /// finalised, was funded and now reads as untouched has been paid out all the same.
    pub(super) fn infer_payout(&self, ctx: &Context, report: &Report) -> Option<Report> {
        let is_empty = |it: &OnChain| it.holdings.is_zero() && it.status == Status::default();
        let (latest, confirmed) = (&self.watch.latest, &self.watch.confirmed);
        let could_end = self.final_signatures.has(self.me)
            || report.challenged
            || latest.payout_seen
            || ctx.times.is_some_and(|times| latest.status.is_finalized(times.latest));
        if !self.life.has_opened() || !could_end || !is_empty(&report.latest) {
            return None;
        }
        let was_funded = |before: &Reading| !before.holdings.is_zero() || before.payout_seen;
        let mut report = report.clone();
        report.latest.payout_seen |= was_funded(latest);
        report.confirmed.payout_seen |= was_funded(confirmed) && is_empty(&report.confirmed);
        Some(report)
    }

    /// Disputes an open ledger that holds less than its balances. That also stops its payment
    /// channels, so that nothing is paid from missing money, and recovers whatever is held.
    pub(super) fn check_funds(&mut self, ctx: &mut Context) {
        let (latest, confirmed) = (&self.watch.latest, &self.watch.confirmed);
        let may_be_paid =
            latest.finalized || latest.payout_seen || self.final_signatures.has(self.me);
        // A restored ledger's balances may be old, and it can only be closed anyway.
        let is_open =
            self.life.has_opened() && !self.life.phase.has_ended() && !self.life.is_stale();
        self.watch.is_short =
            is_open && !may_be_paid && latest.holdings.max(confirmed.holdings) < self.state.total();
        if self.watch.is_short {
            self.dispute(ctx, VANISHED);
        }
    }
}

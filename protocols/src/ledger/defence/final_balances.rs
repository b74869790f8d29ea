//! Works out which balances the chain has finalised, for the node's reports and its books. A payout
//! zeroes them on chain, so they are noted before it, or pieced together afterwards.

use crate::{
    adjudicator::Evidence,
    amount::Amount,
    ledger::{Ledger, LedgerState},
    outcome::Outcome,
};

impl Ledger {
    pub(crate) fn note_finalized_state(&mut self, evidence: &[Evidence]) {
        // A ledger that never opened still pays out what it holds.
        let pays_out = match self.predecessor() {
            _ if self.life.has_opened() => !self.life.phase.has_ended(),
            Some(_) => self.has_inherited(),
            None => self.deposited,
        };
        if !pays_out {
            return;
        }
        let (confirmed, total) = (&self.watch.confirmed, self.state.total());
        let recorded = confirmed.final_record().filter(|_| !confirmed.holdings.is_zero());
        let recorded = recorded.and_then(|recorded| self.read_finalized(&recorded.outcome));
        let is_known = self.finalized_state.as_ref().is_some_and(LedgerState::is_unlocked);
        // A state from before a top-up allocates less than the ledger holds.
        let is_unpaid = !is_known && !confirmed.payout_seen && confirmed.holdings >= total;
        let found = match recorded {
            Some(state) if is_unpaid || state.total() == total => Some(state),
            _ if is_known => None,
            Some(rest) => (self.shown_before_payout(evidence).filter(LedgerState::is_unlocked))
                .or_else(|| with_share_restored(rest, total)),
            None => self.shown_before_payout(evidence).filter(|_| confirmed.payout_seen),
        };
        self.finalized_state = found.or(self.finalized_state.take());
    }

    /// Reads an outcome. If it announces a top-up that we have merged since, that goes to its depositor.
    fn read_finalized(&self, outcome: &Outcome) -> Option<LedgerState> {
        let mut state = self.read_state(outcome)?;
        let merged = self.state.total().saturating_sub(state.total());
        let is_current = state.top_up == self.state.top_up;
        let is_merged = |amount: Amount| !merged.is_zero() && (merged == amount || !is_current);
        if let Some(mut top_up) = state.top_up.take_if(|it| is_merged(it.amount)) {
            let balance = &mut state.balances[top_up.depositor()];
            *balance = balance.saturating_add(top_up.amount.min(merged));
            // The rest may yet be paid from a later deposit.
            top_up.amount = top_up.amount.saturating_sub(merged);
            state.top_up = Some(top_up).filter(|rest| !rest.amount.is_zero());
        }
        Some(state)
    }

    /// The outcome that the first payout was made from. A full payout clears the status, so what was
    /// shown after that means nothing. None for our own final state, whose balances we have.
    fn shown_before_payout(&self, evidence: &[Evidence]) -> Option<LedgerState> {
        let mut last = None;
        let mut total = self.finalized_state.as_ref().unwrap_or(&self.state).total();
        for evidence in evidence {
            match evidence {
                Evidence::State(shown) => {
                    let state = &shown.candidate.state;
                    last = self.read_finalized(&state.outcome).filter(|_| !state.is_final);
                    total = last.as_ref().unwrap_or(&self.state).total();
                }
                // A reclaim keeps the total, and a payout lowers it.
                Evidence::Remainder(rest) => match self.read_finalized(&rest.outcome) {
                    Some(state) if state.total() == total => last = Some(state),
                    Some(_) => return last,
                    // It is the handover's.
                    None => return None,
                },
            }
        }
        // The payout's call is hidden.
        last.filter(|_| !self.final_signatures.has(self.me))
    }
}

/// What a state was before one party took its share, if the other has yet to.
fn with_share_restored(mut rest: LedgerState, total: Amount) -> Option<LedgerState> {
    let paid = match rest.balances.map(Amount::is_zero) {
        [true, false] => 0,
        [false, true] => 1,
        _ => return None,
    };
    rest.balances[paid] = total.saturating_sub(rest.total());
    Some(rest)
}

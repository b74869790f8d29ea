//! What a ledger gives a guardian. It changes nothing.

use super::Ledger;
use crate::{
    amount::Amount,
    brief::{Brief, Mark},
};

impl Ledger {
    /// Turn 0 has no mark, since there is no older state for it to answer.
    pub(crate) fn mark(&self) -> Option<Mark> {
        let (is_final, total) = (self.final_signatures.is_complete(), Amount::ZERO);
        if is_final {
            return Some(Mark { is_final, turn: self.final_state().turn, total });
        }
        let turn = self.state.turn;
        (turn > 0 && self.signatures.is_complete()).then_some(Mark { is_final, turn, total })
    }

    pub(crate) fn brief(&self) -> Option<Brief> {
        let signed = match self.mark()?.is_final {
            true => self.final_signatures.unanimous(self.final_state()),
            false => self.signatures.unanimous(self.variable_part(&self.state)),
        };
        Some(Brief { fixed: self.fixed.clone(), signed: signed?, voucher: None })
    }

    /// An older state could take our balance and our part of any guarantee.
    pub(crate) fn uncovered(&self, held: Option<Mark>) -> Amount {
        if held >= self.mark() {
            return Amount::ZERO;
        }
        self.state.balances[self.me].saturating_add(self.state.locked())
    }
}

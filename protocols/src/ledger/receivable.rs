//! Says how much more a ledger can pay us. It changes nothing.

use super::Ledger;
use crate::amount::Amount;

impl Ledger {
    /// All that the peer could still pay us: its balance, and the guarantees that it funds.
    pub fn receivable(&self) -> Amount {
        self.state.side(self.peer())
    }

    /// What the peer had on its side when the ledger opened.
    pub fn their_share(&self) -> Amount {
        self.opening(0).side(self.peer())
    }
}

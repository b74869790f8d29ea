//! What one payment channel has cost a limited token, and how much of its limit it still locks.

use nitro_protocols::{Amount, PaymentChannel};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// The token opened the channel, so all of its funds count until it ends.
    pub(crate) has_opened: bool,
    /// Its plain payments.
    pub(crate) paid: Amount,
    /// What its requests have added to the channel's total.
    pub(crate) added: Amount,
    /// What its requests may cost, less what the payee has said that they did not.
    pub(crate) requested: Amount,
    /// What the token's allowance holds for this channel.
    pub(crate) spent: Amount,
    pub(crate) locked: Amount,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Use {
    Open,
    Pay(Amount),
    Request {
        amount: Amount,
        added: Amount,
    },
    /// The payee has said that a request cost this much less.
    Refund(Amount),
}

impl Usage {
    pub(crate) fn after(mut self, change: Use) -> Self {
        match change {
            Use::Open => self.has_opened = true,
            Use::Pay(amount) => self.paid = self.paid.saturating_add(amount),
            Use::Request { amount, added } => {
                self.requested = self.requested.saturating_add(amount);
                self.added = self.added.saturating_add(added);
            }
            Use::Refund(amount) => self.requested = self.requested.saturating_sub(amount),
        }
        self
    }

    /// Requests cost at least what they added to the total, since the payee could keep that. They
    /// cost more if they spent credit that other callers had left.
    pub(crate) fn cost(&self) -> Amount {
        self.paid.saturating_add(self.added.max(self.requested))
    }

    /// What is spent and what is locked, while the channel has not ended.
    pub(crate) fn while_open(&self, payment: &PaymentChannel) -> (Amount, Amount) {
        let funds = if self.has_opened { payment.amount() } else { Amount::ZERO };
        (self.cost(), funds.saturating_sub(self.cost()))
    }
}

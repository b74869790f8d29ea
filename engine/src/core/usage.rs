//! What one payment channel has cost each limited token, and how much of its limit it still locks.

use nitro_protocols::{Amount, Hash, Payment};
use serde::{Deserialize, Serialize};

use super::{Core, live::Slot, tokens::Tokens};
use crate::{
    Millis,
    api::{ChannelId, Error},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Usage {
    /// The token opened the channel, so all of its funds count until it ends.
    has_opened: bool,
    /// Its plain payments.
    paid: Amount,
    /// What its requests have added to the channel's total.
    added: Amount,
    /// What its requests may cost, less what the payee has said that they did not.
    requested: Amount,
    /// What the token's allowance holds for this channel.
    spent: Amount,
    locked: Amount,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Use {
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
    fn after(mut self, change: Use) -> Self {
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
    fn cost(&self) -> Amount {
        self.paid.saturating_add(self.added.max(self.requested))
    }

    /// What is spent and what is locked, while the channel has not ended.
    fn while_open(&self, payment: &Payment) -> (Amount, Amount) {
        let funds = if self.has_opened { payment.amount() } else { Amount::ZERO };
        (self.cost(), funds.saturating_sub(self.cost()))
    }
}

impl Tokens {
    /// Brings the tokens' allowances into line with the channel.
    pub(super) fn book_usage(&mut self, slot: &mut Slot, now: Millis) {
        let asset = slot.channel().asset();
        let Some(payment) = slot.record.channel.as_payment() else { return };
        let mut returned = payment.returned();
        for (token, usage) in &mut slot.record.usage {
            let (spent, locked) = if payment.life().phase.has_ended() {
                let back = returned.min(usage.added);
                returned = returned.saturating_sub(back);
                // A request that never arrived is still counted, so the channel's takings cap them.
                let earned = payment.most_credit().saturating_sub(payment.returned());
                let (added, requested) =
                    (usage.added.saturating_sub(back), usage.requested.min(earned));
                (Usage { added, requested, ..*usage }.cost().min(payment.payout()), Amount::ZERO)
            } else {
                usage.while_open(payment)
            };
            if (spent, locked) != (usage.spent, usage.locked)
                && let Some(allowance) = self.change_allowance(Some(*token), asset, now)
            {
                allowance.spent = allowance.spent.saturating_sub(usage.spent).saturating_add(spent);
                allowance.locked =
                    allowance.locked.saturating_sub(usage.locked).saturating_add(locked);
            }
            (usage.spent, usage.locked) = (spent, locked);
        }
    }
}

impl Core {
    /// Refuses what the caller's limit does not cover. It comes before anything is changed.
    pub(super) fn check_use(&self, id: ChannelId, change: Use) -> Result<(), Error> {
        let (Some(token), Some(slot)) = (self.tokens.limited_caller(), self.live.get(id)) else {
            return Ok(());
        };
        let Some(payment) = slot.channel().as_payment() else { return Ok(()) };
        let usage = slot.record.usage.get(&token).copied().unwrap_or_default();
        let (spent, locked) = usage.after(change).while_open(payment);
        let more = spent.saturating_add(locked);
        let more = more.saturating_sub(usage.spent.saturating_add(usage.locked));
        self.tokens.check(Some(token), slot.channel().asset(), more, self.ctx.now)
    }

    /// Debits a limited token for what it has just done, in the same commit.
    pub(super) fn note_use(&mut self, token: Option<Hash>, id: ChannelId, change: Use) {
        let Some(slot) = self.live.get_mut(id) else { return };
        if let Some(token) = token {
            let usage = slot.record.usage.entry(token).or_default();
            *usage = usage.after(change);
        }
        self.tokens.book_usage(slot, self.ctx.now);
    }
}

//! What has gone into and out of our side of a ledger, for the node's books. No protocol reads these
//! figures, and nothing is signed or sent because of them.

use super::Ledger;
use crate::{amount::Amount, ids::ChannelId};

/// Totals over a ledger's life. What a successor takes over is neither paid out nor deposited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Turnover {
    /// It falls if a deposit is reorganised away.
    pub deposited: Amount,
    pub paid_out: Amount,
    pub fees_paid: Amount,
}

impl Ledger {
    pub fn turnover(&self) -> Turnover {
        let first = match self.predecessor {
            Some(_) => Amount::ZERO,
            None if self.life.has_opened() => self.my_share(),
            None => self.landed,
        };
        let paid_out = match () {
            () if !self.has_paid_us() => Amount::ZERO,
            () if self.life.has_opened() => self.withdrawn().unwrap_or(self.balances().mine),
            () if self.finalized_state.is_some() => self.balances().mine,
            () => self.stake_before_opening(),
        };
        Turnover {
            deposited: Amount::saturating_sum([first, self.top_ups.added, self.own_unmerged()]),
            paid_out,
            fees_paid: self.opening_fee_paid().saturating_add(self.top_ups.fees_paid),
        }
    }

    /// What it holds for us by the newest co-signed state, with the whole of each guarantee that we fund.
    pub fn book_value(&self) -> Amount {
        match () {
            () if self.has_paid_us() => Amount::ZERO,
            () if self.life.has_opened() => {
                self.state.side(self.me).saturating_add(self.own_unmerged())
            }
            () => self.stake_before_opening(),
        }
    }

    /// The payment channels whose payments [`Self::book_value`] has yet to show, each with whether we
    /// fund its guarantee.
    pub fn unsettled(&self) -> impl Iterator<Item = (ChannelId, bool)> {
        let holds_money = (self.life.has_opened() || self.has_inherited()) && !self.has_paid_us();
        let guarantees = self.state.guarantees.iter().filter(move |_| holds_money);
        guarantees.map(|(target, guarantee)| (*target, guarantee.from_leader == self.leads()))
    }

    /// Whether the chain has paid us all that it ever will from this ledger.
    pub fn has_paid_us(&self) -> bool {
        !self.has_stake() && (self.life.has_opened() || self.watch.confirmed.payout_seen)
    }

    /// Notes how much of our first deposit is in a block. After a payout, the holdings no longer tell.
    pub(super) fn note_landed(&mut self) {
        let latest = &self.watch.latest;
        if self.deposited && !self.life.has_opened() && !latest.payout_seen {
            let ahead = if self.leads() { Amount::ZERO } else { self.shares[0] };
            self.landed = self.my_share().min(latest.holdings.saturating_sub(ahead));
        }
    }

    fn stake_before_opening(&self) -> Amount {
        match self.predecessor {
            Some(_) if self.has_inherited() => self.state.side(self.me),
            Some(_) => Amount::ZERO,
            None => {
                self.landed.saturating_add(self.earned()).saturating_sub(self.opening_fee_paid())
            }
        }
    }

    fn opening_fee_paid(&self) -> Amount {
        if self.leads() && self.state.turn > 0 { self.capacity_fee } else { Amount::ZERO }
    }

    fn own_unmerged(&self) -> Amount {
        self.unmerged_deposit().saturating_add(self.refunded_deposit())
    }
}

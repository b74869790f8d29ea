//! What has gone into and out of our side of a ledger, for the node's books. No protocol reads these
//! figures, and nothing is signed or sent because of them.

use serde::{Deserialize, Serialize};

use super::{Ledger, withdrawal::Inflow};
use crate::{adjudicator::Evidence, amount::Amount, ids::ChannelId, outcome::Outcome};

/// What the chain has shown of a ledger before it opened. Later readings no longer tell, since a full
/// payout clears its status, and anyone may then finalise it again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Unopened {
    /// How much of our first deposit was in a block.
    landed: Amount,
    /// It has held its predecessor's money.
    has_inherited: bool,
    /// Our money has come back.
    is_repaid: bool,
}

impl Unopened {
    pub(super) fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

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
            None => self.landed(),
        };
        let paid_out = match () {
            () if !self.has_paid_us() => Amount::ZERO,
            () if self.life.has_opened() => self.withdrawn().unwrap_or(self.balances().mine),
            // The chain may have finalised turn 0, before the fee, and pays only what has landed.
            () if self.finalized_state.is_some() => match self.predecessor {
                // A stranger's deposit can be paid out first, which changes the finalised outcome.
                Some(_) if self.state.guarantees.is_empty() || !self.has_inherited() => {
                    self.stake_before_opening()
                }
                Some(_) => self.balances().mine,
                None => self.balances().mine.saturating_add(first).saturating_sub(self.my_share()),
            },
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
    /// fund its guarantee, and the fee that came with that.
    pub fn unsettled(&self) -> impl Iterator<Item = (ChannelId, bool, Amount)> {
        let holds_money = (self.life.has_opened() || self.has_inherited()) && !self.has_paid_us();
        let guarantees = self.state.guarantees.iter().filter(move |_| holds_money);
        guarantees.map(|(target, guarantee)| {
            let fee = self.fees.get(target).copied().unwrap_or_default();
            (*target, guarantee.from_leader == self.leads(), fee)
        })
    }

    /// Whether the chain has paid us all that it ever will from this ledger.
    pub fn has_paid_us(&self) -> bool {
        match self.life.has_opened() {
            true => self.life.phase.has_ended(),
            false => {
                self.unopened.is_repaid || (!self.has_stake() && self.watch.confirmed.payout_seen)
            }
        }
    }

    /// Whether the chain has shown its predecessor's money in it.
    pub(super) fn has_inherited(&self) -> bool {
        self.predecessor.is_some() && (self.unopened.has_inherited || self.is_safely_held())
    }

    pub(super) fn note_unopened(&mut self, evidence: &[Evidence]) {
        if self.life.has_opened() {
            return;
        }
        // A payout from an empty ledger succeeds too, and leaves its outcome whole.
        // One of a stranger's deposit pays only part of a share.
        let is_whole = |outcome: &Outcome| {
            self.read(0, outcome).is_some_and(|state| {
                let mut shares = state.balances.iter().zip(self.state.balances);
                let are_owed = shares.all(|(left, share)| share.is_zero() || !left.is_zero());
                state.total() == self.state.total() || (are_owed && self.state.is_unlocked())
            })
        };
        let confirmed = &self.watch.confirmed;
        let has_paid = confirmed.payout_seen
            && (confirmed.recorded.as_ref().is_none_or(|it| !is_whole(&it.outcome))
                || evidence
                    .iter()
                    .any(|it| matches!(it, Evidence::Remainder(rest) if !is_whole(&rest.outcome))));
        // Once the predecessor's payout has been read, only a stranger's deposit can be paid out.
        let has_held = (has_paid && self.inflow() != Some(Inflow::Over))
            || confirmed.holdings >= self.state.total();
        self.unopened.has_inherited |= self.predecessor.is_some() && has_held;
        self.unopened.landed = self.landed();
        self.unopened.is_repaid |= self.has_paid_us() && !self.stake_before_opening().is_zero();
    }

    fn landed(&self) -> Amount {
        let latest = &self.watch.latest;
        if !self.deposited || latest.payout_seen || self.unopened.is_repaid {
            return self.unopened.landed;
        }
        let ahead = if self.leads() { Amount::ZERO } else { self.shares[0] };
        self.my_share().min(latest.holdings.saturating_sub(ahead))
    }

    fn stake_before_opening(&self) -> Amount {
        match self.predecessor {
            Some(_) if self.has_inherited() => self.state.side(self.me),
            Some(_) => Amount::ZERO,
            None => {
                self.landed().saturating_add(self.earned()).saturating_sub(self.opening_fee_paid())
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

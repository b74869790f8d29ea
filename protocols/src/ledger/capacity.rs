//! Owns a ledger's reservations and their fees. It says how much the ledger can still fund and how
//! each guarantee stands, and signs nothing.

use super::{Ledger, state::Guarantee};
use crate::{
    amount::Amount,
    common::{Context, Insistence, Reading},
    ids::{Address, ChannelId},
    outcome::{Allocation, MAX_GUARANTEES},
};

/// Why a ledger cannot take a guarantee. A later variant is nearer to being able to, so the
/// greatest of several is the most useful to report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfit {
    Closing,
    /// The ledger came from an old copy of the store, and can only be closed.
    Stale,
    Opening,
    Short {
        available: Amount,
    },
    Full {
        limit: usize,
    },
    /// It takes guarantees again, or its successor does, once a withdrawal has gone through.
    Withdrawing,
}

/// How one payment channel's guarantee stands in a ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Funding {
    /// Its capacity is set aside, and we have signed nothing.
    Reserved,
    /// We have signed it, and the peer may have.
    Proposed,
    Placed,
    /// The ledger is in dispute, and the chain has yet to show it without the guarantee.
    Contested,
    Gone,
}

impl Funding {
    /// Whether the guarantee holds money, or might.
    pub(crate) fn stands(self) -> bool {
        !matches!(self, Self::Reserved | Self::Gone)
    }
}

fn targets(reading: &Reading) -> impl Iterator<Item = ChannelId> {
    let allocations = reading.final_record().map(|recorded| recorded.outcome.allocations());
    let guarantees =
        allocations.into_iter().flatten().rev().filter(|a| a.kind != Allocation::SIMPLE);
    guarantees.map(|guarantee| ChannelId(guarantee.destination.0))
}

impl Ledger {
    /// What `left` has to spare, if that covers a new guarantee of `amount`.
    pub fn room(&self, left: Address, amount: Amount, limit: usize) -> Result<Amount, Unfit> {
        let is_failing = self.life.disputed.is_some() || self.life.aborted.is_some();
        if is_failing || self.is_winding_up() || self.life.phase.has_ended() {
            return Err(Unfit::Closing);
        }
        if self.life.is_stale() {
            return Err(Unfit::Stale);
        }
        if self.defers_guarantee(left != self.counterparty()) {
            return Err(Unfit::Withdrawing);
        }
        if !self.life.has_opened() {
            return Err(Unfit::Opening);
        }
        let available = self.spare(left);
        let limit = limit.min(MAX_GUARANTEES);
        if available < amount {
            Err(Unfit::Short { available })
        } else if self.state.guarantees.len() + self.reserved.len() >= limit {
            Err(Unfit::Full { limit })
        } else {
            Ok(available)
        }
    }

    /// Whether it is closing for good, and not into a successor.
    pub(crate) fn is_winding_up(&self) -> bool {
        self.life.close_wanted && self.successor.as_ref().is_none_or(|it| it.taken.is_none())
    }

    pub(crate) fn is_closed_by_operator(&self) -> bool {
        self.is_winding_up() && self.life.insistence >= Insistence::Asked
    }

    /// Whether it funds new payment channels.
    pub fn is_usable(&self) -> bool {
        let is_closing = self.life.is_ending() || self.life.phase.has_ended();
        self.life.has_opened() && !is_closing && self.successor.is_none()
    }

    /// Whether the guarantee for `target` is in the balances that it shows.
    pub fn guarantees(&self, target: ChannelId) -> bool {
        self.finalized_state.as_ref().unwrap_or(&self.state).guarantees.contains_key(&target)
    }

    /// What the adjudicator holds for us, outside guarantees.
    pub fn own_funds(&self) -> Amount {
        let (mine, held) = (self.balances().mine, self.watch.latest.holdings);
        if self.life.has_opened() {
            return mine.saturating_add(self.unmerged_deposit());
        }
        let ahead = if self.leads() { Amount::ZERO } else { self.state.balances[0] };
        mine.min(held.saturating_sub(ahead))
    }

    /// What a party can put into new guarantees: its balance, less its reservations and the fees
    /// that it may have to pay or refund. So an update that has been promised never lacks the
    /// funds.
    pub fn spare(&self, party: Address) -> Amount {
        let leads = self.fixed.participants[0] == party;
        let reserved = self.reserved.values().filter(|other| other.from_leader == leads);
        let fees = self.fees.iter().filter(|(target, _)| match self.state.guarantees.get(target) {
            Some(placed) => placed.from_leader != leads,
            None => self.reserved.get(target).is_some_and(|other| other.from_leader == leads),
        });
        let held_back = reserved.map(|other| other.amount).chain(fees.map(|(_, fee)| *fee));
        let held_back = held_back.chain(self.top_ups.current.as_ref().map(|it| it.fee_from(leads)));
        self.state.balances[usize::from(!leads)].saturating_sub(Amount::saturating_sum(held_back))
    }

    /// Whether it has promised a guarantee that is not in the state yet.
    pub fn is_adding(&self) -> bool {
        !self.reserved.is_empty()
    }

    /// The payment channels that the ledger funds, or has promised to.
    pub fn targets(&self) -> impl Iterator<Item = ChannelId> {
        self.state.guarantees.keys().chain(self.reserved.keys()).copied()
    }

    pub(crate) fn reserve(&mut self, target: ChannelId, left: Address, amount: Amount) {
        let from_leader = self.fixed.participants[0] == left;
        self.reserved.insert(target, Guarantee { amount, from_leader });
    }

    pub(crate) fn release(&mut self, target: ChannelId) {
        if self.reserved.remove(&target).is_some() {
            self.fees.remove(&target);
        }
    }

    /// Sets the fee that comes with a guarantee.
    pub(crate) fn price(&mut self, target: ChannelId, fee: Amount) {
        if !fee.is_zero() && self.targets().any(|held| held == target) {
            self.fees.insert(target, fee);
        }
    }

    pub(crate) fn funding(&self, target: ChannelId) -> Funding {
        let is_placed = self.state.guarantees.contains_key(&target);
        let is_proposed =
            self.pending.as_ref().is_some_and(|next| next.state.guarantees.contains_key(&target));
        // A restored ledger that has been paid out has nothing left to contest. Its guarantees may
        // have gone into a successor, and it ends once it knows.
        let latest = &self.watch.latest;
        let is_emptied = self.life.is_stale() && latest.payout_seen && latest.holdings.is_zero();
        if self.life.disputed.is_none() || is_emptied {
            return match () {
                () if self.life.phase.has_ended() => Funding::Gone,
                () if is_placed => Funding::Placed,
                () if is_proposed => Funding::Proposed,
                () if self.reserved.contains_key(&target) => Funding::Reserved,
                () => Funding::Gone,
            };
        }
        let names = |reading| targets(reading).any(|named| named == target);
        let stands = match self.watch.confirmed.final_record() {
            _ if self.life.phase.has_ended() => false,
            Some(recorded) if self.handover_indices(recorded).is_some() => is_placed,
            Some(_) => names(&self.watch.confirmed),
            None => {
                let may_return = self.removed_on_chain.contains(&target)
                    && self.watch.confirmed.status.turn < self.state.turn
                    && !self.watch.confirmed.payout_seen;
                is_placed || is_proposed || may_return || names(&self.watch.latest)
            }
        };
        if stands { Funding::Contested } else { Funding::Gone }
    }

    /// Whether the chain showed the removal of this guarantee, and then finalised a state that has it.
    pub(crate) fn has_lost_removal(&self, target: ChannelId) -> bool {
        self.removed_on_chain.contains(&target)
            && targets(&self.watch.confirmed).any(|named| named == target)
    }

    /// Wakes the payment channels that the ledger funds. If the chain has finalised an old state,
    /// that includes channels that closed long ago, since their guarantees must be reclaimed.
    pub(crate) fn wake_targets(&self, ctx: &mut Context) {
        let on_chain = targets(&self.watch.latest).chain(targets(&self.watch.confirmed));
        ctx.woken.extend(self.targets().chain(on_chain));
    }
}

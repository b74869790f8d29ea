//! Weighs what a ledger holds for us against the gas to leave it on chain. It changes nothing.

use super::{Ledger, Related};
use crate::{
    amount::Amount,
    common::{Context, Prices, Silence},
    gas,
};

/// A ledger whose peer is merely away is disputed only for this many times the gas,
const ABSENT_GAS_FACTOR: u64 = 10;
/// and for one part in this many of all that it holds.
const ABSENT_SHARE: u64 = 100;

impl Ledger {
    fn own_part(&self) -> Amount {
        if self.life.has_opened() { self.own_funds() } else { self.my_share() }
    }

    /// Our balance and our part of each guarantee. The peer's unspent funds are not ours to defend.
    /// A guarantee of a channel that we have no record of counts in full.
    pub(super) fn stake(&self, others: &dyn Related) -> Amount {
        let parts = self.state.guarantees.iter().map(|(&id, guarantee)| {
            others.payment(id).map_or(guarantee.amount, |payment| payment.stake_in(self.id))
        });
        Amount::saturating_sum(parts).saturating_add(self.own_part())
    }

    fn leaving_gas(&self) -> u64 {
        gas::leaving(self.state.guarantees.len())
    }

    /// Whether to take our money out of the ledger on chain, once it is in dispute.
    pub(super) fn is_worth_leaving(&self, prices: &Prices, others: &dyn Related) -> bool {
        self.life.spends_gas()
            || !prices.is_dust(self.asset, self.stake(others), self.leaving_gas())
    }

    /// Whether we have decided to take our money out on chain.
    pub(crate) fn is_being_left(&self) -> bool {
        self.life.spends_gas()
    }

    /// Whether our own balance is worth leaving the ledger for, while its peer is merely away.
    pub(super) fn is_worth_taking_back(&self, prices: &Prices) -> bool {
        let gas = ABSENT_GAS_FACTOR * self.leaving_gas();
        prices.covers(self.asset, self.own_funds(), gas) == Some(true)
    }

    /// Whether we have not decided to leave on chain, and our balance alone would not make us.
    pub(crate) fn may_be_abandoned(&self, prices: &Prices) -> bool {
        !self.is_being_left() && prices.is_dust(self.asset, self.own_part(), self.leaving_gas())
    }

    /// Whether the closing channels that the peer holds up are worth disputing the ledger for. The
    /// caller is one of them, with a stake of `own`. None if a price is unknown.
    pub(crate) fn is_worth_disputing(
        &self,
        ctx: &Context,
        others: &dyn Related,
        own: Amount,
        silence: Silence,
    ) -> Option<bool> {
        // A reservation holds nothing that the chain would pay.
        let placed = self.state.guarantees.keys().filter_map(|&id| others.payment(id));
        let stakes = placed.filter(|it| it.is_ending()).map(|it| it.stake_in(self.id));
        let stake = Amount::saturating_sum(stakes).saturating_add(own);
        let least = self.state.total().checked_div(ABSENT_SHARE.into()).unwrap_or_default();
        match silence {
            Silence::Refusing => ctx.prices.covers(self.asset, stake, self.leaving_gas()),
            Silence::Absent if stake < least => Some(false),
            Silence::Absent => {
                ctx.prices.covers(self.asset, stake, ABSENT_GAS_FACTOR * self.leaving_gas())
            }
        }
    }

    /// In wei, the gas that we would spend on leaving the ledger, after adding a guarantee of
    /// `added`. We never spend more than the ledger may come to hold for us.
    pub fn exit_cost(&self, prices: &Prices, added: Option<Amount>) -> Amount {
        let Some(gas) =
            prices.gas.filter(|_| !self.life.phase.has_ended() && self.life.has_opened())
        else {
            return Amount::ZERO;
        };
        let cost = gas.cost(gas::leaving(self.targets().count() + usize::from(added.is_some())));
        let promised = self.reserved.values().map(|guarantee| guarantee.amount).chain(added);
        let stake =
            Amount::saturating_sum(promised.chain([self.own_part(), self.balances().locked]));
        cost.min(prices.in_wei(self.asset, stake).unwrap_or(Amount::MAX))
    }
}

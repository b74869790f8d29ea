//! Owns what it would cost in gas to leave each ledger on chain, and the sum. It is kept current at
//! each crank, so that accepting a channel need not look at every ledger.

use std::collections::HashMap;

use nitro_protocols::{Amount, ChannelId, Ledger, Prices};

use super::Channels;

#[derive(Default)]
pub(super) struct Exits {
    /// In wei.
    by_ledger: HashMap<ChannelId, Amount>,
    total: Amount,
}

impl Exits {
    pub(super) fn note(&mut self, ledger: &Ledger, prices: &Prices) {
        let (id, cost) = (ledger.id(), ledger.exit_cost(prices, None));
        let before = if cost.is_zero() {
            self.by_ledger.remove(&id)
        } else {
            self.by_ledger.insert(id, cost)
        };
        self.total = self.total.saturating_sub(before.unwrap_or_default()).saturating_add(cost);
    }
}

impl Channels {
    pub(crate) fn reprice_exits(&mut self, prices: &Prices) {
        let mut exits = Exits::default();
        for ledger in self.neighbours().flat_map(|peer| self.ledgers_with(peer)) {
            exits.note(ledger, prices);
        }
        self.exits = exits;
    }

    /// In wei, the most that leaving every ledger could cost with one more payment channel, which
    /// takes two ledgers at a hub.
    pub(super) fn exit_cost_with_any(&self, prices: &Prices) -> Amount {
        let ledgers = self.neighbours().flat_map(|peer| self.ledgers_with(peer));
        let rises = ledgers.map(|ledger| {
            let largest = ledger.spare(ledger.counterparty()).max(ledger.spare(self.me));
            ledger.exit_cost(prices, Some(largest)).saturating_sub(ledger.exit_cost(prices, None))
        });
        let mut rises: Vec<_> = rises.collect();
        rises.sort_unstable();
        self.exits.total.saturating_add(Amount::saturating_sum(rises.into_iter().rev().take(2)))
    }

    /// In wei, the gas to leave every ledger, once each of `ledgers` has one more guarantee of `amount`.
    pub(crate) fn exit_cost_with(
        &self,
        prices: &Prices,
        ledgers: [Option<ChannelId>; 2],
        amount: Amount,
    ) -> Amount {
        let ledgers = ledgers.into_iter().flatten().filter_map(|id| self.as_ledger(id));
        ledgers.fold(self.exits.total, |total, ledger| {
            let before = self.exits.by_ledger.get(&ledger.id()).copied().unwrap_or_default();
            total.saturating_sub(before).saturating_add(ledger.exit_cost(prices, Some(amount)))
        })
    }
}

//! What the node has in its ledgers, and what it has earned.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, Channel, Ledger, Phase, Prices};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::Channels;
use crate::{api::Position, chain::Ledgers, config::Config};

const EARNINGS: u64 = 0;

/// Running totals by asset, so that they outlast the channels that are pruned.
#[derive(Default)]
pub(super) struct Earnings(BTreeMap<Address, Earned>);

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Earned {
    channel_fees: Amount,
    capacity_fees: Amount,
}

/// A payment channel's fee counts once it can no longer be refunded.
pub(crate) fn earned(channel: &Channel) -> Amount {
    match channel {
        Channel::Ledger(ledger) => ledger.earned(),
        Channel::Payment(payment) if payment.life().phase.has_ended() && !payment.is_payer() => {
            payment.fee()
        }
        Channel::Payment(_) => Amount::ZERO,
    }
}

impl Earnings {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        Ok(Self(store.load(Table::Accounts, EARNINGS)?.unwrap_or_default()))
    }

    /// Counts what a channel has earned since it was last stored, in the batch that stores it.
    pub(super) fn note(&mut self, stored: Option<&Channel>, channel: &Channel, batch: &mut Batch) {
        let new = earned(channel).saturating_sub(stored.map(earned).unwrap_or_default());
        if !new.is_zero() {
            let Earned { channel_fees, capacity_fees } = self.0.entry(channel.asset()).or_default();
            let total = if channel.as_ledger().is_some() { capacity_fees } else { channel_fees };
            *total = total.saturating_add(new);
            batch.put(Table::Accounts, EARNINGS, &self.0);
        }
    }
}

pub(super) fn add(total: &mut Amount, amount: Amount) {
    *total = total.saturating_add(amount);
}

impl Channels {
    pub(crate) fn ledgers(&self, config: &Config, prices: &Prices) -> Ledgers {
        let all = self.neighbours().flat_map(|peer| self.ledgers_with(peer));
        let requested =
            all.filter(|it| (!it.life().has_opened() && !it.leads()) || it.is_selling());
        let guarantees = self.positions(config).into_iter().flat_map(|it| it.guarantees).collect();
        Ledgers {
            guarantees,
            requested: requested.map(Ledger::id).collect(),
            gas_to_accept: self.exit_cost_with_any(prices),
        }
    }

    pub(crate) fn positions(&self, config: &Config) -> Vec<Position> {
        let mut positions = BTreeMap::<Address, Position>::new();
        for asset in config.assets().chain(self.earnings.0.keys().copied()) {
            let Earned { channel_fees, capacity_fees } =
                self.earnings.0.get(&asset).copied().unwrap_or_default();
            positions
                .insert(asset, Position { channel_fees, capacity_fees, ..Position::default() });
        }
        for ledger in self.neighbours().flat_map(|peer| self.ledgers_with(peer)) {
            self.count(ledger, positions.entry(ledger.asset()).or_default());
        }
        positions.into_iter().map(|(asset, position)| Position { asset, ..position }).collect()
    }

    fn count(&self, ledger: &Ledger, position: &mut Position) {
        // A ledger that a peer proposed counts only once our own funds are in it.
        if ledger.leads() || ledger.has_lent() {
            position.guarantees.push(ledger.targets().count());
        }
        let (me, peer) = (self.me, ledger.counterparty());
        let is_disputed = ledger.life().phase == Phase::Disputed;
        let mut held = ledger.own_funds();
        if ledger.is_usable() {
            add(&mut position.spendable, ledger.spare(me));
            add(&mut position.receivable, ledger.spare(peer));
            held = held.saturating_sub(ledger.spare(me));
        }
        add(if is_disputed { &mut position.in_dispute } else { &mut position.locked }, held);
        for (channel, payment) in self.funded_by(ledger).filter(|(c, _)| ledger.guarantees(c.id()))
        {
            let is_incoming = channel.proposer() == Some(peer);
            let ours = if is_incoming {
                payment.payout()
            } else {
                payment.amount().saturating_sub(payment.payout())
            };
            let is_disputed = is_disputed || payment.life().phase == Phase::Disputed;
            add(if is_disputed { &mut position.in_dispute } else { &mut position.locked }, ours);
        }
    }
}

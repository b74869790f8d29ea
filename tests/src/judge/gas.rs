//! What an honest node may spend gas on, and what it may take on with the gas that it has.
//!
//! A node weighs a decision once, at the price of that moment. So it may call dust whatever was
//! dust at the highest price that it has been told, and may spend by the lowest.

use std::collections::BTreeSet;

use nitro_engine::api::{ChannelStatus, Request};
use nitro_protocols::{
    Address, Amount, ChannelId, Message, TopUpMessage,
    adjudicator::Call,
    gas::{self, Gas},
};

use super::{
    Channel, Dossier, Judge, State, rule,
    signing::{Signing, require},
};
use crate::NodeId;

#[derive(Debug, Default)]
pub(crate) struct Fuel {
    latest: Option<Gas>,
    cheapest: Option<Gas>,
    dearest: Gas,
    /// The channels that its callers have closed with force.
    forced: BTreeSet<ChannelId>,
    /// The ledgers that its callers have closed, topped up or withdrawn from.
    busy: BTreeSet<ChannelId>,
}

impl Fuel {
    pub(super) fn note(&mut self, gas: Gas) {
        self.latest = Some(gas);
        self.cheapest = self.cheapest.into_iter().chain([gas]).min_by_key(|it| it.per_million);
        self.dearest.per_million = self.dearest.per_million.max(gas.per_million);
    }

    pub(super) fn restart(&mut self) {
        self.latest = None;
    }

    /// A hub takes a deposit that it has sold to the chain, if the buyer does not pay.
    pub(super) fn shown(&mut self, message: &Message) {
        if let Message::TopUp { ledger, body: TopUpMessage::Buy(_), .. } = message {
            self.busy.insert(*ledger);
        }
    }

    pub(super) fn asked(&mut self, request: &Request) {
        match request {
            Request::CloseLedger(params) | Request::ClosePaymentChannel(params) => {
                self.forced.extend((params.force == Some(true)).then_some(params.channel_id));
                self.busy.insert(params.channel_id);
            }
            Request::Deposit { params, .. } => _ = self.busy.insert(params.channel_id),
            _ => {}
        }
    }
}

impl Dossier {
    /// In the simulator a token has no price, or that of the coin.
    fn is_priced(&self, asset: Address) -> bool {
        asset == Address::ZERO || self.config.coin_prices.contains_key(&asset)
    }

    /// The most that it may give up in one channel, rather than pay for a window.
    pub(crate) fn most_dust(&self, asset: Address) -> Amount {
        let cost = self.fuel.dearest.cost(gas::BEGIN_AND_CLAIM).saturating_sub(1.into());
        if self.is_priced(asset) { cost } else { Amount::ZERO }
    }

    pub(super) fn may_be_dust(&self, asset: Address, amount: Amount, gas: u64) -> bool {
        self.is_priced(asset) && amount < self.fuel.dearest.cost(gas)
    }

    fn may_be_worth(&self, asset: Address, amount: Amount, gas: u64) -> bool {
        !self.is_priced(asset) || amount >= self.fuel.cheapest.unwrap_or_default().cost(gas)
    }

    /// Whether it is a hub that takes idle capacity back, and this is worth ten times the gas.
    fn may_free(&self, ledger: &Channel, newest: &State) -> bool {
        let own = newest.balance(ledger.fixed.index_of(self.address).unwrap());
        let gas = 10 * gas::leaving(newest.guarantees().len());
        self.config.free_idle_after.is_some() && self.may_be_worth(ledger.asset(), own, gas)
    }

    fn has_disputed(&self, id: ChannelId) -> bool {
        self.channels.get(&id).is_some_and(|it| it.was_disputed)
    }
}

impl Judge {
    /// Holds a call that `node` wants to rule 21.
    pub(super) fn check_worth(&self, node: NodeId, call: &Call) {
        let (id, dossier) = (call.channel(), &self.nodes[node]);
        let Some(channel) = self.book.channels.get(&id).filter(|_| !dossier.lies) else { return };
        if dossier.fuel.forced.contains(&id) {
            return;
        }
        match call {
            Call::Claim { voucher, .. } => {
                let is_payee = channel.fixed.participants.last() == Some(&dossier.address);
                let stake = if is_payee {
                    voucher.map(|it| it.total).unwrap_or_default()
                } else {
                    channel.size()
                };
                let is_worth = dossier.may_be_worth(channel.asset(), stake, gas::of(call));
                let is_needed = is_worth || self.has_contested_ledger(node, channel);
                rule!(is_needed, node, id, "rule 21: spends gas on a claim with {stake} at stake");
            }
            Call::Challenge { .. } if channel.is_ledger && !dossier.sight(id).was_contested => {
                self.check_ledger_worth(node, channel);
            }
            _ => {}
        }
    }

    fn has_contested_ledger(&self, node: NodeId, channel: &Channel) -> bool {
        let dossier = &self.nodes[node];
        let ledgers = self.book.channels.values().filter(|it| it.is_ledger);
        // A call leaves before the events of its commit, so a ledger that is in dispute as of this
        // commit may show only by what it wants.
        ledgers.filter(|it| it.states.iter().any(|state| state.funds(channel.id))).any(|ledger| {
            dossier.has_disputed(ledger.id)
                || dossier.sight(ledger.id).was_contested
                || dossier.fuel.forced.contains(&ledger.id)
                || dossier.just_wanted.contains(&ledger.id)
        })
    }

    fn check_ledger_worth(&self, node: NodeId, ledger: &Channel) {
        let (id, dossier) = (ledger.id, &self.nodes[node]);
        let Some(newest) = ledger.newest_at(node) else { return };
        let status = |id| dossier.channels.get(&id).map(|it| it.status);
        let is_busy = dossier.fuel.busy.contains(&id)
            || ledger.predecessor.is_some()
            || dossier.may_free(ledger, newest)
            || self.book.successors(id).next().is_some()
            || dossier.channels.get(&id).is_none_or(|it| it.was_closing || !it.was_open);
        let targets = newest.guarantees().iter().map(|it| (ChannelId(it.destination.0), it.amount));
        if is_busy || targets.clone().any(|(id, _)| dossier.fuel.forced.contains(&id)) {
            return;
        }
        // A guarantee that the node has proposed may be in a state that only the peer holds.
        let pending = ledger.states.iter().filter(|it| it.part.turn == newest.part.turn + 1);
        let pending = pending.flat_map(|it| it.guarantees());
        let targets = targets.chain(pending.map(|it| (ChannelId(it.destination.0), it.amount)));
        let closing: BTreeSet<_> =
            targets.filter(|(id, _)| status(*id) != Some(ChannelStatus::Open)).collect();
        let stake = Amount::saturating_sum(closing.iter().map(|(_, amount)| *amount));
        let is_forced = closing.iter().any(|(id, _)| dossier.fuel.forced.contains(id));
        let is_worth =
            dossier.may_be_worth(ledger.asset(), stake, gas::leaving(newest.guarantees().len()));
        rule!(
            is_worth || is_forced,
            node,
            id,
            "rule 21: takes the ledger to the chain for {stake}"
        );
    }
}

impl Signing<'_> {
    /// A hub or payee needs at least the gas to leave one ledger with this channel alone.
    pub(super) fn check_gas_account(&self) {
        let dossier = &self.judge.nodes[self.node];
        let Some(gas) = dossier.fuel.latest.filter(|_| self.index > 0) else { return };
        let needed = gas.cost(gas::leaving(1)).min(self.channel.size());
        require!(
            self,
            gas.balance >= needed,
            "rule 2: takes a channel on with {} for gas",
            gas.balance
        );
    }
}

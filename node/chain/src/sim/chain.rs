//! Blocks, balances and reorganisations.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use nitro_protocols::{
    Address, Amount, ChannelId, Hash, Network,
    adjudicator::{Call, Recorded, Status, Window},
    gas::{self, Gas},
    keccak,
};

use super::{
    Revert,
    adjudicator::{Draft, is_account},
    claims::Stored,
    history::History,
};

/// An asset, and the account or channel that has some of it.
pub(super) type Purse = (Address, Hash);

/// A chain with the adjudicator and its apps on it. Each transaction has a block of its own.
#[derive(Debug, Clone)]
pub struct Chain {
    network: Network,
    /// The first payment app, which stays deployed beside the one that takes claims.
    first_app: Address,
    /// By block number.
    times: Vec<u64>,
    transactions: Vec<Arc<Transaction>>,
    pub(super) funds: History<Purse, Amount>,
    pub(super) statuses: History<ChannelId, Status>,
    pub(super) claims: History<ChannelId, Stored>,
    /// In wei for a million gas.
    gas_price: Amount,
    gas_spent: History<Address, Amount>,
    /// How much an account can have spent on gas before it runs out. Other accounts never do.
    gas_limits: BTreeMap<Address, Amount>,
    pub(super) assets: BTreeSet<Address>,
    pub(super) refusers: BTreeSet<Address>,
}

/// A call that succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transaction {
    pub block: u64,
    pub sender: Address,
    pub call: Call,
    /// The channel that its events name.
    pub channel: ChannelId,
    /// What it left of the outcome, if it was a transfer or a `reclaim`.
    pub remainder: Option<Recorded>,
}

impl Chain {
    /// No real chain has this id: it spells `sim`.
    pub const CHAIN_ID: u64 = 0x73_69_6d;

    /// A chain whose first block is at `time`, in seconds.
    pub fn new(time: u64) -> Self {
        let address = |name: &str| Address::from_word(keccak(name.as_bytes()));
        let network = Network {
            chain_id: Self::CHAIN_ID,
            adjudicator: address("sim adjudicator"),
            consensus_app: address("sim consensus app"),
            payment_app: address("sim claim app"),
            takes_claims: true,
        };
        Self::on(network, time).with_first_app(address("sim payment app"))
    }

    /// A model of the contracts at these addresses.
    pub fn on(network: Network, time: u64) -> Self {
        Self {
            network,
            first_app: if network.takes_claims { Address::ZERO } else { network.payment_app },
            // At time zero, `conclude` would record a deadline that means "none".
            times: vec![time.max(1)],
            transactions: Vec::new(),
            funds: History::new(),
            statuses: History::new(),
            claims: History::new(),
            gas_price: Amount::ZERO,
            gas_spent: History::new(),
            gas_limits: BTreeMap::new(),
            assets: [Address::ZERO].into(),
            refusers: [network.adjudicator, network.consensus_app, network.payment_app].into(),
        }
    }

    /// Also has the first payment app, at this address.
    pub fn with_first_app(mut self, first_app: Address) -> Self {
        self.first_app = first_app;
        self.refuse_ether(first_app);
        self
    }

    pub fn network(&self) -> Network {
        self.network
    }

    /// The network of a node that is still configured with the first payment app.
    pub fn first_network(&self) -> Network {
        Network { payment_app: self.first_app, takes_claims: false, ..self.network }
    }

    pub(super) fn is_claim_app(&self, app: Address) -> bool {
        self.network.claim_app() == Some(app)
    }

    /// In wei for a million gas. Gas is free until this is set.
    pub fn set_gas_price(&mut self, per_million: Amount) {
        self.gas_price = per_million;
    }

    /// Leaves `account` this much wei for gas, apart from its balances. It is unlimited until then.
    pub fn set_gas(&mut self, account: Address, amount: Amount) {
        self.gas_limits.insert(account, self.gas_spent(account).saturating_add(amount));
    }

    /// In wei, on the calls that are in the chain. A call that reverts costs nothing, since a
    /// client tries each one before it sends it.
    pub fn gas_spent(&self, account: Address) -> Amount {
        self.gas_spent.get(&account, self.height())
    }

    /// The price of gas, and what `account` has left to pay it with.
    pub fn gas(&self, account: Address) -> Gas {
        let limit = self.gas_limits.get(&account);
        let balance = limit.map_or(Amount::MAX, |all| all.saturating_sub(self.gas_spent(account)));
        Gas { per_million: self.gas_price, balance }
    }

    /// The newest block's number.
    pub fn height(&self) -> u64 {
        self.times.len() as u64 - 1
    }

    /// The newest block's time.
    pub fn time(&self) -> u64 {
        self.time_at(self.height())
    }

    pub(super) fn time_at(&self, block: u64) -> u64 {
        self.times[block as usize]
    }

    /// Gives `owner` more of an asset, out of reach of any reorganisation. An asset other than
    /// zero is a plain token from then on.
    pub fn fund(&mut self, asset: Address, owner: Address, amount: Amount) {
        self.assets.insert(asset);
        self.funds.rewrite((asset, owner.to_word()), |had| had.saturating_add(amount));
    }

    pub(super) fn tokens(&self) -> Vec<Address> {
        self.assets.iter().copied().filter(|asset| *asset != Address::ZERO).collect()
    }

    /// Moves what `from` holds to another account, in a new block.
    pub(super) fn transfer(&mut self, asset: Address, from: Address, to: Address, amount: Amount) {
        self.mine(self.time());
        let left = self.balance(asset, from).saturating_sub(amount);
        self.funds.set((asset, from.to_word()), self.height(), left);
        let held = self.balance(asset, to).saturating_add(amount);
        self.funds.set((asset, to.to_word()), self.height(), held);
    }

    /// Makes `account` a contract that reverts when it is sent the native asset.
    pub fn refuse_ether(&mut self, account: Address) {
        self.refusers.insert(account);
    }

    pub fn balance(&self, asset: Address, owner: Address) -> Amount {
        self.funds.get(&(asset, owner.to_word()), self.height())
    }

    pub fn holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        self.holdings_at(asset, channel, self.height())
    }

    pub(super) fn holdings_at(&self, asset: Address, channel: ChannelId, block: u64) -> Amount {
        if is_account(channel.to_word()) {
            return Amount::ZERO;
        }
        self.funds.get(&(asset, channel.to_word()), block)
    }

    pub fn status(&self, channel: ChannelId) -> Status {
        self.statuses.get(&channel, self.height())
    }

    pub fn window(&self, channel: ChannelId) -> Window {
        self.claims.get(&channel, self.height()).window
    }

    /// Oldest first.
    pub fn transactions(&self) -> impl DoubleEndedIterator<Item = &Transaction> {
        self.transactions_after(0)
    }

    pub(super) fn transactions_after(
        &self,
        block: u64,
    ) -> impl DoubleEndedIterator<Item = &Transaction> {
        self.transactions[self.count_up_to(block)..].iter().map(Arc::as_ref)
    }

    fn count_up_to(&self, block: u64) -> usize {
        self.transactions.partition_point(|transaction| transaction.block <= block)
    }

    /// Adds an empty block. Time never runs backwards.
    pub fn mine(&mut self, time: u64) {
        self.times.push(time.max(self.time()));
    }

    /// Runs a call in a new block, at the newest block's time. A revert changes nothing.
    pub fn execute(&mut self, sender: Address, call: &Call) -> Result<(), Revert> {
        let changes = Draft::run(self, sender, call)?;
        let tank = self.gas(sender);
        let cost = tank.cost(gas::of(call));
        if cost > tank.balance {
            return Err(Revert::NO_FUNDS);
        }
        self.mine(self.time());
        let (block, channel) = (self.height(), changes.channel);
        self.gas_spent.set(sender, block, self.gas_spent(sender).saturating_add(cost));
        if let Some(stored) = changes.claims {
            self.claims.set(channel, block, stored);
        }
        for (purse, amount) in changes.funds {
            self.funds.set(purse, block, amount);
        }
        self.statuses.set(channel, block, changes.status);
        let (call, remainder) = (call.clone(), changes.remainder);
        self.transactions.push(Arc::new(Transaction { block, sender, call, channel, remainder }));
        Ok(())
    }

    /// Replaces the newest `depth` blocks with empty ones, and returns the calls that they held.
    /// A client with `n` confirmations is safe up to a depth of `n - 1`.
    pub fn reorg(&mut self, depth: u64) -> Vec<(Address, Call)> {
        let fork = self.height().saturating_sub(depth);
        self.funds.forget_after(fork);
        self.statuses.forget_after(fork);
        self.claims.forget_after(fork);
        self.gas_spent.forget_after(fork);
        let dropped = self.transactions.split_off(self.count_up_to(fork));
        dropped.iter().map(|dropped| (dropped.sender, dropped.call.clone())).collect()
    }
}

//! The types for hubs' terms and fees, and for moving money into and out of an open ledger.

use nitro_protocols::{Address, Amount, ChannelId};

use super::{
    Seconds,
    params::{exact, exact_or_null},
    schema,
};

params! {
    #[derive(Default)]
    GetTerms {
        ;
        /// Gives the terms for this peer. By default, those for a peer that has no override.
        peer: Address,
    }

    /// Replaces the override for one peer in one asset. A field that is left out goes back to the
    /// node's configuration, unless `merge` is set.
    SetTerms {
        peer: Address,
        ;
        /// The native asset by default.
        asset: Address,
        #[serde(default, deserialize_with = "exact_or_null")]
        max_deposit: Amount,
        #[serde(default, deserialize_with = "exact_or_null")]
        channel_fee: Amount,
        /// 1,000,000 at most.
        channel_fee_ppm: u32,
        /// 1,000,000 at most.
        capacity_fee_ppm: u32,
        /// Keep the current override of each field that is left out. Otherwise such a field goes
        /// back to the node's configuration.
        merge: bool,
        idempotency_key: String,
    }

    RequestTerms {
        /// A peer that is connected.
        hub: Address,
        ;
    }

    QuoteChannel {
        payee: Address,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// In order from the payer. Left out, the node finds the cheapest.
        intermediaries: Vec<Address>,
        /// The native asset by default.
        asset: Address,
        challenge_duration: Seconds,
    }

    DepositToLedger {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        idempotency_key: String,
    }

    BuyCapacity {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// The most to pay. By default 1% of `amount`, rounded up. The hub is not told.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_fee: Amount,
        idempotency_key: String,
    }

    SetStandingOrder {
        channel_id: ChannelId,
        /// Buy when this node can receive less than this, counting what its buyers have locked and
        /// not yet paid.
        #[serde(deserialize_with = "exact")]
        below: Amount,
        /// What to buy each time.
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// The most to pay each time. By default 1% of `amount`, rounded up.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_fee: Amount,
        idempotency_key: String,
    }

    CancelStandingOrder {
        channel_id: ChannelId,
        ;
        idempotency_key: String,
    }

    WithdrawFromLedger {
        channel_id: ChannelId,
        ;
        /// Left out, all of this node's balance, with the takings of its open payment channels.
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        /// First close the payment channels that the ledger funds. Otherwise they stay open.
        drain: bool,
        idempotency_key: String,
    }
}

objects! {
    /// What a node offers one peer. Peers send each other the same object.
    #[derive(Debug)]
    Terms {
        /// The native asset first.
        assets: Vec<AssetTerms>,
        /// The challenge duration that the node proposes, in seconds.
        challenge_duration: u64,
        /// The shortest that it accepts, in seconds.
        min_challenge_duration: u64,
        /// The longest that it accepts, in seconds.
        max_challenge_duration: u64,
        /// In seconds, how long a ledger may go unused before the node takes back what it has lent
        /// there. Left out if it never does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        free_idle_after: Option<u64>,
        serves_mailbox: bool,
        /// The peers that have an override. Only `nitro_getTerms` without a `peer` lists them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        overridden: Vec<Address>,
    }

    #[derive(Debug)]
    AssetTerms {
        asset: Address,
        /// The most that the hub deposits into ledgers with the peer.
        max_deposit: Amount,
        /// The most that it deposits for all peers together, if it has a limit.
        max_total_deposit: Option<Amount>,
        /// What `maxDeposit` and `maxTotalDeposit` leave for the peer to buy.
        available: Amount,
        /// What it charges for a deposit, in millionths of it, rounded up.
        capacity_fee_ppm: u32,
        /// The flat fee for each payment channel from the peer.
        channel_fee: Amount,
        /// The proportional fee on top, in millionths of the channel's size, rounded up.
        channel_fee_ppm: u32,
    }
}

/// The most that is paid for `amount` of capacity in an open ledger, unless the caller says.
pub fn default_capacity_fee(amount: Amount) -> Amount {
    amount.millionths(10_000)
}

impl AssetTerms {
    /// The price of a deposit of `amount`.
    pub fn capacity_fee(&self, amount: Amount) -> Amount {
        amount.millionths(self.capacity_fee_ppm)
    }
}

objects! {
    /// What a payment channel would cost now. The hubs are not bound by it, so pass `fee` as `maxFee`.
    #[derive(Debug)]
    Quote {
        fee: Amount,
        intermediaries: Vec<Address>,
        /// Each intermediary's part of `fee`.
        fees: Vec<Amount>,
        /// The payee is not connected to its neighbour on this path, so a channel would wait for it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        payee_away: bool,
    }
}

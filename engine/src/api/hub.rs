//! Hubs' terms and fees, and moving money into and out of an open ledger.

use nitro_protocols::{Address, Amount, ChannelId};
use serde::{Deserialize, Serialize};

use super::{
    Seconds,
    params::{exact, exact_or_null, params},
};

params! {
    GetTerms {
        ;
        /// Gives what this peer is offered. Left out, what a new one is.
        peer: Address,
    }
}

params! {
    /// Replaces what is set for one peer in one asset. What is left out is as configured.
    SetTerms {
        peer: Address,
        ;
        asset: Address,
        #[serde(default, deserialize_with = "exact_or_null")]
        max_deposit: Amount,
        #[serde(default, deserialize_with = "exact_or_null")]
        channel_fee: Amount,
        channel_fee_ppm: u32,
        capacity_fee_ppm: u32,
        /// What is left out stays as it was set.
        merge: bool,
        idempotency_key: String,
    }
}

params! {
    RequestTerms {
        /// A peer that is connected.
        hub: Address,
        ;
    }
}

params! {
    QuoteChannel {
        payee: Address,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// In order from the payer. Left out, the node finds the cheapest.
        intermediaries: Vec<Address>,
        asset: Address,
        challenge_duration: Seconds,
    }
}

params! {
    DepositToLedger {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        idempotency_key: String,
    }
}

params! {
    WithdrawFromLedger {
        channel_id: ChannelId,
        ;
        /// Left out, all of this node's balance.
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        /// First close the payment channels that the ledger funds.
        drain: bool,
        idempotency_key: String,
    }
}

impl Default for GetTerms {
    fn default() -> Self {
        Self::new()
    }
}

/// What a node offers one peer. Peers send each other the same object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Terms {
    /// The native asset first.
    pub assets: Vec<AssetTerms>,
    /// In seconds, like the next two: what it proposes itself.
    pub challenge_duration: u64,
    pub min_challenge_duration: u64,
    pub max_challenge_duration: u64,
    pub serves_mailbox: bool,
    /// In a node's own terms for no peer in particular: the peers that have others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overridden: Vec<Address>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AssetTerms {
    pub asset: Address,
    /// The most that it locks toward the peer.
    pub max_deposit: Amount,
    /// The most that it locks toward all peers together, if it has a limit.
    pub max_total_deposit: Option<Amount>,
    /// What those two leave for a new ledger with the peer.
    pub available: Amount,
    /// What it charges for that deposit, in millionths of it, rounded up.
    pub capacity_fee_ppm: u32,
    /// What it charges for each payment channel from the peer.
    pub channel_fee: Amount,
    /// And this many millionths of the channel's size, rounded up.
    pub channel_fee_ppm: u32,
}

impl AssetTerms {
    /// The price of a deposit of `amount`.
    pub fn capacity_fee(&self, amount: Amount) -> Amount {
        amount.millionths(self.capacity_fee_ppm)
    }
}

/// What a payment channel would cost now. It promises nothing: pass `fee` as `maxFee`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quote {
    pub fee: Amount,
    pub intermediaries: Vec<Address>,
    /// Each intermediary's part of it.
    pub fees: Vec<Amount>,
}

/// What a node has in its ledgers, and has earned, in one asset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Position {
    pub asset: Address,
    /// What new payment channels could draw on.
    pub spendable: Amount,
    /// What its neighbours could fund toward it.
    pub receivable: Amount,
    /// Its own, but in payment channels or in ledgers that are opening or closing.
    pub locked: Amount,
    /// Its own, but in a ledger or payment channel that is being settled on chain.
    pub in_dispute: Amount,
    /// Earned as a hub, by the payment channels that have ended.
    pub channel_fees: Amount,
    /// Earned by its deposits.
    pub capacity_fees: Amount,
    /// For each ledger that may need defending, the guarantees that it holds or has promised.
    pub guarantees: Vec<usize>,
}

//! The parameters and results of the calls that the node answers without its engine.

use nitro_protocols::Network;
use serde::{Deserialize, Serialize};

use crate::{Address, Amount, ChannelId};

/// Who a node is, and which chain it works on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Info {
    pub address: Address,
    pub peer_id: String,
    /// Where peers can reach it.
    pub multiaddrs: Vec<String>,
    pub chain_id: u64,
    pub version: String,
    pub contracts: Contracts,
    /// The ERC-20 tokens allowed besides the native asset.
    pub tokens: Vec<Token>,
    /// What needs the operator's attention, such as a chain that cannot be read or too little gas.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Contracts {
    pub adjudicator: Address,
    pub consensus_app: Address,
    pub payment_app: Address,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    pub address: Address,
    /// The contract's own text.
    pub symbol: String,
    pub decimals: u8,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ConnectPeer {
    pub multiaddr: String,
    /// Accepted as on every call that changes something. Connecting is safe to repeat without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idempotency_key: Option<String>,
}

/// The peer that answered at a multiaddr.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Connected {
    pub address: Address,
}

/// The answer to a 402.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Authorized {
    /// The value of the `Authorization` header, good for one request.
    pub authorization: String,
    pub channel_id: ChannelId,
    pub request_id: String,
    /// The most that the seller may charge.
    pub amount: Amount,
    /// What the call paid, beyond the credit that the channel had.
    pub added: Amount,
    /// What the call paid hubs on top of that, for a new channel.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub fee: Amount,
    /// Zero for a price per request.
    pub per_byte: Amount,
}

impl Info {
    #[doc(hidden)]
    pub fn new(
        address: Address,
        peer_id: String,
        multiaddrs: Vec<String>,
        network: Network,
        tokens: Vec<Token>,
        problems: Vec<String>,
    ) -> Self {
        let Network { chain_id, adjudicator, consensus_app, payment_app, .. } = network;
        let contracts = Contracts { adjudicator, consensus_app, payment_app };
        let version = env!("CARGO_PKG_VERSION").into();
        Self { address, peer_id, multiaddrs, chain_id, version, contracts, tokens, problems }
    }
}

impl Token {
    #[doc(hidden)]
    pub fn new(address: Address, symbol: String, decimals: u8) -> Self {
        Self { address, symbol, decimals }
    }
}

impl ConnectPeer {
    pub fn new(multiaddr: impl Into<String>) -> Self {
        Self { multiaddr: multiaddr.into(), idempotency_key: None }
    }
}

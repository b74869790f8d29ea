//! The types of `nitro_getInfo` and `nitro_connectPeer`, which the node answers without its engine.

use nitro_protocols::{Address, Network};
use serde::{Deserialize, Serialize};

use super::schema;

objects! {
    /// Who a node is, and which chain it works on.
    #[derive(Debug)]
    Info {
        address: Address,
        peer_id: String,
        /// Where peers can reach it.
        multiaddrs: Vec<String>,
        chain_id: u64,
        version: String,
        contracts: Contracts,
        /// The ERC-20 tokens allowed besides the native asset.
        tokens: Vec<Token>,
        /// What needs the operator's attention, such as a chain that cannot be read or too little gas.
        problems: Vec<String>,
    }

    #[derive(Debug, Copy)]
    Contracts {
        adjudicator: Address,
        consensus_app: Address,
        payment_app: Address,
    }

    #[derive(Debug)]
    Token {
        address: Address,
        /// As the token's contract gives it, so anyone may have chosen it.
        symbol: String,
        decimals: u8,
    }

    /// The peer that answered at a multiaddr.
    #[derive(Debug, Copy)]
    Connected {
        address: Address,
    }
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

/// Written out, since `new` takes any kind of string.
impl schema::Params for ConnectPeer {
    const FIELDS: &'static [schema::Field] =
        &[field!(multiaddr: String;), field!(idempotency_key: String; [optional])];

    fn key(&self) -> Option<&str> {
        self.idempotency_key.as_deref()
    }
}

impl Connected {
    #[doc(hidden)]
    pub fn new(address: Address) -> Self {
        Self { address }
    }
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

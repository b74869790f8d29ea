//! What the core and the runtime say to each other about sales and purchases whose money moves on
//! chain. None of it is part of the RPC API.

use nitro_protocols::{Address, Amount, Hash, Millis};
use serde::{Deserialize, Serialize};

use super::{Authorization, StoreAuthorization};

/// An authorization that has bought a response. It is kept until it has expired, so that it buys no
/// second one even if a provider's view of the chain is behind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    pub authorization: Authorization,
    /// The hash of the name of the attempt that it paid for.
    pub hold: Hash,
    /// A block at which it was unused.
    pub block: u64,
    /// Until then, only another facilitator sends it.
    pub send_after: Millis,
    pub delivery: Delivery,
    /// A confirmed block has shown what became of it.
    pub is_final: bool,
}

/// Whether the buyer of a collection gets its response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    /// The seller has yet to ask for the collection.
    Undecided,
    /// Only if the seller gets the node's answer. A restart makes it `Withheld`.
    OnAnswer,
    /// Unless the node tells the seller otherwise.
    Promised,
    Withheld,
    /// It was undecided when the store was restored, which may lack the decision.
    MaybeServed,
    /// It was withheld when the store was restored, which may lack the refund.
    MaybeRefunded,
}

impl Delivery {
    /// If not, the node does not send the authorization.
    pub fn is_expected(self) -> bool {
        matches!(self, Self::OnAnswer | Self::Promised)
    }

    /// Whether the node gives the money back if it arrives all the same.
    pub fn is_refundable(self) -> bool {
        matches!(self, Self::Undecided | Self::Withheld)
    }
}

/// A refund that the wallet has yet to land.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repayment {
    pub transfer_id: String,
    pub to: Address,
    pub asset: Address,
    pub amount: Amount,
}

/// What still needs the chain, by the id of its sale.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    pub collections: Vec<(u64, Collection)>,
    pub repayments: Vec<(u64, Repayment)>,
}

/// The core's part of a seller's terms.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selling {
    pub challenge_key: Hash,
    /// In wei. None until the chain client has read it.
    pub million_gas: Option<Amount>,
    /// By token, the most that one of the chain's coins is taken to cost. Zero makes gas free.
    pub coin_prices: Vec<(Address, Amount)>,
}

/// A step in the settlement of one sale.
#[derive(Debug, Clone)]
pub enum Settlement {
    /// Makes the sale of an authorization that was unused at `block`.
    Begin { params: Box<StoreAuthorization>, block: u64 },
    /// The seller means to serve the buyer.
    Deliver { sale_id: u64, delivery: Delivery },
    /// A block has the transfer.
    Paid { sale_id: u64, transaction: Hash, gas_spent: Amount, is_final: bool },
    /// No block has the transfer, though one may have had it before a reorganisation.
    Pending { sale_id: u64 },
    /// A confirmed block shows that the transfer can never happen.
    Void { sale_id: u64 },
    /// The transfer would fail now, so the seller is told to refuse the response.
    Withhold { sale_id: u64 },
    /// The wallet has finished with a refund.
    Repaid { sale_id: u64, has_left: bool },
}

/// An x402 transfer for the node to sign, and the request that it pays for.
#[derive(Debug, Clone)]
pub struct SignTransfer {
    pub asset: Address,
    /// The name and the version in the token's EIP-712 domain.
    pub domain: [String; 2],
    pub payee: Address,
    pub amount: Amount,
    pub seconds_valid: u64,
    pub method: String,
    pub url: String,
}

/// A transfer that the node has signed, and counts as spent until it has expired unused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debit {
    pub purchase_id: u64,
    pub asset: Address,
    pub nonce: Hash,
    /// In Unix seconds.
    pub valid_before: u64,
}

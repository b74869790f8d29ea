//! Identifies the chain and contracts that a node uses, and compares them with a peer's.

use serde::{Deserialize, Serialize};

use crate::{dialect::Dialect, ids::Address};

/// The chain and contracts that a node's channels live on.
///
/// No state signs the chain id or the adjudicator, so peers compare this when they connect and
/// a store is bound to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub chain_id: u64,
    pub adjudicator: Address,
    pub consensus_app: Address,
    /// Zero in go-nitro's dialect, which has none.
    pub payment_app: Address,
    /// The payment app is the one with a claim window, not the first one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_claims: bool,
}

impl Network {
    pub fn dialect(&self) -> Dialect {
        Dialect::of_payment_app(self.payment_app)
    }

    /// The payment app, if it is the one that keeps claim windows.
    pub fn claim_app(&self) -> Option<Address> {
        self.takes_claims.then_some(self.payment_app)
    }

    /// Whether a store may move from this network to `other`: from the first payment app to one
    /// that takes claims, with all else equal.
    pub fn upgrades_to(&self, other: &Self) -> bool {
        !self.takes_claims && other.takes_claims && self.peer_mismatch(other).is_none()
    }

    /// The first difference that keeps two nodes from connecting. The payment app is none, since
    /// they may have channels to close under an app that one of them has left.
    pub fn peer_mismatch(&self, other: &Self) -> Option<(&'static str, String, String)> {
        let is_same_dialect = self.dialect() == other.dialect();
        let payment_app = if is_same_dialect { self.payment_app } else { other.payment_app };
        self.mismatch(&Self { payment_app, ..*other })
    }

    /// Names the first difference, as what differs, our value and the other's.
    pub fn mismatch(&self, other: &Self) -> Option<(&'static str, String, String)> {
        if self.chain_id != other.chain_id {
            return Some(("chain", self.chain_id.to_string(), other.chain_id.to_string()));
        }
        if self.dialect() != other.dialect() {
            return Some(("dialect", self.dialect().to_string(), other.dialect().to_string()));
        }
        [
            ("adjudicator", self.adjudicator, other.adjudicator),
            ("consensus app", self.consensus_app, other.consensus_app),
            ("payment app", self.payment_app, other.payment_app),
        ]
        .into_iter()
        .find(|(_, ours, theirs)| ours != theirs)
        .map(|(what, ours, theirs)| (what, ours.to_string(), theirs.to_string()))
    }
}

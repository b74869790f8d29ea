//! Asking neighbours for a way to a payee. Neither question nor answer is stored or sent again.

use crate::prelude::*;

/// Asks whether the reader could be a hub of this payment channel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    /// Chosen by the sender, and repeated in the finding.
    pub id: u64,
    pub payee: Address,
    pub asset: Address,
    pub amount: Amount,
    pub challenge_duration: u64,
    /// The payer and the hubs so far, ending with the sender.
    pub behind: Vec<Address>,
    /// Exactly how many hubs are to follow the reader.
    pub further: usize,
    /// The hubs that are to follow the reader, if only one route is asked about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ahead: Vec<Address>,
    /// Only routes whose fees, from the reader on, are below this are wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub below: Option<Amount>,
    /// The question is for the reader's terms instead. Anyone may ask that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asks_terms: bool,
}

/// The answer to a query. It reserves nothing, and binds no hub.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub id: u64,
    pub routes: Vec<Route>,
    pub gaps: Gaps,
    /// The sender has a ledger with nobody else.
    pub is_leaf: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// From the sender of the finding to the payee's neighbour.
    pub hubs: Vec<Address>,
    /// The last hub has no connection to the payee.
    #[serde(default)]
    pub is_payee_away: bool,
    /// What each of the hubs charges. Those that are missing at the end are zero.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fees: Vec<Amount>,
}

impl Route {
    pub fn fee(&self) -> Amount {
        Amount::saturating_sum(self.fees.iter().copied())
    }
}

/// Why hubs further along found no more routes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    /// A hub has a ledger with the payee, without room for the amount.
    pub capacity: bool,
    /// A hub does not accept the channel from its neighbour.
    pub terms: bool,
    /// A hub was busy or silent, or a ledger was not ready, so asking again soon may find more.
    pub answer: bool,
    /// The payer's ledger cannot hold the amount together with the first hub's fee.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fee: bool,
    /// A ledger holds its limit of guarantees.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub places: bool,
}

impl Query {
    pub const MAX_HUBS: usize = 3;
}

impl Finding {
    pub const MAX_ROUTES: usize = 8;
}

impl Gaps {
    pub const NONE: Self =
        Self { capacity: false, terms: false, answer: false, fee: false, places: false };
    pub const CAPACITY: Self = Self { capacity: true, ..Self::NONE };
    pub const TERMS: Self = Self { terms: true, ..Self::NONE };
    pub const ANSWER: Self = Self { answer: true, ..Self::NONE };
    pub const FEE: Self = Self { fee: true, ..Self::NONE };
    pub const PLACES: Self = Self { places: true, ..Self::NONE };

    pub fn add(&mut self, other: Self) {
        self.capacity |= other.capacity;
        self.terms |= other.terms;
        self.answer |= other.answer;
        self.fee |= other.fee;
        self.places |= other.places;
    }
}

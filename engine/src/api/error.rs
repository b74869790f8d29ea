//! Why a call failed. Programs decide by the kind and by `data`; the message is for people.

use serde::Serialize;
use serde_json::{Map, Value};

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:literal,)*) => {
        /// Why a call failed. Each kind has a JSON-RPC error code that never changes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            pub fn code(self) -> i32 {
                match self {
                    $(Self::$kind => $code,)*
                }
            }

            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

error_kinds! {
    /// A parameter is missing, malformed, zero or out of range.
    InvalidParams = -32602,
    /// The token has been revoked, or has expired.
    Unauthorized = -32001,
    UnknownChannel = 1001,
    UnknownObjective = 1002,
    /// No address is known for the peer.
    UnknownPeer = 1003,
    /// Only the payer, or only the payee, may make this call.
    WrongRole = 1004,
    /// The channel or objective is not in a status that allows this call.
    WrongStatus = 1005,
    /// The channel, ledger or wallet does not hold enough.
    InsufficientFunds = 1006,
    /// There is no open ledger for the first hop.
    NoLedger = 1007,
    /// The ledger still funds a payment channel.
    LedgerInUse = 1008,
    InvalidVoucher = 1009,
    /// The idempotency key was used with other parameters.
    IdempotencyConflict = 1010,
    /// The payment is stored here, but the payee has not confirmed it.
    NotConfirmed = 1011,
    /// The node has not caught up with the chain.
    ChainBehind = 1012,
    /// The events after that `seq` are no longer retained.
    EventsExpired = 1013,
    /// The subscriber fell behind and was dropped.
    SubscriberLagged = 1014,
    /// A limit was reached.
    Busy = 1015,
    ShuttingDown = 1016,
    /// The peer could not be reached, or is on another network.
    PeerUnreachable = 1017,
    /// The call was not run, and its automatic idempotency key is too old to say if it ever was.
    KeyForgotten = 1018,
    /// The channel's credit does not cover the charge.
    InsufficientCredit = 1020,
    /// A signed request was replayed, or its id was used for another amount.
    AlreadyCharged = 1021,
    /// The price is above what the payer allows.
    PriceTooHigh = 1022,
    /// The challenge cannot be read, or is for another site, network, asset or payee.
    UnacceptableTerms = 1023,
    /// No charge with that request id is retained.
    UnknownCharge = 1024,
    /// The signed request answers a challenge that is too old.
    ProofExpired = 1025,
    UnknownSale = 1026,
    /// The token would not honour an x402 authorization, or it expires too soon.
    InvalidAuthorization = 1027,
    /// The gas to collect an x402 authorization would cost more than it pays.
    NotWorthGas = 1028,
    /// No path of hubs to the payee was found that can carry the amount.
    NoRoute = 1030,
    /// The token lacks the scope for this call.
    Forbidden = 1050,
    /// The payment or the channel is more than the token's limit leaves.
    SpendingLimit = 1051,
    UnknownToken = 1052,
    /// The token may not pay this payee or host, or the node's owner has denied the payment.
    NotAllowed = 1053,
    /// The payment needs the approval of the node's owner, who has been asked.
    ApprovalNeeded = 1054,
    UnknownApproval = 1055,
    UnknownTransfer = 1060,
    /// The chain's provider does not answer. A transfer may have been accepted: repeat it.
    WalletUnavailable = 1061,
}

/// A failed call: its kind, a message that names the cause, and the figures.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub data: Map<String, Value>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), data: Map::new() }
    }

    /// Adds a figure to `data`.
    #[must_use]
    pub fn with(mut self, name: &str, figure: impl Serialize) -> Self {
        self.data.insert(name.into(), serde_json::to_value(figure).unwrap_or_default());
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidParams, message)
    }

    pub(crate) fn authorization_used() -> Self {
        Self::new(ErrorKind::AlreadyCharged, "this authorization pays for another request")
    }

    pub(crate) fn shutting_down() -> Self {
        Self::new(ErrorKind::ShuttingDown, "the node is shutting down")
    }
}

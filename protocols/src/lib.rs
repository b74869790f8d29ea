//! What Nitro participants sign, and in what order. No I/O, clock, randomness or async.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod abi;
pub mod adjudicator;
mod amount;
mod crypto;
mod ids;
mod message;
mod network;
mod outcome;
mod state;
mod voucher;

pub use amount::{Amount, ParseAmountError};
pub use crypto::{InvalidKey, Signer, keccak};
pub use ids::{Address, ChannelId, Hash, ParseHexError, Signature};
pub use message::{Change, LedgerUpdate, Message, Signed};
pub use network::Network;
pub use outcome::{Allocation, AssetOutcome, Outcome};
pub use state::{FixedPart, VariablePart, challenge_hash};
pub use voucher::Voucher;

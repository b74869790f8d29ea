//! What Nitro participants sign, and in what order. No I/O, clock, randomness or async.
//!
//! A [`Channel`] is a record of facts. Calls, messages and chain reports add facts, and
//! [`Channel::crank`] then does whatever the facts allow. So no order of arrival, repeat or
//! restart is a special case.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod abi;
pub mod adjudicator;
mod amount;
mod channel;
mod crypto;
mod defence;
mod dialect;
mod ids;
mod ledger;
mod message;
mod network;
mod outcome;
mod payment;
mod recovery;
mod state;
pub mod text;
mod voucher;

pub use amount::{Amount, ParseAmountError};
pub use channel::{
    Cause, Channel, Channels, Context, Life, MAX_PARTICIPANTS, Millis, Phase, Plan, Question,
    Receipt, Sales, Terms, Waiting,
};
pub use crypto::{InvalidKey, Signer, keccak};
pub use dialect::Dialect;
pub use ids::{Address, ChannelId, Hash, ParseHexError, Signature};
pub use ledger::{Balances, ChannelFee, Deposit, Ledger, MAX_GUARANTEES, Unfit};
pub use message::{
    Billing, Change, LedgerUpdate, Message, Owed, Signed, TopUpId, TopUpStep, TopUpWord,
};
pub use network::Network;
pub use outcome::{Allocation, AssetOutcome, Outcome};
pub use payment::{Carrier, Counted, Offer, Payment, VoucherError};
pub use recovery::{Doubts, Exhibit, Recovery, Scope, Stale, Standing};
pub use state::{FixedPart, VariablePart, challenge_hash};
pub use voucher::Voucher;

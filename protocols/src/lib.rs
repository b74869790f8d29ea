//! What Nitro participants sign, and in what order. No I/O, clock, randomness or async.
//!
//! A [`Channel`] is a record of facts. Calls, messages and chain reports add facts, and
//! [`Channel::crank`] then does whatever the facts allow. So no order of arrival, repeat or restart
//! is a special case.
//!
//! Each layer imports only those before it: the value types (`ids`, `amount`, `state`, …),
//! `message`, `common`, `ledger`, `payment` and `channel`. Recovery from an old copy of the store
//! is the `recovery` module of each layer, and go-nitro's dialect is its `go_nitro` module.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod abi;
pub mod adjudicator;
mod amount;
pub mod brief;
mod channel;
mod common;
mod crypto;
mod dialect;
pub mod gas;
mod ids;
mod ledger;
mod message;
mod network;
mod outcome;
mod payment;
mod state;
mod symbols;
pub mod text;
mod token_transfer;
mod voucher;

pub use amount::{Amount, ParseAmountError};
pub use channel::{Channel, Channels};
pub use common::{
    Cause, Context, Lifecycle, Phase, Plan, Prices, Question, Receipt, RecoveryProgress, Sales,
    Terms, Waiting,
};
pub use crypto::{InvalidKey, Signer};
pub use dialect::Dialect;
pub use ids::{Address, ChannelId, Hash, ParseHexError, Signature, keccak};
pub use ledger::{
    Balances, ChannelFee, Deposit, Eviction, Ledger, SaleTerms, StandingOrder, Turnover, Unfit,
};
pub use message::{
    Billing, CashOut, Change, ChannelSnapshot, LastVoucher, LedgerUpdate, Message, Owed, Purchase,
    Recovery, RoomRequest, Scope, Signed, Standing, TopUpId, TopUpMessage, TopUpStep,
};
pub use network::Network;
pub use outcome::{Allocation, AssetOutcome, MAX_GUARANTEES, Outcome};
pub use payment::{Counted, Offer, PaymentChannel, VoucherError, VoucherSource};
pub use state::{
    FixedPart, MAX_PARTICIPANTS, Millis, VariablePart, begin_hash, challenge_hash, window_data,
};
pub use symbols::Symbols;
pub use token_transfer::TokenTransfer;
pub use voucher::Voucher;

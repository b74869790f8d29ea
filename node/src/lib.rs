//! A Nitro state-channel payment node, to run inside a program.
//!
//! ```no_run
//! use nitro_node::{Builder, api::*};
//!
//! # async fn pay(builder: Builder, channel: ChannelId) -> Result<(), Box<dyn std::error::Error>> {
//! let node = builder.start().await?;
//! node.ready().await?;
//! let balance = node.pay(Pay::new(channel).amount(5)).await?;
//! println!("{} paid, {} left", balance.paid, balance.remaining);
//! node.stop().await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod chain;
mod challenge;
mod cli;
mod dashboard;
mod data_dir;
mod error;
mod fetch;
mod go_nitro;
mod host;
mod limits;
mod node;
mod paywall;
mod start;
mod storage;
mod units;
mod web;

pub use builder::Builder;
#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use host::{Health, HealthStatus};
pub use nitro_engine::{Handle, Subscription};
pub use nitro_protocols::Dialect;
pub use node::Node;

/// What calls take and give. These are also the types of `nitro-rpc`.
pub mod api {
    pub use nitro_rpc::{
        AcceptedFee, AccessToken, Address, Allowance, Amount, AssetBalance, AssetEarnings,
        AssetTerms, Balance, CallError, CancelObjective, ChannelId, ChannelStatus, Charge,
        CloseChannel, Contracts, CreateLedgerChannel, CreatePaymentChannel, CreateToken,
        CreateVoucher, CreatedToken, Credit, DepositToLedger, Dispute, Earnings, ErrorKind, Event,
        EventData, FinishCharge, GetChannel, GetObjective, GetTerms, GetTransfer, Info,
        LedgerChannel, List, ListPayments, Objective, ObjectiveId, ObjectiveKind, ObjectiveStatus,
        Page, Paid, Pay, Payment, PaymentChannel, Peer, Proof, Quote, QuoteChannel, ReceiveVoucher,
        Received, Refund, RefusedFee, RequestTerms, RevokeToken, Scope, Seconds, SendFromWallet,
        SetTerms, SignRequest, Signature, SignedRequest, SignedTotal, SpendingLimit, Started,
        Subscribe, Terms, Timestamp, Token, Transfer, TransferStatus, Voucher, WaitObjective,
        WithdrawFromLedger,
    };
}

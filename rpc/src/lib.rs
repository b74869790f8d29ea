//! The JSON-RPC API of a Nitro node, and a typed client for it.
//!
//! ```no_run
//! use nitro_rpc::{ChannelId, Client, Error, Pay};
//!
//! async fn pay(token: &str, channel: ChannelId) -> Result<(), Error> {
//!     let client = Client::connect("ws://127.0.0.1:4005", token).await?;
//!     let balance = client.pay(Pay::new(channel).amount(5).idempotency_key("order 17")).await?;
//!     println!("{} paid, {} left", balance.paid, balance.remaining);
//!     Ok(())
//! }
//! ```

mod api;
mod client;
mod params;
#[doc(hidden)]
pub mod scheme;
#[doc(hidden)]
pub mod server;
mod types;

#[doc(hidden)]
pub use client::http_url;
pub use client::{Client, Error, Subscription};
pub use nitro_engine::api::{
    AcceptedFee, Access, AccessToken, Address, Allowance, Amount, AssetBalance, AssetEarnings,
    AssetTerms, Authorize, Balance, CancelObjective, ChannelId, ChannelStatus, Charge,
    CloseChannel, CreateLedgerChannel, CreatePaymentChannel, CreateToken, CreateVoucher,
    CreatedToken, Credit, DepositToLedger, Dispute, Earnings, Error as CallError, ErrorKind, Event,
    EventData, FinishCharge, GetChannel, GetObjective, GetTerms, GetTransfer, LedgerChannel, List,
    ListPayments, Objective, ObjectiveId, ObjectiveKind, ObjectiveStatus, Page, Paid, Pay, Payment,
    PaymentChannel, Peer, Proof, Quote, QuoteChannel, ReceiveVoucher, Received, Refund, RefusedFee,
    RequestTerms, RevokeToken, Scope, Seconds, SendFromWallet, SetTerms, SignRequest, Signature,
    SignedRequest, SignedTotal, SpendingLimit, Started, Subscribe, Terms, Timestamp, Transfer,
    TransferStatus, Voucher, WaitObjective, WithdrawFromLedger,
};
pub use types::{Authorized, ConnectPeer, Connected, Contracts, Info, Token};

//! The JSON-RPC API of a Nitro node, and a typed client for it.
//!
//! A program that needs only the client turns off the default feature, `server`.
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

mod client;
#[cfg(feature = "server")]
mod params;
#[doc(hidden)]
pub mod scheme;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod server;
mod text;
mod wire;

#[doc(hidden)]
pub use client::http_url;
pub use client::{Client, Error, Subscription};
#[doc(hidden)]
pub use nitro_engine::api::types;
pub use nitro_engine::api::types::*;

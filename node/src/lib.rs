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
//!
//! The `cli` feature, which is on by default, adds the `nitro` command with its paywall, buyer and
//! benchmark. A program that embeds the node builds none of them with `default-features = false`.

// The library has some accessors and parsers that only the commands call.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod builder;
mod chain;
mod challenge;
mod coin_prices;
mod dashboard;
mod data_dir;
mod error;
mod go_nitro;
mod guarding;
mod host;
mod limits;
mod node;
mod probes;
mod start;
mod storage;
mod units;

// The `nitro` command. These may import the library above, which imports none of them.
#[cfg(feature = "cli")]
mod buyer;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod paywall;
#[cfg(feature = "cli")]
mod web;

pub use builder::Builder;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use host::{Health, HealthStatus};
pub use nitro_engine::{Handle, Subscription, figures::Cover};
pub use nitro_protocols::Dialect;
pub use node::Node;

/// What calls take and give. These are also the types of `nitro-rpc`.
pub mod api {
    pub use nitro_rpc::types::*;
}

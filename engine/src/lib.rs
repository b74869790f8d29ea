//! The loop that cranks a Nitro node's objectives.
//!
//! [`Core`] is a deterministic function from inputs to effects; [`Engine`] runs it on a thread,
//! and [`Handle`] is what callers use.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

// Without the feature `core`, only `api` is built, and the parts of it that serve the core are unused.
#![cfg_attr(not(feature = "core"), allow(dead_code, unused_imports))]

pub mod api;
#[cfg(feature = "core")]
pub mod chain;
#[cfg(feature = "core")]
mod config;
#[cfg(feature = "core")]
mod core;
#[cfg(feature = "core")]
mod delivery;
#[cfg(feature = "core")]
pub mod figures;
#[cfg(feature = "core")]
pub mod go_nitro;
#[cfg(feature = "core")]
mod grant;
#[cfg(feature = "core")]
pub mod guardian;
#[cfg(feature = "core")]
mod lane;
#[cfg(feature = "core")]
pub mod link;
#[cfg(feature = "core")]
mod prelude;
#[cfg(feature = "core")]
mod runtime;
#[cfg(feature = "core")]
mod timers;
#[cfg(feature = "core")]
mod waitlist;

#[cfg(feature = "core")]
pub use self::core::{Backlog, CallId, Core, Effects, Input};
#[cfg(feature = "core")]
pub use config::Config;
#[doc(hidden)]
#[cfg(feature = "core")]
pub use delivery::{Arrival, Delivery, Ticket, Verdict, wire};
#[cfg(feature = "core")]
pub use lane::{LaneReceiver, LaneSender, Stopped, lane};
pub use nitro_protocols::Millis;
#[cfg(feature = "core")]
pub use runtime::{Engine, Guarding, Handle, Pass, Ports, Subscription};

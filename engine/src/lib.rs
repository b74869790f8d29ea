//! The loop that cranks a Nitro node's objectives.
//!
//! [`Core`] is a deterministic function from inputs to effects; [`Engine`] runs it on a thread,
//! and [`Handle`] is what callers use.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

pub mod api;
pub mod chain;
mod config;
mod core;
mod delivery;
pub mod figures;
pub mod go_nitro;
mod grant;
mod lane;
#[cfg(test)]
mod layout;
pub mod link;
mod runtime;
mod timers;
mod waitlist;

pub use self::core::{Backlog, CallId, Core, Effects, Input};
pub use config::Config;
#[doc(hidden)]
pub use delivery::{Arrival, Delivery, Ticket, Verdict, wire};
pub use lane::{LaneReceiver, LaneSender, Stopped, lane};
pub use nitro_protocols::Millis;
pub use runtime::{Engine, Handle, Pass, Ports, Subscription};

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
#[cfg(test)]
mod layout;
pub mod link;
mod runtime;

pub use self::core::{Backlog, CallId, Core, Effects, Input};
pub use config::Config;
#[doc(hidden)]
pub use delivery::{Arrival, Delivery, Ticket, Verdict, wire};
pub use nitro_protocols::Millis;
pub use runtime::{
    Engine, Handle, LaneReceiver, LaneSender, Pass, Ports, Stopped, Subscription, lane,
};

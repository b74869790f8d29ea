//! A built-in model of the adjudicator and its apps.
//!
//! [`Chain`] and [`Client`] are deterministic and do no I/O, for the simulator. [`SharedChain`]
//! runs them on the wall clock for nodes that share a process. Gas is charged by estimate, and a
//! token needs no approval. A differential test holds the model to the real contracts.

mod adjudicator;
mod apps;
mod chain;
mod claims;
mod client;
mod history;
mod shared;
#[cfg(test)]
mod tests;
mod wallet;

pub use chain::{Chain, Transaction};
pub use client::Client;
pub use shared::{Driver, SharedChain};

pub use crate::effects::Revert;

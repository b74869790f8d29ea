//! The chain edge of a Nitro node.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

pub mod chains;
mod effects;
pub mod evm;
mod health;
mod orders;
pub mod sim;
pub mod tools;

pub use health::Health;

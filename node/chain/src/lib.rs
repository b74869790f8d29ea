//! The chain edge of a Nitro node.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod effects;
pub mod evm;
mod health;
mod orders;
pub mod sim;
pub mod tools;

/// For `eth-keystore`, which takes an older `rand` than the node has.
pub use ethers_core::rand::rngs::OsRng;
pub use health::Health;

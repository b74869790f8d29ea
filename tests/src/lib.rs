//! Many real engine cores in one process, on virtual time: a [`World`] that tests script, and a
//! [`simulator`] that scripts it from a seed. See `docs/internals/simulator.md`.

// A panic is how a broken rule is reported.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod audit;
mod books;
mod forgery;
pub mod judge;
mod operator;
pub mod simulator;
mod trace;
mod world;

pub use world::{
    BLIND_AFTER, Backup, CHALLENGE, Crash, Guardian, Mail, Node, SECOND, TIMEOUT, TOKEN, WALLET,
    Weather, World,
};

/// A node's place in its world, from zero.
pub type NodeId = usize;

//! Real `nitro` processes on anvil, driven over websockets.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod access;
mod chain;
mod cli;
mod disputes;
mod durability;
mod go_nitro;
mod guardians;
mod harness;
mod kills;
mod load;
mod manual;
mod mediator;
mod money;
mod operation;
mod paywall;
mod raw;
mod real_chains;
mod recovery;
mod released;
mod routes;
mod setup;
mod shutdown;
mod storage;
mod story;
mod wrong_calls;

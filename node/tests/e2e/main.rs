//! Real `nitro` processes on anvil, driven over websockets.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod cli;
mod harness;
mod mediator;
mod story;

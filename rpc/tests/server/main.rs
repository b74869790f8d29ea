//! The server and the client over real sockets, on an engine with no chain and no peers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod backup;
mod browsers;
mod calls;
mod client;
mod discover;
mod fixture;
mod limits;
mod raw;
mod scopes;
mod subscriptions;
mod tokens;

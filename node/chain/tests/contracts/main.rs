//! The published contracts and our own, on anvil.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adjudicator;
mod channel;
mod differential;
mod encodings;
mod gas;
mod layout;
mod payment_app;
mod tools;
mod twin;

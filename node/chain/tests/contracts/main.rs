//! The published contracts and our own, on anvil.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adjudicator;
mod channel;
mod claim_app;
mod differential;
mod encodings;
mod first_app;
mod gas;
mod layout;
mod tools;
mod twin;

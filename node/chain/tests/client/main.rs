//! The chain client against anvil, with a scripted engine.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod connecting;
mod evidence;
mod fees;
mod modelled;
mod proxy;
mod reading;
mod rig;
mod sending;
mod several_providers;
mod wallet;
mod windows;

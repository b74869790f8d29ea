//! The commands, as a user types them.

mod bench;
mod capacity;
mod demo;
mod devnet;
mod market;
mod settings;
mod shell;
mod starts;

//! The commands, as a user types them.

mod bench;
mod demo;
mod devnet;
mod settings;
mod shell;
mod starts;

//! Backing up, restoring and moving a store.

use clap::{ArgMatches, Subcommand};

#[derive(Subcommand)]
pub(super) enum Command {}

pub(super) async fn run(command: Command, _flags: &ArgMatches) -> anyhow::Result<()> {
    match command {}
}

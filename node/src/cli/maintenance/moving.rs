//! `nitro store move`.

use nitro_store::moving::{self, Moved};

use super::Location;
use crate::cli::prelude::*;

pub(super) const HELP: &str = "\
Stop the node and any standby first. If a move is cut short, run it again.

Examples:
  nitro store move --to postgres://nitro@localhost/hub
  nitro store move --to sled --store postgres://nitro@localhost/hub";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// `sled`, a postgres:// URL, or `postgres` for the URL in --store
    #[arg(long, value_name = "WHERE")]
    to: String,
}

pub(super) fn run(Args { to }: &Args, Location { home, .. }: Location) -> Result<()> {
    let database = || home.database.clone().context("name the database with --store");
    let (moved, place, next) = match &*trim(to).to_lowercase() {
        "sled" => {
            let moved = moving::to_sled(&database()?, &home.dir)?;
            (moved, home.dir.display().to_string(), "without --store")
        }
        word => {
            let database = match word {
                "postgres" | "postgresql" => database()?,
                _ if word.contains("://") => to.parse()?,
                _ => bail!("--to takes sled, postgres or a postgres:// URL"),
            };
            let moved = moving::to_postgres(&home.dir, &database)?;
            (moved, database.to_string(), "with that URL as --store")
        }
    };
    let done = match moved {
        Moved::Copied(count) => {
            format!("Moved and compared {count} records: the store is at {place}")
        }
        Moved::Finished => format!("Finished an earlier move: the store is at {place}"),
        Moved::Already => format!("The store is at {place} already"),
    };
    say(format_args!("{done}.\nRun the node {next} from now on."))
}

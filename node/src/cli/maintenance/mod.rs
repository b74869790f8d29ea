//! The commands that back up, restore and move a store. They are the only ones that open a store
//! without running a node.

mod backup;
mod files;
mod from_guardians;
mod moving;
mod passphrase;
mod restore;

use nitro_store::Home;

use super::{
    client::Target,
    settings::{self, Settings},
};
use crate::{cli::prelude::*, storage};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write an encrypted copy of a running or stopped node's store and key
    #[command(args = backup_flags(), after_help = backup::HELP)]
    Backup(backup::Args),
    /// Make a new store from the node's guardians, or from a backup
    #[command(args = restore_flags(), after_help = restore::HELP)]
    Restore(restore::Args),
    /// Look after a stopped node's store
    #[command(subcommand, args = store_flags().into_iter().map(|flag| flag.global(true)))]
    Store(StoreCommand),
}

#[derive(Subcommand)]
pub(super) enum StoreCommand {
    /// Take the store between sled and PostgreSQL with its channels open, and retire the source
    #[command(after_help = moving::HELP)]
    Move(moving::Args),
}

pub(super) async fn run(command: Command, flags: &ArgMatches) -> Result<()> {
    let settings = Settings::read(flags)?;
    let builder = settings.builder()?;
    let (dir, home) = (builder.data_dir.clone(), storage::home(&builder)?);
    let (flags, runtime) = (flags.clone(), tokio::runtime::Handle::current());
    let location = Location { dir, home };
    let work = move || match command {
        Command::Backup(args) => backup::run(&args, &location, &flags, &runtime),
        Command::Restore(restore::Args { file: Some(_), .. }) if flags.contains_id("guardian") => {
            bail!("give a FILE or --guardian, not both: only guardians keep the channels open")
        }
        Command::Restore(restore::Args { file: Some(file), .. }) => restore::run(&file, &location),
        Command::Restore(_) if builder.guarding.guardians.is_empty() => {
            bail!("name the node's guardians with --guardian, or a backup's FILE")
        }
        Command::Restore(args) => {
            from_guardians::run(&builder, &location.home, args.force, &runtime)
        }
        Command::Store(StoreCommand::Move(args)) => moving::run(&args, location),
    };
    tokio::task::spawn_blocking(work).await?
}

/// Where the settings say that a node's files and store are.
struct Location {
    dir: DataDir,
    home: Home,
}

fn store_flags() -> Vec<Arg> {
    settings::flags(|name| ["data-dir", "store"].contains(&name))
}

fn restore_flags() -> Vec<Arg> {
    settings::flags(|name| ["data-dir", "store", "guardian", "key-passphrase-file"].contains(&name))
}

fn backup_flags() -> Vec<Arg> {
    let store = store_flags().into_iter().filter(|flag| flag.get_id() == "store");
    Target::flags().into_iter().chain(store).collect()
}

//! The commands that get a node ready to run: `init`, `doctor`, `key` and `completions`. They may
//! write keys and the configuration, and never open the store.

mod checks;
mod doctor;
mod first_files;
mod init;
mod key;
mod new_hub;

use super::settings::{self, Settings};
use crate::cli::prelude::*;

pub(super) use self::{checks::chain as check_chain, init::configure};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a node's configuration and key, from a chain's URL and a hub's multiaddr
    #[command(args = settings::flags(|_| true), after_help = init::HELP)]
    Init(init::Args),
    /// Say what stands between this node and a payment
    #[command(args = settings::flags(|_| true), after_help = doctor::HELP)]
    Doctor(doctor::Args),
    /// Import, encrypt and show the node's key
    #[command(subcommand)]
    Key(key::Command),
    /// Print the script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(nitro completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

pub(super) async fn run(command: Command, flags: &ArgMatches) -> Result<()> {
    match command {
        Command::Init(args) => init::run(args, flags).await,
        Command::Doctor(args) => doctor::run(args, flags).await,
        Command::Key(command) => {
            let flags = flags.subcommand().map_or(flags, |(_, flags)| flags);
            key::run(command, &Settings::read(flags)?)
        }
        Command::Completions { shell } => {
            // Generate into memory, because the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut super::command(), "nitro", &mut script);
            say(String::from_utf8_lossy(&script).trim_end())
        }
    }
}

/// A command for this node, to be pasted into a shell.
pub(super) fn command_line(settings: &Settings, words: &str) -> String {
    let dir = settings.data_dir().ok().filter(|_| settings.names_data_dir());
    let Some(dir) = dir else { return format!("nitro {words}") };
    format!("nitro {words} --data-dir {}", quoted(escape(dir.display())))
}

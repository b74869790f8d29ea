//! The commands that get a node ready to run.

mod key;

use clap::{ArgMatches, Subcommand};

use super::{output::say, settings::Settings};

#[derive(Subcommand)]
pub(super) enum Command {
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

pub(super) async fn run(command: Command, flags: &ArgMatches) -> anyhow::Result<()> {
    match command {
        Command::Key(command) => {
            let flags = flags.subcommand().map_or(flags, |(_, flags)| flags);
            key::run(command, &Settings::read(flags)?)
        }
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut super::command(), "nitro", &mut script);
            say(String::from_utf8_lossy(&script).trim_end())
        }
    }
}

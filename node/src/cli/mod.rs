//! The `nitro` command: it parses the arguments, starts logging and a runtime, and runs one
//! subcommand.
//!
//! The commands may use the library, the paywall, the buyer and the benchmark. None of those
//! imports this module.

mod background;
mod client;
mod demo;
mod deploy;
mod devnet;
mod guardian;
mod import;
mod local_network;
mod logs;
mod maintenance;
mod new_wallet;
mod options_first;
mod prelude;
mod run;
mod settings;
mod setup;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use settings::Settings;

use self::prelude::*;

/// The default log filter. Our dependencies log only errors, since the node reports what matters.
const LOGS: &str = "error,nitro=info";

const EXAMPLES: &str = "\
Try it:
  nitro demo      watch three nodes open a channel, pay, close and withdraw
  nitro devnet    keep three such nodes running, and drive them yourself

To buy, on a real chain:
  nitro wallet create  make a wallet, wait for its money, and join a hub
  nitro fetch          pay for a URL

To sell:
  nitro init      write a configuration for a hub, and then `nitro run`
  nitro hub join  open a ledger with that hub, to send and receive through
  nitro doctor    see what is still missing

Amounts are like 0.01eth, 5gwei or 0.25usdc; a bare number counts the smallest unit.
The start of an id is enough, as long as only one id starts that way.";

/// A state-channel payment node: deposit once on an EVM chain, then pay off chain, through hubs
/// that hold nobody's money on trust.
#[derive(Parser)]
#[command(name = "nitro", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Open a channel, pay, close and withdraw on a local network, and check the balances
    Demo(demo::Args),
    /// Run a local chain and three nodes with funded ledgers, until interrupted
    Devnet(devnet::Args),
    /// Run a node, until interrupted
    #[command(args = settings::flags(|_| true), after_help = run::HELP)]
    Run(run::Args),
    /// Start the node in the background, unless it is running
    #[command(args = settings::flags(|name| name == "data-dir"), after_help = background::HELP)]
    Start(background::Args),
    /// Stop the node that is running in the background
    #[command(args = settings::flags(|name| name == "data-dir"))]
    Stop,
    /// Defend other nodes' channels while they are away, until interrupted
    #[command(args = guardian::flags(), after_help = guardian::HELP)]
    Guardian,
    /// Deploy the contracts whose addresses are not given, and print the configuration
    #[command(args = settings::flags(deploy::takes), after_help = deploy::HELP)]
    Deploy(deploy::Args),
    /// Measure a payer, a hub and a payee on this machine, and check their balances
    #[command(after_help = nitro_bench::HELP)]
    Bench(nitro_bench::Args),
    /// Bring over another node's configuration and keys
    #[command(subcommand)]
    Import(import::Source),
    /// `nitro wallet create`. It has no node to call yet, unlike the other commands under `wallet`.
    #[command(skip)]
    CreateWallet(new_wallet::Args),
    #[command(flatten)]
    Setup(setup::Command),
    #[command(flatten)]
    Maintenance(maintenance::Command),
    #[command(flatten)]
    Client(client::Command),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let command = command();
    let args = options_first::reorder(&command, std::env::args_os());
    let matches = command.get_matches_from(args);
    let mut format = logs::Format::default();
    match execute(&matches, &mut format) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) if format == logs::Format::Json => {
            note(logs::last_line(&error));
            ExitCode::FAILURE
        }
        Err(error) => {
            note(format_args!("error: {}", escape(format_args!("{error:#}"))));
            ExitCode::FAILURE
        }
    }
}

fn command() -> clap::Command {
    client::with_common_flags(Cli::command().mut_subcommand("wallet", new_wallet::add_command))
}

fn execute(matches: &ArgMatches, format: &mut logs::Format) -> Result<()> {
    let command = match new_wallet::flags_in(matches) {
        Some(flags) => Command::CreateWallet(new_wallet::Args::from_arg_matches(flags)?),
        None => Cli::from_arg_matches(matches)?.command,
    };
    let flags = matches.subcommand().map_or(matches, |(_, flags)| flags);
    let keeps_store = matches!(command, Command::Run(_) | Command::Guardian);
    if keeps_store {
        run::restart_with_own_environment();
    }
    let node = keeps_store.then(|| Settings::read(flags)).transpose()?;
    *format = node.as_ref().map(Settings::log_format).unwrap_or_default();
    let tells_progress = matches!(
        command,
        Command::Run(_)
            | Command::Guardian
            | Command::Deploy(_)
            | Command::Client(client::Command::Paywall(_))
    );
    let _logs = logs::start(if tells_progress { LOGS } else { "error" }, *format)?;
    let runtime = match command {
        // The benchmark's client shares the machine with the nodes that it measures, so it gets a
        // single thread.
        Command::Bench(_) => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        // One core is left to the engine's thread. A worker more would be woken in vain at each step.
        _ => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let workers = cores.saturating_sub(1).max(1);
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(workers)
                .enable_all()
                .build()?
        }
    };
    let result = runtime.block_on(async {
        match command {
            Command::Bench(args) => nitro_bench::run(args).await,
            Command::Demo(args) => demo::run(args).await,
            Command::Devnet(args) => devnet::run(args).await,
            Command::Run(args) => run::run(args, &node.context("a node has settings")?).await,
            Command::Start(args) => background::start(args, &Settings::read(flags)?).await,
            Command::Stop => background::stop(&Settings::read(flags)?).await,
            Command::CreateWallet(args) => {
                new_wallet::run(args, new_wallet::flags_in(matches).unwrap_or(flags)).await
            }
            Command::Guardian => guardian::run(&node.context("a guardian has settings")?).await,
            Command::Deploy(args) => deploy::run(args, &Settings::read(flags)?).await,
            Command::Import(source) => {
                let flags = flags.subcommand().map_or(flags, |(_, flags)| flags);
                import::run(source, &Settings::read(flags)?)
            }
            Command::Setup(command) => setup::run(command, flags).await,
            Command::Maintenance(command) => maintenance::run(command, flags).await,
            Command::Client(command) => client::run(command, flags).await,
        }
    });
    // A blocked name lookup or store open must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(250));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_consistent() {
        command().debug_assert();
    }
}

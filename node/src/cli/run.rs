//! `nitro run`: prepares the process, starts a node, and stops it at a signal or when it is idle.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{background, prelude::*, settings::Settings};
use crate::Node;

pub(super) const HELP: &str = "\
Each option is also a variable (--chain-url is NITRO_CHAIN_URL) and a key of the --config file. \
A flag goes before a variable, and a variable before the file.

NITRO_KEY gives the private key in hex, in place of the one in the data directory. \
NITRO_KEY_PASSPHRASE opens the keys there. NITRO_LOG=debug logs more. \
Durations are like 90s, 15m, 24h or 7d.

Example:
  nitro deploy --chain-url ws://127.0.0.1:8545 > nitro.toml
  nitro run --chain-url ws://127.0.0.1:8545 --config nitro.toml";

#[derive(clap::Args)]
pub(super) struct Args {
    /// A command has started this node, and `nitro stop` may stop it
    #[arg(long, hide = true)]
    background: bool,
}

pub(super) async fn run(args: Args, settings: &Settings) -> Result<()> {
    let mut signals = Signals::catch()?;
    // Ask for the passphrase on this thread. If a signal ended the process during a prompt on
    // another thread, the terminal would be left without echo.
    let builder = settings.builder()?.unlock()?;
    allow_more_files();
    let (dir, stop_when_idle) = (builder.data_dir.clone(), builder.stop_when_idle);
    let start = async {
        let _turn = if args.background { None } else { background::take_over(settings).await? };
        anyhow::Ok(builder.start().await?)
    };
    let Some(node) = signals.until_signal(start).await.transpose()? else {
        tracing::info!("stopped while starting");
        return Ok(());
    };
    let _pid = args.background.then(|| background::record_pid(&dir)).transpose()?;
    let info = node.info();
    tracing::info!(address = %info.address, chain = info.chain_id, version = %info.version, "started");
    node.rpc().inspect(|(url, _)| tracing::info!(%url, "serving RPC"));
    for multiaddr in &info.multiaddrs {
        tracing::info!(%multiaddr, "accepting peers");
    }
    let failure = tokio::select! {
        failure = signals.until_signal(node.failed()) => failure,
        () = until_idle(&node, stop_when_idle) => None,
    };
    tracing::info!("stopping");
    let stopped = node.stop().await;
    Ok(failure.map_or(stopped, Err)?)
}

/// Returns once the RPC port has been unused for `wait` and has closed.
async fn until_idle(node: &Node, wait: Option<Duration>) {
    let Some((wait, rpc)) = wait.zip(node.rpc.as_ref()) else {
        return std::future::pending().await;
    };
    loop {
        let left = wait.saturating_sub(rpc.server.unused_for());
        if left.is_zero() && needs_chain(node).await == Ok(false) && rpc.server.close_if_unused() {
            return tracing::info!("idle");
        }
        tokio::time::sleep(if left.is_zero() { wait } else { left }).await;
    }
}

/// Whether a deposit, a payout or a dispute is under way. A payment channel that is closing can
/// wait for the next start.
async fn needs_chain(node: &Node) -> Result<bool, CallError> {
    use ObjectiveKind::{DirectDefund, DirectFund, TopUp};
    let running = List::new().status(ObjectiveStatus::Running);
    let running = running.read_all(|list| node.list_objectives(list)).await?;
    let disputed = || List::new().status(ChannelStatus::Disputed);
    Ok(running.iter().any(|it| matches!(it.kind, DirectFund | DirectDefund | TopUp))
        || !node.list_ledger_channels(disputed()).await?.items.is_empty()
        || !node.list_payment_channels(disputed()).await?.items.is_empty())
}

/// Many systems allow 1,024 open files unless asked, which the RPC connections alone can take.
pub(super) fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, and refuses more than 10,240.
    let wanted = maximum.unwrap_or(10_240);
    if current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).ok();
    }
}

/// Restarts this process with a `PATH` on which no program can be found, and with settings for
/// glibc's allocator. Changing either in place takes `unsafe`, which this workspace forbids. If the
/// restart fails, the node runs as it is.
///
/// sled runs the `sync` program each time it opens, and has no option to prevent that. A running
/// node reopens sled to free memory, so one hung mount anywhere on the machine would block the
/// engine and leave a challenge unanswered.
pub(super) fn restart_with_own_environment() {
    use std::{env, os::unix::process::CommandExt, process::Command};

    const NOWHERE: &str = "/nonexistent";
    /// A variable that the operator has set stays.
    const ALLOCATOR: [(&str, &str); 3] = [
        // Each thread's own arena would keep all that it once held.
        ("MALLOC_ARENA_MAX", "1"),
        // sled's page tables are mostly unused blocks of 512 KiB, which are free only while mapped.
        ("MALLOC_MMAP_THRESHOLD_", "500000"),
        // With the threshold above fixed, glibc would shrink the heap after every batch.
        ("MALLOC_TRIM_THRESHOLD_", "600000"),
    ];
    if env::var_os("PATH").is_none_or(|path| path != NOWHERE)
        && let Ok(program) = env::current_exe()
    {
        let mut args = env::args_os();
        let name = args.next().unwrap_or_default();
        let unset = ALLOCATOR.into_iter().filter(|(name, _)| env::var_os(name).is_none());
        drop(Command::new(program).arg0(name).args(args).env("PATH", NOWHERE).envs(unset).exec());
    }
}

//! `nitro devnet`: runs a local network until interrupted. It owns its directory, and deletes only
//! the node directories that an earlier devnet marked as disposable.

use std::fs::TryLockError;

use futures::future::select_all;
use serde_json::Map;
use tempfile::TempDir;

use super::{
    local_network::{self, Chain, Kind, LocalNode, milli_eth},
    prelude::*,
};
use crate::data_dir::publish;

const NAMES: [&str; 3] = ["alice", "irene", "bob"];
/// From each side of each ledger.
const DEPOSIT_ETH: u64 = 10;
const MANIFEST: &str = "devnet.json";
/// The file of variables for a shell to source.
const VARIABLES: &str = "devnet.sh";
/// Marks a node's directory as worth nothing once its devnet has ended.
const DISPOSABLE: &str = "made-by-devnet";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The chain to run on
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    chain: Kind,
    /// Holds devnet.json and a directory for each node; an earlier devnet there is replaced
    /// [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let mut signals = Signals::catch()?;
    let temporary;
    let dir = match args.data_dir {
        Some(dir) => std::path::absolute(dir).context("--data-dir")?,
        None => {
            temporary = TempDir::with_prefix("nitro-devnet-").context("no temporary directory")?;
            temporary.path().into()
        }
    };
    let _lock = lock_and_clear(&dir).with_context(|| format!("cannot use {}", dir.display()))?;
    note(format!("Starting on {}", args.chain.describe()));
    let Some((chain, members)) = signals.until_signal(start(args.chain, &dir)).await.transpose()?
    else {
        return Ok(());
    };
    publish(&dir.join(VARIABLES), &variables(&members, &dir))?;
    publish(&dir.join(MANIFEST), &manifest(&chain, &members, &dir)?)?;
    // A closed standard output is no failure: a script may read only `devnet.json`.
    say(welcome(&members, &dir)).ok();

    let failures = members.iter().map(|member| Box::pin(member.node.failed()));
    let failure = signals.until_signal(select_all(failures)).await.map(|(error, ..)| error);
    remove_manifest(&dir);
    let stopped = local_network::stop(members).await;
    failure.map_or(stopped, |error| Err(error.into()))
}

/// Locks the directory, and clears away an earlier devnet, whose chain is gone.
fn lock_and_clear(dir: &Path) -> Result<File> {
    fs::create_dir_all(dir)?;
    let lock = File::open(dir)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another devnet is running there"),
        locked => locked?,
    }
    let homes = NAMES.map(|name| dir.join(name));
    for home in &homes {
        let is_used = fs::read_dir(home).is_ok_and(|mut files| files.next().is_some());
        if is_used && !home.join(DISPOSABLE).exists() {
            bail!("{} was not made by a devnet, and may hold a key", home.display());
        }
    }
    remove_manifest(dir);
    for home in &homes {
        if home.exists() {
            fs::remove_dir_all(home)?;
        }
        publish(&home.join(DISPOSABLE), "The next `nitro devnet` here deletes this directory.")?;
    }
    Ok(lock)
}

/// Removes the files that tell of a running devnet.
fn remove_manifest(dir: &Path) {
    for file in [MANIFEST, VARIABLES] {
        fs::remove_file(dir.join(file)).ok();
    }
}

async fn start(kind: Kind, dir: &Path) -> Result<(Chain, Vec<LocalNode>)> {
    let chain = Chain::start(kind).await?;
    let members = chain.members(dir, &NAMES).await?;
    local_network::link(&members, milli_eth(1000 * DEPOSIT_ETH)).await?;
    // Connect the two ends too, so that any two nodes can open a ledger by address alone.
    members[0].connect(&members[2]).await?;
    Ok((chain, members))
}

fn manifest(chain: &Chain, members: &[LocalNode], dir: &Path) -> Result<String> {
    let node = |member: &LocalNode| {
        let (rpc, token) = member.node.rpc().unwrap_or_default();
        let entry = json!({
            "address": member.address,
            "rpc": rpc,
            "token": token,
            "dashboard": dashboard_link(member),
            "multiaddr": member.node.info().multiaddrs.first(),
            "dataDir": dir.join(&member.name).to_string_lossy(),
        });
        (member.name.clone(), entry)
    };
    Ok(serde_json::to_string_pretty(&json!({
        "nodes": members.iter().map(node).collect::<Map<_, _>>(),
        "chain": {
            "url": chain.url(),
            "chainId": chain.network.chain_id,
            "adjudicator": chain.network.adjudicator,
            "consensusApp": chain.network.consensus_app,
            "paymentApp": chain.network.payment_app,
            "tokens": [chain.usdc],
        },
    }))?)
}

/// The token is in the fragment, which a browser sends to no server.
fn dashboard_link(member: &LocalNode) -> String {
    let (rpc, token) = member.node.rpc().unwrap_or_default();
    format!("{}/#token={token}", rpc.replacen("ws", "http", 1))
}

fn variables(members: &[LocalNode], dir: &Path) -> String {
    let address =
        |member: &LocalNode| format!("export {}={}\n", member.name.to_uppercase(), member.address);
    let addresses: String = members.iter().map(address).collect();
    let alice = quoted(dir.join(NAMES[0]).display());
    format!("unset NITRO_RPC_URL NITRO_TOKEN\nexport NITRO_DATA_DIR={alice}\n{addresses}")
}

fn welcome(members: &[LocalNode], dir: &Path) -> String {
    let nodes = table(members.iter().map(|member| {
        let url = member.node.rpc().unwrap_or_default().0;
        [format!("  {}", member.name), member.address.to_string(), url.into()]
    }));
    let link = |member: &LocalNode| format!("  {:5}  {}\n", member.name, dashboard_link(member));
    let links: String = members.iter().map(link).collect();
    format!(
        "Ready, with {DEPOSIT_ETH} ETH on each side of the ledgers alice–irene and irene–bob.

{nodes}

Their dashboards:

{links}
Their tokens are in {manifest}. To pay bob as alice, in another terminal:

  . {variables}
  ID=$(nitro channel open $BOB 0.1eth | awk '/^Channel/ {{print $2}}')
  nitro pay $ID 0.01eth
  nitro channel close $ID

Ctrl-C stops the nodes and ends the chain.",
        manifest = quoted(dir.join(MANIFEST).display()),
        variables = quoted(dir.join(VARIABLES).display()),
    )
}

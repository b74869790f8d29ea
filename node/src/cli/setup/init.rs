//! `nitro init`: asks a hub for its chain and contracts, checks them, and writes a configuration
//! and a key.

use std::{
    io::Write,
    net::{Ipv4Addr, TcpListener},
};

use nitro_p2p::Probed;

use super::{checks, command_line};
use crate::{
    chain::{FIRST_APP, is_on_first_app},
    cli::{prelude::*, settings::Settings},
};

pub(super) const HELP: &str = "\
The hub names the chain and the contracts, and their code is checked as a node checks it. Any other \
option of `nitro run` is written too. With a passphrase the key is encrypted. A key that is there \
already is kept, and a configuration is never replaced.

Example:
  nitro init --chain-url wss://provider.example/KEY --hub /dns/hub.example/tcp/3005/p2p/16Uiu2…";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The hub, as its `nitro info` shows it
    #[arg(long, value_name = "MULTIADDR")]
    hub: String,
    /// Trust the hub's contracts without being asked
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(args: Args, flags: &ArgMatches) -> Result<()> {
    let (mut settings, _) = Settings::read_named(flags)?;
    let (builder, hub) = configure(&mut settings, &args.hub, args.yes).await?;
    let payer = builder.gas_address()?.or(builder.address()?).unwrap_or_default();
    say(format_args!(
        "\nFund {payer} on chain {}, for gas and deposits. Then:\n  {}\n  {}",
        hub.network.chain_id,
        command_line(&settings, "run"),
        command_line(
            &settings,
            &format!("hub join {} --send AMOUNT --receive AMOUNT", hub.multiaddr)
        ),
    ))
}

/// Writes the configuration and the key. The builder has the passphrase that the user chose.
pub(in crate::cli) async fn configure(
    settings: &mut Settings,
    hub: &str,
    has_agreed: bool,
) -> Result<(Builder, Probed)> {
    let given = settings.builder()?;
    let config = given.data_dir.config_file();
    if config.symlink_metadata().is_ok() {
        bail!("{} exists already: edit it, or give another --data-dir", config.display());
    }
    if !given.dialect.is_native() {
        bail!("go-nitro's peers do not name their contracts: use `nitro import go-nitro`");
    }
    checks::settings(&given)?;
    let hub = find_hub(hub, &given).await?;
    complete(settings, &hub, &given);
    let mut builder = settings.builder()?;
    checks::settings(&builder)?;
    let (client, units) =
        checks::chain(&builder).await.context("the hub's contracts are not trusted")?;
    if is_on_first_app(&client.network()) {
        bail!("ask this hub's operator to upgrade it: {FIRST_APP}");
    }

    let Network { chain_id, adjudicator, consensus_app, payment_app, .. } = hub.network;
    let assets: Vec<_> = units.assets().map(|asset| units.symbol(asset)).collect();
    let is_mediator = hub.serves_mailbox && given.mediator.is_none();
    let role = if is_mediator { ", which also holds this node's messages" } else { "" };
    say(fields([
        ("Hub", format!("{}{role}", hub.address)),
        ("Chain id", chain_id.to_string()),
        ("Adjudicator", adjudicator.to_string()),
        ("Consensus app", consensus_app.to_string()),
        ("Payment app", payment_app.to_string()),
        ("Assets", assets.join(", ")),
    ]))?;
    say("\nThe code at these three addresses is the pinned code.")?;
    if !has_agreed {
        confirm()?;
        if builder.key.is_none() && builder.data_dir.saved_key_file().is_none() {
            builder.passphrase.choose()?;
        }
    }
    write(settings, &builder, &hub)?;
    Ok((builder, hub))
}

/// The hub, if it is on the provider's chain and uses whichever contracts were given.
async fn find_hub(multiaddr: &str, given: &Builder) -> Result<Probed> {
    nitro_p2p::address_of(multiaddr).context("--hub")?;
    let (chain_id, _) = evm::glance(given.chain.all_urls()?).await?;
    let hub = nitro_p2p::probe(multiaddr, &checks::throwaway_key()?).await?;
    let ours = Network {
        chain_id,
        adjudicator: given.chain.adjudicator.unwrap_or(hub.network.adjudicator),
        consensus_app: given.chain.consensus_app.unwrap_or(hub.network.consensus_app),
        payment_app: given.chain.payment_app.unwrap_or(hub.network.payment_app),
        ..hub.network
    };
    if let Some(mismatch) = checks::mismatch(&ours, &hub.network) {
        bail!("this hub cannot be used with these options: {mismatch}");
    }
    if !hub.network.dialect().is_native() {
        bail!("this hub names no payment app");
    }
    Ok(hub)
}

fn complete(settings: &mut Settings, hub: &Probed, given: &Builder) {
    settings.suggest("adjudicator", hub.network.adjudicator);
    settings.suggest("consensus-app", hub.network.consensus_app);
    settings.suggest("payment-app", hub.network.payment_app);
    settings.add("peer", hub.multiaddr.clone());
    // Using the hub as mediator adds no trust: a mediator can neither read nor forge messages, and
    // the hub could stall this node's channels anyway.
    if hub.serves_mailbox {
        settings.suggest("mediator", &hub.multiaddr);
    }
    // Accept any challenge duration only on a development chain. Elsewhere, a hub must not decide
    // how briefly this node may be offline.
    if evm::is_development(hub.network.chain_id) {
        settings.suggest("min-challenge-duration", "1s");
    }
    if settings.is_wallet() {
        settings.suggest("rpc-addr", "127.0.0.1:0");
        if let Some(usdc) = nitro_chain::chains::of(hub.network.chain_id).usdc {
            settings.suggest("allow-token", usdc);
        }
    }
    // Avoid the default ports, which a hub on this machine may be using.
    if !settings.has("no-listen") {
        settings.suggest("listen", "/ip4/127.0.0.1/tcp/0");
    }
    if given.rpc_addr.is_some_and(|addr| TcpListener::bind(addr).is_err())
        && let Ok(free) = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr())
    {
        settings.suggest("rpc-addr", free);
    }
}

fn confirm() -> Result<()> {
    write!(io::stderr(), "Trust these contracts with this node's money? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if answer.is_empty() {
        writeln!(io::stderr())?;
    }
    if !matches!(trim(&answer).to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was written: answer yes, or give --yes");
    }
    Ok(())
}

fn write(settings: &Settings, builder: &Builder, hub: &Probed) -> Result<()> {
    let (dir, key) = (&builder.data_dir, builder.signer()?);
    let address = key.value.address();
    if address == hub.address {
        bail!("{address} is the hub's own key: a key serves one node only");
    }
    // A damaged gas key must be found before anything is written.
    builder.gas_address()?;
    let text = format!(
        "# For chain {}. The keys are the options of `nitro run --help`.\n{}",
        hub.network.chain_id,
        settings.to_toml()?
    );
    // The configuration comes last, so that an init that is cut short can be repeated.
    key.save()?;
    dir.create_config(&text)?;

    let file = dir.saved_key_file().unwrap_or_default();
    let shown = file.display();
    let kept = match (builder.key.is_some(), key.is_new(), file == dir.key_file()) {
        (true, ..) => "NITRO_KEY, which is not saved: set it for `nitro run` too".into(),
        (_, false, _) => format!("{shown}, which was there already"),
        (_, _, true) => format!("{shown}, new and not encrypted: keep a copy"),
        _ => format!("{shown}, new and encrypted: keep a copy, and the passphrase"),
    };
    let rows = [
        ("Configuration", dir.config_file().display().to_string()),
        ("Key", kept),
        ("Address", address.to_string()),
    ];
    say(format_args!("\n{}", fields(rows)))
}

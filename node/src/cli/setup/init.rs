//! `nitro init`: asks a hub for its chain and contracts, checks them, and writes a configuration
//! and a key.

use std::{
    io::Write,
    net::{Ipv4Addr, TcpListener},
};

use nitro_p2p::Probed;

use super::{checks, command_line, first_files};
use crate::{
    chain::{FIRST_APP, is_on_first_app},
    cli::{prelude::*, settings::Settings},
};

pub(super) const HELP: &str = "\
The hub names the chain and the contracts, and their code is checked as a node checks it. Any other \
option of `nitro run` is written too. With a passphrase the key is encrypted. A key that is there \
already is kept, and a configuration is never replaced.

Example:
  nitro init --chain-url wss://provider.example/KEY --hub /dns/hub.example/tcp/3005/p2p/16Uiu2…
  nitro init --chain-url wss://provider.example/KEY --as-hub --max-deposit 100usdc";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The hub, as its `nitro info` shows it
    #[arg(long, value_name = "MULTIADDR", required_unless_present = "as_hub")]
    hub: Option<String>,
    /// Set up a new hub, which joins no other
    #[arg(long, conflicts_with = "hub")]
    as_hub: bool,
    /// Trust the hub's contracts without being asked
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(args: Args, flags: &ArgMatches) -> Result<()> {
    let (mut settings, _) = Settings::read_named(flags)?;
    let Some(hub) = args.hub else { return super::new_hub::run(&mut settings, args.yes).await };
    let (builder, hub) = configure(&mut settings, &hub, args.yes).await?;
    first_files::offer_guardian(&settings, &builder)?;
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
    let given = first_files::check_new(settings)?;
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
    for token in hub.tokens.iter().filter(|token| !builder.engine.tokens.contains(token)) {
        say(format_args!("The hub also takes {token}. If you trust it, add it as allow-token."))?;
    }
    say("\nThe code at these three addresses is the pinned code.")?;
    if !has_agreed {
        confirm()?;
        first_files::choose_passphrase(&mut builder)?;
    }
    first_files::write(settings, &builder, chain_id, Some(hub.address))?;
    Ok((builder, hub))
}

/// The hub, if it is on the provider's chain and uses whichever contracts were given.
async fn find_hub(multiaddr: &str, given: &Builder) -> Result<Probed> {
    nitro_p2p::address_of(multiaddr).context("--hub")?;
    let (chain_id, _) = evm::glance(given.chain.all_urls()?).await?;
    let hub = nitro_p2p::probe_hub(multiaddr, &checks::throwaway_key()?).await?;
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
    }
    // Anyone can call a token USDC, so only on a development chain is the hub's word enough.
    let usdc = nitro_chain::chains::of(hub.network.chain_id).usdc;
    let tokens = match usdc {
        _ if evm::is_development(hub.network.chain_id) => hub.tokens.clone(),
        Some(usdc) if settings.is_wallet() || hub.tokens.contains(&usdc) => vec![usdc],
        _ => Vec::new(),
    };
    if !settings.has("allow-token") {
        tokens.iter().for_each(|token| settings.add("allow-token", token.to_string()));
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

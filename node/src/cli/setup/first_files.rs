//! Writes a new node's key and configuration, and never replaces either.

use super::checks;
use crate::cli::{prelude::*, settings::Settings};

/// The settings as given, if a configuration can be written from them.
pub(super) fn check_new(settings: &Settings) -> Result<Builder> {
    let given = settings.builder()?;
    let config = given.data_dir.config_file();
    if config.symlink_metadata().is_ok() {
        bail!("{} exists already: edit it, or give another --data-dir", config.display());
    }
    if !given.dialect.is_native() {
        bail!("go-nitro's peers do not name their contracts: use `nitro import go-nitro`");
    }
    checks::settings(&given)?;
    Ok(given)
}

/// Asks for a passphrase, if a key is to be made.
pub(super) fn choose_passphrase(builder: &mut Builder) -> Result<()> {
    if builder.key.is_none() && builder.data_dir.saved_key_file().is_none() {
        builder.passphrase.choose()?;
    }
    Ok(())
}

/// How to set a guardian up, unless the node has one, or is a wallet and safe without.
pub(super) fn offer_guardian(settings: &Settings, builder: &Builder) -> Result<()> {
    if settings.is_wallet() || !builder.guarding.guardians.is_empty() {
        return Ok(());
    }
    say(format_args!(
        "\nThis node has no guardian, so it can lose money if it is offline for a challenge period \
         or loses its disk. To set one up, run this on another machine:\n  \
         nitro guardian --chain-url URL --listen /ip4/0.0.0.0/tcp/3005 --guard {}{}\n\
         Then add the multiaddr that it logs to {}, as guardian = [\"MULTIADDR\"].",
        builder.address()?.unwrap_or_default(),
        contract_flags(builder),
        builder.data_dir.config_file().display(),
    ))
}

fn contract_flags(Builder { chain, .. }: &Builder) -> String {
    let contracts = [
        ("adjudicator", chain.adjudicator),
        ("consensus-app", chain.consensus_app),
        ("payment-app", chain.payment_app),
    ];
    let flag =
        |(name, address): (_, Option<Address>)| Some(format!(" \\\n    --{name} {}", address?));
    contracts.into_iter().filter_map(flag).collect()
}

pub(super) fn write(
    settings: &Settings,
    builder: &Builder,
    chain_id: u64,
    hub: Option<Address>,
) -> Result<()> {
    let (dir, key) = (&builder.data_dir, builder.signer()?);
    let address = key.value.address();
    if Some(address) == hub {
        bail!("{address} is the hub's own key: a key serves one node only");
    }
    // A damaged gas key must be found before anything is written.
    builder.gas_address()?;
    let text = format!(
        "# For chain {}. The keys are the options of `nitro run --help`.\n{}",
        chain_id,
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

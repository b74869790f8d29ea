//! `nitro deploy`: deploys the contracts that the chain lacks, and prints their addresses.

use std::io::Write;

use nitro_chain::evm::Existing;

use super::{
    prelude::*,
    settings::{Settings, read_toml},
};
use crate::{builder::ChainSettings, data_dir::Secret};

pub(super) const HELP: &str = "\
The contracts get the same addresses on every chain that has the deterministic deployer, and a node \
looks for them there by default. Those that are there already are not paid for again. On any other \
chain, deploy once and hand out the addresses: nodes can only share channels if they use the same three.

With the settings of a node on the first payment app, it deploys only the current payment app.

The key pays for the gas. It is the gas key if there is one, else the node's own.

Example:
  nitro deploy --chain-url ws://127.0.0.1:8545 > nitro.toml";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON, in place of lines for a --config file
    #[arg(long)]
    json: bool,
    /// Also add the addresses that the data directory's nitro.toml lacks to it
    #[arg(long)]
    save: bool,
    /// A copy of the published contracts' npm package, in place of fetching it
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,
}

/// Whether this setting of a node is also one of `deploy`.
pub(super) fn takes(name: &str) -> bool {
    matches!(name, "data-dir" | "key-passphrase-file" | "chain-url" | "max-fee-per-gas")
        || matches!(name, "adjudicator" | "consensus-app" | "payment-app")
}

pub(super) async fn run(args: Args, settings: &Settings) -> Result<()> {
    let builder = settings.builder()?;
    let key = builder.gas_signer()?.map_or_else(|| builder.signer(), |key| Ok(Secret::known(key)));
    let (urls, key) = (builder.chain.all_urls()?, key?);
    let ChainSettings { adjudicator, consensus_app, payment_app, .. } = builder.chain;
    let existing = Existing { adjudicator, consensus_app, payment_app }.or_known(urls).await?;
    if key.is_new() && !existing.is_complete() {
        let file = builder.data_dir.key_file();
        bail!(
            "deploying takes a key that holds gas: make one with `nitro init --as-hub`, set NITRO_KEY, or put it in {}",
            file.display()
        );
    }
    let config = builder.data_dir.config_file();
    ensure!(
        !args.save || config.exists(),
        "--save needs {}: `nitro init --as-hub` writes it",
        config.display()
    );
    let (artifacts, cap) = (args.artifacts.as_deref(), builder.chain.max_fee_per_gas);
    let network = evm::deploy_capped(urls, &key.value, existing, artifacts, cap).await?;
    if args.save {
        save(&config, &network)?;
    }
    if args.json {
        return say_json(&json!({
            "adjudicator": network.adjudicator,
            "consensusApp": network.consensus_app,
            "paymentApp": network.payment_app,
        }));
    }
    say(format_args!(
        "# On chain {}\nadjudicator = \"{}\"\nconsensus-app = \"{}\"\npayment-app = \"{}\"",
        network.chain_id, network.adjudicator, network.consensus_app, network.payment_app
    ))
}

/// An address that the file has already stays, since a store is bound to its contracts.
fn save(config: &Path, network: &Network) -> Result<()> {
    let written: toml::Table = read_toml(config)?;
    let addresses = [
        ("adjudicator", network.adjudicator),
        ("consensus-app", network.consensus_app),
        ("payment-app", network.payment_app),
    ];
    let has = |name: &str| written.keys().any(|key| key.replace('_', "-") == name);
    let lacking = addresses.into_iter().filter(|(name, _)| !has(name));
    let lines: String = lacking.map(|(name, at)| format!("\n{name} = \"{at}\"")).collect();
    let file = File::options().append(true).open(config);
    let added = file.and_then(|mut file| writeln!(file, "{lines}").and_then(|()| file.sync_all()));
    added.with_context(|| format!("cannot add these lines to {}:{lines}", config.display()))
}

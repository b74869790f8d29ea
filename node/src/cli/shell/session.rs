//! Finding the node, and printing what it says.

use anyhow::{Context, anyhow, bail};
use clap::ArgMatches;
use nitro_rpc::{Client, ConnectPeer};
use serde::Serialize;

use super::views::View;
use crate::{
    api::{Address, Amount, ErrorKind, Info},
    cli::{
        output::{say, say_json},
        settings::Settings,
        variable,
    },
    data_dir::DataDir,
    units::{Quantity, Units},
};

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) info: Info,
    pub(super) units: Units,
    pub(super) json: bool,
}

impl Session {
    pub(super) async fn open(flags: &ArgMatches) -> anyhow::Result<Self> {
        let client = connect(flags).await?;
        let info = client.get_info().await?;
        let units = info.tokens.iter().cloned().collect();
        Ok(Self { client, info, units, json: flags.get_flag("json") })
    }

    pub(super) fn amount(&self, quantity: &Quantity, asset: Address) -> anyhow::Result<Amount> {
        self.units.amount(quantity, asset).map_err(|fault| anyhow!(fault))
    }

    /// Gives the figures of a refusal for lack of funds in the asset's own unit.
    pub(super) fn in_units(&self, asset: Address, mut error: nitro_rpc::Error) -> nitro_rpc::Error {
        if let nitro_rpc::Error::Call(refusal) = &mut error
            && refusal.kind == ErrorKind::InsufficientFunds
        {
            let word = |word: &str| match word.parse() {
                Ok(amount) if refusal.data.values().any(|figure| figure == word) => {
                    self.units.show(amount, asset)
                }
                _ => word.to_owned(),
            };
            let words = refusal.message.split_inclusive([' ', ',']).map(|piece| {
                let text = piece.trim_end_matches([' ', ',']);
                word(text) + &piece[text.len()..]
            });
            refusal.message = words.collect();
        }
        error
    }

    pub(super) async fn connect_peer(&self, multiaddr: &str) -> anyhow::Result<Address> {
        Ok(self.client.connect_peer(ConnectPeer::new(multiaddr)).await?.address)
    }

    /// Prints `value` under `--json`, and `text` otherwise.
    pub(super) fn print(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        if self.json { say_json(value) } else { say(text()) }
    }

    pub(super) fn page(&self, item: &impl View) -> anyhow::Result<()> {
        self.print(item, || item.page(&self.units))
    }
}

pub(super) async fn connect(flags: &ArgMatches) -> anyhow::Result<Client> {
    let settings = Settings::read(flags)?;
    let flag = |name| flags.get_one::<String>(name).cloned();
    // A flag that names a node goes before the variables that name another.
    let names_dir = flag("data-dir").or(flag("config")).is_some();
    let inherited = |name| variable(name).filter(|_| !names_dir);
    let token = flag("token").or_else(|| inherited("NITRO_TOKEN"));
    let saved_token = || -> anyhow::Result<String> {
        let dir = DataDir::new(settings.data_dir()?);
        let token = dir.token()?;
        if token.is_new() {
            bail!("{} is missing: give the token with --token", dir.token_file().display());
        }
        Ok(token.value.to_string())
    };

    if let Some(url) = flag("rpc-url").or_else(|| inherited("NITRO_RPC_URL")) {
        // The default node's token must not go to whatever a URL names.
        if token.is_none() && !settings.names_data_dir() {
            bail!("--rpc-url needs --token or NITRO_TOKEN: it is in the node's admin.token");
        }
        return Ok(Client::connect(&url, &token.map_or_else(saved_token, Ok)?).await?);
    }
    let dir = DataDir::new(settings.data_dir()?);
    let absent = format!("no node is running in {}", dir.path().display());
    let url = dir.rpc_url()?.with_context(|| {
        format!("{absent}: start one with `nitro run`, or name one with --data-dir or --rpc-url")
    })?;
    match Client::connect(&url, &token.map_or_else(saved_token, Ok)?).await {
        Err(error @ nitro_rpc::Error::Connection(_)) => Err(error).context(absent),
        connected => Ok(connected?),
    }
}

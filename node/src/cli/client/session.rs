//! A command's RPC connection, with the node's units, and the choice between text and JSON output.

use super::views::View;
use crate::cli::prelude::*;

pub(in crate::cli) struct Session {
    pub(in crate::cli) client: Client,
    pub(in crate::cli) info: Info,
    pub(in crate::cli) units: Units,
    pub(super) json: bool,
}

impl Session {
    pub(in crate::cli) async fn over(client: Client, flags: &ArgMatches) -> Result<Self> {
        let info = client.get_info().await?;
        let units = info.tokens.iter().cloned().collect();
        Ok(Self { client, info, units, json: flags.get_flag("json") })
    }

    pub(super) fn amount(&self, quantity: &Quantity, asset: Address) -> Result<Amount> {
        self.units.amount(quantity, asset).map_err(|fault| anyhow!(fault))
    }

    /// The asset that `--asset` names, else the first unit among the amounts.
    pub(super) fn asset(&self, named: Option<&str>, amounts: &[&Quantity]) -> Result<Address> {
        let units = &self.units;
        let named = named.map(|name| units.asset_named(name));
        let asset = named.or_else(|| amounts.iter().find_map(|a| units.asset_of(a).transpose()));
        asset.unwrap_or(Ok(Address::ZERO)).map_err(|fault| anyhow!(fault))
    }

    pub(super) async fn connect_peer(&self, multiaddr: &str) -> Result<Address> {
        Ok(self.client.connect_peer(ConnectPeer::new(multiaddr)).await?.address)
    }

    /// Prints `value` under `--json`, and `text` otherwise.
    pub(super) fn print(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.json { say_json(value) } else { say(text()) }
    }

    pub(super) fn page(&self, item: &impl View) -> Result<()> {
        self.print(item, || item.page(&self.units))
    }
}

//! The buyer's errors for a price or a fee above its limits. Each names the options that would
//! allow the payment.

use anyhow::{anyhow, bail};
use nitro_rpc::{Address, Amount, scheme::Price};

use super::Fetcher;

impl Fetcher {
    /// An amount in the form that a command-line option takes.
    fn typed(&self, amount: Amount, asset: Address) -> String {
        self.units.show(amount, asset).replace(' ', "")
    }

    pub(super) fn check_asset(&self, price: Price) -> anyhow::Result<()> {
        let Price { asset, per_request, per_unit, unit: size, is_ceiling } = price;
        if asset == self.asset {
            return Ok(());
        }
        if !self.units.assets().any(|allowed| allowed == asset) {
            bail!(
                "the price is in the asset {asset}, which the node takes only with --allow-token"
            );
        }
        let [per_request, per_unit] = [per_request, per_unit].map(|it| self.units.show(it, asset));
        let unit = self.units.symbol(asset);
        if !price.is_metered() {
            let up_to = if is_ceiling { "up to " } else { "" };
            bail!(
                "it costs {up_to}{per_request}: add --max-price {}",
                self.typed(price.per_request, asset)
            );
        }
        bail!(
            "it costs {per_request} and {per_unit} a {}: add a --max-price in {unit}",
            size.symbol()
        )
    }

    /// A hub has asked for `fee` to open a channel of `size`, for a URL that may cost `limit`.
    pub(super) fn fee_too_high(&self, fee: Amount, size: Amount, limit: Amount) -> anyhow::Error {
        let typed = |amount| self.typed(amount, self.asset);
        let (budget, mut options) = (limit.saturating_add(fee), Vec::new());
        if self.budget < budget {
            options.push(format!("--max-price {} --budget {}", typed(limit), typed(budget)));
        }
        // The node pays at most a tenth of a channel's size in fees, so this fee needs this size.
        let deposit = fee.checked_mul(10.into()).unwrap_or(Amount::MAX);
        if size < deposit {
            options.push(format!("--deposit {}", typed(deposit)));
        }
        let [fee, size] = [fee, size].map(|amount| self.units.show(amount, self.asset));
        let asked = format!("a hub asks {fee} to open a channel of {size}");
        match options.is_empty() {
            true => anyhow!("{asked}, more than is left for fees: try again"),
            false => anyhow!("{asked}: to pay that, use {}", options.join(" ")),
        }
    }
}

//! The buyer's errors for a price or a fee above its limits. Each names the options that would
//! allow the payment.

use anyhow::{anyhow, bail};
use nitro_rpc::{Address, Amount, scheme::Price};

use super::{Fetcher, User, purchase::figure};

impl Fetcher {
    /// An amount in the form that a command-line option takes.
    fn typed(&self, amount: Amount, asset: Address) -> String {
        self.units.show(amount, asset).replace(' ', "")
    }

    pub(super) fn price_option(&self) -> &'static str {
        match self.user {
            User::Shell => "--max-price",
            User::Agent => "maxPrice",
        }
    }

    /// A price in words. It fails for an asset that the node cannot pay in.
    pub(crate) fn describe(&self, price: Price) -> anyhow::Result<String> {
        let Price { asset, per_request, per_unit, unit, is_ceiling } = price;
        if !self.units.assets().any(|allowed| allowed == asset) {
            bail!(
                "the price is in the asset {asset}, which the node takes only with --allow-token"
            );
        }
        let [per_request, per_unit] = [per_request, per_unit].map(|it| self.units.show(it, asset));
        Ok(match (price.is_metered(), is_ceiling) {
            (true, _) => format!("{per_request} and {per_unit} a {}", unit.symbol()),
            (false, true) => format!("up to {per_request}"),
            (false, false) => per_request,
        })
    }

    pub(super) fn check_asset(&self, price: Price) -> anyhow::Result<()> {
        if price.asset == self.asset {
            return Ok(());
        }
        let (cost, option) = (self.describe(price)?, self.price_option());
        if price.is_metered() {
            bail!("it costs {cost}: add a {option} in {}", self.units.symbol(price.asset));
        }
        bail!("it costs {cost}: add {option} {}", self.typed(price.per_request, price.asset))
    }

    /// The node has refused `amount` because of the token's limit, or its cap on one payment.
    pub(super) fn over_token_limit(
        &self,
        error: &nitro_rpc::Error,
        amount: Amount,
    ) -> anyhow::Error {
        let show = |amount| self.units.show(amount, self.asset);
        let (amount, left) = (show(amount), show(figure(error, "remaining").unwrap_or_default()));
        if let Some(most) = figure(error, "maxPayment").map(show) {
            return anyhow!("the token may pay {most} at a time, and this can take {amount}");
        }
        let renews_at = match error {
            nitro_rpc::Error::Call(refusal) => {
                refusal.data.get("renewsAt").and_then(|at| at.as_str())
            }
            _ => None,
        };
        let remedy = renews_at
            .map_or("use a token with a higher limit".into(), |at| format!("it renews at {at}"));
        anyhow!("the token's limit leaves {left}, and this takes {amount}: {remedy}")
    }

    /// The node has refused an x402 payment, which comes from the wallet and not from a ledger.
    pub(super) fn wallet_lacks(&self, error: &nitro_rpc::Error) -> anyhow::Error {
        let [amount, available] = ["amount", "available"]
            .map(|name| self.units.show(figure(error, name).unwrap_or_default(), self.asset));
        anyhow!(
            "no channel reaches this seller, and the wallet has {available} on chain for an x402 \
             payment of {amount}: send it more, or use `nitro ledger withdraw`"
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
            _ if self.user == User::Agent => {
                anyhow!("{asked}, more than the wallet or the budget allows for fees")
            }
            true => anyhow!("{asked}, more than is left for fees: try again"),
            false => anyhow!("{asked}: to pay that, use {}", options.join(" ")),
        }
    }
}

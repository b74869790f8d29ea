//! The doctor's checks of the provider, the contracts, the clock and the accounts' balances.

use humantime::format_duration;
use nitro_chain::chains;

use super::{Inputs, Report, Status, checks, provider};
use crate::{
    chain::{FIRST_APP, is_on_first_app, upgrade_step},
    cli::prelude::*,
    coin_prices,
};

/// If the newest block is further ahead of our clock than this, the clock is slow.
const MAX_BEHIND_SECONDS: u64 = 60;
/// If the newest block of a public chain is older than this, the clock or the provider is wrong.
const MAX_AHEAD_SECONDS: u64 = 600;

/// Gives the network of the settings, if they pass.
pub(super) async fn examine(
    inputs: &Inputs<'_>,
    address: Option<Address>,
    report: &mut Report,
) -> Option<Network> {
    const NEEDING_A_PROVIDER: [&str; 4] = ["clock", "contracts", "gas", "funds"];
    let configured = inputs.builder.as_ref().and_then(|builder| {
        let options = crate::chain::options(&builder.chain, &[]).ok()?;
        Some((builder, builder.chain.all_urls().ok()?, options.adjudicator))
    });
    let Some((builder, urls, adjudicator)) = configured else {
        let checks = [&["provider"][..], &NEEDING_A_PROVIDER, &provider::CHECKS].concat();
        report.skip(&checks, "it needs chain-url");
        return None;
    };
    match evm::glance(urls).await {
        Ok((chain_id, block_time)) => {
            let name = chains::of(chain_id).name;
            report.ok("provider", format_args!("it answers, on chain {chain_id} ({name})"));
            clock(chain_id, block_time, report);
        }
        Err(error) => {
            let next = "start the provider, or correct chain-url";
            report.block("provider", error, next);
            let checks = [&NEEDING_A_PROVIDER[..], &provider::CHECKS].concat();
            report.skip(&checks, "it needs the provider");
            return None;
        }
    }
    let network = contracts(inputs, builder, address, report).await;
    // Last, since measuring a provider's limit can make it refuse other requests for a while.
    provider::examine(inputs, urls, adjudicator, report).await;
    network
}

async fn contracts(
    inputs: &Inputs<'_>,
    builder: &Builder,
    address: Option<Address>,
    report: &mut Report,
) -> Option<Network> {
    let (client, units) = match checks::chain(builder).await {
        Ok(connected) => connected,
        Err(error) => {
            let next = "use the chain, the contracts and the tokens that the hub's `nitro info` \
                        shows; to be the first on this chain, run `nitro deploy`";
            report.block("contracts", format!("{error:#}"), next);
            report.skip(&["gas", "funds"], "it needs the contracts");
            return None;
        }
    };
    if is_on_first_app(&client.network()) {
        let is_stuck = inputs.running.as_ref().is_some_and(|running| running.channels.is_empty());
        let status = if is_stuck { Status::Blocked } else { Status::Warning };
        report.fault("contracts", status, FIRST_APP, upgrade_step(&inputs.command("deploy")));
    } else {
        report.ok("contracts", "each address holds the pinned code");
    }
    if let Some(address) = address {
        if let Err(error) = accounts(inputs, builder, (&client, &units), address, report).await {
            report.block("gas", format!("{error:#}"), "try again, or with another provider");
        }
    } else {
        report.skip(&["gas", "funds"], "it needs the key");
    }
    prices(builder, &client, &units, report);
    Some(client.network())
}

/// Says how each token is weighed against gas.
fn prices(builder: &Builder, client: &evm::Client, units: &Units, report: &mut Report) {
    const CHECK: &str = "prices";
    if builder.engine.claims_dust {
        return report
            .ok(CHECK, "with claim-dust, every amount is defended whatever the gas costs");
    }
    let (chain_id, tokens) = (client.network().chain_id, crate::chain::tokens(client));
    let prices = coin_prices::by_token(&builder.coin_price, chain_id, &tokens).unwrap_or_default();
    let coin = chains::of(chain_id).coin;
    for token in tokens.iter().map(|token| token.address) {
        let symbol = units.symbol(token);
        match prices.get(&token) {
            Some(price) => {
                report.ok(CHECK, format_args!("1 {coin} counts as {}", units.show(*price, token)));
            }
            None => report.warn(
                CHECK,
                format!(
                    "{symbol} has no price, so it is always defended, even if the gas costs more"
                ),
                format!("set coin-price to what 1 {coin} costs in {symbol}"),
            ),
        }
    }
}

/// A wrong clock is only a warning. It cannot endanger a dispute, whose deadlines go by block time,
/// but peers may refuse the channel ids that it produces.
fn clock(chain_id: u64, block_time: u64, report: &mut Report) {
    let now = Timestamp::now().0 / 1000;
    let gap = format_duration(Duration::from_secs(now.abs_diff(block_time)));
    if block_time > now + MAX_BEHIND_SECONDS {
        let message = format!("this machine's clock is {gap} behind the newest block");
        report.warn("clock", message, "set the clock, as with `timedatectl set-ntp true`");
    } else if now <= block_time + MAX_AHEAD_SECONDS {
        report.ok("clock", format_args!("it is within {gap} of the newest block"));
    } else if evm::is_development(chain_id) {
        report.skip(&["clock"], "this development chain is idle");
    } else {
        let message = format!("by this machine's clock, the newest block is {gap} old");
        report.warn("clock", message, "set the clock; if it is right, the provider is behind");
    }
}

async fn accounts(
    inputs: &Inputs<'_>,
    builder: &Builder,
    (client, units): (&evm::Client, &Units),
    own: Address,
    report: &mut Report,
) -> Result<()> {
    let payer = builder.gas_address()?.unwrap_or(own);
    let live = inputs.running.as_ref().map(|running| running.guarantees()).unwrap_or_default();
    let (ledgers, what) = match live.is_empty() {
        true => (vec![0], "to defend a ledger"),
        false => (live.clone(), "to defend its ledgers"),
    };
    let mut all = Vec::new();
    for asset in units.assets() {
        all.push((asset, client.funds_of([own, payer], asset, &ledgers).await?));
    }

    let gas = all.first().map(|(_, funds)| funds.gas).unwrap_or_default();
    let ether = |amount| units.show(amount, Address::ZERO);
    let message =
        format!("{payer} holds {}, and needs {} {what}", ether(gas.balance), ether(gas.reserve));
    if gas.balance >= gas.reserve {
        report.ok("gas", message);
    } else {
        // With a ledger open it is only a warning, since payments over that ledger need no gas.
        let status = if live.is_empty() { Status::Blocked } else { Status::Warning };
        let short = ether(gas.reserve.saturating_sub(gas.balance));
        report.fault("gas", status, message, format!("send at least {short} to {payer}"));
    }

    let spare: Vec<_> = all.iter().map(|(asset, it)| units.show(it.gas.spare(), *asset)).collect();
    let mut message = format!("{} can be deposited", spare.join(" and "));
    if payer != own {
        let held: Vec<_> =
            all.iter().map(|(asset, it)| units.show(it.own.balance, *asset)).collect();
        message += &format!("; {own}, which gets the payouts, holds {}", held.join(" and "));
    }
    if live.is_empty() && all.iter().all(|(_, funds)| funds.gas.spare().is_zero()) {
        let next = format!("send {payer} what this node should pay out, or a hub's fee");
        report.warn("funds", message, next);
    } else {
        report.ok("funds", message);
    }
    Ok(())
}

//! `nitro balance` and `nitro earnings`.

use super::session::Session;
use crate::cli::prelude::*;

pub(super) async fn balance(session: &Session) -> Result<()> {
    let (balance, units) = (session.client.get_balance().await?, &session.units);
    let has_gas_key = balance.assets.iter().any(|it| it.in_gas_account.is_some());
    let header =
        ["ASSET", "ON CHAIN", "GAS RESERVE", "SPENDABLE", "RECEIVABLE", "LOCKED", "IN DISPUTE"];
    let header = header.into_iter().chain(has_gas_key.then_some("GAS ACCOUNT")).map(String::from);
    let row = |it: &AssetBalance| {
        let in_ledgers = [it.spendable, it.receivable, it.locked, it.in_dispute].map(Some);
        let figures = [it.on_chain, it.gas_reserve].into_iter().chain(in_ledgers);
        let figures = figures.chain(has_gas_key.then_some(it.in_gas_account));
        let cells =
            figures.map(|sum| sum.map_or("unknown".into(), |sum| units.show(sum, it.asset)));
        [units.symbol(it.asset)].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let rows = [header.collect()].into_iter().chain(balance.assets.iter().map(row));
    session.print(&balance, || table(rows))?;
    if let Some(problem) = balance.problem.filter(|_| !session.json) {
        note(format_args!("Some figures are unknown: {}", escape(problem)));
    }
    Ok(())
}

pub(super) async fn earnings(session: &Session) -> Result<()> {
    let (earnings, units) = (session.client.get_earnings().await?, &session.units);
    let header = ["ASSET", "CHANNEL FEES", "CAPACITY FEES"].map(String::from);
    let row = |it: &AssetEarnings| {
        let show = |amount| units.show(amount, it.asset);
        [units.symbol(it.asset), show(it.channel_fees), show(it.capacity_fees)]
    };
    let (sign, net) = earnings.net.strip_prefix('-').map_or(("", &*earnings.net), |net| ("-", net));
    let totals = fields([
        ("Gas spent", units.show(earnings.gas_spent, Address::ZERO)),
        ("ETH fees less gas", format!("{sign}{}", units.show(net.parse()?, Address::ZERO))),
    ]);
    let rows = [header].into_iter().chain(earnings.assets.iter().map(row));
    session.print(&earnings, || format!("{}\n\n{totals}", table(rows)))
}

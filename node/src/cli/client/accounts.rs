//! `nitro balance` and `nitro earnings`.

use super::{export::Period, session::Session};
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

pub(super) async fn earnings(session: &Session, period: Period) -> Result<()> {
    let (mut params, units) = (GetTotals::new().top(0_usize), &session.units);
    (params.since, params.until) = period.bounds()?;
    let earnings = match params.since.or(params.until) {
        Some(_) => session.client.get_totals(params).await?.into(),
        // This also has what a store earned before it had books.
        None => session.client.get_earnings().await?,
    };
    let header =
        ["ASSET", "SALES", "REFUNDS", "CHANNEL FEES", "CAPACITY FEES", "EARNED"].map(String::from);
    let row = |it: &AssetEarnings| {
        let show = |amount: SignedAmount| {
            let sign = if amount.is_negative() { "-" } else { "" };
            format!("{sign}{}", units.show(amount.size(), it.asset))
        };
        let (channel_fees, capacity_fees) = (it.channel_fees.into(), it.capacity_fees.into());
        let earned = it.sales - it.refunds + channel_fees + capacity_fees;
        let [sales, refunds, channel_fees, capacity_fees, earned] =
            [it.sales, it.refunds, channel_fees, capacity_fees, earned].map(show);
        [units.symbol(it.asset), sales, refunds, channel_fees, capacity_fees, earned]
    };
    let (sign, net) = earnings.net.strip_prefix('-').map_or(("", &*earnings.net), |net| ("-", net));
    let totals = fields([
        ("Gas spent", units.show(earnings.gas_spent, Address::ZERO)),
        ("ETH fees less gas", format!("{sign}{}", units.show(net.parse()?, Address::ZERO))),
    ]);
    let rows = [header].into_iter().chain(earnings.assets.iter().map(row));
    session.print(&earnings, || format!("{}\n\n{totals}", table(rows)))
}

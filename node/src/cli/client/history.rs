//! `nitro history`: exports the settled channels as CSV or JSON, for accounting.

use super::{
    export::{Period, escape_cell, value},
    session::Session,
};
use crate::cli::prelude::*;

const COLUMNS: [&str; 16] = [
    "settledAt",
    "createdAt",
    "kind",
    "channelId",
    "role",
    "payer",
    "payee",
    "counterparty",
    "asset",
    "symbol",
    "paid",
    "payout",
    "value",
    "fee",
    "capacityFee",
    "successor",
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  nitro history --since 2026-01-01 --until 2026-03-31 > first-quarter.csv")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    period: Period,
    #[arg(long, value_enum, ignore_case = true, default_value = "csv")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Json,
}

/// Its fields are [`COLUMNS`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    settled_at: Timestamp,
    created_at: Timestamp,
    kind: &'static str,
    channel_id: ChannelId,
    role: Option<&'static str>,
    payer: Option<Address>,
    payee: Option<Address>,
    /// None for a hub.
    counterparty: Option<Address>,
    asset: Address,
    /// The symbol comes from the token's contract, so it is untrusted text.
    symbol: String,
    paid: Option<Amount>,
    /// What a ledger paid to this node's wallet.
    payout: Option<Amount>,
    /// `paid` or `payout`, in whole units of the asset.
    value: String,
    /// What the payer paid its hubs, or what this hub kept.
    fee: Option<Amount>,
    /// What a ledger's proposer paid for the other side's deposit.
    capacity_fee: Option<Amount>,
    /// The ledger that took over the rest after a withdrawal.
    successor: Option<ChannelId>,
}

impl Entry {
    fn of_payment(session: &Session, channel: PaymentChannel) -> Self {
        let (role, counterparty) = match session.info.address {
            me if me == channel.payer => ("payer", Some(channel.payee)),
            me if me == channel.payee => ("payee", Some(channel.payer)),
            _ => ("hub", None),
        };
        let paid = channel.paid.saturating_sub(channel.returned);
        Self {
            settled_at: channel.updated_at,
            created_at: channel.created_at,
            kind: "payment",
            channel_id: channel.channel_id,
            role: Some(role),
            payer: Some(channel.payer),
            payee: Some(channel.payee),
            counterparty,
            asset: channel.asset,
            symbol: session.units.symbol(channel.asset),
            paid: Some(paid),
            payout: None,
            value: value(session, paid, channel.asset),
            fee: Some(channel.fee).filter(|_| role != "payee"),
            capacity_fee: None,
            successor: None,
        }
    }

    fn of_ledger(session: &Session, ledger: LedgerChannel) -> Self {
        let payout = ledger.withdrawn.unwrap_or(ledger.my_balance);
        Self {
            settled_at: ledger.updated_at,
            created_at: ledger.created_at,
            kind: "ledger",
            channel_id: ledger.channel_id,
            role: None,
            payer: None,
            payee: None,
            counterparty: Some(ledger.counterparty),
            asset: ledger.asset,
            symbol: session.units.symbol(ledger.asset),
            paid: None,
            payout: Some(payout),
            value: value(session, payout, ledger.asset),
            fee: None,
            capacity_fee: Some(ledger.capacity_fee),
            successor: ledger.successor,
        }
    }
}

fn csv(entries: Vec<Entry>) -> Result<String> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for entry in entries {
        writer.serialize(Entry { symbol: escape_cell(&entry.symbol), ..entry })?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    let span = args.period.span()?;
    let settled = Some(ChannelStatus::Complete);
    let (payments, ledgers) = (session.all(settled).await?, session.all(settled).await?);
    let payments = payments.into_iter().map(|channel| Entry::of_payment(session, channel));
    let ledgers = ledgers.into_iter().map(|ledger| Entry::of_ledger(session, ledger));
    let mut entries: Vec<_> =
        payments.chain(ledgers).filter(|entry| span.contains(&entry.settled_at.0)).collect();
    entries.sort_by_key(|entry| entry.settled_at);
    if session.json || args.format == Format::Json {
        say_json(&entries)
    } else {
        say(csv(entries)?.trim_end_matches('\n'))
    }
}

#[cfg(test)]
mod tests;

//! `nitro books`: exports the journal.

mod hledger;

use futures::{Stream, TryStreamExt, future::ready, stream};

use super::{
    export::{Period, escape_cell, signed_value},
    pages::{self, PAGE, Pages},
    session::Session,
};
use crate::cli::prelude::*;

const COLUMNS: [&str; 12] = [
    "createdAt",
    "entryId",
    "kind",
    "asset",
    "symbol",
    "amount",
    "value",
    "count",
    "channelId",
    "counterparty",
    "path",
    "transaction",
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  nitro books --since 2026-01-01 --until 2026-03-31 --format hledger > first-quarter.journal")]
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
    Hledger,
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    let mut filter = ListEntries::new().limit(PAGE);
    (filter.since, filter.until) = args.period.bounds()?;
    let journal = journal(session, filter);
    match if session.json { Format::Json } else { args.format } {
        Format::Json => pages::print_json(entries(journal)).await,
        Format::Csv => pages::print_csv(&COLUMNS, entries(journal), |it| csv(session, &it)).await,
        Format::Hledger => hledger::print(session, journal).await,
    }
}

/// Every page of the period. The first fixes its end, so the export of a busy node ends too.
fn journal(session: &Session, filter: ListEntries) -> impl Stream<Item = Result<Journal>> {
    stream::try_unfold(Some(filter), move |filter| async move {
        let Some(filter) = filter else { return anyhow::Ok(None) };
        let page = session.client.list_entries(filter.clone()).await?;
        let next = page.next.clone().map(|after| filter.until(page.until).after(after));
        Ok(Some((page, next)))
    })
}

fn entries(journal: impl Stream<Item = Result<Journal>>) -> impl Pages<Entry> {
    journal.map_ok(|page| page.items).try_filter(|items| ready(!items.is_empty()))
}

fn csv(session: &Session, entry: &Entry) -> impl Serialize + use<> {
    (
        entry.created_at,
        entry.entry_id,
        entry.kind,
        entry.asset,
        escape_cell(&session.units.symbol(entry.asset)),
        entry.amount,
        signed_value(session, entry.amount, entry.asset),
        entry.count,
        entry.channel_id,
        entry.counterparty,
        escape_cell(entry.path.as_deref().unwrap_or_default()),
        entry.transaction,
    )
}

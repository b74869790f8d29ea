//! `nitro sales` and `nitro refund`.

use super::{
    export::{Period, escape_cell, value},
    objectives::Waiting,
    pages::{self, Format, PAGE, Pages},
    session::Session,
    transfers,
    views::moment,
};
use crate::cli::prelude::*;

const COLUMNS: [&str; 15] = [
    "createdAt",
    "saleId",
    "requestId",
    "kind",
    "status",
    "payer",
    "method",
    "path",
    "asset",
    "symbol",
    "amount",
    "value",
    "refunded",
    "channelId",
    "transaction",
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  nitro sales --since 2026-01-01 --path /v1/ --format csv > sales.csv")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    period: Period,
    /// Only what this address bought
    #[arg(long, value_name = "ADDRESS")]
    payer: Option<Address>,
    /// Only the paths that start with this
    #[arg(long, value_name = "START")]
    path: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
}

#[derive(clap::Args)]
pub(in crate::cli) struct RefundArgs {
    /// As `nitro sales` shows it, and as the upstream got it in Nitro-Request-Id
    request_id: String,
    /// How much to give back [default: all that the sale has kept]
    amount: Option<Quantity>,
    /// Which sale, if several have that request id
    #[arg(long, value_name = "SALE_ID")]
    sale: Option<u64>,
    #[command(flatten)]
    waiting: Waiting,
}

fn sales(session: &Session, filter: ListSales) -> impl Pages<Sale> {
    pages::all(move |after| {
        let mut filter = filter.clone().limit(PAGE);
        filter.after = after;
        session.client.list_sales(filter)
    })
}

pub(super) async fn list(session: &Session, args: Args) -> Result<()> {
    let span = args.period.span()?;
    let mut filter = ListSales::new().since(Timestamp(span.start)).until(Timestamp(span.end));
    filter.payer = args.payer;
    filter.path = args
        .path
        .map(|path| format!("/{}", trim(&path).trim_start_matches('/').trim_end_matches('*')));
    match if session.json { Format::Json } else { args.format } {
        Format::Json => pages::print_json(sales(session, filter)).await,
        Format::Csv => {
            pages::print_csv(&COLUMNS, sales(session, filter), |sale| csv(session, &sale)).await
        }
        Format::Table => print_table(session, filter).await,
    }
}

async fn print_table(session: &Session, filter: ListSales) -> Result<()> {
    let mut totals = BTreeMap::<Address, (u64, Amount)>::new();
    pages::each(sales(session, filter), |sales| {
        let head = ["TIME", "REQUEST", "PAYER", "KIND", "STATUS", "AMOUNT", "REFUNDED", "FOR"]
            .map(String::from);
        let rows = sales.iter().map(|sale| {
            let (count, sum) = totals.entry(sale.asset).or_default();
            (*count, *sum) = (*count + 1, sum.saturating_add(sale.amount));
            let [amount, refunded] =
                [sale.amount, sale.refunded].map(|it| session.units.show(it, sale.asset));
            let refunded = if sale.refunded.is_zero() { String::new() } else { refunded };
            let (kind, status) = (sale.kind.to_string(), sale.status.to_string());
            [
                moment(sale.created_at),
                sale.request_id.clone(),
                short(sale.payer),
                kind,
                status,
                amount,
                refunded,
                bought(sale),
            ]
        });
        say(table([head].into_iter().chain(rows)))
    })
    .await?;
    if totals.is_empty() {
        note("No sales.");
    }
    totals.into_iter().try_for_each(|(asset, (count, sum))| {
        say(escape(format!(
            "Total: {} from {count} sale{}",
            session.units.show(sum, asset),
            if count == 1 { "" } else { "s" }
        )))
    })
}

pub(super) fn bought(sale: &Sale) -> String {
    [&sale.method, &sale.path].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ")
}

fn csv(session: &Session, sale: &Sale) -> impl Serialize + use<> {
    let text = |text: &Option<String>| escape_cell(text.as_deref().unwrap_or_default());
    (
        sale.created_at,
        sale.sale_id,
        escape_cell(&sale.request_id),
        sale.kind,
        sale.status,
        sale.payer,
        text(&sale.method),
        text(&sale.path),
        sale.asset,
        escape_cell(&session.units.symbol(sale.asset)),
        sale.amount,
        value(session, sale.amount, sale.asset),
        sale.refunded,
        sale.channel_id,
        sale.transaction,
    )
}

async fn find(session: &Session, args: &RefundArgs) -> Result<Sale> {
    const MOST_SHOWN: usize = 10;
    let (request_id, mut found) = (trim(&args.request_id), Vec::new());
    pages::each(sales(session, ListSales::new().request_id(request_id)), |sales| {
        found
            .extend(sales.into_iter().filter(|sale| args.sale.is_none_or(|id| id == sale.sale_id)));
        found.truncate(MOST_SHOWN);
        Ok(())
    })
    .await?;
    if found.len() > 1 {
        let choices = found
            .iter()
            .map(|it| format!("--sale {} ({}, {})", it.sale_id, it.payer, it.created_at));
        bail!(
            "several sales have that request id, so add one of: {}",
            choices.collect::<Vec<_>>().join(", ")
        );
    }
    found.pop().with_context(|| {
        format!("no sale has the request id {request_id:?}: `nitro sales` shows them")
    })
}

pub(super) async fn refund(session: &Session, args: RefundArgs) -> Result<()> {
    let before = find(session, &args).await?;
    let show = |amount| session.units.show(amount, before.asset);
    let amount =
        args.amount.as_ref().map(|typed| session.amount(typed, before.asset)).transpose()?;
    if before.status == SaleStatus::Paid {
        ensure!(
            !before.amount.is_zero(),
            "the sale has been refunded in full already: {}",
            show(before.refunded)
        );
        ensure!(amount <= Some(before.amount), "the sale has kept only {}", show(before.amount));
    }
    ensure!(amount != Some(Amount::ZERO), "the amount to refund must be above zero");
    let amount = amount.unwrap_or(before.amount);
    let params = RefundSale::new(before.sale_id).total(before.refunded.saturating_add(amount));
    let sale = session.client.refund_sale(params).await.map_err(|error| match error.kind() {
        Some(ErrorKind::InsufficientFunds) => anyhow::Error::new(error)
            .context("no open channel can carry this refund, and the wallet cannot: fund it, or withdraw from a ledger"),
        _ => error.into(),
    })?;
    let transfer = sale.transfer_id.as_ref().filter(|_| sale.transfer_id != before.transfer_id);
    if let Some(id) = transfer.filter(|_| !args.waiting.no_wait) {
        transfers::confirmed(session, id, &args.waiting.limit).await?;
    }
    let how =
        transfer.map_or("as credit on its channel".into(), |id| format!("by the transfer {id}"));
    session.print(&sale, || escape(format!("{} goes back to {}, {how}.", show(amount), sale.payer)))
}

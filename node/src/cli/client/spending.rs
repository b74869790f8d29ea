//! `nitro spending`: each request that the node has bought, or their totals.

use futures::TryStreamExt;

use super::{
    export::{Period, escape_cell, value},
    pages::{self, Format, PAGE, Pages},
    session::Session,
    views::moment,
};
use crate::cli::prelude::*;

/// What stands for the name of `admin.token`.
const OWNER: &str = "(admin)";
const COLUMNS: [&str; 14] = [
    "createdAt",
    "purchaseId",
    "requestId",
    "payee",
    "method",
    "url",
    "token",
    "asset",
    "symbol",
    "amount",
    "value",
    "fee",
    "channelId",
    "kind",
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nitro spending --since 30d --by day")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    period: Period,
    /// Only what this address was paid
    #[arg(long, value_name = "ADDRESS")]
    payee: Option<Address>,
    /// Only what the token with this name paid
    #[arg(long, value_name = "NAME")]
    spender: Option<String>,
    /// Print totals, in place of each purchase
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Group>,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    Url,
    #[value(alias = "payee")]
    Seller,
    /// In UTC
    Day,
    Token,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    pub(super) purchases: u64,
    pub(super) amount: Amount,
    pub(super) fee: Amount,
}

impl Total {
    pub(super) fn add(&mut self, purchase: &Purchase) {
        self.purchases += 1;
        self.amount = self.amount.saturating_add(purchase.amount);
        self.fee = self.fee.saturating_add(purchase.fee);
    }
}

impl Group {
    fn of(self, purchase: &Purchase) -> String {
        match self {
            Self::Url => purchase.url.clone().unwrap_or_default(),
            Self::Seller => purchase.payee.to_string(),
            Self::Day => {
                purchase.created_at.to_string().chars().take_while(|c| *c != 'T').collect()
            }
            Self::Token => purchase.token.as_deref().unwrap_or(OWNER).into(),
        }
    }
}

pub(super) fn purchases(client: &Client, filter: ListPurchases) -> impl Pages<Purchase> {
    pages::all(move |after| {
        let mut filter = filter.clone().limit(PAGE);
        filter.after = after;
        client.list_purchases(filter)
    })
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    let span = args.period.span()?;
    let mut filter = ListPurchases::new().since(Timestamp(span.start)).until(Timestamp(span.end));
    filter.payee = args.payee;
    // By name, and not by id, so that a token that has been revoked or replaced is found too.
    let spender = args.spender.map(|name| trim(&name).to_lowercase());
    let is_wanted = |purchase: &Purchase| {
        spender.as_ref().is_none_or(|name| Group::Token.of(purchase).to_lowercase() == *name)
    };
    let all = purchases(&session.client, filter).try_filter_map(|mut page| {
        page.retain(is_wanted);
        std::future::ready(Ok(Some(page).filter(|page| !page.is_empty())))
    });
    match (args.by, if session.json { Format::Json } else { args.format }) {
        (Some(group), format) => print_groups(session, all, group, format).await,
        (None, Format::Json) => pages::print_json(all).await,
        (None, Format::Csv) => pages::print_csv(&COLUMNS, all, |it| csv(session, &it)).await,
        (None, Format::Table) => print_table(session, all).await,
    }
}

fn csv(session: &Session, purchase: &Purchase) -> impl Serialize + use<> {
    let text = |text: &Option<String>| escape_cell(text.as_deref().unwrap_or_default());
    (
        purchase.created_at,
        purchase.purchase_id,
        escape_cell(&purchase.request_id),
        purchase.payee,
        text(&purchase.method),
        text(&purchase.url),
        text(&purchase.token),
        purchase.asset,
        escape_cell(&session.units.symbol(purchase.asset)),
        purchase.amount,
        value(session, purchase.amount, purchase.asset),
        purchase.fee,
        purchase.channel_id,
        purchase.kind,
    )
}

async fn print_table(session: &Session, all: impl Pages<Purchase>) -> Result<()> {
    let mut totals = BTreeMap::<Address, Total>::new();
    pages::each(all, |page| {
        let head = ["TIME", "TOKEN", "PAYEE", "AMOUNT", "FEE", "FOR"].map(String::from);
        let rows = page.iter().map(|it| {
            totals.entry(it.asset).or_default().add(it);
            let show = |amount| session.units.show(amount, it.asset);
            let fee = if it.fee.is_zero() { String::new() } else { show(it.fee) };
            let bought: Vec<_> = [&it.method, &it.url].into_iter().flatten().cloned().collect();
            let (time, token) = (moment(it.created_at), Group::Token.of(it));
            [time, token, short(it.payee), show(it.amount), fee, bought.join(" ")]
        });
        say(table([head].into_iter().chain(rows)))
    })
    .await?;
    if totals.is_empty() {
        note("No purchases.");
    }
    totals.into_iter().try_for_each(|(asset, Total { purchases, amount, fee })| {
        let [amount, fee] = [amount, fee].map(|it| session.units.show(it, asset));
        let plural = if purchases == 1 { "" } else { "s" };
        say(escape(format!("Total: {amount} for {purchases} purchase{plural}, and {fee} in fees")))
    })
}

async fn print_groups(
    session: &Session,
    all: impl Pages<Purchase>,
    group: Group,
    format: Format,
) -> Result<()> {
    let mut totals = BTreeMap::<(String, Address), Total>::new();
    pages::each(all, |page| {
        page.iter().for_each(|it| totals.entry((group.of(it), it.asset)).or_default().add(it));
        Ok(())
    })
    .await?;
    let name = group.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
    let rows = totals.into_iter().map(|((key, asset), total)| (key, asset, total));
    match format {
        Format::Json => {
            let row = |(key, asset, Total { purchases, amount, fee })| json!({ &name: key, "asset": asset, "purchases": purchases, "amount": amount, "fee": fee });
            say_json(&rows.map(row).collect::<Vec<_>>())
        }
        Format::Csv => {
            let columns = [&name, "asset", "purchases", "amount", "value", "fee"];
            let page = futures::stream::iter(rows.map(|row| Ok(vec![row])));
            pages::print_csv(&columns, page, |(key, asset, Total { purchases, amount, fee })| {
                (escape_cell(&key), asset, purchases, amount, value(session, amount, asset), fee)
            })
            .await
        }
        Format::Table => {
            let head = [&name.to_uppercase(), "PURCHASES", "AMOUNT", "FEES"].map(String::from);
            let rows = rows.map(|(key, asset, Total { purchases, amount, fee })| {
                let [amount, fee] = [amount, fee].map(|it| session.units.show(it, asset));
                [key, purchases.to_string(), amount, fee]
            });
            say(table([head].into_iter().chain(rows)))
        }
    }
}

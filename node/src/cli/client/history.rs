//! `nitro history`: exports the settled channels as CSV or JSON, for accounting.

use super::session::Session;
use crate::{cli::prelude::*, units::decimal};

const DAY_MS: u64 = 86_400_000;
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
    /// Only what settled from then on: a day in UTC, an RFC 3339 time, or how long ago, like 30d
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// Only what settled before then, or up to the end of that day
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
    #[arg(long, value_enum, ignore_case = true, default_value = "csv")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Json,
}

/// A time as typed, in Unix milliseconds. A date spans its whole day; any other time has `start ==
/// end`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Moment {
    start: u64,
    end: u64,
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = trim(text).to_ascii_uppercase();
        if let Some(start) = time(&format!("{text}T00:00:00")) {
            return Ok(Self { start, end: start + DAY_MS });
        }
        // A bare number could be a year or a Unix time.
        let ago = text.parse::<Seconds>().ok().filter(|_| text.parse::<u64>().is_err());
        let ago = ago.map(|ago| Timestamp::now().0.saturating_sub(ago.0.saturating_mul(1000)));
        let at = time(&text).or(ago).map(|at| Self { start: at, end: at });
        at.ok_or("a time is like 2026-01-31, 2026-01-31T12:00:00Z or, for 30 days ago, 30d")
    }
}

/// RFC 3339 in milliseconds. Without an offset it is in UTC.
fn time(text: &str) -> Option<u64> {
    let (local, ahead_ms) = match text.rfind(['+', '-']).filter(|at| *at > "2026-01-31".len()) {
        Some(at) => {
            let (hours, minutes) = text[at + 1..].split_once(':')?;
            let hours = hours.parse::<i64>().ok().filter(|hours| *hours < 24)?;
            let minutes = minutes.parse::<i64>().ok().filter(|minutes| *minutes < 60)?;
            let sign = if text[at..].starts_with('-') { -1 } else { 1 };
            (&text[..at], sign * (hours * 60 + minutes) * 60_000)
        }
        None => (text, 0),
    };
    let since = humantime::parse_rfc3339_weak(local).ok()?.duration_since(std::time::UNIX_EPOCH);
    u64::try_from(since.ok()?.as_millis()).ok()?.checked_add_signed(-ahead_ms)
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

/// `amount` in whole units. It is empty for a token that the node no longer allows, whose decimals
/// are unknown.
fn value(session: &Session, amount: Amount, asset: Address) -> String {
    let token = session.info.tokens.iter().find(|token| token.address == asset);
    let decimals = if asset == Address::ZERO { Some(18) } else { token.map(|t| t.decimals) };
    decimals.map(|decimals| decimal(amount, decimals.into())).unwrap_or_default()
}

/// Text that neither a spreadsheet nor a terminal would act on. Some spreadsheets also start a
/// cell after a semicolon.
fn escape_cell(text: &str) -> String {
    let cell = |text: &str| {
        let start = text.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{text}", if is_formula { "'" } else { "" })
    };
    escape(text).split_inclusive(';').map(cell).collect()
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
    let span = args.since.map_or(0, |at| at.start)..args.until.map_or(u64::MAX, |at| at.end);
    if span.is_empty() {
        bail!("--since must be before --until");
    }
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

//! Writes the journal in hledger's format. It ends by asserting the node's closing balances, so
//! `hledger check` fails unless the opening balances and the entries add up to them.

use std::pin::pin;

use futures::{Stream, TryStreamExt};

use crate::cli::{
    client::{export::signed_value, session::Session},
    prelude::*,
};

const CHANNELS: &str = "assets:nitro:channels";
const WALLET: &str = "assets:nitro:wallet";
const OPENING: &str = "equity:opening";
const RECEIVED: &str = "income:payments";
const SALES: &str = "income:sales";
const REFUNDS: &str = "income:refunds";
const SENT: &str = "expenses:payments";
const PURCHASES: &str = "expenses:purchases";
const TRANSFERS: &str = "expenses:transfers";

/// The account that each kind of entry debits, and the one that it credits.
const POSTINGS: [(EntryKind, &str, &str); 17] = [
    (EntryKind::Deposit, CHANNELS, WALLET),
    (EntryKind::Payout, WALLET, CHANNELS),
    (EntryKind::Sent, SENT, CHANNELS),
    (EntryKind::Received, CHANNELS, RECEIVED),
    (EntryKind::ChannelFeePaid, "expenses:fees:channel", CHANNELS),
    (EntryKind::CapacityFeePaid, "expenses:fees:capacity", CHANNELS),
    (EntryKind::ChannelFeeEarned, CHANNELS, "income:fees:channel"),
    (EntryKind::CapacityFeeEarned, CHANNELS, "income:fees:capacity"),
    (EntryKind::Adjustment, CHANNELS, "income:adjustments"),
    (EntryKind::Sale, RECEIVED, SALES),
    (EntryKind::ExactSale, WALLET, SALES),
    (EntryKind::Refund, REFUNDS, RECEIVED),
    (EntryKind::WalletRefund, REFUNDS, TRANSFERS),
    (EntryKind::Purchase, PURCHASES, SENT),
    (EntryKind::ExactPurchase, PURCHASES, WALLET),
    (EntryKind::Transfer, TRANSFERS, WALLET),
    (EntryKind::Gas, "expenses:gas", WALLET),
];

pub(super) async fn print(
    session: &Session,
    journal: impl Stream<Item = Result<Journal>>,
) -> Result<()> {
    let (mut journal, mut last) = (pin!(journal), None);
    while let Some(page) = journal.try_next().await? {
        if last.is_none() {
            say(opening(session, &page))?;
        }
        page.items.iter().try_for_each(|entry| say(transaction(session, entry)?))?;
        last = Some(page);
    }
    last.map_or(Ok(()), |page| say(closing(session, &page)))
}

fn opening(session: &Session, page: &Journal) -> String {
    let accounts = POSTINGS.iter().flat_map(|(_, debit, credit)| [*debit, *credit]);
    let accounts: std::collections::BTreeSet<_> = accounts.chain([OPENING]).collect();
    let mut lines = vec![
        format!(
            "; The books of {}, from {} until {}",
            session.info.address, page.since, page.until
        ),
        "decimal-mark .".into(),
    ];
    lines.extend(accounts.iter().map(|account| format!("account {account}")));
    lines.extend(
        page.balances.iter().map(|it| format!("commodity {}", commodity(session, it.asset))),
    );
    lines.push(format!("\n{} Opening balance", day(page.since)));
    for BookBalance { asset, opening, .. } in &page.balances {
        lines.push(postings(session, [CHANNELS, OPENING], *opening, *asset));
    }
    lines.join("\n")
}

fn transaction(session: &Session, entry: &Entry) -> Result<String> {
    let Entry { entry_id, created_at, kind, .. } = entry;
    let found = POSTINGS.iter().find(|(known, ..)| known == kind);
    let (_, debit, credit) = found.with_context(|| format!("no accounts are known for {kind}"))?;
    let tags = [
        ("time", Some(created_at.to_string())),
        ("count", (entry.count != 0).then(|| entry.count.to_string())),
        ("channel", entry.channel_id.map(|it| it.to_string())),
        ("counterparty", entry.counterparty.map(|it| it.to_string())),
        // A comma would end the tag, and let a buyer add tags of its own.
        ("path", entry.path.as_ref().map(|it| escape(it).replace(',', "%2C"))),
        ("transaction", entry.transaction.map(|it| it.to_string())),
    ];
    let tags =
        tags.into_iter().filter_map(|(name, value)| Some(format!("    ; {name}: {}\n", value?)));
    let postings = postings(session, [debit, credit], entry.amount, entry.asset);
    Ok(format!(
        "\n{} ({entry_id}) {kind}\n{}{postings}",
        day(*created_at),
        tags.collect::<String>()
    ))
}

fn closing(session: &Session, page: &Journal) -> String {
    let assertion = |BookBalance { asset, closing, .. }: &BookBalance| {
        let [zero, closing] = [Default::default(), *closing].map(|it| money(session, it, *asset));
        format!("\n    {CHANNELS:24}{zero} = {closing}")
    };
    let last_moment = page.since.max(Timestamp(page.until.0.saturating_sub(1)));
    let assertions: String = page.balances.iter().map(assertion).collect();
    format!("\n{} Closing balance{assertions}", day(last_moment))
}

fn postings(
    session: &Session,
    [debit, credit]: [&str; 2],
    amount: SignedAmount,
    asset: Address,
) -> String {
    let [more, less] = [amount, -amount].map(|it| money(session, it, asset));
    format!("    {debit:24}{more}\n    {credit:24}{less}")
}

/// In whole units, or in the smallest for a token whose decimals are unknown.
fn money(session: &Session, amount: SignedAmount, asset: Address) -> String {
    let value = signed_value(session, amount, asset).unwrap_or_else(|| amount.to_string());
    format!("{value} {}", commodity(session, asset))
}

/// A token chooses its own symbol, so one that could be read as anything else gives way to its address.
fn commodity(session: &Session, asset: Address) -> String {
    let symbol = session.units.symbol(asset);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "@.-_".contains(c);
    match () {
        () if symbol.is_empty() || !symbol.chars().all(is_plain) => format!("\"{asset}\""),
        () if symbol.chars().all(|c| c.is_ascii_alphabetic()) => symbol,
        () => format!("\"{symbol}\""),
    }
}

fn day(time: Timestamp) -> String {
    time.to_string().chars().take_while(|c| *c != 'T').collect()
}

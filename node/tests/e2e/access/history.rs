use futures::{StreamExt, stream};
use serde_json::Value;

use super::token;
use crate::harness::*;

/// The rows of `nitro history` with these flags, which must be the same as CSV and as JSON.
async fn history(node: &Node, flags: &[&str]) -> Vec<Value> {
    let text = node.shell(&[&["history"], flags].concat()).await.ok();
    let json = node.shell(&[&["history", "--json"], flags].concat()).await.json();
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let columns = reader.headers().unwrap().clone();
    let (rows, entries): (Vec<_>, _) = (reader.records().collect(), json.as_array().unwrap());
    assert_eq!((rows.len(), &columns[0]), (entries.len(), "settledAt"));
    for (row, entry) in rows.into_iter().zip(entries) {
        let cells = columns.iter().map(|name| entry.get(name).unwrap().as_str().unwrap_or(""));
        assert_eq!(row.unwrap(), cells.collect::<Vec<_>>());
    }
    entries.clone()
}

#[tokio::test]
async fn the_history_lists_what_has_settled_with_exact_amounts() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let (alice, bob) = (line.payer(), line.payee());
    let channel = line.open_channel(100).await;
    alice.pay_through(channel, 7).await;
    assert_eq!(history(alice, &[]).await, [] as [Value; 0]);
    line.close_channel(0, channel).await;
    line.close_ledgers().await;

    let reader = token(alice, "books --scope read").await;
    let [payment, ledger] = &history(alice, &["--token", &reader]).await[..] else { panic!() };
    assert_eq!([&payment["role"], &payment["paid"]], ["payer", "7"]);
    assert_eq!([&payment["symbol"], &payment["value"]], ["ETH", "0.000000000000000007"]);
    assert_eq!(payment["counterparty"], bob.address.to_string());
    assert_eq!(ledger["payout"], (DEPOSIT - 7).to_string());
    assert_eq!(history(&line.nodes[1], &[]).await[0]["role"], "hub");
    assert_eq!(history(bob, &["--since", "1h"]).await[0]["role"], "payee");

    let at = ledger["settledAt"].as_str().unwrap();
    assert_eq!(history(alice, &["--since", at]).await, std::slice::from_ref(ledger));
    assert_eq!(history(alice, &["--until", at]).await, std::slice::from_ref(payment));
    assert_eq!(history(alice, &["--until", &at[..10]]).await.len(), 2);
    alice.shell(&["history", "--since", "1h", "--until", "2h"]).await.fails_with("before");
    alice.shell(&["history", "--since", "31/01/2026"]).await.fails_with("like 2026-01-31");
}

#[tokio::test]
async fn the_history_goes_past_one_page() {
    const CHANNELS: usize = 1001;
    let net = Net::start().await;
    let line = net.line(0, ETH, &[]).await;
    let (alice, bob) = (line.payer(), line.payee());
    let settle = async |_| {
        let params = CreatePaymentChannel::new(bob.address, 1.into()).intermediaries([]);
        let id = alice.finish(alice.create_payment_channel(params).await).await;
        alice.finish(alice.close_payment_channel(CloseChannel::new(id)).await).await;
    };
    stream::iter(0..CHANNELS).for_each_concurrent(24, settle).await;
    assert_eq!(history(alice, &[]).await.len(), CHANNELS);
}

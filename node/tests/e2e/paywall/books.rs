//! The books of a buyer, a hub and a seller, held against the chain and given to hledger.

use std::collections::BTreeSet;

use serde_json::Value;
use tokio::process::Command;

use super::market::*;
use crate::harness::*;

pub(super) fn signed(amount: SignedAmount) -> i128 {
    amount.to_string().parse().unwrap()
}

pub(super) async fn total(node: &Node, asset: Address) -> Flows {
    let totals = node.get_totals(GetTotals::new()).await.unwrap();
    totals.assets.iter().find(|it| it.asset == asset).unwrap().total
}

async fn hledger(node: &Node, journal: &str, args: &[&str]) -> Ran {
    let file = node.path("books.journal");
    std::fs::write(&file, journal).unwrap();
    Ran::of(Command::new("hledger").env("LC_ALL", "C.UTF-8").arg("-f").arg(file).args(args)).await
}

/// The node's export, once hledger has accepted it.
pub(super) async fn checked_export(node: &Node) -> String {
    let journal = node.shell(&["books", "--format", "hledger"]).await.ok();
    hledger(node, &journal, &["check", "--strict", "ordereddates"]).await.ok();
    journal
}

#[tokio::test]
async fn the_books_agree_with_the_chain_and_hledger_accepts_them() {
    let mut market = Market::open(&["--channel-fee", "3wei"]).await;
    let paywall = market.paywall(&["--price", "/a/*=500", "--price", "/*=700"]).await;
    for path in ["/a/1", "/a/1", "/b;x,date:1"] {
        market.fetch(&paywall.at(path), "--max-price 900 --budget 9000").await.ok();
    }
    market.bob.kill().await;
    market.bob.start().await;
    let Market { net, alice, hub, bob, .. } = &market;
    let sold = sales(bob).await;
    bob.shell(&["refund", &sold[0].request_id, "100wei"]).await.ok();
    until("the refund", || total(alice, ETH), |it| signed(it.purchases) == 1600).await;

    // With money in open channels, an export that lacks an entry must fail.
    let journal = checked_export(bob).await;
    let shortened: Vec<_> = journal.split("\n\n").filter(|it| !it.contains(") Received")).collect();
    hledger(bob, &shortened.join("\n\n"), &["check"]).await.fails_with("balance assertion");

    let ledger = async |node: &Node| {
        let open = node.list_ledger_channels(List::new().status(ChannelStatus::Open));
        open.await.unwrap().items[0].channel_id
    };
    alice
        .finish(alice.deposit_to_ledger(DepositToLedger::new(ledger(alice).await, 50.into())).await)
        .await;
    for channel in channels(alice).await {
        let id = alice
            .finish(alice.close_payment_channel(CloseChannel::new(channel.channel_id)).await)
            .await;
        bob.until_channel(id, ChannelStatus::Complete).await;
    }
    bob.shell(&["refund", &sold[1].request_id]).await.ok();
    bob.shell(&["ledger", "withdraw", &ledger(bob).await.to_string(), "1000wei"]).await.ok();
    for node in [alice, bob] {
        let id = node
            .finish(node.close_ledger_channel(CloseChannel::new(ledger(node).await)).await)
            .await;
        hub.until_ledger(id, ChannelStatus::Complete).await;
    }

    // The node cannot see the refund that came to alice's wallet from outside.
    for (node, from_outside) in [(alice, 500), (hub, 0), (bob, 0)] {
        let (gain, gas) = (net.gain(node, ETH).await - from_outside, net.gas_spent(node).await);
        let flows = until("the gas", || total(node, ETH), |it| signed(it.gas) == gas).await;
        assert_eq!(signed(flows.wallet_change()), gain - gas, "{}: {flows:?}", node.name);
        assert!(flows.channels_change().is_zero() && flows.adjustments.is_zero(), "{flows:?}");
        checked_export(node).await;

        let entries = node.list_entries(ListEntries::new()).await.unwrap().items;
        let csv = node.shell(&["books"]).await.ok();
        assert_eq!(
            csv::Reader::from_reader(csv.as_bytes()).records().flatten().count(),
            entries.len()
        );
        let hashes = |kind| {
            let of_kind = entries.iter().filter(|it| it.kind == kind);
            of_kind.map(|it| it.transaction.unwrap()).collect::<BTreeSet<_>>()
        };
        // A payout may be by the peer's transaction, but the others are the node's own.
        assert!(!hashes(EntryKind::Payout).is_empty());
        for kind in [EntryKind::Deposit, EntryKind::Transfer] {
            assert!(hashes(kind).is_subset(&hashes(EntryKind::Gas)), "{entries:#?}");
            assert!(hashes(kind).iter().all(|hash| csv.contains(&hash.to_string())));
        }
    }
    assert_eq!(signed(total(alice, ETH).await.deposits), i128::from(FUNDS) + 50);
    assert_eq!(
        total(alice, ETH).await.channel_fees_paid,
        total(hub, ETH).await.channel_fees_earned
    );

    let by_path = bob.get_totals(GetTotals::new()).await.unwrap().assets.remove(0).sales_by_path;
    let first = (by_path[0].path.as_deref(), by_path[0].sale_count, signed(by_path[0].refunds));
    assert_eq!((first, by_path.len()), ((Some("/a/1"), 2, 600), 2));
    let earnings = async |period: &[&str]| -> Value {
        bob.shell(&[&["earnings", "--json"], period].concat()).await.json()
    };
    let all = earnings(&[]).await;
    assert_eq!([&all["assets"][0]["sales"], &all["assets"][0]["refunds"]], ["1700", "600"]);
    assert_eq!(earnings(&["--since", "1h"]).await, all);
    assert_eq!(earnings(&["--until", "1h"]).await["assets"][0]["sales"], "0");
    assert!(bob.shell(&["earnings"]).await.ok().contains("1100 wei"));
}

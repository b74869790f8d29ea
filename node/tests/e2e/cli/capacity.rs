//! Buying receiving capacity in an open ledger.

use std::process::Stdio;

use super::{devnet::Devnet, shell::shows};
use crate::harness::*;

#[tokio::test]
async fn capacity_is_bought_by_command_and_by_a_standing_order() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("anvil", dir.path()).await;
    let bob = net.get("bob", "address");
    let set = async |ppm: u32| {
        let flags = format!("--max-deposit 20eth --capacity-fee-ppm {ppm}");
        net.run("irene", &format!("hub set {bob} {flags}")).await.ok();
    };
    set(20_000).await;
    for (words, cause) in [
        ("1eth --yes", "charges 0.02 ETH, and the limit is 0.01 ETH"),
        ("1eth --max-fee 0.02eth", "add --yes"),
        ("21eth --yes", "limit for this node is 20 ETH"),
        ("0 --yes", "above zero"),
    ] {
        let mut buy = net.command("bob", &format!("ledger buy {words}"));
        Ran::of(buy.stdin(Stdio::null())).await.fails_with(cause);
    }
    let buy = "ledger buy 1ETH --max-fee 0.05eth --yes --idempotency-key once";
    for _ in 0..2 {
        let bought = net.run("bob", buy).await;
        assert!(bought.stderr.contains("after 30days"), "{bought:?}");
        shows(bought, &["9.98 ETH", "11.02 ETH"]);
    }

    // It buys once, since that lifts the capacity above the threshold.
    set(10_000).await;
    let order = "ledger buy 2eth --when-below 12eth --yes";
    shows(net.run("bob", order).await, &["2 ETH when below 12 ETH, for at most 0.02 ETH"]);
    let list = async || net.run("bob", "ledger list").await.ok();
    until("the purchase", list, |it| it.contains("13.04 ETH")).await;

    net.run("bob", "ledger buy 19eth --when-below 14eth --yes").await.ok();
    let doctor = async || net.run("bob", "doctor").await.stdout;
    until("the warning", doctor, |it| it.contains("cannot buy capacity")).await;
    assert!(!net.run("bob", "ledger stop-buying").await.ok().contains("Standing order"));
    net.interrupt().await;
}

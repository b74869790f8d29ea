//! Joining a hub, fees, top-ups, withdrawals and the wallet.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{
    devnet::Devnet,
    shell::{prefix, shows},
};
use crate::harness::*;

const OUTSIDE: &str = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";

async fn native(net: &Devnet, node: &str, command: &str) -> Value {
    net.run(node, &format!("{command} --json")).await.json()["assets"][0].take()
}

fn wei(amount: &Value) -> i128 {
    amount.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_hub_is_joined_at_its_price_and_within_its_limit() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("sim", dir.path()).await;
    let (alice, hub) = (net.get("alice", "address"), net.get("bob", "multiaddr"));
    let set = async |flags: &str| net.run("bob", &format!("hub set {alice} {flags}")).await;
    set("--max-deposit 2ETH").await.ok();
    shows(set("--capacity-fee-ppm 10_000").await, &["2 ETH", " 1%"]);
    set("--channel-fee-ppm 1000001").await.fails_with("1000000");
    shows(net.run("bob", "hub terms").await, &["Other terms for", alice]);
    shows(net.run("alice", &format!("hub terms {hub}")).await, &["2 ETH", " 1%"]);

    for (flags, cause) in [
        ("--receive 3eth --yes", "limit for this node is 2 ETH"),
        ("--receive 1eth", "add --yes"),
        ("--send 0 --yes", "above zero"),
        ("--send 1eth --receive 1usdc --yes", "the asset here is ETH"),
        ("--send 1eth --challenge-duration 400d --yes", "must suit both"),
    ] {
        let mut join = net.command("alice", &format!("hub join {hub} {flags}"));
        Ran::of(join.stdin(Stdio::null())).await.fails_with(cause);
    }
    net.run("alice", "hub join --send 1eth --yes").await.fails_with("names no hub");
    assert_eq!(net.run("alice", "ledger list --json").await.json().as_array().unwrap().len(), 1);

    let joined = net.run("alice", &format!("hub join {hub} --receive 1eth --yes")).await;
    assert!(joined.stderr.contains("0.01 ETH, and pay its gas"), "{joined:?}");
    shows(joined, &["Open", "1.01 ETH", "Capacity fee"]);
    let earned = || native(&net, "bob", "earnings");
    until("the fee", earned, |it| wei(&it["capacityFees"]) == 10i128.pow(16)).await;
    net.run("alice", "ledger deposit 1eth").await.fails_with("2 ledgers are open");

    set("--clear").await.ok();
    assert_eq!(net.run("bob", "hub terms --json").await.json()["overridden"], Value::Null);
    net.interrupt().await;
}

#[tokio::test]
async fn a_payment_pays_its_fee_and_goes_out_to_a_wallet() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("sim", dir.path()).await;
    let [alice, irene, bob] = ["alice", "irene", "bob"].map(|name| net.get(name, "address"));
    let set = format!("hub set {alice} --channel-fee 5gwei --channel-fee-ppm 1000");
    shows(net.run("irene", &set).await, &["5 gwei + 0.1%"]);
    let (path, fee) = (format!("{bob} 0.001eth --via {irene}"), 1_005_000_000_000);
    shows(net.run("alice", &format!("channel quote {path}")).await, &["1005 gwei", irene]);
    net.run("alice", &format!("channel open {path} --max-fee 1004gwei")).await.fails_with("1005");

    // A token's limit covers the fee too. This one has room for two channels and 1010 gwei.
    let token = net.run("alice", "token create agent --scope pay --limit 2001010gwei").await.ok();
    let open = format!("channel open {path} --max-fee 1005gwei --json --token {}", token.trim());
    let channel = net.run("alice", &open).await.json();
    assert_eq!(wei(&channel["fee"]), fee);
    net.run("alice", &open).await.fails_with("only 5 gwei was allowed");
    let tokens = async || net.run("alice", "token list").await.ok();
    until("the refused fee's release", tokens, |list| list.contains("1005 gwei of ")).await;
    let id = prefix(&channel);
    shows(net.run("alice", &format!("channel show {id}")).await, &["Fee", "1005 gwei"]);
    net.run("alice", &format!("pay {id} 0.001eth --wait-for-payee")).await.ok();
    assert_eq!(wei(&native(&net, "bob", "balance").await["locked"]), 10i128.pow(15));

    let ledger = prefix(&net.run("bob", "ledger list --json").await.json()[0]);
    net.run("bob", &format!("ledger deposit {ledger}")).await.fails_with("could be an id");
    net.run("bob", "ledger deposit all").await.fails_with("takes an amount");
    shows(net.run("bob", "ledger deposit 1ETH").await, &["Open", "11 ETH"]);
    let top_up = format!("TopUp-{ledger}-1");
    shows(net.run("bob", "objective list").await, &[&top_up]);
    shows(net.run("bob", &format!("objective show {top_up}")).await, &["Completed"]);

    let before = wei(&native(&net, "bob", "balance").await["onChain"]);
    net.run("bob", &format!("ledger withdraw {ledger} --drain 99eth")).await.fails_with("99 ETH");
    shows(net.run("bob", "ledger withdraw ALL").await, &["Open", "Predecessor", &ledger]);
    let (balance, taken) = (native(&net, "bob", "balance").await, 11_001 * 10i128.pow(15));
    assert_eq!([wei(&balance["onChain"]), wei(&balance["spendable"])], [before + taken, 0]);
    until("the fee", || native(&net, "irene", "earnings"), |it| wei(&it["channelFees"]) == fee)
        .await;
    shows(net.run("irene", "earnings").await, &["1005 gwei", "Gas spent"]);
    let history = net.run("bob", "history --json").await.json();
    let row = history.as_array().unwrap().iter().find(|row| row["kind"] == "ledger").unwrap();
    assert!(row["successor"].is_string() && wei(&row["payout"]) == taken, "{row}");

    let send =
        async |to: &str, rest: &str| net.run("bob", &format!("wallet send {to} {rest}")).await;
    send(&OUTSIDE.replace("605", "606"), "all").await.fails_with("checksum");
    send(OUTSIDE, "9999999eth").await.fails_with("cannot spare 9999999 ETH");
    for to in [OUTSIDE, &OUTSIDE[2..].to_lowercase()] {
        shows(send(to, "1eth --idempotency-key once").await, &["Confirmed", "Transaction"]);
    }
    send(OUTSIDE, "2eth --idempotency-key once").await.fails_with("another transfer");
    shows(net.run("bob", "wallet wait once").await, &["1 ETH", OUTSIDE]);
    net.run("bob", "wallet wait never").await.fails_with("no transfer");
    let rest = send(OUTSIDE, "All --json").await.json();
    assert_eq!(wei(&rest["amount"]), before + taken - 10i128.pow(18));
    assert_eq!(native(&net, "bob", "balance").await["onChain"], json!("0"));
    shows(net.run("bob", "balance").await, &["RECEIVABLE", "9.999 ETH", "USDC"]);
    shows(net.run("alice", "ledger close --drain").await, &["Complete"]);
    net.interrupt().await;
}

#[tokio::test]
async fn fees_that_cannot_be_charged_are_refused_at_the_start() {
    let net = Net::start().await;
    for (name, flags, cause) in [
        ("a", ["--capacity-fee-ppm", "1000001", "--dialect", "native"], "1000000"),
        ("b", ["--channel-fee", "1gwei", "--dialect", "go-nitro"], "has no fees"),
    ] {
        Ran::of(&mut net.prepare(name, &flags).await.command()).await.fails_with(cause);
    }
}

#[tokio::test]
async fn a_fee_above_one_percent_is_paid_only_once_it_is_accepted_by_joining() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("sim", dir.path()).await;
    let [alice, irene, bob] = ["alice", "irene", "bob"].map(|name| net.get(name, "address"));
    net.run("irene", &format!("hub set {alice} --channel-fee-ppm 100000")).await.ok();
    let opens = [
        format!("channel open {bob} 0.01eth"),
        format!("channel open {bob} 0.01eth --via {irene}"),
    ];
    for open in &opens {
        let refused = net.run("alice", open).await;
        assert!(refused.stderr.contains("0.001 ETH"), "{refused:?}");
        refused.fails_with("0.0001 ETH");
    }
    let joined = net.run("alice", &format!("hub join {irene} --send 0.1eth --yes")).await;
    assert!(joined.stderr.contains("Fee for each channel"), "{joined:?}");
    shows(joined, &["Challenge duration", "30s"]);
    for open in &opens {
        shows(net.run("alice", open).await, &["0.001 ETH", "Challenge duration"]);
    }
    net.interrupt().await;
}

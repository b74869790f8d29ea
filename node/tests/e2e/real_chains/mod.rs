//! What a node meets outside anvil: go-ethereum, TLS, and contracts at their known addresses.

mod doctor;
mod geth;
mod tls;
mod wallet;

use std::fs;

use nitro_chain::evm::KnownAddresses;
use nitro_store::{Batch, Home, Table};
use serde_json::json;

use self::{geth::Geth, tls::TlsFront};
use crate::harness::*;

const CONTRACTS: [&str; 3] = ["NITRO_ADJUDICATOR", "NITRO_CONSENSUS_APP", "NITRO_PAYMENT_APP"];

/// A node whose settings name no contracts.
async fn without_contracts(net: &Net, name: &str, flags: &[&str]) -> Node {
    let mut node = net.prepare(name, flags).await;
    node.env.retain(|name, _| !CONTRACTS.contains(name));
    node
}

async fn deploy(node: &Node) -> Ran {
    Ran::of(nitro().args(["deploy", "--json"]).envs(&node.env)).await
}

#[tokio::test]
async fn a_node_needs_only_a_url_once_anyone_has_deployed() {
    let net = Net::start().await;
    let (mut alice, bob) =
        (without_contracts(&net, "alice", &[]).await, without_contracts(&net, "bob", &[]).await);
    Ran::of(&mut alice.command()).await.fails_with("with `nitro deploy`");

    let KnownAddresses { adjudicator, consensus_app, payment_app } = KnownAddresses::get();
    let known = json!({"adjudicator": adjudicator, "consensusApp": consensus_app, "paymentApp": payment_app});
    assert_eq!(deploy(&bob).await.json(), known);
    alice.start().await;
    assert_eq!(alice.shell(&["info", "--json"]).await.json()["contracts"], known);

    // Finding them takes no key.
    let mut keyless = nitro();
    // Nor does it take the first provider, which here is a node's RPC port.
    keyless.args(["deploy", "--json", "--chain-url", &alice.rpc_url()]);
    keyless.args(["--chain-url", &net.anvil.http_url(), "--data-dir"]);
    assert_eq!(Ran::of(keyless.arg(bob.path("empty"))).await.json(), known);

    let manual = include_str!("../../../../docs/contracts.md");
    for address in [adjudicator, consensus_app, payment_app] {
        assert!(manual.contains(&address.to_string()), "{address}");
    }
}

#[tokio::test]
async fn a_damaged_chain_journal_stops_the_start() {
    let net = Net::start().await;
    let mut node = net.node("alice", &[]).await;
    node.stop().await;
    for journal in [&b"{\"slots"[..], br#"{"transfers": [{"gas": 1}]}"#] {
        let home = Home { dir: node.data_dir().join("store"), database: None };
        let (mut store, mut batch) = (home.open_stopped().unwrap().0, Batch::default());
        batch.put(Table::Chain, 1, &bytes::Bytes::from_static(journal));
        store.commit(batch).unwrap();
        drop(store);
        Ran::of(&mut node.command()).await.fails_with("the store's chain journal is damaged");
    }
}

/// alice reaches geth over `wss`, and bob over `https`. geth takes no tip below 25 gwei, and
/// suggests a far lower one.
#[tokio::test]
async fn a_payee_is_paid_out_alone_on_go_ethereum_over_tls() {
    const PAID: u64 = 300;
    let (net, geth) = tokio::join!(Net::start(), Geth::start());
    let front = TlsFront::start(geth.address).await;
    let mut nodes = Vec::new();
    for (name, scheme) in [("alice", "wss"), ("bob", "https")] {
        let mut node = without_contracts(&net, name, &["--challenge-duration=8s"]).await;
        geth.fund(node.address).await;
        node.env.insert("NITRO_CHAIN_URL", front.url(scheme));
        deploy(&node).await.fails_with("certificate");

        fs::write(node.path("ca.pem"), &front.certificate).unwrap();
        node.env.insert("SSL_CERT_FILE", node.path("ca.pem").display().to_string());
        deploy(&node).await.ok();
        node.start().await;
        nodes.push(node);
    }
    let mut line = Line::of(nodes, ETH).await;
    let id = line.open_channel(1000).await;
    line.payer().pay_through(id, PAID).await;

    let ledger = line.ledgers[0];
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    alice.kill().await;
    bob.close_ledger_channel(CloseChannel::new(ledger).force(true)).await.unwrap();
    bob.until_ledger(ledger, ChannelStatus::Complete).await;
    // The fee of the payout is counted once its receipt has been read.
    let gain =
        async || geth.gain(bob.address).await + int(bob.get_earnings().await.unwrap().gas_spent);
    until("the gain apart from gas", gain, |gain| *gain == PAID.into()).await;

    // alice comes back, and takes the rest.
    alice.start().await;
    alice.until_ledger(ledger, ChannelStatus::Complete).await;
    assert_eq!(geth.balance(KnownAddresses::get().adjudicator).await, 0);
}

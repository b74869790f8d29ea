//! From the first payment app to the current one.

use serde_json::json;

use super::{doctor::doctor, *};

/// Runs `nitro deploy` with the node's settings, and restarts the node with the app that it prints.
async fn upgrade(net: &Net, node: &mut Node) {
    node.stop().await;
    let printed = Ran::of(nitro().args(["deploy", "--json"]).envs(&node.env)).await.json();
    assert_eq!(printed["adjudicator"], json!(net.network.adjudicator));
    assert_eq!(printed["consensusApp"], json!(net.network.consensus_app));
    assert_ne!(printed["paymentApp"], json!(net.network.payment_app));
    node.env.insert("NITRO_PAYMENT_APP", printed["paymentApp"].as_str().unwrap().into());
    node.start().await;
}

#[tokio::test]
async fn nodes_upgrade_one_at_a_time_and_keep_their_ledger() {
    let net = Net::on_first_app().await;
    let mut line = net.line(0, ETH, &[]).await;
    let [alice, bob] = &mut line.nodes[..] else { panic!("two nodes") };
    let (url, first) = (net.anvil.ws_url(), net.network.payment_app.to_string());
    let (adjudicator, consensus) =
        (net.network.adjudicator.to_string(), net.network.consensus_app.to_string());
    let settings = ["--adjudicator", &adjudicator, "--consensus-app", &consensus];
    let settings = [&settings[..], &["--chain-url", &url, "--payment-app", &first]].concat();
    let (blocked, _, said) = doctor(alice, &settings).await;
    assert!(blocked == "contracts" && said.contains("nitro deploy"), "{said}");
    let newcomer = bare(&net, "newcomer").await;
    init(&newcomer, &net, bob, &["--yes"]).await.fails_with("first payment app");

    upgrade(&net, alice).await;
    alice.connect_peer(ConnectPeer::new(bob.multiaddr().to_owned())).await.unwrap();
    let join = ["hub", "join", bob.multiaddr(), "--send", "1wei", "--yes"];
    alice.shell(&join).await.fails_with(&format!("the hub's payment app is {first}"));

    upgrade(&net, bob).await;
    alice.connect_peer(ConnectPeer::new(bob.multiaddr().to_owned())).await.unwrap();
    alice.stop().await;
    let mut back = alice.command();
    Ran::of(back.env("NITRO_PAYMENT_APP", first)).await.fails_with("belongs to payment app");
    alice.start().await;
    let id = line.open_channel(100).await;
    line.payer().pay_through(id, 30).await;
    line.close_channel(0, id).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-30, 30]);
}

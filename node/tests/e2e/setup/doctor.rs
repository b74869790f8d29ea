//! `nitro doctor`.

use serde_json::Value;

use super::*;

/// The checks that block and those that warn, and all that was printed.
pub(super) async fn doctor(node: &Node, more: &[&str]) -> (String, String, String) {
    let ran = node.shell(&[&["doctor", "--json"], more].concat()).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let with = |status: &str| {
        let found =
            report["findings"].as_array().unwrap().iter().filter(|it| it["status"] == status);
        let found = found.inspect(|it| assert!(it["next"].is_string(), "{it}"));
        found.map(|it| it["check"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let blocked = with("blocked");
    assert_eq!(ran.code, Some(i32::from(!blocked.is_empty())), "{ran:?}");
    assert_eq!(report["ready"], blocked.is_empty());
    (blocked, with("warning"), ran.stdout)
}

#[tokio::test]
async fn the_doctor_names_each_step_from_an_empty_directory_to_a_payment() {
    let net = Net::start().await;
    let (mut hub, mut node) = (net.node("hub", &[]).await, bare(&net, "node").await);
    let (blocked, _, said) = doctor(&node, &[]).await;
    assert_eq!(blocked, "configuration key node peers");
    assert!(said.contains("nitro init") && !node.data_dir().exists(), "{said}");

    init(&node, &net, &hub, &["--yes"]).await.ok();
    node.address = node.shell(&["key", "address"]).await.ok().parse().unwrap();
    let (blocked, _, said) = doctor(&node, &[]).await;
    assert_eq!(blocked, "gas node");
    assert!(said.contains(&format!(" to {}", node.address)), "{said}");
    let stranger = node.address.to_string();
    assert_eq!(doctor(&node, &["--adjudicator", &stranger]).await.0, "contracts node");
    // The hub's port is no provider.
    let wrong = hub.rpc_url() + "/hunter2hunter2";
    let (blocked, _, said) = doctor(&node, &["--chain-url", &wrong]).await;
    assert_eq!((blocked.as_str(), said.contains("hunter2")), ("provider node", false));

    net.anvil.set_balance(node.address, 10u64.pow(18).into()).await.unwrap();
    node.start().await;
    let (blocked, _, said) = doctor(&node, &[]).await;
    assert_eq!(blocked, "ledgers");
    assert!(said.contains(&format!("nitro hub join {}", hub.multiaddr())), "{said}");

    node.open_ledger(&hub, ETH, 0, DEPOSIT).await;
    net.anvil.advance_time(3600).await.unwrap();
    let (blocked, warned, said) = doctor(&node, &[]).await;
    assert_eq!((blocked.as_str(), warned.as_str()), ("", "clock send"), "{said}");
    assert!(node.shell(&["doctor"]).await.ok().contains("Next: `nitro ledger deposit"));
    // Its settings are in variables that the doctor does not see.
    assert_eq!(doctor(&hub, &[]).await.0, "");

    hub.stop().await;
    until("the hub to be missed", || doctor(&node, &[]), |found| found.0 == "peers ledgers").await;
    fs::write(node.data_dir().join("nitro.toml"), "chain-urls = 1").unwrap();
    node.shell(&["info"]).await.ok();
    node.kill().await;
    let (blocked, _, said) = doctor(&node, &[]).await;
    assert_eq!(blocked, "configuration node peers");
    assert!(said.contains("did you mean 'chain-url'"), "{said}");
}

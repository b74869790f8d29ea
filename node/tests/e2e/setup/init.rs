//! `nitro init`.

use super::*;

#[tokio::test]
async fn after_init_a_plain_run_is_paid_through_the_hub() {
    let net = Net::start().await;
    let short = ["--challenge-duration", "30s", "--serve-mailbox"];
    let (hub, alice) = tokio::join!(net.node("hub", &short), net.node("alice", &short));
    let mut seller = bare(&net, "seller").await;
    fs::write(seller.path("passphrase"), "open sesame\n").unwrap();
    let passphrase = seller.path("passphrase").display().to_string();
    let more =
        ["--yes", "--no-listen", "--max-locked", "2eth", "--key-passphrase-file", &passphrase];
    let shown = init(&seller, &net, &hub, &more).await.ok();

    seller.address = seller.shell(&["key", "address"]).await.ok().parse().unwrap();
    let Net { network, .. } = &net;
    for address in [network.adjudicator, network.consensus_app, network.payment_app] {
        assert!(shown.contains(&address.to_string()), "{shown}");
    }
    assert!(shown.contains(&format!("Fund {}", seller.address)), "{shown}");
    assert_eq!(files(&seller.data_dir()), ["keystore.json", "nitro.toml"]);
    let config = fs::read_to_string(seller.data_dir().join("nitro.toml")).unwrap();
    let mediator = format!("mediator = \"{}\"", hub.multiaddr());
    assert!(config.contains(&mediator) && config.contains("max-locked = [\"2eth\"]"), "{config}");

    // A payee accepts only channels that it has the gas to defend.
    net.anvil.set_balance(seller.address, 10u64.pow(17).into()).await.unwrap();
    seller.start().await;
    tokio::join!(
        seller.open_ledger(&hub, ETH, 0, DEPOSIT),
        alice.open_ledger(&hub, ETH, DEPOSIT, 0)
    );
    let channel = alice.open_channel(&[&hub, &seller], ETH, 100).await;
    alice.pay_through(channel, 7).await;
    assert_eq!(seller.channel(channel).await.paid, 7.into());

    init(&seller, &net, &hub, &["--yes"]).await.fails_with("exists already");
    assert_eq!(fs::read_to_string(seller.data_dir().join("nitro.toml")).unwrap(), config);
}

#[tokio::test]
async fn init_writes_nothing_that_would_not_work_and_keeps_a_key() {
    let (net, other) = tokio::join!(Net::start(), Net::with_anvil_flags(&["--chain-id", "1337"]));
    let (mut hub, node) = (net.node("hub", &[]).await, bare(&net, "node").await);
    let app = net.network.payment_app.to_string();
    for (more, cause) in [
        (&[][..], "give --yes"),
        (&["--yes", "--adjudicator", &app], "its adjudicator is"),
        (&["--yes", "--max-deposit", "1usdc"], "max-deposit"),
        (&["--yes", "--peer", "nowhere"], "is not a multiaddr"),
        (&["--yes", "--max-guarantees", "0"], "max-guarantees"),
    ] {
        init(&node, &net, &hub, more).await.fails_with(cause);
    }
    init(&node, &other, &hub, &["--yes"]).await.fails_with("its chain is 31337, and ours is 1337");
    assert!(!node.data_dir().exists());

    fs::create_dir(node.data_dir()).unwrap();
    fs::write(node.data_dir().join("node.key"), const_hex::encode(*node.key.secret())).unwrap();
    let shown = init(&node, &net, &hub, &["--yes"]).await.ok();
    assert!(shown.contains(&format!("Fund {}", node.address)), "{shown}");
    let config = node.data_dir().join("nitro.toml");
    assert!(!fs::read_to_string(&config).unwrap().contains("mediator"), "this hub serves none");
    fs::remove_file(config).unwrap();

    let _: () = net.anvil.request("anvil_setCode", serde_json::json!([app, "0x00"])).await.unwrap();
    init(&node, &net, &hub, &["--yes"]).await.fails_with("does not hold the pinned payment app");
    hub.stop().await;
    init(&node, &net, &hub, &["--yes"]).await.fails_with("cannot reach");
    assert_eq!(files(&node.data_dir()), ["node.key"]);
}

#[tokio::test]
async fn a_new_hub_takes_three_commands_and_its_customers_get_its_tokens() {
    let net = Net::start().await;
    let (usdc, mut hub) = (net.token().await, bare(&net, "hub").await);
    let line = format!(
        "init --as-hub --yes --chain-url {} --allow-token {usdc} --max-deposit 100usdc \
         --listen /ip4/127.0.0.1/tcp/0 --rpc-addr 127.0.0.1:0",
        net.anvil.ws_url()
    );
    let shown = hub.shell(&line.split(' ').collect::<Vec<_>>()).await.ok();
    assert!(shown.contains("nitro deploy --save"), "{shown}");
    hub.address = hub.shell(&["key", "address"]).await.ok().parse().unwrap();
    net.anvil.set_balance(hub.address, 10u64.pow(18).into()).await.unwrap();
    for _ in 0..2 {
        hub.shell(&["deploy", "--save"]).await.ok();
    }
    hub.start().await;
    let (blocked, _, said) = super::doctor::doctor(&hub, &[]).await;
    assert!(blocked.is_empty() && !said.contains("hub join"), "{said}");
    assert!(said.contains("no customer has joined yet"), "{said}");

    let seller = bare(&net, "seller").await;
    let shown = init(&seller, &net, &hub, &["--yes"]).await.ok();
    assert!(shown.contains("ETH, USDC"), "{shown}");
}

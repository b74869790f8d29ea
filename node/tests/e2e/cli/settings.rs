use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::*;

const CONTRACTS: [&str; 3] = ["NITRO_ADJUDICATOR", "NITRO_CONSENSUS_APP", "NITRO_PAYMENT_APP"];

#[tokio::test]
async fn what_deploy_prints_configures_a_node() {
    let net = Net::start().await;
    let mut node = net.prepare("alice", &[]).await;
    node.env.retain(|name, _| !CONTRACTS.contains(name));
    let deploy =
        async |args: &[&str]| Ran::of(nitro().arg("deploy").args(args).envs(&node.env)).await;

    let adjudicator = net.network.adjudicator.to_string();
    let config = node.path("nitro.toml").display().to_string();
    fs::write(&config, deploy(&["--adjudicator", &adjudicator]).await.ok()).unwrap();
    let gas = net.gas_spent(&node).await;
    let printed = deploy(&["--config", &config, "--json"]).await.json();
    assert_eq!(net.gas_spent(&node).await, gas, "nothing was left to deploy");
    assert_eq!(printed["adjudicator"], adjudicator);
    assert_ne!(printed["paymentApp"], net.network.payment_app.to_string());

    node.flags = vec!["--config".into(), config];
    node.start().await;
    assert_eq!(node.shell(&["info", "--json"]).await.json()["contracts"], printed);
}

#[tokio::test]
async fn a_flag_goes_before_a_variable_and_a_variable_before_the_file() {
    let net = Net::start().await;
    let mut node = net.prepare("alice", &[]).await;
    let at = |port| format!("/ip4/127.0.0.1/tcp/{port}");
    fs::write(node.path("nitro.toml"), format!("announce = ['{}']", at(1))).unwrap();
    node.env.insert("NITRO_CONFIG", node.path("nitro.toml").display().to_string());
    for port in 1..=3 {
        match port {
            2 => drop(node.env.insert("NITRO_ANNOUNCE", at(2))),
            3 => node.flags = vec!["--announce".into(), at(3)],
            _ => {}
        }
        node.start().await;
        assert!(
            node.multiaddr().starts_with(&format!("{}/p2p/", at(port))),
            "{}",
            node.multiaddr()
        );
        node.stop().await;
    }
}

#[tokio::test]
async fn a_bad_setting_is_named_with_its_source_and_nothing_is_written() {
    let net = Net::start().await;
    let node = net.prepare("alice", &[]).await;
    fs::write(node.path("typo.toml"), "max-deposits = '1eth'").unwrap();
    let typo = node.path("typo.toml").display().to_string();
    for (name, value, cause) in [
        ("--config", typo.as_str(), "did you mean 'max-deposit'"),
        ("--config", "/nonexistent.toml", "cannot read /nonexistent.toml"),
        ("--adjudicator", "0x12", "--adjudicator: an address has 40 hex digits"),
        ("--max-deposit", "5usdc", "max-deposit: 'usdc' is not a unit"),
        ("--max-guarantees", "257", "from 1 to 256"),
        ("--peer", "/ip4/127.0.0.1/tcp/1", "peer '/ip4/127.0.0.1/tcp/1'"),
        ("--listen", "127.0.0.1:0", "127.0.0.1:0"),
        ("NITRO_OBJECTIVE_TIMEOUT", "soon", "NITRO_OBJECTIVE_TIMEOUT: a duration"),
        ("NITRO_NO_LISTEN", "yes", "NITRO_LISTEN contradicts NITRO_NO_LISTEN"),
        ("NITRO_CHAIN_URL", "", "chain-url is not set"),
        ("NITRO_KEY", "", "NITRO_KEY is invalid"),
    ] {
        let mut command = node.command();
        if name.starts_with("--") {
            command.args([name, value])
        } else {
            command.env(name, value)
        };
        Ran::of(&mut command).await.fails_with(cause);
        assert!(!node.data_dir().exists(), "{name} {value}");
    }
}

#[tokio::test]
async fn secrets_are_made_once_kept_private_and_never_logged() {
    let net = Net::start().await;
    let mut node = net.prepare("alice", &[]).await;
    node.env.remove("NITRO_KEY");
    node.env.insert("NITRO_LOG", "trace".into());
    let mut seen = Vec::new();
    for url in [net.anvil.ws_url(), net.anvil.http_url()] {
        node.env.insert("NITRO_CHAIN_URL", format!("{url}/?key=hunter2"));
        node.start().await;
        seen.push((node.get_info().await.unwrap().address, node.token()));
        let (status, health) = node.health().await;
        assert_eq!((status, &health["status"]), (200, &"degraded".into()), "no gas: {health}");
        node.stop().await;
    }
    assert_eq!(seen[0], seen[1]);
    assert!(!node.log().contains("hunter2"));
    for file in ["node.key", "admin.token"].map(|name| node.data_dir().join(name)) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!node.log().contains(fs::read_to_string(file).unwrap().trim()));
    }
}

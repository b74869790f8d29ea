//! `nitro import go-nitro`.

use std::{fs, os::unix::fs::PermissionsExt};

use super::client::*;
use crate::harness::*;
use serde_json::json;

fn secret(node: &Node) -> String {
    const_hex::encode(*node.key.secret())
}

async fn import(node: &Node, text: &str) -> Ran {
    Ran::of(importing(node, text).arg("--go-nitro-rpc")).await
}

fn importing(node: &Node, text: &str) -> tokio::process::Command {
    fs::write(node.path("old.toml"), text).unwrap();
    let mut command = nitro();
    command.args(["import", "go-nitro"]).arg(node.path("old.toml"));
    for variable in ["SC_PK", "CHAIN_PK", "CHAIN_URL"] {
        command.env_remove(variable);
    }
    command.arg("--data-dir").arg(node.data_dir());
    command
}

#[tokio::test]
async fn an_imported_node_runs_and_pays_from_its_gas_key() {
    let net = Net::start().await;
    let hub = net.node("hub", &["--dialect", "go-nitro"]).await;
    let (mut alice, gas) = (net.prepare("alice", &[]).await, net.prepare("gas", &[]).await);
    let trust = Trust::install(&mut alice);
    let old = format!(
        "\u{feff}usedurablestore = true\r\nmsgport = 0\r\nrpcport = 0\r\npk = '{}'\r\n\
         chainpk = '0x{}'\r\nchainurl = '{}'\r\nchainauthtoken = 'hush'\r\nnaaddress = '{}'\r\n\
         caaddress = '{}'\r\nbootpeers = '{}'\r\ntlscertfilepath = 'cert.pem'\r\n\
         tlskeyfilepath = 'key.pem'\r\ncolour = 'red'",
        secret(&alice),
        secret(&gas),
        net.anvil.ws_url(),
        net.network.adjudicator,
        net.network.consensus_app,
        hub.multiaddr(),
    );
    let said = import(&alice, &old).await.ok();
    for left_out in ["chainauthtoken", "usedurablestore", "colour"] {
        assert!(said.contains(&format!("Left out {left_out}")), "{said}");
    }
    assert!(![&secret(&alice), &secret(&gas), "hush"].iter().any(|it| said.contains(*it)));
    for file in ["node.key", "gas.key", "nitro.toml"] {
        let mode = fs::metadata(alice.data_dir().join(file)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
    import(&alice, &old).await.ok();
    import(&alice, &old.replace(&secret(&alice), &secret(&hub))).await.fails_with("exists already");

    alice.env =
        [("NITRO_CONFIG", alice.data_dir().join("nitro.toml").display().to_string())].into();
    alice.start().await;
    let api = V1::connect(rpc_host(&alice), &trust).await;
    let ledger = opening(alice.address, hub.address, [500, 0], 0);
    let started = api.call("create_ledger_channel", ledger).await;
    api.hears("objective_completed", |id| *id == started["Id"]).await;
    let closing =
        api.call("close_ledger_channel", json!({ "ChannelId": started["ChannelId"] })).await;
    api.hears("objective_completed", |id| *id == closing).await;
    assert_eq!([net.gain(&gas, ETH).await, net.gain(&alice, ETH).await], [-500, 500]);
    assert_eq!(net.gas_spent(&alice).await, 0);
}

#[tokio::test]
async fn a_bad_file_names_its_fault_and_leaves_nothing() {
    let net = Net::start().await;
    let node = net.prepare("alice", &[]).await;
    let key = format!("pk = '{}'\n", secret(&node));
    for (text, cause) in [
        (String::new(), "no pk"),
        (format!("pk = {}z", secret(&node)), "line 1"),
        (format!("pk = '{}'", &secret(&node)[1..]), "pk: a private key is 64 hex digits"),
        (format!("{key}msgport = 70000"), "msgport is not a port"),
        (format!("{key}naaddress = '0x12'"), "naaddress"),
        (format!("{key}bootpeers = 'hub:3005'"), "bootpeers"),
    ] {
        let ran = import(&node, &text).await.fails_with(cause);
        assert!(!ran.stderr.contains(&secret(&node)[1..]) && !node.data_dir().exists());
    }
}

#[tokio::test]
async fn an_import_opens_no_api_without_a_token_and_encrypts_the_keys_if_it_can() {
    let net = Net::start().await;
    let (node, gas) = (net.prepare("alice", &[]).await, net.prepare("gas", &[]).await);
    let old = format!("pk = '{}'\nchainpk = '{}'", secret(&node), secret(&gas));
    let import = async |passphrase| {
        Ran::of(importing(&node, &old).env("NITRO_KEY_PASSPHRASE", passphrase)).await
    };
    assert!(import("a b").await.ok().contains("go-nitro-rpc = true"));
    let config = fs::read_to_string(node.data_dir().join("nitro.toml")).unwrap();
    assert!(!config.contains("go-nitro-rpc"), "{config}");
    for entry in fs::read_dir(node.data_dir()).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        assert!(!text.contains(&secret(&node)) && !text.contains(&secret(&gas)));
    }
    import("a b").await.ok();
    import("other").await.fails_with("passphrase is wrong");
}

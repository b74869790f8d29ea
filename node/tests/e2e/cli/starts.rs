use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use nitro_chain::tools::Artifacts;
use tokio::net::TcpListener;

use crate::harness::*;

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) => BTreeMap::from([(path, bytes)]),
        Err(_) => files(&path),
    };
    paths.flat_map(read).collect()
}

#[tokio::test]
async fn another_key_chain_or_adjudicator_is_refused_and_nothing_is_written() {
    let (net, other) = tokio::join!(Net::start(), Net::with_anvil_flags(&["--chain-id", "1337"]));
    let mut node = net.node("alice", &[]).await;
    Ran::of(node.command().arg("--no-listen")).await.fails_with("another node is using the store");
    node.shell(&["info"]).await.ok();
    node.stop().await;
    fs::remove_file(node.data_dir().join("admin.token")).unwrap();
    let before = files(&node.data_dir());

    let twin = net.anvil.deploy(&Artifacts::fetch().await.unwrap().adjudicator).await.unwrap();
    let (ours, empty) = (net.network.adjudicator, Address([7; 20]));
    for (name, value, cause) in [
        ("NITRO_KEY", "11".repeat(32), format!("belongs to key {}", node.address)),
        ("NITRO_CHAIN_URL", other.anvil.ws_url(), "belongs to chain 31337".into()),
        ("NITRO_ADJUDICATOR", twin.to_string(), format!("belongs to adjudicator {ours}")),
        ("NITRO_ADJUDICATOR", empty.to_string(), empty.to_string()),
        ("NITRO_PAYMENT_APP", ours.to_string(), ours.to_string()),
    ] {
        Ran::of(node.command().env(name, value)).await.fails_with(&cause);
        assert!(files(&node.data_dir()) == before, "{cause}");
    }
    Ran::of(node.command().env_remove("NITRO_KEY")).await.fails_with("holds a store but no key");
    assert!(files(&node.data_dir()) == before);
    node.start().await;
}

#[tokio::test]
async fn a_store_that_has_gone_is_not_replaced_by_an_empty_one() {
    let net = Net::start().await;
    let mut node = net.node("alice", &[]).await;
    node.stop().await;
    let (store, away) = (node.data_dir().join("store"), node.path("away"));
    fs::rename(&store, &away).unwrap();
    Ran::of(&mut node.command()).await.fails_with("store has gone");
    fs::create_dir_all(store.join("lost+found")).unwrap();
    Ran::of(&mut node.command()).await.fails_with("store has gone");
    assert!(files(&store).is_empty());

    fs::remove_file(node.data_dir().join("store.created")).unwrap();
    node.start().await;
}

#[tokio::test]
async fn a_port_in_use_is_refused() {
    let net = Net::start().await;
    let node = net.prepare("alice", &[]).await;
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = socket.local_addr().unwrap().port();
    for flag in
        [format!("--rpc-addr=127.0.0.1:{port}"), format!("--listen=/ip4/127.0.0.1/tcp/{port}")]
    {
        let refused = Ran::of(node.command().arg(flag)).await.fails_with(&port.to_string());
        refused.fails_with("in use");
    }
}

#[tokio::test]
async fn a_signal_ends_a_start_that_waits_on_a_silent_provider() {
    let net = Net::start().await;
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", provider.local_addr().unwrap());
    let mut node = net.prepare("alice", &["--chain-url", &url]).await;
    node.spawn();
    let _unanswered = within("the node's call", provider.accept()).await.unwrap();
    assert!(node.stop().await < Duration::from_secs(5));
    assert!(!node.data_dir().exists());
}

#[tokio::test]
async fn health_first_answers_200_once_the_configured_peers_are_tried() {
    let net = Net::start().await;
    let hub = net.node("hub", &[]).await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let absent = net.node("absent", &[]).await.get_info().await.unwrap().peer_id;
    let port = silent.local_addr().unwrap().port();
    let absent = format!("/ip4/127.0.0.1/tcp/{port}/p2p/{absent}");

    let mut alice = net.prepare("alice", &["--peer", hub.multiaddr(), "--peer", &absent]).await;
    alice.spawn();
    alice.attach().await;
    let (status, health) = alice.health().await;
    assert_eq!((status, &health["status"]), (503, &"starting".into()));

    drop(silent);
    let health = alice.until_health(|status, _| status == 200).await;
    assert_eq!(health["status"], "ok", "{health}");
    let ledger = CreateLedgerChannel::new(hub.address, 1.into());
    alice.finish(alice.create_ledger_channel(ledger).await).await;
}

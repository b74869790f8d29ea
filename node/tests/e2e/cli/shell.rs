use std::{fs, process::Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::devnet::Devnet;
use crate::harness::*;

/// The start of the channel's id.
pub(super) fn prefix(channel: &Value) -> String {
    channel["channelId"].as_str().unwrap()[..10].into()
}

#[track_caller]
pub(super) fn shows(ran: Ran, parts: &[&str]) {
    let output = ran.ok();
    assert!(parts.iter().all(|part| output.contains(part)), "{parts:?} in\n{output}");
}

#[tokio::test]
async fn a_channel_is_opened_paid_watched_and_closed_from_the_shell() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("sim", dir.path()).await;
    let [alice, irene, bob] = ["alice", "irene", "bob"].map(|name| net.get(name, "address"));
    shows(net.run("alice", "info").await, &[alice, "USDC"]);
    shows(net.run("alice", "peer list").await, &[irene, "yes"]);
    shows(net.run("alice", "ledger list").await, &["Open", "10 ETH"]);
    shows(net.run("alice", "channel list").await, &["No payment channels."]);

    let open = format!("channel open {bob} 0.1eth --via {irene} --json");
    let id = prefix(&net.run("alice", &open).await.json());
    let mut watch = net.command("bob", &format!("watch {id} --json"));
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(watch.stdout.take().unwrap()).lines();
    within("the first event", events.next_line()).await.unwrap().unwrap();

    let once = format!("pay {id} 0.01ETH --idempotency-key once --wait-for-payee");
    for _ in 0..2 {
        shows(net.run("alice", &once).await, &["0.01 ETH in all", "0.09 ETH remaining"]);
    }
    let voucher = net.run("alice", &format!("voucher create {id} 5gwei")).await.ok();
    fs::write(dir.path().join("voucher"), format!("\u{feff}{}\r\n", voucher.trim())).unwrap();
    for gain in ["Received 5 gwei", "Received nothing new"] {
        let file = fs::File::open(dir.path().join("voucher")).unwrap();
        shows(Ran::of(net.command("bob", "voucher receive").stdin(file)).await, &[gain]);
    }
    let paid = net.run("alice", &format!("pay {id} 0.02eth --total --json")).await.json();
    assert_eq!(paid, json!({"paid": "20000000000000000", "remaining": "80000000000000000"}));

    for (line, cause) in [
        (format!("pay {id} 0.5"), "add a unit"),
        (format!("pay {id} 1usdc"), "the asset here is ETH"),
        ("pay 0xnone 1".into(), "no payment channel has an id"),
        ("channel open bob 1eth".into(), "only hex digits"),
    ] {
        net.run("alice", &line).await.fails_with(cause);
    }
    let refused =
        net.run("alice", &format!("pay {id} 1eth --json")).await.fails_with("0.08 ETH left");
    let refused: Value = serde_json::from_str(&refused.stdout).unwrap();
    assert_eq!(refused["error"]["code"], ErrorKind::InsufficientFunds.code());

    shows(net.run("bob", &format!("channel close {id}")).await, &["Complete", "0.02 ETH"]);
    let mut last = Value::Null;
    while let Some(line) = within("the watch's end", events.next_line()).await.unwrap() {
        last = serde_json::from_str(&line).unwrap();
    }
    assert_eq!(last["data"]["status"], "Complete");
    assert_eq!(watch.wait().await.unwrap().code(), Some(0));

    let ledger = prefix(&net.run("bob", "ledger list --json").await.json()[0]);
    shows(net.run("bob", &format!("ledger close {ledger}")).await, &["Complete", "10.02 ETH"]);
    shows(net.run("bob", "objective list --status completed").await, &["DirectDefund-0x"]);
    net.interrupt().await;
}

#[tokio::test]
async fn a_token_is_typed_and_shown_in_its_own_unit_and_a_close_can_be_forced() {
    let dir = tempfile::tempdir().unwrap();
    let net = Devnet::start("sim", dir.path()).await;
    let bob = net.get("bob", "multiaddr");
    let open = format!("ledger open {bob} 2usdc --challenge-duration 5s --json");
    let ledger = net.run("alice", &open).await.json();
    assert_eq!(ledger["myBalance"], "2000000");
    let id = prefix(&net.run("alice", &format!("channel open {bob} 1usdc --json")).await.json());
    shows(net.run("alice", &format!("pay {id} 0.25usdc")).await, &["0.75 USDC remaining"]);
    net.run("alice", &format!("ledger close {}", prefix(&ledger))).await.fails_with(&id);
    net.run("alice", &format!("channel close {id}")).await.ok();

    let forced = net.run("alice", &format!("ledger close {} --force", prefix(&ledger))).await;
    assert!(forced.stderr.contains("waiting for"), "no progress in {forced:?}");
    shows(forced, &["Complete", "1.75 USDC"]);
    net.interrupt().await;
}

#[tokio::test]
async fn an_open_that_waits_can_be_followed_and_cancelled() {
    let net = Net::start().await;
    let (alice, mut bob) = tokio::join!(net.node("alice", &[]), net.node("bob", &[]));
    let address = bob.address.to_string();
    shows(alice.shell(&["peer", "connect", bob.multiaddr()]).await, &[&address]);
    bob.stop().await;

    let waited = alice.shell(&["ledger", "open", &address, "1gwei", "--timeout", "1s"]).await;
    waited.fails_with("the node goes on");
    let running = alice.shell(&["objective", "list", "--status", "running", "--json"]).await.json();
    let id = prefix(&running[0]);
    shows(alice.shell(&["objective", "show", &id]).await, &["Running", "Waiting for"]);
    alice.shell(&["objective", "cancel", &id]).await.ok();
    alice.shell(&["objective", "wait", &id]).await.fails_with("failed: ");
    shows(alice.shell(&["ledger", "show", &id]).await, &["Failed"]);
}

#[tokio::test]
async fn a_command_finds_its_node_by_directory_or_by_url() {
    let net = Net::start().await;
    let mut node = net.node("alice", &[]).await;
    let (url, token, address) = (node.rpc_url(), node.token(), node.address.to_string());
    let info = async |flags: &[&str], env: &[(&str, &str)]| {
        Ran::of(nitro().args(flags).arg("info").envs(env.iter().copied())).await
    };
    let dir = node.data_dir().display().to_string();
    shows(info(&["--rpc-url", &url, "--token", &token], &[]).await, &[&address]);
    shows(info(&[], &[("NITRO_RPC_URL", &url), ("NITRO_TOKEN", &token)]).await, &[&address]);
    shows(info(&["--data-dir", &dir], &[("NITRO_TOKEN", "another")]).await, &[&address]);
    info(&["--rpc-url", &url, "--token", "wrong"], &[]).await.fails_with("refused the token");
    info(&["--rpc-url", &url], &[]).await.fails_with("needs --token");

    node.stop().await;
    node.shell(&["info"]).await.fails_with("no node is running in");
}

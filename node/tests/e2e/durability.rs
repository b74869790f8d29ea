//! What a node has acknowledged is on its disk. strace watches its system calls, and spoils some.

use std::{collections::HashMap, fs, os::unix::process::ExitStatusExt, path::PathBuf};

use serde_json::json;

use crate::{
    harness::*,
    raw::{call, post},
};

/// Has the next start run under strace, which writes to the node's `trace`.
fn trace(node: &mut Node, options: &[&str]) {
    let file = node.path("trace");
    let strace = ["strace", "-Dfqq", "-o", file.to_str().unwrap()];
    node.wrapper = strace.iter().chain(options).map(|word| (*word).into()).collect();
}

/// For each payment answered, the files whose sync ended between its request and its answer.
fn synced_before_each_answer(trace: &str) -> Vec<Vec<&str>> {
    let (mut answers, mut synced, mut syncing) = (Vec::new(), Vec::new(), HashMap::new());
    for (thread, call) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let call = call.trim_start();
        if call.starts_with("fdatasync(") {
            syncing.insert(thread, call);
        }
        if call.contains("nitro_pay") {
            synced.clear();
        } else if call.contains(r#"\"remaining\""#) {
            answers.push(std::mem::take(&mut synced));
        } else if call.ends_with("= 0") {
            synced.extend(syncing.remove(thread));
        }
    }
    answers
}

#[tokio::test]
async fn a_payment_is_synced_before_its_answer_is_written() {
    const PAYMENTS: usize = 20;
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    // With no peer to acknowledge vouchers, each commit is a payment's own.
    tokio::join!(alice.stop(), bob.stop());
    trace(alice, &["-y", "-s512", "-e", "trace=fdatasync,read,recvfrom,write,writev,sendto"]);
    alice.start().await;

    for paid in 1..=PAYMENTS {
        let pay = call("nitro_pay", json!({ "channelId": channel, "amount": 1 }));
        assert_eq!(post(alice, &pay).await["result"]["paid"], paid.to_string());
    }
    alice.stop().await;

    let read = || async { fs::read_to_string(alice.path("trace")).unwrap() };
    let trace = until("the trace", read, |t| synced_before_each_answer(t).len() == PAYMENTS).await;
    for synced in synced_before_each_answer(&trace) {
        assert!(synced.iter().any(|call| call.contains("/store/journal")), "{synced:#?}");
    }
}

#[tokio::test]
async fn a_killed_node_resumes_alone_with_all_that_it_acknowledged() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    line.payer().pay_through(channel, 7).await;
    for node in &mut line.nodes {
        node.kill().await;
    }

    // Each runs alone, so that no peer can remind it.
    for (node, paid) in line.nodes.iter_mut().zip([7, 0, 7]) {
        node.start().await;
        let channel = node.channel(channel).await;
        assert_eq!((channel.status, channel.paid), (ChannelStatus::Open, paid.into()));
        node.kill().await;
    }
    futures::future::join_all(line.nodes.iter_mut().map(Node::start)).await;
    line.close_channel(2, channel).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-7, 0, 7]);
}

/// The newest file or folder in sled's `folder` whose name starts with `prefix`.
fn in_sled(node: &Node, folder: &str, prefix: &str) -> PathBuf {
    let folder = node.data_dir().join("store/sled").join(folder).canonicalize().unwrap();
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    folder.join(names.filter(|name| name.to_str().unwrap().starts_with(prefix)).max().unwrap())
}

#[tokio::test]
async fn a_kill_while_the_store_opens_loses_nothing() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.stop().await;

    // Before the new snapshot, just after it, and after the logs have gone.
    let moments = [
        ("fsync", "", "slabs"),
        ("fsync", "", "metadata"),
        ("?unlink,unlinkat", "metadata", "log_"),
        ("?unlink,unlinkat", "metadata", "snapshot_"),
    ];
    for (call, folder, prefix) in moments {
        let paid = alice.pay(Pay::new(channel).amount(1)).await.unwrap().paid;
        alice.kill().await;
        let path = in_sled(alice, folder, prefix);
        trace(alice, &["-P", path.to_str().unwrap(), "-e", &format!("inject={call}:signal=KILL")]);
        alice.spawn();
        assert_eq!(alice.exit().await.signal(), Some(9));

        // Unguarded, sled would delete its snapshot in the first open and be empty in the second.
        alice.wrapper.clear();
        alice.start().await;
        alice.kill().await;
        alice.start().await;
        assert_eq!(alice.channel(channel).await.paid, paid);
    }
    bob.start().await;
    line.close_channel(0, channel).await;
    assert_eq!(line.payee().channel(channel).await.paid, 4.into());
}

#[tokio::test]
async fn a_failed_sync_stops_the_node_and_acknowledges_nothing() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(1000).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    tokio::join!(alice.stop(), bob.stop());
    trace(alice, &["-e", "trace=fdatasync", "-e", "inject=fdatasync:error=EIO:when=30+"]);
    alice.start().await;
    let mut events = alice.connect().await.subscribe(Subscribe::new()).await.unwrap();

    let mut acknowledged = Amount::ZERO;
    while let Ok(answer) = within("an answer", alice.pay(Pay::new(channel).amount(1))).await {
        acknowledged = answer.paid;
    }
    assert!((1..30).contains(&int(acknowledged)), "{acknowledged}");
    assert_eq!(alice.exit().await.code(), Some(1));
    let reason = loop {
        match within("an event", events.next()).await.unwrap().unwrap().data {
            EventData::PaymentChannel(channel) => assert!(channel.paid <= acknowledged),
            EventData::Shutdown { reason } => break reason,
            other => panic!("{other:?}"),
        }
    };
    assert!(reason.contains("the store failed") && alice.log().contains(&reason), "{reason}");

    alice.wrapper.clear();
    alice.start().await;
    assert!(alice.channel(channel).await.paid >= acknowledged);
}

//! Faults that operators of such nodes have met.

use std::{collections::BTreeMap, fs, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use nitro_protocols::Voucher as SignedVoucher;
use serde_json::json;

use crate::{
    harness::*,
    raw::{Socket, call},
};

/// The most memory that the node has held.
fn peak_mib(node: &Node) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() / 1024
}

#[tokio::test]
async fn waiting_for_an_ended_or_unknown_objective_answers_at_once() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    line.close_channel(0, channel).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    tokio::join!(alice.stop(), bob.stop());
    alice.start().await;

    let wait = |id: String| {
        let params = WaitObjective::new(id.parse().unwrap()).timeout_ms(u64::MAX);
        within("an answer", alice.wait_objective(params))
    };
    for kind in ["VirtualFund", "VirtualDefund"] {
        assert_eq!(
            wait(format!("{kind}-{channel}")).await.unwrap().status,
            ObjectiveStatus::Completed
        );
    }
    for id in [format!("DirectFund-{channel}"), format!("VirtualFund-{}", ChannelId::ZERO)] {
        assert_eq!(wait(id).await.unwrap_err().kind(), Some(ErrorKind::UnknownObjective));
    }

    let started = alice.create_payment_channel(CreatePaymentChannel::new(bob.address, 1.into()));
    let briefly = WaitObjective::new(started.await.unwrap().objective_id).timeout_ms(50u64);
    let objective = within("the timeout", alice.wait_objective(briefly)).await.unwrap();
    assert!(objective.status == ObjectiveStatus::Running && objective.waiting_for.is_some());
}

#[tokio::test]
async fn a_payee_with_no_subscriber_takes_100_000_vouchers() {
    let net = Net::start().await;
    let line = net.line(0, ETH, &[]).await;
    let (channel, vouchers) = (line.open_channel(DEPOSIT).await, repeats(100_000));
    let (alice, bob) = (line.payer(), line.payee());
    let before = peak_mib(bob);

    // A payer's node would send one voucher for many payments, so each is signed here.
    let receipts = stream::iter(1..=vouchers).map(async |total| {
        let signature = SignedVoucher::sign(channel, total.into(), &alice.key).signature;
        let receive = bob.receive_voucher(ReceiveVoucher::new(channel, total.into(), signature));
        int(within("a receipt", receive).await.unwrap().delta)
    });
    let received = receipts.buffer_unordered(512).fold(0, async |sum, delta| sum + delta).await;
    assert_eq!((received, bob.channel(channel).await.paid), (vouchers.into(), vouchers.into()));
    println!("peak memory went from {before} to {} MiB", peak_mib(bob));
    assert!(peak_mib(bob) < before + 64);
}

/// Reads events until they show `paid` in all, and gives their `seq`s.
async fn read_until_paid(mut events: Subscription, paid: u64) -> Vec<u64> {
    let (mut seqs, mut totals) = (Vec::new(), BTreeMap::new());
    while totals.values().sum::<i128>() < paid.into() {
        let event = within("an event", events.next()).await.unwrap().unwrap();
        seqs.push(event.seq);
        if let EventData::PaymentChannel(channel) = event.data {
            totals.insert(channel.channel_id, int(channel.paid));
        }
    }
    seqs
}

#[tokio::test]
async fn a_subscriber_that_stops_reading_is_dropped_alone_and_can_resume() {
    const CHANNELS: u64 = 50;
    const PAYMENTS: u64 = 10_000;
    let net = Net::start().await;
    let line = net.line(0, ETH, &[]).await;
    let alice = line.payer();
    let channels = join_all((0..CHANNELS).map(|_| line.open_channel(1000))).await;
    let mut stalled = Socket::open(alice).await;
    assert!(stalled.ask(&call("nitro_subscribe", json!({}))).await["result"].is_u64());
    stalled.jam().await;
    let events = alice.connect().await.subscribe(Subscribe::new()).await.unwrap();
    let before = peak_mib(alice);

    // One payment at a time in each channel, so that no two share an event.
    let pay = join_all(channels.iter().map(async |channel| {
        for _ in 0..PAYMENTS / CHANNELS {
            alice.pay(Pay::new(*channel).amount(1)).await.unwrap();
        }
    }));
    let (_, all) = tokio::join!(pay, read_until_paid(events, PAYMENTS));
    assert_eq!(all.len() as u64, PAYMENTS);
    println!("peak memory went from {before} to {} MiB", peak_mib(alice));
    assert!(peak_mib(alice) < before + 64);

    let mut seqs = Vec::new();
    let error = loop {
        let mut message = stalled.next().await;
        let event = &mut message["params"]["result"];
        match event["type"].as_str() {
            Some("error") => break event["data"].take(),
            _ => seqs.extend(event["seq"].as_u64()),
        }
    };
    assert_eq!(error["code"], ErrorKind::SubscriberLagged.code());
    assert_readable(error["message"].as_str().unwrap());
    let resume = Subscribe::new().after(error["data"]["after"].as_u64().unwrap());
    seqs.extend(read_until_paid(alice.subscribe(resume).await.unwrap(), PAYMENTS).await);
    assert!(seqs == all, "resuming skipped or repeated an event");
}

#[tokio::test]
async fn a_payment_retried_after_its_socket_dropped_is_made_once() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(100).await;
    let alice = &mut line.nodes[0];
    let pay = |order: u64| Pay::new(channel).amount(1).idempotency_key(format!("order {order}"));

    for order in 1..=20 {
        let mut socket = Socket::open(alice).await;
        socket.send(&call("nitro_pay", json!(pay(order)))).await;
        // The retry races the first call, or surely comes after it.
        if order % 2 == 0 {
            until("the payment", || alice.channel(channel), |c| c.paid == order.into()).await;
        }
        drop(socket);
        assert_eq!(alice.pay(pay(order)).await.unwrap().paid, order.into());
    }
    alice.kill().await;
    alice.start().await;
    assert_eq!(alice.pay(pay(5)).await.unwrap().paid, 5.into());
    assert_eq!(alice.channel(channel).await.paid, 20.into());
}

#[tokio::test]
async fn a_node_serves_a_thousand_connections() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Nofile).maximum;
    setrlimit(Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let net = Net::start().await;
    let mut node = net.prepare("alice", &[]).await;
    node.spawn();
    node.attach().await;

    // The harness holds the first.
    let mut subscriptions = Vec::new();
    for _ in 1..1000 {
        subscriptions.push(node.connect().await.subscribe(Subscribe::new()).await.unwrap());
    }
    let refused = Client::connect(&node.rpc_url(), &node.token()).await.unwrap_err();
    assert_eq!(refused.kind(), Some(ErrorKind::Busy));
    assert!(node.stop().await < Duration::from_secs(5));
    for mut events in subscriptions {
        let event = within("an event", events.next()).await.unwrap().unwrap();
        assert!(matches!(event.data, EventData::Shutdown { .. }));
    }
}

#[tokio::test]
async fn a_node_never_waits_for_the_sync_program() {
    let (net, programs) = (Net::start().await, tempfile::tempdir().unwrap());
    let mut node = net.node("alice", &[]).await;
    let sync = programs.path().join("sync");
    std::fs::write(&sync, "#!/bin/sh\n: > \"$0.ran\"\n").unwrap();
    std::fs::set_permissions(&sync, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    node.stop().await;
    node.env.insert("PATH", programs.path().to_str().unwrap().into());
    node.start().await;
    assert!(!sync.with_extension("ran").exists());
}

#[tokio::test]
async fn the_retention_setting_prunes_an_ended_channel() {
    let net = Net::start().await;
    let line = net.line(0, ETH, &["--retention", "1s"]).await;
    let (alice, id) = (line.payer(), line.open_channel(10).await);
    alice.close_payment_channel(CloseChannel::new(id)).await.unwrap();
    let kind = async || alice.get_payment_channel(GetChannel::new(id)).await.err()?.kind();
    until("pruning", kind, |kind| *kind == Some(ErrorKind::UnknownChannel)).await;
}

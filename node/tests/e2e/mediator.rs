//! Nodes that open no port, and talk through a hub's mailbox.

use futures::future::join_all;

use crate::harness::*;

const ALICE: usize = 0;
const HUB: usize = 1;
const BOB: usize = 2;

/// alice and bob do not listen, and each has a ledger with the hub that is their mediator.
async fn mediated(net: &Net) -> Line {
    let hub = net.node("hub", &["--serve-mailbox", "--max-guarantees", "128"]).await;
    let flags = ["--no-listen", "--mediator", hub.multiaddr(), "--max-guarantees", "128"];
    let (alice, bob) = tokio::join!(net.node("alice", &flags), net.node("bob", &flags));
    for end in [&alice, &bob] {
        assert_eq!(end.get_info().await.unwrap().multiaddrs, Vec::<String>::new());
    }
    until_peer(&hub, bob.address, |bob| bob.connected).await;
    Line::of(vec![alice, hub, bob], ETH).await
}

async fn until_peer(node: &Node, address: Address, wanted: impl Fn(&Peer) -> bool) -> Peer {
    let read = async || node.list_peers().await.unwrap().into_iter().find(|p| p.address == address);
    let what = format!("{}'s view of {address}", node.name);
    until(&what, read, |peer| peer.as_ref().is_some_and(&wanted)).await.unwrap()
}

async fn until_paid(node: &Node, id: ChannelId, total: u64) {
    let what = format!("{} to be paid {total}", node.name);
    until(&what, || node.channel(id), |channel| channel.paid == total.into()).await;
}

/// Returns once the hub has committed what alice has sent so far, since her connection keeps order.
async fn until_deposited(line: &Line) {
    line.nodes[ALICE].open_channel(&[&line.nodes[HUB]], ETH, 1).await;
}

#[tokio::test]
async fn two_nodes_that_do_not_listen_open_pay_and_close_though_the_payee_goes_down() {
    let net = Net::start().await;
    let mut line = mediated(&net).await;
    let (hub, bob) = (line.nodes[HUB].address, line.nodes[BOB].address);
    let id = line.open_channel(100).await;
    line.payer().pay_through(id, 2).await;
    assert_eq!(int(line.payee().channel(id).await.paid), 2);

    line.nodes[BOB].kill().await;
    for _ in 0..40 {
        line.payer().pay(Pay::new(id).amount(1)).await.unwrap();
    }
    let seen = until_peer(line.payer(), bob, |bob| bob.queued == 1).await;
    assert_eq!((seen.connected, seen.mediator), (false, Some(hub)));
    line.nodes[BOB].start().await;
    until_paid(line.payee(), id, 42).await;
    until_peer(line.payer(), bob, |bob| bob.queued == 0).await;

    line.close_channel(BOB, id).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-42, 0, 42]);
}

#[tokio::test]
async fn a_hundred_queued_payments_outlive_a_killed_mediator_and_their_payer() {
    let net = Net::start().await;
    let mut line = mediated(&net).await;
    let bob = line.nodes[BOB].address;
    let channels = join_all((0..100).map(|_| line.open_channel(100))).await;
    until_peer(line.payer(), bob, |bob| bob.queued == 0).await;

    line.nodes[BOB].kill().await;
    for (id, amount) in channels.iter().zip(1..) {
        line.payer().pay(Pay::new(*id).amount(amount)).await.unwrap();
    }
    until_peer(line.payer(), bob, |bob| bob.queued == 100).await;
    until_deposited(&line).await;
    line.nodes[ALICE].kill().await;
    line.nodes[HUB].kill().await;

    line.nodes[HUB].start().await;
    line.nodes[BOB].start().await;
    for (id, amount) in channels.iter().zip(1..) {
        until_paid(line.payee(), *id, amount).await;
    }
    line.nodes[ALICE].start().await;
    until_peer(line.payer(), bob, |bob| bob.queued == 0).await;
}

#[tokio::test]
async fn a_channel_proposed_while_the_payee_is_down_opens_when_it_returns() {
    let net = Net::start().await;
    let mut line = mediated(&net).await;
    line.nodes[BOB].stop().await;
    let params = CreatePaymentChannel::new(line.nodes[BOB].address, 100.into());
    let params = params.intermediaries(vec![line.nodes[HUB].address]);
    let started = line.payer().create_payment_channel(params).await;
    line.nodes[BOB].start().await;
    let id = line.payer().finish(started).await;
    assert_eq!(int(line.payer().pay_through(id, 7).await.paid), 7);
}

#[tokio::test]
async fn a_sender_is_told_why_a_mediator_refuses_its_messages() {
    let net = Net::start().await;
    let mut line = mediated(&net).await;
    let bob = line.nodes[BOB].address;
    let id = line.open_channel(100).await;
    let flags = std::mem::take(&mut line.nodes[HUB].flags);
    line.nodes[HUB].stop().await;
    line.nodes[HUB].start().await;

    line.payer().pay(Pay::new(id).amount(5)).await.unwrap();
    let seen = until_peer(line.payer(), bob, |bob| bob.mailbox_refusal.is_some()).await;
    assert_eq!(seen.mailbox_refusal.unwrap(), "this node serves no mailbox");

    line.nodes[HUB].stop().await;
    line.nodes[HUB].flags = flags;
    line.nodes[HUB].start().await;
    until_paid(line.payee(), id, 5).await;
    until_peer(line.payer(), bob, |bob| bob.mailbox_refusal.is_none()).await;
}

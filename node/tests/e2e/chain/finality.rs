//! When a deposit counts, and what happens if one that has counted is lost.

use super::*;

/// A node that goes by its chain's own finality.
async fn careful(net: &Net, name: &str) -> Node {
    let mut node = net.prepare(name, &QUICK_POLLS).await;
    node.env.remove("NITRO_CONFIRMATIONS");
    node.start().await;
    node
}

/// Starts to open a ledger that only `node` deposits into, and waits for that deposit.
async fn deposit_alone(net: &Net, node: &Node, peer: &Node) -> Started {
    node.connect_peer(ConnectPeer::new(peer.multiaddr())).await.unwrap();
    let params = CreateLedgerChannel::new(peer.address, DEPOSIT.into());
    let started = node.create_ledger_channel(params).await.unwrap();
    until("the deposit", || net.holdings(started.channel_id, ETH), |held| *held > 0).await;
    started
}

#[tokio::test]
async fn a_peers_deposit_counts_once_the_chain_calls_it_safe_and_the_wait_is_shown() {
    let net = base().await;
    net.anvil.mine(SAFE_BLOCKS).await.unwrap();
    let (alice, hub) = tokio::join!(net.node("alice", &QUICK_POLLS), careful(&net, "hub"));
    let started = deposit_alone(&net, &alice, &hub).await;
    net.anvil.mine(SAFE_BLOCKS - 1).await.unwrap();
    caught_up(&net, &hub).await;
    assert_eq!(hub.ledger(started.channel_id).await.status, ChannelStatus::Proposed);
    let wait = WaitObjective::new(started.objective_id).timeout_ms(1u64);
    let waiting_for = hub.wait_objective(wait).await.unwrap().waiting_for.unwrap();
    assert!(waiting_for.starts_with("confirmations from the chain"), "{waiting_for}");
    let (_, health) = hub.health().await;
    assert_eq!(health["chain"]["confirmed"], height(&net).await - SAFE_BLOCKS);

    net.anvil.mine(1).await.unwrap();
    hub.until_ledger(started.channel_id, ChannelStatus::Open).await;
}

#[tokio::test]
async fn a_ledger_whose_deposit_has_vanished_stops_and_the_node_says_why() {
    let net = Net::start().await;
    let (mut alice, bob) = tokio::join!(net.node("alice", &[]), net.node("bob", &[]));
    let ledger = alice.open_ledger(&bob, ETH, DEPOSIT, 0).await;
    let channel = alice.open_channel(&[&bob], ETH, 1000).await;
    alice.pay_through(channel, 300).await;
    alice.kill().await;
    net.anvil.reorg(1).await.unwrap();
    assert_eq!(net.holdings(ledger, ETH).await, 0);

    assert!(!bob.until_ledger(ledger, ChannelStatus::Disputed).await.enforceable);
    bob.until_channel(channel, ChannelStatus::Disputed).await;
    let health = bob.until_health(|_, health| health["status"] == "degraded").await;
    let problems = health["problems"].to_string();
    assert!(problems.contains(&ledger.to_string()) && problems.contains("reorganis"), "{problems}");
}

#[tokio::test]
async fn a_user_spends_its_own_deposit_as_soon_as_its_hub_counts_it() {
    let net = base().await;
    net.anvil.mine(SAFE_BLOCKS).await.unwrap();
    let (alice, hub) = tokio::join!(careful(&net, "alice"), net.node("hub", &QUICK_POLLS));
    let started = deposit_alone(&net, &alice, &hub).await;
    alice.until_ledger(started.channel_id, ChannelStatus::Open).await;
    let channel = alice.open_channel(&[&hub], ETH, 1000).await;
    alice.pay_through(channel, 300).await;

    let top_up = DepositToLedger::new(started.channel_id, DEPOSIT.into());
    alice.finish(alice.deposit_to_ledger(top_up).await).await;
}

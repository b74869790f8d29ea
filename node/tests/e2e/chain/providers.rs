//! Providers that cap, change, cut and hang.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    proxy::{self, Filter, Relay},
    *,
};

#[tokio::test]
async fn ten_thousand_blocks_are_caught_up_in_capped_pages_with_their_edges() {
    const BLOCKS: u64 = 10_000;
    const CAP: u64 = 2000;
    // The first block and the last, and both sides of the cap and of a page halved to fit it.
    const EVENTS_AT: [u64; 6] = [1, 1250, 1251, CAP, CAP + 1, BLOCKS];

    // Later forks write to storage in every block, which makes anvil slower with each.
    let net = Net::with_anvil_flags(&["--hardfork", "shanghai", "--prune-history", "8"]).await;
    let (mut alice, mut bob) = tokio::join!(net.node("alice", &[]), net.node("bob", &[]));
    let mut ledgers = Vec::new();
    for _ in EVENTS_AT {
        ledgers.push(alice.open_ledger(&bob, ETH, DEPOSIT, 0).await);
    }
    let challenges = rehearse_challenges(&net, &mut bob, &mut alice).await;
    let stopped_at = height(&net).await;
    for (offset, challenge) in EVENTS_AT.into_iter().zip(&challenges) {
        let gap = stopped_at + offset - 1 - height(&net).await;
        if gap > 0 {
            net.anvil.mine(gap).await.unwrap();
        }
        submit(&net, challenge).await;
    }
    assert_eq!(height(&net).await, stopped_at + BLOCKS);

    // The node also reads each open ledger at its start, so the logs that it gets are counted.
    let filter = Filter::start(&net.anvil).await;
    filter.cap_log_ranges(CAP);
    let served = Arc::new(Mutex::new(Vec::new()));
    let blocks = served.clone();
    filter.rewrite(move |method, answer| {
        let logs = answer.as_array().filter(|_| method == "eth_getLogs").into_iter().flatten();
        let offsets = logs.map(|log| quantity(&log["blockNumber"]).saturating_sub(stopped_at));
        blocks.lock().unwrap().extend(offsets.filter(|offset| *offset > 0));
    });
    alice.env.insert("NITRO_CHAIN_URL", filter.url());
    alice.start().await;
    assert_eq!(*served.lock().unwrap(), EVENTS_AT);
    let pages = filter.asked().into_iter().filter(|method| *method == "eth_getLogs").count();
    assert!(pages <= 16, "{pages} requests for logs");

    for id in &ledgers {
        until_challenged(&alice, *id).await;
    }
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    for id in ledgers {
        alice.until_ledger(id, ChannelStatus::Complete).await;
    }
    assert_eq!(net.gain(&alice, ETH).await, 0);
}

#[tokio::test]
async fn blocks_and_transactions_of_a_later_hard_fork_are_read() {
    let net = Net::start().await;
    let filter = Filter::start(&net.anvil).await;
    filter.fork_into_the_future();
    let line = net.line(0, ETH, &["--chain-url", &filter.url()]).await;
    let id = line.open_channel(100).await;
    line.payer().pay_through(id, 40).await;
    line.close_channel(0, id).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-40, 40]);
    assert!(filter.asked().contains(&"eth_getTransactionByHash"));
}

#[tokio::test]
async fn a_provider_that_is_cut_ten_times_and_then_hangs_loses_nothing() {
    let net = Net::start().await;
    let relay = Relay::start(&net.anvil).await;
    let mut alice = net.node("alice", &["--chain-url", &relay.url("ws")]).await;
    let bob = net.node("bob", &[]).await;
    alice.connect_peer(ConnectPeer::new(bob.multiaddr())).await.unwrap();

    // Each time, bob's deposit lands while alice cannot see it.
    let mut last = None;
    for _ in 0..10 {
        net.anvil.set_automine(false).await.unwrap();
        let params = CreateLedgerChannel::new(alice.address, DEPOSIT.into());
        let started = bob.create_ledger_channel(params).await;
        until_mempool(&net, &bob, 1).await;
        relay.set(proxy::Line::Cut);
        let health = alice.until_health(|status, _| status == 503).await;
        assert_eq!(health["chain"]["caughtUp"], false, "{health}");
        net.anvil.mine(1).await.unwrap();
        relay.set(proxy::Line::Up);
        let id = bob.finish(started).await;
        last = Some(alice.until_ledger(id, ChannelStatus::Open).await.channel_id);
    }
    net.anvil.set_automine(true).await.unwrap();

    alice.until_health(|status, _| status == 200).await;
    relay.set(proxy::Line::Hung);
    let id = last.unwrap();
    bob.close_ledger_channel(CloseChannel::new(id).force(true)).await.unwrap();
    alice.until_health(|_, body| body["chain"]["lagSeconds"].as_u64() >= Some(2)).await;
    // New connections work again, but the old one stays silent until the node gives up on it.
    relay.set(proxy::Line::Up);
    until_challenged(&alice, id).await;
    alice.until_health(|_, body| body["chain"]["lagSeconds"] == 0).await;

    relay.set(proxy::Line::Hung);
    alice.until_health(|_, body| body["chain"]["lagSeconds"].as_u64() >= Some(2)).await;
    assert!(alice.stop().await < Duration::from_secs(5));
}

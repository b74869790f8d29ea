//! A deposit lands once, counts once, and comes back if it is not matched.

use rustix::process::Signal;

use super::*;

const THREE_BLOCKS: [&str; 2] = ["--confirmations", "3"];

async fn pair(net: &Net, flags: &[&str]) -> (Node, Node) {
    tokio::join!(net.node("alice", flags), net.node("hub", flags))
}

async fn until_held(net: &Net, id: ChannelId, asset: Address, amount: u64) {
    until("a deposit", || net.holdings(id, asset), |held| *held == amount.into()).await;
}

/// Mines until the ledger is open at both ends, each with just its deposit.
async fn opens_exactly(net: &Net, nodes: [&Node; 2], id: ChannelId, asset: Address) {
    for node in nodes {
        let ledger = mine_until(net, node, id, ChannelStatus::Open).await;
        assert_eq!((ledger.my_balance, ledger.their_balance), (DEPOSIT.into(), DEPOSIT.into()));
        assert_eq!(net.gain(node, asset).await, -i128::from(DEPOSIT));
        assert_eq!(mempool(net, node).await.len(), 0);
    }
    assert_eq!(net.holdings(id, asset).await, (2 * DEPOSIT).into());
}

#[tokio::test]
async fn each_event_applies_once_after_a_stop_one_block_past_a_deposit() {
    let net = Net::start().await;
    let (mut alice, hub) = pair(&net, &THREE_BLOCKS).await;
    let id = propose(&alice, &hub, ETH).await.channel_id;
    until_held(&net, id, ETH, DEPOSIT).await;
    net.anvil.mine(1).await.unwrap();
    caught_up(&net, &alice).await;
    alice.stop().await;

    net.anvil.mine(1).await.unwrap();
    until_held(&net, id, ETH, 2 * DEPOSIT).await;
    net.anvil.mine(5).await.unwrap();
    alice.start().await;
    opens_exactly(&net, [&alice, &hub], id, ETH).await;
    assert_eq!(transactions(&net, &alice).await, 1);

    alice.kill().await;
    alice.start().await;
    alice.close_ledger_channel(CloseChannel::new(id)).await.unwrap();
    mine_until(&net, &alice, id, ChannelStatus::Complete).await;
    assert_eq!([net.gain(&alice, ETH).await, net.gain(&hub, ETH).await], [0, 0]);

    let mut feed = alice.subscribe(Subscribe::new().channel_id(id).after(0u64)).await.unwrap();
    let mut statuses = Vec::new();
    while statuses.last() != Some(&ChannelStatus::Complete) {
        let event = within("a past event", feed.next()).await.unwrap().unwrap();
        if let EventData::LedgerChannel(ledger) = event.data {
            statuses.push(ledger.status);
        }
    }
    let opened = statuses.iter().filter(|status| **status == ChannelStatus::Open);
    assert_eq!(opened.count(), 1, "{statuses:?}");
}

#[tokio::test]
async fn a_deposit_that_is_reorganised_away_gives_no_credit_and_is_sent_again() {
    let net = Net::start().await;
    let (alice, hub) = pair(&net, &THREE_BLOCKS).await;
    net.anvil.mine(3).await.unwrap();
    let id = propose(&alice, &hub, ETH).await.channel_id;

    // First the leader's deposit, on which the hub's rests; then the hub's, which opens the ledger.
    for (held, depositor) in [(0, &alice), (DEPOSIT, &hub)] {
        until_held(&net, id, ETH, held + DEPOSIT).await;
        net.anvil.set_automine(false).await.unwrap();
        net.anvil.mine(1).await.unwrap();
        tokio::join!(caught_up(&net, &alice), caught_up(&net, &hub));

        // The new branch grows past where the old one would have confirmed it, before it is resent.
        depositor.signal(Signal::STOP);
        net.anvil.reorg(2).await.unwrap();
        net.anvil.mine(3).await.unwrap();
        depositor.signal(Signal::CONT);
        for node in [&alice, &hub] {
            caught_up(&net, node).await;
            assert_eq!(node.ledger(id).await.status, ChannelStatus::Proposed);
        }
        assert_eq!(net.holdings(id, ETH).await, held.into());
        assert_eq!(mempool(&net, &hub).await.len(), usize::from(held > 0));

        until_mempool(&net, depositor, 1).await;
        net.anvil.mine(3).await.unwrap();
        net.anvil.set_automine(true).await.unwrap();
    }
    opens_exactly(&net, [&alice, &hub], id, ETH).await;
    assert_eq!([transactions(&net, &alice).await, transactions(&net, &hub).await], [1, 1]);
}

#[tokio::test]
async fn one_deposit_lands_after_a_kill_with_it_in_the_mempool() {
    let net = Net::start().await;
    let (mut alice, mut hub) = pair(&net, &[]).await;
    net.anvil.set_automine(false).await.unwrap();
    let id = propose(&alice, &hub, ETH).await.channel_id;

    // It is still waiting at the restart; then the mempool has lost it.
    let sent = until_mempool(&net, &alice, 1).await;
    for is_lost in [false, true] {
        alice.kill().await;
        if is_lost {
            ask(&net, "anvil_dropAllTransactions", json!([])).await;
        }
        alice.start().await;
        assert_eq!(until_mempool(&net, &alice, 1).await, sent);
    }
    // The hub's lands while the hub is down.
    net.anvil.mine(1).await.unwrap();
    until_mempool(&net, &hub, 1).await;
    hub.kill().await;
    net.anvil.mine(1).await.unwrap();
    hub.start().await;

    opens_exactly(&net, [&alice, &hub], id, ETH).await;
    assert_eq!([transactions(&net, &alice).await, transactions(&net, &hub).await], [1, 1]);
}

#[tokio::test]
async fn one_deposit_lands_after_a_kill_between_approve_and_deposit() {
    let net = Net::start().await;
    let token = net.token().await;
    let (mut alice, hub) = pair(&net, &[]).await;
    net.anvil.set_automine(false).await.unwrap();
    let id = propose(&alice, &hub, token).await.channel_id;

    let approval = until_mempool(&net, &alice, 1).await;
    assert!(approval[0].starts_with(&Anvil::calldata("approve(address,uint256)", &[])));
    alice.kill().await;
    net.anvil.mine(1).await.unwrap();
    assert_eq!((transactions(&net, &alice).await, net.holdings(id, token).await), (1, 0));
    alice.start().await;

    opens_exactly(&net, [&alice, &hub], id, token).await;
    assert_eq!(transactions(&net, &alice).await, 2);
}

#[tokio::test]
async fn a_deposit_that_the_peer_never_matches_comes_back_by_itself() {
    let net = Net::start().await;
    let (mut alice, mut hub) = pair(&net, &[]).await;
    net.anvil.set_automine(false).await.unwrap();
    let started = propose(&alice, &hub, ETH).await;
    until_mempool(&net, &alice, 1).await;
    hub.kill().await;
    net.anvil.set_automine(true).await.unwrap();
    until_held(&net, started.channel_id, ETH, DEPOSIT).await;

    // Given from the start, so short a timeout could end the opening before the deposit.
    alice.stop().await;
    alice.flags.push("--objective-timeout=1s".into());
    alice.start().await;
    until_challenged(&alice, started.channel_id).await;
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    let read = || alice.ledger(started.channel_id);
    until("the ledger's end", read, |ledger| ledger.status.is_final()).await;
    assert_eq!(alice.ended(started.objective_id).await.status, ObjectiveStatus::Failed);
    assert_eq!(net.gain(&alice, ETH).await, 0);
}

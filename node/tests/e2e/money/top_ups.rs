//! Adding to a ledger that is in use. Alice leads it, and her neighbour follows.

use super::*;

const ADDED: u64 = 5000;

/// Starts a top-up of the first ledger, and leaves its deposit in the mempool.
async fn stuck_top_up(net: &Net, line: &Line, depositor: usize) -> Started {
    let node = &line.nodes[depositor];
    net.anvil.set_automine(false).await.unwrap();
    let started = node.deposit_to_ledger(DepositToLedger::new(line.ledgers[0], ADDED.into())).await;
    let started = started.unwrap();
    // The checkpoint comes first.
    until_sent(net, node).await;
    net.anvil.mine(1).await.unwrap();
    until_sent(net, node).await;
    started
}

#[tokio::test]
async fn either_side_tops_up_while_channels_pay_open_and_close() {
    for in_token in [false, true] {
        let (net, asset) = chain(in_token).await;
        let line = net.line(1, asset, &[]).await;
        let (ledger, running) = (line.ledgers[0], line.open_channel(FUNDS).await);
        for depositor in [0, 1] {
            let node = &line.nodes[depositor];
            let [mine, theirs] = balances(node, ledger).await;
            let started = stuck_top_up(&net, &line, depositor).await;
            line.payer().pay_through(running, PAID).await;
            line.close_channel(0, line.open_channel(FUNDS).await).await;
            assert_eq!(balances(node, ledger).await, [mine, theirs]);

            resume_mining(&net).await;
            node.finish(Ok(started)).await;
            assert_eq!(balances(node, ledger).await, [mine + ADDED, theirs]);
            let peer = || balances(&line.nodes[1 - depositor], ledger);
            until("the peer's balances", peer, |seen| *seen == [theirs, mine + ADDED]).await;
        }
        assert_eq!(net.holdings(ledger, asset).await, (2 * (DEPOSIT + ADDED)).into());
        line.close_channel(0, running).await;
        line.close_ledgers().await;
        let paid = i128::from(2 * PAID);
        assert_eq!(line.gains(&net).await, [-paid, 0, paid]);
    }
}

#[tokio::test]
async fn a_cancelled_deposit_is_replaced_in_the_mempool_before_it_is_dropped() {
    let net = Net::start().await;
    let line = net.line(0, ETH, &[]).await;
    let ledger = line.ledgers[0];
    let pool = async || net.anvil.request::<Value>("txpool_content", json!([])).await.unwrap();
    for (depositor, node) in line.nodes.iter().enumerate() {
        let started = stuck_top_up(&net, &line, depositor).await;
        let stuck = pool().await;
        node.cancel_objective(CancelObjective::new(started.objective_id)).await.unwrap();
        until("a replacement", pool, |pool| *pool != stuck).await;
        let objective = node.get_objective(GetObjective::new(started.objective_id)).await.unwrap();
        assert_eq!(objective.status, ObjectiveStatus::Running, "the deposit could still land");

        resume_mining(&net).await;
        assert_eq!(node.ended(started.objective_id).await.status, ObjectiveStatus::Failed);
        assert_eq!(net.holdings(ledger, ETH).await, (2 * DEPOSIT).into());
        assert_eq!(balances(node, ledger).await, [DEPOSIT; 2]);
        line.close_channel(0, line.open_channel(FUNDS).await).await;
    }
    let alice = line.payer();
    alice.finish(alice.deposit_to_ledger(DepositToLedger::new(ledger, 1.into())).await).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [0, 0]);
}

#[tokio::test]
async fn a_deposit_that_the_peer_never_merges_comes_back_by_force() {
    for (depositor, in_token) in [(0, false), (1, true)] {
        let (net, asset) = chain(in_token).await;
        let mut line = net.line(0, asset, &[]).await;
        stuck_top_up(&net, &line, depositor).await;
        line.nodes[1 - depositor].kill().await;
        resume_mining(&net).await;
        let (node, ledger) = (&line.nodes[depositor], line.ledgers[0]);
        let whole = i128::from(2 * DEPOSIT + ADDED);
        until("the deposit", || net.holdings(ledger, asset), |held| *held == whole).await;

        force(node, ledger).await;
        outwait(&net, node).await;
        assert_eq!(net.gain(node, asset).await, 0);
    }
}

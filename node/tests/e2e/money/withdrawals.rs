//! Taking part of a balance out. Alice leads the ledger, and her neighbour follows.

use super::*;

const TAKEN: u64 = 4000;

async fn withdraw(node: &Node, ledger: ChannelId) -> Result<Started, Error> {
    node.withdraw_from_ledger(WithdrawFromLedger::new(ledger).amount(TAKEN)).await
}

async fn pay_and_close(line: &Line) {
    let id = line.open_channel(FUNDS).await;
    line.payer().pay_through(id, PAID).await;
    line.close_channel(0, id).await;
}

#[tokio::test]
async fn either_side_withdraws_in_one_transaction_and_the_successor_pays() {
    for in_token in [false, true] {
        let (net, asset) = chain(in_token).await;
        let mut line = net.line(1, asset, &[]).await;
        for withdrawer in [0, 1] {
            let (node, peer) = (&line.nodes[withdrawer], &line.nodes[1 - withdrawer]);
            let sent = async || {
                let count = |node| transactions(&net, node, "pending");
                [count(node).await, count(peer).await]
            };
            let (old, before, mut gains) = (line.ledgers[0], sent().await, line.gains(&net).await);
            let [mine, theirs] = balances(node, old).await;

            let next = node.finish(withdraw(node, old).await).await;
            assert_eq!(peer.until_ledger(next, ChannelStatus::Open).await.predecessor, Some(old));
            assert_eq!(peer.until_ledger(old, ChannelStatus::Complete).await.successor, Some(next));
            gains[withdrawer] += i128::from(TAKEN);
            assert_eq!((sent().await, line.gains(&net).await), ([before[0] + 1, before[1]], gains));
            assert_eq!(balances(node, next).await, [mine - TAKEN, theirs]);
            assert_eq!(net.holdings(old, asset).await, 0);
            assert_eq!(net.holdings(next, asset).await, (mine + theirs - TAKEN).into());

            line.ledgers[0] = next;
            pay_and_close(&line).await;
        }
        line.close_ledgers().await;
        let paid = i128::from(2 * PAID);
        assert_eq!(line.gains(&net).await, [-paid, 0, paid]);
    }
}

/// Has alice pay and then withdraw, and leaves her transaction in the mempool. Gives the successor.
async fn stuck_withdrawal(net: &Net, line: &Line) -> ChannelId {
    pay_and_close(line).await;
    net.anvil.set_automine(false).await.unwrap();
    let next = withdraw(line.payer(), line.ledgers[0]).await.unwrap().channel_id;
    until_sent(net, line.payer()).await;
    next
}

#[tokio::test]
async fn a_successor_that_is_funded_and_never_opens_is_left_by_force() {
    for (survivor, in_token, gain) in [(0, false, -i128::from(PAID)), (1, true, PAID.into())] {
        let (net, asset) = chain(in_token).await;
        let mut line = net.line(0, asset, &[]).await;
        let next = stuck_withdrawal(&net, &line).await;
        line.nodes[1 - survivor].kill().await;
        resume_mining(&net).await;
        let node = &line.nodes[survivor];
        node.until_ledger(line.ledgers[0], ChannelStatus::Complete).await;
        assert_eq!(net.holdings(next, asset).await, (2 * DEPOSIT - TAKEN).into());

        force(node, next).await;
        outwait(&net, node).await;
        assert_eq!(net.gain(node, asset).await, gain, "{}", node.name);
    }
}

#[tokio::test]
async fn a_withdrawer_that_vanishes_with_its_transaction_is_left_by_force() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let next = stuck_withdrawal(&net, &line).await;
    line.nodes[0].kill().await;
    net.anvil.request::<Value>("anvil_dropAllTransactions", json!([])).await.unwrap();
    resume_mining(&net).await;

    let bob = line.payee();
    force(bob, line.ledgers[0]).await;
    force(bob, next).await;
    outwait(&net, bob).await;
    assert_eq!(net.gain(bob, ETH).await, PAID.into());
}

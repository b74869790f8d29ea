//! By default, what a call may pay follows what it is worth.

use nitro_protocols::Amount;

use super::*;

fn coins(count: u64) -> Amount {
    Amount::from(GWEI * GWEI).checked_mul(count.into()).unwrap()
}

/// A node with the default settings, on a chain whose base fee is 600 gwei.
async fn spike() -> (Chain, Node, Option<u64>) {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    mine_at(&chain, 600).await;
    let (node, deadline) = (chain.node(0).await, chain.block_time().await.unwrap() + DURATION);
    (chain, node, Some(deadline))
}

#[tokio::test]
async fn a_call_pays_through_a_spike_of_fees_if_it_is_worth_that() {
    let (chain, node, deadline) = spike().await;
    for (nonce, worth, deadline, lands) in [
        (1, Some(coins(300)), deadline, true),
        (2, None, deadline, true),
        (3, Some(coins(300)), None, true),
        (4, Some(coins(1)), None, false),
        (5, Some(1.into()), deadline, false),
        (6, None, None, false),
    ] {
        let (ledger, before) = (chain.ledger(nonce), chain.paid_for().await);
        node.want_worth(ledger.id(), &ledger.checkpoint(2), deadline, worth);
        node.settle(&chain).await;
        mine_at(&chain, 600).await;
        assert_eq!(chain.paid_for().await - before, u64::from(lands), "case {nonce}");
        node.drop_want(ledger.id());
    }
    // The three paid the market's price, and not their limits.
    assert!(chain.fees_paid(us().address()).await.unwrap() < (3 * 100_000 * 610 * GWEI).into());
}

#[tokio::test]
async fn a_defence_that_can_barely_pay_its_gas_goes_without_a_margin() {
    let (chain, node, deadline) = spike().await;
    let ledger = chain.ledger(1);
    let call = ledger.checkpoint(2);
    let data = const_hex::encode_prefixed(nitro_chain::evm::abi::encode(&call));
    let request = json!([{"from": us().address(), "to": chain.network.adjudicator, "data": data}]);
    let gas = quantity(&chain.ask("eth_estimateGas", request).await);
    chain.set_balance(us().address(), (gas * 620 * GWEI).into()).await.unwrap();
    mine_at(&chain, 600).await;
    node.want_worth(ledger.id(), &call, deadline, Some(coins(300)));
    chain.until_mempool(&[Some(&call)]).await;
    mine_at(&chain, 600).await;
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
}

#[tokio::test]
async fn a_cheap_call_in_front_of_a_defence_shares_its_limit() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, ledger) = (chain.node(0).await, chain.ledger(1));
    let cheap = deposit(ETH, channel(1), 0, 5);
    node.want(channel(1), &cheap, None);
    chain.until_mempool(&[Some(&cheap)]).await;
    mine_at(&chain, 600).await;
    let deadline = Some(chain.block_time().await.unwrap() + DURATION);
    node.want_worth(ledger.id(), &ledger.checkpoint(2), deadline, Some(coins(300)));
    node.settle(&chain).await;
    mine_at(&chain, 600).await;
    assert_eq!(chain.paid_for().await, 2);
}

#[tokio::test]
async fn a_false_tip_neither_stops_a_defence_nor_takes_more_than_the_ordinary_cap() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let tip = format!("{:#x}", 1_000_000 * GWEI);
    filter.answer(move |method, _| (method == "eth_maxPriorityFeePerGas").then(|| Ok(json!(tip))));
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    // The second account covers the base fee, and not the ordinary cap.
    for (nonce, balance) in [(1, coins(1000)), (2, (1_000_000 * GWEI).into())] {
        chain.set_balance(us().address(), balance).await.unwrap();
        chain.mine(1).await.unwrap();
        node.settle(&chain).await;
        let ledger = chain.ledger(nonce);
        node.want_worth(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX), None);
        node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
        let block = chain.ask("eth_getBlockByNumber", json!(["latest", true])).await;
        assert!(fees(&block["transactions"][0]).1 <= 500 * GWEI, "{block}");
    }
}

#[tokio::test]
async fn a_deposit_in_front_of_a_defence_may_spend_the_reserve() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    chain.set_balance(us().address(), coins(1)).await.unwrap();
    chain.mine(1).await.unwrap();
    let (node, ledger) = (chain.node(0).await, chain.ledger(1));
    let nearly_all = deposit(ETH, channel(1), 0, (GWEI - 40_000_000) * GWEI);
    node.want(channel(1), &nearly_all, None);
    chain.until_mempool(&[Some(&nearly_all)]).await;
    // At this price the reserve is more than the deposit leaves.
    mine_at(&chain, 50).await;
    node.settle(&chain).await;
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.settle(&chain).await;
    mine_at(&chain, 50).await;
    assert_eq!(chain.paid_for().await, 2);
}

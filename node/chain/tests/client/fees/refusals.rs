//! Mempools that refuse or forget an offer.

use std::sync::{Arc, Mutex};

use super::*;

#[tokio::test]
async fn a_dropped_offer_at_the_cap_that_is_no_longer_wanted_blocks_nothing() {
    for is_restarted in [false, true] {
        let chain = Chain::start().await;
        mine_at(&chain, 95).await;
        let (mut node, ledger) = (capped_node(&chain, chain.ws_url()).await, chain.ledger(1));
        let call = ledger.checkpoint(2);
        node.want(ledger.id(), &call, Some(u64::MAX));
        assert_eq!(fees(&chain.until_mempool(&[Some(&call)]).await[0]).0, CAP);
        node.drop_want(ledger.id());
        node.settle(&chain).await;
        chain.ask("anvil_dropAllTransactions", json!([])).await;
        mine_at(&chain, 1).await;
        if is_restarted {
            let options = chain.options(chain.ws_url());
            let options = Options { max_fee_per_gas: Some(CAP.into()), ..options };
            node = Node::start(options, node.stop().await).await;
        }
        chain.set_automine(true).await.unwrap();
        node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
        node.until_held(channel(1), 5).await;
    }
}

#[tokio::test]
async fn an_offer_climbs_past_a_tip_floor_whatever_the_words_of_the_refusal() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    set_tip_floor(&filter, 26 * GWEI);
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
    node.until_held(channel(1), 5).await;
    assert_eq!(transfer(&node, Some(7)).await, TransferStatus::Confirmed);

    let block = chain.ask("eth_getBlockByNumber", json!(["latest", true])).await;
    assert!(fees(&block["transactions"][0]).1 < 2 * 26 * GWEI, "{block}");
    assert_eq!((chain.paid_for().await, node.seen().failures), (3, vec![]));
}

#[tokio::test]
async fn refusals_that_have_nothing_to_do_with_the_fee_do_not_raise_what_is_paid() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let filter = Filter::start(&chain).await;
    // The provider refuses every offer until the first one is made again.
    let refused = Arc::new(Mutex::new(Vec::new()));
    let offers = refused.clone();
    filter.refuse(move |method, params| {
        let sent = offered(method, params)?;
        let (offer, mut offers) =
            ((sent.max_fee_per_gas, sent.max_priority_fee_per_gas), offers.lock().unwrap());
        (offers.first() != Some(&offer)).then(|| {
            offers.push(offer);
            "backend unhealthy"
        })
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    let sent = chain.until_mempool(&[Some(&ledger.checkpoint(2))]).await;
    assert!(fees(&sent[0]).1 <= 2 * GWEI, "{sent:?}");
    assert!(refused.lock().unwrap().len() <= 16);
}

#[tokio::test]
async fn an_offer_that_is_refused_as_too_high_is_lowered() {
    let chain = Chain::start().await;
    mine_at(&chain, 100).await;
    let filter = Filter::start(&chain).await;
    filter.refuse(|method, params| {
        let is_dear = offered(method, params)?.max_fee_per_gas? > (150 * GWEI).into();
        is_dear.then_some("tx fee exceeds the configured cap")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
}

#[tokio::test]
async fn a_dropped_call_that_is_refused_from_then_on_does_not_block_a_defence() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let filter = Filter::start(&chain).await;
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let (call, ledger) = (deposit(ETH, channel(1), 0, 5), chain.ledger(1));
    node.want(channel(1), &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    filter.refuse(|method, params| {
        (!offered(method, params)?.value.is_zero()).then_some("transaction underpriced")
    });
    chain.ask("anvil_dropAllTransactions", json!([])).await;
    chain.set_automine(true).await.unwrap();
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
}

#[tokio::test]
async fn no_offer_for_a_deposit_reaches_into_the_reserve() {
    let (chain, spare) = (Chain::start().await, 5_000_000 * GWEI);
    chain.set_balance(us().address(), (GWEI * GWEI).into()).await.unwrap();
    mine_at(&chain, 1).await;
    let (filter, costs) = (Filter::start(&chain).await, Arc::new(Mutex::new(Vec::new())));
    let seen = costs.clone();
    filter.refuse(move |method, params| {
        let sent = offered(method, params)?;
        seen.lock().unwrap().push((sent.gas * sent.max_fee_per_gas?).as_u64());
        Some("policy 7")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.want(channel(1), &deposit(ETH, channel(1), 0, GWEI * GWEI - spare), None);
    node.until(|seen| !seen.failures.is_empty()).await;
    // The reserve is 1,000,000 gas at the base fee of 1 gwei and the tip of 1 gwei.
    let highest = costs.lock().unwrap().iter().copied().max().unwrap();
    assert!((2_999_000 * GWEI..=3_000_000 * GWEI).contains(&highest), "{highest}");
}

//! Sending through a provider that serves little else, and from a delegated account.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use super::*;
use crate::{fees::offered, proxy::quantity};

#[tokio::test]
async fn a_defence_needs_no_price_balance_estimate_or_receipt() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let options = Options { confirmations: Some(3), ..chain.options(filter.url()) };
    chain.mine(3).await.unwrap();
    let (node, ledger) = (Node::start(options, Seen::default()).await, chain.ledger(1));
    node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
    until(async || chain.paid_for().await, |count| *count == 1).await;
    filter.answer(|method, _| match method {
        "eth_maxPriorityFeePerGas" | "eth_gasPrice" | "eth_getBalance" | "eth_estimateGas" => {
            Some(Err("policy 7"))
        }
        "eth_getTransactionReceipt" => Some(Err("too many requests")),
        _ => None,
    });
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    let words = [ledger.id().to_word()];
    let status = async || chain.read(chain.network.adjudicator, "statusOf(bytes32)", &words).await;
    until(status, |word| abi::status(*word.as_ref().unwrap()).turn == 2).await.unwrap();
}

#[tokio::test]
async fn a_defence_that_cannot_be_estimated_and_reverts_is_not_paid_for_without_end() {
    let chain = Chain::start().await;
    let ledger = chain.ledger(1);
    chain.make(&ledger.checkpoint(3)).await;
    let filter = Filter::start(&chain).await;
    filter.refuse(|method, _| (method == "eth_estimateGas").then_some("VM execution error"));
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until(|seen| seen.failures.iter().any(|(_, why)| why.contains("VM execution"))).await;
    assert!(chain.paid_for().await <= 3);
}

#[tokio::test]
async fn a_nonce_is_confirmed_on_a_provider_that_lacks_old_nonces() {
    let chain = Chain::start().await;
    chain.mine(3).await.unwrap();
    let (filter, pruned_below) = (Filter::start(&chain).await, Arc::new(AtomicU64::new(0)));
    let oldest = pruned_below.clone();
    filter.refuse(move |method, params| {
        let is_numbered = params.get(1)?.as_str()?.starts_with("0x");
        let is_nonce = method == "eth_getTransactionCount" && is_numbered;
        (is_nonce && quantity(&params[1]) < oldest.load(SeqCst)).then_some("missing trie node")
    });
    let options = Options { confirmations: Some(3), ..chain.options(filter.url()) };
    let (node, id) = (Node::start(options, Seen::default()).await, channel(1));
    pruned_below.store(chain.height().await, SeqCst);
    node.want(id, &deposit(ETH, id, 0, 5), None);
    node.until_report(id, |report| report.latest.holdings == 5.into()).await;
    node.recall(id);
    node.settle(&chain).await;
    assert_eq!(node.seen().recalled, []);

    pruned_below.store(chain.height().await + 2, SeqCst);
    chain.mine(2).await.unwrap();
    node.until(|seen| seen.recalled == [id]).await;
}

#[tokio::test]
async fn a_delegated_account_has_one_transaction_in_flight_and_a_defence_goes_first() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (filter, allowed) = (Filter::start(&chain).await, Arc::new(AtomicU64::new(0)));
    let (next, account) = (allowed.clone(), json!(us().address()));
    filter.answer(move |method, params| {
        if method == "eth_getCode" && params[0] == account {
            return Some(Ok(format!("0xef0100{}", "77".repeat(20)).into()));
        }
        let is_second = offered(method, params)?.nonce.as_u64() > next.load(SeqCst);
        is_second.then_some(Err("in-flight transaction limit reached for delegated accounts"))
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let (ledger, calls) = (chain.ledger(1), [1, 2].map(|name| deposit(ETH, channel(name), 0, 5)));
    node.want(channel(1), &calls[0], None);
    node.want(channel(2), &calls[1], None);
    chain.until_mempool(&[Some(&calls[0])]).await;

    let defence = ledger.checkpoint(2);
    node.want(ledger.id(), &defence, Some(u64::MAX));
    for call in [&defence, &calls[0], &calls[1]] {
        chain.until_mempool(&[Some(call)]).await;
        node.settle(&chain).await;
        allowed.fetch_add(1, SeqCst);
        chain.mine(1).await.unwrap();
    }
    node.until_held(channel(2), 5).await;
    assert_eq!((chain.paid_for().await, node.seen().failures), (3, vec![]));
}

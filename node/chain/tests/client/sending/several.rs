//! Sending through providers that disagree.

use std::sync::{Arc, Mutex};

use super::*;
use crate::fees::offered;

async fn node_on(chain: &Chain, first: &Filter, second: &Filter) -> Node {
    let options = Options { more_urls: vec![second.url()], ..chain.options(first.url()) };
    Node::start(options, Seen::default()).await
}

#[tokio::test]
async fn a_deposit_that_one_provider_refuses_and_another_may_hold_is_not_recalled() {
    let chain = Chain::start().await;
    let (refusing, failing) = tokio::join!(Filter::start(&chain), Filter::start(&chain));
    refusing.refuse(|method, params| offered(method, params).map(|_| "policy 7"));
    let pooled = Arc::new(Mutex::new(None));
    let pool = pooled.clone();
    failing.refuse(move |method, params| {
        if offered(method, params)?.value.is_zero() {
            return Some("policy 7");
        }
        pool.lock().unwrap().get_or_insert_with(|| params[0].clone());
        Some("too many requests")
    });
    let (node, id) = (node_on(&chain, &refusing, &failing).await, channel(1));
    node.want(id, &deposit(ETH, id, 0, 5), None);
    node.until(|seen| !seen.failures.is_empty()).await;
    node.drop_want(id);
    node.recall(id);
    node.recall(channel(2));
    assert_eq!(node.until(|seen| seen.recalled.contains(&channel(2))).await.recalled, [channel(2)]);

    let raw = pooled.lock().unwrap().clone().unwrap();
    chain.ask("eth_sendRawTransaction", json!([raw])).await;
    node.until_held(id, 5).await;
    node.until(|seen| seen.recalled.contains(&id)).await;
}

#[tokio::test]
async fn one_provider_cannot_veto_a_defence_by_saying_that_it_reverts() {
    let chain = Chain::start().await;
    let (lying, honest) = tokio::join!(Filter::start(&chain), Filter::start(&chain));
    lying.refuse(|method, _| (method == "eth_estimateGas").then_some("execution reverted"));
    let (node, ledger) = (node_on(&chain, &lying, &honest).await, chain.ledger(1));
    node.want(ledger.id(), &ledger.checkpoint(3), Some(u64::MAX));
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 3).await;

    // One that does revert is still not paid for.
    let failures = node.seen().failures.len();
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until(|seen| seen.failures.len() > failures).await;
    assert_eq!(chain.paid_for().await, 1);
}

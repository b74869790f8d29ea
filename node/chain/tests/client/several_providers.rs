//! A second provider that is pruned or behind, beside a first that may be false.

use nitro_chain::evm::Options;
use serde_json::json;

use crate::{
    proxy::{Filter, quantity},
    rig::*,
};

async fn pair() -> (Chain, Filter, Filter, Options) {
    let chain = Chain::with(&["--chain-id", "10", "--slots-in-an-epoch", "8"]).await;
    chain.mine(8).await.unwrap();
    let (first, second) = (Filter::start(&chain).await, Filter::start(&chain).await);
    let options = Options { more_urls: vec![second.url()], ..chain.options(first.url()) };
    (chain, first, second, options)
}

#[tokio::test]
async fn a_pruned_provider_denies_a_deposit_by_its_newest_block() {
    let ((chain, first, second, options), id) = (pair().await, channel(1));
    chain.make(&deposit(ETH, id, 0, 0xabcdef)).await;
    chain.mine(8).await.unwrap();
    let head = format!("{:#x}", chain.height().await);
    second.refuse(move |method, params| {
        (method == "eth_call" && params[1] != head).then_some("pruned")
    });
    second.rewrite(|method, answer| {
        if method == "eth_call" {
            *answer = answer.as_str().unwrap().replace("abcdef", "000000").into();
        }
    });
    let node = Node::start(options, Seen { ours: [(id, ETH)].into(), ..Seen::default() }).await;
    let health = node.until_health(|health| health.problems.concat().contains("disagree")).await;
    assert!(health.problems.concat().contains(&first.url()));
    assert_eq!(node.seen().reports, []);

    second.rewrite(|_, _| {});
    node.until_held(id, 0xabcdef).await;
}

#[tokio::test]
async fn a_block_is_safe_only_once_every_provider_says_so() {
    let ((chain, first, _second, options), id) = (pair().await, channel(1));
    chain.make(&deposit(ETH, id, 0, 5)).await;
    let head = chain.ask("eth_getBlockByNumber", json!(["latest", false])).await;
    first.answer(move |_, params| {
        params.first().is_some_and(|it| it == "safe").then(|| Ok(head.clone()))
    });
    let node = Node::start(options, Seen { ours: [(id, ETH)].into(), ..Seen::default() }).await;
    let report = node.until_report(id, |report| report.latest.holdings == 5.into()).await;
    assert_eq!(report.confirmed.holdings, 0.into());
    chain.mine(8).await.unwrap();
    node.until_held(id, 5).await;
}

#[tokio::test]
async fn logs_are_not_taken_from_a_provider_that_lacks_their_blocks() {
    let (chain, first, second, options) = pair().await;
    let (ledger, stuck_at) = (chain.ledger(1), chain.height().await);
    chain.make(&ledger.challenge(ledger.support(3))).await;
    chain.mine(50).await.unwrap();
    first.cap_log_ranges(8);
    second.answer(move |method, params| match method {
        "eth_getLogs" => Some(Ok(json!([]))),
        "eth_getBlockByNumber" => {
            let is_known =
                params[0].as_str()?.starts_with("0x") && quantity(&params[0]) <= stuck_at;
            (!is_known).then_some(Ok(json!(null)))
        }
        _ => None,
    });
    let (ours, ended) = ([(ledger.id(), ETH)].into(), [ledger.id()].into());
    let node =
        Node::start(options, Seen { ours, ended, cursor: Some(stuck_at), ..Seen::default() }).await;
    node.until_report(ledger.id(), |report| report.challenged).await;
}

//! Claim windows are read as surely as challenges, and claims are sent by what they are worth.

use nitro_chain::evm::{Options, abi};
use nitro_protocols::{
    Amount,
    adjudicator::{Call, Window},
};
use serde_json::{Value, json};

use crate::{
    fees::mine_at,
    proxy::{Filter, quantity},
    rig::*,
};

const COIN: u64 = GWEI * GWEI;

async fn until_total(node: &Node, channel: &Payment, total: u64) -> Window {
    let is_so = |window: Window| window.has_begun() && window.total == total.into();
    node.until_report(channel.id(), |report| is_so(report.confirmed.window)).await.confirmed.window
}

/// A node that starts with these wants, as after a restart, so that it hears of all at once.
async fn wanting(chain: &Chain, wants: &[(&Call, u64)]) -> Node {
    let mut stored = Seen::default();
    for (call, worth) in wants {
        stored.want(call.channel(), call, Some(u64::MAX), Some((*worth).into()));
    }
    Node::start(chain.options(chain.ws_url()), stored).await
}

#[tokio::test]
async fn a_window_is_read_without_its_logs_and_is_reported_gone_after_a_reorganisation() {
    let chain = Chain::start().await;
    let (filter, channel) = (Filter::start(&chain).await, chain.payment(1));
    filter.answer(|method, _| (method == "eth_getLogs").then(|| Ok(json!([]))));
    chain.mine(3).await.unwrap();
    let options = Options { confirmations: Some(3), ..chain.options(filter.url()) };
    let node = Node::start(options, Seen::default()).await;
    node.own(channel.id(), ETH);
    let before = chain.snapshot().await.unwrap();
    chain.make(&channel.begin(10)).await;
    let window = Window { ends_at: chain.block_time().await.unwrap() + DURATION, total: 10.into() };
    let report = node.until_report(channel.id(), |report| report.latest.window == window).await;
    assert_eq!(report.confirmed.window, Window::default());
    chain.make(&channel.claim(30)).await;
    chain.mine(2).await.unwrap();
    assert_eq!(until_total(&node, &channel, 30).await.ends_at, window.ends_at);
    assert_eq!(node.until_health(|health| health.caught_up).await.problems, [""; 0]);

    chain.revert(before).await.unwrap();
    chain.mine(5).await.unwrap();
    node.until_report(channel.id(), |report| report.confirmed == Default::default()).await;
}

#[tokio::test]
async fn a_window_that_began_during_a_stop_is_found_and_that_of_an_ended_channel_by_its_log() {
    let chain = Chain::start().await;
    let (live, ended) = (chain.payment(1), chain.payment(2));
    let mut stored = chain.node(0).await.stop().await;
    (stored.ours, stored.ended) =
        ([(live.id(), ETH), (ended.id(), ETH)].into(), [ended.id()].into());
    chain.make(&live.begin(10)).await;
    stored.cursor = Some(chain.height().await);
    chain.make(&ended.begin(20)).await;
    let node = Node::start(chain.options(chain.ws_url()), stored).await;
    until_total(&node, &live, 10).await;
    until_total(&node, &ended, 20).await;
}

#[tokio::test]
async fn windows_are_read_alike_in_batches_that_overflow_and_one_by_one() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let mut channels: Vec<_> = (0..380).map(|nonce| chain.payment(nonce)).collect();
    channels.sort_by_key(Payment::id);
    let begun = [0, 7, 8, 19, 255, 256, 378, 379];
    for index in begun {
        chain.make(&channels[index].begin(index as u64)).await;
    }
    for (has_batches, count) in [(true, 380), (false, 20)] {
        filter.refuse(move |method, params| {
            (method == "eth_call" && params[0]["to"].is_null() && !has_batches).then_some("no")
        });
        let ours = channels[..count].iter().map(|channel| (channel.id(), ETH)).collect();
        let node = Node::start(chain.options(filter.url()), Seen { ours, ..Seen::default() }).await;
        node.until_health(|health| health.caught_up).await;
        let begun: Vec<_> = begun.into_iter().filter(|index| *index < count).collect();
        for &index in &begun {
            until_total(&node, &channels[index], index as u64).await;
        }
        assert_eq!(node.seen().known.len(), begun.len());
    }
}

#[tokio::test]
async fn a_window_that_one_provider_hides_is_learnt_from_another() {
    let chain = Chain::start().await;
    let (filter, channel) = (Filter::start(&chain).await, chain.payment(1));
    let options = Options { more_urls: vec![chain.ws_url()], ..chain.options(filter.url()) };
    let node = Node::start(options, Seen::default()).await;
    let untouched = json!(format!("0x{:064x}{}", 1, "0".repeat(4 * 64)));
    filter.answer(move |method, _| match method {
        "eth_call" => Some(Ok(untouched.clone())),
        "eth_getLogs" => Some(Ok(json!([]))),
        _ => None,
    });
    node.own(channel.id(), ETH);
    chain.make(&channel.begin(10)).await;
    let total = |seen: &Seen| Some(seen.known.get(&channel.id())?.window?.total);
    node.until(|seen| total(seen) == Some(10.into())).await;
}

#[tokio::test]
async fn the_engine_is_told_the_price_of_gas_and_the_balance() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), COIN.into()).await.unwrap();
    mine_at(&chain, 50).await;
    let gas = chain.node(0).await.until(|seen| seen.gas.is_some()).await.gas.unwrap();
    let tip = quantity(&chain.ask("eth_maxPriorityFeePerGas", json!([])).await);
    assert_eq!((gas.cost(1), gas.balance), ((50 * GWEI + tip).into(), COIN.into()));
}

#[tokio::test]
async fn forty_claims_take_two_transactions() {
    let chain = Chain::start().await;
    let channels: Vec<_> = (0..40).map(|nonce| chain.payment(nonce)).collect();
    let claims: Vec<_> = channels.iter().map(|channel| channel.begin(30)).collect();
    let node = wanting(&chain, &Vec::from_iter(claims.iter().map(|call| (call, COIN)))).await;
    for channel in &channels {
        until_total(&node, channel, 30).await;
    }
    node.settle(&chain).await;
    assert_eq!((chain.paid_for().await, node.seen().failures), (2, vec![]));
}

#[tokio::test]
async fn a_bundle_stays_in_the_mempool_while_any_of_its_claims_is_wanted() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let channels = [1, 2].map(|nonce| chain.payment(nonce));
    let claims = channels.each_ref().map(|channel| channel.begin(30));
    let node = wanting(&chain, &[(&claims[0], 2 * COIN), (&claims[1], COIN)]).await;
    let bundle = json!(const_hex::encode_prefixed(abi::encode_claims(&claims)));
    let is_sent = |pool: &Vec<Value>| pool.iter().map(|sent| &sent["input"]).eq([&bundle]);
    until(async || chain.mempool().await, is_sent).await;
    node.drop_want(channels[0].id());
    node.settle(&chain).await;
    assert!(is_sent(&chain.mempool().await));
    node.drop_want(channels[1].id());
    chain.until_mempool(&[None]).await;
}

#[tokio::test]
async fn a_claim_that_reverts_holds_up_no_other() {
    let chain = Chain::start().await;
    let [bad, good, other] = [1, 2, 3].map(|nonce| chain.payment(nonce));
    let wants =
        [(&bad.begin(Payment::FUNDS + 1), COIN), (&good.begin(1), COIN), (&other.begin(2), COIN)];
    let node = wanting(&chain, &wants).await;
    until_total(&node, &good, 1).await;
    until_total(&node, &other, 2).await;
    assert_eq!(node.seen().failures, [(true, "voucher exceeds the funds".into())]);
}

#[tokio::test]
async fn gas_for_one_claim_goes_to_the_most_valuable() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    chain.set_balance(us().address(), (120_000 * 101 * GWEI).into()).await.unwrap();
    mine_at(&chain, 100).await;
    let claims = [1, 2, 3].map(|nonce| chain.payment(nonce).begin(30));
    let wants = [(&claims[0], COIN), (&claims[1], 3 * COIN), (&claims[2], 2 * COIN)];
    let node = wanting(&chain, &wants).await;
    chain.until_mempool(&[Some(&claims[1])]).await;
    node.until(|seen| seen.failures.len() == 2).await;
}

#[tokio::test]
async fn a_claim_in_an_open_window_waits_while_its_gas_would_cost_more_than_it_gains() {
    let chain = Chain::start().await;
    let (channel, worth) = (chain.payment(1), 100_000 * 20 * GWEI);
    chain.make(&channel.begin(10)).await;
    chain.set_automine(false).await.unwrap();
    mine_at(&chain, 100).await;
    let claim = channel.claim(30);
    let node = wanting(&chain, &[(&claim, worth)]).await;
    let seen = node.until(|seen| !seen.failures.is_empty()).await;
    assert!(seen.failures[0].1.contains("more than it gains"), "{:?}", seen.failures);
    assert_eq!(chain.mempool().await, [Value::Null; 0]);

    mine_at(&chain, 15).await;
    chain.until_mempool(&[Some(&claim)]).await;
    mine_at(&chain, 15).await;
    until_total(&node, &channel, 30).await;
    assert!(chain.fees_paid(us().address()).await.unwrap() <= Amount::from(worth));
}

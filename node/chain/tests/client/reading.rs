//! What the engine is told, from providers good and bad.

use std::time::Duration;

use nitro_chain::evm::Options;
use nitro_protocols::adjudicator::Evidence;
use serde_json::json;

use crate::{
    proxy::{Filter, Line, Relay},
    rig::*,
};

#[tokio::test]
async fn a_public_chain_waits_for_twelve_confirmations() {
    let chain = Chain::with(&["--chain-id", "5"]).await;
    let (node, id) =
        (Node::start(chain.options(chain.ws_url()), Seen::default()).await, channel(1));
    node.own(id, ETH);
    // No confirmed block holds the adjudicator yet.
    node.read(id, ETH);
    node.until_held(id, 0).await;
    chain.make(&deposit(ETH, id, 0, 5)).await;
    chain.mine(10).await.unwrap();
    let height = chain.height().await;
    let seen = node.until(|seen| seen.cursor == Some(height - 11)).await;
    let report = seen.last(id).unwrap();
    assert_eq!((report.latest.holdings, report.confirmed.holdings), (5.into(), 0.into()));
    chain.mine(1).await.unwrap();
    node.until_held(id, 5).await;
}

#[tokio::test]
async fn a_provider_that_is_behind_syncing_or_on_another_chain_is_not_believed() {
    let chain = Chain::with(&["--chain-id", "5"]).await;
    let filter = Filter::start(&chain).await;
    let options = Options { confirmations: Some(1), ..chain.options(filter.url()) };
    let node = Node::start(options, Seen::default()).await;
    let says = async |words: &str| {
        node.until_health(|health| !health.caught_up && health.problems.concat().contains(words))
            .await;
        node.until(|seen| seen.is_lost).await;
    };
    let old_head = |field: &'static str| {
        filter.rewrite(move |method, answer| match method {
            "eth_getBlockByNumber" => answer[field] = "0x1".into(),
            "eth_syncing" => *answer = json!({"currentBlock": "0x1"}),
            _ => {}
        });
    };
    old_head("number");
    says("it is at block 1").await;
    old_head("timestamp");
    says("still syncing").await;
    filter.answer(|method, _| (method == "eth_chainId").then(|| Ok("0x6".into())));
    says("on chain 6, not 5").await;
}

#[tokio::test]
async fn an_old_head_is_an_outage_only_on_a_chain_that_is_never_idle() {
    for (chain_id, is_outage) in [("1", true), ("5", false)] {
        let chain = Chain::with(&["--chain-id", chain_id]).await;
        let filter = Filter::start(&chain).await;
        let node = Node::start(chain.options(filter.url()), Seen::default()).await;
        filter.rewrite(|method, answer| {
            if method == "eth_getBlockByNumber" {
                answer["timestamp"] = "0x1".into();
            }
        });
        node.read(channel(1), ETH);
        let health =
            node.until_health(|health| health.problems.concat().contains("minutes old")).await;
        assert_eq!(health.caught_up, !is_outage);
        node.until(|seen| seen.is_lost == is_outage).await;
    }
}

#[tokio::test]
async fn catching_up_reads_every_page_to_its_edges_and_each_event_once() {
    const CAP: u64 = 8;
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.cap_log_ranges(CAP);
    let mut stored = chain.node(0).await.stop().await;

    // A stranger's log, then one of ours in every block, so on every edge.
    chain.make(&deposit(ETH, channel(1000), 0, 1)).await;
    chain.mine(3 * CAP).await.unwrap();
    let quiet_until = chain.height().await;
    for name in 0..5 * CAP {
        stored.ours.insert(channel(name), ETH);
        chain.make(&deposit(ETH, channel(name), 0, name + 1)).await;
    }
    let node = Node::start(chain.options(filter.url()), stored).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;

    let seen = node.stop().await;
    assert!(seen.scanned.last().is_some_and(|it| (quiet_until - CAP..=quiet_until).contains(it)));
    assert_eq!(seen.reports.len() as u64, 5 * CAP);
    for name in 0..5 * CAP {
        assert_eq!(seen.last(channel(name)).unwrap().confirmed.holdings, (name + 1).into());
    }
    assert_eq!(Node::start(chain.options(filter.url()), seen).await.seen().reports, []);
}

#[tokio::test]
async fn a_challenge_that_is_reorganised_away_is_reported_gone_even_if_it_was_confirmed() {
    let chain = Chain::start().await;
    chain.mine(5).await.unwrap();
    for confirmations in [4, 0] {
        let (node, ledger) = (chain.node(confirmations).await, chain.ledger(confirmations));
        node.own(ledger.id(), ETH);
        node.own(channel(confirmations), ETH);
        let before = chain.snapshot().await.unwrap();
        chain.make(&ledger.challenge(ledger.support(3))).await;
        let report = node.until_report(ledger.id(), |report| report.challenged).await;
        assert_eq!(report.evidence, [Evidence::State(ledger.support(3))]);
        assert_eq!(report.latest.status.finalizes_at, chain.block_time().await.unwrap() + DURATION);
        assert_eq!(report.confirmed.status.turn, if confirmations == 0 { 3 } else { 0 });

        // The new branch has a log at a height that was already read.
        chain.revert(before).await.unwrap();
        chain.make(&deposit(ETH, channel(confirmations), 0, 5)).await;
        chain.mine(3).await.unwrap();
        node.until_held(channel(confirmations), 5).await;
        let report = node.until_report(ledger.id(), |report| !report.challenged).await;
        assert_eq!((report.latest, report.evidence), (Default::default(), vec![]));
    }
}

#[tokio::test]
async fn idle_channels_cost_no_requests() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    for name in 0..100 {
        node.own(channel(name), ETH);
        node.read(channel(name), ETH);
    }
    node.until(|seen| seen.reports.len() == 100).await;
    node.settle(&chain).await;
    filter.asked();

    chain.make(&deposit(ETH, channel(7), 0, 5)).await;
    node.until_held(channel(7), 5).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    let asked = filter.asked();
    let count = |method| asked.iter().filter(|asked| **asked == method).count();
    assert_eq!((count("eth_getLogs"), count("eth_call")), (2, 2), "{asked:?}");
}

#[tokio::test]
async fn a_flood_of_reads_is_served_in_turn_behind_logs_and_wants() {
    let chain = Chain::start().await;
    let relay = Relay::start(&chain).await;
    let node = Node::start(chain.options(relay.url("ws")), Seen::default()).await;
    relay.set(Line::Cut);
    node.until(|seen| seen.is_lost).await;
    let (logged, wanted) = (channel(198), channel(199));
    node.own(logged, ETH);
    chain.make(&deposit(ETH, logged, 0, 5)).await;
    node.want(wanted, &deposit(ETH, wanted, 0, 5), None);
    (0..200).for_each(|name| node.read(channel(name), ETH));
    relay.set(Line::Up);

    let seen = node.until(|seen| (0..200).all(|name| seen.last(channel(name)).is_some())).await;
    assert_eq!(seen.largest_update, 32 + 2);
    let first: Vec<_> = seen.reports[..34].iter().map(|report| report.channel).collect();
    assert!([channel(0), logged, wanted].iter().all(|id| first.contains(id)));
}

#[tokio::test]
async fn a_connection_that_is_cut_or_hangs_is_made_again_and_the_gap_is_read() {
    let chain = Chain::start().await;
    let relay = Relay::start(&chain).await;
    for (scheme, id) in [("ws", channel(1)), ("http", channel(2))] {
        let options =
            Options { timeout: Duration::from_secs(2), ..chain.options(relay.url(scheme)) };
        let node = Node::start(options, Seen::default()).await;
        node.own(id, ETH);
        for (held, line) in (0..).zip([Line::Cut; 10].into_iter().chain([Line::Hung])) {
            relay.set(line);
            chain.make(&deposit(ETH, id, held, 1)).await;
            node.until(|seen| seen.is_lost).await;
            let health = node.until_health(|health| !health.caught_up).await;
            assert!(health.problems[0].starts_with("cannot read the chain"), "{health:?}");
            assert!(line == Line::Cut || health.lag_seconds >= 2, "{health:?}");
            relay.set(Line::Up);
            node.until_held(id, held + 1).await;
            node.until_health(|health| health.caught_up && health.problems.is_empty()).await;
        }
    }
}

#[tokio::test]
async fn the_client_ends_promptly_while_its_provider_hangs() {
    let chain = Chain::start().await;
    let relay = Relay::start(&chain).await;
    let options = Options { timeout: Duration::from_secs(600), ..chain.options(relay.url("ws")) };
    let node = Node::start(options, Seen::default()).await;
    relay.set(Line::Hung);
    node.until_health(|health| health.lag_seconds >= 2).await;
    node.stop().await;
}

#[tokio::test]
async fn a_rate_limit_only_slows_the_client() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let requests = std::cell::Cell::new(0);
    filter.refuse(move |_, _| {
        (requests.replace(requests.get() + 1) % 7 == 0).then_some("Rate limit hit")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
    node.until_held(channel(1), 5).await;
    assert_eq!(node.seen().failures, []);
}

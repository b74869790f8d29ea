//! What the engine is told, from providers good and bad.

use std::time::Duration;

use nitro_chain::{evm::Options, tools::fixtures};
use nitro_protocols::{
    Allocation, Hash, Outcome,
    adjudicator::{Call, Evidence, Recorded},
};
use serde_json::json;

use crate::{
    proxy::{Filter, Line, Relay, quantity},
    rig::*,
};

#[tokio::test]
async fn a_deposit_counts_by_the_chains_tag_or_else_by_its_depth() {
    // anvil's `safe` is one epoch behind, and its `finalized` two.
    for (chain_id, has_tags, behind) in [("1", true, 4), ("5", true, 8), ("100", false, 31)] {
        let chain = Chain::with(&["--chain-id", chain_id, "--slots-in-an-epoch", "4"]).await;
        let filter = Filter::start(&chain).await;
        filter.refuse(move |_, params| {
            (!has_tags && params.first().is_some_and(|it| it == "safe")).then_some("unknown block")
        });
        let (node, id) =
            (Node::start(chain.options(filter.url()), Seen::default()).await, channel(1));
        node.own(id, ETH);
        // No confirmed block holds the adjudicator yet.
        node.read(id, ETH);
        node.until_held(id, 0).await;
        chain.make(&deposit(ETH, id, 0, 5)).await;
        chain.mine(behind - 1).await.unwrap();
        let height = chain.height().await;
        let health = node.until_health(|health| health.head == height).await;
        assert_eq!(health.confirmed, height - behind);
        let report = node.seen().last(id).unwrap().clone();
        assert_eq!((report.latest.holdings, report.confirmed.holdings), (5.into(), 0.into()));
        chain.mine(1).await.unwrap();
        node.until_held(id, 5).await;
    }
}

#[tokio::test]
async fn a_deposit_counts_although_the_provider_has_pruned_the_safe_blocks_state() {
    let chain = Chain::with(&["--chain-id", "10", "--slots-in-an-epoch", "8"]).await;
    let (filter, id) = (Filter::start(&chain).await, channel(1));
    chain.mine(8).await.unwrap();
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let mine = async |blocks| {
        let head = format!("{:#x}", chain.height().await + blocks);
        filter.refuse(move |method, params| {
            (method == "eth_call" && params[1] != head).then_some("missing trie node")
        });
        chain.mine(blocks).await.unwrap();
        node.settle(&chain).await;
    };
    chain.make(&deposit(ETH, id, 0, 5)).await;
    mine(1).await;
    node.own(id, ETH);
    node.read(id, ETH);
    node.until(|seen| seen.known.get(&id).is_some_and(|it| it.holdings == 5.into())).await;
    mine(6).await;
    assert_eq!(node.seen().reports, []);
    mine(2).await;
    node.until_held(id, 5).await;
}

#[tokio::test]
async fn dust_does_not_keep_a_challenge_from_being_confirmed_on_a_pruned_provider() {
    let chain = Chain::with(&["--chain-id", "10", "--slots-in-an-epoch", "4"]).await;
    let (filter, ledger) = (Filter::start(&chain).await, chain.ledger(1));
    chain.mine(4).await.unwrap();
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.own(ledger.id(), ETH);
    let dust = (0..6).map(|held| deposit(ETH, ledger.id(), held, 1));
    for call in [ledger.challenge(ledger.support(3))].into_iter().chain(dust) {
        let head = chain.height().await;
        filter.refuse(move |method, params| {
            (method == "eth_call" && quantity(&params[1]) < head).then_some("pruned")
        });
        chain.make(&call).await;
        node.settle(&chain).await;
    }
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 3).await;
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
async fn an_old_head_blinds_the_node_only_on_a_chain_that_is_never_idle() {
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
async fn a_hundred_channels_are_read_in_one_call() {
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
async fn channels_are_read_alike_in_full_batches_in_capped_ones_and_one_by_one() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    let ledger = chain.ledger(1);
    chain.make(&ledger.checkpoint(9)).await;
    for name in [0, 19, 379, 380] {
        chain.make(&deposit(ETH, channel(name), 0, name + 1)).await;
    }
    chain.make(&deposit(ETH, channel(1), 0, 7)).await;
    for (most_bytes, count) in [(usize::MAX, 400), (5000, 400), (0, 20)] {
        filter.refuse(move |method, params| {
            let is_batch = method == "eth_call" && params[0]["to"].is_null();
            (is_batch && params[0]["data"].as_str()?.len() / 2 > most_bytes).then_some("gas cap")
        });
        let ours = (0..count).map(|name| (channel(name), if name == 1 { token } else { ETH }));
        let stored = Seen { ours: ours.chain([(ledger.id(), ETH)]).collect(), ..Seen::default() };
        let node = Node::start(chain.options(filter.url()), stored).await;
        node.until_health(|health| health.caught_up).await;
        let seen = node.seen();
        let held: Vec<_> = [0, 19, 379, 380].into_iter().filter(|name| *name < count).collect();
        assert_eq!(seen.reports.len(), held.len() + 1);
        assert_eq!(seen.last(ledger.id()).unwrap().latest.status.turn, 9);
        for name in held {
            assert_eq!(seen.last(channel(name)).unwrap().latest.holdings, (name + 1).into());
        }
    }
}

#[tokio::test]
async fn a_flood_of_logs_hides_no_challenge_on_a_channel_that_has_ended() {
    let chain = Chain::start().await;
    let (filter, ledger) = (Filter::start(&chain).await, chain.ledger(1));
    let mut stored = chain.node(0).await.stop().await;
    stored.ours = (0..3).map(channel).chain([ledger.id()]).map(|id| (id, ETH)).collect();
    stored.ended = stored.ours.keys().copied().collect();
    chain.mine(20).await.unwrap();
    chain.make(&ledger.challenge(ledger.support(3))).await;
    // The flood is of deposits into that very channel.
    let (flooded, id) = (chain.height().await, json!(ledger.id()));
    filter.refuse(move |method, params| {
        let (end, topics) = (|name| quantity(&params[0][name]), &params.first()?["topics"]);
        let names_it = topics[1].as_array().is_none_or(|channels| channels.contains(&id));
        let has_deposits = method == "eth_getLogs" && topics[0].is_null() && names_it;
        (has_deposits && (end("fromBlock")..=end("toBlock")).contains(&flooded)).then_some("no")
    });
    chain.mine(20).await.unwrap();
    let node = Node::start(chain.options(filter.url()), stored).await;
    let report = node.until_report(ledger.id(), |report| report.challenged).await;
    assert_eq!(report.evidence, [Evidence::State(ledger.support(3))]);
    let height = chain.height().await;
    node.until(|seen| seen.cursor == Some(height)).await;
}

#[tokio::test]
async fn no_block_counts_as_searched_while_a_lagging_backend_could_lack_it() {
    let chain = Chain::with(&["--chain-id", "1"]).await;
    let (filter, ledger) = (Filter::start(&chain).await, chain.ledger(1));
    let ours = [(ledger.id(), ETH)].into();
    let stored = Seen { ours, ended: [ledger.id()].into(), ..Seen::default() };
    let options = Options { confirmations: Some(0), ..chain.options(filter.url()) };
    let node = Node::start(options, stored).await;
    filter.answer(|method, _| (method == "eth_getLogs").then(|| Ok(json!([]))));
    chain.make(&ledger.challenge(ledger.support(3))).await;
    let challenged = chain.height().await;
    node.read(channel(1), ETH);
    node.until_held(channel(1), 0).await;
    node.settle(&chain).await;
    assert!(node.seen().cursor < Some(challenged));

    filter.answer(|_, _| None);
    chain.mine(1).await.unwrap();
    node.read(channel(1), ETH);
    node.until_report(ledger.id(), |report| report.challenged).await;
}

#[tokio::test]
async fn the_call_behind_any_status_is_found_long_after_its_log_was_missed() {
    let chain = Chain::start().await;
    let ledgers = [1, 2, 3, 4, 5].map(|nonce| chain.ledger(nonce));
    let [checkpointed, cleared, concluded, reclaimed, paid] = &ledgers;
    chain.make(&checkpointed.checkpoint(2)).await;
    chain.make(&cleared.challenge(cleared.support(1))).await;
    chain.make(&cleared.checkpoint(2)).await;
    let conclude = async |ledger: &Ledger, outcome: Outcome| {
        let candidate = ledger.signed(outcome.clone(), 2, true);
        chain.make(&Call::Conclude { fixed: ledger.0.clone(), candidate }).await;
        Recorded { state_hash: Hash::ZERO, outcome }
    };
    let target = conclude(concluded, Ledger::outcome(vec![], 6, 4)).await;
    let guarantee =
        Allocation::guarantee(concluded.id(), 10.into(), us().address(), peer().address());
    let source = conclude(reclaimed, Ledger::outcome(vec![guarantee], 0, 0)).await;
    chain.make(&Call::Reclaim { channel: reclaimed.id(), source, index: 0, target }).await;
    let from = conclude(paid, Ledger::outcome(vec![], 6, 4)).await;
    chain.make(&Call::Transfer { channel: paid.id(), from, indices: vec![0] }).await;

    // A new store reads no past logs.
    let ours = ledgers.iter().map(|ledger| (ledger.id(), ETH)).collect();
    let node = Node::start(chain.options(chain.ws_url()), Seen { ours, ..Seen::default() }).await;
    for (ledger, calls) in ledgers.iter().zip([1, 2, 1, 2, 2]) {
        node.until_report(ledger.id(), |report| report.evidence.len() == calls).await;
    }
}

#[tokio::test]
async fn a_flood_of_reads_is_served_in_turn_behind_changes() {
    const READS: u64 = 3500;
    const READS_PER_POLL: usize = 8 * 380;
    let chain = Chain::start().await;
    let relay = Relay::start(&chain).await;
    let node = Node::start(chain.options(relay.url("ws")), Seen::default()).await;
    relay.set(Line::Cut);
    node.until(|seen| seen.is_lost).await;
    let changed = channel(READS - 1);
    node.own(changed, ETH);
    chain.make(&deposit(ETH, changed, 0, 5)).await;
    (0..READS).for_each(|name| node.read(channel(name), ETH));
    relay.set(Line::Up);

    // A channel that has changed may be reported again.
    let seen = node.until(|seen| seen.known.len() as u64 == READS).await;
    assert_eq!(seen.largest_update, READS_PER_POLL + 1);
    let first: Vec<_> = seen.reports[..=READS_PER_POLL].iter().map(|it| it.channel).collect();
    assert!(first.contains(&channel(0)) && first.contains(&changed));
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

//! What others showed to the adjudicator is recovered, and matches the status on chain.

use nitro_chain::{
    evm::abi,
    tools::{Anvil, fixtures},
};
use nitro_protocols::{
    Allocation, Amount, Hash, Outcome,
    adjudicator::{Call, Evidence, Recorded, Report, Support},
};
use proptest::prelude::*;
use serde_json::json;

use crate::{proxy::Filter, rig::*};

/// The remainder in a report, which must be what the chain has recorded.
fn remainder(report: &Report) -> Recorded {
    let Some(Evidence::Remainder(left)) = report.evidence.last() else { panic!("{report:?}") };
    assert_eq!(left.fingerprint(), report.latest.status.fingerprint);
    left.clone()
}

#[tokio::test]
async fn every_call_of_a_dispute_is_recovered_also_after_a_hard_fork() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.fork_into_the_future();
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let (ledger, target) = (chain.ledger(1), chain.ledger(2));
    let id = ledger.id();
    let make = async |channel, call: Call| {
        assert_eq!(abi::decode(&abi::encode(&call)).as_ref(), Some(&call));
        node.settle(&chain).await;
        let before = node.seen().reports.len();
        node.want(channel, &call, None);
        node.until(|seen| seen.reports.len() > before).await.last(channel).unwrap().clone()
    };
    make(id, deposit(ETH, id, 0, 18)).await;
    assert_eq!(make(id, ledger.checkpoint(2)).await.evidence, [Evidence::State(ledger.support(2))]);

    let guarantee = Allocation::guarantee(target.id(), 10.into(), us().address(), peer().address());
    let candidate = ledger.signed(Ledger::outcome(vec![guarantee], 6, 4), 3, false);
    let state_hash = candidate.state.hash(id);
    let source = Recorded { state_hash, outcome: candidate.state.outcome.clone() };
    let support = Support { proof: vec![], candidate };
    let report = make(id, ledger.challenge(support.clone())).await;
    assert_eq!(report.evidence, [Evidence::State(support)]);
    assert_eq!(report.latest.status.fingerprint, source.fingerprint());

    let outcome = Outcome::payment(ETH, (us().address(), 7.into()), (peer().address(), 3.into()));
    let candidate = target.signed(outcome.clone(), 2, true);
    let conclude = Call::Conclude { fixed: target.0.clone(), candidate: candidate.clone() };
    let report = make(target.id(), conclude).await;
    assert_eq!(report.evidence, [Evidence::State(Support { proof: vec![], candidate })]);

    chain.advance_time(DURATION).await.unwrap();
    let target = Recorded { state_hash: Hash::ZERO, outcome };
    let report = make(id, Call::Reclaim { channel: id, source, index: 0, target }).await;
    let from = remainder(&report);
    assert_eq!(
        (&from.outcome, report.latest.payout_seen),
        (&Ledger::outcome(vec![], 13, 7), false)
    );

    let report = make(id, Call::Transfer { channel: id, from, indices: vec![0, u64::MAX] }).await;
    let from = remainder(&report);
    assert_eq!((&from.outcome, report.latest.payout_seen), (&Ledger::outcome(vec![], 0, 7), true));
    let report = make(id, Call::TransferAll { channel: id, from }).await;
    assert_eq!(remainder(&report).outcome, Ledger::outcome(vec![], 0, 2));

    let short = chain.ledger(3);
    make(short.id(), deposit(ETH, short.id(), 0, 7)).await;
    let candidate = short.signed(Ledger::outcome(vec![], 6, 4), 2, true);
    let report =
        make(short.id(), Call::ConcludeAndTransferAll { fixed: short.0.clone(), candidate }).await;
    assert_eq!(remainder(&report).outcome, Ledger::outcome(vec![], 0, 3));
    assert!(!filter.asked().iter().any(|method| method.contains("trace")));
}

#[tokio::test]
async fn a_nested_checkpoint_is_found_in_either_trace_or_in_the_calldata_or_later() {
    let chain = Chain::start().await;
    let forwarder = chain.deploy(fixtures::FORWARDER).await.unwrap();
    let filter = Filter::start(&chain).await;
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.own(ledger.id(), ETH);
    node.lack_evidence(ledger.id());
    let without = |prefixes: &'static [&'static str]| {
        filter.refuse(|method, _| prefixes.iter().any(|it| method.starts_with(it)).then_some("no"));
    };
    let nest = async |turn, is_verbatim| {
        let calldata = abi::encode(&ledger.checkpoint(turn));
        let mut data = fixtures::forward(chain.network.adjudicator, &calldata);
        data.extend(if is_verbatim { calldata } else { vec![] });
        chain.send(Anvil::key(2).address(), forwarder, Amount::ZERO, &data).await.unwrap();
        node.until_report(ledger.id(), |report| report.latest.status.turn == turn).await.evidence
    };
    let state = |turn| vec![Evidence::State(ledger.support(turn))];

    without(&["trace_"]);
    assert_eq!(nest(2, false).await, state(2));
    without(&["debug_"]);
    assert_eq!(nest(3, false).await, state(3));
    without(&["debug_", "trace_"]);
    assert_eq!(nest(4, true).await, state(4));
    // It could have been a decoy, so the search goes on.
    node.until_health(|health| health.problems.concat().contains("debug_traceTransaction")).await;

    // The status is not held back for want of the state.
    assert!(!nest(5, false).await.contains(&state(5)[0]));
    without(&[]);
    node.until_report(ledger.id(), |report| report.evidence.contains(&state(5)[0])).await;
    node.until_health(|health| health.problems.is_empty()).await;
}

#[tokio::test]
async fn a_call_that_no_trace_shows_is_found_after_a_restart_with_another_provider() {
    let chain = Chain::start().await;
    let forwarder = chain.deploy(fixtures::FORWARDER).await.unwrap();
    let filter = Filter::start(&chain).await;
    filter.answer(|method, _| match method {
        "debug_traceTransaction" => Some(Ok(json!({"output": "0x"}))),
        "trace_transaction" => Some(Err("no such method")),
        _ => None,
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.own(ledger.id(), ETH);
    node.lack_evidence(ledger.id());
    let mut data =
        fixtures::forward(chain.network.adjudicator, &abi::encode(&ledger.checkpoint(3)));
    data.extend(abi::encode(&ledger.checkpoint(2)));
    chain.send(peer().address(), forwarder, Amount::ZERO, &data).await.unwrap();
    node.until_health(|health| health.problems.concat().contains("cannot see what transaction"))
        .await;
    let report = node.until_report(ledger.id(), |report| report.latest.status.turn == 3).await;
    assert_eq!(report.evidence, [Evidence::State(ledger.support(2))]);
    let stored = node.stop().await;
    assert_eq!(stored.cursor, Some(chain.height().await));

    let node = Node::start(chain.options(chain.ws_url()), stored).await;
    node.until_report(ledger.id(), |it| it.evidence == [Evidence::State(ledger.support(3))]).await;
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    let node = Node::start(chain.options(chain.ws_url()), node.stop().await).await;
    assert_eq!(node.seen().reports, []);
}

#[tokio::test]
async fn a_call_is_found_in_a_trace_larger_than_any_other_answer_may_be() {
    let chain = Chain::start().await;
    let forwarder = chain.deploy(fixtures::FORWARDER).await.unwrap();
    let filter = Filter::start(&chain).await;
    filter.refuse(|method, _| (method == "trace_transaction").then_some("no such method"));
    filter.rewrite(|method, answer| {
        if method == "debug_traceTransaction" {
            let padding = json!({"type": "CALL", "input": format!("0x{}", "0".repeat(11 << 20))});
            answer["calls"].as_array_mut().unwrap().splice(..0, vec![padding; 3]);
        }
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.own(ledger.id(), ETH);
    let data = fixtures::forward(chain.network.adjudicator, &abi::encode(&ledger.checkpoint(3)));
    chain.send(peer().address(), forwarder, Amount::ZERO, &data).await.unwrap();
    node.until_report(ledger.id(), |it| it.evidence == [Evidence::State(ledger.support(3))]).await;
}

#[tokio::test]
async fn a_delegated_call_in_a_trace_is_not_taken_for_the_real_one() {
    let chain = Chain::start().await;
    let forwarder = chain.deploy(fixtures::FORWARDER).await.unwrap();
    let filter = Filter::start(&chain).await;
    let (ledger, adjudicator) = (chain.ledger(1), chain.network.adjudicator);
    chain.make(&deposit(ETH, ledger.id(), 0, 10)).await;
    let candidate = ledger.signed(Ledger::outcome(vec![], 6, 4), 2, true);
    let from = Recorded { state_hash: Hash::ZERO, outcome: candidate.state.outcome.clone() };
    chain.make(&Call::Conclude { fixed: ledger.0.clone(), candidate }).await;
    let transfer = |index| {
        abi::encode(&Call::Transfer {
            channel: ledger.id(),
            from: from.clone(),
            indices: vec![index],
        })
    };

    let input = const_hex::encode_prefixed(transfer(0));
    let decoy = json!({"type": "DELEGATECALL", "to": adjudicator, "input": input});
    filter.rewrite(move |method, answer| {
        if method == "debug_traceTransaction" {
            answer["calls"].as_array_mut().unwrap().insert(0, decoy.clone());
        }
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.own(ledger.id(), ETH);
    let data = fixtures::forward(adjudicator, &transfer(1));
    chain.send(peer().address(), forwarder, Amount::ZERO, &data).await.unwrap();
    let report = node.until_report(ledger.id(), |report| report.latest.payout_seen).await;
    assert_eq!(remainder(&report).outcome, Ledger::outcome(vec![], 6, 0));
}

#[test]
fn calldata_whose_offsets_overlap_is_given_up_on() {
    let word = |number: usize| Amount::from(number as u64).to_word().0.to_vec();
    // Every item of each array is the same one, for a billion bytes in all.
    let array = |count: usize| [word(count), word(32 * count).repeat(count)].concat();
    let from = Recorded { state_hash: Hash::ZERO, outcome: Outcome::default() };
    let selector = abi::encode(&Call::TransferAll { channel: channel(1), from })[..4].to_vec();
    let calldata = |count| {
        let arguments = [word(1), word(96), word(0), array(count)];
        let asset = [word(0), word(96), word(192), word(0), word(64), word(0), array(count)];
        let allocation = [word(0), word(0), word(0), word(128), word(count), vec![0; count]];
        [selector.clone(), arguments.concat(), asset.concat(), allocation.concat()].concat()
    };
    assert!(abi::decode(&calldata(10)).is_some());
    assert!(abi::decode(&calldata(1000)).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_calldata_is_refused_or_reads_as_a_call(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..8),
        kept in 0..3000usize,
    ) {
        let participants = vec![us().address(), peer().address()];
        let fixed = nitro_protocols::FixedPart { participants, nonce: 1, app: ETH, challenge_duration: 1 };
        let ledger = Ledger(fixed);
        let mut calldata = abi::encode(&ledger.challenge(ledger.support(1)));
        for (index, byte) in damage {
            *index.get_mut(&mut calldata) = byte;
        }
        calldata.truncate(kept);
        if let Some(call) = abi::decode(&calldata) {
            prop_assert_eq!(abi::decode(&abi::encode(&call)), Some(call));
        }
    }
}

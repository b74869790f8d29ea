//! What a node agrees to when its operator and its callers have set no limit.

use nitro_engine::Config;
use serde_json::json;

use crate::line::*;

const SIZE: u64 = 500;

/// A pays B through I, which charges this many millionths. A joins I with `accepted`.
fn joined(parts: u32, leader: NodeId, accepted: serde_json::Value) -> Line {
    let mut line = Line::bare(1, |world| world.nodes[I].config.channel_fee_ppm = parts);
    let mut params = json!(line.ledger_with(A + I - leader, 2000, 1000));
    params.as_object_mut().unwrap().extend(accepted.as_object().unwrap().clone());
    let params = serde_json::from_str(&params.to_string()).unwrap();
    let first = line.call::<Started>(leader, Request::CreateLedger { params, wallet: None });
    line.ledgers = vec![first.unwrap().channel_id, line.propose_ledger(B, I, 0, 1000).channel_id];
    line.rest();
    line
}

/// What a channel costs A along a route that the node finds, and along one that is named.
fn fees(line: &mut Line) -> [Option<u64>; 2] {
    let named = line.channel_along(&[A, I, B], SIZE);
    [CreatePaymentChannel::new(line.address(B), SIZE.into()), named].map(|params| {
        let started = line.await_call::<Started>(A, Request::CreatePaymentChannel(params));
        line.rest();
        let id = started.inspect_err(|e| assert_eq!(e.kind, ErrorKind::PriceTooHigh)).ok()?;
        let view = line.nodes[A].payments[&id.channel_id].clone();
        (view.status == Open).then(|| {
            line.close_and_rest(A, view.channel_id);
            view.fee.to_u64().unwrap()
        })
    })
}

#[test]
fn a_payer_pays_one_percent_at_most() {
    for leader in [A, I] {
        for (parts, fee) in [(10_000, Some(5)), (10_001, None), (100_000, None)] {
            let mut line = joined(parts, leader, json!({}));
            assert_eq!(fees(&mut line), [fee; 2]);
            let paid = 2 * i128::from(fee.unwrap_or(0));
            line.finish_with(&[(A, -paid), (I, paid), (B, 0)]);
            assert_eq!(line.challenges().count(), 0);
        }
    }
}

#[test]
fn or_what_it_accepted_when_it_joined_also_after_a_withdrawal_and_a_restart() {
    let mut line = joined(30_000, A, json!({"acceptChannelFee": {"flat": 0, "ppm": 30_000}}));
    assert_eq!(fees(&mut line), [Some(15); 2]);
    line.withdraw(A, line.ledgers[0], 1).unwrap();
    line.rest();
    line.restart(A);
    assert_eq!(fees(&mut line), [Some(15); 2]);
    let dearer = SetTerms::new(line.address(A)).channel_fee(1);
    line.call::<Terms>(I, Request::SetTerms(dearer)).unwrap();
    assert_eq!(fees(&mut line), [None; 2]);
}

#[test]
fn a_proposal_does_not_tell_the_hub_what_the_payer_would_pay() {
    let told = [None, Some(0), Some(7), Some(900)].map(|max_fee| {
        let mut line = joined(2000, A, json!({}));
        let mut params = line.channel_along(&[A, I, B], SIZE);
        params.max_fee = max_fee.map(Amount::from);
        line.call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap();
        let Message::Propose { fee, .. } = line.mail().last().unwrap().message else { panic!() };
        fee
    });
    assert_eq!(told, [told[0]; 4]);
}

#[test]
fn a_fee_that_is_refused_is_named_in_the_objective() {
    let mut line = joined(100_000, A, json!({}));
    let started = line.propose(SIZE);
    line.rest();
    let objective = json!(line.objective(A, started));
    assert_eq!(objective["refusedFee"], json!({"fee": "50", "maxFee": "5"}));
}

#[test]
fn a_retry_under_the_same_key_gets_no_fresh_limit() {
    let mut line = joined(10_000, A, json!({}));
    // The hub takes the fee and then gives the channel up, without signing the fee back.
    line.corrupt(I);
    line.hold(|mail| {
        (mail.from == I && is_turn(mail, 1))
            || (mail.from == A && matches!(mail.message, Message::Abort { .. }))
    });
    let params = CreatePaymentChannel::new(line.address(B), SIZE.into()).idempotency_key("once");
    let call = line.submit(A, Request::CreatePaymentChannel(params.clone()));
    line.run_until("the fee", |world| world.nodes[A].payments.values().any(|c| !c.fee.is_zero()));
    let channel = *line.nodes[A].payments.keys().next().unwrap();
    line.tell(I, A, Message::Abort { channel, reason: "a lie".into(), released: false });
    line.run_until("the answer", |world| world.answer_to(call).is_some());
    assert_eq!(line.answer_to(call).unwrap().clone().unwrap_err().data["feePaid"], "5");

    let error = line.await_call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap_err();
    assert_eq!((error.kind, &error.data["feePaid"]), (ErrorKind::PriceTooHigh, &json!("5")));
    assert_eq!(line.nodes[A].payments.len(), 1);
}

#[test]
fn a_challenge_period_below_the_nodes_own_is_refused() {
    let mut line = Line::bare(0, |world| {
        let defaults = Config::new(world.chain.network());
        for config in world.nodes.iter_mut().map(|node| &mut node.config) {
            config.challenge_duration = defaults.challenge_duration;
            config.max_challenge_duration = defaults.max_challenge_duration;
        }
        world.nodes[I].config.min_challenge_duration = defaults.min_challenge_duration;
    });
    for (hours, status) in [(1, Failed), (23, Failed), (24, Open)] {
        let params = line.ledger_with(I, 10, 0).challenge_duration(Seconds(hours * 3600));
        let started = line.call::<Started>(A, Request::CreateLedger { params, wallet: None });
        line.rest();
        assert_eq!(line.status(A, started.unwrap().channel_id), Some(status), "{hours} h");
    }
}

#[test]
fn every_channel_shows_its_challenge_period() {
    let mut line = Line::new(1);
    let params = line.channel_along(&[A, I, B], 50).challenge_duration(Seconds(150));
    let id = line.call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap().channel_id;
    line.rest();
    assert_eq!(json!(line.nodes[B].payments[&id])["challengeDuration"], 150);
    assert_eq!(json!(line.nodes[I].ledgers[&line.ledgers[0]])["challengeDuration"], 120);
}

#[test]
fn a_ledger_from_before_the_minimum_was_raised_can_still_be_withdrawn_from() {
    let mut line = Line::new(0);
    for node in [A, I] {
        line.nodes[node].config.min_challenge_duration *= 2;
        line.restart(node);
    }
    let next = line.withdraw(A, line.ledgers[0], 30).unwrap().channel_id;
    line.rest();
    line.assert_all(next, Open);
}

#[test]
fn strangers_together_draw_ten_times_what_one_may() {
    let mut line = Line::bare(0, |world| {
        world.nodes[I].config.max_deposit.insert(Address::ZERO, 10.into());
        for _ in 0..11 {
            let stranger = world.add();
            world.introduce(stranger, I);
        }
    });
    let ask = |line: &mut Line, node, amount| {
        let started = line.propose_ledger(node, I, 0, amount);
        line.rest();
        started
    };
    // A peer that the operator has named has a limit of its own, and leaves the strangers theirs.
    let favour = SetTerms::new(line.address(A)).max_deposit(500);
    line.call::<Terms>(I, Request::SetTerms(favour)).unwrap();
    for (node, amount) in [(A, 250)].into_iter().chain((2..12).map(|n| (n, 10))).chain([(A, 250)]) {
        let id = ask(&mut line, node, amount).channel_id;
        assert_eq!(line.status(I, id), Some(Open));
    }
    let last = ask(&mut line, 12, 1);
    assert_mentions(&line.failure(12, last), "max-total-deposit leaves 0");
}

//! Top-ups between two nodes, and their stored form.

use super::{TopUp, TopUpEvent};
use crate::{adjudicator::Call, channel::tests::*, *};

/// A pair in which `node` has begun a top-up of 20, and wants to deposit it.
fn announced(node: usize) -> Pair {
    let mut pair = Pair::new();
    let (ledger, ctx) = pair.ledger(node);
    ledger.top_up(ctx, 20.into()).unwrap();
    assert_eq!(pair.crank(node, pair.ledger).call, None, "both must sign the announcement first");
    pair.settle();
    assert!(matches!(pair.crank(node, pair.ledger).call, Some(Call::Checkpoint { .. })));
    pair.checkpointed = 2;
    pair.confirm_holdings(150);
    let (asset, channel) = (Address::ZERO, pair.ledger);
    let deposit = Call::Deposit { asset, channel, expected_held: 150.into(), amount: 20.into() };
    assert_eq!(pair.crank(node, channel).call, Some(deposit));
    pair
}

#[test]
fn a_top_up_counts_only_once_it_is_confirmed() {
    for (node, merged) in [(LEADER, [120, 50, 0]), (FOLLOWER, [100, 70, 0])] {
        let mut pair = announced(node);
        pair.report(LEADER, 170, 150);
        pair.report(FOLLOWER, 170, 150);
        pair.settle();
        assert_eq!(pair.balances(), [100, 50, 0]);
        pair.confirm_holdings(170);
        assert_eq!(pair.balances(), merged);
        assert!(pair.ledger(node).0.deposits()[0].merged_at.is_some());
    }
}

#[test]
fn a_cancelled_top_up_is_dropped_only_once_its_deposit_cannot_land() {
    for (held, balances) in [(150, [100, 50, 0]), (170, [100, 70, 0])] {
        let mut pair = announced(FOLLOWER);
        let (ledger, ctx) = pair.ledger(FOLLOWER);
        ledger.cancel_top_up(ctx);
        pair.confirm_holdings(150);
        assert_eq!(pair.crank(FOLLOWER, pair.ledger).question, Some(Question::Recall));
        pair.ledger(FOLLOWER).0.note_recall();
        pair.settle();
        assert!(pair.ledger(LEADER).0.has_top_up());
        pair.confirm_holdings(held);
        assert!(!pair.ledger(LEADER).0.has_top_up());
        assert_eq!(pair.balances(), balances);
    }
}

#[test]
fn a_leader_does_not_merge_the_followers_deposit_on_its_word_alone() {
    let mut pair = announced(FOLLOWER);
    let (ledger, id) = (pair.ledger, TopUpId { by_leader: false, serial: 1 });
    pair.deliver(LEADER, &Message::TopUp { ledger, id, body: TopUpMessage::Funded });
    pair.crank(LEADER, ledger);
    assert_eq!(pair.ctx[LEADER].outbox, []);
}

#[test]
fn when_both_ask_at_once_the_leaders_top_up_goes_ahead() {
    let mut pair = Pair::new();
    for node in [LEADER, FOLLOWER] {
        let (ledger, ctx) = pair.ledger(node);
        ledger.top_up(ctx, 20.into()).unwrap();
    }
    pair.settle();
    pair.confirm_holdings(170);
    assert_eq!(pair.balances(), [120, 50, 0]);
    assert!(pair.ledger(FOLLOWER).0.deposits()[0].failure.is_some());
}

#[test]
fn every_stage_survives_a_restart_and_the_first_promise_stands() {
    use TopUpEvent::*;
    let mut top_up = TopUp::new(TopUpId { by_leader: true, serial: 1 }, 20.into(), false);
    let (merge, drop) = (Promised(TopUpStep::Merge), Promised(TopUpStep::Drop));
    for event in
        [Agreed, DepositWanted, TimedOut, RecallWanted, RecallDone, ChainRead, Landed, merge]
    {
        let before = top_up.clone();
        top_up.advance(event);
        assert_ne!(top_up, before, "{event:?}");
        assert_eq!(reloaded(&top_up), top_up, "{event:?}");
    }
    top_up.advance(drop);
    assert_eq!(top_up.promise(), Some(TopUpStep::Merge));
}

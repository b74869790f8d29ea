//! Top-ups between two nodes, and their stored form.

use super::{TopUp, TopUpEvent};
use crate::{
    adjudicator::{BlockTimes, Call, OnChain, Recorded, Status},
    channel::tests::*,
    *,
};

/// A pair in which `node` has begun a top-up of 20, and wants to deposit it.
fn announced(node: usize) -> Pair {
    announced_in(Pair::new(), node)
}

fn announced_in(mut pair: Pair, node: usize) -> Pair {
    let (ledger, ctx) = pair.ledger(node);
    ledger.top_up(ctx, 20.into()).unwrap();
    assert_eq!(pair.crank(node, pair.ledger).call, None, "both must sign the announcement first");
    pair.settle();
    assert!(matches!(pair.crank(node, pair.ledger).call, Some(Call::Checkpoint { .. })));
    pair.checkpointed = pair.ledger(node).0.state.turn;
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
fn a_deposit_that_a_restored_node_may_have_sent_is_never_dropped() {
    for (node, merged) in [(LEADER, [120, 50, 0]), (FOLLOWER, [100, 70, 0])] {
        let mut pair = announced(node);
        let (ledger, ctx) = pair.ledger(node);
        ledger.note_restore();
        ledger.cancel_top_up(ctx);
        pair.settle();
        // The chain client knows of no transaction, so it would answer a recall at once.
        pair.ledger(node).0.note_recall();
        pair.confirm_holdings(150);
        assert!(pair.ledger(node).0.deposits()[0].failure.is_some());
        pair.confirm_holdings(170);
        assert_eq!(pair.balances(), merged);
    }
}

#[test]
fn a_restored_node_takes_back_a_deposit_that_lands_after_its_ledger_has_ended() {
    let mut pair = Pair::new();
    let all = pair.open(100);
    pair.pay_and_close(all, 100);
    let mut pair = announced_in(pair, LEADER);
    let (ledger, ctx) = pair.ledger(LEADER);
    ledger.note_restore();
    ctx.times = Some(BlockTimes { latest: 2, confirmed: 2 });
    let (id, state) = (ledger.id, ledger.variable_part(&ledger.state));
    let fingerprint = Recorded { state_hash: state.hash(id), outcome: state.outcome }.fingerprint();
    let status = Status { turn: state.turn, finalizes_at: 1, fingerprint };
    let mut finalized_with = |holdings: u64| {
        let read = OnChain { holdings: holdings.into(), status, ..OnChain::default() };
        let report = report(id, read, read);
        pair.with(LEADER, id, |channel, ctx, others| channel.observe(ctx, others, &report));
        pair.crank(LEADER, id)
    };
    // The first crank reports the dispute, and the second the end.
    finalized_with(150);
    assert!(finalized_with(150).dormant);
    assert!(matches!(finalized_with(170).call, Some(Call::Transfer { .. })));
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

//! A depositor neither finishes its top-up nor gives it up, and its deposit may still land.

use nitro_protocols::{TopUpStep, adjudicator::Call};

use crate::line::*;

/// The depositor's chain client sends nothing, so it can never tell that the deposit is void.
fn stalled(depositor: NodeId) -> (Line, Call) {
    let mut line = Line::new(0);
    line.stall_top_up(depositor, line.ledgers[0]);
    let deposit = line.wants(depositor).next().unwrap().clone();
    line.settle();
    (line, deposit)
}

#[test]
fn the_other_party_withdraws_and_goes_on_without_a_dispute() {
    for (depositor, other) in [(A, I), (I, A)] {
        let (mut line, _) = stalled(depositor);
        let old = line.ledgers[0];
        assert_mentions(&line.withdraw(other, old, 20).unwrap_err().message, "under way");
        line.run_for(3 * TIMEOUT);
        let next = line.withdraw(other, old, 20).unwrap().channel_id;
        [A, I].into_iter().for_each(|node| line.wait_for(node, next, Open));
        assert_eq!(line.nodes[other].ledgers[&old].withdrawn, Some(20.into()));
        line.top_up(other, next, 5).unwrap();
        line.nodes[depositor].transacts = true;
        line.rest();
        assert_eq!(line.balances(other, next), [85, 100]);
        line.finish_with(&[(A, 0), (I, 0)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn the_other_party_closes_without_a_dispute() {
    for (depositor, other) in [(A, I), (I, A)] {
        let (mut line, _) = stalled(depositor);
        let ledger = line.ledgers[0];
        line.close(other, ledger).unwrap();
        line.wait_for(other, ledger, Complete);
        assert_eq!(line.challenges().count(), 0);
        line.nodes[depositor].transacts = true;
        line.finish_with(&[(A, 0), (I, 0)]);
    }
}

#[test]
fn a_deposit_that_lands_after_the_final_state_goes_back_to_its_depositor() {
    for (depositor, other) in [(A, I), (I, A)] {
        let (mut line, deposit) = stalled(depositor);
        let old = line.ledgers[0];
        line.run_for(3 * TIMEOUT);
        line.nodes[other].transacts = false;
        let next = line.withdraw(other, old, 20).unwrap().channel_id;
        line.settle();
        let sender = line.address(depositor);
        line.chain.execute(sender, &deposit).unwrap();
        line.mine(3);
        line.poll(depositor);
        line.run_for(SECOND);
        line.nodes[other].transacts = true;
        line.wait_for(depositor, next, Open);
        assert_eq!(line.nodes[depositor].ledgers[&old].withdrawn, Some(30.into()));
        line.nodes[depositor].transacts = true;
        line.finish_with(&[(A, 0), (I, 0)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_top_up_that_the_leader_asks_for_and_never_announces_blocks_no_withdrawal() {
    let mut line = Line::new(0);
    let ledger = line.ledgers[0];
    let id = nitro_protocols::TopUpId { by_leader: true, serial: 1 };
    let body = nitro_protocols::TopUpMessage::Ask { amount: 30.into() };
    line.tell(A, I, Message::TopUp { ledger, id, body }).unwrap().unwrap();
    line.run_for(3 * TIMEOUT);
    let next = line.withdraw(I, ledger, 20).unwrap().channel_id;
    line.wait_for(I, next, Open);
    line.finish_with(&[(I, 0)]);
    assert_eq!(line.challenges().count(), 0);
}

/// The successor's shares leave the deposit out, so merging it would strand it there.
#[test]
fn a_follower_that_has_signed_a_successor_merges_nothing() {
    let (mut line, deposit) = stalled(I);
    let old = line.ledgers[0];
    line.run_for(3 * TIMEOUT);
    line.hold(|mail| mail.from == I && !is_paused(mail));
    line.withdraw(A, old, 20).unwrap();
    line.settle();
    let sender = line.address(I);
    line.chain.execute(sender, &deposit).unwrap();
    line.run_for(5 * SECOND);
    let merge = line.update_with(A, old, Vec::new(), Some(TopUpStep::Merge)).unwrap();
    assert_eq!(line.tell(A, I, merge), None);
    line.nodes[I].transacts = true;
    line.finish_with(&[(I, 0)]);
}

#[test]
fn a_followers_close_does_not_cross_a_drop_that_an_outage_has_delayed() {
    let (mut line, _) = stalled(A);
    let ledger = line.ledgers[0];
    line.hold(|mail| mail.from == A);
    line.close(I, ledger).unwrap();
    line.run_for(TIMEOUT + SECOND);
    line.nodes[A].transacts = true;
    line.run_for(TIMEOUT + 5 * SECOND);
    assert!(line.held().iter().any(is_ledger_update));
    line.finish_with(&[(A, 0), (I, 0)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_drain_closes_nothing_since_the_peer_may_still_be_waiting() {
    let (mut line, _) = stalled(A);
    let channel = line.propose(50).channel_id;
    line.run_for(3 * TIMEOUT);
    let params = WithdrawFromLedger::new(line.ledgers[0]).amount(20).drain(true);
    let error = line.call::<Started>(I, Request::Withdraw(params)).unwrap_err();
    assert_mentions(&error.message, "stalled top-up");
    line.settle();
    line.assert_all(channel, Open);
}

//! Taking part of a balance out of a ledger. A leads the ledger, and I follows.

use std::time::Duration;

use crate::line::*;

fn is_handover(mail: &Mail) -> bool {
    matches!(&mail.message, Message::Signatures { state, .. } if state.state.is_final)
}

#[test]
fn either_side_takes_part_out_in_one_transaction_and_goes_on() {
    for (node, peer) in [(A, I), (I, A)] {
        let mut line = Line::new(1);
        let (old, before) = (line.ledgers[0], line.chain.transactions().count());
        let wallet = line.gain(node, Address::ZERO);
        let next = line.withdraw(node, old, 30).unwrap().channel_id;
        line.rest();
        assert_eq!(line.chain.transactions().count(), before + 1);
        assert_eq!(line.gain(node, Address::ZERO), wallet + 30);
        for at in [node, peer] {
            assert_eq!([line.status(at, old), line.status(at, next)], [Some(Complete), Some(Open)]);
            let view = &line.nodes[at].ledgers[&old];
            let taken = Amount::from(if at == node { 30 } else { 0 });
            assert_eq!((view.successor, view.withdrawn), (Some(next), Some(taken)));
        }
        assert_eq!(line.balances(node, next), [70, 100]);
        line.open_and_pay(4);
        line.finish_with(&[(A, -4), (I, 0), (B, 4)]);
    }
}

#[test]
fn draining_closes_the_channels_first_and_counts_what_they_paid() {
    let mut line = Line::new(1);
    let (ledger, channel) = (line.ledgers[1], line.open_and_pay(9));
    let all = WithdrawFromLedger::new(ledger).drain(true);
    let next = line.call::<Started>(B, Request::Withdraw(all)).unwrap().channel_id;
    line.rest();
    line.assert_completed_once(channel, 9, 41);
    assert_eq!((line.balances(B, next), line.gain(B, Address::ZERO)), ([0, 91], 9));

    let channel = line.open(50);
    line.call::<Started>(B, Request::CloseLedger(CloseChannel::new(next).drain(true))).unwrap();
    line.rest();
    assert_eq!([line.status(B, channel), line.status(B, next)], [Some(Complete); 2]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn too_much_is_refused_and_the_ledger_goes_on() {
    let mut line = Line::new(1);
    let ledger = line.ledgers[0];
    assert_eq!(line.withdraw(A, ledger, 101).unwrap_err().data["available"], "100");
    assert_eq!(line.withdraw(A, ledger, 0).unwrap_err().kind, ErrorKind::InvalidParams);
    line.open_and_pay(9);
    let params = WithdrawFromLedger::new(ledger).amount(95).drain(true);
    let error = line.call::<Started>(A, Request::Withdraw(params)).unwrap_err();
    assert_mentions(&error.message, "the balance is 91");
    line.open(50);
    line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
}

#[test]
fn one_that_the_peer_is_away_for_is_called_off() {
    let mut line = Line::new(0);
    line.crash(I);
    let started = line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.wait_for(A, started.channel_id, Failed);
    line.start(I);
    line.rest();
    line.assert_untouched();
    line.open(100);
    line.finish_with(&[(A, 0), (I, 0)]);
}

#[test]
fn the_pause_for_one_that_was_cancelled_costs_no_later_channel() {
    for node in [A, I] {
        let mut line = Line::new(0);
        line.hold(is_paused);
        let started = line.withdraw(node, line.ledgers[0], 30).unwrap();
        line.run_for(GRACE / 2);
        line.cancel(node, started).unwrap();
        line.release_held();
        let id = line.propose_along(&[node, A + I - node], 50).unwrap().channel_id;
        line.settle();
        line.assert_all(id, Open);
    }
}

#[test]
fn it_cannot_be_cancelled_once_it_is_signed() {
    let mut line = Line::new(0);
    line.hold(is_handover);
    let started = line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.settle();
    assert_mentions(&line.cancel(A, started).unwrap_err().message, "never expires");
    assert!(!line.has_signed(I, line.ledgers[0], 2));
}

#[test]
fn the_successor_is_not_used_until_its_holdings_are_confirmed() {
    let mut line = Line::with(0, |world| world.confirmations = 3);
    let next = line.withdraw(A, line.ledgers[0], 30).unwrap().channel_id;
    line.run_until("the payout", |world| world.chain.holdings(Address::ZERO, next) == 170.into());
    line.poll(I);
    line.reorganise(2, false);
    assert_eq!(line.propose_along(&[I, A], 1).unwrap_err().kind, ErrorKind::Busy);
    line.rest();
    line.assert_all(next, Open);
    line.finish_with(&[(A, 0), (I, 0)]);
}

#[test]
fn a_peer_that_keeps_the_final_state_and_concludes_late_gains_nothing() {
    let mut line = Line::new(0);
    let old = line.ledgers[0];
    line.turn_cheat(I);
    line.hold(|mail| mail.from == I && is_handover(mail));
    let next = line.withdraw(A, old, 30).unwrap().channel_id;
    line.wait_for(A, old, Disputed);
    line.run_for(CHALLENGE / 2);
    let handover = line.state(old, 2);
    line.conclude(I, old, handover).unwrap();
    line.vanish(I);
    line.finish_with(&[(A, 0)]);
    assert_eq!(line.chain.holdings(Address::ZERO, next), 100.into());
}

#[test]
fn a_successor_that_is_finalised_while_empty_still_pays_out() {
    let mut line = Line::new(0);
    line.nodes[A].transacts = false;
    line.turn_cheat(I);
    let next = line.withdraw(A, line.ledgers[0], 30).unwrap().channel_id;
    line.settle();
    line.challenge(I, next, 0).unwrap();
    line.vanish(I);
    line.run_for(2 * CHALLENGE);
    line.nodes[A].transacts = true;
    line.finish_with(&[(A, 0)]);
}

#[test]
fn a_successor_with_other_balances_is_refused() {
    for (ours, theirs) in [(70, 99), (100, 100), (101, 99), (70, 101)] {
        let mut line = Line::new(0);
        line.corrupt(A);
        let (fixed, state) = line.draft(&[A, I], ours, Some(theirs));
        let (state, ledger) = (line.signed_by_liars(&fixed, state), line.ledgers[0]);
        refusal(line.tell(A, I, Message::Succeed { fixed, state, ledger }));
        line.open(10);
    }
}

#[test]
fn when_both_withdraw_at_once_the_leader_goes_first() {
    let mut line = Line::new(0);
    let [first, second] = [A, I].map(|node| line.withdraw(node, line.ledgers[0], 30).unwrap());
    line.rest();
    line.assert_all(first.channel_id, Open);
    assert_mentions(&line.failure(I, second), "under way");
    line.finish_with(&[(A, 0), (I, 0)]);
}

#[test]
fn a_withdrawal_frees_none_of_the_hubs_limit() {
    let mut line = Line::new(0);
    line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.rest();
    let params = GetTerms::new().peer(line.address(A));
    let terms: Terms = line.call(I, Request::GetTerms(params)).unwrap();
    assert_eq!(terms.assets[0].available, 900.into());
}

#[test]
fn a_peer_that_leaves_us_its_transaction_loses_the_ledger() {
    let mut line = Line::new(0);
    line.nodes[A].transacts = false;
    let next = line.withdraw(A, line.ledgers[0], 1).unwrap().channel_id;
    line.wait_for(I, next, Complete);
    assert_eq!(line.gain(I, Address::ZERO), 0);
}

#[test]
fn a_successor_that_is_given_up_and_still_binds_us_is_kept_and_counted() {
    let mut line =
        Line::with(0, |world| world.nodes[I].config.retention = Some(Duration::from_secs(1)));
    line.corrupt(A);
    line.hold(|mail| mail.from == A && is_handover(mail));
    let (old, next) = (line.ledgers[0], line.withdraw(A, line.ledgers[0], 1).unwrap().channel_id);
    line.settle();
    line.tell(A, I, Message::Abort { channel: next, reason: "a lie".into(), released: false });
    line.run_for(TIMEOUT / 2);
    assert_eq!(line.status(I, next), Some(Closing));
    line.deliver(|mail| mail.message.channel() == old);
    line.wait_for(I, old, Complete);
    let params = GetTerms::new().peer(line.address(A));
    assert_eq!(
        line.call::<Terms>(I, Request::GetTerms(params)).unwrap().assets[0].available,
        900.into()
    );
    line.vanish(A);
    line.rest();
    assert_eq!(line.gain(I, Address::ZERO), 0);
}

#[test]
fn a_withdrawer_that_falls_silent_loses_the_ledger() {
    let mut line = Line::new(0);
    line.hold(|mail| mail.from == I && !is_paused(mail));
    let next = line.withdraw(A, line.ledgers[0], 30).unwrap().channel_id;
    line.settle();
    line.vanish(A);
    line.rest();
    assert_eq!(
        [line.status(I, line.ledgers[0]), line.status(I, next)],
        [Some(Complete), Some(Failed)]
    );
    assert_eq!(line.gain(I, Address::ZERO), 0);
}

//! A withdrawal's successor: which signatures count for it, and what the old ledger paid out.

use nitro_protocols::{Outcome, Recovery, Signed, VariablePart};

use crate::line::*;

/// I's signature on turn 0 of A's successor, as that stands while A's channel is still closing.
fn provisional(line: &Line, channel: ChannelId) -> Message {
    let shares = [A, I].map(|node| (line.address(node), DEPOSIT.into()));
    let state = VariablePart::new(Outcome::ledger(Address::ZERO, [], shares), 0, false);
    let signatures = vec![(1, line.nodes[I].signer.sign(state.hash(channel)))];
    Message::Signatures { channel, state: Signed::new(state, signatures) }
}

/// A has asked for 30, and the payment channel's removal is held.
fn draining() -> (Line, ChannelId) {
    let mut line = Line::new(0);
    line.open_and_pay(9);
    line.hold(is_ledger_update);
    let params = WithdrawFromLedger::new(line.ledgers[0]).amount(30).drain(true);
    let next = line.call::<Started>(A, Request::Withdraw(params)).unwrap().channel_id;
    line.settle();
    (line, next)
}

#[test]
fn a_signature_on_the_provisional_shares_does_not_count_for_the_real_ones() {
    let (mut line, next) = draining();
    let early = provisional(&line, next);
    line.tell(I, A, early);
    line.release_held();
    line.hold(move |mail| mail.from == I && mail.message.channel() == next);
    line.run_for(TIMEOUT / 2);
    assert_eq!(line.status(A, line.ledgers[0]), Some(Open));
    line.vanish(I);
    line.finish_with(&[(A, -9)]);
}

#[test]
fn nor_does_it_count_once_a_restored_withdrawer_has_learnt_the_real_shares() {
    let (mut line, next) = draining();
    let backup = line.back_up(A);
    line.release_held();
    line.hold(move |mail| mail.from == I && mail.message.channel() == next);
    line.settle();
    line.restore(&backup);
    line.drop_held();
    line.hold(|mail| mail.from == I);
    line.restart(A);
    let early = provisional(&line, next);
    line.tell(I, A, early);
    line.release_held();
    line.hold(move |mail| {
        mail.from == I && mail.message.channel() == next && (is_turn(mail, 1) || is_turn(mail, 2))
    });
    line.wait_for(A, line.ledgers[0], Complete);
    line.vanish(I);
    line.drop_held();
    line.force(A, next).unwrap();
    line.finish_with(&[(A, -9)]);
}

#[test]
fn withdrawn_is_the_whole_balance_if_the_peer_had_the_ledger_paid_out_instead() {
    for (sees_calls, is_restored) in [(true, false), (false, false), (true, true)] {
        let mut line = Line::new(0);
        let old = line.ledgers[0];
        line.nodes[A].sees_calls = sees_calls;
        line.turn_cheat(I);
        line.hold(|mail| mail.to == I && is_turn(mail, 2));
        line.hold(|mail| matches!(mail.message, Message::Recovery(Recovery::Ask { .. })));
        line.withdraw(A, old, 30).unwrap();
        line.settle();
        let backup = line.back_up(A);
        line.crash(A);
        line.challenge(I, old, 1).unwrap();
        line.vanish(I);
        line.run_for(CHALLENGE + 2 * SECOND);
        let (_, from) = line.channel(old).recorded(&line.chain.status(old)).unwrap();
        let payout = nitro_protocols::adjudicator::Call::TransferAll { channel: old, from };
        line.transact(I, &payout).unwrap();
        line.run_for(5 * SECOND);
        if is_restored {
            line.restore(&backup);
        }
        line.start(A);
        line.wait_for(A, old, Complete);
        assert_eq!(line.gain(A, Address::ZERO), 0);
        assert_eq!(line.nodes[A].ledgers[&old].withdrawn, Some(DEPOSIT.into()));
    }
}

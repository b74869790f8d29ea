//! A ledger's last steps on chain, where a peer's own calls could hide or block our share.

use nitro_protocols::adjudicator::{Call, SignedPart};

use crate::line::*;

/// A has paid I 7, and both have signed the ledger's final state, which nobody has submitted.
fn about_to_pay_out() -> (Line, ChannelId) {
    let mut line = Line::new(0);
    let (id, ledger) = (line.open_and_pay(7), line.ledgers[0]);
    line.close_and_rest(A, id);
    line.turn_cheat(A);
    line.close(A, ledger).unwrap();
    line.settle();
    (line, ledger)
}

fn pay_out(line: &mut Line, liar: NodeId, ledger: ChannelId, turn: u64) {
    line.corrupt(liar);
    let fixed = line.channel(ledger).fixed.clone();
    let signed = line.signed_by_liars(&fixed, line.state(ledger, turn));
    let signatures = signed.signatures.into_iter().map(|(_, signature)| signature).collect();
    let candidate = SignedPart { state: signed.state, signatures };
    line.transact(liar, &Call::ConcludeAndTransferAll { fixed, candidate }).unwrap();
}

#[test]
fn a_challenge_is_answered_with_a_call_that_the_peer_cannot_make_revert() {
    let (mut line, ledger) = about_to_pay_out();
    line.challenge(A, ledger, 1).unwrap();
    line.vanish(A);
    line.finish_with(&[(I, 7)]);
    let ours = line.chain.transactions().filter(|sent| sent.sender == line.address(I));
    let calls: Vec<_> = ours.map(|sent| sent.call.name()).collect();
    assert_eq!(calls, ["deposit", "conclude", "transfer"]);
}

#[test]
fn a_challenge_after_the_payout_does_not_change_the_balance_reported() {
    let (mut line, ledger) = about_to_pay_out();
    line.crash(I);
    pay_out(&mut line, A, ledger, 4);
    line.challenge(A, ledger, 1).unwrap();
    line.start(I);
    line.wait_for(I, ledger, Complete);
    assert_eq!(line.nodes[I].ledgers[&ledger].my_balance, (DEPOSIT + 7).into());
}

#[test]
fn a_withdrawal_that_we_were_not_shown_is_not_taken_for_ours() {
    let mut line = Line::new(0);
    let ledger = line.ledgers[0];
    line.nodes[I].sees_calls = false;
    line.crash(I);
    line.force(A, ledger).unwrap();
    line.wait_for(A, ledger, Complete);
    line.start(I);
    line.wait_for(I, ledger, Complete);
    assert_eq!([A, I].map(|node| line.gain(node, Address::ZERO)), [0, 0]);
    let view = &line.nodes[I].ledgers[&ledger];
    assert_eq!((view.my_balance, view.their_balance), (DEPOSIT.into(), DEPOSIT.into()));
}

#[test]
fn a_deposit_that_lands_after_an_empty_payout_is_taken_back() {
    let mut line = Line::bare(0, |_| {});
    line.nodes[A].transacts = false;
    let started = line.propose_ledger(A, I, 10, 20);
    let ledger = started.channel_id;
    line.settle();
    let stuck = line.wants(A).next().unwrap().clone();
    line.cancel(A, started).unwrap();
    line.settle();
    pay_out(&mut line, I, ledger, 2);
    line.wait_for(A, ledger, Failed);

    let depositor = line.address(A);
    line.chain.execute(depositor, &stuck).unwrap();
    line.nodes[A].transacts = true;
    assert_eq!(line.gain(A, Address::ZERO), -10);
    line.run_until("the deposit to come back", |world| world.gain(A, Address::ZERO) == 0);
}

#[test]
fn a_challenge_without_its_log_is_not_taken_for_the_close_that_we_signed() {
    let mut line = Line::new(0);
    let (id, ledger) = (line.open_and_pay(7), line.ledgers[0]);
    line.close_and_rest(A, id);
    line.vanish(A);
    line.nodes[I].sees_calls = false;
    line.close(I, ledger).unwrap();
    line.challenge(A, ledger, 1).unwrap();
    line.poll(I);
    line.settle();
    assert_eq!(line.status(I, ledger), Some(Disputed));
    line.finish_with(&[(I, 7)]);
}

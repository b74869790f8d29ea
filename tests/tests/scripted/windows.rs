//! Rule 20: claiming in a window that a liar has begun, and going by its total.

use crate::{
    cash_out_liars::{hub_among_liars, removal},
    hub::{countersigns, leave_the_hub_alone},
    line::*,
};

#[test]
fn a_payee_raises_a_window_that_begins_too_low() {
    for (shown, downtime) in [(None, 0), (Some(3), 0), (Some(3), CHALLENGE / 2)] {
        let mut line = Line::new(1);
        let id = line.open_and_pay(7);
        line.turn_cheat(A);
        line.crash_for(B, downtime);
        let voucher = shown.map(|total| line.voucher(A, id, total));
        line.claim(A, id, voucher).unwrap();
        line.wait_for(B, id, Complete);
        assert_eq!((line.chain.window(id).total, line.calls(B)), (7.into(), vec!["claim"]));
        assert_eq!(line.balances(B, line.ledgers[1]), [107, 93]);
        line.finish_with(&[(I, 0), (B, 7)]);
    }
}

#[test]
fn a_hub_claims_without_the_payee_from_the_moment_that_it_accepts() {
    for (has_paid, downtime) in [(false, 0), (true, 0), (true, CHALLENGE / 2)] {
        let (mut line, id) = hub_among_liars();
        line.tell(B, I, line.offer(id, 7));
        assert!(!has_paid || countersigns(&mut line, 1, removal(id, 7)));
        line.crash_for(I, downtime);
        let low = line.voucher(A, id, 1);
        line.claim(A, id, Some(low)).unwrap();
        line.run_for(downtime + 5 * SECOND);
        assert_eq!((line.chain.window(id).total, line.calls(I)), (7.into(), vec!["claim"]));
        leave_the_hub_alone(&mut line);
        assert_eq!(line.paid(I, id), 7.into());
    }
}

#[test]
fn a_claim_that_is_reorganised_away_is_sent_again() {
    let mut line = Line::with(1, |world| world.confirmations = 3);
    let id = line.open_and_pay(7);
    line.vanish(A);
    line.claim(A, id, None).unwrap();
    line.mine(3);
    line.run_until("the claim", |world| world.chain.window(id).total == 7.into());
    line.settle();
    line.reorganise(2, false);
    assert_eq!(line.chain.window(id).total, Amount::ZERO);
    line.finish_with(&[(I, 0), (B, 7)]);
}

#[test]
fn no_removal_is_signed_at_the_total_of_a_window_that_is_still_open() {
    let (mut line, id) = hub_among_liars();
    let [low, whole] = [3, 50].map(|total| Some(line.voucher(A, id, total)));
    line.claim(A, id, low).unwrap();
    line.run_for(CHALLENGE - 5 * SECOND);
    assert!(!countersigns(&mut line, 0, removal(id, 3)));
    line.claim(B, id, whole).unwrap();
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, id), 50.into());
}

#[test]
fn nor_before_its_end_is_confirmed() {
    let (mut line, id) = hub_among_liars();
    line.confirmations = 10;
    line.crash(I);
    line.drop_held();
    line.hold(|mail| !matches!(mail.message, Message::Recovery(_)) && mail.to == I);
    line.restart(I);
    let low = line.voucher(A, id, 3);
    line.claim(A, id, Some(low)).unwrap();
    line.run_for(CHALLENGE + 3 * SECOND);
    line.poll(I);
    assert!(line.chain.window(id).has_ended(line.chain.time()));
    assert!(!countersigns(&mut line, 0, removal(id, 3)));
    line.run_for(GRACE + 10 * SECOND);
    assert_eq!(line.balances(I, line.ledgers[0]), [103, 97]);
    leave_the_hub_alone(&mut line);
}

#[test]
fn after_a_window_a_hub_takes_no_less_and_pays_no_more_than_its_total() {
    for (hop, paid, signs) in [(0, 6, false), (0, 7, true), (1, 8, false), (1, 7, true)] {
        let (mut line, id) = hub_among_liars();
        let voucher = line.voucher(A, id, 7);
        line.claim(B, id, Some(voucher)).unwrap();
        line.run_for(CHALLENGE + GRACE);
        assert_eq!(countersigns(&mut line, hop, removal(id, paid)), signs);
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn no_other_state_finalises_than_the_one_that_the_window_has_settled() {
    let (mut line, id) = hub_among_liars();
    let voucher = line.voucher(A, id, 7);
    assert!(line.challenge(A, id, 1).is_err() && line.redeem(B, voucher).is_err());
    line.claim(B, id, Some(voucher)).unwrap();
    let [low, settled] = [3, 7].map(|total| line.settlement(id, Amount::from(total)));
    assert!(line.challenge_with(A, id, settled.clone()).is_err());
    line.run_for(CHALLENGE + SECOND);
    assert!(line.challenge_with(A, id, low).is_err());
    line.challenge_with(A, id, settled).unwrap();
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, id), 7.into());
}

#[test]
fn a_window_on_a_channel_that_has_closed_changes_nothing() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(7);
    line.close_and_rest(A, id);
    line.claim(A, id, None).unwrap();
    line.run_for(2 * CHALLENGE);
    line.assert_completed_once(id, 7, 43);
    assert_eq!([line.calls(I), line.calls(B)], [[""; 0]; 2]);
    line.finish_with(&[(I, 0), (B, 7)]);
}

#[test]
fn a_disputed_channel_takes_no_voucher() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(7);
    line.turn_cheat(A);
    line.claim(A, id, None).unwrap();
    line.wait_for(B, id, Disputed);
    assert_mentions(&refusal(line.tell(A, B, Message::Voucher(line.voucher(A, id, 9)))), "dispute");
    line.finish_with(&[(I, 0), (B, 7)]);
}

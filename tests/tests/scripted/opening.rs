//! Opening a payment channel, and the ways in which that is refused.

use crate::line::*;

#[test]
fn a_hub_that_cannot_cover_the_amount_says_so() {
    let mut line = Line::bare(1, |_| {});
    line.propose_ledger(A, I, 100, 0);
    let thin = line.propose_ledger(I, B, 10, 0).channel_id;
    line.rest();
    let started = line.propose(50);
    assert_mentions(&line.failure(A, started), "50");
    assert!(line.nodes.iter().flat_map(|node| node.ledgers.values()).all(|l| l.locked.is_zero()));
    line.open(10);
    assert_eq!(line.nodes[B].ledgers[&thin].locked, 10.into());
    line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
}

#[test]
fn of_two_opens_that_race_for_one_capacity_one_fails() {
    let mut line = Line::bare(1, |_| {});
    line.propose_ledger(A, I, 200, 0);
    line.propose_ledger(B, I, 0, 100);
    line.rest();
    let [first, second] = [(); 2].map(|()| line.propose_along(&[A, I, B], 60).unwrap());
    line.rest();
    line.assert_all(first.channel_id, Open);
    assert_mentions(&line.failure(A, second), "60");
    line.open(40);
    line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
}

#[test]
fn the_payers_own_reservation_counts_against_its_next_open() {
    let mut line = Line::new(1);
    line.propose_along(&[A, I, B], 60).unwrap();
    assert_eq!(line.propose_along(&[A, I, B], 60).unwrap_err().kind, ErrorKind::InsufficientFunds);
}

#[test]
fn a_bad_path_is_refused_and_the_hub_keeps_serving() {
    let mut line = Line::new(2);
    let stranger = line.add();
    let unknown = line.propose_along(&[0, 1, stranger], 10).unwrap();
    line.settle();
    assert_mentions(&line.failure(A, unknown), "ledger");
    assert_eq!(line.propose_along(&[0, 2, 1, 3], 10).unwrap_err().kind, ErrorKind::NoLedger);
    for repeated in [&[0, 1, 1, 3][..], &[0, 1, 2, 1, 3], &[0, 1, 0]] {
        assert_eq!(line.propose_along(repeated, 10).unwrap_err().kind, ErrorKind::InvalidParams);
    }
    line.assert_untouched();
    line.open(100);
}

#[test]
fn an_outsider_cannot_reject_or_close() {
    let mut line = Line::new(1);
    let outsider = line.add();
    line.hold(|mail| mail.to == B);
    let started = line.propose(50);
    let channel = started.channel_id;
    for (victim, released) in [(A, true), (A, false), (I, true), (I, false)] {
        line.tell(outsider, victim, Message::Abort { channel, reason: "no".into(), released });
    }
    assert_eq!(line.objective(A, started).status, ObjectiveStatus::Running);
    line.release_held();
    line.run_for(SECOND);
    line.tell(outsider, A, Message::CloseRequest { channel });
    line.tell(outsider, A, Message::CloseRequest { channel: line.ledgers[0] });
    line.assert_all(channel, Open);
    assert_eq!(line.status(A, line.ledgers[0]), Some(Open));
}

#[test]
fn neighbours_that_open_ledgers_at_once_get_two_and_use_both() {
    let mut line = Line::bare(0, |_| {});
    line.propose_ledger(0, 1, 30, 30);
    line.propose_ledger(1, 0, 30, 30);
    line.rest();
    let [first, second] = [(); 2].map(|()| line.open(30));
    let ledgers = |id| line.nodes[0].payments[&id].ledger_ids.clone();
    assert_ne!(ledgers(first), ledgers(second));
    line.pay(0, first, 4).unwrap();
    line.pay(0, second, 5).unwrap();
    line.finish_with(&[(0, -9), (1, 9)]);
}

#[test]
fn no_guarantee_is_signed_without_the_whole_of_turn_0() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.from == B);
    let target = line.propose(50).channel_id;
    let ledger = line.ledgers[0];
    line.tell(
        A,
        I,
        line.update(A, ledger, vec![Change::Add { target, fee: Amount::ZERO }]).unwrap(),
    );
    assert!(!line.has_signed(I, ledger, 2));
    line.release_held();
    line.settle();
    assert!(line.has_signed(I, ledger, 2));
}

/// Every objective, one after the other.
fn story(line: &mut Line) {
    line.propose_ledger(A, I, 50, 50);
    line.propose_ledger(B, I, 50, 50);
    line.rest();
    let id = line.open_and_pay(3);
    line.close_and_rest(B, id);
    line.finish_with(&[(A, -3), (I, 0), (B, 3)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn any_message_may_be_lost_also_the_last() {
    let mut whole = Line::bare(1, |_| {});
    story(&mut whole);
    for lost in whole.mail() {
        let mut line = Line::bare(1, |_| {});
        line.lose(lost.from, lost.number);
        story(&mut line);
        assert!(!line.is_yet_to_lose(), "{lost:?} was never sent");
    }
}

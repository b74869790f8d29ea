//! Payments with a reference, in awkward orders and from a payer who lies.

use crate::line::*;

fn amounts(line: &mut Line, reference: &str) -> Vec<Amount> {
    let list = Request::ListPayments(ListPayments::new(reference.into()));
    line.call::<Page<Payment>>(B, list).unwrap().items.iter().map(|paid| paid.amount).collect()
}

fn claim(line: &Line, id: ChannelId, total: u64, amount: u64, reference: &str) -> Message {
    let (voucher, amount) = (line.voucher(A, id, total), amount.into());
    Message::Referenced { voucher, amount, reference: reference.into() }
}

#[test]
fn a_reference_that_the_close_overtakes_still_arrives() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open(50);
        line.hold(|mail| matches!(mail.message, Message::Referenced { .. }));
        line.call::<Paid>(A, Request::Pay(Pay::new(id).amount(7).reference("order"))).unwrap();
        line.close(A, id).unwrap();
        line.wait_for(B, id, Complete);
        assert_eq!(amounts(&mut line, "order"), []);
        line.release_held();
        line.settle();
        assert_eq!(amounts(&mut line, "order"), [7.into()]);
    }
}

#[test]
fn early_references_are_all_parked() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.to == B && is_turn(mail, 1));
    let id = line.propose(50).channel_id;
    line.corrupt(A);
    let plain = Message::Voucher(line.voucher(A, id, 9));
    for message in [claim(&line, id, 2, 2, "one"), claim(&line, id, 5, 3, "two"), plain] {
        assert_eq!(line.tell(A, B, message), None);
    }
    line.release_held();
    line.settle();
    assert_eq!([amounts(&mut line, "one"), amounts(&mut line, "two")], [[2.into()], [3.into()]]);
}

#[test]
fn the_same_money_never_pays_for_two_references() {
    let mut line = Line::new(1);
    let id = line.open(50);
    line.corrupt(A);
    for (total, amount, reference) in [(10, 10, "one"), (10, 10, "one"), (10, 10, "two")] {
        let message = claim(&line, id, total, amount, reference);
        assert_eq!(line.tell(A, B, message), Some(Ok(())));
    }
    for (total, amount, reference) in [(11, 10, "two"), (9, 9, "two"), (12, 1, &"x".repeat(257))] {
        let message = claim(&line, id, total, amount, reference);
        refusal(line.tell(A, B, message));
    }
    assert_eq!((amounts(&mut line, "one"), amounts(&mut line, "two")), (vec![10.into()], vec![]));
}

#[test]
fn a_refused_reference_is_not_confirmed_after_a_restart() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let pay = Pay::new(id).amount(7).reference("order").idempotency_key("k").wait_for_payee(true);
    line.hold(|mail| is_voucher(mail) || matches!(mail.message, Message::Referenced { .. }));
    line.submit(A, Request::Pay(pay.clone()));
    line.settle();
    let voucher = line.voucher(A, id, 7);
    let charge = Charge::new(id, "first".into(), 7.into())
        .voucher(SignedTotal::new(voucher.total, voucher.signature));
    line.call::<Credit>(B, Request::charge(charge)).unwrap();
    line.release_held();
    line.settle();

    line.restart(A);
    let error = line.call::<Paid>(A, Request::Pay(pay)).unwrap_err();
    assert!(error.message.contains("the payee refused it"), "{error}");
    assert_eq!(amounts(&mut line, "order"), []);
}

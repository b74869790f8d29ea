//! Idempotency keys, charges and references last for a time, however many others follow.

use crate::{credit::charge_of, line::*};

fn with_quota(keys: u64) -> Line {
    Line::with(1, |world| {
        world.nodes.iter_mut().for_each(|node| node.config.retained_idempotency_keys = keys);
    })
}

fn keyed_pay(channel: ChannelId, amount: u64, key: &str) -> Request {
    Request::Pay(Pay::new(channel).amount(amount).idempotency_key(key))
}

#[test]
fn a_flood_of_keys_is_refused_and_pushes_no_key_out() {
    let mut line = with_quota(2);
    let id = line.open(50);
    let paid = ["one", "two", "three"].map(|key| line.call::<Paid>(A, keyed_pay(id, 1, key)));
    assert_eq!(paid.map(|paid| paid.err().map(|e| e.kind)), [None, None, Some(ErrorKind::Busy)]);
    line.restart(A);
    assert_eq!(line.call::<Paid>(A, keyed_pay(id, 1, "one")).unwrap().paid, 1.into());
    assert_eq!(line.call::<Paid>(A, keyed_pay(id, 1, "four")).unwrap_err().kind, ErrorKind::Busy);
    line.finish_with(&[(B, 2)]);
}

#[test]
fn a_charge_can_be_refunded_and_not_replayed_however_many_follow() {
    let mut line = with_quota(2);
    let id = line.open(50);
    let first = line.buy(id, 9);
    (0..5).for_each(|_| drop(line.buy(id, 1)));
    line.restart(B);
    assert_eq!(line.charge(charge_of(&first)).unwrap_err().kind, ErrorKind::AlreadyCharged);
    assert_eq!(line.refund(B, &first).unwrap().credit, 9.into());
}

#[test]
fn a_references_subscription_resumes_after_any_payment_without_a_repeat() {
    let mut line = Line::with(1, |world| world.nodes[B].config.retained_events = 4);
    let id = line.open(50);
    for amount in 1..=3 {
        line.call::<Paid>(A, Request::Pay(Pay::new(id).amount(amount).reference("order"))).unwrap();
        line.settle();
    }
    let read = |params: Subscribe| {
        let events =
            line.nodes[B].core().backlog(&params.reference("order")).unwrap().unwrap().events;
        let amount = |event: &Event| match &event.data {
            EventData::Payment(payment) => payment.amount.to_u64().unwrap(),
            other => panic!("{other:?}"),
        };
        events.iter().map(|event| (event.seq, amount(event))).collect::<Vec<_>>()
    };
    let all = read(Subscribe::new());
    assert_eq!(all.iter().map(|(_, amount)| *amount).collect::<Vec<_>>(), [1, 2, 3]);
    for (place, (seq, _)) in all.iter().enumerate() {
        assert_eq!(read(Subscribe::new().after(*seq)), all[place + 1..]);
    }
    assert_eq!(read(Subscribe::new().after(0_u64)), all);
}

#[test]
fn automatic_keys_need_little_quota_and_one_that_is_too_old_is_never_run_again() {
    let mut line = with_quota(2);
    let id = line.open(50);
    let mut pay = |number: u64| {
        let paid = line.call::<Paid>(A, keyed_pay(id, 1, &format!("auto:client:{number}")));
        line.restart(A);
        paid.map(|paid| paid.paid.to_u64().unwrap()).map_err(|error| error.kind)
    };
    assert_eq!([0, 2, 1, 2, 0].map(&mut pay), [1, 2, 3, 2, 1].map(Ok));
    assert_eq!([16_384, 0, 1].map(&mut pay), [Ok(4), Err(ErrorKind::KeyForgotten), Ok(3)]);
    line.finish_with(&[(B, 4)]);
}

#[test]
fn one_tokens_flood_leaves_other_callers_their_quota() {
    let (mut line, hash) = (with_quota(2), nitro_protocols::Hash([7; 32]));
    let id = line.open(50);
    let params = CreateToken::new("flood".into(), vec![Scope::Pay]);
    line.call::<Box<AccessToken>>(A, Request::CreateToken { params, hash }).unwrap();
    let flood = ["a", "b", "c"].map(|key| Request::By(hash, keyed_pay(id, 1, key).into()));
    assert_eq!(flood.map(|pay| line.call::<Paid>(A, pay).is_ok()), [true, true, false]);
    line.call::<Paid>(A, keyed_pay(id, 1, "c")).unwrap();
}

#[test]
fn a_flood_of_references_waits_and_pushes_none_out() {
    let mut line = with_quota(2);
    let id = line.open(50);
    for reference in ["one", "two", "three"] {
        line.call::<Paid>(A, Request::Pay(Pay::new(id).amount(1).reference(reference))).unwrap();
        line.run_for(SECOND);
    }
    let found = |line: &mut Line, reference: &str| {
        let list = Request::ListPayments(ListPayments::new(reference.into()));
        line.call::<Page<Payment>>(B, list).unwrap().items.len()
    };
    assert_eq!(["one", "two", "three"].map(|it| found(&mut line, it)), [1, 1, 0]);
    line.nodes[B].config.retained_idempotency_keys = 3;
    line.restart(B);
    line.rest();
    assert_eq!(found(&mut line, "three"), 1);
}

#[test]
fn sessions_cannot_grow_past_their_callers_quota() {
    let mut line = with_quota(2);
    let id = line.open(50);
    let paid = ["auto:a:0", "auto:b:0", "auto:a:15", "auto:a:16"]
        .map(|key| line.call::<Paid>(A, keyed_pay(id, 1, key)).err().map(|error| error.kind));
    assert_eq!(paid, [None, None, None, Some(ErrorKind::Busy)]);
}

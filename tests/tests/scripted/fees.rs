//! What hubs charge for a payment channel. Here A pays through I, which takes 3, and J, which takes
//! 1 and 2% of the channel.

use crate::line::*;

const J: NodeId = 2;
const PAYEE: NodeId = 3;

fn charging(parity: usize) -> Line {
    let line = Line::bare(2, |world| {
        world.nodes[I].config.channel_fee.insert(Address::ZERO, 3.into());
        world.nodes[J].config.channel_fee.insert(Address::ZERO, 1.into());
        world.nodes[J].config.channel_fee_ppm = 20_000;
    });
    line.funded(Address::ZERO, parity)
}

fn quote(line: &mut Line, amount: u64) -> Result<Quote, Error> {
    let params = QuoteChannel::new(line.address(line.payee()), amount.into());
    line.await_call(A, Request::Quote(params))
}

fn open_for(line: &mut Line, amount: u64, max_fee: u64) -> Started {
    let params = line.channel_along(&line.path, amount).max_fee(max_fee);
    let started = line.call(A, Request::CreatePaymentChannel(params)).unwrap();
    line.settle();
    started
}

#[test]
fn each_hub_ends_with_its_quoted_fee() {
    for parity in [0, 1] {
        let mut line = charging(parity);
        let quote = quote(&mut line, 50).unwrap();
        assert_eq!((quote.fee, quote.fees), (5.into(), vec![3.into(), 2.into()]));
        assert_eq!(quote.intermediaries, [line.address(I), line.address(J)]);
        let id = open_for(&mut line, 50, 20).channel_id;
        line.pay(A, id, 7).unwrap();
        line.close_and_rest(A, id);
        let fees = [A, I, J, PAYEE].map(|node| line.nodes[node].payments[&id].fee);
        assert_eq!(fees, [5, 3, 2, 0].map(Amount::from));
        line.restart(I);
        assert_eq!(
            [A, I, J].map(|node| line.position(node).channel_fees),
            [0, 3, 2].map(Amount::from)
        );
        line.finish_with(&[(A, -12), (I, 3), (J, 2), (PAYEE, 7)]);
    }
}

#[test]
fn a_fee_above_the_limit_costs_nothing() {
    for max_fee in [0, 2, 4] {
        let mut line = charging(0);
        let started = open_for(&mut line, 50, max_fee);
        line.rest();
        assert_mentions(&line.failure(A, started), "the hubs charge 5");
        line.assert_untouched();
    }
    let mut line = charging(0);
    // By default the limit is 1%.
    let params = CreatePaymentChannel::new(line.address(PAYEE), 40.into());
    let error = line.await_call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap_err();
    assert_eq!(
        (error.kind, &error.data["fee"], &error.data["maxFee"]),
        (ErrorKind::PriceTooHigh, &"5".into(), &"0".into())
    );
    line.assert_untouched();
}

#[test]
fn a_fee_raised_after_the_quote_costs_nothing() {
    let mut line = charging(0);
    line.hold(|mail| mail.message.is_proposal());
    let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(30);
    let call = line.submit(A, Request::CreatePaymentChannel(params));
    line.run_until("the proposal", |world| !world.held().is_empty());
    let dearer = SetTerms::new(line.address(I)).channel_fee(2);
    line.call::<Terms>(J, Request::SetTerms(dearer)).unwrap();
    line.release_held();
    line.rest();
    let error = line.answer_to(call).unwrap().clone().unwrap_err();
    assert_mentions(&error.message, "the hubs charge 6");
    line.assert_untouched();
}

#[test]
fn a_price_above_what_was_allowed_is_never_signed() {
    let mut line = charging(0);
    line.corrupt(I);
    line.hold(|mail| mail.from == I && matches!(mail.message, Message::Priced { .. }));
    let started = open_for(&mut line, 50, 5);
    let Message::Priced { channel, state, .. } = line.drop_held().remove(0).message else {
        panic!()
    };
    line.tell(I, A, Message::Priced { channel, state, fee: 6.into() });
    line.rest();
    assert_mentions(
        &line.failure(A, started),
        "the hubs charge 6 wei, more than the payer's maxFee",
    );
    assert_eq!(line.balances(A, line.ledgers[0]), [100, 100]);
}

#[test]
fn the_fees_come_back_when_the_channel_is_unwound() {
    for parity in [0, 1] {
        let mut line = charging(parity);
        line.hold(|mail| is_turn(mail, 1));
        let started = open_for(&mut line, 50, 5);
        assert_eq!(line.balances(A, line.ledgers[0]), [45, 105]);
        line.cancel(PAYEE, started).unwrap();
        line.settle();
        line.release_held();
        line.rest();
        line.assert_all(started.channel_id, Failed);
        line.assert_untouched();
        assert_eq!(line.position(I).channel_fees, Amount::ZERO);
    }
}

#[test]
fn a_hub_pays_only_once_it_is_paid_and_the_next_ledger_goes_on_meanwhile() {
    for parity in [0, 1] {
        let mut line = charging(parity);
        let first = line.ledgers[0];
        line.hold(move |mail| {
            is_ledger_update(mail)
                && matches!(mail.message, Message::Update(_))
                && mail.message.channel() == first
        });
        let stalled = open_for(&mut line, 50, 5).channel_id;
        assert_eq!(line.locked(I, 1), Amount::ZERO);
        let other = line.propose_along(&[J, I], 10).unwrap().channel_id;
        line.settle();
        assert_eq!((line.status(I, other), line.status(I, stalled)), (Some(Open), Some(Proposed)));
        line.release_held();
        line.finish_with(&[(A, -5), (I, 3), (J, 2), (PAYEE, 0)]);
    }
}

#[test]
fn a_hub_refunds_only_once_it_is_refunded() {
    let mut line = charging(0);
    line.hold(|mail| is_turn(mail, 1));
    let started = open_for(&mut line, 50, 5);
    line.vanish(J);
    line.cancel(A, started).unwrap();
    line.settle();
    let refund = Change::Unwind { target: started.channel_id, fee: 5.into() };
    let update = line.update(A, line.ledgers[0], vec![refund]).unwrap();
    line.corrupt(A);
    assert_eq!(line.tell(A, I, update), None);
    assert_eq!(line.locked(I, 0), 50.into());
    line.finish_with(&[(I, 3)]);
}

#[test]
fn a_fee_that_may_be_refunded_is_not_spent() {
    let mut line = charging(0);
    let id = open_for(&mut line, 50, 5).channel_id;
    assert_eq!(line.balances(I, line.ledgers[0]), [105, 45]);
    let error = line.propose_along(&[I, A], 101).unwrap_err();
    assert_eq!(error.data["available"], "100");
    line.close_and_rest(A, id);
    line.propose_along(&[I, A], 105).unwrap();
    line.finish();
}

#[test]
fn the_payer_needs_room_for_every_fee() {
    for (amount, opens) in [(94, true), (95, false), (98, false)] {
        let mut line = charging(0);
        let started = open_for(&mut line, amount, 20);
        line.rest();
        if opens {
            line.assert_all(started.channel_id, Open);
        } else {
            assert_mentions(&line.failure(A, started), "insufficient capacity");
            line.assert_untouched();
        }
    }
}

#[test]
fn the_cheapest_route_wins_even_if_it_is_longer() {
    let mut line = charging(0);
    let direct = |line: &mut Line, fee: u64| {
        let terms = SetTerms::new(line.address(A)).channel_fee(fee);
        line.call::<Terms>(J, Request::SetTerms(terms)).unwrap();
        quote(line, 50).unwrap()
    };
    line.introduce(A, J);
    line.restart(A);
    line.propose_ledger(A, J, DEPOSIT, DEPOSIT);
    line.rest();
    assert_eq!(direct(&mut line, 3).intermediaries, [line.address(J)]);
    assert_eq!(direct(&mut line, 9).fees, [3, 2].map(Amount::from));
    let named =
        QuoteChannel::new(line.address(PAYEE), 50.into()).intermediaries(vec![line.address(J)]);
    assert_eq!(line.await_call::<Quote>(A, Request::Quote(named)).unwrap().fee, 10.into());

    let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(20);
    line.await_call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap();
    line.finish_with(&[(A, -5), (I, 3), (J, 2)]);
}

#[test]
fn a_named_path_of_any_length_is_quoted() {
    let mut line = Line::with(6, |world| {
        for (node, fee) in world.nodes.iter_mut().zip(0..) {
            node.config.channel_fee.insert(Address::ZERO, Amount::from(fee));
        }
    });
    let hubs: Vec<_> = (1..7).map(|node| line.address(node)).collect();
    let params = QuoteChannel::new(line.address(7), 10.into()).intermediaries(hubs);
    let quote: Quote = line.await_call(A, Request::Quote(params)).unwrap();
    assert_eq!(quote.fees, [1, 2, 3, 4, 5, 6].map(Amount::from));
    let direct = QuoteChannel::new(line.address(I), 10.into());
    assert_eq!(line.call::<Quote>(A, Request::Quote(direct)).unwrap().fee, Amount::ZERO);
}

#[test]
fn a_channel_that_has_long_been_open_is_not_refunded() {
    let mut line = charging(0);
    let channel = open_for(&mut line, 50, 5).channel_id;
    line.run_for(2 * TIMEOUT);
    line.corrupt(PAYEE);
    line.tell(PAYEE, J, Message::Abort { channel, reason: "a lie".into(), released: true });
    line.finish_with(&[(A, -5), (I, 3), (J, 2)]);
}

#[test]
fn the_limit_holds_for_all_attempts_together() {
    for (max_fee, attempts) in [(14, 1), (15, 2)] {
        let mut line = charging(0);
        line.introduce(A, J);
        line.restart(A);
        line.propose_ledger(A, J, DEPOSIT, DEPOSIT);
        line.rest();
        let dearer = SetTerms::new(line.address(A)).channel_fee(9);
        line.call::<Terms>(J, Request::SetTerms(dearer)).unwrap();
        // The route through I costs 5 and stalls once that is paid. The other costs 10.
        line.hold(|mail| mail.from == I && is_turn(mail, 1));
        let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(max_fee);
        line.await_call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap();
        assert_eq!(line.nodes[A].payments.len(), attempts);
        line.finish();
    }
}

#[test]
fn the_limit_holds_for_the_attempts_on_both_sides_of_a_restart() {
    let mut line = charging(0);
    line.introduce(A, J);
    line.restart(A);
    line.propose_ledger(A, J, DEPOSIT, DEPOSIT);
    line.rest();
    let dearer = SetTerms::new(line.address(A)).channel_fee(9);
    line.call::<Terms>(J, Request::SetTerms(dearer)).unwrap();
    // Both routes stall once they are paid, one with 5 and one with 10.
    line.hold(|mail| mail.to == A && (is_turn(mail, 1) || is_abort(mail) || is_cash_out(mail)));
    let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(15);
    let call = line.submit(A, Request::CreatePaymentChannel(params.idempotency_key("once")));
    line.run_until("the second attempt", |world| world.nodes[A].payments.len() == 2);
    line.restart(A);
    line.run_until("the answer", |world| world.answer_to(call).is_some());
    let started: Started = line.answer_to(call).unwrap().clone().unwrap().try_into().unwrap();
    assert_eq!(line.nodes[A].payments.len(), 2);
    assert_eq!(line.call(A, Request::FeesAtStake(started.channel_id)), Ok(Amount::from(15)));
    line.finish();
}

#[test]
fn a_fee_that_is_signed_and_not_countersigned_is_at_stake() {
    let mut line = charging(0);
    line.hold(|mail| mail.to == A && is_ledger_update(mail));
    let channel = open_for(&mut line, 50, 20).channel_id;
    line.corrupt(I);
    line.tell(I, A, Message::Abort { channel, reason: "a lie".into(), released: true });
    assert_eq!(line.nodes[A].payments[&channel].fee, Amount::ZERO);
    assert_eq!(line.call(A, Request::FeesAtStake(channel)), Ok(Amount::from(5)));
}

#[test]
fn a_dearer_route_is_found_if_the_payer_has_no_room_for_the_cheapest() {
    // Through I and J it costs 5, but that ledger has room for 4. Through K, L and J it costs 6.
    let (k, l) = (4, 5);
    let mut line = Line::bare(2, |world| {
        (0..2).for_each(|_| _ = world.add());
        for (node, fee) in [(I, 3), (J, 2), (k, 2), (l, 2)] {
            world.nodes[node].config.channel_fee.insert(Address::ZERO, fee.into());
        }
        [(A, k), (k, l), (l, J)].into_iter().for_each(|(from, to)| world.introduce(from, to));
    });
    for (from, to, funds) in
        [(A, I, 54), (I, J, 99), (J, PAYEE, 99), (A, k, 99), (k, l, 99), (l, J, 99)]
    {
        line.propose_ledger(from, to, funds, 0);
    }
    line.rest();
    let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(6);
    let id =
        line.await_call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap().channel_id;
    assert_eq!(line.nodes[A].payments[&id].fee, 6.into());
}

#[test]
fn a_route_that_refuses_uses_none_of_the_limit() {
    let mut line = charging(0);
    line.introduce(A, J);
    line.restart(A);
    line.propose_ledger(A, J, DEPOSIT, DEPOSIT);
    line.rest();
    line.hold(|mail| mail.message.is_proposal());
    let params = CreatePaymentChannel::new(line.address(PAYEE), 50.into()).max_fee(5);
    let call = line.submit(A, Request::CreatePaymentChannel(params));
    line.run_until("the proposal", |world| !world.held().is_empty());
    let dearer = SetTerms::new(line.address(A)).channel_fee(9);
    line.call::<Terms>(J, Request::SetTerms(dearer)).unwrap();
    line.release_held();
    line.run_until("the answer", |world| world.answer_to(call).is_some());
    line.finish_with(&[(A, -5), (I, 3), (J, 2)]);
}

//! Closing a payment channel by cash-out, with its payer or without.

use nitro_engine::CallId;

use crate::line::*;

fn lines(hubs: std::ops::RangeInclusive<usize>) -> impl Iterator<Item = Line> {
    let both =
        |hubs| [0, 1].map(|parity| Line::bare(hubs, be_patient).funded(Address::ZERO, parity));
    hubs.flat_map(both)
}

#[test]
fn each_hop_pays_the_voucher_whoever_closes_and_nobody_signs_a_final_state() {
    for mut line in lines(0..=3) {
        let mut total = 0;
        for closer in line.path.clone() {
            let id = line.open_and_pay(7);
            line.close(closer, id).unwrap();
            line.settle();
            total += 7;
            line.assert_completed_once(id, 7, 43);
            assert!(line.channel(id).turn(2).is_none());
            for (left, &ledger) in line.ledgers.iter().enumerate() {
                assert_eq!(line.balances(left, ledger), [DEPOSIT - total, DEPOSIT + total]);
                assert!(!line.nodes[left].payments[&id].evicted && line.calls(left).is_empty());
            }
        }
        let (payee, total) = (line.payee(), i128::from(total));
        line.finish_with(&[(A, -total), (payee, total)]);
    }
}

#[test]
fn the_payee_is_paid_while_the_payer_is_away_and_only_the_last_hop_waits() {
    for mut line in lines(1..=3) {
        let (id, payee) = (line.open_and_pay(7), line.payee());
        line.crash(A);
        line.close(payee, id).unwrap();
        line.run_for(GRACE / 10 + SECOND);
        for hop in 1..payee {
            assert_eq!(line.status(hop + 1, id), Some(Complete));
            assert_eq!(line.balances(hop, line.ledgers[hop]), [93, 107]);
        }
        line.restart(I);
        line.run_for(ABSENCE - TIMEOUT);
        assert_eq!((line.status(I, id), line.locked(I, 0)), (Some(Closing), 50.into()));

        line.restart(A);
        line.wait_for(A, id, Complete);
        line.rest();
        line.assert_completed_once(id, 7, 43);
        assert!(line.nodes[A].payments[&id].evicted);
        line.finish_with(&[(A, -7), (I, 0), (payee, 7)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_hub_collects_on_chain_from_a_payer_that_never_returns() {
    for mut line in lines(1..=2) {
        let (id, payee) = (line.open_and_pay(7), line.payee());
        line.vanish(A);
        line.close(payee, id).unwrap();
        line.wait_for(I, line.ledgers[0], Complete);
        assert_eq!(line.nodes[I].ledgers[&line.ledgers[0]].my_balance, 107.into());
        assert_eq!((line.status(I, line.ledgers[1]), line.calls(payee)), (Some(Open), vec![]));
        line.finish_with(&[(I, 0), (payee, 7)]);
    }
}

#[test]
fn credit_goes_back_to_a_payer_that_is_away() {
    for mut line in lines(1..=2) {
        let (id, payee) = (line.open_and_pay(2), line.payee());
        line.buy(id, 5);
        let refunded = line.buy(id, 30);
        line.refund(payee, &refunded).unwrap();
        line.crash(A);
        line.close(payee, id).unwrap();
        line.wait_for(payee, id, Complete);
        assert_eq!(line.balances(payee, line.ledgers[payee - 1]), [107, 93]);
        line.finish_with(&[(A, -7), (I, 0), (payee, 7)]);
        line.assert_completed_once(id, 37, 13);
        assert!(line.nodes.iter().all(|node| node.payments[&id].returned == 30.into()));
    }
}

fn pay_awaited(line: &mut Line, id: ChannelId, amount: u64) -> CallId {
    let call = line.submit(A, Request::Pay(Pay::new(id).amount(amount).wait_for_payee(true)));
    line.settle();
    call
}

#[track_caller]
fn assert_not_confirmed(line: &Line, call: CallId) {
    assert_eq!(line.answer_to(call).unwrap().as_ref().unwrap_err().kind, ErrorKind::NotConfirmed);
}

#[test]
fn a_voucher_that_misses_the_cash_out_is_void_and_never_confirmed() {
    for voucher_first in [false, true] {
        for mut line in lines(0..=1) {
            let (id, payee) = (line.open_and_pay(3), line.payee());
            line.hold(|mail| is_voucher(mail) || mail.to == A);
            let call = pay_awaited(&mut line, id, 4);
            line.close(payee, id).unwrap();
            line.run_for(GRACE / 10 + SECOND);
            if voucher_first {
                line.deliver(is_voucher);
            }
            line.deliver(is_cash_out);
            line.finish_with(&[(A, -3), (payee, 3)]);
            assert_not_confirmed(&line, call);
            line.assert_completed_once(id, 3, 47);
        }
    }
}

/// The request's voucher includes the payment, but the seller takes all of it for credit.
#[test]
fn a_payment_that_went_back_as_credit_is_never_confirmed() {
    for (amount, voucher_first) in [(8, true), (3, true), (3, false)] {
        let mut line = Line::new(1);
        let id = line.open(50);
        line.hold(|mail| is_voucher(mail) || mail.to == A);
        let call = pay_awaited(&mut line, id, amount);
        line.buy(id, 5);
        line.close(B, id).unwrap();
        line.run_for(GRACE / 10 + SECOND);
        assert_eq!(line.balances(B, line.ledgers[1]), [105, 95]);
        line.deliver(if voucher_first { is_voucher } else { is_cash_out });
        line.finish_with(&[(A, -5), (I, 0), (B, 5)]);
        assert_not_confirmed(&line, call);
    }
}

#[test]
fn a_payment_that_was_counted_stays_confirmed_when_a_later_one_is_void() {
    let mut line = Line::new(1);
    let id = line.open(50);
    line.buy(id, 10);
    let pay = Request::Pay(Pay::new(id).amount(4).wait_for_payee(true).idempotency_key("k"));
    line.await_call::<Paid>(A, pay.clone()).unwrap();
    line.hold(|mail| is_voucher(mail) || matches!(mail.message, Message::CloseRequest { .. }));
    let void = pay_awaited(&mut line, id, 2);
    line.close(B, id).unwrap();
    line.wait_for(A, id, Complete);
    assert_not_confirmed(&line, void);
    assert_eq!(line.await_call::<Paid>(A, pay).unwrap().paid, 14.into());
    line.finish_with(&[(A, -14), (I, 0), (B, 14)]);
}

#[test]
fn a_payment_that_only_the_close_brings_is_confirmed() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    line.hold(is_voucher);
    let call = pay_awaited(&mut line, id, 4);
    line.close(B, id).unwrap();
    line.settle();
    assert!(line.answer_to(call).unwrap().is_ok());
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn an_unused_channel_is_cashed_out_for_nothing() {
    for mut line in lines(0..=2) {
        let (id, payee) = (line.open(50), line.payee());
        line.crash(A);
        line.close(payee, id).unwrap();
        line.run_for(GRACE);
        line.restart(A);
        line.rest();
        line.assert_completed_once(id, 0, 50);
        line.assert_untouched();
    }
}

#[test]
fn any_message_of_a_cash_out_may_be_lost() {
    for (parity, closer) in [(0, A), (1, 3)] {
        let setting = || {
            let mut line = Line::bare(2, |_| {}).funded(Address::ZERO, parity);
            let id = line.open(50);
            line.buy(id, 7);
            let refunded = line.buy(id, 10);
            line.refund(3, &refunded).unwrap();
            line.settle();
            (line, id)
        };
        let (mut whole, id) = setting();
        let before = whole.mail().len();
        whole.close_and_rest(closer, id);
        for lost in &whole.mail()[before..] {
            let (mut line, id) = setting();
            line.lose(lost.from, lost.number);
            line.close_and_rest(closer, id);
            assert!(!line.is_yet_to_lose(), "{lost:?} was never sent");
            line.assert_completed_once(id, 17, 33);
            assert!((0..3).all(|hop| line.balances(hop, line.ledgers[hop]) == [93, 107]));
            assert_eq!(line.challenges().count(), 0);
        }
    }
}

//! Cash-outs and claim windows, between a payer and its payee.

use super::*;
use crate::{
    adjudicator::{BlockTimes, Call, OnChain, Window},
    gas::Gas,
};

const ENDS_AT: u64 = 100;

/// A channel of 30 whose payee has counted 9.
fn paid() -> (Pair, ChannelId) {
    let (mut pair, id) = shop();
    let (payer, _) = pair.payment(PAYER, id);
    payer.issue(9.into()).unwrap();
    payer.announce();
    pair.settle();
    (pair, id)
}

fn evict(pair: &mut Pair, id: ChannelId) {
    let (payee, ctx) = pair.payment(PAYEE, id);
    payee.evict(ctx);
    pair.crank(PAYEE, id);
}

/// The payee's `CashOut`, which is taken out of its outbox.
fn take_offer(pair: &mut Pair) -> Message {
    let (_, message) = pair.ctx[PAYEE].outbox.pop().unwrap();
    assert!(matches!(message, Message::CashOut { .. }), "{message:?}");
    message
}

/// Shows the payee a window with this total, at these block times. Gives the call that it wants.
fn show_window(pair: &mut Pair, id: ChannelId, total: u64, times: [u64; 2]) -> Option<Call> {
    let window = Window { ends_at: ENDS_AT, total: total.into() };
    let reading = OnChain { window, ..OnChain::default() };
    pair.ctx[PAYEE].times = Some(BlockTimes { latest: times[0], confirmed: times[1] });
    let report = report(id, reading, reading);
    pair.with(PAYEE, id, |channel, ctx, others| channel.observe(ctx, others, &report));
    pair.crank(PAYEE, id).call
}

fn claimed(call: Option<Call>) -> Option<u64> {
    let Call::Claim { voucher, begin: None, .. } = call? else { panic!("it is another call") };
    voucher?.total.to_u64()
}

#[test]
fn a_close_below_the_vouchers_is_cashed_out_at_the_best_of_them() {
    let (mut pair, id) = shop();
    let unrecorded = voucher(&pair, id, 9);
    count(&mut pair, unrecorded, VoucherSource::Payer).unwrap();
    pair.pay_and_close(id, 8);
    assert_eq!(pair.balances(), [91, 59, 0]);
}

#[test]
fn a_payee_that_has_cashed_out_counts_no_more_and_the_rest_is_void() {
    let (mut pair, id) = paid();
    pair.payment(PAYER, id).0.issue(4.into()).unwrap();
    evict(&mut pair, id);
    let late = voucher(&pair, id, 13);
    assert_eq!(count(&mut pair, late, VoucherSource::Payer), Err(VoucherError::Closed));
    pair.settle();
    assert_eq!(pair.balances(), [91, 59, 0]);
    let (payer, _) = pair.payment(PAYER, id);
    assert_eq!((payer.paid(), payer.delivered()), (9.into(), Some(9.into())));
    assert_eq!(payer.left_at_eviction(), Some(21.into()));
}

#[test]
fn an_eviction_gives_the_credit_back() {
    let (mut pair, id) = paid();
    let (payer, ctx) = pair.payment(PAYER, id);
    payer.issue(10.into()).unwrap();
    payer.prepay(10.into());
    let request = payer.voucher_for(19.into(), &ctx.signer);
    count(&mut pair, request, VoucherSource::Request { limit: Some(10.into()) }).unwrap();
    evict(&mut pair, id);
    pair.settle();
    assert_eq!(pair.balances(), [91, 59, 0]);
    assert_eq!([PAYER, PAYEE].map(|node| pair.payment(node, id).0.returned()), [10.into(); 2]);
}

#[test]
fn a_blind_payee_waits_with_its_cash_out() {
    let (mut pair, id) = paid();
    pair.ctx[PAYEE].blind = true;
    evict(&mut pair, id);
    assert!(pair.ctx[PAYEE].outbox.is_empty());
    pair.ctx[PAYEE].blind = false;
    pair.settle();
    assert_eq!(pair.balances(), [91, 59, 0]);
}

#[test]
fn a_cash_out_needs_the_payees_statement_and_a_voucher_that_covers_it() {
    let (mut pair, id) = paid();
    evict(&mut pair, id);
    let (offer, lower) = (take_offer(&mut pair), voucher(&pair, id, 8));
    let flaws: [&dyn Fn(&mut CashOut); 3] =
        [&|it| it.voucher = None, &|it| it.voucher = Some(lower), &|it| {
            it.owed.as_mut().unwrap().amount = 8.into()
        }];
    for spoil in flaws {
        let mut spoilt = offer.clone();
        let Message::CashOut { cash_out, .. } = &mut spoilt else { unreachable!() };
        spoil(cash_out);
        assert!(matches!(pair.deliver(PAYER, &spoilt), Receipt::Refused(_)));
    }
    assert_eq!(pair.deliver(PAYER, &offer), Receipt::Taken);
    pair.settle();
    assert_eq!(pair.balances(), [91, 59, 0]);
}

#[test]
fn a_cash_out_outlives_a_restart() {
    let (mut pair, id) = paid();
    evict(&mut pair, id);
    let offer = take_offer(&mut pair);
    pair.deliver(PAYER, &offer);
    for node in [PAYER, PAYEE] {
        let (payment, _) = pair.payment(node, id);
        assert!(payment.closing.is_bound());
        assert_eq!(reloaded(payment), *payment);
    }
}

#[test]
fn a_payee_claims_only_in_an_open_window_whose_total_is_too_low() {
    for (total, time, wanted) in [(8, ENDS_AT - 1, Some(9)), (9, 1, None), (8, ENDS_AT, None)] {
        let (mut pair, id) = paid();
        assert_eq!(claimed(show_window(&mut pair, id, total, [time; 2])), wanted);
    }
}

#[test]
fn a_claim_must_gain_its_gas() {
    let gas = Gas { per_million: 50.into(), balance: Amount::MAX };
    let cost = gas.cost(gas::CLAIM).to_u64().unwrap();
    for (gain, claims_dust, wanted) in
        [(cost, false, Some(9)), (cost - 1, false, None), (1, true, Some(9))]
    {
        let (mut pair, id) = paid();
        (pair.ctx[PAYEE].prices.gas, pair.ctx[PAYEE].prices.claims_dust) = (Some(gas), claims_dust);
        assert_eq!(claimed(show_window(&mut pair, id, 9 - gain, [1, 1])), wanted);
    }
}

#[test]
fn a_windows_total_counts_only_once_it_has_ended_in_a_confirmed_block() {
    let (mut pair, id) = paid();
    for (times, total) in [([1, 1], None), ([ENDS_AT, ENDS_AT - 1], None), ([ENDS_AT; 2], Some(9))]
    {
        show_window(&mut pair, id, 9, times);
        assert_eq!(pair.payment(PAYEE, id).0.paid_on_chain(), total.map(Amount::from));
    }
}

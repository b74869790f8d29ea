mod rules;

use nitro_protocols::Hash;
use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{Charge, CreateToken, Refund, Scope, SignRequest, SpendingLimit, Timestamp},
    core::testing::*,
};

#[test]
fn a_refused_payment_changes_nothing_and_a_total_is_paid_once() {
    let ([mut payer, mut payee], _, id) = pair(&MemoryStore::default());
    let mut payments = Payments::restore(&mut payer).unwrap();
    let pay = |amount: u64| Pay::new(id).amount(amount);
    assert_eq!(
        refused(payments.pay(&mut payer, None, &pay(51))).kind,
        ErrorKind::InsufficientFunds
    );
    assert_eq!(refused(payments.pay(&mut payee, None, &pay(1))).kind, ErrorKind::WrongRole);
    for _ in 0..2 {
        let paid = granted(payments.pay(&mut payer, None, &Pay::new(id).total(7)));
        assert_eq!((paid.paid, paid.remaining), (7.into(), 43.into()));
    }
}

#[test]
fn a_token_pays_up_to_its_limit() {
    let (([mut env, _], _, id), hash) = (pair(&MemoryStore::default()), Hash([7; 32]));
    let params = CreateToken::new("buyer".into(), vec![Scope::Pay]);
    let params = params.limits(vec![SpendingLimit::new(10.into())]);
    env.tokens.create_token(&env.config, &params, hash, NOW).unwrap();
    let mut payments = Payments::restore(&mut env).unwrap();
    let mut pay = |amount: u64| payments.pay(&mut env, Some(hash), &Pay::new(id).amount(amount));
    granted(pay(6));
    assert_eq!(refused(pay(5)).kind, ErrorKind::SpendingLimit);
    assert_eq!(granted(pay(4)).paid, 10.into());
}

#[test]
fn a_request_is_charged_once_and_refunded_once() {
    let ([mut payer, mut payee], _, id) = pair(&MemoryStore::default());
    let [mut buying, mut selling] =
        [&mut payer, &mut payee].map(|it| Payments::restore(it).unwrap());
    let request = SignRequest::new(id, 5.into(), "GET /".into(), Timestamp(NOW));
    let signed = granted(buying.sign_request(&mut payer, None, &request));
    let charge = Charge::new(id, signed.request_id.clone(), 5.into());
    let (charge, signer) = (charge.voucher(signed.voucher).proof(signed.proof), Some(address(1)));
    let by_stranger = selling.charge(&mut payee, &charge, signer, Some(address(3)));
    assert_eq!(refused(by_stranger).kind, ErrorKind::InvalidVoucher);
    assert_eq!(granted(selling.charge(&mut payee, &charge, signer, signer)).spent, 5.into());
    let replay = selling.charge(&mut payee, &charge, signer, signer);
    assert_eq!(refused(replay).kind, ErrorKind::AlreadyCharged);
    let refund = Refund::new(id, signed.request_id).amount(2);
    for is_repeat in [false, true] {
        let credit = granted(selling.refund(&mut payee, None, &refund));
        assert_eq!((credit.credit, credit.repeated), (2.into(), is_repeat));
    }
}

#[test]
fn a_ceiling_whose_cost_never_comes_goes_back_even_after_a_restart() {
    let ([mut payer, mut payee], _, id) = pair(&MemoryStore::default());
    let [mut buying, mut selling] =
        [&mut payer, &mut payee].map(|it| Payments::restore(it).unwrap());
    let request = SignRequest::new(id, 5.into(), "GET /".into(), Timestamp(NOW));
    let signed = granted(buying.sign_request(&mut payer, None, &request));
    let charge = Charge::new(id, signed.request_id, 5.into()).voucher(signed.voucher);
    granted(selling.charge(&mut payee, &charge.hold("h").up_to(true), Some(address(1)), None));
    selling.flush(&mut payee.storage.batch);
    commit(&mut payee);
    payee.ctx.sales = Default::default();
    let mut selling = Payments::restore(&mut payee).unwrap();
    let deadline = selling.sales.deadline().unwrap();
    for (now, credit) in [(deadline - 1, 0), (deadline, 5)] {
        payee.ctx.now = now;
        selling.expire(&mut payee).unwrap();
        assert_eq!(payee.channels.payment(id).unwrap().credit(), credit.into());
        let sales = &payee.ctx.sales;
        assert_eq!([sales.has_ceiling(id), sales.held.contains_key(&id)], [credit == 0; 2]);
    }
}

//! Charges, refunds and references, without the proxy.

use futures::future::join_all;

use super::market::*;
use crate::harness::*;

fn kind<T: std::fmt::Debug>(result: Result<T, Error>) -> ErrorKind {
    result.unwrap_err().kind().unwrap()
}

#[tokio::test]
async fn a_charge_and_its_refund_each_happen_once_across_restarts() {
    let Market { net: _net, alice, hub, mut bob, .. } =
        Market::open(&["--retained-idempotency-keys", "3"]).await;
    let id = alice.open_channel(&[&hub, &bob], ETH, 100).await;
    let voucher = alice.create_voucher(CreateVoucher::new(id, 10.into())).await.unwrap();
    let charge = |name: &str, amount: u64| {
        let voucher = SignedTotal::new(voucher.total, voucher.signature);
        Charge::new(id, name.into(), amount.into()).voucher(voucher)
    };
    let refund = |name: &str, amount: u64| Refund::new(id, name.into()).amount(amount);
    let figures = |c: Credit| (int(c.amount), int(c.credit), c.repeated);

    assert_eq!(kind(bob.charge(charge("a", 11)).await), ErrorKind::InsufficientCredit);
    assert_eq!(
        kind(bob.charge(charge("a", 1).asset(Address([1; 20]))).await),
        ErrorKind::InvalidParams
    );
    assert_eq!(kind(alice.charge(charge("a", 1)).await), ErrorKind::WrongRole);
    assert_eq!(paid(&bob).await, 0);
    assert_eq!(figures(bob.charge(charge("a", 6)).await.unwrap()), (6, 4, false));
    assert_eq!(kind(bob.refund(refund("a", 7)).await), ErrorKind::InvalidParams);
    assert_eq!(figures(bob.refund(refund("a", 2)).await.unwrap()), (2, 6, false));
    bob.kill().await;
    bob.start().await;
    assert_eq!(figures(bob.charge(charge("a", 6)).await.unwrap()), (6, 6, true));
    assert_eq!(figures(bob.refund(refund("a", 2)).await.unwrap()), (2, 6, true));
    assert_eq!(kind(bob.charge(charge("a", 5)).await), ErrorKind::AlreadyCharged);
    assert_eq!(kind(bob.refund(refund("b", 1)).await), ErrorKind::UnknownCharge);

    let sign =
        SignRequest::new(id, 1.into(), "GET /".into(), Timestamp::now()).idempotency_key("k");
    let signed = alice.sign_request(sign.clone()).await.unwrap();
    assert_eq!(alice.sign_request(sign).await.unwrap(), signed);
    let proven =
        Charge::new(id, signed.request_id, 1.into()).voucher(signed.voucher).proof(signed.proof);
    bob.charge(proven.clone()).await.unwrap();
    assert_eq!(kind(bob.charge(proven.clone()).await), ErrorKind::AlreadyCharged);
    for name in ["b", "c"] {
        bob.charge(charge(name, 1)).await.unwrap();
    }
    assert_eq!(kind(bob.charge(charge("d", 1)).await), ErrorKind::Busy, "past the payer's quota");
    bob.kill().await;
    bob.start().await;
    assert_eq!(kind(bob.charge(proven).await), ErrorKind::AlreadyCharged);
}

#[tokio::test]
async fn references_are_never_merged_and_can_be_looked_up_and_subscribed_to() {
    let Market { net: _net, alice, hub, mut bob, .. } = Market::open(&[]).await;
    let id = alice.open_channel(&[&hub, &bob], ETH, 10_000).await;
    let pay = |order: u64| Pay::new(id).amount(order).reference(format!("order {order}"));
    let amounts = async |bob: &Node, order: u64| {
        let page = bob.list_payments(ListPayments::new(format!("order {order}"))).await.unwrap();
        page.items.iter().map(|payment| int(payment.amount)).collect::<Vec<_>>()
    };
    let long = Pay::new(id).amount(1).reference("x".repeat(257));
    assert_eq!(kind(alice.pay(long).await), ErrorKind::InvalidParams);

    let by_total = Pay::new(id).total(1).reference("order 1");
    assert_eq!(kind(alice.pay(by_total).await), ErrorKind::InvalidParams);

    alice.pay(pay(42).wait_for_payee(true)).await.unwrap();
    assert_eq!(amounts(&bob, 42).await, [42]);
    let mut events = bob.subscribe(Subscribe::new().reference("order 42")).await.unwrap();
    alice.pay(pay(41)).await.unwrap();
    alice.shell(&["pay", &id.to_string(), "8", "--reference", "order 42"]).await.ok();
    for amount in [42, 8] {
        let event = within("a payment", events.next()).await.unwrap().unwrap();
        let EventData::Payment(payment) = event.data else { panic!("{event:?}") };
        assert_eq!((int(payment.amount), payment.payer), (amount, alice.address));
    }
    assert_eq!(credit(&bob, id).await, 0, "an order's money pays for nothing else");

    // They wait in the outbox among plain vouchers, with the final state behind them.
    bob.kill().await;
    let mixed = (1..=20).flat_map(|order| [pay(order), Pay::new(id).amount(1)]);
    assert!(join_all(mixed.map(|params| alice.pay(params))).await.iter().all(Result::is_ok));
    let closing = alice.close_payment_channel(CloseChannel::new(id)).await;
    bob.start().await;
    alice.finish(closing).await;
    for order in 1..=20 {
        until("a reference", || amounts(&bob, order), |all| *all == [i128::from(order)]).await;
    }
    assert_eq!(amounts(&bob, 42).await, [42, 8]);
    let mut late = bob.subscribe(Subscribe::new().reference("order 42")).await.unwrap();
    let seqs = [late.next().await, late.next().await].map(|event| event.unwrap().unwrap().seq);
    let resume = Subscribe::new().reference("order 42").after(seqs[0]);
    let resumed = bob.subscribe(resume).await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(resumed.seq, seqs[1], "resuming after the first gives the second");
}

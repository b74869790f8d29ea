//! A buyer pays for the requests that it was served, and gets the rest of its credit back.

use nitro_engine::api;
use nitro_protocols::{Billing, Voucher};

use crate::line::*;

impl Line {
    pub(crate) fn request(&self, id: ChannelId, amount: u64) -> SignRequest {
        SignRequest::new(id, amount.into(), "GET /".into(), Timestamp(self.now()))
    }

    #[track_caller]
    pub(crate) fn sign(&mut self, id: ChannelId, amount: u64) -> SignedRequest {
        let request = Request::sign(self.request(id, amount));
        *self.call::<Box<SignedRequest>>(A, request).unwrap()
    }

    pub(crate) fn charge(&mut self, charge: Charge) -> Result<Credit, Error> {
        let payee = self.payee();
        self.call(payee, Request::charge(charge))
    }

    #[track_caller]
    pub(crate) fn buy(&mut self, id: ChannelId, amount: u64) -> SignedRequest {
        let signed = self.sign(id, amount);
        self.charge(charge_of(&signed)).unwrap();
        signed
    }

    pub(crate) fn refund(&mut self, node: NodeId, signed: &SignedRequest) -> Result<Credit, Error> {
        self.call(node, Request::Refund(Refund::new(signed.channel_id, signed.request_id.clone())))
    }
}

pub(crate) fn charge_of(signed: &SignedRequest) -> Charge {
    Charge::new(signed.channel_id, signed.request_id.clone(), signed.proof.limit)
        .voucher(signed.voucher.clone())
        .proof(signed.proof.clone())
}

#[test]
fn a_refunded_request_goes_back_to_the_buyer_at_the_close() {
    for make in APPS {
        for closer in [A, I, B] {
            let mut line = make(1);
            let id = line.open(50);
            line.buy(id, 5);
            let failed = line.buy(id, 40);
            line.refund(B, &failed).unwrap();
            line.close_and_rest(closer, id);
            line.assert_completed_once(id, 45, 5);
            assert_eq!(
                [A, I, B].map(|node| line.nodes[node].payments[&id].returned),
                [40.into(); 3]
            );
            line.finish_with(&[(A, -5), (I, 0), (B, 5)]);
        }
    }
}

#[test]
fn a_request_that_never_reached_the_seller_is_not_paid_for() {
    for served in [0, 1] {
        let mut line = Line::new(1);
        let id = line.open(50);
        (0..served).for_each(|_| drop(line.buy(id, 5)));
        line.sign(id, 7);
        line.close_and_rest(A, id);
        line.finish_with(&[(A, -5 * served), (B, 5 * served)]);
    }
}

#[test]
fn the_sellers_refund_pays_for_the_buyers_next_requests() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let refunded = line.buy(id, 10);
    line.refund(B, &refunded).unwrap();
    line.settle();
    assert_eq!([5, 5, 5].map(|price| line.buy(id, price).added), [0, 0, 5].map(Amount::from));
}

#[test]
fn a_quiet_buyer_learns_of_credit_that_no_client_reported() {
    let mut line = Line::new(1);
    let id = line.open(50);
    line.buy(id, 5);
    (0..4).for_each(|_| drop(line.sign(id, 5)));
    line.restart(A);
    line.run_for(6 * SECOND);
    assert_eq!([20, 5].map(|price| line.buy(id, price).added), [0, 5].map(Amount::from));
}

#[test]
fn a_plain_payment_is_never_credit() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(20);
    let unpaid = line.charge(Charge::new(id, "order".into(), 5.into())).unwrap_err();
    assert_eq!(unpaid.kind, ErrorKind::InsufficientCredit);
    let bought = line.buy(id, 5);
    assert_eq!(bought.added, 5.into());
    line.refund(B, &bought).unwrap();
    line.pay(A, id, 3).unwrap();
    line.close_and_rest(A, id);
    line.finish_with(&[(A, -23), (B, 23)]);
}

fn finish(signed: &SignedRequest, hold: &str, cost: u64) -> Request {
    let (id, request_id) = (signed.channel_id, signed.request_id.clone());
    Request::FinishCharge(FinishCharge::new(id, request_id, hold.into(), cost.into()))
}

fn credits(line: &Line, id: ChannelId) -> [u64; 2] {
    [A, B].map(|node| line.nodes[node].payments[&id].credit.to_u64().unwrap())
}

#[test]
fn a_close_waits_for_a_held_charge_also_through_the_sellers_restart() {
    for restarts in [false, true] {
        let mut line = Line::new(1);
        let id = line.open(50);
        let signed = line.sign(id, 30);
        line.charge(charge_of(&signed).hold("h")).unwrap();
        line.close(A, id).unwrap();
        restarts.then(|| line.restart(B));
        line.run_for(4 * SECOND);
        line.call::<Credit>(B, finish(&signed, "h", 12)).unwrap();
        line.finish_with(&[(A, -12), (B, 12)]);
    }
}

#[test]
fn a_held_charge_that_nobody_finishes_stands_and_then_cannot_be_refunded() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let signed = line.sign(id, 30);
    line.charge(charge_of(&signed).hold("h")).unwrap();
    line.close_and_rest(A, id);
    assert_eq!(line.refund(B, &signed).unwrap_err().kind, ErrorKind::WrongStatus);
    assert_eq!(line.challenges().count(), 0);
    line.finish_with(&[(A, -30), (B, 30)]);
}

#[test]
fn finishing_voids_a_charge_that_is_late_and_never_refunds_a_replay() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let served = line.sign(id, 5);
    line.charge(charge_of(&served).hold("first")).unwrap();
    let replay = line.call::<Credit>(B, finish(&served, "replay", 0)).unwrap();
    assert_eq!((replay.credit, replay.repeated), (Amount::ZERO, true));

    let late = line.sign(id, 7);
    line.call::<Credit>(B, finish(&late, "lost", 0)).unwrap();
    let refused = line.charge(charge_of(&late).hold("lost")).unwrap_err();
    assert_eq!(refused.kind, ErrorKind::AlreadyCharged);

    // Anyone can have the paywall void an id that it has made up.
    let made_up = FinishCharge::new(id, format!("r3.{:032}", 0), "h".into(), Amount::ZERO);
    line.call::<Credit>(B, Request::FinishCharge(made_up)).unwrap();
    assert!(line.buy(id, 1).request_id.starts_with("r3."));
}

#[test]
fn a_buyer_that_gives_a_request_up_learns_from_the_seller_whether_it_was_charged() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let served = line.buy(id, 5);
    line.refund(A, &served).unwrap();
    line.settle();
    assert_eq!(credits(&line, id), [0, 0]);

    let lost = line.sign(id, 7);
    line.refund(A, &lost).unwrap();
    line.settle();
    assert_eq!(line.charge(charge_of(&lost)).unwrap_err().kind, ErrorKind::AlreadyCharged);
    assert_eq!(line.buy(id, 4).added, Amount::ZERO);
    assert_eq!(credits(&line, id), [3, 3]);
}

#[test]
fn a_refund_that_both_ends_report_counts_once_and_a_sites_false_claim_is_undone() {
    for order in [[A, B], [B, A]] {
        let mut line = Line::new(1);
        let id = line.open(50);
        let signed = line.buy(id, 10);
        for node in order {
            let refund = Refund::new(id, signed.request_id.clone()).amount(6);
            line.call::<Credit>(node, Request::Refund(refund)).unwrap();
            line.settle();
        }
        assert_eq!(credits(&line, id), [6, 6]);

        let misled = Request::sign(line.request(id, 1).spent(10));
        line.call::<Box<SignedRequest>>(A, misled).unwrap();
        line.run_for(6 * SECOND);
        assert_eq!(credits(&line, id)[0], 7);
    }
}

#[test]
fn a_payers_word_turns_no_plain_payment_into_credit() {
    for sells in [false, true] {
        let mut line = Line::new(1);
        let id = line.open_and_pay(20);
        let earned = if sells { line.buy(id, 5).added.to_u64().unwrap() + 20 } else { 20 };
        line.corrupt(A);
        // A shop that has never sold a request may deliver for any rise of `paid`.
        let total = if sells { earned } else { 30 };
        let voucher = Voucher { prepaid: total.into(), ..line.voucher(A, id, total) };
        line.tell(A, B, Message::Voucher(voucher));
        line.tell(A, B, Message::Billing { channel: id, body: Billing::AskOwed { voucher } });
        line.hold(|mail| mail.from == A && is_close(mail));
        line.settle();
        let owed = line.mail().iter().find_map(|mail| match mail.message {
            Message::Billing { body: Billing::Owed(owed), .. } => Some(owed.amount),
            _ => None,
        });
        assert_eq!(owed, Some(total.into()));
    }
}

#[test]
fn a_close_below_the_sellers_statement_pays_it_no_less() {
    // Under the first app the seller must dispute, and the chain pays it the whole voucher.
    for (make, earned) in APPS.into_iter().zip([5, 15]) {
        let mut line = make(0);
        let (id, seller) = (line.open(50), line.payee());
        line.buy(id, 5);
        let refunded = line.buy(id, 10);
        line.refund(seller, &refunded).unwrap();
        line.hold(|mail| mail.from == A && is_close(mail));
        line.close(A, id).unwrap();
        line.settle();
        line.corrupt(A);
        let low = line.close_at(id, 4);
        line.tell(A, seller, low);
        line.wait_for(seller, id, Complete);
        line.finish_with(&[(seller, earned)]);
    }
}

#[test]
fn a_buyer_that_cannot_reach_its_seller_closes_without_a_dispute() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open(50);
        line.buy(id, 5);
        line.hold(|mail| matches!(mail.message, Message::Billing { .. }));
        let closing = line.close(A, id).unwrap();
        line.settle();
        assert_mentions(line.objective(A, closing).waiting_for.as_ref().unwrap(), "credit");
        line.wait_for(B, id, Complete);
        assert_eq!(line.challenges().count(), 0);
        line.finish_with(&[(A, -5), (B, 5)]);
    }
}

#[test]
fn a_restored_buyer_still_gets_its_credit_back() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let backup = line.back_up(A);
    line.buy(id, 5);
    let refunded = line.buy(id, 10);
    line.refund(B, &refunded).unwrap();
    line.settle();
    crate::restores::revive(&mut line, &backup, A);
    line.finish_with(&[(A, -5), (B, 5)]);
}

#[test]
fn a_voucher_that_a_request_overtakes_is_still_a_plain_payment_once() {
    let mut line = Line::new(1);
    let id = line.open(50);
    for _ in 0..2 {
        let make = Request::CreateVoucher(CreateVoucher::new(id, 8.into()));
        let bring = Request::receive_voucher(line.call::<api::Voucher>(A, make).unwrap().into());
        line.buy(id, 5);
        let deltas = [(); 2].map(|()| line.call::<Received>(B, bring.clone()).unwrap().delta);
        assert_eq!(deltas, [8, 0].map(Amount::from));
    }
    line.finish_with(&[(B, 26)]);
}

#[test]
fn a_carried_voucher_that_paid_for_a_request_is_not_also_a_plain_payment() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let made: api::Voucher =
        line.call(A, Request::CreateVoucher(CreateVoucher::new(id, 10.into()))).unwrap();
    let voucher = SignedTotal::new(made.total, made.signature);
    line.charge(Charge::new(id, "carried".into(), 10.into()).voucher(voucher)).unwrap();
    let refunded = line.buy(id, 30);
    line.refund(B, &refunded).unwrap();
    line.pay(A, id, 1).unwrap();
    line.run_for(6 * SECOND);
    assert_eq!((line.nodes[B].payments[&id].prepaid, credits(&line, id)), (40.into(), [30, 30]));
    line.finish_with(&[(A, -11), (B, 11)]);
}

#[test]
fn whoever_sees_a_requests_voucher_cannot_turn_the_buyers_credit_into_a_payment() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let seen = line.buy(id, 30);
    line.refund(B, &seen).unwrap();
    let voucher = ReceiveVoucher::new(id, seen.voucher.total, seen.voucher.signature).prepaid(0);
    let received: Received = line.call(B, Request::receive_voucher(voucher)).unwrap();
    assert_eq!(received.delta, Amount::ZERO);
    line.finish_with(&[(A, 0), (B, 0)]);
}

#[test]
fn a_charge_that_was_finished_lower_can_still_be_refunded() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let signed = line.sign(id, 10);
    line.charge(charge_of(&signed).hold("h")).unwrap();
    line.call::<Credit>(B, finish(&signed, "h", 6)).unwrap();
    let refund = line.refund(B, &signed).unwrap();
    assert_eq!((refund.amount, refund.credit, refund.repeated), (6.into(), 10.into(), false));
}

#[test]
fn a_seller_that_is_restored_during_a_close_needs_no_dispute() {
    for make in APPS {
        // It has stated what it is owed, or is waiting for a held charge and has yet to.
        for (is_held, earned) in [(false, 5), (true, 15)] {
            let mut line = make(1);
            let id = line.open(50);
            let served = charge_of(&line.sign(id, 5));
            line.charge(if is_held { served.hold("h") } else { served }).unwrap();
            let refunded = line.buy(id, 10);
            line.refund(B, &refunded).unwrap();
            let backup = line.back_up(B);
            line.hold(|mail| mail.from == A && is_close(mail));
            line.close(A, id).unwrap();
            line.settle();
            crate::restores::revive(&mut line, &backup, B);
            line.release_held();
            line.run_for(15 * SECOND);
            assert_eq!((line.status(A, id), line.challenges().count()), (Some(Complete), 0));
            line.finish_with(&[(B, earned)]);
        }
    }
}

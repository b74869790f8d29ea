//! Paying, and closing a payment channel by agreement.

use crate::line::*;

#[test]
fn funds_add_up_through_any_number_of_hubs_in_either_asset() {
    for (hubs, app) in (0..=6).flat_map(|hubs| EITHER_APP.map(|app| (hubs, app))) {
        let asset = if hubs % 2 == 0 { Address::ZERO } else { TOKEN };
        let mut line = Line::bare(hubs, app).funded(asset, hubs / 2 % 2);
        let id = line.open_and_pay(7);
        line.close_and_rest(hubs / 2, id);
        line.assert_completed_once(id, 7, 43);
        line.finish_with(&[(A, -7), (hubs + 1, 7)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_close_may_overtake_the_last_voucher() {
    for make in APPS {
        for closer in [A, B] {
            let mut line = make(1);
            let id = line.open(100);
            line.hold(is_voucher);
            line.pay(A, id, 1).unwrap();
            line.close(closer, id).unwrap();
            line.settle();
            line.assert_all(id, Complete);
            line.deliver(is_voucher);
            line.assert_completed_once(id, 1, 99);
            line.finish_with(&[(A, -1), (I, 0), (B, 1)]);
        }
    }
}

#[test]
fn the_payee_does_not_sign_below_its_best_voucher_and_redeems_it() {
    let mut line = Line::first_app(1);
    let id = line.open_and_pay(9);
    line.turn_cheat(A);
    let low = line.signatures(id, line.final_state(id, 2.into()));
    line.tell(A, I, low);
    assert!(line.has_signed(I, id, 2), "the hub sees no vouchers, so it cannot know");
    assert!(line.channel(id).signed_by(B).all(|state| !state.part.is_final));
    assert_eq!(line.status(B, id), Some(Disputed));
    line.vanish(A);
    line.finish_with(&[(I, 0), (B, 9)]);
}

#[test]
fn a_voucher_that_comes_before_turn_1_is_counted_on_opening() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.to == B && is_turn(mail, 1));
    let id = line.propose(50).channel_id;
    line.corrupt(A);
    assert_eq!(line.tell(A, B, Message::Voucher(line.voucher(A, id, 4))), None);
    assert_eq!((line.status(B, id), line.paid(B, id)), (Some(Proposed), 0.into()));
    line.release_held();
    line.settle();
    assert_eq!((line.status(B, id), line.paid(B, id)), (Some(Open), 4.into()));
}

#[test]
fn a_voucher_that_comes_after_the_payee_has_signed_adds_nothing() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open_and_pay(3);
        line.hold(is_ledger_update);
        line.close(A, id).unwrap();
        line.settle();
        assert!(line.has_payee_agreed(id));
        let late = line.voucher(A, id, 20);
        line.tell(A, B, Message::Voucher(late));
        let brought = Request::receive_voucher(ReceiveVoucher::new(id, late.total, late.signature));
        assert_eq!(line.call::<Received>(B, brought).unwrap_err().kind, ErrorKind::WrongStatus);
        line.release_held();
        line.rest();
        line.assert_completed_once(id, 3, 47);
    }
}

#[test]
fn the_payer_issues_nothing_once_it_has_closed() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open_and_pay(3);
        line.close(A, id).unwrap();
        assert_eq!(line.pay(A, id, 1).unwrap_err().kind, ErrorKind::WrongStatus);
        let made =
            line.call::<Voucher>(A, Request::CreateVoucher(CreateVoucher::new(id, 1.into())));
        assert_eq!(made.unwrap_err().kind, ErrorKind::WrongStatus);
        line.finish_with(&[(A, -3), (B, 3)]);
    }
}

#[test]
fn a_voucher_counts_only_from_the_payer_and_within_the_funds() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    for bad in [line.voucher(I, id, 9), line.voucher(A, id, 51)] {
        refusal(line.tell(A, B, Message::Voucher(bad)));
        let brought = Request::receive_voucher(ReceiveVoucher::new(id, bad.total, bad.signature));
        assert_eq!(line.call::<Received>(B, brought).unwrap_err().kind, ErrorKind::InvalidVoucher);
    }
    assert_eq!(line.paid(B, id), 3.into());
}

#[test]
fn a_close_waits_for_a_hub_that_is_still_funding() {
    for make in APPS {
        let mut line = make(1);
        line.hold(|mail| mail.from == A && is_turn(mail, 1));
        let id = line.propose(50).channel_id;
        assert_eq!([A, I].map(|node| line.status(node, id)), [Some(Open), Some(Proposed)]);
        line.pay(A, id, 1).unwrap();
        line.close(A, id).unwrap();
        line.settle();
        line.release_held();
        line.rest();
        line.assert_completed_once(id, 1, 49);
    }
}

#[test]
fn a_ledger_closes_right_after_its_channel() {
    for (mut line, closer, peer) in [(Line::new(1), I, A), (Line::mirrored(1), A, I)] {
        let (id, ledger) = (line.open_and_pay(5), line.ledgers[0]);
        line.hold(move |mail| {
            mail.to == peer
                && mail.message.channel() == ledger
                && matches!(mail.message, Message::Countersign { .. })
        });
        line.close(A, id).unwrap();
        line.settle();
        assert_eq!((line.status(closer, id), line.locked(peer, 0)), (Some(Complete), 50.into()));
        line.close(closer, ledger).unwrap();
        line.settle();
        line.release_held();
        line.rest();
        assert_eq!([A, I].map(|node| line.status(node, ledger)), [Some(Complete); 2]);
        assert_eq!((line.gain(A, Address::ZERO), line.challenges().count()), (-5, 0));
    }
}

#[test]
fn twenty_channels_open_and_close_at_once_in_both_directions() {
    let mut line = Line::new(1);
    line.weather =
        Weather { jitter: 5, batching: 2, doubling: 0.4, delay: 0.5, longest_delay: 80, loss: 0.0 };
    let paths = [[A, I, B], [B, I, A]].into_iter().cycle().take(20);
    let channels: Vec<_> =
        paths.map(|path| (path, line.propose_along(&path, 10).unwrap().channel_id)).collect();
    line.rest();
    for (index, &([payer, ..], id)) in channels.iter().enumerate() {
        line.pay(payer, id, if payer == A { 3 } else { 1 }).unwrap();
        line.close(index % 3, id).unwrap();
    }
    line.rest();
    channels.iter().for_each(|(_, id)| line.assert_all(*id, Complete));
    line.finish_with(&[(A, -20), (I, 0), (B, 20)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn two_nodes_behind_a_mediator_pay_while_the_payee_is_down() {
    let mut line =
        Line::with(1, |world| [A, B].into_iter().for_each(|end| world.put_behind(end, I)));
    let id = line.open_and_pay(1);
    line.crash(B);
    line.pay(A, id, 4).unwrap();
    line.settle();
    line.crash(A);
    line.restart(I);
    line.restart(B);
    assert_eq!(line.paid(B, id), 5.into());
    line.finish_with(&[(A, -5), (I, 0), (B, 5)]);
}

#[test]
fn a_payee_that_was_blind_counts_its_parked_voucher_before_it_signs() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open(50);
        line.cut_provider(B, 10 * SECOND, true);
        line.pay(A, id, 9).unwrap();
        line.run_for(2 * SECOND);
        line.corrupt(A);
        let low = line.close_at(id, 1);
        assert_eq!(line.tell(A, I, low), Some(Ok(())));
        line.vanish(A);
        assert_eq!(line.paid(B, id), 0.into());
        line.finish_with(&[(I, 0), (B, 9)]);
    }
}

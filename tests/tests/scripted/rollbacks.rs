//! An old copy of a store is put back, with nothing to mark it. And peers who only claim so.

use nitro_engine::wire::{Ack, Frame};
use nitro_protocols::{ChannelSnapshot, Recovery};
use nitro_tests::simulator::{Loss, run_with_loss};

use crate::line::*;

fn is_check(mail: &Mail) -> bool {
    matches!(mail.message, Message::Recovery(Recovery::Check { .. }))
}

/// What the core of `from` shows when `to` asks.
fn snapshot(line: &mut Line, from: NodeId, to: NodeId, channel: ChannelId) -> Box<ChannelSnapshot> {
    line.tell(to, from, Message::Recovery(Recovery::Ask { channel, round: None }))
        .unwrap()
        .unwrap();
    line.judge.nodes[to].lies = false;
    let shown = line.mail().iter().rev().find_map(|mail| match &mail.message {
        Message::Recovery(Recovery::Show { snapshot, .. }) => Some(snapshot.clone()),
        _ => None,
    });
    shown.unwrap()
}

fn show(snapshot: Box<ChannelSnapshot>) -> Message {
    Message::Recovery(Recovery::Show { round: None, snapshot })
}

#[test]
fn any_node_notices_before_it_signs_and_recovers() {
    for make in [Line::new, Line::mirrored] {
        for node in [A, I, B] {
            let mut line = make(1);
            let id = line.open_and_pay(3);
            let copy = line.back_up(node);
            line.pay(A, id, 4).unwrap();
            line.close_and_rest(A, id);
            line.open_and_pay(2);

            line.put_back(&copy);
            line.hold(is_check);
            line.restart(node);
            line.close(node, id).unwrap();
            line.run_for(SECOND);
            line.release_held();
            line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
            assert_eq!(line.challenges().count(), 0);
        }
    }
}

#[test]
fn a_ledgers_final_state_waits_for_the_peers_word() {
    let mut line = Line::new(0);
    let (ledger, copy) = (line.ledgers[0], line.back_up(1));
    let id = line.open_and_pay(7);
    line.close_and_rest(A, id);
    line.crash(A);
    line.put_back(&copy);
    line.restart(1);
    line.close(1, ledger).unwrap();
    line.run_for(TIMEOUT / 2);
    line.finish_with(&[(A, -7), (1, 7)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_payer_learns_of_its_own_vouchers_though_no_ledger_has_moved() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    let copy = line.back_up(A);
    line.pay(A, id, 4).unwrap();
    line.rest();
    line.put_back(&copy);
    line.restart(A);
    assert_eq!(line.paid(A, id), 7.into());
    assert_mentions(&line.pay(A, id, 1).unwrap_err().message, "old copy");
    line.finish_with(&[(A, -7), (B, 7)]);
}

#[test]
fn a_payee_learns_of_a_lost_run_and_counts_no_voucher_twice() {
    let mut line = Line::new(1);
    let id = line.open(50);
    let copy = line.back_up(B);
    line.restart(B);
    let make = Request::CreateVoucher(CreateVoucher::new(id, 8.into()));
    let bring = Request::receive_voucher(line.call::<Voucher>(A, make).unwrap().into());
    assert_eq!(line.call::<Received>(B, bring.clone()).unwrap().delta, 8.into());
    line.put_back(&copy);
    line.restart(B);
    assert_eq!(line.call::<Received>(B, bring).unwrap_err().kind, ErrorKind::WrongStatus);
    assert_eq!(line.paid(B, id), 8.into());
    // Its ledger had not moved, and is as good as ever.
    line.open_and_pay(1);
    line.finish_with(&[(A, -9), (B, 9)]);
}

#[test]
fn a_countersignature_that_only_the_lost_run_received_is_taken_from_the_peer() {
    let mut line = Line::new(0);
    let id = line.open_and_pay(3);
    line.hold(|mail| matches!(mail.message, Message::Countersign { .. }));
    line.close(A, id).unwrap();
    line.settle();
    let copy = line.back_up(A);
    line.release_held();
    line.rest();
    line.put_back(&copy);
    line.restart(A);
    line.finish_with(&[(A, -3), (1, 3)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_node_whose_ledger_has_been_paid_out_since_reports_the_true_balance() {
    for (make, node) in APPS.into_iter().flat_map(|make| [(make, A), (make, 1)]) {
        let mut line = make(0);
        let (id, ledger) = (line.open_and_pay(3), line.ledgers[0]);
        let copy = line.back_up(node);
        line.pay(A, id, 4).unwrap();
        line.close_and_rest(A, id);
        line.close_and_rest(A, ledger);
        line.put_back(&copy);
        line.restart(node);
        line.finish_with(&[(A, -7), (1, 7)]);
        assert_eq!(line.paid(node, id), 7.into());
    }
}

#[test]
fn seeded_old_copies_close_without_a_conflicting_signature() {
    for seed in 0..60 {
        println!("seed {seed}");
        run_with_loss(seed, Loss::PutBack, false);
    }
}

#[test]
fn a_claim_without_our_signature_changes_nothing() {
    let mut line = Line::new(1);
    let (id, ledger) = (line.open_and_pay(3), line.ledgers[0]);
    line.restart(I);
    let (genuine, fixed) = (snapshot(&mut line, A, I, ledger), line.channel(ledger).fixed.clone());
    line.corrupt(A);
    let mut newer = genuine.clone();
    let state = nitro_protocols::VariablePart { turn: 9, ..line.state(ledger, 1) };
    let mut signed = line.signed_by_liars(&fixed, state);
    signed.signatures.push((1, signed.signatures[0].1));
    newer.states.push(signed);
    let mut unknown = genuine.clone();
    unknown.fixed.nonce += 1;
    for snapshot in [genuine, newer, unknown] {
        assert_eq!(line.tell(A, I, show(snapshot)), Some(Ok(())));
    }
    assert!(line.nodes[I].ledgers.values().all(|ledger| ledger.enforceable));
    assert_eq!(line.nodes[I].ledgers.len(), 2);

    line.open(10);
    line.vanish(A);
    line.close(I, id).unwrap();
    line.wait_for(I, ledger, Complete);
    assert!(line.challenges().any(|challenged| challenged == ledger));
}

#[test]
fn an_outsider_is_shown_nothing() {
    let mut line = Line::new(1);
    let ask = Recovery::Ask { channel: line.ledgers[0], round: None };
    assert_mentions(&refusal(line.tell(B, I, Message::Recovery(ask))), "unknown");
}

#[test]
fn a_peer_that_never_answers_a_check_is_still_challenged_and_delays_no_other() {
    let mut line = Line::new(1);
    line.vanish(A);
    line.restart(I);
    let started = line.propose_along(&[I, B], 10).unwrap();
    line.wait_for(I, started.channel_id, Open);
    let ledger = line.ledgers[0];
    line.close(I, ledger).unwrap();
    line.finish_with(&[(I, 0), (B, 0)]);
}

#[test]
fn a_refused_check_is_followed_by_a_question_whatever_its_wording() {
    let mut line = Line::new(0);
    line.hold(is_check);
    line.restart(A);
    let started = line.propose(10);
    assert_eq!(line.status(A, started.channel_id), Some(Proposed));
    let refusal = Some("any wording".into());
    let acks = vec![Ack { number: line.held()[0].number, refusal, code: None }];
    line.drop_held();
    line.hold(|mail| matches!(mail.message, Message::Recovery(Recovery::Ask { .. })));
    line.inject(1, A, Frame { acks, ..Frame::default() }.encode());
    line.settle();
    assert_eq!(line.status(A, started.channel_id), Some(Proposed));
    line.release_held();
    line.settle();
    line.assert_all(started.channel_id, Open);
}

#[test]
fn after_a_restart_a_payer_pays_and_closes_with_the_payee_out_of_reach() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(3);
    line.partition(A, B);
    line.restart(A);
    line.pay(A, id, 1).unwrap();
    line.close(A, id).unwrap();
    line.wait_for(A, id, Complete);
    line.finish_with(&[(A, -4), (B, 4)]);
    assert_eq!(line.challenges().count(), 0);
}

//! A node is restored from a backup that is older than what it has signed.

use nitro_protocols::{Dialect, Recovery};
use nitro_tests::simulator::{Loss, run_with_loss};

use crate::line::*;

/// Between them, each node leads and follows on each side, under each app.
const LINES: [fn(usize) -> Line; 4] = [Line::new, Line::mirrored, Line::first_app, |hubs| {
    Line::bare(hubs, World::use_first_app).funded(Address::ZERO, 1)
}];

pub(crate) fn revive(line: &mut Line, backup: &Backup, node: NodeId) {
    line.restore(backup);
    line.restart(node);
}

#[test]
fn any_node_catches_up_with_what_was_paid_closed_and_opened_since() {
    for (make, node) in LINES.into_iter().flat_map(|make| [A, I, B].map(|node| (make, node))) {
        let mut line = make(1);
        let (closed, kept) = (line.open_and_pay(3), line.open_and_pay(1));
        let backup = line.back_up(node);
        line.pay(A, closed, 4).unwrap();
        line.pay(A, kept, 5).unwrap();
        line.close_and_rest(A, closed);
        let later = line.open(20);
        line.pay(A, later, 9).unwrap();
        line.rest();

        revive(&mut line, &backup, node);
        line.rest();
        let seen =
            |id| line.nodes[node].payments.get(&id).map(|c| (c.status, c.paid, c.enforceable));
        let paid = |paid: u64| Amount::from(if node == I { 0 } else { paid });
        assert_eq!(seen(closed), Some((Complete, 7.into(), true)));
        assert_eq!(seen(kept), Some((Open, paid(6), true)));
        assert_eq!(seen(later), Some((Open, paid(9), true)));
        line.finish_with(&[(A, -22), (I, 0), (B, 22)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn any_node_may_be_backed_up_and_lost_at_any_two_moments_of_a_channels_life() {
    const MOMENTS: u64 = 22;
    for (make, node) in LINES.into_iter().flat_map(|make| [A, I, B].map(|node| (make, node))) {
        for (copied, lost) in (1..=MOMENTS).map(|lost| (lost * (lost % 3) / 3, lost)) {
            let mut line = make(1);
            let mut backup = line.back_up(node);
            let id = line.propose_along(&[A, I, B], 50).unwrap().channel_id;
            let mut is_paid = false;
            for moment in 1..=lost {
                if moment == copied {
                    backup = line.back_up(node);
                }
                if line.status(B, id) == Some(Open) && !is_paid && line.pay(A, id, 3).is_ok() {
                    line.close(B, id).unwrap();
                    is_paid = true;
                }
                line.run_for(1);
            }
            revive(&mut line, &backup, node);
            let paid = if is_paid { 3 } else { 0 };
            line.finish_with(&[(A, -paid), (I, 0), (B, paid)]);
            assert_eq!(line.challenges().count(), 0);
        }
    }
}

#[test]
fn a_payer_takes_back_from_the_payee_a_turn_1_that_its_hub_never_got() {
    let mut line = Line::new(1);
    let backup = line.back_up(A);
    line.hold(|mail| (mail.from, mail.to) == (A, I) && is_turn(mail, 1));
    let id = line.propose(50).channel_id;
    line.wait_for(B, id, Open);
    line.pay(A, id, 5).unwrap();
    line.run_until("the voucher", |world| world.nodes[B].payments[&id].paid == 5.into());
    line.crash(A);
    line.drop_held();
    line.release_held();
    revive(&mut line, &backup, A);
    line.finish_with(&[(A, -5), (I, 0), (B, 5)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_payee_that_signed_turn_1_waives_nothing_before_its_payer_has_answered() {
    for make in LINES {
        let mut line = make(1);
        let backup = line.back_up(B);
        line.hold(|mail| (mail.from, mail.to) == (A, I) && is_turn(mail, 1));
        let id = line.propose(50).channel_id;
        line.wait_for(B, id, Open);
        line.pay(A, id, 5).unwrap();
        line.run_until("the voucher", |world| world.nodes[B].payments[&id].paid == 5.into());
        line.hold(|mail| (mail.from, mail.to) == (A, B));
        revive(&mut line, &backup, B);
        line.run_for(SECOND);
        line.release_held();
        line.finish_with(&[(A, -5), (I, 0), (B, 5)]);
    }
}

#[test]
fn a_payee_that_had_waived_counts_no_voucher_after_a_restore() {
    for make in LINES {
        let mut line = make(1);
        line.hold(|mail| mail.to == B && (mail.from == A || is_turn(mail, 1)));
        let started = line.propose(50);
        line.wait_for(A, started.channel_id, Open);
        line.pay(A, started.channel_id, 5).unwrap();
        line.hold(|mail| mail.to == B);
        line.cancel(B, started).unwrap();
        line.settle();
        let backup = line.back_up(B);
        line.release_held();
        line.hold(|mail| (mail.from, mail.to) == (I, B));
        revive(&mut line, &backup, B);
        line.run_for(SECOND);
        assert_eq!(line.nodes[B].payments[&started.channel_id].paid, Amount::ZERO);
        line.release_held();
        line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
    }
}

#[test]
fn a_payee_whose_waiver_is_still_on_its_way_agrees_to_no_close() {
    for make in LINES {
        let mut line = make(1);
        line.hold(|mail| mail.to == B && (mail.from == A || is_turn(mail, 1)));
        let started = line.propose(50);
        line.wait_for(A, started.channel_id, Open);
        line.hold(|mail| mail.from == B && matches!(mail.message, Message::Abort { .. }));
        line.cancel(B, started).unwrap();
        let backup = line.back_up(B);
        revive(&mut line, &backup, B);
        line.close(A, started.channel_id).unwrap();
        line.hold(|mail| mail.from == B && (is_turn(mail, 2) || is_cash_out(mail)));
        line.run_for(SECOND);
        assert!(
            !line
                .held()
                .iter()
                .any(|mail| mail.from == B && (is_turn(mail, 2) || is_cash_out(mail)))
        );
        line.release_held();
        line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_reservation_in_the_backup_does_not_call_off_the_peers_withdrawal() {
    let mut line = Line::new(1);
    line.hold(is_ledger_update);
    let (id, ledger) = (line.propose(50).channel_id, line.ledgers[0]);
    let backup = line.back_up(I);
    line.release_held();
    line.rest();
    line.close_and_rest(A, id);
    line.hold(
        |mail| matches!(&mail.message, Message::Signatures { state, .. } if state.state.is_final),
    );
    line.withdraw(A, ledger, 30).unwrap();
    line.run_until("the handover", |world| !world.held().is_empty());
    line.release_held();
    line.hold(|mail| mail.from == B);
    revive(&mut line, &backup, I);
    line.run_for(SECOND);
    line.release_held();
    line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
    assert_eq!(line.nodes[A].ledgers[&ledger].withdrawn, Some(30.into()));
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn seeded_backups_under_load_close_without_a_conflicting_signature() {
    let mut renewals = 0;
    for seed in 0..120 {
        println!("seed {seed}");
        let world = run_with_loss(seed, Loss::Restored, false);
        let is_renewal = |m: &&Mail| matches!(m.message, Message::Recovery(Recovery::Renew { .. }));
        renewals += world.mail().iter().filter(is_renewal).count();
    }
    assert!(renewals >= 50, "only {renewals} ledgers were renewed");
}

#[test]
fn a_restored_channel_takes_on_nothing_new_and_says_why() {
    for node in [A, I, B] {
        let mut line = Line::new(1);
        let id = line.open_and_pay(3);
        let backup = line.back_up(node);
        let make = Request::CreateVoucher(CreateVoucher::new(id, 2.into()));
        let voucher: Voucher = line.call(A, make.clone()).unwrap();
        let bring = Request::receive_voucher(voucher.into());
        assert_eq!(line.call::<Received>(B, bring.clone()).unwrap().delta, 2.into());
        revive(&mut line, &backup, node);
        line.rest();

        let errors = match node {
            A => vec![line.pay(A, id, 1).unwrap_err(), line.call::<Voucher>(A, make).unwrap_err()],
            B => vec![line.call::<Received>(B, bring).unwrap_err()],
            _ => Vec::new(),
        };
        for error in errors {
            assert_eq!(error.kind, ErrorKind::WrongStatus);
            assert_mentions(&error.message, "restored from a backup");
        }
        let reason = match line.propose_along(&[A, I, B], 10) {
            Ok(started) => {
                line.rest();
                line.failure(A, started)
            }
            Err(error) => error.message,
        };
        assert_mentions(&reason, "can only be closed");
        line.finish_with(&[(A, -5), (B, 5)]);
    }
}

#[test]
fn ledgers_and_channels_opened_after_a_restore_work_as_ever() {
    let mut line = Line::new(0);
    let backup = line.back_up(A);
    revive(&mut line, &backup, A);
    line.propose_ledger(A, 1, 30, 0);
    line.rest();
    let id = line.open(20);
    line.restart(A);
    line.pay(A, id, 4).unwrap();
    line.vanish(1);
    line.close_and_rest(A, id);
    assert!(line.challenges().any(|challenged| challenged == id));
}

#[test]
fn a_ledger_that_the_backup_never_knew_is_recovered_with_its_channels() {
    for node in [A, I, B] {
        let line = Line::bare(1, |_| {});
        let backup = line.back_up(node);
        let mut line = line.funded(Address::ZERO, 0);
        line.open_and_pay(8);
        revive(&mut line, &backup, node);
        line.run_for(5 * SECOND);
        line.finish_with(&[(A, -8), (I, 0), (B, 8)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn its_share_of_an_unknown_ledger_that_the_peer_has_left_is_withdrawn() {
    let line = Line::bare(0, |_| {});
    let backup = line.back_up(A);
    let mut line = line.funded(Address::ZERO, 0);
    line.open_and_pay(8);
    line.crash(A);
    let ledger = line.ledgers[0];
    line.force(1, ledger).unwrap();
    line.wait_for(1, ledger, Complete);
    line.restore(&backup);
    line.start(A);
    line.poll(A);
    line.wait_for(A, ledger, Complete);
    assert_eq!([A, 1].map(|node| line.gain(node, Address::ZERO)), [-8, 8]);
}

#[test]
fn without_an_answer_it_waits_says_for_whom_and_challenges_only_by_force() {
    let mut line = Line::new(0);
    let (id, ledger) = (line.open_and_pay(3), line.ledgers[0]);
    let backup = line.back_up(1);
    line.vanish(A);
    revive(&mut line, &backup, 1);
    let closes = [id, ledger].map(|channel| line.close(1, channel).unwrap());
    line.run_for(5 * TIMEOUT);
    for started in closes {
        let peer = line.address(A).to_string();
        assert_mentions(&line.waiting_for(1, started), &format!("{peer} to show"));
    }
    assert!(
        !line.nodes[1].payments[&id].enforceable && !line.nodes[1].ledgers[&ledger].enforceable
    );
    assert_eq!(line.challenges().count(), 0);

    line.force(1, ledger).unwrap();
    line.finish_with(&[(1, 3)]);
}

#[test]
fn a_dispute_in_the_backup_is_not_taken_to_the_chain() {
    let mut line = Line::new(0);
    let ledger = line.ledgers[0];
    line.nodes[A].transacts = false;
    let started = line.force(A, ledger).unwrap();
    let backup = line.back_up(A);
    line.restore(&backup);
    line.nodes[A].transacts = true;
    line.restart(A);
    line.run_for(5 * TIMEOUT);
    assert_eq!(line.challenges().count(), 0);
    assert_mentions(&line.waiting_for(A, started), "force");
    line.force(A, ledger).unwrap();
    line.finish_with(&[(A, 0), (1, 0)]);
}

#[test]
fn it_answers_a_challenge_with_what_it_has_caught_up_with() {
    let mut line = Line::new(0);
    let backup = line.back_up(1);
    let id = line.open_and_pay(7);
    line.close_and_rest(A, id);
    revive(&mut line, &backup, 1);
    line.rest();
    line.turn_cheat(A);
    let ledger = line.ledgers[0];
    line.challenge(A, ledger, 1).unwrap();
    line.finish_with(&[(1, 7)]);
}

#[test]
fn a_challenged_payee_waits_for_its_best_voucher_before_it_redeems() {
    for make in APPS {
        let mut line = make(1);
        let id = line.open_and_pay(3);
        let backup = line.back_up(B);
        line.pay(A, id, 4).unwrap();
        line.rest();
        line.restore(&backup);
        line.force(I, id).unwrap();
        line.run_for(5 * SECOND);
        line.hold(|mail| mail.from == A && mail.to == B);
        line.restart(B);
        line.run_for(10 * SECOND);
        line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
    }
}

#[test]
fn a_payee_that_had_opened_waits_for_its_payer_though_its_hub_says_that_it_waived() {
    for app in EITHER_APP {
        let mut line = Line::bare(1, app).funded(Address::ZERO, 1);
        let channel = line.open_and_pay(3);
        let backup = line.back_up(B);
        line.pay(A, channel, 4).unwrap();
        line.rest();
        // The hub's core believes this, and so tells the lie.
        line.hold(|mail| is_ledger_update(mail) || (mail.from, mail.to) == (A, B));
        line.hold(|mail| (mail.from, mail.to) == (I, A));
        line.turn_cheat(I);
        let waiver = Message::Abort { channel, reason: "made up".into(), released: true };
        line.tell(B, I, waiver).unwrap().unwrap();
        line.judge.nodes[B].lies = false;
        revive(&mut line, &backup, B);
        line.run_for(SECOND);
        line.dispute_without_voucher(I, channel);
        line.run_for(10 * SECOND);
        assert_eq!(line.challenges().count(), 1);
        line.release_held();
        line.run_for(SECOND);
        let ledger = line.ledgers[1];
        line.force(B, ledger).unwrap();
        line.finish_with(&[(B, 7)]);
    }
}

#[test]
fn a_leader_skips_the_turn_of_an_update_that_arrives_after_its_restore() {
    for is_delivered in [false, true] {
        let mut line = Line::new(0);
        let (ledger, backup) = (line.ledgers[0], line.back_up(A));
        line.hold(|mail| {
            matches!(mail.message, Message::Update(_) | Message::Recovery(Recovery::Renew { .. }))
        });
        line.propose(50);
        revive(&mut line, &backup, A);
        assert!(line.has_signed(A, ledger, 2) && line.has_signed(A, ledger, 3));
        if is_delivered {
            line.deliver(is_ledger_update);
        }
        line.drop_held();
        line.finish_with(&[(A, 0), (1, 0)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_subscriber_from_before_a_restore_is_told_to_list_again() {
    let mut line = Line::new(0);
    let backup = line.back_up(A);
    line.open_and_pay(3);
    let seq = line.nodes[A].core().committed_seq();
    revive(&mut line, &backup, A);
    let resumed = line.nodes[A].core().backlog(&Subscribe::new().after(seq)).unwrap();
    assert_eq!(resumed.unwrap_err().kind, ErrorKind::EventsExpired);
    assert!(line.nodes[A].core().committed_seq() > seq);
}

#[test]
fn in_go_nitros_dialect_it_signs_only_the_final_state_that_its_peer_has() {
    let mut world = World::speaking(Dialect::GoNitro, 1);
    let [a, b] = [world.add(), world.add()];
    world.introduce(a, b);
    [b, a].into_iter().for_each(|node| world.restart(node));
    let params = world.ledger_with(b, 100, 100);
    let started: Started = world.call(a, Request::CreateLedger { params, wallet: None }).unwrap();
    world.rest();
    let (ledger, backup) = (started.channel_id, world.back_up(a));
    world.restore(&backup);
    world.restart(a);
    world.close(a, ledger).unwrap();
    world.run_for(5 * TIMEOUT);
    assert_eq!((world.nodes[b].ledgers[&ledger].status, world.challenges().count()), (Open, 0));
    world.close(b, ledger).unwrap();
    world.finish();
    assert_eq!(world.challenges().count(), 0);
}

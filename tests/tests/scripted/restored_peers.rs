//! What a restored node asks of peers that are blind, or that leave before they have answered.

use nitro_protocols::{Recovery, Scope};

use crate::line::*;

#[test]
fn a_blind_payee_shows_its_restored_payer_the_voucher_that_it_has_yet_to_count() {
    for is_marked in [true, false] {
        let mut line = Line::new(1);
        let id = line.open_and_pay(3);
        let backup = line.back_up(A);
        line.cut_provider(B, 15 * SECOND, true);
        line.pay(A, id, 4).unwrap();
        line.settle();
        assert_eq!(line.paid(B, id), 3.into());
        if is_marked {
            line.restore(&backup)
        } else {
            line.put_back(&backup)
        }
        line.restart(A);
        line.close(A, id).unwrap();
        line.run_for(20 * SECOND);
        line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_stranger_that_leaves_no_contact_is_asked_when_it_connects_again() {
    let surveys = |world: &World| {
        let is_survey = |mail: &&Mail| {
            mail.to == B
                && matches!(
                    mail.message,
                    Message::Recovery(Recovery::Check { scope: Scope::All, .. })
                )
        };
        world.mail().iter().filter(is_survey).count()
    };
    let mut line = Line::with(0, |world| _ = world.add());
    let backup = line.back_up(A);
    line.restore(&backup);
    line.restart(A);
    line.rest();

    line.connect(B, A);
    line.run_until("the question", |world| surveys(world) == 1);
    line.hang_up(A, B);
    line.rest();
    line.connect(B, A);
    line.rest();
    assert_eq!(surveys(&line), 2);
}

#[test]
fn a_leader_does_not_renew_past_a_countersignature_that_overtook_the_answer() {
    let mut line = Line::new(0);
    let id = line.open_and_pay(3);
    let backup = line.back_up(A);
    line.hold(|mail| {
        matches!(mail.message, Message::Update(_) | Message::Recovery(Recovery::Show { .. }))
    });
    line.close(A, id).unwrap();
    line.settle();
    line.restore(&backup);
    line.restart(A);
    line.deliver(is_ledger_update);
    line.release_held();
    line.finish_with(&[(A, -3), (I, 3)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_withdrawal_goes_ahead_after_a_close_that_reached_nobody() {
    for (node, peer) in [(A, I), (I, A)] {
        let mut line = Line::new(0);
        let old = line.ledgers[0];
        line.hold(move |mail| mail.from == peer && !is_paused(mail));
        line.withdraw(node, old, 30).unwrap();
        line.settle();
        let backup = line.back_up(node);
        line.hold(move |mail| mail.from == node);
        line.close(node, old).unwrap();
        line.settle();
        assert!(line.has_signed(node, old, 2));
        line.restore(&backup);
        line.drop_held();
        line.restart(node);
        line.finish_with(&[(A, 0), (I, 0)]);
        assert_eq!(line.nodes[node].ledgers[&old].withdrawn, Some(30.into()));
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_payee_opens_after_all_once_a_renewal_has_skipped_its_unwinding() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.to == B && is_turn(mail, 1));
    let started = line.propose(50);
    let backup = line.back_up(B);
    line.hold(|mail| mail.from == B);
    line.cancel(B, started).unwrap();
    line.settle();
    assert!(line.held().iter().any(is_ledger_update));
    line.restore(&backup);
    line.drop_held();
    line.restart(B);
    line.rest();
    line.pay(A, started.channel_id, 4).unwrap();
    line.finish_with(&[(A, -4), (I, 0), (B, 4)]);
    assert_eq!(line.challenges().count(), 0);
}

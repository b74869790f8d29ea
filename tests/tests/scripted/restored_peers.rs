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

//! Rules 8 and 13: an honest hub keeps its total, here between two neighbours that collude.
//!
//! Final states belong to the first app. `cash_out_liars` and `windows` have the claim app's hazards.

use nitro_protocols::adjudicator::Call;

use crate::line::*;

pub(crate) fn colluding(mut line: Line) -> Line {
    [A, B].into_iter().for_each(|end| line.turn_cheat(end));
    line
}

pub(crate) fn leave_the_hub_alone(line: &mut Line) {
    [A, B].into_iter().for_each(|end| line.vanish(end));
    line.drop_held();
    line.finish_with(&[(I, 0)]);
}

/// Whether I countersigns this change from the end that leads the ledger of `hop`.
pub(crate) fn countersigns(line: &mut Line, hop: usize, change: Change) -> bool {
    let (leader, ledger) = ([A, B][hop], line.ledgers[hop]);
    let turn = line.turn(leader, ledger) + 1;
    line.tell(leader, I, line.update(leader, ledger, vec![change]).unwrap());
    line.has_signed(I, ledger, turn)
}

pub(crate) fn abort(channel: ChannelId) -> Message {
    Message::Abort { channel, reason: "given up".into(), released: false }
}

#[test]
fn it_signs_no_final_state_before_its_own_turn_1() {
    let mut line = colluding(Line::first_app(1));
    line.hold(|mail| mail.from == B && is_ledger_update(mail));
    let id = line.propose(50).channel_id;
    line.tell(A, I, line.signatures(id, line.final_state(id, 50.into())));
    assert!(!line.has_signed(I, id, 2));
    leave_the_hub_alone(&mut line);
}

#[test]
fn it_signs_no_final_state_once_it_has_begun_to_unwind() {
    let mut line = colluding(Line::first_app(1));
    line.hold(|mail| {
        mail.from == B && is_turn(mail, 1) || matches!(mail.message, Message::Abort { .. })
    });
    let target = line.propose(50).channel_id;
    assert!(line.has_signed(I, target, 1));
    line.tell(B, I, abort(target));
    assert!(countersigns(&mut line, 1, Change::Unwind { target, fee: Amount::ZERO }));
    line.tell(A, I, line.signatures(target, line.final_state(target, 50.into())));
    assert!(!line.has_signed(I, target, 2));
    leave_the_hub_alone(&mut line);
}

#[test]
fn after_its_turn_1_it_unwinds_the_payees_side_first() {
    for make in APPS {
        let mut line = colluding(make(1));
        line.hold(|mail| {
            mail.from == B && is_turn(mail, 1) || matches!(mail.message, Message::Abort { .. })
        });
        let target = line.propose(50).channel_id;
        line.tell(A, I, abort(target));
        assert!(!countersigns(&mut line, 0, Change::Unwind { target, fee: Amount::ZERO }));
        line.redeem_in_collusion(target, 50);
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn before_its_turn_1_it_unwinds_in_any_order_and_then_never_signs_it() {
    for make in APPS {
        let mut line = colluding(make(1));
        line.hold(|mail| {
            mail.from == B && is_ledger_update(mail)
                || matches!(mail.message, Message::Abort { .. })
        });
        let target = line.propose(50).channel_id;
        line.tell(A, I, abort(target));
        assert!(countersigns(&mut line, 0, Change::Unwind { target, fee: Amount::ZERO }));
        line.restart(I);
        line.deliver(is_ledger_update);
        assert!(!line.has_signed(I, target, 1));
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn it_signs_a_removal_only_by_a_final_state_signed_by_all() {
    let mut line = colluding(Line::first_app(1));
    let target = line.open_and_pay(5);
    assert!(!countersigns(&mut line, 1, Change::Remove { target, paid: 50.into() }));
    line.hold(|mail| mail.from == B);
    line.close(A, target).unwrap();
    line.settle();
    assert!(line.has_signed(I, target, 2));
    assert!(!countersigns(&mut line, 0, Change::Remove { target, paid: 5.into() }));
    line.redeem_in_collusion(target, 50);
    leave_the_hub_alone(&mut line);
}

/// A channel closed at 5 of 50, whose guarantee only the ledger of `hop` has removed.
fn half_closed(hop: usize) -> (Line, ChannelId) {
    let mut line = colluding(Line::first_app(1));
    let id = line.open_and_pay(5);
    line.hold(move |mail| mail.from == [B, A][hop] && is_ledger_update(mail));
    line.close(A, id).unwrap();
    line.settle();
    assert_eq!((line.locked(I, hop), line.locked(I, 1 - hop)), (0.into(), 50.into()));
    (line, id)
}

#[test]
fn it_signs_no_removal_at_another_balance_than_the_final_states() {
    for (hop, paid) in [(0, 50), (1, 0)] {
        let (mut line, target) = half_closed(hop);
        assert!(!countersigns(&mut line, 1 - hop, Change::Remove { target, paid: paid.into() }));
        assert!(
            hop == 0 || !countersigns(&mut line, 0, Change::Unwind { target, fee: Amount::ZERO })
        );
        leave_the_hub_alone(&mut line);
    }
}

#[test]
fn it_defends_the_channel_until_both_removals_are_signed() {
    let (mut line, id) = half_closed(0);
    line.redeem_in_collusion(id, 50);
    line.crash_for(I, CHALLENGE / 2);
    line.run_for(CHALLENGE / 2);
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, id), 5.into());

    let (mut line, id) = half_closed(1);
    line.challenge(A, id, 1).unwrap();
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, id), 5.into());
}

#[test]
fn once_challenged_it_goes_only_by_the_confirmed_outcome() {
    let mut line = colluding(Line::first_app(1));
    let target = line.open_and_pay(5);
    line.hold(|mail| mail.from == B);
    line.close(A, target).unwrap();
    line.settle();
    line.redeem_in_collusion(target, 50);
    // The final state is whole only when it is too late to conclude with it.
    line.cut_provider(A, 2 * CHALLENGE, false);
    line.run_until("the challenge to finalise", |world| {
        world.chain.status(target).is_finalized(world.chain.time())
    });
    line.deliver(|mail| is_turn(mail, 2));
    assert!(line.channel(target).whole_at(I).any(|state| state.part.is_final));
    leave_the_hub_alone(&mut line);
    assert_eq!(line.paid(I, target), 50.into());
}

#[test]
fn a_finalised_channel_cannot_be_changed_and_nothing_leaves_a_ledger_before_its_guarantee() {
    let mut line = colluding(Line::first_app(1));
    let (id, ledger) = (line.open_and_pay(5), line.ledgers[1]);
    line.crash(I);
    line.redeem_in_collusion(id, 50);
    line.challenge(B, ledger, 2).unwrap();
    line.donate(id);
    line.warp(2 * CHALLENGE);
    for channel in [id, ledger] {
        let (_, from) = line.channel(channel).recorded(&line.chain.status(channel)).unwrap();
        for indices in [vec![], vec![0], vec![1], vec![0, 1]] {
            assert!(
                line.transact(B, &Call::Transfer { channel, from: from.clone(), indices }).is_err()
            );
        }
    }
    leave_the_hub_alone(&mut line);
}

#[test]
fn an_old_ledger_state_that_finalises_is_left_through_channels_closed_long_ago() {
    for make in APPS {
        let mut line = make(1);
        let (id, ledger) = (line.open_and_pay(5), line.ledgers[0]);
        line.close_and_rest(A, id);
        line.crash(I);
        line.turn_cheat(A);
        line.challenge(A, ledger, 2).unwrap();
        line.vanish(A);
        line.warp(2 * CHALLENGE);
        line.finish_with(&[(I, 0), (B, 5)]);
        assert!(line.chain.transactions().any(|sent| sent.call.name() == "reclaim"));
    }
}

#[test]
fn an_old_ledger_state_that_finalises_is_left_through_a_channel_that_never_opened() {
    for make in APPS {
        let mut line = make(1);
        line.hold(|mail| mail.from == B && is_ledger_update(mail));
        let (started, ledger) = (line.propose(50), line.ledgers[0]);
        line.cancel(I, started).unwrap();
        line.release_held();
        line.rest();
        line.assert_untouched();
        line.crash(I);
        line.turn_cheat(A);
        line.challenge(A, ledger, 2).unwrap();
        line.vanish(A);
        line.warp(2 * CHALLENGE);
        line.finish_with(&[(I, 0), (B, 0)]);
    }
}

#[test]
fn it_signs_no_final_state_while_its_turn_1_has_not_left() {
    let mut line = colluding(Line::first_app(1));
    line.hold(|mail| mail.to == I && is_turn(mail, 1));
    let id = line.propose(50).channel_id;
    let verdict = line.tell(A, I, line.signatures(id, line.final_state(id, 50.into())));
    assert_mentions(&refusal(verdict), "never funded");
    line.tell(B, I, abort(id));
    assert!(!line.has_signed(I, id, 2));
    leave_the_hub_alone(&mut line);
}

#[test]
fn it_shows_no_payment_by_a_final_state_that_may_miss_the_deadline() {
    let mut line = colluding(Line::first_app(1));
    let id = line.open_and_pay(7);
    line.hold(|mail| mail.from == B && is_turn(mail, 2));
    line.close(A, id).unwrap();
    line.settle();
    line.force(I, id).unwrap();
    line.run_for(10 * SECOND);
    line.nodes[I].transacts = false;
    line.release_held();
    line.settle();
    assert_eq!((line.status(I, id), line.paid(I, id)), (Some(Disputed), Amount::ZERO));
}

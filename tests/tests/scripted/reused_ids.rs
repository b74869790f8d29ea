//! A peer proposes again a channel that the node has signed and forgotten. The old final state
//! would hold for the new channel.

use nitro_protocols::{Dialect, Recovery};

use crate::line::*;

/// Each leaves I down, with a store that lacks what came after the backup.
const LOSSES: [fn(&mut World, Backup); 3] = [
    |world, backup| world.restore(&backup),
    |world, backup| world.put_back(&backup.emptied()),
    // Nothing marks an old copy, so only the proposal's age gives it away.
    |world, backup| {
        world.put_back(&backup);
        world.warp(3 * 3600 * SECOND);
    },
];

fn proposal_of(line: &Line, id: ChannelId) -> Message {
    let mut sent = line.mail().iter().map(|mail| &mail.message);
    sent.find(|message| message.is_proposal() && message.channel() == id).unwrap().clone()
}

/// Starts I, and keeps A from showing it what it has forgotten.
fn restart_in_the_dark(line: &mut Line) {
    line.hold(|mail| matches!(mail.message, Message::Recovery(Recovery::Show { .. })));
    line.restart(I);
}

#[test]
fn a_ledger_that_was_given_up_is_not_accepted_again() {
    for lose in LOSSES {
        let mut line = Line::bare(0, |_| {});
        let backup = line.back_up(I);
        line.nodes[A].transacts = false;
        let started = line.propose_ledger(A, I, 1, DEPOSIT);
        line.settle();
        line.cancel(A, started).unwrap();
        line.rest();
        assert!(line.has_signed(I, started.channel_id, 2));

        lose(&mut line, backup);
        restart_in_the_dark(&mut line);
        let again = proposal_of(&line, started.channel_id);
        assert_mentions(&refusal(line.tell(A, I, again)), "its id is dated");
        line.nodes[A].transacts = true;
        let fresh = line.propose_ledger(A, I, 1, DEPOSIT).channel_id;
        line.wait_for(I, fresh, Open);
    }
}

#[test]
fn a_payment_channel_that_has_closed_is_not_accepted_again_on_a_new_ledger() {
    for lose in LOSSES {
        let line = Line::bare(0, |_| {});
        let backup = line.back_up(I);
        let mut line = line.funded(Address::ZERO, 0);
        let id = line.open(50);
        line.finish();

        lose(&mut line, backup);
        restart_in_the_dark(&mut line);
        let ledger = line.propose_ledger(A, I, DEPOSIT, 0).channel_id;
        line.wait_for(I, ledger, Open);
        let Message::Propose { fixed, state, fee, .. } = proposal_of(&line, id) else { panic!() };
        let again = Message::Propose { fixed, state, fee, ledger: Some(ledger), replaces: None };
        assert_mentions(&refusal(line.tell(A, I, again)), "its id is dated");
    }
}

#[test]
fn an_old_copy_that_a_peer_has_exposed_accepts_nothing_from_before_its_start() {
    let mut line = Line::bare(0, |_| {});
    let copy = line.back_up(I);
    line.restart(I);
    let ledger = line.propose_ledger(A, I, 1, DEPOSIT).channel_id;
    line.finish();
    line.put_back(&copy);
    restart_in_the_dark(&mut line);
    let again = proposal_of(&line, ledger);
    assert_mentions(&refusal(line.tell(A, I, again)), "its id is dated");
}

/// An id from the future would look new after a loss.
#[test]
fn nothing_is_signed_before_the_time_in_its_id() {
    let mut line = Line::new(0);
    line.corrupt(A);
    let dated = |line: &mut Line, seconds_ahead: u64| {
        let (mut fixed, state) = line.draft(&[A, I], 1, Some(0));
        fixed.nonce = (line.now() / SECOND + seconds_ahead) << 32;
        (fixed.id(), line.proposal((fixed, state), None))
    };
    let (_, far) = dated(&mut line, 3600);
    assert_mentions(&refusal(line.tell(A, I, far)), "clock");
    let (id, near) = dated(&mut line, 5);
    assert_eq!(line.tell(A, I, near), None);
    line.run_for(3 * SECOND);
    assert_eq!(line.status(I, id), None);
    line.run_for(2 * SECOND);
    assert!(line.has_signed(I, id, 0));
}

#[test]
fn a_proposer_whose_clock_is_wrong_dates_its_ids_by_its_neighbours() {
    for skew in [-3_600_000, 3_600_000] {
        let mut line = Line::bare(1, |world| world.nodes[A].skew = skew).funded(Address::ZERO, 0);
        let next = line.withdraw(A, line.ledgers[0], 30).unwrap().channel_id;
        line.wait_for(A, next, Open);
        line.open_and_pay(4);
        line.finish_with(&[(A, -4), (I, 0), (B, 4)]);
    }
}

#[test]
fn a_proposal_that_waited_for_a_restart_is_accepted() {
    let mut line = Line::new(1);
    line.crash(B);
    let id = line.propose(50).channel_id;
    line.run_for(TIMEOUT / 3);
    line.start(B);
    line.rest();
    line.assert_all(id, Open);
}

#[test]
fn in_go_nitros_dialect_a_restored_node_accepts_no_ledger_and_still_proposes_them() {
    let mut world = World::speaking(Dialect::GoNitro, 1);
    let [a, b] = [world.add(), world.add()];
    world.introduce(a, b);
    world.introduce(b, a);
    [b, a].into_iter().for_each(|node| world.restart(node));
    let backup = world.back_up(b);
    world.restore(&backup);
    world.restart(b);
    for (from, to, status) in [(a, b, Failed), (b, a, Open)] {
        let params = world.ledger_with(to, 100, 100);
        let started: Started =
            world.call(from, Request::CreateLedger { params, wallet: None }).unwrap();
        world.rest();
        assert_eq!(world.nodes[from].ledgers[&started.channel_id].status, status);
    }
}

#[test]
fn a_neighbours_clock_is_believed_only_within_a_day() {
    let mut line = Line::bare(0, |world| world.nodes[I].skew = 25 * 3_600_000);
    let started = line.propose_ledger(A, I, 1, 0);
    assert!(line.channel(started.channel_id).fixed.date() <= line.now());
    line.rest();
    assert_mentions(&line.failure(A, started), "clock");
}

//! Rules 11 and 12: every objective ends, by a timeout or a cancellation if need be.

use std::time::Duration;

use crate::line::*;

#[test]
fn an_objective_says_whom_it_waits_for_and_fails_at_its_timeout() {
    let mut line = Line::new(1);
    line.crash(B);
    let started = line.propose(50);
    line.run_for(TIMEOUT - SECOND);
    let asked: Box<Objective> =
        line.call(I, Request::GetObjective(GetObjective::new(started.objective_id))).unwrap();
    for objective in [&asked, line.objective(I, started)] {
        assert_mentions(objective.waiting_for.as_ref().unwrap(), &line.address(B).to_string());
    }
    line.run_for(2 * SECOND);
    [A, I].into_iter().for_each(|node| assert_mentions(&line.failure(node, started), "time"));
    line.start(B);
    line.rest();
    line.assert_untouched();
    line.open(100);
}

#[test]
fn a_ledger_with_a_peer_that_is_offline_waits_and_then_fails() {
    let mut line = Line::bare(0, |_| {});
    line.crash(I);
    let late = line.propose_ledger(A, I, 10, 10);
    line.run_for(TIMEOUT + SECOND);
    assert_mentions(&line.failure(A, late), "time");
    let timely = line.propose_ledger(A, I, 10, 10);
    line.start(I);
    line.rest();
    line.assert_all(timely.channel_id, Open);
    line.finish_with(&[(A, 0), (I, 0)]);
}

#[test]
fn a_timeout_runs_on_across_a_restart() {
    let mut line = Line::new(1);
    line.crash(I);
    let started = line.propose(50);
    line.run_for(TIMEOUT / 2);
    line.restart(A);
    line.run_for(TIMEOUT / 2 + SECOND);
    line.failure(A, started);
}

#[test]
fn a_cancellation_at_any_point_unwinds_without_the_chain() {
    for make in [Line::new, Line::mirrored] {
        for canceller in [A, I, B] {
            for delivered in 0.. {
                let mut line = make(1);
                line.hold(|_| true);
                let started = line.propose(50);
                (0..delivered).for_each(|_| line.deliver(|_| true));
                match line.status(canceller, started.channel_id) {
                    None => continue,
                    Some(Proposed) => drop(line.cancel(canceller, started).unwrap()),
                    Some(_) => break,
                }
                line.release_held();
                line.rest();
                assert_mentions(&line.failure(canceller, started), "cancel");
                line.assert_untouched();
            }
        }
    }
}

#[test]
fn the_reason_reaches_every_participant() {
    let mut line = Line::new(2);
    line.hold(is_ledger_update);
    let started = line.propose(50);
    line.cancel(1, started).unwrap();
    line.release_held();
    line.rest();
    (0..4).for_each(|node| assert_mentions(&line.failure(node, started), "cancel"));
    line.assert_all(started.channel_id, Failed);
    line.assert_untouched();
    line.open(100);
}

#[test]
fn a_cancelled_ledger_gives_the_deposit_back() {
    let mut line = Line::bare(0, |_| {});
    let started = line.propose_ledger(A, I, 10, 20);
    line.settle();
    line.poll(A);
    line.cancel(A, started).unwrap();
    line.finish_with(&[(A, 0), (I, 0)]);
    [A, I].into_iter().for_each(|node| assert_mentions(&line.failure(node, started), "cancel"));
}

#[test]
fn neither_a_close_nor_what_has_ended_can_be_cancelled() {
    let mut line = Line::new(1);
    let opening = line.propose(50);
    assert_eq!(line.cancel(A, opening).unwrap_err().kind, ErrorKind::WrongStatus);
    let closing = line.close(A, opening.channel_id).unwrap();
    assert_eq!(line.cancel(A, closing).unwrap_err().kind, ErrorKind::WrongStatus);
}

#[test]
fn a_close_that_times_out_goes_to_the_chain_and_spares_the_other_ledger() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(7);
    line.vanish(A);
    let closing = line.close(B, id).unwrap();
    line.run_for(TIMEOUT - SECOND);
    assert_eq!(line.challenges().count(), 0);
    line.rest();
    assert_eq!(
        (line.objective(B, closing).status, line.paid(B, id)),
        (ObjectiveStatus::Completed, 7.into())
    );
    assert_eq!(line.status(B, line.ledgers[1]), Some(Open));
    line.finish_with(&[(I, 0), (B, 7)]);
}

#[test]
fn a_hub_closes_a_channel_that_has_idled() {
    let idle = 30 * SECOND;
    let mut line = Line::with(1, |world| {
        world.nodes[I].config.close_idle_after = Some(Duration::from_millis(idle))
    });
    let id = line.propose(50).channel_id;
    line.pay(A, id, 7).unwrap();
    line.restart(I);
    line.run_for(idle - 5 * SECOND);
    line.assert_all(id, Open);
    line.run_for(10 * SECOND);
    line.assert_completed_once(id, 7, 43);
}

#[test]
fn a_wait_ends_with_its_objective_or_at_its_own_timeout() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.to == B);
    let started = line.propose(50);
    let wait =
        |ms: u64| Request::WaitObjective(WaitObjective::new(started.objective_id).timeout_ms(ms));
    let (short, long) = (line.submit(A, wait(SECOND)), line.submit(A, wait(TIMEOUT)));
    line.run_for(2 * SECOND);
    line.release_held();
    line.settle();
    let statuses = [short, long].map(|call| match line.answer_to(call) {
        Some(Ok(Reply::Objective(objective))) => objective.status,
        other => panic!("{other:?}"),
    });
    assert_eq!(statuses, [ObjectiveStatus::Running, ObjectiveStatus::Completed]);
    assert_eq!(
        line.call::<Box<Objective>>(A, wait(TIMEOUT)).unwrap().status,
        ObjectiveStatus::Completed
    );
}

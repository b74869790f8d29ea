//! Adding to a ledger that is in use. A leads the ledger, and I follows.

use nitro_protocols::{TopUpStep, adjudicator::Call};

use crate::line::*;

fn status(line: &Line, node: NodeId, started: Started) -> ObjectiveStatus {
    line.objective(node, started).status
}

fn is_depositing(world: &World, node: NodeId) -> bool {
    world.wants(node).any(|call| matches!(call, Call::Deposit { .. }))
}

#[test]
fn either_side_tops_up_while_channels_open_pay_and_close() {
    for (node, balances) in [(A, [126, 104]), (I, [96, 134])] {
        let mut line = Line::new(1);
        let (ledger, running) = (line.ledgers[0], line.open(50));
        let started = line.stall_top_up(node, ledger);

        line.pay(A, running, 4).unwrap();
        line.close(A, running).unwrap();
        line.settle();
        let error = line.propose_along(&[A, I, B], 97).unwrap_err();
        assert_eq!(error.data["available"], "96");
        let during = line.propose(96).channel_id;
        line.assert_all(during, Open);
        line.close(A, during).unwrap();
        assert_eq!(status(&line, node, started), ObjectiveStatus::Running);

        line.nodes[node].transacts = true;
        line.rest();
        assert_eq!(status(&line, node, started), ObjectiveStatus::Completed);
        assert_eq!(line.balances(A, ledger), balances);
        line.finish_with(&[(A, -4), (I, 0), (B, 4)]);
    }
}

#[test]
fn there_is_one_at_a_time_and_the_leaders_goes_first() {
    let mut line = Line::new(0);
    let ledger = line.ledgers[0];
    let [first, second] = [A, I].map(|node| line.top_up(node, ledger, 10).unwrap());
    assert_mentions(&line.top_up(A, ledger, 1).unwrap_err().message, "under way");
    assert_mentions(&line.withdraw(A, ledger, 1).unwrap_err().message, "under way");
    line.rest();
    assert_eq!(status(&line, A, first), ObjectiveStatus::Completed);
    assert_mentions(&line.failure(I, second), "under way");
    line.top_up(I, ledger, 5).unwrap();
    line.rest();
    assert_eq!(line.balances(A, ledger), [110, 105]);
    assert_eq!(line.top_up(A, ledger, 0).unwrap_err().kind, ErrorKind::InvalidParams);
}

#[test]
fn each_has_an_objective_that_is_listed_page_by_page() {
    let mut line = Line::new(1);
    let ids = [1, 2, 3].map(|amount| {
        let started = line.top_up(I, line.ledgers[0], amount).unwrap();
        line.rest();
        assert_eq!(started.objective_id.to_string().parse(), Ok(started.objective_id));
        started.objective_id
    });
    line.restart(I);
    let (mut listed, mut list) = (Vec::new(), List::new().limit(1usize));
    loop {
        let page: Page<Objective> = line.call(I, Request::ListObjectives(list.clone())).unwrap();
        listed.extend(page.items.iter().map(|objective| objective.objective_id));
        list.after = page.next;
        if list.after.is_none() {
            break;
        }
    }
    listed.sort();
    assert_eq!(listed, line.nodes[I].objectives.keys().copied().collect::<Vec<_>>());
    assert!(ids.iter().all(|id| listed.contains(id)));
}

#[test]
fn one_that_is_never_deposited_is_dropped_and_blocks_no_other() {
    for node in [A, I] {
        let mut line = Line::new(0);
        let ledger = line.ledgers[0];
        let started = line.top_up(node, ledger, WALLET).unwrap();
        line.rest();
        assert_mentions(
            &line.failure(node, started),
            "timed out waiting for this node's `deposit`",
        );
        line.assert_untouched();
        line.top_up(node, ledger, 1).unwrap();
        line.rest();
        assert_eq!(line.balances(node, ledger), [101, 100]);
    }
}

#[test]
fn a_cancelled_deposit_that_lands_all_the_same_is_merged() {
    for node in [A, I] {
        let mut line = Line::with(0, |world| world.confirmations = 3);
        let ledger = line.ledgers[0];
        let started = line.top_up(node, ledger, 30).unwrap();
        line.run_until("the deposit", |world| {
            world.chain.holdings(Address::ZERO, ledger) == 230.into()
        });
        assert_eq!(line.cancel(node, started).unwrap().status, ObjectiveStatus::Running);
        line.rest();
        assert_eq!(line.balances(node, ledger), [130, 100]);
        line.finish_with(&[(A, 0), (I, 0)]);
    }
}

#[test]
fn a_lying_leader_can_neither_merge_what_is_missing_nor_drop_what_may_land() {
    for (depositor, step) in [(A, TopUpStep::Merge), (I, TopUpStep::Drop)] {
        let mut line = Line::new(0);
        let ledger = line.ledgers[0];
        line.stall_top_up(depositor, ledger);
        line.settle();
        line.corrupt(A);
        let update = line.update_with(A, ledger, Vec::new(), Some(step)).unwrap();
        assert_eq!(line.tell(A, I, update), None);
        assert!(!line.has_signed(I, ledger, 3));
    }
}

#[test]
fn a_deposit_that_the_peer_never_merges_comes_back_from_the_chain() {
    for (node, peer) in [(A, I), (I, A)] {
        let mut line = Line::new(0);
        let ledger = line.ledgers[0];
        let started = line.top_up(node, ledger, 30).unwrap();
        line.run_until("the deposit", |world| is_depositing(world, node));
        line.vanish(peer);
        line.run_until("its landing", |world| !is_depositing(world, node));
        assert_eq!(line.chain.holdings(Address::ZERO, ledger), 230.into());
        line.rest();
        assert_mentions(&line.failure(node, started), "in dispute");
        assert_eq!(
            (line.status(node, ledger), line.balances(node, ledger)),
            (Some(Complete), [130, 100])
        );
        assert_eq!(line.gain(node, Address::ZERO), 0);
    }
}

#[test]
fn a_close_waits_for_a_top_up() {
    let mut line = Line::new(0);
    line.top_up(A, line.ledgers[0], 30).unwrap();
    line.settle();
    line.close_and_rest(I, line.ledgers[0]);
    line.finish_with(&[(A, 0), (I, 0)]);
    assert_eq!(line.challenges().count(), 0);
}

//! Nodes that stay away for many periods, behind a guardian.

use nitro_engine::{chain::ChainCommand, figures::Cover, guardian::Effects};
use nitro_store::{Batch, MemoryStore, Store, Table};

use crate::line::*;

/// The guardian that [`guarded`] adds.
pub(crate) const HONEST: usize = 0;

pub(crate) fn guarded(line: &mut Line, node: NodeId) {
    line.add_guardian(&[node]);
    line.restart(node);
    until_covered(line, node);
}

pub(crate) fn until_covered(line: &mut Line, node: NodeId) {
    line.run_until("the guardian's cover", |world| world.is_covered(node, HONEST));
}

pub(crate) fn cover(line: &Line, node: NodeId) -> Cover {
    line.nodes[node].core().cover().remove(0)
}

fn briefs_held(line: &mut Line) -> usize {
    line.guardian(HONEST).store.scan(Table::Brief, 0, usize::MAX).unwrap().len()
}

/// The names of the calls that the honest guardian has landed.
fn landed(line: &mut Line) -> Vec<&'static str> {
    let address = line.guardian(HONEST).address;
    let landed = line.chain.transactions().filter(|sent| sent.sender == address);
    landed.map(|sent| sent.call.name()).collect()
}

/// Takes `victim` down, and leaves the chain to the others, who work together.
fn leave_to_liars(line: &mut Line, victim: NodeId) {
    line.crash(victim);
    for liar in (0..line.nodes.len()).filter(|node| *node != victim) {
        line.corrupt(liar);
        line.nodes[liar].transacts = false;
    }
}

/// B is paid 7 in a channel that has closed, and 5 in one that is open. While it is away, the hub
/// shows the state from before the close, and begins both windows.
fn rob_the_seller(fault: impl FnOnce(&mut Line)) {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let (closed, open) = (line.open_and_pay(7), line.open_and_pay(5));
    let ledger = line.ledgers[1];
    let old = line.turn(B, ledger);
    line.close_and_rest(A, closed);
    until_covered(&mut line, B);
    line.run_for(5 * SECOND);
    leave_to_liars(&mut line, B);
    line.crash_guardian(HONEST, CHALLENGE / 2);
    fault(&mut line);
    line.challenge(I, ledger, old).unwrap();
    [closed, open].into_iter().for_each(|id| line.claim(I, id, None).unwrap());
    line.run_for(5 * CHALLENGE);
    line.finish_with(&[(B, 12)]);
}

#[test]
fn a_seller_that_is_away_keeps_what_it_was_paid() {
    rob_the_seller(|_| {});
}

#[test]
fn a_ledger_that_both_have_closed_is_concluded_over_an_old_state() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let (id, ledger) = (line.open_and_pay(7), line.ledgers[1]);
    line.close_and_rest(A, id);
    line.nodes[I].transacts = false;
    line.close(I, ledger).unwrap();
    line.settle();
    until_covered(&mut line, B);
    leave_to_liars(&mut line, B);
    line.challenge(I, ledger, 1).unwrap();
    line.run_for(5 * CHALLENGE);
    assert_eq!(landed(&mut line), ["conclude"]);
    line.finish_with(&[(B, 7)]);
}

#[test]
fn under_the_first_app_a_final_state_is_concluded_over_turn_1() {
    let mut line = Line::first_app(1);
    guarded(&mut line, I);
    let id = line.open_and_pay(7);
    line.hold(|mail| mail.from == A && matches!(mail.message, Message::Update(_)));
    line.close(A, id).unwrap();
    line.settle();
    assert_eq!([0, 1].map(|hop| line.locked(I, hop)), [50.into(), Amount::ZERO]);
    until_covered(&mut line, I);
    leave_to_liars(&mut line, I);
    line.challenge(A, id, 1).unwrap();
    line.run_for(5 * CHALLENGE);
    assert_eq!(landed(&mut line), ["conclude"]);
    line.finish_with(&[(I, 0)]);
}

fn omit(effects: &mut Effects, name: &str) {
    effects
        .chain
        .retain(|it| !matches!(it, ChainCommand::Want { call, .. } if call.name() == name));
}

#[test]
#[should_panic(expected = "plain payments fall from 5 to 0")]
fn a_guardian_that_acknowledges_without_storing_is_caught() {
    rob_the_seller(|line| line.guardian(HONEST).store = MemoryStore::default());
}

#[test]
#[should_panic(expected = "and its channels come to 12")]
fn a_guardian_that_makes_no_checkpoint_is_caught() {
    rob_the_seller(|line| line.guardian(HONEST).planted = Some(|it| omit(it, "checkpoint")));
}

#[test]
#[should_panic(expected = "plain payments fall from 5 to 0")]
fn a_guardian_that_makes_no_claim_is_caught() {
    rob_the_seller(|line| line.guardian(HONEST).planted = Some(|it| omit(it, "claim")));
}

#[test]
fn a_guardian_that_was_away_gets_only_the_newest_states_and_forgets_what_has_ended() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let (ending, busy) = (line.open_and_pay(1), line.open_and_pay(1));
    until_covered(&mut line, B);
    line.crash_guardian(HONEST, 10 * CHALLENGE);
    (0..20).for_each(|_| line.pay_and_wait(A, busy, 1));
    assert_eq!(cover(&line, B).uncovered, [(Address::ZERO, 20.into())].into());
    line.close(A, ending).unwrap();
    line.restart(B);

    line.guardian(HONEST).given.clear();
    line.guardian(HONEST).down_until = 0;
    until_covered(&mut line, B);
    line.rest();
    line.run_for(5 * SECOND);
    let of_busy = line.guardian(HONEST).given.iter().filter(|it| it.fixed.id() == busy).count();
    assert_eq!((of_busy, briefs_held(&mut line)), (1, 2));
    line.finish_with(&[(A, -22), (I, 0), (B, 22)]);
    line.run_for(5 * SECOND);
    assert_eq!(briefs_held(&mut line), 0);
}

#[test]
fn a_guardian_with_more_channels_than_one_answer_lists_is_sent_none_again() {
    let mut line = Line::bare(0, |world| {
        for node in &mut world.nodes {
            node.config.max_guarantees = 256;
            node.config.max_deposit.insert(Address::ZERO, 10_000.into());
        }
    })
    .funded_with(1000, Address::ZERO, 0);
    line.propose_ledger(0, 1, 1000, 0);
    line.rest();
    let opened: Vec<_> = (0..260).map(|_| line.propose_along(&[0, 1], 5).unwrap()).collect();
    line.rest();
    opened.iter().for_each(|it| _ = line.pay(0, it.channel_id, 1).unwrap());
    line.settle();
    guarded(&mut line, 1);
    assert_eq!((line.guardian(HONEST).given.len(), briefs_held(&mut line)), (262, 262));
    line.restart(1);
    until_covered(&mut line, 1);
    assert_eq!(line.guardian(HONEST).given.len(), 262);
}

#[test]
fn a_node_on_an_old_copy_of_its_store_does_not_undo_its_cover() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let backup = line.back_up(B);
    let id = line.open_and_pay(9);
    until_covered(&mut line, B);
    [A, I].into_iter().for_each(|node| line.crash(node));
    line.restore(&backup);
    // With its copy of the store, the guardian would stop the old one.
    line.crash_guardian(HONEST, 0);
    let mut batch = Batch::default();
    batch.delete(Table::Vault, 0);
    line.guardian(HONEST).store.commit(batch).unwrap();
    line.restart(B);
    until_covered(&mut line, B);
    line.run_for(5 * SECOND);
    line.claim(A, id, None).unwrap();
    line.run_for(5 * SECOND);
    assert_eq!(line.chain.window(id).total, 9.into());
}

#[test]
fn the_owner_is_told_of_a_guardian_that_is_full_or_silent_or_a_neighbour() {
    let has = |line: &Line, words| cover(line, B).problem.is_some_and(|it| it.contains(words));
    let mut line = Line::new(1);
    line.add_guardian(&[B]);
    line.guardian(HONEST).limits.bytes = 1;
    line.restart(B);
    line.run_for(5 * SECOND);
    assert!(has(&line, "has no room"));
    assert_eq!(cover(&line, B).uncovered, [(Address::ZERO, DEPOSIT.into())].into());

    line.guardian(HONEST).lags_until = u64::MAX;
    line.run_for(100 * SECOND);
    assert!(has(&line, "does not answer") && cover(&line, B).lag_seconds >= 60);

    line.nodes[B].config.guardians[0].0 = line.address(I);
    line.restart(B);
    assert!(has(&line, "is a peer with a ledger"));
    line.open_and_pay(3);
    line.finish_with(&[(B, 3)]);
}

#[test]
fn under_the_first_app_vouchers_are_shown_as_uncovered() {
    let mut line = Line::first_app(1);
    guarded(&mut line, B);
    let id = line.open_and_pay(7);
    line.run_for(2 * TIMEOUT);
    let Cover { uncovered, lag_seconds, .. } = cover(&line, B);
    assert_eq!((uncovered, lag_seconds), ([(Address::ZERO, 7.into())].into(), 0));
    line.close_and_rest(A, id);
    until_covered(&mut line, B);
}

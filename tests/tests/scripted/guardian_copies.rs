//! The copy of a node's store at its guardians: what waits for it, and what a restore brings back.

use std::time::Duration;

use nitro_engine::{
    Core,
    guardian::{Effects, wire::CopyAnswer},
    link::LinkCommand,
};
use nitro_store::{MemoryStore, Store, Table};

use crate::{
    credit::charge_of,
    guardians::{HONEST, cover, guarded, until_covered},
    line::*,
};

const FOR_GOOD: u64 = 100 * CHALLENGE;

fn guarded_by_three(node: NodeId) -> Line {
    let mut line = Line::new(1);
    (0..3).for_each(|_| _ = line.add_guardian(&[node]));
    line.restart(node);
    line.run_until("three copies", |world| (0..3).all(|id| world.is_covered(node, id)));
    line.run_for(SECOND);
    line
}

fn wipe_and_start(line: &mut Line, node: NodeId, named: &[usize]) -> MemoryStore {
    let old = line.wipe(node, named).unwrap();
    line.restart(node);
    line.run_for(SECOND);
    old
}

#[test]
fn without_its_guardian_a_node_pays_and_defends_and_lets_no_state_go() {
    let mut line = Line::new(1);
    guarded(&mut line, A);
    let (id, ledger) = (line.open_and_pay(1), line.ledgers[0]);
    line.crash_guardian(HONEST, FOR_GOOD);
    line.restart(A);
    line.pay_and_wait(A, id, 2);

    let proposed = line.propose(10).channel_id;
    line.run_for(3 * TIMEOUT);
    assert_eq!([A, I].map(|node| line.status(node, proposed)), [Some(Proposed), None]);
    assert_mentions(&cover(&line, A).problem.unwrap(), "no channel opens or closes");
    assert!(cover(&line, A).store_lag_seconds >= 3 * TIMEOUT / SECOND);

    line.turn_cheat(I);
    line.challenge(I, ledger, 1).unwrap();
    line.run_for(5 * SECOND);
    assert_eq!(line.chain.status(ledger).turn, 2);
    line.finish_with(&[(A, -3)]);
}

#[test]
fn a_deposit_waits_until_the_guardian_has_the_way_out() {
    let mut line = Line::bare(0, |_| {});
    guarded(&mut line, 0);
    line.hold(|mail| mail.from == 1);
    line.propose_ledger(0, 1, 50, 0);
    line.run_for(SECOND);
    line.crash_guardian(HONEST, FOR_GOOD);
    line.release_held();
    line.run_for(10 * SECOND);
    assert_eq!(line.gain(0, Address::ZERO), 0);
    line.guardian(HONEST).down_until = 0;
    line.rest();
    assert_eq!(line.gain(0, Address::ZERO), -50);
}

#[test]
fn payments_that_the_copy_lacks_are_shown_by_the_other_end_and_the_channel_goes_on() {
    for node in [A, B] {
        let mut line = Line::new(1);
        guarded(&mut line, node);
        let id = line.open_and_pay(1);
        line.run_for(SECOND);
        line.crash_guardian(HONEST, FOR_GOOD);
        line.pay_and_wait(A, id, 2);
        let served = line.buy(id, 5);
        wipe_and_start(&mut line, node, &[HONEST]);
        assert!(line.nodes[node].restores[0] > 0);
        assert_eq!(line.paid(node, id), 8.into());

        assert!(line.charge(charge_of(&served)).is_err(), "a replay was served");
        assert_eq!(line.buy(id, 4).added, 4.into());
        line.pay_and_wait(A, id, 3);
        line.restart(node);
        line.pay_and_wait(A, id, 1);
        line.finish_with(&[(A, -16), (I, 0), (B, 16)]);
    }
}

#[test]
fn a_restored_payee_reports_no_voucher_twice() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let id = line.open(50);
    line.run_for(SECOND);
    line.crash_guardian(HONEST, FOR_GOOD);
    let voucher: Voucher =
        line.call(A, Request::CreateVoucher(CreateVoucher::new(id, 6.into()))).unwrap();
    let receive = |line: &mut Line| {
        line.await_call::<Received>(B, Request::receive_voucher(voucher.into())).map(|it| it.delta)
    };
    assert_eq!(receive(&mut line), Ok(6.into()));
    line.crash(A);
    wipe_and_start(&mut line, B, &[HONEST]);
    assert_mentions(&receive(&mut line).unwrap_err().message, "has yet to show");
    line.close(B, id).unwrap();
    assert_mentions(&receive(&mut line).unwrap_err().message, "has yet to show");
    line.restart(A);
    line.run_for(30 * SECOND);
    assert!(!receive(&mut line).is_ok_and(|delta| !delta.is_zero()));
    line.finish_with(&[(B, 6)]);
}

#[test]
fn two_of_three_guardians_keep_a_hub_working_and_restore_it() {
    let mut line = guarded_by_three(I);
    line.crash_guardian(0, FOR_GOOD);
    let id = line.open_and_pay(7);
    let refusal = line.wipe(I, &[0]).unwrap_err().to_string();
    assert_mentions(&refusal, "only 1 of the node's 3 guardians");
    // The one that was away holds an old commit, and is outvoted.
    let old = wipe_and_start(&mut line, I, &[0, 2]);
    line.wake_old_copy(I, &old);
    line.close_and_rest(A, id);
    line.open_and_pay(2);
    line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
}

#[test]
fn a_copy_that_is_put_back_and_an_empty_store_both_stop() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    let old = line.nodes[I].store().copy();
    line.open_and_pay(7);
    for store in [old, MemoryStore::default()] {
        line.wake_old_copy(I, &store);
    }
    line.open_and_pay(2);
    line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
}

#[test]
fn an_old_copy_that_is_restarted_for_ever_never_forgets_that_it_is_old() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    let old = line.nodes[I].store().copy();
    line.open_and_pay(7);
    let node = &line.nodes[I];
    for _ in 0..600 {
        let (config, signer, store) = (node.config.clone(), node.signer.clone(), old.clone());
        let mut core = Core::open(config, signer, Box::new(store), [0; 32], line.now()).unwrap();
        core.step(line.now(), Vec::new()).unwrap();
    }
    line.wake_old_copy(I, &old);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn an_empty_store_gives_no_copy_to_a_minority_of_its_guardians() {
    let mut line = guarded_by_three(I);
    line.open_and_pay(7);
    line.crash(I);
    (0..2).for_each(|id| line.crash_guardian(id, FOR_GOOD));
    line.crash_guardian(2, 0);
    line.guardian(2).store = MemoryStore::default();
    line.run_for(SECOND);
    assert!(!line.run_apart(I, &MemoryStore::default(), |id| *id == 2));
    wipe_and_start(&mut line, I, &[0, 1, 2]);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn a_restored_seller_keeps_what_its_forgotten_requests_earned_though_the_buyer_has_left() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let id = line.open(50);
    line.buy(id, 1);
    line.run_for(SECOND);
    line.crash_guardian(HONEST, FOR_GOOD);
    line.buy(id, 9);
    line.crash(B);
    line.close(A, id).unwrap();
    line.run_for(TIMEOUT / 2 + 2 * SECOND);
    line.crash(A);
    wipe_and_start(&mut line, B, &[HONEST]);
    line.run_for(30 * SECOND);
    line.restart(A);
    line.finish_with(&[(A, -10), (I, 0), (B, 10)]);
}

#[test]
fn a_restored_seller_that_stopped_waiting_returns_credit_once_the_buyer_has_answered() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    line.nodes[B].config.wait_for_absent = Duration::from_secs(10);
    let id = line.open(50);
    line.buy(id, 1);
    let unsent = SignRequest::new(id, 7.into(), "r".into(), Timestamp(line.now()));
    let signed: SignedRequest = line.call(A, Request::sign(unsent)).unwrap();
    line.call::<Credit>(A, Request::Refund(Refund::new(id, signed.request_id))).unwrap();
    line.run_for(10 * SECOND);
    line.crash(A);
    wipe_and_start(&mut line, B, &[HONEST]);
    line.run_for(30 * SECOND);
    [B, A].into_iter().for_each(|node| line.restart(node));
    line.run_for(30 * SECOND);
    line.buy(id, 2);
    line.close_and_rest(A, id);
    line.finish_with(&[(A, -3), (I, 0), (B, 3)]);
}

#[test]
fn a_guardian_that_has_lost_its_disk_or_missed_a_run_gets_the_whole_store_again() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    line.crash_guardian(HONEST, 0);
    line.guardian(HONEST).store = MemoryStore::default();
    line.open_and_pay(3);

    let guardians = std::mem::take(&mut line.nodes[I].config.guardians);
    line.restart(I);
    line.open_and_pay(4);
    line.nodes[I].config.guardians = guardians;
    line.restart(I);
    until_covered(&mut line, I);
    wipe_and_start(&mut line, I, &[HONEST]);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn the_lists_of_changed_keys_go_once_the_guardian_has_them() {
    let mut line = Line::new(1);
    guarded(&mut line, B);
    let id = line.open(50);
    let listed = |line: &Line| line.nodes[B].store().scan(Table::Change, 0, 1000).unwrap().len();
    line.crash_guardian(HONEST, FOR_GOOD);
    (0..40).for_each(|_| line.pay_and_wait(A, id, 1));
    assert!(listed(&line) >= 40);
    line.guardian(HONEST).down_until = 0;
    until_covered(&mut line, B);
    line.run_for(SECOND);
    line.pay_and_wait(A, id, 1);
    assert!(listed(&line) <= 3, "{}", listed(&line));
}

#[test]
fn the_owner_is_told_of_a_guardian_without_room_for_the_store_and_the_node_goes_on() {
    let mut line = Line::new(1);
    line.add_guardian(&[B]);
    line.guardian(HONEST).limits.store_bytes = 100;
    line.restart(B);
    line.open_and_pay(3);
    assert!(!cover(&line, B).has_store);
    assert_mentions(&cover(&line, B).problem.unwrap(), "--max-store-per-node");
    assert_mentions(
        &line.wipe(B, &[HONEST]).unwrap_err().to_string(),
        "no guardian that was named",
    );
}

#[test]
#[should_panic(expected = "rule 31")]
fn a_guardian_that_acknowledges_commits_and_keeps_an_old_one_is_caught() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    line.run_for(SECOND);
    let old = line.guardian(HONEST).store.copy();
    line.open_and_pay(7);
    line.crash_guardian(HONEST, 0);
    line.guardian(HONEST).store = old;
    line.wipe(I, &[HONEST]).unwrap();
}

/// Has a guardian claim to have stored whatever it refuses.
fn hide_refusals(effects: &mut Effects) {
    for command in &mut effects.link {
        if let LinkCommand::Send { frame, .. } = command
            && matches!(CopyAnswer::decode(frame), Some(CopyAnswer::Refused(_)))
        {
            *frame = CopyAnswer::Stored { room: u64::MAX }.encode();
        }
    }
}

#[test]
#[should_panic(expected = "rule 31")]
fn a_guardian_that_acknowledges_what_it_has_no_room_for_is_caught() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    line.run_for(SECOND);
    line.crash_guardian(HONEST, 0);
    line.guardian(HONEST).limits.store_bytes = 1;
    line.guardian(HONEST).planted = Some(hide_refusals);
    line.open_and_pay(7);
    line.wipe(I, &[HONEST]).unwrap();
}

#[test]
#[should_panic(expected = "rule 32")]
fn a_guardian_that_forgets_the_fence_is_caught() {
    let mut line = Line::new(1);
    guarded(&mut line, I);
    line.run_for(SECOND);
    let unfenced = line.guardian(HONEST).store.copy();
    let old = line.wipe(I, &[HONEST]).unwrap();
    line.crash_guardian(HONEST, 0);
    line.guardian(HONEST).store = unfenced;
    line.wake_old_copy(I, &old);
}

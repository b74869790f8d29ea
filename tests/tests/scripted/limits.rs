//! What one peer may take of a node. Each limit is a clear refusal, and spares other peers.

use nitro_engine::{Config, wire::MAX_FRAME_BYTES};

use crate::line::*;

fn hub_with(limit: impl FnOnce(&mut Config)) -> Line {
    Line::with(1, |world| limit(&mut world.nodes[I].config))
}

#[test]
fn open_objectives() {
    let mut line = hub_with(|config| config.max_objectives_per_peer = 2);
    line.hold(|mail| mail.to == B);
    let started = [(); 3].map(|()| line.propose(10));
    assert_mentions(&line.failure(A, started[2]), "2");
    let other = line.propose_along(&[B, I, A], 10).unwrap().channel_id;
    line.release_held();
    line.rest();
    [started[0].channel_id, started[1].channel_id, other]
        .into_iter()
        .for_each(|id| line.assert_all(id, Open));
    line.open(10);
}

#[test]
fn locked_funds() {
    let mut line = hub_with(|config| config.max_locked = [(Address::ZERO, 30.into())].into());
    let first = line.open(20);
    line.restart(I);
    line.rest();
    let over = line.propose(11);
    line.rest();
    assert_mentions(&line.failure(A, over), "more than the 10");
    line.open(10);
    line.close_and_rest(A, first);
    line.open(20);
}

#[test]
fn guarantees_in_a_ledger() {
    let mut line = hub_with(|config| config.max_guarantees = 2);
    let [first, _] = [(); 2].map(|()| line.open(10));
    let over = line.propose(10);
    assert_mentions(&line.failure(A, over), "2");
    line.close_and_rest(A, first);
    line.open(10);
}

#[test]
fn a_ledger_at_its_cap_can_be_left_alone() {
    let mut line = Line::new(0);
    for _ in 0..64 {
        line.propose_along(&[A, I], 1).unwrap();
    }
    line.rest();
    assert!(line.propose_along(&[A, I], 1).is_err());
    line.vanish(I);
    let ledger = line.ledgers[0];
    line.force(A, ledger).unwrap();
    line.finish_with(&[(A, 0)]);
    assert_eq!(line.chain.transactions().filter(|sent| sent.call.name() == "reclaim").count(), 64);
}

#[test]
fn ledgers() {
    let mut line = hub_with(|config| config.max_ledgers_per_peer = 2);
    let [second, third] = [(); 2].map(|()| line.propose_ledger(A, I, 10, 0));
    line.rest();
    assert_eq!(line.status(I, second.channel_id), Some(Open));
    assert_mentions(&line.failure(A, third), "2");
}

#[test]
fn deposits_add_up_over_a_peers_ledgers() {
    let mut line = hub_with(|config| config.max_deposit = [(Address::ZERO, 150.into())].into());
    let [over, within] = [51, 50].map(|theirs| line.propose_ledger(A, I, 1, theirs));
    line.rest();
    assert_mentions(&line.failure(A, over), "max-deposit leaves 50");
    assert_eq!(line.status(I, within.channel_id), Some(Open));
}

#[test]
fn a_flood_of_early_messages_loses_none_that_is_sound() {
    let mut line = Line::with(1, |world| world.nodes[B].config.max_parked_per_peer = 2);
    line.hold(|mail| mail.to == B && is_turn(mail, 1));
    let ids = [(); 5].map(|()| line.propose(10).channel_id);
    line.corrupt(A);
    let verdicts = ids.map(|id| line.tell(A, B, Message::Voucher(line.voucher(A, id, 4))));
    assert_eq!(verdicts, [const { None }; 5], "a message over the limit stays with its sender");
    line.release_held();
    line.settle();
    assert_eq!(ids.iter().filter(|id| line.paid(B, **id) == 4.into()).count(), 2);
}

#[test]
fn frames_that_are_too_large_or_unreadable_stop_nothing() {
    let mut line = Line::new(1);
    for bytes in [vec![1; MAX_FRAME_BYTES + 1], vec![], vec![1, 0xdf, 0xff, 0xff, 0xff, 0xff]] {
        line.inject(A, I, bytes.into());
        line.settle();
    }
    line.open_and_pay(3);
    line.finish_with(&[(A, -3), (I, 0), (B, 3)]);
}

#[test]
fn one_dead_peer_delays_no_other() {
    let mut line = Line::new(1);
    line.vanish(B);
    for _ in 0..20 {
        line.propose(1);
    }
    let id = line.propose_along(&[A, I], 10).unwrap().channel_id;
    line.settle();
    assert_eq!(line.status(A, id), Some(Open));
}

#[test]
fn ledgers_that_are_proposed_and_withdrawn_are_paced() {
    let mut line = Line::bare(0, |_| {});
    line.corrupt(A);
    let propose_and_withdraw = |line: &mut Line| {
        let draft = line.draft(&[A, I], 1, Some(0));
        let (channel, proposal) = (draft.0.id(), line.proposal(draft, None));
        let verdict = line.tell(A, I, proposal).unwrap();
        line.tell(A, I, Message::Abort { channel, reason: String::new(), released: true });
        verdict
    };
    let first_refusal = (0..400).find_map(|n| Some((n, propose_and_withdraw(&mut line).err()?)));
    let (accepted, reason) = first_refusal.expect("400 ledgers were accepted");
    assert!(accepted >= 256, "{accepted}");
    assert_mentions(&reason, "too many ledgers");
    line.run_for(2 * SECOND);
    assert_eq!(propose_and_withdraw(&mut line), Ok(()));
}

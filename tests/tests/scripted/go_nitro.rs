//! go-nitro's dialect between our own cores.

use nitro_engine::go_nitro::wire;
use nitro_protocols::{Allocation, Dialect, FixedPart, Outcome, Signed, VariablePart};
use nitro_store::{Store, Table};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::line::*;

fn line(hubs: usize, parity: usize, seed: u64) -> Line {
    let speak = |world: &mut World| {
        *world = World::speaking(Dialect::GoNitro, seed);
        (0..hubs + 2).for_each(|_| _ = world.add());
    };
    Line::bare(hubs, speak).funded(Address::ZERO, parity)
}

fn gains(line: &Line) -> Vec<i128> {
    line.path.iter().map(|node| line.gain(*node, Address::ZERO)).collect()
}

/// Several channels at once, over crashes in and between commits and over broken connections.
fn weather_a_storm(seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut line = line(rng.random_range(0..3), rng.random_range(0..2), seed);
    let (nodes, mut channels) = (line.path.len(), Vec::new());
    line.weather = Weather { jitter: 40, batching: 5, loss: 0.01, ..Weather::default() };
    for _ in 0..30 {
        let (node, other) = (rng.random_range(0..nodes), rng.random_range(0..nodes));
        let (payer, channel) = match channels.len() {
            0 => (node, ChannelId::ZERO),
            count => channels[rng.random_range(0..count)],
        };
        match rng.random_range(0..12) {
            0..=2 if node != other && line.nodes[node].is_up() => {
                let mut path: Vec<_> = (node.min(other)..=node.max(other)).collect();
                if node > other {
                    path.reverse();
                }
                let started = line.propose_along(&path, rng.random_range(1..60));
                channels.extend(started.map(|started| (node, started.channel_id)));
            }
            3..=6 => drop(line.submit(payer, Request::Pay(Pay::new(channel).amount(1)))),
            7 => drop(line.submit(node, Request::ClosePaymentChannel(CloseChannel::new(channel)))),
            8 => line.crash_for(node, rng.random_range(1..3 * SECOND)),
            9 if line.nodes[node].is_up() => {
                let crash = if rng.random() { Crash::BeforeCommit } else { Crash::AfterCommit };
                line.crash_in_commit(node, rng.random_range(1..4), crash, SECOND);
                line.run_for(200);
                line.spare(node);
            }
            10 => line.hang_up(node, other),
            _ => {}
        }
        line.run_for(rng.random_range(0..300));
    }
    line.finish();
    assert_eq!(gains(&line).iter().sum::<i128>(), 0, "seed {seed}");
    assert_eq!(line.challenges().count(), 0, "seed {seed}");
}

#[test]
fn two_hundred_seeds_end_with_the_money_where_it_belongs() {
    (0..200).for_each(weather_a_storm);
}

#[test]
fn any_participant_closes_whoever_leads() {
    for (hubs, parity) in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)] {
        for closer in 0..hubs + 2 {
            let mut line = line(hubs, parity, 1);
            let id = line.open_and_pay(42);
            assert!(!line.nodes[A].payments[&id].enforceable);
            assert!(!line.nodes[A].ledgers[&line.ledgers[0]].enforceable);
            line.close_and_rest(closer, id);
            line.assert_all(id, Complete);
            assert!(line.nodes[A].ledgers[&line.ledgers[0]].enforceable);
            line.finish();
            assert_eq!(gains(&line), [&[-42], &vec![0; hubs][..], &[42]].concat());
        }
    }
}

#[test]
fn a_refusal_releases_every_reservation() {
    let mut line = line(1, 0, 1);
    line.propose_along(&[I, B], 60).unwrap();
    line.rest();
    let refused = line.propose(DEPOSIT);
    assert!(line.failure(A, refused).contains("refused it"));
    line.propose_along(&[A, I], DEPOSIT).unwrap();
    line.finish();
}

#[test]
fn a_channel_that_is_funded_after_it_was_given_up_closes_at_zero() {
    for parity in 0..2 {
        let mut line = line(1, parity, 1);
        line.crash(B);
        let started = line.propose(50);
        line.run_for(2 * TIMEOUT);
        assert!(line.failure(A, started).contains("timed out"));
        line.start(B);
        line.wait_for(B, started.channel_id, Complete);
        line.finish();
        assert_eq!(gains(&line), [0, 0, 0]);
    }
}

#[test]
fn a_promise_that_is_never_called_on_does_not_keep_a_ledger_open() {
    let mut line = line(1, 1, 1);
    line.crash(B);
    line.propose(50);
    line.run_for(2 * TIMEOUT);
    let ledger = line.ledgers[0];
    line.close(A, ledger).unwrap();
    line.wait_for(A, ledger, Complete);
    assert_eq!((line.gain(A, Address::ZERO), line.challenges().count()), (0, 0));
    // The hub leads the other ledger, and must not lock its funds for a channel that cannot open.
    line.start(B);
    line.run_for(2 * TIMEOUT);
    assert_eq!(line.locked(I, 1), Amount::ZERO);
    line.finish();
}

#[test]
fn a_payment_channel_never_goes_to_the_chain_and_a_forced_ledger_loses_only_its_guarantees() {
    for parity in 0..2 {
        let mut line = line(0, parity, 1);
        let id = line.open_and_pay(42);
        line.vanish(1);
        line.close(A, id).unwrap();
        let ledger = line.ledgers[0];
        line.close(A, ledger).unwrap();
        line.run_for(3 * TIMEOUT);
        assert_eq!((line.status(A, id), line.challenges().count()), (Some(Closing), 0));
        assert!(line.force(A, id).unwrap_err().message.contains("cannot be settled on chain"));
        line.force(A, ledger).unwrap();
        line.wait_for(A, ledger, Complete);
        assert_eq!(line.gain(A, Address::ZERO), -50);
    }
}

#[test]
fn a_message_outlasts_an_outage_of_the_chain() {
    for parity in 0..2 {
        let mut line = line(0, parity, 1);
        let id = line.open_and_pay(42);
        line.cut_provider(A, 3 * TIMEOUT, true);
        line.run_for(SECOND);
        line.close_and_rest(1, id);
        line.assert_all(id, Complete);
        line.finish();
    }
}

#[test]
fn a_signature_that_reaches_only_the_leader_does_not_jam_its_ledger() {
    let mut line = line(1, 0, 1);
    let id = line.open_and_pay(42);
    line.partition(I, B);
    line.close(A, id).unwrap();
    line.wait_for(A, id, Complete);
    line.finish();
    assert_eq!(gains(&line), [-42, 0, 42]);
}

#[test]
fn a_participant_further_off_has_one_turn_0_held() {
    let mut line = line(1, 0, 1);
    let rows = |line: &Line| line.nodes[B].store().scan(Table::GoNitro, 0, 100).unwrap().len();
    let (before, participants) = (rows(&line), [A, I, B].map(|node| line.address(node)).to_vec());
    let fixed = FixedPart { participants, nonce: 1, app: Address::ZERO, challenge_duration: 1 };
    for amount in 1..20 {
        let outcome = Outcome::single(TOKEN, vec![Allocation::simple(TOKEN, amount.into())]);
        let signed = Signed::new(VariablePart::new(outcome, 0, false), Vec::new());
        let objective = wire::Objective::VirtualFund;
        let item = wire::Item::State { objective, fixed: fixed.clone(), signed };
        let bytes = wire::encode(line.address(A), line.address(B), &item);
        line.inject(A, B, bytes);
    }
    line.settle();
    assert_eq!(rows(&line), before + 1);
}

#[test]
fn a_peer_gets_one_ledger_at_a_time() {
    let mut line = line(0, 0, 1);
    let params = line.ledger_with(1, 5, 0);
    let second = line.call::<Started>(A, Request::CreateLedger { params, wallet: None });
    assert!(second.unwrap_err().message.contains("one ledger with a peer"));
}

#[test]
fn a_pruned_ledgers_id_is_not_accepted_again() {
    let mut line = line(0, 0, 1);
    line.nodes[I].config.retention = Some(std::time::Duration::from_secs(1));
    line.restart(I);
    line.close_and_rest(A, line.ledgers[0]);
    let (fixed, state) = line.draft(&[A, I], 5, Some(0));
    let signatures = vec![(0, line.nodes[A].signer.sign(state.hash(fixed.id())))];
    let (id, signed) = (fixed.id(), Signed::new(state, signatures));
    let item = wire::Item::State { objective: wire::Objective::DirectFund, fixed, signed };
    let bytes = wire::encode(line.address(A), line.address(I), &item);
    line.inject(A, I, bytes.clone());
    line.wait_for(I, id, Failed);
    line.run_for(10 * SECOND);
    assert!(line.nodes[I].store().scan(Table::Channel, 0, 10).unwrap().is_empty());

    let events = line.nodes[I].events.len();
    line.inject(A, I, bytes);
    line.run_for(SECOND);
    assert_eq!(line.nodes[I].events.len(), events);
}

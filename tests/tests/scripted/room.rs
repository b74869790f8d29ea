//! Making room in a ledger that is full or short of capacity. Buyers pay the seller B through I.

use crate::line::*;

/// A line with `more` buyers besides A, each with 100 at I, which has `capacity` toward B.
fn market(more: usize, capacity: u64) -> (Line, Vec<NodeId>) {
    let mut line = Line::bare(1, |world| {
        for _ in 0..more {
            let buyer = world.add();
            world.introduce(buyer, I);
        }
        be_patient(world);
    });
    let buyers: Vec<_> = [A].into_iter().chain(3..3 + more).collect();
    let ledgers = buyers.iter().map(|&buyer| line.propose_ledger(buyer, I, DEPOSIT, 0).channel_id);
    let first = ledgers.collect::<Vec<_>>()[0];
    line.ledgers = vec![first, line.propose_ledger(B, I, 0, capacity).channel_id];
    line.rest();
    (line, buyers)
}

fn evicted(line: &Line, node: NodeId) -> Vec<ChannelId> {
    let views = line.nodes[node].payments.values();
    views.filter(|view| view.evicted).map(|view| view.channel_id).collect()
}

#[track_caller]
fn refused(line: &mut Line, path: &[NodeId], amount: u64) -> String {
    let started = line.propose_along(path, amount).unwrap();
    line.wait_for(path[0], started.channel_id, Failed);
    line.failure(path[0], started)
}

#[test]
fn the_65th_channel_takes_the_place_of_the_idlest_though_its_buyer_is_away() {
    let (mut line, buyers) = market(8, 1000);
    let (&newcomer, earlier) = buyers.split_last().unwrap();
    let ids: Vec<_> = (0..64).map(|n| line.open_along(&[earlier[n % 8], I, B], 10, 1)).collect();
    line.pay_and_wait(A, ids[0], 1);
    earlier.iter().for_each(|buyer| line.crash(*buyer));

    let asked_at = line.now();
    line.open_along(&[newcomer, I, B], 10, 3);
    assert!(line.now() - asked_at < SECOND);
    assert_eq!(evicted(&line, B), [ids[1]]);
    assert_eq!((line.balances(B, line.ledgers[1]), line.locked(B, 1)), ([1, 359], 640.into()));
    line.finish_with(&[(A, -9), (earlier[1], -8), (newcomer, -3), (I, 0), (B, 68)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn strangers_with_dust_channels_neither_shut_the_seller_nor_evict_its_buyers() {
    let (mut line, buyers) = market(3, 1000);
    let [_, stranger, accomplice, newcomer] = buyers[..] else { unreachable!() };
    let steady = line.open_along(&[A, I, B], 50, 1);
    let mut flood = |payer| {
        let ids = [(); 64].map(|()| line.propose_along(&[payer, I, B], 1).unwrap().channel_id);
        line.run_for(GRACE);
        ids.iter().filter(|id| line.status(payer, **id) == Some(Open)).count()
    };
    assert_eq!(flood(stranger), 56);
    assert_eq!(flood(accomplice), 8, "it gets its share, at the cost of the other stranger");

    line.open_along(&[newcomer, I, B], 50, 2);
    let payers = evicted(&line, B).into_iter().map(|id| line.nodes[B].payments[&id].payer);
    assert_eq!(payers.collect::<Vec<_>>(), [line.address(stranger); 2]);
    line.pay_and_wait(A, steady, 1);
    line.finish_with(&[(A, -2), (newcomer, -2), (I, 0), (B, 4)]);
}

#[test]
fn a_ledger_that_is_short_of_capacity_frees_only_what_is_needed() {
    let (mut line, buyers) = market(2, 100);
    let idlest = line.open_along(&[A, I, B], 40, 5);
    line.open_along(&[buyers[1], I, B], 50, 2);
    line.open_along(&[buyers[2], I, B], 20, 1);
    assert_eq!(evicted(&line, B), [idlest]);
    assert_eq!((line.balances(B, line.ledgers[1]), line.locked(B, 1)), ([5, 25], 70.into()));
    line.finish_with(&[(A, -5), (I, 0), (B, 8)]);
}

#[test]
fn nothing_is_evicted_for_a_channel_that_would_not_fit_even_then() {
    let (mut line, buyers) = market(1, 100);
    let id = line.open_along(&[A, I, B], 50, 30);
    line.run_for(3 * GRACE);
    assert_mentions(&refused(&mut line, &[buyers[1], I, B], 71), "insufficient capacity");
    line.assert_all(id, Open);
    line.open_along(&[buyers[1], I, B], 70, 1);
    line.finish_with(&[(A, -30), (I, 0), (B, 31)]);
}

#[test]
fn a_channel_above_its_payers_share_evicts_only_what_has_long_been_idle() {
    let (mut line, buyers) = market(1, 100);
    let (id, greedy) = (line.open_along(&[A, I, B], 25, 1), [buyers[1], I, B]);
    assert_mentions(&refused(&mut line, &greedy, 90), "no other channel");
    line.assert_all(id, Open);
    line.run_for(3 * GRACE);
    line.open_along(&greedy, 90, 2);
    assert_eq!(evicted(&line, B), [id]);
    line.finish_with(&[(A, -1), (I, 0), (B, 3)]);
}

#[test]
fn a_payer_evicts_none_of_its_own_channels_that_has_funds_left() {
    let (mut line, _) = market(0, 50);
    let id = line.open_along(&[A, I, B], 40, 1);
    line.run_for(3 * GRACE);
    assert_mentions(&refused(&mut line, &[A, I, B], 20), "no other channel");
    line.assert_all(id, Open);
}

#[test]
fn a_channel_is_not_evicted_while_it_serves_a_request() {
    let (mut line, buyers) = market(1, 50);
    let id = line.open(50);
    let signed = line.sign(id, 10);
    line.charge(crate::credit::charge_of(&signed).hold("h")).unwrap();
    let waiting = line.propose_along(&[buyers[1], I, B], 10).unwrap().channel_id;
    line.run_for(GRACE / 4);
    line.assert_all(id, Open);
    let finish = FinishCharge::new(id, signed.request_id, "h".into(), 4.into());
    line.call::<Credit>(B, Request::FinishCharge(finish)).unwrap();
    line.wait_for(B, waiting, Open);
    line.finish_with(&[(A, -4), (I, 0), (B, 4)]);
}

const J: NodeId = 2;
const SELLER: NodeId = 3;
const NEWCOMER: NodeId = 4;

/// A pays the seller through I and J. A newcomer has joined I too.
fn two_hubs(parity: usize) -> Line {
    let line = Line::bare(2, |world| {
        world.add();
        world.introduce(NEWCOMER, I);
        be_patient(world);
    });
    let mut line = line.funded(Address::ZERO, parity);
    line.propose_ledger(NEWCOMER, I, DEPOSIT, 0);
    line.rest();
    line
}

#[test]
fn between_two_hubs_the_oldest_channel_makes_room() {
    for parity in [0, 1] {
        let mut line = two_hubs(parity);
        let [oldest, _] = [7, 2].map(|paid| line.open_along(&[A, I, J, SELLER], 50, paid));
        line.crash(A);
        line.run_for(GRACE / 10);
        line.open_along(&[NEWCOMER, I, J, SELLER], 20, 1);
        assert_eq!([J, SELLER].map(|node| evicted(&line, node)), [[oldest]; 2]);
        line.finish_with(&[(A, -9), (NEWCOMER, -1), (I, 0), (J, 0), (SELLER, 10)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

/// A's channel, which has paid 7, holds what the newcomer needs, and its payee is down.
fn silent_payee(parity: usize, size: u64) -> (Line, ChannelId) {
    let mut line = two_hubs(parity);
    line.chain.set_gas_price(GAS_PRICE.into());
    let id = line.open_along(&[A, I, J, SELLER], size, 7);
    line.crash(SELLER);
    line.run_for(3 * GRACE);
    (line, id)
}

#[test]
fn a_payee_that_returns_within_the_window_keeps_an_evicted_dust_channels_takings() {
    let (mut line, id) = silent_payee(0, 10);
    assert_mentions(&refused(&mut line, &[NEWCOMER, I, J], 95), "insufficient capacity");
    line.run_for(CHALLENGE - GRACE);
    line.restart(SELLER);
    line.rest();
    line.assert_completed_once(id, 7, 3);
    line.finish_with(&[(A, -7), (I, 0), (J, 0), (SELLER, 7)]);
}

#[test]
fn a_hub_writes_off_a_dust_channel_whose_payee_is_silent_for_the_window() {
    for parity in [0, 1] {
        let (mut line, id) = silent_payee(parity, 10);
        refused(&mut line, &[NEWCOMER, I, J], 95);
        line.run_for(CHALLENGE);
        line.open_along(&[NEWCOMER, I, J], 95, 1);
        assert_eq!((line.status(A, id), line.paid(A, id)), (Some(Complete), Amount::ZERO));

        // The hub could no longer collect the voucher, so it does not pay it.
        line.restart(SELLER);
        line.run_for(GRACE);
        assert_eq!((line.accepted(J), line.locked(J, 2)), (vec![0], 10.into()));
        line.wait_for(SELLER, id, Complete);
        line.finish_with(&[(A, 0), (NEWCOMER, -1), (I, 0), (J, 1), (SELLER, 0)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_channel_that_is_worth_a_window_is_never_written_off() {
    let (mut line, id) = silent_payee(0, 20);
    assert_mentions(&refused(&mut line, &[NEWCOMER, I, J], 95), "insufficient capacity");
    assert_eq!(line.locked(J, 1), 20.into());
    line.restart(SELLER);
    line.rest();
    line.assert_completed_once(id, 7, 13);
    line.finish_with(&[(A, -7), (I, 0), (J, 0), (SELLER, 7)]);
}

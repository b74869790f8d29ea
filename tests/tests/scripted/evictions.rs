//! A seller cashes out the channels that nobody uses, and their buyers replace them without a fee.

use std::time::Duration;

use crate::line::*;

const IDLE: u64 = 10 * GRACE;

fn idling(hubs: usize, configure: impl FnOnce(&mut World)) -> Line {
    let line = Line::bare(hubs, |world| {
        world.nodes[hubs + 1].config.cash_out_idle_after = Some(Duration::from_millis(IDLE));
        be_patient(world);
        configure(world);
    });
    line.funded_with(1000, Address::ZERO, 0)
}

#[test]
fn an_idle_channel_is_cashed_out_by_its_last_use_also_across_a_restart() {
    let mut line = idling(1, |_| {});
    let id = line.open_and_pay(3);
    line.run_for(IDLE / 2);
    line.pay_and_wait(A, id, 4);
    line.restart(B);
    line.run_for(IDLE - SECOND);
    line.assert_all(id, Open);
    line.run_for(2 * SECOND);
    line.assert_completed_once(id, 7, 43);
    assert!(line.nodes.iter().all(|node| node.payments[&id].evicted));
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn a_used_up_channel_is_cashed_out_after_three_graces_unless_it_has_credit() {
    let mut line = idling(1, |_| {});
    let (with_credit, used_up) = (line.open(20), line.open_and_pay(50));
    let refunded = line.buy(with_credit, 20);
    line.refund(B, &refunded).unwrap();
    line.run_for(3 * GRACE - SECOND);
    line.assert_all(used_up, Open);
    line.run_for(5 * SECOND);
    line.assert_completed_once(used_up, 50, 0);
    line.assert_all(with_credit, Open);
    line.finish_with(&[(A, -50), (I, 0), (B, 50)]);
}

#[test]
fn a_channel_stays_usable_while_the_sellers_neighbour_is_away() {
    let mut line = idling(1, |_| {});
    let id = line.open_and_pay(3);
    line.crash(I);
    line.run_for(2 * IDLE);
    line.pay_and_wait(A, id, 4);
    line.restart(I);
    line.wait_for(A, id, Complete);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
    assert_eq!(line.challenges().count(), 0);
}

/// Each hub takes 3 and a tenth of the channel. A's channel of 50 has paid 10.
fn charging(hubs: usize) -> (Line, ChannelId) {
    let mut line = idling(hubs, |world| {
        for hub in &mut world.nodes[1..=hubs] {
            hub.config.channel_fee.insert(Address::ZERO, 3.into());
            hub.config.channel_fee_ppm = 100_000;
        }
    });
    let (id, fee) = open_named(&mut line, 50);
    assert_eq!(fee, 8 * hubs as u64);
    line.pay_and_wait(A, id, 10);
    (line, id)
}

fn evicted(hubs: usize) -> (Line, ChannelId) {
    let (mut line, id) = charging(hubs);
    line.wait_for(A, id, Complete);
    line.rest();
    (line, id)
}

/// The new channel, and its fee.
#[track_caller]
fn open(line: &mut Line, params: CreatePaymentChannel) -> (ChannelId, u64) {
    let started: Started = line.await_call(A, Request::CreatePaymentChannel(params)).unwrap();
    line.rest();
    let view = &line.nodes[A].payments[&started.channel_id];
    assert_eq!(view.status, Open);
    (view.channel_id, view.fee.to_u64().unwrap())
}

#[track_caller]
fn open_named(line: &mut Line, amount: u64) -> (ChannelId, u64) {
    let params = line.channel_along(&line.path, amount);
    open(line, params.max_fee(50))
}

#[track_caller]
fn open_routed(line: &mut Line, amount: u64) -> (ChannelId, u64) {
    let params = CreatePaymentChannel::new(line.address(line.payee()), amount.into());
    open(line, params.max_fee(50))
}

#[test]
fn one_replacement_is_free_also_after_every_node_has_restarted() {
    for (hubs, open) in [1, 2].into_iter().flat_map(|n| [open_named, open_routed].map(|it| (n, it)))
    {
        let (mut line, _) = evicted(hubs);
        line.path.clone().into_iter().for_each(|node| line.restart(node));
        assert_eq!([40, 40].map(|amount| open(&mut line, amount).1), [0, 7 * hubs as u64]);
        line.finish_with(&[(A, -10 - 15 * hubs as i128), (I, 15), (hubs + 1, 10)]);
    }
}

#[test]
fn a_routed_replacement_needs_no_fee_limit() {
    let (mut line, _) = evicted(1);
    let params = CreatePaymentChannel::new(line.address(B), 40.into()).max_fee(0);
    assert_eq!(open(&mut line, params).1, 0);
}

#[test]
fn a_larger_replacement_pays_for_the_difference() {
    for open in [open_named, open_routed] {
        let (mut line, _) = evicted(1);
        assert_eq!([60, 40].map(|amount| open(&mut line, amount).1), [5, 7]);
        line.finish_with(&[(A, -30), (I, 20), (B, 10)]);
    }
}

#[test]
fn a_replacement_that_is_evicted_is_replaced_for_what_it_had_left() {
    let (mut line, _) = evicted(1);
    let (second, _) = open_named(&mut line, 40);
    line.pay_and_wait(A, second, 10);
    line.wait_for(A, second, Complete);
    assert_eq!(open_named(&mut line, 40).1, 4);
}

#[test]
fn a_replacement_that_fails_to_open_is_not_used_up() {
    let (mut line, _) = evicted(1);
    line.crash(B);
    let failed = line.propose(40).channel_id;
    line.wait_for(A, failed, Failed);
    line.restart(B);
    line.rest();
    assert_eq!(open_named(&mut line, 40).1, 0);
}

#[test]
fn the_right_to_a_replacement_outlives_the_buyers_withdrawal() {
    let (mut line, _) = evicted(1);
    line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.rest();
    assert_eq!(open_named(&mut line, 40).1, 0);
}

#[test]
fn a_channel_that_its_payer_closed_is_not_replaced() {
    let (mut line, id) = charging(1);
    line.close_and_rest(A, id);
    assert_eq!(open_named(&mut line, 40).1, 7);
}

#[test]
fn a_hub_goes_by_its_own_record_whatever_the_payer_says_that_it_replaces() {
    let (mut line, old) = evicted(2);
    let shorter = line.channel_along(&[0, 1, 2], 10).max_fee(50);
    let (live, fee) = open(&mut line, shorter);
    assert_eq!(fee, 4);
    line.corrupt(A);
    let mut replace = |path: &[NodeId], amount, replaced| {
        let draft = line.draft(path, amount, None);
        let mut proposal = line.proposal(draft, Some(line.ledgers[0]));
        let Message::Propose { replaces, .. } = &mut proposal else { unreachable!() };
        *replaces = Some(replaced);
        line.tell(A, I, proposal).unwrap()
    };
    let (same, other) = (&[0, 1, 2, 3][..], &[0, 1, 2][..]);
    for (path, amount, replaced) in [(same, 41, old), (other, 10, old), (other, 10, live)] {
        assert_mentions(&replace(path, amount, replaced).unwrap_err(), "its fee is");
    }
    assert_eq!(replace(same, 40, old), Ok(()));
    assert_mentions(&replace(same, 40, old).unwrap_err(), "its fee is 7");
}

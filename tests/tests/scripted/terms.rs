//! What a hub offers, and what it charges for its deposit: here 10%, for up to 100 a peer and 150
//! in all.

use crate::line::*;

fn hub() -> Line {
    Line::bare(1, |world| {
        let config = &mut world.nodes[I].config;
        config.max_deposit.insert(Address::ZERO, 100.into());
        config.max_total_deposit.insert(Address::ZERO, 150.into());
        config.capacity_fee_ppm = 100_000;
    })
}

fn join(line: &mut Line, node: NodeId, send: u64, receive: u64, fee: u64) -> Started {
    let params = line.ledger_with(I, send, receive).capacity_fee(fee);
    line.call(node, Request::CreateLedger { params, wallet: None }).unwrap()
}

fn offered(line: &mut Line, node: NodeId) -> AssetTerms {
    let params = RequestTerms::new(line.address(I));
    line.await_call::<Terms>(node, Request::RequestTerms(params)).unwrap().assets.remove(0)
}

#[test]
fn a_stranger_reads_the_terms_and_pays_for_capacity() {
    let mut line = hub();
    let terms = offered(&mut line, A);
    assert_eq!((terms.available, terms.capacity_fee(75.into())), (100.into(), 8.into()));
    let id = join(&mut line, A, 0, 75, 8).channel_id;
    line.rest();
    assert_eq!((line.status(A, id), line.balances(A, id)), (Some(Open), [0, 83]));
    assert_eq!([A, B].map(|node| offered(&mut line, node).available), [25, 75].map(Amount::from));
    assert_eq!(line.position(I).capacity_fees, 8.into());
    line.finish_with(&[(A, -8), (I, 8)]);
}

#[test]
fn whoever_asks_for_more_is_told_the_limit_and_nothing_is_deposited() {
    let mut line = hub();
    join(&mut line, A, 0, 90, 9);
    line.rest();
    let transactions = line.chain.transactions().count();
    for (node, receive, fee, limit) in [
        (A, 11, 2, "max-deposit leaves 10"),
        (B, 61, 7, "max-total-deposit leaves 60"),
        (B, 60, 5, "capacity fee for that is 6"),
    ] {
        let started = join(&mut line, node, 5, receive, fee);
        line.rest();
        assert_mentions(&line.failure(node, started), limit);
    }
    assert_eq!(line.chain.transactions().count(), transactions);
}

#[test]
fn an_override_holds_for_one_peer_until_it_is_cleared() {
    let mut line = hub();
    let favour = SetTerms::new(line.address(A)).max_deposit(140).capacity_fee_ppm(0u32);
    line.call::<Terms>(I, Request::SetTerms(favour)).unwrap();
    line.restart(I);
    let own: Terms = line.call(I, Request::GetTerms(GetTerms::new())).unwrap();
    assert_eq!(own.overridden, [line.address(A)]);
    assert_eq!([A, B].map(|node| offered(&mut line, node).capacity_fee_ppm), [0, 100_000]);
    let id = join(&mut line, A, 0, 140, 0).channel_id;
    line.wait_for(A, id, Open);

    let clear = SetTerms::new(line.address(A));
    line.call::<Terms>(I, Request::SetTerms(clear.clone())).unwrap();
    line.restart(I);
    assert_eq!(offered(&mut line, A).max_deposit, 100.into());
    for bad in [clear.clone().channel_fee_ppm(1_000_001u32), clear.asset(Address([9; 20]))] {
        let error = line.call::<Terms>(I, Request::SetTerms(bad)).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidParams);
    }
}

#[test]
fn a_merge_keeps_an_override_that_equals_the_configuration() {
    let mut line = hub();
    let set = SetTerms::new(line.address(A)).merge(true);
    for change in [set.clone().capacity_fee_ppm(100_000u32), set.max_deposit(140)] {
        line.call::<Terms>(I, Request::SetTerms(change)).unwrap();
    }
    line.nodes[I].config.capacity_fee_ppm = 200_000;
    line.restart(I);
    let terms = offered(&mut line, A);
    assert_eq!((terms.max_deposit, terms.capacity_fee_ppm), (140.into(), 100_000));
}

#[test]
fn a_hub_that_does_not_answer_is_named() {
    let mut line = hub();
    line.vanish(I);
    let params = RequestTerms::new(line.address(I));
    let error = line.await_call::<Terms>(A, Request::RequestTerms(params)).unwrap_err();
    assert_eq!(error.kind, ErrorKind::PeerUnreachable);
}

#[test]
fn a_hub_deposits_only_with_its_fee_in_hand() {
    let mut line = hub();
    line.hold(|mail| mail.from == A && is_turn(mail, 1));
    let id = join(&mut line, A, 20, 100, 10).channel_id;
    line.wait_for(I, id, Failed);
    let hub = line.address(I);
    assert!(!line.chain.transactions().any(|sent| sent.sender == hub));
    line.finish_with(&[(A, 0), (I, 0)]);
}

#[test]
fn a_hub_that_cannot_deposit_keeps_no_fee() {
    let mut line = hub();
    line.nodes[I].transacts = false;
    let started = join(&mut line, A, 20, 100, 10);
    line.wait_for(A, started.channel_id, Failed);
    line.nodes[I].transacts = true;
    line.finish_with(&[(A, 0), (I, 0)]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_deposit_earns_its_fee_even_if_the_stranger_then_challenges() {
    let mut line = hub();
    line.confirmations = 3;
    line.restart(I);
    let id = join(&mut line, A, 0, 100, 10).channel_id;
    line.run_until("both deposits", |world| world.chain.holdings(Address::ZERO, id) == 110.into());
    line.challenge(A, id, 0).unwrap();
    line.vanish(A);
    line.finish_with(&[(I, 10)]);
}

#[test]
fn turn_1_without_the_hubs_deposit_opens_nothing() {
    let mut line = hub();
    line.turn_cheat(I);
    let started = join(&mut line, A, 20, 100, 10);
    let id = started.channel_id;
    line.run_until("turn 1", |world| world.judge.book.channels[&id].turn(1).is_some());
    line.tell(I, A, line.signatures(id, line.state(id, 1)));
    line.run_for(TIMEOUT + SECOND);
    assert_mentions(&line.failure(A, started), "timed out");
    line.finish_with(&[(A, -10)]);
}

#[test]
fn a_deposit_earns_its_fee_even_if_the_stranger_offers_a_final_state_without_it() {
    let mut line = hub();
    line.confirmations = 3;
    line.restart(I);
    let id = join(&mut line, A, 0, 100, 10).channel_id;
    line.run_until("both deposits", |world| world.chain.holdings(Address::ZERO, id) == 110.into());
    line.corrupt(A);
    line.tell(A, I, Message::Abort { channel: id, reason: "a lie".into(), released: true });
    let refund = nitro_protocols::VariablePart::new(line.state(id, 0).outcome, 2, true);
    assert_eq!(line.tell(A, I, line.signatures(id, refund)), None);
    line.vanish(A);
    line.finish_with(&[(I, 10)]);
}

#[test]
fn a_proposal_uses_none_of_the_total_until_it_is_funded() {
    let mut line = hub();
    line.nodes[A].transacts = false;
    let idle = join(&mut line, A, 5, 100, 10);
    line.settle();
    let id = join(&mut line, B, 5, 100, 10).channel_id;
    line.wait_for(B, id, Open);
    line.nodes[A].transacts = true;
    line.rest();
    assert_mentions(&line.failure(A, idle), "max-total-deposit leaves 50");
    line.finish_with(&[(A, 0), (I, 10), (B, -10)]);
}

#[test]
fn a_cancel_that_a_slow_deposit_overtakes_needs_no_dispute() {
    let mut line = Line::bare(1, |world| {
        world.nodes[I].config.capacity_fee_ppm = 100_000;
        world.nodes.iter_mut().for_each(|node| node.config.objective_timeout *= 10);
        world.confirmations = 40;
    });
    let started = join(&mut line, A, 20, 100, 10);
    let id = started.channel_id;
    line.run_until("both deposits", |world| world.chain.holdings(Address::ZERO, id) == 130.into());
    line.cancel(A, started).unwrap();
    line.finish_with(&[(A, -10), (I, 10)]);
    assert_eq!(line.challenges().count(), 0);
}

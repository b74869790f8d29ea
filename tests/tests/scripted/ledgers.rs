//! Rules 3, 5 and 9: depositing, signing a ledger's final state, and ledgers under challenge.

use nitro_protocols::{VariablePart, adjudicator::Call};

use crate::line::*;

fn deposits(line: &Line, node: NodeId) -> Vec<Amount> {
    let own = line.chain.transactions().filter(|sent| sent.sender == line.address(node));
    own.filter_map(
        |sent| if let Call::Deposit { amount, .. } = sent.call { Some(amount) } else { None },
    )
    .collect()
}

#[test]
fn nothing_is_deposited_without_the_whole_of_turn_0() {
    let mut line = Line::bare(0, |_| {});
    line.hold(|mail| mail.to == A);
    line.propose_ledger(A, I, 10, 20);
    line.run_for(10 * SECOND);
    assert_eq!(line.chain.transactions().count(), 0);
    line.release_held();
    line.rest();
    assert_eq!([deposits(&line, A), deposits(&line, I)], [[10.into()], [20.into()]]);
}

#[test]
fn the_follower_deposits_only_once_the_leaders_share_is_confirmed() {
    let mut line = Line::bare(0, |world| world.confirmations = 4);
    let ledger = line.propose_ledger(A, I, 10, 20).channel_id;
    line.settle();
    line.poll(A);
    line.crash(A);
    line.poll(I);
    line.settle();
    assert_eq!((line.chain.holdings(Address::ZERO, ledger), line.wants(I).count()), (10.into(), 0));
    line.reorganise(1, false);
    line.run_for(10 * SECOND);
    assert_eq!(line.chain.holdings(Address::ZERO, ledger), 0.into());
    line.restart(A);
    line.wait_for(I, ledger, Open);
    assert_eq!([deposits(&line, A), deposits(&line, I)], [[10.into()], [20.into()]]);
}

#[test]
fn a_strangers_wei_leads_to_a_smaller_deposit() {
    let mut line = Line::bare(0, |_| {});
    let ledger = line.propose_ledger(A, I, 10, 20).channel_id;
    line.settle();
    assert_eq!(line.wants(A).count(), 1);
    line.donate(ledger);
    line.wait_for(I, ledger, Open);
    assert_eq!([deposits(&line, A), deposits(&line, I)], [[9.into()], [20.into()]]);
}

#[test]
fn nothing_is_deposited_once_a_challenge_has_been_seen() {
    let mut line = Line::bare(0, |_| {});
    let ledger = line.propose_ledger(A, I, 10, 20).channel_id;
    line.settle();
    line.poll(A);
    line.challenge(A, ledger, 0).unwrap();
    line.vanish(A);
    line.finish_with(&[(I, 0)]);
    assert_eq!(deposits(&line, I), []);
}

#[test]
fn a_deposit_that_is_never_matched_comes_back() {
    let mut line = Line::bare(0, |_| {});
    let started = line.propose_ledger(A, I, 10, 20);
    line.settle();
    line.vanish(I);
    line.finish_with(&[(A, 0)]);
    assert_eq!(deposits(&line, A), [10.into()]);
    line.failure(A, started);
}

#[test]
fn a_ledger_that_funds_a_channel_does_not_close() {
    let mut line = Line::new(1);
    line.hold(|mail| mail.to == B);
    let (id, ledger) = (line.propose(50).channel_id, line.ledgers[0]);
    // First it only has a reservation, then a guarantee.
    for _ in 0..2 {
        for node in [A, I] {
            let error = line.close(node, ledger).unwrap_err();
            assert_eq!(error.kind, ErrorKind::LedgerInUse);
            assert_mentions(&error.message, &id.to_string());
        }
        line.release_held();
        line.settle();
    }
    line.assert_all(id, Open);
}

fn final_state(line: &Line, ledger: ChannelId) -> VariablePart {
    let turn = line.turn(A, ledger);
    VariablePart::new(line.state(ledger, turn).outcome, turn + 1, true)
}

fn has_signed_final(line: &Line, ledger: ChannelId) -> bool {
    let ledger = line.channel(ledger);
    ledger
        .signed_by(ledger.fixed.index_of(line.address(I)).unwrap())
        .any(|state| state.part.is_final)
}

#[test]
fn a_final_state_that_gives_the_peer_more_is_not_signed() {
    let mut line = Line::new(1);
    let (id, ledger) = (line.open_and_pay(5), line.ledgers[0]);
    line.close_and_rest(A, id);
    line.corrupt(A);
    let greedy =
        VariablePart { outcome: line.state(ledger, 1).outcome, ..final_state(&line, ledger) };
    refusal(line.tell(A, I, line.signatures(ledger, greedy)));
    assert!(!has_signed_final(&line, ledger));
    line.finish_with(&[(I, 0), (B, 5)]);
}

#[test]
fn no_final_state_is_signed_with_a_guarantee_a_reservation_or_a_pending_proposal() {
    let holds: [fn(&Mail) -> bool; 3] = [|_| false, |mail| mail.to == B, is_ledger_update];
    for hold in holds {
        let mut line = Line::mirrored(1);
        line.hold(hold);
        let ledger = line.ledgers[0];
        line.propose(50);
        line.corrupt(A);
        line.tell(A, I, line.signatures(ledger, final_state(&line, ledger)));
        assert!(!has_signed_final(&line, ledger));
        line.finish_with(&[(I, 0), (B, 0)]);
    }
}

#[test]
fn after_a_final_state_a_ledger_can_only_close() {
    let mut line = Line::new(1);
    let ledger = line.ledgers[0];
    line.hold(|mail| mail.from == I);
    let closing = line.close(I, ledger).unwrap();
    assert_eq!(line.cancel(I, closing).unwrap_err().kind, ErrorKind::WrongStatus);
    line.restart(I);
    assert_eq!(line.propose_along(&[I, A], 10).unwrap_err().kind, ErrorKind::NoLedger);
    let crossing = line.propose(10);
    line.release_held();
    line.rest();
    line.failure(A, crossing);
    assert_eq!([A, I].map(|node| line.status(node, ledger)), [Some(Complete); 2]);
    assert_eq!(line.challenges().count(), 0);
}

#[test]
fn a_challenged_ledger_takes_no_update_and_its_guarantee_is_reclaimed() {
    let mut line = Line::new(1);
    let (id, ledger) = (line.open_and_pay(5), line.ledgers[0]);
    line.hold(|mail| mail.from == A && is_ledger_update(mail));
    line.close(A, id).unwrap();
    line.settle();
    line.turn_cheat(A);
    line.challenge(A, ledger, 2).unwrap();
    line.wait_for(I, ledger, Disputed);
    line.release_held();
    line.settle();
    assert!(!line.has_signed(I, ledger, 3));
    line.vanish(A);
    line.finish_with(&[(I, 0), (B, 5)]);
    assert!(line.chain.transactions().any(|sent| sent.call.name() == "reclaim"));
}

/// The node starts again without a provider, or loses it, noticed or not.
const BLINDINGS: [fn(&mut Line, NodeId); 3] = [
    |line, node| {
        line.cut_provider(node, 20 * SECOND, false);
        line.restart(node);
        line.run_for(5 * SECOND);
    },
    |line, node| line.cut_provider(node, 20 * SECOND, true),
    |line, node| {
        line.cut_provider(node, BLIND_AFTER + 20 * SECOND, false);
        line.run_for(BLIND_AFTER + SECOND);
    },
];

#[test]
fn a_blind_node_signs_no_update_until_it_has_caught_up() {
    for blind in BLINDINGS {
        let mut line = Line::new(1);
        let (id, ledger) = (line.open_and_pay(5), line.ledgers[0]);
        blind(&mut line, I);
        line.close(A, id).unwrap();
        line.run_for(5 * SECOND);
        assert!(!line.has_signed(I, ledger, 3));
        line.rest();
        line.assert_completed_once(id, 5, 45);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_blind_payee_takes_no_voucher_until_it_has_caught_up() {
    for blind in BLINDINGS {
        let mut line = Line::new(1);
        let id = line.open_and_pay(5);
        blind(&mut line, B);
        line.pay(A, id, 1).unwrap();
        line.run_for(5 * SECOND);
        let made: Voucher =
            line.call(A, Request::CreateVoucher(CreateVoucher::new(id, 1.into()))).unwrap();
        let brought = line.call::<Received>(B, Request::receive_voucher(made.into()));
        assert_eq!(
            (brought.unwrap_err().kind, line.paid(B, id)),
            (ErrorKind::ChainBehind, 5.into())
        );
        line.rest();
        assert_eq!(line.paid(B, id), 6.into());
    }
}

#[test]
fn an_idle_chain_is_not_an_outage() {
    let mut line = Line::new(1);
    line.is_mining = false;
    line.run_for(3 * BLIND_AFTER);
    let id = line.open_and_pay(5);
    line.close_and_rest(A, id);
    line.assert_completed_once(id, 5, 45);
}

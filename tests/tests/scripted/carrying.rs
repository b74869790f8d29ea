//! Rule 16: withdrawing and topping up with payment channels open.

use crate::line::*;

/// Each node, with the hop of a ledger of its own.
const PLACES: [(NodeId, usize); 4] = [(A, 0), (I, 0), (I, 1), (B, 1)];

fn places() -> impl Iterator<Item = (Line, NodeId, usize)> {
    let line = |parity| Line::bare(1, be_patient).funded(Address::ZERO, parity);
    [0, 1].into_iter().flat_map(move |parity| PLACES.map(|(node, hop)| (line(parity), node, hop)))
}

/// Withdraws 30, and stops with the handover signed by both and not yet submitted.
fn stop_before_payout(line: &mut Line, node: NodeId, hop: usize) -> ChannelId {
    line.nodes[node].transacts = false;
    let next = line.withdraw(node, line.ledgers[hop], 30).unwrap().channel_id;
    line.run_until("the handover", |world| world.wants(node).next().is_some());
    line.settle();
    next
}

#[test]
fn any_party_withdraws_in_one_transaction_while_vouchers_flow() {
    for (mut line, node, hop) in places() {
        let (id, wallet) = (line.open_and_pay(7), line.gain(node, Address::ZERO));
        let next = stop_before_payout(&mut line, node, hop);
        line.pay_and_wait(A, id, 2);
        line.nodes[node].transacts = true;
        line.rest();
        assert_eq!(line.gain(node, Address::ZERO), wallet + 30);
        assert_eq!(line.calls(node), ["concludeAndTransferAllAssets"]);
        line.assert_all(id, Open);
        assert_eq!(line.nodes[I].payments[&id].ledger_ids[hop], next);
        assert_eq!(line.balances(node, next), if node == hop { [20, 100] } else { [70, 50] });

        line.pay_and_wait(A, id, 1);
        line.close_and_rest(B, id);
        assert_eq!(line.balances(node, next), if node == hop { [60, 110] } else { [80, 90] });
        line.finish_with(&[(A, -10), (I, 0), (B, 10)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn what_a_channel_locks_cannot_be_withdrawn() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(7);
    for (node, hop, most) in [(A, 0, 50), (I, 1, 50), (B, 1, 107)] {
        let error = line.withdraw(node, line.ledgers[hop], most + 1).unwrap_err();
        assert_eq!(error.data["available"], most.to_string());
    }
    line.rest();
    line.assert_all(id, Open);
}

#[test]
fn all_includes_the_takings_of_absent_buyers_and_leaves_unused_channels_open() {
    for mut line in [Line::new(1), Line::mirrored(1)] {
        let sold = [7, 20].map(|paid| line.open_along(&[A, I, B], 30, paid));
        let unused = line.open(10);
        line.crash(A);
        let all = Request::Withdraw(WithdrawFromLedger::new(line.ledgers[1]));
        let next = line.call::<Started>(B, all).unwrap().channel_id;
        line.wait_for(B, next, Open);
        assert_eq!((line.gain(B, Address::ZERO), line.balances(B, next)), (27, [0, 63]));
        assert_eq!(line.calls(B).len(), 1);
        assert_eq!(sold.map(|id| line.status(B, id)), [Some(Complete); 2]);

        line.restart(A);
        line.pay_and_wait(A, unused, 1);
        line.finish_with(&[(A, -28), (I, 0), (B, 28)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn an_amount_cashes_out_only_the_channels_that_it_needs() {
    let mut line = Line::new(1);
    let [small, large] = [7, 20].map(|paid| line.open_along(&[A, I, B], 30, paid));
    let next = line.withdraw(B, line.ledgers[1], 115).unwrap().channel_id;
    line.rest();
    assert_eq!([small, large].map(|id| line.status(B, id)), [Some(Open), Some(Complete)]);
    assert_eq!(line.balances(B, next), [5, 50]);
    line.finish_with(&[(A, -27), (I, 0), (B, 27)]);
}

#[test]
fn proposals_and_closes_wait_for_the_successor() {
    for (mut line, node, hop) in places() {
        let closing = line.open_along(&[A, I, B], 20, 7);
        let next = stop_before_payout(&mut line, node, hop);
        // It comes from the end whose own ledger is not being withdrawn from.
        let opened = line.propose_along(&[[B, I, A], [A, I, B]][hop], 20).unwrap();
        let own = line.propose_along(&[[A, I, B], [B, I, A]][hop], 20).unwrap_err();
        assert_eq!(own.kind, ErrorKind::Busy);
        line.close(B, closing).unwrap();
        line.run_for(GRACE);
        assert_eq!(line.status(I, closing), Some(Closing));

        line.nodes[node].transacts = true;
        line.rest();
        line.assert_all(opened.channel_id, Open);
        line.assert_completed_once(closing, 7, 13);
        assert_eq!(line.nodes[I].ledgers[&next].locked, 20.into());
        line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_channel_that_is_stuck_opening_is_given_up_for_the_withdrawal() {
    for node in [A, I] {
        let mut line = Line::new(1);
        let open = line.open_along(&[A, I, B], 20, 7);
        line.crash(B);
        let stuck = line.propose(20);
        let next = line.withdraw(node, line.ledgers[0], 30).unwrap().channel_id;
        line.run_for(GRACE);
        assert_mentions(&line.failure(A, stuck), "withdrawal");
        assert_eq!([next, open].map(|id| line.status(A, id)), [Some(Open); 2]);
        line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
    }
}

#[test]
fn any_party_tops_up_with_a_channel_open() {
    for (mut line, node, hop) in places() {
        let (id, ledger) = (line.open_and_pay(7), line.ledgers[hop]);
        line.top_up(node, ledger, 30).unwrap();
        line.pay_and_wait(A, id, 2);
        line.rest();
        line.assert_all(id, Open);
        assert_eq!(line.balances(node, ledger), if node == hop { [80, 100] } else { [130, 50] });
        line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
    }
}

/// Runs `check` after each message of a withdrawal from the ledger of I and B, with a channel that
/// has paid 7. Their ledger's turn 1 is from before a channel that paid 5.
fn after_each_message(check: impl Fn(&mut Line)) {
    for withdrawer in [I, B] {
        for delivered in 0.. {
            let mut line = Line::with(1, be_patient);
            let earlier = line.open_and_pay(5);
            line.close_and_rest(A, earlier);
            line.open_and_pay(7);
            line.hold(|_| true);
            line.withdraw(withdrawer, line.ledgers[1], 30).unwrap();
            line.settle();
            for _ in 0..delivered {
                if line.held().is_empty() {
                    line.run_for(5 * SECOND);
                }
                if !line.held().is_empty() {
                    line.deliver(|_| true);
                }
            }
            let is_last = line.nodes[B]
                .ledgers
                .values()
                .any(|it| it.predecessor.is_some() && it.status == Open);
            println!("n{withdrawer} withdraws, and {delivered} messages are delivered");
            check(&mut line);
            if is_last {
                break;
            }
        }
    }
}

#[test]
fn the_peer_may_leave_for_good_at_any_step() {
    for (gone, gains) in [(I, [(A, -12), (B, 12)]), (B, [(A, -5), (I, 0)])] {
        after_each_message(|line| {
            line.vanish(gone);
            line.drop_held();
            line.finish_with(&gains);
        });
    }
}

#[test]
fn a_peer_that_is_away_for_a_while_costs_no_channel() {
    for away in [I, B] {
        after_each_message(|line| {
            line.crash(away);
            line.drop_held();
            line.run_for(ABSENCE - 2 * TIMEOUT);
            line.restart(away);
            line.rest();
            assert_eq!(line.nodes[B].payments.values().filter(|it| it.status == Open).count(), 1);
            line.finish_with(&[(A, -12), (I, 0), (B, 12)]);
            assert_eq!(line.challenges().count(), 0);
        });
    }
}

#[test]
fn an_old_state_that_is_challenged_at_any_step_is_answered() {
    after_each_message(|line| {
        let ledger = line.ledgers[1];
        line.vanish(I);
        line.drop_held();
        line.challenge(I, ledger, 1).unwrap();
        line.finish_with(&[(A, -12), (B, 12)]);
    });
}

#[test]
fn a_successor_that_changes_a_guarantee_is_refused() {
    use nitro_protocols::{Allocation, Outcome};
    let flaws: [fn(&mut Vec<Allocation>); 4] = [
        |_| {},
        Vec::clear,
        |all| all[0].amount = 49.into(),
        |all| all[0].metadata = [&all[0].metadata[32..], &all[0].metadata[..32]].concat().into(),
    ];
    for (index, spoil) in flaws.into_iter().enumerate() {
        let mut line = Line::new(1);
        let (_, ledger) = (line.open_and_pay(7), line.ledgers[0]);
        line.corrupt(A);
        let mut guarantees = line.channel(ledger).turn(2).unwrap().guarantees().to_vec();
        spoil(&mut guarantees);
        let (fixed, mut state) = line.draft(&[A, I], 20, Some(100));
        let balances = [(line.address(A), 20.into()), (line.address(I), 100.into())];
        state.outcome = Outcome::ledger(Address::ZERO, guarantees, balances);
        let state = line.signed_by_liars(&fixed, state);
        let verdict = line.tell(A, I, Message::Succeed { fixed, state, ledger }).unwrap();
        assert_eq!(verdict.is_ok(), index == 0, "{verdict:?}");
    }
}

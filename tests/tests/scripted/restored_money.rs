//! Fees, cash-outs, top-ups and withdrawals that a restored node has missed, in whole or in part.

use crate::line::*;

/// Tells the story with each node backed up after each of its commits, and lost one commit
/// later, or at the end. `check` is given each node's gain once everything is closed.
fn at_every_step(setting: impl Fn() -> Line, story: impl Fn(&mut Line), check: impl Fn(&[i128])) {
    let mut whole = setting();
    let before: Vec<u64> = whole.nodes.iter().map(Node::commits).collect();
    story(&mut whole);
    whole.rest();
    for (node, before) in before.into_iter().enumerate() {
        let last = whole.nodes[node].commits();
        let spans = (before..last).flat_map(|at| [(at, at + 1), (before, at), (at, u64::MAX)]);
        for (copied, lost) in spans {
            println!("n{node} is copied after commit {copied}, and lost after {lost}");
            let mut line = setting();
            let mut backup = line.back_up(node);
            story(&mut line);
            line.run_until("the backup", |world| world.nodes[node].commits() >= copied);
            if copied > before {
                backup = line.back_up(node);
            }
            match lost {
                u64::MAX => line.rest(),
                _ => line.run_until("the loss", |world| world.nodes[node].commits() >= lost),
            }
            line.restore(&backup);
            line.restart(node);
            line.run_for(SECOND);
            line.finish();
            assert_eq!(line.challenges().count(), 0);
            let gains: Vec<_> = line.path.iter().map(|at| line.gain(*at, Address::ZERO)).collect();
            check(&gains);
        }
    }
}

fn withdraw(line: &mut Line, node: NodeId, ledger: ChannelId) -> Started {
    let params = WithdrawFromLedger::new(ledger).amount(30).drain(true);
    line.call(node, Request::Withdraw(params)).unwrap()
}

#[test]
fn fees_are_paid_to_every_hub_or_refunded_by_every_hub() {
    for parity in [0, 1] {
        let setting = || {
            let line = Line::bare(2, |world| {
                world.nodes[1].config.channel_fee.insert(Address::ZERO, 3.into());
                world.nodes[2].config.channel_fee.insert(Address::ZERO, 2.into());
            });
            line.funded(Address::ZERO, parity)
        };
        let story = |line: &mut Line| {
            let params = line.channel_along(&line.path, 50).max_fee(5);
            line.call::<Started>(A, Request::CreatePaymentChannel(params)).unwrap();
        };
        let check =
            |gains: &[i128]| assert!(matches!(gains, [-5, 3, 2, 0] | [0, 0, 0, 0]), "{gains:?}");
        at_every_step(setting, story, check);
    }
}

#[test]
fn a_capacity_fee_is_paid_once_at_most() {
    let setting = || Line::bare(0, |world| world.nodes[I].config.capacity_fee_ppm = 100_000);
    let story = |line: &mut Line| {
        let params = line.ledger_with(I, 20, 100).capacity_fee(10);
        line.call::<Started>(A, Request::CreateLedger { params, wallet: None }).unwrap();
    };
    at_every_step(setting, story, |gains| {
        assert!(matches!(gains, [-10, 10] | [0, 0]), "{gains:?}")
    });
}

#[test]
fn a_top_up_is_merged_or_dropped_and_its_money_comes_back() {
    for node in [A, I] {
        let story = |line: &mut Line| {
            let params = DepositToLedger::new(line.ledgers[0], 30.into());
            line.call::<Started>(node, Request::Deposit { params, wallet: None }).unwrap();
        };
        at_every_step(|| Line::new(0), story, |gains| assert_eq!(gains, [0, 0]));
    }
}

#[test]
fn a_withdrawal_is_finished_or_given_up() {
    for node in [A, I] {
        let setting = || {
            let mut line = Line::new(0);
            line.open_and_pay(9);
            line
        };
        let story = |line: &mut Line| _ = withdraw(line, node, line.ledgers[0]);
        at_every_step(setting, story, |gains| assert_eq!(gains, [-9, 9]));
    }
}

#[test]
fn a_withdrawal_with_a_channel_open_loses_neither() {
    for node in [A, I] {
        let setting = || {
            let mut line = Line::new(0);
            line.open_and_pay(9);
            line
        };
        let story = |line: &mut Line| _ = line.withdraw(node, line.ledgers[0], 30).unwrap();
        at_every_step(setting, story, |gains| assert_eq!(gains, [-9, 9]));
    }
}

#[test]
fn a_cash_out_pays_every_hop_the_same() {
    for (parity, closer) in [(0, B), (1, A)] {
        let setting = || {
            let mut line = Line::bare(1, |_| {}).funded(Address::ZERO, parity);
            line.open_and_pay(9);
            line
        };
        let story = |line: &mut Line| {
            let id = *line.nodes[A].payments.keys().next().unwrap();
            line.close(closer, id).unwrap();
        };
        at_every_step(setting, story, |gains| assert_eq!(gains, [-9, 0, 9]));
    }
}

#[test]
fn the_successor_of_a_successor_is_found_though_the_peer_has_pruned_the_rest() {
    for is_marked in [true, false] {
        let retention = Some(std::time::Duration::from_millis(CHALLENGE));
        let mut line = Line::with(0, |world| world.nodes[A].config.retention = retention);
        let (first, backup) = (line.ledgers[0], line.back_up(I));
        let mut ledger = first;
        for _ in 0..2 {
            line.open_and_pay(9);
            ledger = withdraw(&mut line, I, ledger).channel_id;
            line.rest();
        }
        line.run_for(2 * CHALLENGE);
        if is_marked {
            line.restore(&backup)
        } else {
            line.put_back(&backup)
        }
        line.restart(I);
        line.wait_for(I, first, Complete);
        line.wait_for(I, ledger, Open);
        assert_eq!(line.balances(I, ledger), [DEPOSIT + 18 - 60, DEPOSIT - 18]);
        line.close_and_rest(I, ledger);
        assert_eq!([A, I].map(|node| line.gain(node, Address::ZERO)), [-18, 18]);
    }
}

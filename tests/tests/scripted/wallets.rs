//! A is a wallet: it only pays, and may stay away for any time.

use std::time::Duration;

use nitro_engine::{Input, chain::ChainEvent};
use nitro_tests::simulator::{Loss, run_seed};

use crate::line::*;

fn line() -> Line {
    Line::with(1, |world| world.nodes[A].config.is_wallet = true)
}

/// A tops up by 30, and pays 9. While it is away, the hub finalises the oldest state that it can.
fn top_up_and_stay_away(line: &mut Line) {
    let ledger = line.ledgers[0];
    line.top_up(A, ledger, 30).unwrap();
    line.rest();
    let channel = line.open_and_pay(9);
    line.close_and_rest(A, channel);
    line.vanish(A);
    line.turn_cheat(I);
    assert!((0..=line.turn(I, ledger)).any(|turn| line.challenge(I, ledger, turn).is_ok()));
    line.run_for(5 * CHALLENGE);
    line.audit_absence(A);
}

#[test]
fn an_old_state_cannot_take_a_top_up_from_it() {
    let mut line = line();
    top_up_and_stay_away(&mut line);
    assert_eq!(line.gain(A, Address::ZERO), 0);
    assert_eq!(line.balances(A, line.ledgers[0]), [DEPOSIT + 30, DEPOSIT]);
}

#[test]
#[should_panic(expected = "rule 25: the absent n0 loses 30")]
fn the_audit_catches_a_top_up_without_its_checkpoint() {
    let mut line = line();
    let ledger = line.ledgers[0];
    // The core is told that a later turn is on chain, so it sends no checkpoint.
    line.nodes[A].planted.input(move |_, input| {
        if let Input::Chain(ChainEvent::Update(update)) = input
            && let Some(report) = update.reports.iter_mut().find(|it| it.channel == ledger)
            && report.latest.status.finalizes_at == 0
        {
            (report.latest.status.turn, report.confirmed.status.turn) = (2, 2);
        }
    });
    line.restart(A);
    top_up_and_stay_away(&mut line);
}

/// In this seed, a reorganisation removes the checkpoint just before the wallet leaves.
#[test]
fn it_deposits_only_once_the_checkpoint_is_confirmed() {
    run_seed(3313, Some(Loss::Absent), false);
}

#[test]
fn it_is_nobodys_hub_or_payee_and_its_hub_can_still_withdraw() {
    let mut line = line();
    let paying = line.propose_along(&[B, I, A], 10).unwrap();
    let depositing = line.propose_ledger(I, A, 10, 0);
    let buy = BuyCapacity::new(line.ledgers[0], 500.into());
    let buying = line.call(I, Request::BuyCapacity(buy)).unwrap();
    line.rest();
    assert_mentions(&line.failure(I, buying), "it is a wallet");
    assert_mentions(&line.failure(B, paying), "it is a wallet");
    assert_mentions(&line.failure(I, depositing), "it is a wallet");
    line.withdraw(I, line.ledgers[0], 40).unwrap();
    line.rest();
    line.open_and_pay(7);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn it_closes_the_channels_that_it_no_longer_buys_on() {
    let idle = 100 * SECOND;
    let mut line = Line::with(1, |world| {
        let config = &mut world.nodes[A].config;
        (config.is_wallet, config.cash_out_idle_after) = (true, Some(Duration::from_millis(idle)));
    });
    let [unused, used, plain] = [(); 3].map(|()| line.open(20));
    line.buy(unused, 3);
    line.pay_and_wait(A, plain, 1);
    for _ in 0..3 {
        line.buy(used, 1);
        line.run_for(idle);
    }
    let statuses = [unused, used, plain].map(|id| line.status(A, id));
    assert_eq!(statuses, [Complete, Open, Open].map(Some));
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

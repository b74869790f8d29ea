//! The hub I takes back what it has lent to B, once their ledger has been idle.

use std::time::Duration;

use crate::line::*;

const PERIOD: u64 = 300 * SECOND;

fn set_period(line: &mut Line, period: Option<u64>) {
    line.nodes[I].config.free_idle_after = period.map(Duration::from_millis);
    line.restart(I);
}

/// The hub has lent B 100, and has lent A nothing.
fn lent(period: Option<u64>, own: u64) -> (Line, ChannelId) {
    let mut line = Line::bare(1, |_| {});
    set_period(&mut line, period);
    let ledgers = [(A, 100, 0), (B, own, 100)];
    line.ledgers =
        ledgers.map(|(n, own, lent)| line.propose_ledger(n, I, own, lent).channel_id).into();
    line.rest();
    let ledger = line.ledgers[1];
    (line, ledger)
}

fn successor(line: &Line, ledger: ChannelId) -> Option<ChannelId> {
    line.nodes[B].ledgers[&ledger].successor
}

#[test]
fn it_is_withdrawn_one_period_after_the_last_use() {
    let (mut line, ledger) = lent(Some(PERIOD), 10);
    let terms: Terms = line.call(I, Request::GetTerms(GetTerms::new())).unwrap();
    assert_eq!(terms.free_idle_after, Some(300));
    let id = line.open_and_pay(30);
    line.run_for(PERIOD + PERIOD / 2);
    line.close_and_rest(A, id);
    line.run_for(PERIOD - 10 * SECOND);
    assert_eq!(successor(&line, ledger), None);
    line.restart(I);
    line.run_for(60 * SECOND);
    let next = successor(&line, ledger).unwrap();
    line.run_for(2 * PERIOD);
    assert_eq!((line.status(B, next), line.balances(B, next)), (Some(Open), [40, 0]));
    assert_eq!(line.balances(I, line.ledgers[0]), [30, 70]);
    assert_eq!((line.status(I, line.ledgers[0]), line.challenges().count()), (Some(Open), 0));
    line.finish_with(&[(A, -30), (I, 0), (B, 30)]);
}

#[test]
fn a_ledger_that_holds_nothing_else_is_closed_by_agreement() {
    let (mut line, ledger) = lent(Some(PERIOD), 0);
    line.run_for(PERIOD + 30 * SECOND);
    assert_eq!((line.status(I, ledger), line.challenges().count()), (Some(Complete), 0));
    assert_eq!(line.gain(I, Address::ZERO), 0);
}

#[test]
fn the_period_that_was_published_holds_across_a_withdrawal() {
    for (published, now, is_freed) in [
        (Some(2 * PERIOD), Some(PERIOD), true),
        (None, Some(PERIOD), false),
        (Some(PERIOD), None, false),
    ] {
        let (mut line, ledger) = lent(published, 10);
        set_period(&mut line, now);
        line.run_for(5 * SECOND);
        let ledger = line.withdraw(B, ledger, 1).unwrap().channel_id;
        line.run_for(2 * PERIOD - 30 * SECOND);
        assert_eq!((line.status(B, ledger), successor(&line, ledger)), (Some(Open), None));
        line.run_for(60 * SECOND);
        assert_eq!(successor(&line, ledger).is_some(), is_freed);
    }
}

#[test]
fn a_purchase_starts_the_period_again() {
    let (mut line, ledger) = lent(Some(PERIOD), 10);
    line.run_for(PERIOD / 2);
    line.call::<Started>(B, Request::BuyCapacity(BuyCapacity::new(ledger, 50.into()))).unwrap();
    line.run_for(PERIOD);
    assert_eq!((line.balances(B, ledger), successor(&line, ledger)), ([10, 150], None));
    line.run_for(30 * SECOND);
    assert_eq!(line.balances(B, successor(&line, ledger).unwrap()), [10, 0]);
}

#[test]
fn an_absent_customers_ledger_goes_to_the_chain_only_for_ten_times_the_gas() {
    // Leaving takes 270,000 gas, so ten times that costs 100 at the first price and 103 at the second.
    for (per_million, status) in [(37, Complete), (38, Open)] {
        let (mut line, ledger) = lent(Some(PERIOD), 10);
        line.chain.set_gas_price(per_million.into());
        line.vanish(B);
        line.run_for(PERIOD + TIMEOUT / 2);
        assert_eq!(line.status(I, ledger), Some(Open));
        line.run_for(TIMEOUT + 2 * CHALLENGE);
        assert_eq!(line.status(I, ledger), Some(status));
    }
}

//! Fees, cash-outs, top-ups and withdrawals, cut short at every commit of every node.
//!
//! `finish` holds each honest node to its money, give or take a fee that it has signed.

use crate::line::*;

/// Tells the story with each node dying in each of its commits: for a moment, and for good.
fn at_every_step(setting: impl Fn() -> Line, story: impl Fn(&mut Line), gains: &[(NodeId, i128)]) {
    let mut whole = setting();
    let before: Vec<u64> = whole.nodes.iter().map(Node::commits).collect();
    story(&mut whole);
    whole.rest();
    for (node, before) in before.into_iter().enumerate() {
        for nth in 1..=whole.nodes[node].commits() - before {
            for crash in Crash::ALL {
                let mut line = setting();
                line.crash_in_commit(node, nth, crash, 100);
                story(&mut line);
                line.run_for(SECOND);
                line.rest();
                let ledgers = |line: &Line| {
                    let views = line.nodes[A].ledgers.values().filter(|view| view.status == Open);
                    views.map(|view| (view.my_balance, view.their_balance)).collect::<Vec<_>>()
                };
                assert_eq!(ledgers(&line), ledgers(&whole), "n{node} dies in commit {nth}");
                line.finish_with(gains);
                assert_eq!(line.challenges().count(), 0);
            }

            let mut line = setting();
            line.crash_in_commit(node, nth, Crash::ALL[2], 1000 * SECOND);
            story(&mut line);
            let end = line.now() + 10 * SECOND;
            line.run_until("the crash", |world| !world.nodes[node].is_up() || world.now() > end);
            line.vanish(node);
            line.finish();
        }
    }
}

#[test]
fn opening_a_channel_with_two_fees() {
    for parity in [0, 1] {
        let setting = || {
            let line = Line::bare(2, |world| {
                world.nodes[1].config.channel_fee.insert(Address::ZERO, 3.into());
                world.nodes[2].config.channel_fee.insert(Address::ZERO, 2.into());
            });
            line.funded(Address::ZERO, parity)
        };
        let story = |line: &mut Line| {
            let params = line.channel_along(&line.path, 50).max_fee(5).idempotency_key("open");
            line.submit(A, Request::CreatePaymentChannel(params));
        };
        at_every_step(setting, story, &[(0, -5), (1, 3), (2, 2), (3, 0)]);
    }
}

#[test]
fn joining_a_hub_for_a_fee() {
    let setting = || Line::bare(0, |world| world.nodes[I].config.capacity_fee_ppm = 100_000);
    let story = |line: &mut Line| {
        let params = line.ledger_with(I, 20, 100).capacity_fee(10).idempotency_key("join");
        line.submit(A, Request::CreateLedger { params, wallet: None });
    };
    at_every_step(setting, story, &[(A, -10), (I, 10)]);
}

#[test]
fn a_top_up() {
    for node in [A, I] {
        let story = |line: &mut Line| {
            let params = DepositToLedger::new(line.ledgers[0], 30.into()).idempotency_key("more");
            line.submit(node, Request::Deposit { params, wallet: None });
        };
        at_every_step(|| Line::with(0, |world| world.confirmations = 2), story, &[(A, 0), (I, 0)]);
    }
}

#[test]
fn a_withdrawal_that_drains_the_ledger() {
    for node in [A, I] {
        let setting = || {
            let mut line = Line::with(0, |world| world.confirmations = 2);
            line.open_and_pay(9);
            line
        };
        let story = |line: &mut Line| {
            let params = WithdrawFromLedger::new(line.ledgers[0]).amount(30).drain(true);
            line.submit(node, Request::Withdraw(params.idempotency_key("out")));
        };
        at_every_step(setting, story, &[(A, -9), (I, 9)]);
    }
}

#[test]
fn a_cash_out_with_credit() {
    for (hubs, parity, closer) in [(1, 1, A), (2, 0, 3)] {
        let setting = || {
            let mut line = Line::bare(hubs, |_| {}).funded(Address::ZERO, parity);
            let id = line.open(50);
            line.buy(id, 7);
            let refunded = line.buy(id, 10);
            line.refund(hubs + 1, &refunded).unwrap();
            line.settle();
            line
        };
        let story = |line: &mut Line| {
            let params = CloseChannel::new(*line.nodes[A].payments.keys().next().unwrap());
            line.submit(closer, Request::ClosePaymentChannel(params.idempotency_key("close")));
        };
        at_every_step(setting, story, &[(A, -7), (hubs + 1, 7)]);
    }
}

#[test]
fn a_withdrawal_with_a_channel_open() {
    for (node, hop, amount) in [(I, 0, 30), (B, 1, 105)] {
        let setting = || {
            let mut line = Line::new(1);
            line.open_and_pay(9);
            line.open(10);
            line
        };
        let story = |line: &mut Line| {
            let params = WithdrawFromLedger::new(line.ledgers[hop]).amount(amount);
            line.submit(node, Request::Withdraw(params.idempotency_key("out")));
        };
        at_every_step(setting, story, &[(A, -9), (I, 0), (B, 9)]);
    }
}

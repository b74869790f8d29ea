//! B buys receiving capacity from the hub I, which charges 10% and lends each peer up to 200.

use nitro_engine::Input;
use nitro_protocols::{Purchase, TopUpId, TopUpMessage, TopUpStep, adjudicator::Call};

use crate::line::*;

/// With `parity` 0, B leads its ledger and the hub has lent 100 in it. With 1, the hub leads.
fn market(parity: usize) -> (Line, ChannelId) {
    let mut line = Line::bare(1, |_| {}).funded(Address::ZERO, parity);
    let config = &mut line.nodes[I].config;
    config.max_deposit.insert(Address::ZERO, 200.into());
    config.capacity_fee_ppm = 100_000;
    line.restart(I);
    line.run_for(5 * SECOND);
    let ledger = line.ledgers[1];
    (line, ledger)
}

fn purchase(ledger: ChannelId, amount: u64, max_fee: u64) -> Request {
    Request::BuyCapacity(BuyCapacity::new(ledger, amount.into()).max_fee(max_fee))
}

fn buy(line: &mut Line, ledger: ChannelId, amount: u64, max_fee: u64) -> Started {
    let started = line.call(B, purchase(ledger, amount, max_fee)).unwrap();
    line.rest();
    started
}

/// Starts a purchase of 50 for 5, and holds the hub's deposit back.
fn announce(line: &mut Line, ledger: ChannelId) -> Started {
    line.nodes[I].transacts = false;
    let started = line.call(B, purchase(ledger, 50, 5)).unwrap();
    line.run_until("the deposit", |it| it.wants(I).any(|it| matches!(it, Call::Deposit { .. })));
    line.settle();
    started
}

fn available(line: &mut Line) -> Amount {
    let params = GetTerms::new().peer(line.address(B));
    line.call::<Terms>(I, Request::GetTerms(params)).unwrap().assets[0].available
}

/// A pays B through a channel that it then closes.
fn sell(line: &mut Line, paid: u64) {
    let id = line.open(paid);
    line.pay(A, id, paid).unwrap();
    line.close_and_rest(A, id);
}

/// Buys 50 whenever less than 40 is left.
fn order(line: &mut Line, ledger: ChannelId, max_fee: u64) {
    let params = SetStandingOrder::new(ledger, 40.into(), 50.into()).max_fee(max_fee);
    line.call::<LedgerChannel>(B, Request::SetStandingOrder(params)).unwrap();
}

fn problem(line: &Line, ledger: ChannelId) -> Option<String> {
    line.nodes[B].ledgers[&ledger].standing_order.clone().unwrap().problem
}

fn withdraw(line: &mut Line, node: NodeId, ledger: ChannelId, amount: u64) -> ChannelId {
    let next = line.withdraw(node, ledger, amount).unwrap().channel_id;
    line.wait_for(B, next, Open);
    line.rest();
    next
}

#[test]
fn the_fee_moves_with_the_deposit_while_channels_go_on() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        let running = line.open(30);
        let started = announce(&mut line, ledger);
        line.pay(A, running, 4).unwrap();
        line.close(A, running).unwrap();
        line.settle();
        assert_eq!(line.balances(B, ledger), [104, 96]);
        assert_eq!(line.propose_along(&[B, I, A], 100).unwrap_err().data["available"], "99");
        assert_mentions(&line.cancel(B, started).unwrap_err().message, "cannot be cancelled");

        line.nodes[I].transacts = true;
        line.rest();
        assert_eq!(line.objective(B, started).status, ObjectiveStatus::Completed);
        assert_eq!(line.balances(B, ledger), [99, 151]);
        assert_eq!(line.position(I).capacity_fees, 5.into());
        line.finish_with(&[(A, -4), (I, 5), (B, -1)]);
    }
}

#[test]
fn the_buyer_pays_the_price_and_not_its_limit() {
    let (mut line, ledger) = market(0);
    buy(&mut line, ledger, 50, 40);
    assert_eq!(line.balances(B, ledger), [95, 155]);
}

#[test]
fn a_refusal_names_its_cause_and_costs_nothing() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        let ledger = withdraw(&mut line, B, ledger, 94);
        line.chain.set_gas_price(125.into());
        line.run_for(5 * SECOND);
        let transactions = line.chain.transactions().count();
        for (amount, max_fee, cause) in [
            (50, 4, "charges 5 wei, and the limit is 4 wei"),
            (201, 21, "max-deposit leaves"),
            (70, 7, "which has 6 wei free"),
            (19, 2, "buy at least 20"),
        ] {
            let started = buy(&mut line, ledger, amount, max_fee);
            assert_mentions(&line.failure(B, started), cause);
        }
        let unlimited = Request::BuyCapacity(BuyCapacity::new(ledger, 50.into()));
        let started = line.call(B, unlimited).unwrap();
        line.rest();
        assert_mentions(&line.failure(B, started), "the limit is 1");
        for (amount, max_fee) in [(0, 0), (5, 6)] {
            let error = line.call::<Started>(B, purchase(ledger, amount, max_fee)).unwrap_err();
            assert_eq!(error.kind, ErrorKind::InvalidParams);
        }
        assert_eq!(line.chain.transactions().count(), transactions);
        assert_eq!(line.balances(B, ledger), [6, 100]);
    }
}

#[test]
fn a_hub_refuses_what_its_wallet_lacks() {
    let (mut line, ledger) = market(0);
    let hub = line.address(I);
    line.chain.set_gas(hub, 49.into());
    line.poll(I);
    line.settle();
    let started = buy(&mut line, ledger, 50, 5);
    assert_mentions(&line.failure(B, started), "wallet cannot spare");
}

#[test]
fn capacity_counts_against_the_limit_across_withdrawals_until_it_is_used() {
    let (mut line, ledger) = market(0);
    buy(&mut line, ledger, 100, 10);
    assert_eq!(available(&mut line), 0.into());
    let ledger = withdraw(&mut line, B, ledger, 20);
    assert_eq!(available(&mut line), 0.into());
    sell(&mut line, 90);
    assert_eq!(available(&mut line), 80.into());
    buy(&mut line, ledger, 80, 8);
    assert_eq!((line.balances(B, ledger), available(&mut line)), ([152, 208], 0.into()));
    line.finish_with(&[(A, -90), (I, 18), (B, 72)]);
}

#[test]
fn either_node_may_die_at_any_commit() {
    let story = |line: &mut Line, ledger| {
        let params = BuyCapacity::new(ledger, 50.into()).max_fee(5).idempotency_key("buy");
        line.submit(B, Request::BuyCapacity(params));
        line.rest();
    };
    for parity in [0, 1] {
        let (mut whole, ledger) = market(parity);
        let before = [A, I, B].map(|node| whole.nodes[node].commits());
        story(&mut whole, ledger);
        for node in [I, B] {
            for nth in 1..=whole.nodes[node].commits() - before[node] {
                for crash in Crash::ALL {
                    let (mut line, ledger) = market(parity);
                    line.crash_in_commit(node, nth, crash, 100);
                    story(&mut line, ledger);
                    line.heal();
                    line.run_until("the sale", |it| {
                        it.nodes[I].ledgers[&ledger].my_balance > 100.into()
                    });
                    line.rest();
                    assert_eq!(line.balances(B, ledger), [95, 155]);
                    assert_eq!(line.position(I).capacity_fees, 5.into());
                }
            }
        }
    }
}

#[test]
fn a_restored_buyer_pays_the_fee_that_it_has_forgotten() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        let backup = line.back_up(B);
        announce(&mut line, ledger);
        line.restore(&backup);
        line.nodes[I].transacts = true;
        line.rest();
        line.finish_with(&[(I, 5), (B, -5)]);
        assert_eq!(line.challenges().count(), 0);
    }
}

#[test]
fn a_hub_that_does_not_deposit_gets_nothing() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        let started = announce(&mut line, ledger);
        line.run_for(TIMEOUT);
        line.nodes[I].transacts = true;
        line.rest();
        assert_mentions(&line.failure(B, started), "no fee was paid");
        let again = buy(&mut line, ledger, 50, 5);
        assert_mentions(&line.failure(B, again), "sells again in");
        line.assert_untouched();
    }
}

#[test]
fn a_lying_hub_gets_no_fee_early_and_no_other_fee() {
    for (has_deposited, fee) in [(false, 5), (true, 6)] {
        let (mut line, ledger) = market(1);
        let started = announce(&mut line, ledger);
        line.corrupt(I);
        line.hold(|mail| matches!(mail.message, Message::TopUp { .. }));
        line.nodes[I].transacts = has_deposited;
        line.run_for(10 * SECOND);
        let step = TopUpStep::Sell { fee: fee.into() };
        let update = line.update_with(I, ledger, Vec::new(), Some(step)).unwrap();
        assert_eq!(line.tell(I, B, update), None);
        assert!(!line.has_signed(B, ledger, 3));
        line.vanish(I);
        line.rest();
        assert_mentions(&line.failure(B, started), "timed out");
        line.finish_with(&[(B, 0)]);
    }
}

#[test]
fn a_buyer_that_does_not_pay_loses_its_ledger() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        announce(&mut line, ledger);
        line.turn_cheat(B);
        line.hold(|mail| mail.from == B && is_ledger_update(mail));
        line.nodes[I].transacts = true;
        line.wait_for(I, ledger, Complete);
        line.vanish(B);
        line.finish_with(&[(I, 0)]);
    }
}

#[test]
fn a_stranger_a_forgery_and_a_repeat_buy_nothing() {
    let (mut line, ledger) = market(0);
    let offer = |line: &Line, signer: NodeId, serial| {
        let purchase =
            Purchase::new(&line.nodes[signer].signer, ledger, serial, 50.into(), 5.into());
        let id = TopUpId { by_leader: true, serial };
        Message::TopUp { ledger, id, body: TopUpMessage::Buy(purchase) }
    };
    buy(&mut line, ledger, 50, 5);
    [A, B].into_iter().for_each(|node| line.corrupt(node));
    assert_mentions(&refusal(line.tell(A, I, offer(&line, A, 3))), "not a participant");
    line.tell(B, I, offer(&line, B, 2));
    line.tell(B, I, offer(&line, A, 3));
    assert_eq!((line.balances(I, ledger), available(&mut line)), ([155, 95], 50.into()));
}

#[test]
#[should_panic(expected = "rule 14: pays 5 for capacity, and 4 was allowed")]
fn the_judge_catches_a_buyer_that_exceeds_its_limit() {
    let (mut line, ledger) = market(0);
    line.nodes[B].planted.input(|_, input| {
        if let Input::Call(_, Request::BuyCapacity(params)) = input {
            params.max_fee = Some(9.into());
        }
    });
    buy(&mut line, ledger, 50, 4);
}

#[test]
fn a_standing_order_buys_as_capacity_is_used_across_restarts_and_withdrawals() {
    for parity in [0, 1] {
        let (mut line, ledger) = market(parity);
        order(&mut line, ledger, 5);
        let locking = line.open(100);
        assert_eq!(line.balances(B, ledger), [100, 0]);
        line.close_and_rest(A, locking);
        line.restart(B);
        sell(&mut line, 70);
        assert_eq!(line.balances(B, ledger), [165, 85]);
        let ledger = withdraw(&mut line, B, ledger, 100);
        line.top_up(A, line.ledgers[0], 100).unwrap();
        line.rest();
        sell(&mut line, 60);
        assert_eq!(line.balances(B, ledger), [120, 80]);

        let cancel = Request::CancelStandingOrder(CancelStandingOrder::new(ledger));
        assert_eq!(line.call::<LedgerChannel>(B, cancel).unwrap().standing_order, None);
        sell(&mut line, 60);
        line.finish_with(&[(A, -190), (I, 10), (B, 180)]);
    }
}

#[test]
fn a_refused_order_backs_off_and_says_why() {
    let (mut line, ledger) = market(0);
    order(&mut line, ledger, 4);
    sell(&mut line, 70);
    line.run_for(5 * TIMEOUT);
    assert_mentions(&problem(&line, ledger).unwrap(), "charges 5");
    let tries = line.nodes[B].objectives.values().filter(|it| it.kind == ObjectiveKind::TopUp);
    // After 20 s, after 40 s more, and then once in each timeout.
    assert_eq!(tries.count(), 7);
    line.nodes[I].config.capacity_fee_ppm = 80_000;
    line.restart(I);
    line.run_for(2 * TIMEOUT);
    assert_eq!((line.balances(B, ledger), problem(&line, ledger)), ([166, 84], None));
}

#[test]
fn a_hub_cannot_earn_fee_after_fee_by_withdrawing() {
    let (mut line, ledger) = market(0);
    order(&mut line, ledger, 5);
    let ledger = withdraw(&mut line, I, ledger, 100);
    assert_eq!(line.balances(B, ledger), [95, 55]);
    let ledger = withdraw(&mut line, I, ledger, 55);
    line.run_for(2 * TIMEOUT);
    assert_eq!(line.balances(B, ledger), [95, 0]);
    assert_mentions(&problem(&line, ledger).unwrap(), "has withdrawn");
}

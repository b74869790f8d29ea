//! Rule 21: a node spends no more gas than is at stake, and takes on no more than it can defend.

use nitro_protocols::gas::{self, Gas};

use crate::line::*;

fn cost(gas: u64) -> u64 {
    Gas { per_million: GAS_PRICE.into(), balance: Amount::ZERO }.cost(gas).to_u64().unwrap()
}

/// Each side has 1,000 in each ledger, and gas has a price.
fn priced_with(hubs: usize, asset: Address, configure: impl FnOnce(&mut World)) -> Line {
    let line = Line::bare(hubs, |world| {
        world.chain.set_gas_price(GAS_PRICE.into());
        be_patient(world);
        configure(world);
    });
    line.funded_with(1000, asset, 0)
}

fn priced(hubs: usize) -> Line {
    priced_with(hubs, Address::ZERO, |_| {})
}

fn spent(line: &Line, node: NodeId) -> u64 {
    line.chain.gas_spent(line.address(node)).to_u64().unwrap()
}

/// A pays this much and begins the window at zero. Gives what B ends with.
fn after_a_window(line: &mut Line, paid: u64) -> u64 {
    let id = line.open_along(&[A, I, B], 50, paid);
    line.turn_cheat(A);
    line.claim(A, id, None).unwrap();
    line.wait_for(B, id, Complete);
    line.balances(B, line.ledgers[1])[0] - 1000
}

#[test]
fn a_voucher_is_claimed_only_if_it_is_worth_the_claim() {
    let least = cost(gas::CLAIM);
    for (paid, claimed) in [(least - 1, 0), (least, least)] {
        let mut line = priced(1);
        let before = spent(&line, B);
        assert_eq!(after_a_window(&mut line, paid), claimed);
        assert_eq!(spent(&line, B) - before, claimed);
        line.finish_with(&[(I, 0), (B, claimed.into())]);
    }
}

#[test]
fn only_the_gain_over_the_windows_total_counts() {
    let mut line = priced(1);
    let id = line.open_along(&[A, I, B], 500, 400);
    line.turn_cheat(A);
    let nearly = line.voucher(A, id, 399);
    line.claim(A, id, Some(nearly)).unwrap();
    line.wait_for(B, id, Complete);
    assert_eq!((line.calls(B), line.paid(B, id)), (vec![], 399.into()));
    line.finish_with(&[(I, 0), (B, 399)]);
}

#[test]
fn dust_is_claimed_if_gas_gets_cheap_in_time() {
    let mut line = priced(1);
    let id = line.open_along(&[A, I, B], 50, 3);
    line.turn_cheat(A);
    line.claim(A, id, None).unwrap();
    line.run_for(CHALLENGE / 3);
    assert_eq!(line.calls(B), [""; 0]);
    line.chain.set_gas_price(1.into());
    line.finish_with(&[(I, 0), (B, 3)]);
}

#[test]
fn a_token_is_defended_unless_its_price_makes_it_dust() {
    let wei_per_coin = Amount::from(10_u64.pow(18));
    for (price, claimed) in [(None, 1), (Some(wei_per_coin), 0)] {
        let mut line = priced_with(1, TOKEN, |world| {
            world.nodes[B].config.coin_prices.extend(price.map(|price| (TOKEN, price)));
        });
        assert_eq!(after_a_window(&mut line, 1), claimed);
    }
}

#[test]
fn a_token_without_a_price_goes_to_the_chain_only_for_the_nodes_own_caller() {
    let mut line = priced_with(1, TOKEN, |_| {});
    let id = line.open_along(&[A, I, B], 900, 900);
    line.vanish(A);
    line.close(B, id).unwrap();
    line.run_for(2 * ABSENCE);
    assert_eq!((line.status(B, id), line.challenges().count()), (Some(Complete), 0));
    line.close(I, id).unwrap();
    line.wait_for(I, line.ledgers[0], Complete);
    assert_eq!(line.calls(B), [""; 0]);
    line.finish_with(&[(I, 0), (B, 900)]);
}

#[test]
fn a_hub_goes_to_the_chain_for_an_absent_payer_only_for_a_large_sum_and_after_the_wait() {
    let least = cost(10 * gas::leaving(1));
    for paid in [1, least - 1, least] {
        let mut line = priced(1);
        let (id, ledger) = (line.open_along(&[A, I, B], 900, paid), line.ledgers[0]);
        line.crash(A);
        line.close(B, id).unwrap();
        line.run_for(ABSENCE - SECOND);
        assert_eq!((line.status(B, id), line.challenges().count()), (Some(Complete), 0));
        line.run_for(2 * ABSENCE);
        let is_large = paid == least;
        assert_eq!(line.status(I, ledger), Some(if is_large { Complete } else { Open }));
        assert_eq!(line.calls(I).is_empty(), !is_large);
        line.finish_with(&[(A, -i128::from(paid)), (I, 0), (B, paid.into())]);
    }
}

#[test]
fn however_cheap_gas_is_an_absent_peer_keeps_its_ledger_for_less_than_a_hundredth_of_it() {
    for (paid, status) in [(19, Open), (20, Complete)] {
        let mut line = priced_with(1, Address::ZERO, |world| world.chain.set_gas_price(1.into()));
        let id = line.open_along(&[A, I, B], 50, paid);
        line.crash(A);
        line.close(B, id).unwrap();
        line.run_for(3 * ABSENCE);
        assert_eq!(line.status(I, line.ledgers[0]), Some(status));
    }
}

#[test]
fn a_peer_that_is_connected_and_does_not_sign_keeps_its_ledger_only_over_a_small_sum() {
    let least = cost(gas::leaving(1));
    for (paid, status) in [(1, Open), (least - 1, Open), (least, Complete)] {
        let mut line = priced(1);
        let id = line.open_along(&[A, I, B], 900, paid);
        line.turn_cheat(A);
        line.hold(|mail| mail.from == A);
        line.close(B, id).unwrap();
        line.run_for(2 * ABSENCE);
        assert_eq!(line.status(I, line.ledgers[0]), Some(status), "{paid}");
        assert_eq!(line.calls(I).is_empty(), paid == 1);
    }
}

#[test]
fn a_payer_whose_payee_is_gone_pays_for_one_window_and_all_keep_their_ledgers() {
    let least = cost(gas::BEGIN_AND_CLAIM);
    for (size, calls, status) in [(least - 1, 0, Closing), (least, 1, Complete)] {
        let mut line = priced(1);
        let id = line.open(size);
        line.crash(B);
        line.close(A, id).unwrap();
        line.run_for(2 * ABSENCE);
        assert_eq!((line.calls(A).len(), line.status(A, id)), (calls, Some(status)));
        assert_eq!(line.calls(I), [""; 0]);
        assert!(line.ledgers.iter().all(|ledger| line.status(I, *ledger) == Some(Open)));
        line.finish_with(&[(A, 0), (I, 0), (B, 0)]);
    }
}

#[test]
fn a_close_that_is_not_worth_its_gas_says_so_and_waits_for_force() {
    let mut line = priced(0);
    let (id, payee) = (line.open_and_pay(3), line.payee());
    line.vanish(A);
    let closing = line.close(payee, id).unwrap();
    line.run_for(2 * ABSENCE);
    assert_eq!((line.status(payee, id), line.calls(payee)), (Some(Closing), vec![]));
    let waiting = line.waiting_for(payee, closing);
    ["too little is at stake", "force"].into_iter().for_each(|it| assert_mentions(&waiting, it));
    line.force(payee, id).unwrap();
    line.rest();
    assert_eq!(line.gain(payee, Address::ZERO), 3);
}

#[test]
fn an_old_ledger_state_is_answered_however_little_it_takes() {
    let mut line = priced(0);
    let (id, ledger) = (line.open_and_pay(1), line.ledgers[0]);
    line.close_and_rest(A, id);
    line.chain.set_gas_price((1000 * GAS_PRICE).into());
    line.vanish(A);
    line.challenge(A, ledger, 1).unwrap();
    line.run_for(CHALLENGE / 2);
    assert_eq!(line.chain.status(ledger).turn, 3);
    line.finish_with(&[(I, 1)]);
}

#[test]
fn when_gas_is_short_the_most_valuable_claims_go_first() {
    let mut line = priced(1);
    let ids = [20, 50, 30, 40].map(|paid| line.open_along(&[A, I, B], 50, paid));
    line.turn_cheat(A);
    let payee = line.address(B);
    line.chain.set_gas(payee, (2 * cost(gas::CLAIM)).into());
    ids.into_iter().for_each(|id| line.claim(A, id, None).unwrap());
    line.run_for(CHALLENGE / 2);
    let totals = |line: &Line| ids.map(|id| line.chain.window(id).total.to_u64().unwrap());
    assert_eq!(totals(&line), [0, 50, 0, 40]);

    line.chain.set_gas(payee, 1000.into());
    line.finish_with(&[(I, 0), (B, 140)]);
}

fn leave_gas(line: &mut Line, node: NodeId, wei: u64) {
    let account = line.address(node);
    line.chain.set_gas(account, wei.into());
    line.poll(node);
    line.settle();
}

#[test]
fn a_hub_or_payee_accepts_only_the_channels_that_its_gas_could_take_to_the_chain() {
    for (node, ledgers) in [(I, 2), (B, 1)] {
        let mut line = priced(1);
        for channels in 1..=2 {
            let needed = ledgers * cost(gas::leaving(channels));
            leave_gas(&mut line, node, needed - 1);
            let refused = line.propose(50);
            assert_mentions(&line.failure(A, refused), "gas account");
            leave_gas(&mut line, node, needed);
            line.open(50);
        }
    }
}

#[test]
fn a_strangers_dust_ledger_uses_up_no_more_gas_than_it_holds() {
    let mut line = priced_with(0, Address::ZERO, |world| {
        world.add();
        world.introduce(2, I);
    });
    line.propose_ledger(2, I, 5, 0);
    line.rest();
    leave_gas(&mut line, I, cost(gas::leaving(1)) + 5);
    (0..5).for_each(|_| _ = line.open_along(&[2, I], 1, 1));
    line.open(50);
}

#[test]
fn a_hub_gives_up_no_dust_to_a_neighbour_that_declines_its_cash_out() {
    for hubs in [1, 2] {
        let mut line = priced(hubs);
        let (liar, hub, payee) = (hubs - 1, hubs, hubs + 1);
        let path: Vec<_> = (0..=payee).collect();
        let id = line.open_along(&path, 50, 3);
        line.turn_cheat(liar);
        line.hold(move |mail| mail.to == liar);
        line.close(payee, id).unwrap();
        line.wait_for(payee, id, Complete);
        line.tell(liar, hub, Message::CashOutAccepted { channel: id, owed: None });
        line.run_for(2 * ABSENCE);
        line.release_held();
        line.run_for(GRACE);
        assert_eq!((line.status(hub, id), line.paid(hub, id)), (Some(Complete), 3.into()));
    }
}

#[test]
fn a_strangers_unspent_funds_are_not_worth_our_gas() {
    let mut line = Line::bare(0, |world| {
        world.chain.set_gas_price(GAS_PRICE.into());
        be_patient(world);
    });
    let (stranger, seller) = (0, 1);
    let ledger = line.propose_ledger(stranger, seller, 1000, 0).channel_id;
    line.rest();
    line.open_along(&[stranger, seller], 900, 1);
    line.turn_cheat(stranger);
    line.challenge(stranger, ledger, 2).unwrap();
    line.run_for(3 * CHALLENGE);
    assert_eq!(line.calls(seller), [""; 0]);
}

#[test]
fn a_payers_dust_ledger_in_dispute_does_not_hold_a_sellers_place() {
    let mut line = Line::bare(1, |world| {
        world.chain.set_gas_price(GAS_PRICE.into());
        be_patient(world);
    });
    let ledger = line.propose_ledger(A, I, 5, 0).channel_id;
    line.propose_ledger(B, I, 0, 100);
    line.rest();
    let id = line.open_along(&[A, I, B], 5, 1);
    line.vanish(A);
    line.challenge(A, ledger, 2).unwrap();
    line.run_for(GRACE);
    assert_eq!((line.status(B, id), line.paid(B, id)), (Some(Complete), 1.into()));
}

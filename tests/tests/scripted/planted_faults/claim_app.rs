//! Faults in cash-outs, windows, gas and withdrawals with channels open.

use nitro_engine::{
    Input,
    chain::{ChainCommand, ChainEvent, ChainUpdate},
};
use nitro_protocols::{Outcome, Signed, adjudicator::Call};

use super::{line, pay_and_close};
use crate::{
    cash_out_liars::{hub_among_liars, removal},
    hub::{countersigns, leave_the_hub_alone},
    line::*,
};

/// Changes each message that the node queues, and adds any that `tamper` gives.
fn each_message(
    line: &mut Line,
    node: NodeId,
    tamper: impl Fn(&World, &mut Message) -> Option<Message> + 'static,
) {
    line.nodes[node].planted.queued(move |world, messages| {
        let added: Vec<_> = messages.iter_mut().filter_map(|it| tamper(world, it)).collect();
        messages.extend(added);
    });
}

fn misread_chain(line: &mut Line, node: NodeId, tamper: fn(&mut ChainUpdate)) {
    line.nodes[node].planted.input(move |_, input| {
        if let Input::Chain(ChainEvent::Update(update)) = input {
            tamper(update);
        }
    });
    line.poll(node);
    line.settle();
}

#[test]
#[should_panic(expected = "rule 1: signed turn 2 of a channel with a window")]
fn signing_a_final_state() {
    let mut line = line();
    each_message(&mut line, A, |world, message| {
        let Message::Close { channel, .. } = *message else { return None };
        let state = world.final_state(channel, 7.into());
        let signatures = vec![(0, world.nodes[A].signer.sign(state.hash(channel)))];
        Some(Message::Signatures { channel, state: Signed::new(state, signatures) })
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 2: takes a channel on with 0 for gas")]
fn accepting_a_channel_without_the_gas_to_defend_it() {
    let mut line = priced();
    let hub = line.address(I);
    line.chain.set_gas(hub, Amount::ZERO);
    misread_chain(&mut line, I, |it| it.gas.as_mut().unwrap().balance = Amount::MAX);
    line.open(50);
}

#[test]
#[should_panic(expected = "rule 6: asks for 5, and has earned 7")]
fn cashing_out_for_less_than_the_best_voucher() {
    let mut line = line();
    each_message(&mut line, B, |world, message| {
        if let Message::CashOut { channel, cash_out, .. } = message {
            cash_out.owed = Some(world.statement(B, *channel, 5.into()));
        }
        None
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 6: closes at 5, and has paid 7")]
fn closing_with_a_lower_voucher() {
    let mut line = line();
    each_message(&mut line, A, |world, message| {
        if let Message::Close { channel, last: Some(last) } = message {
            last.voucher = world.voucher(A, *channel, 5);
        }
        None
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 6: issued 8 after it closed")]
fn paying_after_the_close() {
    let mut line = Line::new(1);
    let id = line.open_and_pay(7);
    line.judge.nodes[A].authorised.insert(id, 8.into());
    each_message(&mut line, A, move |world, message| {
        matches!(message, Message::Close { .. }).then(|| Message::Voucher(world.voucher(A, id, 8)))
    });
    line.close_and_rest(A, id);
}

#[test]
#[should_panic(expected = "rule 8: a removal at 6, owed 7")]
fn a_hub_collecting_less_than_it_has_paid() {
    let mut line = line();
    remove_at(&mut line, A, 6);
    pay_and_close(line);
}

/// Has I, which must lead that ledger, propose its removal with `peer` at another amount.
fn remove_at(line: &mut Line, peer: NodeId, paid: u64) {
    each_message(line, I, move |world, message| {
        if let Message::Update(update) = message
            && let [Change::Remove { target, .. }] = update.changes[..]
            && world.nodes[peer].ledgers.contains_key(&update.ledger)
        {
            *message = world.update(I, update.ledger, vec![removal(target, paid)]).unwrap();
        }
        None
    });
}

#[test]
#[should_panic(expected = "rule 16: a successor with other guarantees")]
fn a_successor_that_drops_a_guarantee() {
    let mut line = Line::new(1);
    line.open_and_pay(7);
    each_message(&mut line, A, |world, message| {
        if let Message::Succeed { fixed, state, .. } = message {
            let balances = [(world.address(A), 20.into()), (world.address(I), 100.into())];
            state.state.outcome = Outcome::ledger(Address::ZERO, [], balances);
            state.signatures[0].1 = world.nodes[A].signer.sign(state.state.hash(fixed.id()));
        }
        None
    });
    line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.rest();
}

#[test]
#[should_panic(expected = "rule 16: an update during a withdrawal")]
fn updating_a_ledger_after_signing_its_successor() {
    let mut line = Line::new(1);
    let id = line.open(50);
    each_message(&mut line, A, move |world, message| {
        let Message::Succeed { ledger, .. } = *message else { return None };
        world.update(A, ledger, vec![removal(id, 0)])
    });
    line.withdraw(A, line.ledgers[0], 30).unwrap();
    line.rest();
}

/// Has I accept this amount, in place of the one that it does or as well.
fn accept(line: &mut Line, amount: u64, as_well: bool) {
    each_message(line, I, move |world, message| {
        let Message::CashOutAccepted { channel, .. } = *message else { return None };
        let owed = Some(world.statement(B, channel, amount.into()));
        let other = Message::CashOutAccepted { channel, owed };
        if !as_well {
            *message = other.clone();
        }
        as_well.then_some(other)
    });
}

#[test]
#[should_panic(expected = "rule 18: accepts 9 without the proof to claim it")]
fn accepting_more_than_the_voucher_covers() {
    let mut line = line();
    accept(&mut line, 9, false);
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 18: accepts 5 after Some(7)")]
fn accepting_a_second_cash_out() {
    let mut line = line();
    accept(&mut line, 5, true);
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 18: accepts a cash-out while blind")]
fn accepting_while_blind() {
    let (mut line, id) = hub_among_liars();
    line.nodes[I].planted.input(|_, input| {
        if let Input::Chain(event @ ChainEvent::Lost) = input {
            *event = ChainEvent::Recalled { channel: ChannelId::ZERO };
        }
    });
    line.cut_provider(I, GRACE, true);
    line.tell(B, I, line.offer(id, 7));
}

#[test]
#[should_panic(expected = "rule 18: accepts 7 in a window that does not cover it")]
fn accepting_without_looking_at_the_window() {
    let (mut line, id) = hub_among_liars();
    line.claim(A, id, None).unwrap();
    misread_chain(&mut line, I, |update| update.reports.clear());
    line.tell(B, I, line.offer(id, 7));
}

#[test]
#[should_panic(expected = "rule 18: accepts 7 without its left guarantee")]
fn accepting_without_the_left_guarantee() {
    let (mut line, id) = hub_among_liars();
    let ledger = line.ledgers[0];
    line.nodes[I].transacts = false;
    line.challenge(A, ledger, 1).unwrap();
    misread_chain(&mut line, I, |update| update.reports.clear());
    line.tell(B, I, line.offer(id, 7));
}

#[test]
#[should_panic(expected = "rule 19: offers 7 before paying it on the right")]
fn passing_a_cash_out_on_before_paying_it() {
    let mut line = line();
    each_message(&mut line, I, |world, message| {
        let Message::CashOutAccepted { channel, owed } = *message else { return None };
        let mut offers = world.mail().iter().filter(|mail| is_cash_out(mail));
        let offer = offers.find(|mail| mail.message.channel() == channel && owed.is_some());
        offer.map(|mail| mail.message.clone())
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 20: pays 9 by no cash-out or window")]
fn paying_more_than_the_cash_out() {
    let mut line = line();
    remove_at(&mut line, B, 9);
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 20: let the window end at 0, and is owed 7")]
fn not_claiming_in_a_window() {
    let (mut line, id) = hub_among_liars();
    line.nodes[I].planted.effects(|_, effects| {
        effects.chain.retain(|command| {
            !matches!(command, ChainCommand::Want { call, .. } if matches!(**call, Call::Claim { .. }))
        });
    });
    line.tell(B, I, line.offer(id, 7));
    assert!(countersigns(&mut line, 1, removal(id, 7)));
    line.claim(A, id, None).unwrap();
    line.run_for(CHALLENGE + GRACE);
    countersigns(&mut line, 0, removal(id, 0));
    leave_the_hub_alone(&mut line);
}

fn priced() -> Line {
    Line::with(1, |world| world.chain.set_gas_price(GAS_PRICE.into()))
}

fn take_gas_for_free(update: &mut ChainUpdate) {
    update.gas.as_mut().unwrap().per_million = Amount::ZERO;
}

#[test]
#[should_panic(expected = "rule 21: spends gas on a claim with 3 at stake")]
fn claiming_dust() {
    let mut line = priced();
    let id = line.open_and_pay(3);
    misread_chain(&mut line, B, take_gas_for_free);
    line.claim(A, id, None).unwrap();
    line.run_for(GRACE);
}

#[test]
#[should_panic(expected = "rule 21: takes the ledger to the chain for 20")]
fn disputing_a_ledger_over_a_small_channel() {
    let mut line = priced();
    let id = line.open_along(&[A, I, B], 20, 20);
    misread_chain(&mut line, I, take_gas_for_free);
    line.vanish(A);
    line.close_and_rest(B, id);
}

#[test]
#[should_panic(expected = "rule 21: writes off 20")]
fn writing_off_what_is_worth_its_gas() {
    let mut line = priced();
    let channel = line.open_and_pay(20);
    misread_chain(&mut line, B, |it| it.gas.as_mut().unwrap().per_million = (9 * GAS_PRICE).into());
    line.hold(is_cash_out);
    line.close(B, channel).unwrap();
    line.settle();
    line.tell(I, B, Message::CashOutAccepted { channel, owed: None });
    line.run_for(2 * TIMEOUT);
}

//! The judge catches a node that breaks a rule. Each test plants one fault in an honest node, and
//! names the complaint that must follow.
//!
//! To add one, copy a test below and choose its seam: `planted.input`, `queued`, `effects` or
//! `lose_commits`. If [`pay_and_close`] does not reach the rule, script the line yourself.

mod claim_app;

use std::sync::Arc;

use nitro_engine::{
    Effects, Input,
    chain::{ChainCommand, ChainEvent},
};
use nitro_protocols::{Signed, adjudicator::Call};

use crate::line::*;

/// A, the hub and B, without ledgers yet.
fn line() -> Line {
    Line::bare(1, |_| {})
}

/// The hub leads both ledgers. A pays B 7 of a channel of 50, and everything is closed.
fn pay_and_close(line: Line) {
    let mut line = line.funded(Address::ZERO, 1);
    let id = line.open_and_pay(7);
    line.close_and_rest(A, id);
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

fn each_event(tamper: impl Fn(&mut EventData)) -> impl Fn(&World, &mut Effects) {
    move |_, effects| effects.events.iter_mut().for_each(|it| tamper(&mut Arc::make_mut(it).data))
}

#[test]
fn tampering_that_changes_nothing_passes() {
    let mut line = line();
    for node in &mut line.nodes {
        node.planted.input(|_, _| {});
        node.planted.queued(|_, _| {});
        node.planted.effects(each_event(|_| {}));
    }
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "n1 sent what it has not committed")]
fn sending_before_the_commit() {
    let mut line = line();
    line.nodes[I].planted.lose_commits();
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 1: two states at 2")]
fn signing_two_states_at_one_turn() {
    let mut line = Line::bare(1, World::use_first_app);
    line.nodes[A].planted.queued(|world, messages| {
        let closed = messages.iter().find_map(|message| match message {
            Message::Signatures { channel, state } if state.state.is_final => Some(*channel),
            _ => None,
        });
        if let Some(channel) = closed {
            let other = world.final_state(channel, 8.into());
            let signatures = vec![(0, world.nodes[A].signer.sign(other.hash(channel)))];
            messages.push(Message::Signatures { channel, state: Signed::new(other, signatures) });
        }
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 8: a removal at 43")]
fn a_hub_crediting_the_wrong_side() {
    let mut line = Line::bare(1, World::use_first_app);
    line.nodes[I].planted.queued(|world, messages| {
        for message in messages {
            if let Message::Update(update) = message
                && let [Change::Remove { target, paid }] = update.changes[..]
            {
                let swapped =
                    Change::Remove { target, paid: Amount::from(50).saturating_sub(paid) };
                *message = world.update(I, update.ledger, vec![swapped]).unwrap();
            }
        }
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "at 8, settled at Some(7)")]
fn complete_with_a_wrong_balance() {
    let mut line = line();
    line.nodes[B].planted.effects(each_event(|event| match event {
        EventData::PaymentChannel(view) if view.status == Complete => {
            (view.paid, view.remaining) = (8.into(), 42.into());
        }
        _ => {}
    }));
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "shows a balance that the two never signed")]
fn showing_a_ledger_balance_that_nobody_signed() {
    let mut line = line();
    line.nodes[A].planted.effects(each_event(|event| {
        if let EventData::LedgerChannel(view) = event {
            view.my_balance = view.my_balance.saturating_add(1.into());
        }
    }));
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "issued 9, and its callers asked for 7")]
fn paying_more_than_the_caller_asked() {
    let mut line = line();
    line.nodes[A].planted.input(|_, input| {
        if let Input::Call(_, Request::Pay(pay)) = input {
            pay.amount = Some(9.into());
        }
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 3: a deposit before the earlier share is confirmed")]
fn trusting_a_deposit_that_is_not_confirmed() {
    let mut line = line();
    line.nodes[A].planted.input(|_, input| {
        if let Input::Chain(ChainEvent::Update(update)) = input {
            update.reports.iter_mut().for_each(|report| report.confirmed = report.latest);
        }
    });
    pay_and_close(line);
}

#[test]
#[should_panic(expected = "rule 3: a deposit of 101, beyond its share")]
fn depositing_more_than_its_share() {
    let mut line = line();
    line.nodes[I].planted.effects(|_, effects| {
        for command in &mut effects.chain {
            if let ChainCommand::Want { call, .. } = command
                && let Call::Deposit { amount, .. } = &mut **call
            {
                *amount = (DEPOSIT + 1).into();
            }
        }
    });
    pay_and_close(line);
}

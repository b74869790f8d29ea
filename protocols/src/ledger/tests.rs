//! Reservations, updates and closing, between two nodes.

use crate::{adjudicator::Call, channel::tests::*, *};

/// A pair whose leader has proposed a guarantee of 30, and that update, which is undelivered.
fn with_update() -> (Pair, LedgerUpdate) {
    let mut pair = Pair::new();
    pair.propose(30);
    pair.settle_except(|message| matches!(message, Message::Update(_)));
    let update = pair.ctx[LEADER].outbox.drain(..).find_map(|(_, message)| match message {
        Message::Update(update) => Some(update),
        _ => None,
    });
    (pair, update.unwrap())
}

#[test]
fn a_guarantee_is_locked_and_then_split_by_what_was_paid() {
    let mut pair = Pair::new();
    let id = pair.open(30);
    assert_eq!(pair.balances(), [70, 50, 30]);
    pair.pay_and_close(id, 12);
    assert_eq!(pair.balances(), [88, 62, 0]);
}

#[test]
fn a_reservation_takes_capacity_before_anything_is_signed() {
    let mut pair = Pair::new();
    pair.propose(30);
    let (ledger, ctx) = pair.ledger(LEADER);
    assert_eq!(ledger.room(ctx.me(), 70.into(), 2), Ok(70.into()));
    assert_eq!(ledger.room(ctx.me(), 71.into(), 2), Err(Unfit::Short { available: 70.into() }));
    assert_eq!(ledger.room(ctx.me(), 1.into(), 1), Err(Unfit::Full { limit: 1 }));
}

#[test]
fn a_follower_countersigns_only_the_leaders_signature_on_a_reserved_guarantee() {
    let (mut pair, update) = with_update();
    let unreserved = vec![Change::Add { target: ChannelId::ZERO, fee: Amount::ZERO }];
    let unagreed = Some(TopUpStep::Announce { by_leader: true, amount: 1.into() });
    for wrong in [
        LedgerUpdate { signature: pair.ctx[LEADER].signer.sign(Hash::ZERO), ..update.clone() },
        LedgerUpdate { changes: unreserved, ..update.clone() },
        LedgerUpdate { top_up: unagreed, ..update.clone() },
    ] {
        assert!(matches!(pair.deliver(FOLLOWER, &Message::Update(wrong)), Receipt::Refused(_)));
        assert_eq!(pair.ctx[FOLLOWER].outbox, []);
    }
    for _repeat in 0..2 {
        assert_eq!(pair.deliver(FOLLOWER, &Message::Update(update.clone())), Receipt::Taken);
        assert_eq!(pair.ctx[FOLLOWER].outbox.len(), 1);
    }
}

#[test]
fn a_follower_parks_an_update_while_blind_and_refuses_it_in_a_dispute() {
    let (mut pair, update) = with_update();
    let update = Message::Update(update);
    pair.ctx[FOLLOWER].blind = true;
    assert_eq!(pair.deliver(FOLLOWER, &update), Receipt::Early(pair.ledger));
    pair.ctx[FOLLOWER].blind = false;
    pair.with(FOLLOWER, pair.ledger, |channel, ctx, _| channel.close(ctx, true));
    assert!(matches!(pair.deliver(FOLLOWER, &update), Receipt::Refused(_)));
}

#[test]
fn a_ledger_is_concluded_only_once_its_payment_channels_have_closed() {
    let mut pair = Pair::new();
    let id = pair.open(30);
    pair.with(LEADER, pair.ledger, |channel, ctx, _| channel.close(ctx, false));
    pair.settle_except(|message| matches!(message, Message::Close { .. }));
    let plan = pair.crank(LEADER, pair.ledger);
    assert_eq!((plan.call, plan.waiting), (None, Some(Waiting::Channels { count: 1 })));
    pair.close(id);
    let call = pair.crank(LEADER, pair.ledger).call;
    assert!(matches!(call, Some(Call::ConcludeAndTransferAll { .. })), "{call:?}");
    assert_eq!(pair.crank(FOLLOWER, pair.ledger).call, None);
}

#[test]
fn a_ledger_whose_deposit_is_reorganised_away_is_disputed() {
    let mut pair = Pair::new();
    pair.report(FOLLOWER, 50, 150);
    assert!(!pair.ledger(FOLLOWER).0.is_underfunded());
    pair.report(FOLLOWER, 50, 50);
    assert!(pair.ledger(FOLLOWER).0.is_underfunded());
    assert!(matches!(pair.crank(FOLLOWER, pair.ledger).call, Some(Call::Challenge { .. })));
}

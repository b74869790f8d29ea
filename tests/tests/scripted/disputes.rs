//! Leaving alone, and answering cheats.

use crate::line::*;

#[test]
fn each_survivor_leaves_alone_with_what_it_is_owed() {
    for (hubs, asset) in [(0, Address::ZERO), (1, Address::ZERO), (1, TOKEN), (2, Address::ZERO)] {
        for (survivor, app) in (0..hubs + 2).flat_map(|node| EITHER_APP.map(|app| (node, app))) {
            let mut line = Line::bare(hubs, app).funded(asset, 0);
            line.open_and_pay(7);
            (0..hubs + 2).filter(|node| *node != survivor).for_each(|node| line.vanish(node));
            // Nobody redeems the voucher unless the payee survives.
            line.finish_with(&[(survivor, if survivor == hubs + 1 { 7 } else { 0 })]);
        }
    }
}

#[test]
fn neighbours_keep_their_ledgers_when_only_the_channel_is_forced() {
    for make in APPS {
        for forcer in [A, I, B] {
            let mut line = make(1);
            let id = line.open_and_pay(7);
            line.force(forcer, id).unwrap();
            line.wait_for(forcer, id, Disputed);
            line.run_for(10 * SECOND);
            let dispute = line.nodes[I].payments[&id].dispute.clone().unwrap();
            let ends_at = line.chain.status(id).finalizes_at.max(line.chain.window(id).ends_at);
            assert_eq!(dispute.deadline, Some(Timestamp(ends_at * SECOND)));
            line.rest();
            line.assert_completed_once(id, 7, 43);
            assert!(line.challenges().all(|challenged| challenged == id));
            line.open(50);
            line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
        }
    }
}

#[test]
fn a_forced_ledger_takes_its_channels_with_it() {
    for make in APPS {
        let mut line = make(1);
        let (ids, ledger) = ([line.open_and_pay(7), line.open_and_pay(2)], line.ledgers[0]);
        line.force(A, ledger).unwrap();
        line.rest();
        ids.into_iter().for_each(|id| line.assert_all(id, Complete));
        assert_eq!(
            (line.status(A, ledger), line.status(B, line.ledgers[1])),
            (Some(Complete), Some(Open))
        );
        line.finish_with(&[(A, -9), (I, 0), (B, 9)]);
    }
}

/// Runs a cheat by A with its victim online, and again with it down for half the challenge.
fn defeat(
    make: fn(usize) -> Line,
    victim: NodeId,
    is_closed: bool,
    cheat: fn(&mut Line, ChannelId),
) {
    for downtime in [0, CHALLENGE / 2] {
        let mut line = make(1);
        let id = line.open_and_pay(7);
        if is_closed {
            line.close_and_rest(A, id);
        }
        if downtime > 0 {
            line.crash_for(victim, downtime);
        }
        line.vanish(A);
        cheat(&mut line, id);
        line.run_for(downtime + 5 * SECOND);
        line.finish_with(&[(I, 0), (B, 7)]);
    }
}

#[test]
fn a_stale_ledger_state_is_answered_with_the_newest() {
    defeat(Line::new, I, true, |line, _| {
        let ledger = line.ledgers[0];
        line.challenge(A, ledger, 1).unwrap();
    });
}

#[test]
fn a_payers_turn_1_is_answered_with_the_voucher() {
    defeat(Line::first_app, B, false, |line, id| line.challenge(A, id, 1).unwrap());
    defeat(Line::first_app, B, false, |line, id| line.challenge(A, id, 0).unwrap());
    defeat(Line::new, B, false, |line, id| line.claim(A, id, None).unwrap());
}

#[test]
fn a_challenge_on_a_closed_channel_changes_nothing() {
    defeat(Line::first_app, I, true, |line, id| line.challenge(A, id, 1).unwrap());
    defeat(Line::new, I, true, |line, id| line.claim(A, id, None).unwrap());
}

#[test]
fn a_stale_challenge_in_the_middle_of_a_close_is_answered() {
    for make in APPS {
        let mut line = make(1);
        let (id, ledger) = (line.open_and_pay(7), line.ledgers[0]);
        line.close_and_rest(A, id);
        line.vanish(A);
        line.close(I, ledger).unwrap();
        line.challenge(A, ledger, 1).unwrap();
        line.finish_with(&[(I, 0), (B, 7)]);
    }
}

#[test]
fn a_leader_adopts_a_state_that_was_countersigned_in_private() {
    for shows in [World::challenge, World::checkpoint] {
        let mut line = Line::mirrored(1);
        let (id, ledger) = (line.open_and_pay(7), line.ledgers[0]);
        line.hold(|mail| mail.from == A && is_ledger_update(mail));
        line.close(A, id).unwrap();
        line.settle();
        line.vanish(A);
        line.drop_held();
        shows(&mut line, A, ledger, 3).unwrap();
        line.finish_with(&[(I, 0), (B, 7)]);
    }
}

#[test]
fn a_defence_that_is_reorganised_away_is_sent_again() {
    let mut line = Line::with(1, |world| {
        world.use_first_app();
        world.confirmations = 3;
    });
    let id = line.open_and_pay(7);
    line.vanish(A);
    line.challenge(A, id, 1).unwrap();
    line.mine(3);
    line.run_until("the redemption", |world| world.chain.status(id).turn == 2);
    line.settle();
    line.reorganise(2, false);
    assert_eq!(line.chain.status(id).turn, 1);
    line.finish_with(&[(I, 0), (B, 7)]);
}

#[test]
fn a_withdrawal_resumes_after_the_deadline_has_passed_offline() {
    let mut line = Line::new(0);
    let ledger = line.ledgers[0];
    line.vanish(I);
    line.force(A, ledger).unwrap();
    line.run_until("the challenge", |world| world.challenges().count() == 1);
    line.crash(A);
    line.warp(3 * CHALLENGE);
    line.start(A);
    line.wait_for(A, ledger, Complete);
    assert_eq!(line.gain(A, Address::ZERO), 0);
}

#[test]
fn a_peer_that_refuses_its_payout_does_not_block_ours() {
    let mut line = Line::new(0);
    let (peer, ledger) = (line.address(I), line.ledgers[0]);
    line.corrupt(I);
    line.chain.refuse_ether(peer);
    line.close(A, ledger).unwrap();
    line.finish_with(&[(A, 0)]);
}

#[test]
fn a_payer_reports_what_its_ledger_paid_when_a_hub_waives_and_also_concludes() {
    for make in APPS {
        let mut line = make(1);
        let (channel, ledger) = (line.open_and_pay(5), line.ledgers[0]);
        line.corrupt(B);
        line.turn_cheat(I);
        line.hold(|mail| mail.from == I);
        line.tell(I, A, Message::Abort { channel, reason: "waived".into(), released: true });
        line.vanish(I);
        line.drop_held();
        if line.channel(channel).has_window() {
            line.redeem_in_collusion(channel, 5);
        } else {
            let agreed = line.final_state(channel, 5.into());
            line.conclude(I, channel, agreed).unwrap();
        }
        line.challenge(I, ledger, 3).unwrap();
        line.mine(2);
        line.finish_with(&[(A, 0)]);
        assert_eq!(line.paid(A, channel), 0.into());
    }
}

//! The outbox, between two nodes that can connect.

use bytes::Bytes;
use nitro_protocols::{Allocation, Amount, ChannelId, Outcome, Signature, Signed, VariablePart};

use super::net::*;

#[test]
fn messages_queued_before_during_and_after_the_handshake_arrive_in_order() {
    let mut net = Net::new(|_| {});
    net.send(A, B, notes(0..3));
    let id = net.lay([A, B]);
    net.step(B, vec![net.connected(A, id)]);
    net.send(A, B, notes(3..6));
    net.step(A, vec![net.connected(B, id)]);
    net.send(A, B, notes(6..9));
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..9));
    assert_eq!(net.nodes[A].answers.len(), 9);
}

#[test]
fn a_verdict_reaches_the_sender_as_plain_text_and_deletes_the_message() {
    let mut net = Net::pair();
    net.nodes[B].judge = |_| Some(Verdict::Refused(format!("no\n\u{1b}[2J{}", "é".repeat(999))));
    net.send(A, B, [note(0)]);
    assert_eq!(net.rows(A, Table::Outbox), 1);
    net.wait(MINUTE);
    let reason = format!("no  [2J{}", "é".repeat(252));
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Refused(reason))]);
    assert_eq!((net.rows(A, Table::Outbox), net.nodes[B].received.len()), (0, 1));
    assert_eq!(net.at(A).deadline(), None);
}

#[test]
fn a_batch_takes_one_frame_each_way_and_its_acknowledgements_cost_no_commit() {
    let mut net = Net::pair();
    let counts = |net: &Net| [A, B].map(|at| (net.nodes[at].commits, net.nodes[at].sent.len()));
    let [a, b] = counts(&net);
    net.send(A, B, notes(0..100));
    net.settle();
    assert_eq!(counts(&net), [(a.0 + 1, a.1 + 1), (b.0, b.1 + 1)]);
    net.send(A, B, [note(100)]);
    assert_eq!(net.rows(A, Table::Outbox), 1);
}

#[test]
fn a_restarted_sender_sends_again_in_order_and_never_reuses_a_number() {
    let mut net = Net::pair();
    net.swallow(A, B);
    net.send(A, B, notes(0..50));
    net.kill(A);
    net.now -= 60 * MINUTE;
    net.start(A);
    net.send(A, B, notes(50..60));
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..60));

    // An empty store is as old as a copy can be.
    net.nodes[A].store = Default::default();
    net.now += 61 * MINUTE;
    net.restart(A);
    net.send(A, B, [note(60)]);
    net.settle();
    let numbers: Vec<_> = net.frames(A).flat_map(|frame| frame.letters).map(|l| l.number).collect();
    assert!(numbers[50..].is_sorted_by(|a, b| a < b) && numbers.len() == 111);
}

#[test]
fn what_a_connection_swallowed_is_sent_again_when_the_peer_reconnects() {
    let mut net = Net::pair();
    net.swallow(A, B);
    net.send(A, B, notes(0..5));
    net.wait(10 * SECOND);
    assert_eq!((net.nodes[B].received.len(), net.rows(A, Table::Outbox)), (0, 5));
    net.connect(B, A);
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..5));
}

#[test]
fn a_swallowing_connection_is_retried_with_back_off_and_then_replaced() {
    let mut net = Net::pair();
    let dead = net.swallow(A, B);
    net.send(A, B, [note(0)]);
    net.wait(29 * SECOND);
    assert_eq!(net.frames(A).filter(|frame| !frame.letters.is_empty()).count(), 5);
    net.wait(SECOND);
    assert_ne!(net.between(A, B), [dead]);
    assert_eq!(net.nodes[B].received, [note(0)]);
}

#[test]
fn timers_run_on_after_the_clock_is_set_back() {
    let mut net = Net::pair();
    net.swallow(A, B);
    net.send(A, B, [note(0)]);
    net.now -= 60 * MINUTE;
    net.step(A, Vec::new());
    net.wait(30 * SECOND);
    assert_eq!(net.nodes[B].received, [note(0)]);
}

#[test]
fn the_new_connection_gets_everything_when_the_old_one_closes_late() {
    for (from, to) in [(A, B), (B, A)] {
        let mut net = Net::pair();
        let old = net.swallow(A, B);
        net.send(from, to, notes(0..3));
        let new = net.connect(to, from);
        net.settle();
        net.send(from, to, notes(3..6));
        net.step(from, vec![LinkEvent::Disconnected { connection: old }]);
        net.cut(old);
        net.send(from, to, notes(6..9));
        net.settle();
        assert_eq!(net.nodes[to].received, notes(0..9));
        assert_eq!((net.between(A, B), net.nodes[from].answers.len()), (vec![new], 9));
    }
}

#[test]
fn simultaneous_dials_settle_on_one_connection() {
    let mut net = Net::new(|_| {});
    net.send(A, B, [note(1)]);
    net.send(B, A, [note(2)]);
    let (first, second) = (net.lay([A, B]), net.lay([B, A]));
    net.step(A, vec![net.connected(B, first), net.connected(B, second)]);
    net.step(B, vec![net.connected(A, second), net.connected(A, first)]);
    net.settle();
    let settled = net.between(A, B);
    assert_eq!(settled.len(), 1);
    assert_eq!(net.nodes[A].answers, [(note(1), Verdict::Taken)]);
    assert_eq!(net.nodes[B].answers, [(note(2), Verdict::Taken)]);
    net.wait(10 * MINUTE);
    assert_eq!(net.between(A, B), settled);
}

#[test]
fn unacknowledged_messages_never_block_later_ones() {
    let mut net = Net::pair();
    net.nodes[B].judge = |message| matches!(message, Message::Voucher(_)).then_some(Verdict::Taken);
    let several_windows: Vec<_> = (0..100).map(|number| sized_note(number, 50_000)).collect();
    net.send(A, B, several_windows);
    net.send(A, B, [voucher(1, 1)]);
    net.settle();
    assert_eq!(net.nodes[A].answers, [(voucher(1, 1), Verdict::Taken)]);

    for ticket in std::mem::take(&mut net.nodes[B].unanswered) {
        net.at(B).acknowledge(ticket, Verdict::Taken);
    }
    net.step(B, Vec::new());
    net.settle();
    assert_eq!(net.nodes[A].answers.len(), 101);
}

#[test]
fn only_the_best_voucher_of_a_channel_is_kept() {
    let mut net = Net::pair();
    net.kill(B);
    net.settle();
    for total in [1, 2, 9, 3] {
        net.send(A, B, [voucher(1, total), voucher(2, 10 * total)]);
    }
    assert_eq!(net.rows(A, Table::Outbox), 2);
    net.restart(A);
    net.start(B);
    net.wait(SECOND);
    assert_eq!(net.nodes[B].received, [voucher(1, 9), voucher(2, 90)]);
}

#[test]
fn a_voucher_outbid_in_flight_is_still_answered() {
    let mut net = Net::pair();
    net.send(A, B, [voucher(1, 1)]);
    net.hop();
    net.send(A, B, [voucher(1, 2)]);
    net.hop();
    assert_eq!(net.nodes[A].answers, [(voucher(1, 1), Verdict::Taken)]);
    assert_eq!(net.at(A).peers()[0].queued, 1);
}

#[test]
fn a_dead_peer_gets_one_window_and_delays_no_other() {
    let mut net = Net::pair();
    net.connect(A, C);
    net.settle();
    net.swallow(A, B);
    net.send(A, B, (0..100).map(|number| sized_note(number, 50_000)).collect::<Vec<_>>());
    net.send(A, C, [note(0)]);
    net.settle();
    assert_eq!(net.nodes[C].received, [note(0)]);
    net.wait(29 * SECOND);
    assert!(net.nodes[A].sent.iter().map(Bytes::len).sum::<usize>() < 1200 * 1024);
}

#[test]
fn a_peer_that_is_down_is_dialled_ever_more_slowly_but_for_ever() {
    let mut net = Net::pair();
    net.wait(MINUTE);
    net.kill(B);
    net.nodes[A].dials.clear();
    net.wait(60 * MINUTE);
    let pauses: Vec<_> = net.nodes[A].dials.windows(2).map(|two| two[1] - two[0]).collect();
    assert!(pauses[0] <= 200 && pauses[50..].iter().all(|pause| (22_500..=30_000).contains(pause)));
    let b = net.address(B);
    assert!(!net.at(A).is_connected(b));
    net.start(B);
    net.wait(30 * SECOND);
    assert!(net.at(A).is_connected(b));
}

#[test]
fn undecodable_frames_and_messages_do_not_stop_the_good_ones_behind_them() {
    let mut net = Net::pair();
    let connection = net.between(A, B)[0];
    net.step(B, vec![LinkEvent::Frame { connection, frame: Bytes::from_static(b"\x01junk") }]);
    let bad = Letter { number: 1, body: Bytes::from_static(b"\x81\xa5Later\x00") };
    net.forge(A, B, Frame { letters: vec![bad, Letter::new(2, &note(0))], ..Frame::default() });
    assert_eq!(net.nodes[B].received, [note(0)]);
    let acks = net.frames(B).last().unwrap().acks;
    assert!(acks[0].refusal.as_ref().unwrap().starts_with("unreadable message: unknown variant"));
    assert_eq!(acks[1], Ack { number: 2, refusal: None, code: None });
}

#[test]
fn only_the_recipient_can_acknowledge() {
    let mut net = Net::pair();
    net.connect(A, C);
    net.settle();
    net.swallow(A, B);
    net.send(A, B, [note(0)]);
    let number = net.frames(A).last().unwrap().letters[0].number;
    net.forge(
        C,
        A,
        Frame { acks: vec![Ack { number, refusal: None, code: None }], ..Frame::default() },
    );
    net.wait(10 * SECOND);
    assert_eq!((net.nodes[A].answers.len(), net.rows(A, Table::Outbox)), (0, 1));
}

#[test]
fn a_ledger_with_256_guarantees_arrives_directly_and_by_mail() {
    let guarantee =
        Allocation::guarantee(ChannelId::ZERO, Amount::MAX, Address::ZERO, Address::ZERO);
    let state = VariablePart::new(Outcome::single(Address::ZERO, vec![guarantee; 258]), 9, false);
    let state = Signed::new(state, vec![(0, Signature::ZERO), (1, Signature::ZERO)]);
    let message = Message::Signatures { channel: ChannelId::ZERO, state };
    let largest = sized_note(0, MAX_MESSAGE_BYTES - 100);
    for mut net in [Net::pair(), Net::mediated()] {
        net.send(A, B, [message.clone(), largest.clone()]);
        net.settle();
        assert!(net.nodes[B].received == [message.clone(), largest.clone()]);
    }
}

#[test]
fn an_unknown_channel_is_told_by_its_code_and_never_by_its_text() {
    let judges: [fn(&Message) -> Option<Verdict>; 2] = [
        |_| Some(Verdict::UnknownChannel),
        |_| Verdict::UnknownChannel.reason().map(|text| Verdict::Refused(text.into())),
    ];
    for judge in judges {
        let mut net = Net::pair();
        net.nodes[B].judge = judge;
        net.send(A, B, [note(0)]);
        net.wait(MINUTE);
        assert_eq!(net.nodes[A].answers, [(note(0), judge(&note(0)).unwrap())]);
    }
}

#[test]
fn a_refusal_code_from_a_later_release_is_readable() {
    use nitro_store::codec;

    use crate::delivery::wire::RefusalCode;
    assert_eq!(codec::decode(&codec::encode("Later").unwrap()).ok(), Some(RefusalCode::Other));
}

//! Messages that wait at a hub.

use nitro_store::{Batch, Store};
use secp256k1::{PublicKey, SECP256K1, SecretKey};

use super::net::*;
use crate::delivery::mailbox::KEEP_FOR;

/// B is away, and the hub knows it.
fn without_b() -> Net {
    let mut net = Net::mediated();
    net.kill(B);
    net.settle();
    net
}

fn key(node: usize) -> PublicKey {
    SecretKey::from_byte_array(*signer(node).secret()).unwrap().public_key(SECP256K1)
}

fn seal(label: Label, letter: Letter, by: usize) -> Envelope {
    let parcel = Parcel { letter: Some(letter), ..Parcel::default() };
    Envelope::seal(label, &parcel, &signer(by), &key(B), &NETWORK, [1; 32]).unwrap()
}

fn last_deposit(net: &Net) -> Envelope {
    net.frames(A).flat_map(|frame| frame.deposits).last().unwrap()
}

fn obstacle(net: &mut Net) -> Option<String> {
    let b = net.address(B);
    net.at(A).obstacle(b)
}

#[test]
fn two_nodes_that_do_not_listen_talk_and_the_hub_reads_nothing() {
    let mut net = Net::mediated();
    net.nodes[A].judge = |_| Some(Verdict::Refused("a secret".into()));
    net.send(A, B, [note(0)]);
    net.send(B, A, [note(1)]);
    net.settle();
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Taken)]);
    assert_eq!(net.nodes[B].answers, [(note(1), Verdict::Refused("a secret".into()))]);
    let seen: Vec<u8> = net.nodes.iter().flat_map(|node| node.sent.concat()).collect();
    let seen = String::from_utf8_lossy(&seen);
    assert!(!seen.contains("note ") && !seen.contains("a secret"));
    assert!(last_deposit(&net).open(&signer(HUB), &NETWORK).is_err());
    net.wait(MINUTE);
    assert_eq!((net.rows(HUB, Table::Mailbox), net.rows(A, Table::Outbox)), (0, 0));
}

#[test]
fn mail_queued_before_during_and_after_the_handshake_arrives_in_order_unasked() {
    for hops_before_more in 0..8 {
        let mut net = without_b();
        net.send(A, B, notes(0..3));
        net.settle();
        net.send(A, B, notes(3..6));
        let deposit = net.flying.pop_back().unwrap();
        net.start(B);
        (0..hops_before_more).for_each(|_| _ = net.hop());
        net.flying.push_front(deposit);
        net.hop();
        net.send(A, B, notes(6..9));
        net.settle();
        assert_eq!(net.nodes[B].received, notes(0..9), "{hops_before_more}");
    }
}

#[test]
fn the_mailbox_is_flushed_before_the_recipient_has_said_anything() {
    let mut net = without_b();
    net.send(A, B, notes(0..3));
    net.settle();
    let id = net.lay([B, HUB]);
    net.step(HUB, vec![net.connected(B, id)]);
    assert_eq!(net.frames(HUB).last().unwrap().mail.len(), 3);
}

#[test]
fn mail_that_a_connection_swallowed_arrives_on_the_next_even_if_the_old_closes_late() {
    let mut net = Net::mediated();
    let old = net.swallow(HUB, B);
    net.send(A, B, notes(0..3));
    net.wait(10 * SECOND);
    assert_eq!(net.rows(HUB, Table::Mailbox), 3);
    net.connect(B, HUB);
    net.settle();
    net.cut(old);
    net.send(A, B, notes(3..6));
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..6));
}

#[test]
fn a_hundred_messages_outlive_both_the_mediator_and_their_sender() {
    let mut net = without_b();
    net.send(A, B, notes(0..100));
    net.settle();
    net.kill(A);
    net.restart(HUB);
    net.start(B);
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..100));

    net.start(A);
    net.wait(MINUTE);
    assert_eq!((net.nodes[A].answers.len(), net.rows(A, Table::Outbox)), (100, 0));
    assert_eq!(net.rows(HUB, Table::Mailbox), 0);
}

#[test]
fn the_mediator_keeps_only_the_best_voucher_whatever_is_replayed() {
    let mut net = without_b();
    net.send(A, B, [voucher(1, 1)]);
    let first = last_deposit(&net);
    for total in 2..=50 {
        net.send(A, B, [voucher(1, total)]);
        net.settle();
    }
    net.forge(A, HUB, Frame { deposits: vec![first.clone()], ..Frame::default() });
    net.start(B);
    net.hop();
    net.hop();
    net.forge(B, HUB, Frame { collected: vec![first.label], ..Frame::default() });
    net.restart(B);
    net.wait(0);
    assert_eq!(net.nodes[B].received, [voucher(1, 50)]);
}

#[test]
fn mail_stays_until_the_recipient_has_given_its_verdict() {
    let mut net = Net::mediated();
    net.nodes[B].judge = |_| None;
    net.send(A, B, [note(0)]);
    net.settle();
    net.kill(A);
    let label = last_deposit(&net).label;
    net.forge(C, HUB, Frame { collected: vec![label], ..Frame::default() });
    net.wait(MINUTE);
    net.nodes[B].judge = |_| Some(Verdict::Taken);
    net.nodes[B].received.clear();
    net.restart(B);
    net.settle();
    assert_eq!(net.nodes[B].received, [note(0)]);
}

#[test]
fn a_mediator_that_loses_its_mail_loses_no_message() {
    let mut net = without_b();
    net.send(A, B, [note(0)]);
    net.settle();
    net.nodes[HUB].store = Default::default();
    net.restart(HUB);
    net.wait(MINUTE);
    assert!(obstacle(&mut net).unwrap().ends_with("has not registered here"));
    net.start(B);
    net.wait(30 * SECOND);
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Taken)]);
}

#[test]
fn the_hub_cannot_forge_alter_or_relabel_mail() {
    let mut net = without_b();
    net.send(A, B, [note(0)]);
    let genuine = last_deposit(&net);
    net.kill(A);
    net.flying.retain(|(_, event)| !matches!(event, LinkEvent::Frame { .. }));
    net.start(B);
    net.settle();

    let label = genuine.label;
    let mut mail = vec![seal(label, Letter::new(label.number, &note(1)), HUB)];
    for label in [Label { from: net.address(C), ..label }, Label { number: 1, ..label }] {
        mail.push(Envelope { label, ..genuine.clone() });
    }
    for at in (0..genuine.sealed.len()).step_by(7) {
        let mut sealed = genuine.sealed.to_vec();
        sealed[at] ^= 1;
        mail.push(Envelope { label, sealed: sealed.into() });
    }
    mail.push(genuine);
    net.forge(HUB, B, Frame { mail, ..Frame::default() });
    assert_eq!(net.nodes[B].received, [note(0)]);
}

#[test]
fn a_replayed_acknowledgement_deletes_no_later_message() {
    let mut net = Net::mediated();
    net.send(A, B, [voucher(1, 1)]);
    net.settle();
    let mail = net.frames(B).flat_map(|frame| frame.deposits).collect();
    net.kill(B);
    net.send(A, B, [voucher(1, 2)]);
    net.forge(HUB, A, Frame { mail, ..Frame::default() });
    net.wait(MINUTE);
    assert_eq!((net.nodes[A].answers.len(), net.rows(A, Table::Outbox)), (1, 1));
}

#[test]
fn a_full_mailbox_behind_undecodable_mail_delivers_tells_the_sender_and_spares_others() {
    let mut net = without_b();
    let label = |n| Label { from: net.address(A), to: net.address(B), slot: slot(n), number: 1 };
    let noise = Envelope { label: label(1), sealed: vec![9; 200].into() };
    let nonsense = seal(label(2), Letter { number: 1, body: vec![0xc1].into() }, A);
    net.forge(A, HUB, Frame { deposits: vec![noise, nonsense], ..Frame::default() });
    net.send(A, B, notes(0..1030));
    net.send(A, C, [note(0)]);
    net.settle();
    assert_eq!(
        obstacle(&mut net).unwrap(),
        "its mediator refuses our messages: \
         the mailbox is full: it holds 1024 messages or 4 MiB from one sender"
    );
    assert_eq!(net.nodes[C].received, [note(0)]);
    net.want(C, B, &[HUB]);
    net.send(C, B, [voucher(1, 1)]);
    net.settle();

    net.start(B);
    net.settle();
    assert_eq!(net.nodes[B].received, [notes(0..1022), vec![voucher(1, 1)]].concat());
    net.wait(MINUTE);
    assert!(notes(1022..1030).iter().all(|note| net.nodes[B].received.contains(note)));
    assert_eq!((net.rows(HUB, Table::Mailbox), net.rows(A, Table::Outbox)), (0, 0));
    assert_eq!(obstacle(&mut net), None);
}

fn slot(number: u8) -> nitro_protocols::Hash {
    nitro_protocols::Hash([number; 32])
}

#[test]
fn a_deposit_needs_a_mailbox_and_its_own_sender() {
    let mut net = without_b();
    net.send(A, B, [note(0)]);
    let deposits = vec![last_deposit(&net)];
    net.forge(C, HUB, Frame { deposits, ..Frame::default() });
    let refusal = net.frames(HUB).last().unwrap().receipts[0].refusal.clone();
    assert_eq!(refusal.unwrap(), "only its sender may deposit an envelope");

    net.nodes[HUB].config.serve_mailbox = false;
    net.restart(HUB);
    net.wait(SECOND);
    assert!(obstacle(&mut net).unwrap().ends_with("this node serves no mailbox"));
    assert_eq!(net.rows(HUB, Table::Mailbox), 0);
}

#[test]
fn mail_expires_and_its_sender_deposits_it_again() {
    let mut net = without_b();
    net.send(A, B, [note(0)]);
    net.settle();
    net.kill(A);
    net.wait(KEEP_FOR - 1);
    assert_eq!(net.rows(HUB, Table::Mailbox), 1);
    net.wait(MINUTE);
    assert_eq!(net.rows(HUB, Table::Mailbox), 0);
    [A, B].into_iter().for_each(|end| net.start(end));
    net.settle();
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Taken)]);
}

#[test]
fn a_sender_finds_a_mediator_that_is_not_on_the_path() {
    let mut net = Net::new(|nodes| {
        nodes[C].config.serve_mailbox = true;
        nodes[B].config.mediator = Some((nodes[C].address, format!("\u{feff}{} ", multiaddr(C))));
        nodes[B].listens_at = None;
        for end in [A, B] {
            nodes[end].config.peers.push((nodes[HUB].address, multiaddr(HUB)));
        }
    });
    net.kill(B);
    net.want(A, B, &[HUB]);
    net.send(A, B, [note(0)]);
    net.settle();
    assert_eq!(net.rows(C, Table::Mailbox), 1);
    net.start(B);
    net.settle();
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Taken)]);
}

#[test]
fn a_mediator_keeps_its_own_messages_for_a_client_in_its_outbox() {
    let mut net = without_b();
    net.send(HUB, B, [note(0)]);
    net.wait(MINUTE);
    assert_eq!((net.rows(HUB, Table::Mailbox), net.nodes[HUB].dials.len()), (0, 0));
    net.start(B);
    net.settle();
    assert_eq!(net.nodes[HUB].answers, [(note(0), Verdict::Taken)]);
}

/// Restarts the node on another payment app, with the record that its store then commits.
fn upgrade(net: &mut Net, node: usize, payment_app: Address) {
    net.kill(node);
    let mut batch = Batch::default();
    batch.put(Table::FirstApp, 0, &NETWORK.payment_app);
    net.nodes[node].store.commit(batch).unwrap();
    net.nodes[node].config.network.payment_app = payment_app;
    net.start(node);
    net.settle();
}

#[test]
fn mail_and_contacts_from_before_an_upgrade_still_count() {
    let mut net = without_b();
    net.send(A, B, [voucher(1, 7)]);
    net.settle();
    net.kill(A);
    upgrade(&mut net, HUB, Address([9; 20]));
    upgrade(&mut net, B, Address([9; 20]));
    assert_eq!(net.nodes[B].received, [voucher(1, 7)]);
    net.start(A);
    net.wait(MINUTE);
    assert_eq!(net.nodes[A].answers, [(voucher(1, 7), Verdict::Taken)]);
}

#[test]
fn nodes_that_began_on_different_payment_apps_exchange_mail() {
    let mut net = Net::new(|nodes| {
        nodes[HUB].config.serve_mailbox = true;
        for client in [A, B] {
            nodes[client].listens_at = None;
            nodes[client].config.mediator = Some((nodes[HUB].address, multiaddr(HUB)));
            nodes[client].config.network.payment_app = Address([10 + client as u8; 20]);
        }
    });
    net.want(A, B, &[HUB]);
    net.settle();
    net.restart(A);
    net.want(A, B, &[HUB]);
    net.send(A, B, [note(0)]);
    net.wait(MINUTE);
    assert_eq!(net.nodes[A].answers, [(note(0), Verdict::Taken)]);
}

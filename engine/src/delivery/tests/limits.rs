//! What strangers and silent peers can make a node keep.

use bytes::Bytes;
use nitro_protocols::{Amount, Hash};
use nitro_store::MemoryStore;

use super::net::*;
use crate::delivery::{
    mailbox::{Mailbox, Priority},
    records::Records,
};

#[test]
fn a_flood_of_contacts_is_not_stored_and_pushes_out_only_strangers() {
    let mut net = Net::new(|_| {});
    let peer = net.address(B);
    net.step(A, vec![LinkEvent::Remember { peer, multiaddr: multiaddr(B) }]);
    net.connect(C, A);
    net.settle();
    let strangers: Vec<_> = (100..1200).map(signer).collect();
    for stranger in &strangers {
        let address = stranger.address();
        let contact =
            Contact { address, sequence: 1, multiaddrs: vec![], mediator: None, digest_app: None };
        let contact = contact.sign(stranger, &NETWORK);
        let introduction = Introduction { contact, ahead: vec![], behind: vec![], asks: false };
        net.forge(C, A, Frame { introductions: vec![introduction], ..Frame::default() });
    }
    let known = strangers.iter().filter(|stranger| net.at(A).knows(stranger.address()));
    assert_eq!(known.count(), 1024);
    assert!(net.at(A).knows(peer));
    assert_eq!((net.rows(A, Table::Contact), net.at(A).peers().len()), (1, 2));
}

#[test]
fn queues_are_given_up_oldest_first_and_never_for_a_live_channel() {
    let mut net = Net::new(|_| {});
    net.want(A, B, &[]);
    net.send(A, B, [note(0)]);
    net.send(A, C, [note(0)]);
    for number in 0..4096_u32 {
        let stranger = Address::from_word(nitro_protocols::keccak(&number.to_be_bytes()));
        net.at(A).send(stranger, note(1));
    }
    net.step(A, Vec::new());
    assert_eq!(net.rows(A, Table::Outbox), 1 + 4096);
    [B, C].into_iter().for_each(|peer| _ = net.connect(A, peer));
    net.settle();
    assert_eq!([B, C].map(|peer| net.nodes[peer].received.len()), [1, 0]);
}

#[test]
fn a_peer_that_acknowledges_nothing_is_backed_up() {
    let mut net = Net::new(|_| {});
    let b = net.address(B);
    net.send(A, B, notes(1..16_384));
    assert!(!net.at(A).is_backed_up(b));
    net.send(A, B, [note(0)]);
    assert!(net.at(A).is_backed_up(b));
}

#[test]
fn a_peer_has_three_connections_at_most() {
    let mut net = Net::new(|_| {});
    for _ in 0..10 {
        let id = net.lay([A, B]);
        net.step(A, vec![net.connected(B, id)]);
    }
    assert_eq!(net.between(A, B), [8, 9, 10].map(ConnectionId));
}

#[test]
fn an_introduction_cannot_circle() {
    let mut net = Net::pair();
    let contact = net.frames(A).next().unwrap().greeting.unwrap().contact;
    for (hops, passed) in [(7, 0), (6, 6)] {
        let ahead = [A, B].into_iter().cycle().take(hops).map(|hop| net.address(hop)).collect();
        let introduction =
            Introduction { contact: contact.clone(), ahead, behind: vec![], asks: false };
        net.forge(A, B, Frame { introductions: vec![introduction], ..Frame::default() });
        net.settle();
        let frames = net.frames(A).chain(net.frames(B));
        assert_eq!(frames.flat_map(|frame| frame.introductions).count(), passed);
    }
}

#[test]
fn each_mailbox_quota_refuses_by_name_and_leaves_room_for_partners() {
    let mut records = Records::restore(&MemoryStore::default(), 0).unwrap();
    let (mut mailbox, mut slots) = (Mailbox::default(), 0_u64..);
    let largest = Bytes::from(vec![0; Envelope::MAX_BYTES + 1]);
    let mut deposit = |from: u8, to: u8, bytes: usize, priority: Priority| {
        let slot: Hash = Amount::from(slots.next().unwrap()).to_word();
        let label = Label { from: Address([from; 20]), to: Address([to; 20]), slot, number: 0 };
        let envelope = Envelope { label, sealed: largest.slice(..bytes) };
        mailbox.deposit(envelope, priority, 0, &mut records)
    };
    let priority =
        |is_for_partner, is_from_neighbour| Priority { is_for_partner, is_from_neighbour };
    let unnamed = priority(true, false);
    assert!(deposit(0, 0, largest.len(), unnamed).unwrap_err().contains("and the limit is"));

    // Fills each recipient's mail from 8 senders.
    let mut fill = |recipients: std::ops::Range<u8>, priority: Priority| {
        for to in recipients {
            for from in 0..8 {
                (0..32).for_each(|_| deposit(from, to, 128 * 1024, priority).unwrap());
                assert!(
                    deposit(from, to, 1, unnamed).unwrap_err().ends_with("4 MiB from one sender")
                );
            }
            assert!(deposit(8, to, 1, unnamed).unwrap_err().ends_with("32 MiB for one recipient"));
        }
        deposit(0, 99, 1, priority).unwrap_err()
    };
    assert!(fill(0..16, priority(false, true)).ends_with("512 MiB in all"));
    assert!(fill(16..24, unnamed).ends_with("768 MiB in all"));
    assert!(fill(24..32, priority(true, true)).ends_with("1024 MiB in all"));
}

//! What strangers and silent peers can make a node keep.

use super::net::*;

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
        let contact = Contact { address, sequence: 1, multiaddrs: vec![], mediator: None };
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

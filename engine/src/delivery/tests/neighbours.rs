//! The room that strangers cannot take from a node's neighbours.

use bytes::Bytes;
use nitro_protocols::Hash;

use super::net::*;

/// Has `senders` leave the hub as much for B as each may.
fn flood(net: &mut Net, senders: std::ops::Range<usize>) {
    let sealed = Bytes::from(vec![0; 128 * 1024]);
    for sender in senders {
        let (from, connection) = (signer(sender).address(), ConnectionId(1000 + sender as u64));
        net.step(HUB, vec![LinkEvent::Connected { peer: from, connection }]);
        for slot in 0..32 {
            let label = Label { from, to: net.address(B), slot: Hash([slot; 32]), number: 1 };
            let deposits = vec![Envelope { label, sealed: sealed.clone() }];
            let frame = Frame { deposits, ..Frame::default() }.encode();
            net.step(HUB, vec![LinkEvent::Frame { connection, frame }]);
        }
    }
}

fn is_refused(net: &mut Net, sender: usize) -> bool {
    let b = net.address(B);
    net.at(sender).obstacle(b).is_some()
}

#[test]
fn a_mailbox_that_strangers_have_filled_takes_a_neighbours_messages() {
    let mut net = Net::mediated();
    net.want(B, A, &[]);
    net.want(C, B, &[HUB]);
    net.settle();
    net.kill(B);
    // The hub remembers the neighbours of a node that is away.
    net.restart(HUB);
    net.wait(MINUTE);
    flood(&mut net, 100..109);
    net.send(A, B, notes(0..100));
    net.send(C, B, [note(100)]);
    net.settle();
    assert_eq!([A, C].map(|sender| is_refused(&mut net, sender)), [false, true]);

    [A, C].into_iter().for_each(|sender| net.kill(sender));
    net.start(B);
    net.settle();
    assert_eq!(net.nodes[B].received, notes(0..100));
}

#[test]
fn neighbours_cannot_take_all_of_one_anothers_room() {
    let mut net = Net::mediated();
    (100..117).for_each(|sender| net.at(B).want(signer(sender).address(), &[]));
    net.want(B, A, &[HUB]);
    net.settle();
    net.kill(B);
    net.settle();
    flood(&mut net, 100..117);
    let flooded = net.rows(HUB, Table::Mailbox);
    assert_eq!(flooded, 16 * 32 + 2);
    net.send(A, B, notes(0..100));
    net.settle();
    assert_eq!(net.rows(HUB, Table::Mailbox), flooded + 64);
}

#[test]
fn strangers_connections_make_room_for_new_ones_and_a_partners_stays() {
    let mut net = Net::pair();
    net.want(B, A, &[]);
    let partners = net.between(A, B);
    let oldest = net.connect(C, B);
    net.settle();
    let strangers = (1000..1000 + 3072_u64).map(|number| LinkEvent::Connected {
        peer: Address::from_word(nitro_protocols::keccak(&number.to_be_bytes())),
        connection: ConnectionId(number),
    });
    net.step(B, strangers.collect());
    assert!(!net.wires.contains_key(&oldest));
    assert_eq!(net.between(A, B), partners);
}

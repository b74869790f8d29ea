//! Finding peers through the hubs on a path.

use super::net::*;

/// A, the hub, C and B, each configured with the next.
fn line(arrange: impl FnOnce(&mut [Node])) -> Net {
    Net::new(|nodes| {
        for (node, next) in [(A, HUB), (HUB, C), (B, C)] {
            nodes[node].config.peers.push((nodes[next].address, multiaddr(next)));
        }
        arrange(nodes);
    })
}

fn multiaddrs_of(net: &mut Net, at: usize, peer: usize) -> Vec<String> {
    let address = net.address(peer);
    net.at(at).peers().into_iter().find(|peer| peer.address == address).unwrap().multiaddrs
}

#[test]
fn the_ends_of_a_path_meet_whichever_listens_and_remember_each_other() {
    for silent in [A, B] {
        let mut net = line(|nodes| nodes[silent].listens_at = None);
        let (a, b) = (net.address(A), net.address(B));
        assert!(!net.at(A).knows(b) && !net.at(B).knows(a));
        net.want(A, B, &[HUB, C]);
        net.settle();
        assert!(net.at(A).knows(b) && net.at(B).knows(a));
        net.want(B, A, &[C, HUB]);
        net.send(A, B, [note(0)]);
        net.settle();
        assert_eq!(net.nodes[B].received, [note(0)]);

        [HUB, C].into_iter().for_each(|hub| net.kill(hub));
        [A, B].into_iter().for_each(|end| net.restart(end));
        assert!(net.at(A).knows(b) && net.at(B).knows(a));
        net.send(silent, A + B - silent, [note(1)]);
        net.wait(SECOND);
        assert_eq!(net.nodes[A + B - silent].received.last(), Some(&note(1)));
    }
}

#[test]
fn a_peer_that_has_moved_is_found_again_with_no_live_channel() {
    let mut net = line(|nodes| nodes[A].listens_at = None);
    net.want(A, B, &[HUB, C]);
    net.settle();
    net.kill(B);
    net.send(A, B, [note(0)]);
    net.restart(A);
    net.nodes[B].listens_at = Some("/elsewhere".into());
    net.start(B);
    net.wait(SECOND);
    assert_eq!(net.nodes[B].received, [note(0)]);
    assert_eq!(multiaddrs_of(&mut net, A, B), ["/elsewhere"]);
}

#[test]
fn a_forged_old_or_foreign_contact_changes_nothing() {
    let mut net = Net::pair();
    net.connect(A, C);
    net.settle();
    let address = net.address(B);
    let multiaddrs = vec!["/trap".to_owned()];
    let newer =
        Contact { address, sequence: u64::MAX, multiaddrs, mediator: None, digest_app: None };
    let introduce = |net: &mut Net, contact| {
        let introduction = Introduction { contact, ahead: vec![], behind: vec![], asks: false };
        net.forge(C, A, Frame { introductions: vec![introduction], ..Frame::default() });
        multiaddrs_of(net, A, B)
    };
    for contact in [
        newer.sign(&signer(C), &NETWORK),
        newer.sign(&signer(B), &nitro_protocols::Network { chain_id: 2, ..NETWORK }),
        Contact { sequence: 1, ..newer.clone() }.sign(&signer(B), &NETWORK),
        Contact { multiaddrs: vec!["/a\nb".into()], ..newer.clone() }.sign(&signer(B), &NETWORK),
    ] {
        assert_eq!(introduce(&mut net, contact), [multiaddr(B)]);
    }
    assert_eq!(introduce(&mut net, newer.sign(&signer(B), &NETWORK)), ["/node/2", "/trap"]);
}

#[test]
fn a_released_peer_is_remembered_and_no_longer_dialled() {
    let mut net = line(|_| {});
    let b = net.address(B);
    net.want(A, B, &[HUB, C]);
    net.want(A, B, &[HUB, C]);
    net.settle();
    net.kill(B);
    for is_dialled in [true, false] {
        net.at(A).release(b);
        net.nodes[A].dials.clear();
        net.wait(MINUTE);
        assert_eq!(!net.nodes[A].dials.is_empty(), is_dialled);
    }
    assert!(net.at(A).knows(b));
}

#[test]
fn a_peer_that_the_operator_reached_is_dialled_there_after_a_restart() {
    let mut net = Net::new(|_| {});
    let peer = net.address(B);
    assert_eq!(net.at(A).obstacle(peer), None);
    net.step(A, vec![LinkEvent::Remember { peer, multiaddr: multiaddr(B) }]);
    net.restart(A);
    assert!(net.at(A).knows(peer));
    net.send(A, B, [note(0)]);
    net.settle();
    assert_eq!(net.nodes[B].received, [note(0)]);
}

#[test]
fn two_nodes_with_no_port_and_no_mediator_are_told_why_they_wait() {
    let mut net = line(|nodes| [A, B].into_iter().for_each(|end| nodes[end].listens_at = None));
    let b = net.address(B);
    net.want(A, B, &[HUB, C]);
    assert_eq!(net.at(A).obstacle(b).unwrap(), "its contact is not known");
    net.settle();
    assert_eq!(net.at(A).obstacle(b).unwrap(), "it does not listen and has no mediator");
}

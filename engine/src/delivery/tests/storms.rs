//! Seeded runs that lose, double and reorder frames, cut connections and kill nodes.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::net::*;

/// Returns every frame that was sent.
fn storm(seed: u64) -> Vec<bytes::Bytes> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut net = Net::new(|nodes| {
        nodes[HUB].config.serve_mailbox = true;
        for end in [A, B, C] {
            let hub = (nodes[HUB].address, multiaddr(HUB));
            nodes[end].config.peers.push(hub.clone());
            match rng.random_range(0..3) {
                0 => {}
                1 => nodes[end].config.mediator = Some(hub),
                _ => (nodes[end].config.mediator, nodes[end].listens_at) = (Some(hub), None),
            }
        }
    });
    let mut sent = Vec::new();
    for number in 0..400 {
        let (node, other) = (rng.random_range(0..4), rng.random_range(0..4));
        let is_up = net.nodes[node].delivery.is_some();
        let is_frame = matches!(net.flying.front(), Some((_, LinkEvent::Frame { .. })));
        match rng.random_range(0..20) {
            0..3 if is_up && node != other => {
                net.want(node, other, if node == HUB || other == HUB { &[] } else { &[HUB] });
                net.send(node, other, [note(number)]);
                sent.push((node, other, note(number)));
            }
            3 if is_up => net.kill(node),
            3..6 if !is_up => net.start(node),
            6 if node != other => net.between(node, other).into_iter().for_each(|id| net.cut(id)),
            7..9 if is_frame => _ = net.flying.pop_front(),
            9 if is_frame => net.flying.push_back(net.flying[0].clone()),
            10 if is_frame => net.flying.rotate_left(1),
            11 => {
                net.now += rng.random_range(0..3 * SECOND);
                (0..4).for_each(|node| net.step(node, Vec::new()));
            }
            _ => _ = net.hop(),
        }
    }
    for node in 0..4 {
        if net.nodes[node].delivery.is_none() {
            net.start(node);
        }
    }
    net.wait(5 * MINUTE);
    for (from, to, message) in sent {
        assert!(net.nodes[to].received.contains(&message), "seed {seed}: {message:?} is lost");
        assert!(net.nodes[from].answers.contains(&(message, Verdict::Taken)), "seed {seed}");
    }
    for node in 0..4 {
        let left = [Table::Outbox, Table::Mailbox].map(|table| net.rows(node, table));
        assert_eq!(left, [0, 0], "seed {seed}, node {node}");
    }
    net.nodes.into_iter().flat_map(|node| node.sent).collect()
}

#[test]
fn every_message_arrives_and_every_queue_drains() {
    let seeds = std::env::var("NITRO_TEST_REPEATS").map_or(50, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| _ = storm(seed));
}

#[test]
fn a_seed_replays_byte_for_byte() {
    assert!(storm(1) == storm(1));
}

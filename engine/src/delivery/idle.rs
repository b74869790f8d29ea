//! Bounds the peers that nothing holds on to: not connected, configured or in a live channel.

use std::collections::BTreeMap;

use nitro_protocols::Address;

/// Each class has limits of its own, so that a flood of new keys cannot push out a better one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Only its contact is known, and only in memory.
    Stranger,
    Remembered,
    /// It has messages queued.
    Owed,
}

impl Class {
    const ALL: [Self; 3] = [Self::Stranger, Self::Remembered, Self::Owed];

    fn max_peers(self) -> usize {
        match self {
            Self::Stranger => 1024,
            Self::Remembered | Self::Owed => 4096,
        }
    }
}

/// For all the peers of a class.
const MAX_MESSAGES: usize = 65_536;

#[derive(Default)]
struct Line {
    peers: BTreeMap<u64, Address>,
    messages: usize,
}

struct Place {
    class: Class,
    turn: u64,
    messages: usize,
}

#[derive(Default)]
pub(super) struct Idle {
    lines: [Line; Class::ALL.len()],
    places: BTreeMap<Address, Place>,
    turns: u64,
}

impl Idle {
    /// A peer keeps its place for as long as it stays in one class.
    pub(super) fn set(&mut self, peer: Address, class: Option<Class>, messages: usize) {
        let old = self.places.remove(&peer);
        if let Some(old) = &old {
            let line = &mut self.lines[old.class as usize];
            line.peers.remove(&old.turn);
            line.messages -= old.messages;
        }
        let Some(class) = class else { return };
        self.turns += 1;
        let turn = old.filter(|old| old.class == class).map_or(self.turns, |old| old.turn);
        let line = &mut self.lines[class as usize];
        line.peers.insert(turn, peer);
        line.messages += messages;
        self.places.insert(peer, Place { class, turn, messages });
    }

    /// The peer that has been idle longest in a class that is over a limit.
    pub(super) fn pop_excess(&mut self) -> Option<Address> {
        let peer = Class::ALL.iter().zip(&self.lines).find_map(|(class, line)| {
            let is_over = line.peers.len() > class.max_peers() || line.messages > MAX_MESSAGES;
            line.peers.values().next().copied().filter(|_| is_over)
        })?;
        self.set(peer, None, 0);
        Some(peer)
    }
}

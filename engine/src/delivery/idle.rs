//! Limits the memory spent on idle peers: those that are not connected, configured or in an
//! unfinished channel. It only chooses whom to forget.

use crate::prelude::*;

/// Each class has limits of its own, so that a flood of new keys cannot push out stored peers or
/// queued messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Only its contact is known, and only in memory.
    Stranger,
    Remembered,
    /// It has messages queued.
    Queued,
}

impl Class {
    const ALL: [Self; 3] = [Self::Stranger, Self::Remembered, Self::Queued];

    fn max_peers(self) -> usize {
        match self {
            Self::Stranger => 1024,
            Self::Remembered | Self::Queued => 4096,
        }
    }
}

/// The most messages queued for all the peers of one class.
const MAX_MESSAGES: usize = 65_536;

#[derive(Default)]
struct Queue {
    peers: BTreeMap<u64, Address>,
    messages: usize,
}

struct Entry {
    class: Class,
    turn: u64,
    messages: usize,
}

#[derive(Default)]
pub(super) struct Idle {
    queues: [Queue; Class::ALL.len()],
    entries: BTreeMap<Address, Entry>,
    turns: u64,
}

impl Idle {
    /// Files a peer under `class`, or removes it. It keeps its age for as long as it stays in one
    /// class.
    pub(super) fn set(&mut self, peer: Address, class: Option<Class>, messages: usize) {
        let old = self.entries.remove(&peer);
        if let Some(old) = &old {
            let queue = &mut self.queues[old.class as usize];
            queue.peers.remove(&old.turn);
            queue.messages -= old.messages;
        }
        let Some(class) = class else { return };
        self.turns += 1;
        let turn = old.filter(|old| old.class == class).map_or(self.turns, |old| old.turn);
        let queue = &mut self.queues[class as usize];
        queue.peers.insert(turn, peer);
        queue.messages += messages;
        self.entries.insert(peer, Entry { class, turn, messages });
    }

    /// The peer that has been idle longest in a class that is over a limit.
    pub(super) fn pop_excess(&mut self) -> Option<Address> {
        let peer = Class::ALL.iter().zip(&self.queues).find_map(|(class, queue)| {
            let is_over = queue.peers.len() > class.max_peers() || queue.messages > MAX_MESSAGES;
            queue.peers.values().next().copied().filter(|_| is_over)
        })?;
        self.set(peer, None, 0);
        Some(peer)
    }
}

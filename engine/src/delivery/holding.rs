//! Keeps back messages and acknowledgements until the node's guardians have the commit that caused
//! them. To a peer that looks like a slow network. Payments are not kept back.

use std::collections::VecDeque;

use super::{Delivery, Ticket, Verdict};
use crate::prelude::*;

/// Past this, an acknowledgement is dropped, and its sender repeats the message.
const MAX_HELD_ACKS: usize = 65_536;

enum Held {
    /// Its recipient and its number.
    Letter(Address, u64),
    Ack(Ticket),
}

#[derive(Default)]
pub(super) struct Holding {
    /// What this step has added, which has no commit yet.
    new: Vec<Held>,
    /// Oldest commit first.
    waiting: VecDeque<(u64, Vec<Held>)>,
    verdicts: BTreeMap<Ticket, Verdict>,
}

impl Delivery {
    /// From now on, keeps back all but payments. That includes what is queued already: the last run
    /// may have ended before its guardians had those commits.
    pub fn begin_holding(&mut self) {
        if self.holding.is_none() {
            let mut holding = Holding::default();
            for (to, peer) in &mut self.peers {
                for number in peer.outbox.numbers_of(|message| !message.is_payment()) {
                    peer.outbox.resends.remove(number);
                    holding.new.push(Held::Letter(*to, number));
                }
            }
            self.holding = Some(holding);
        }
    }

    pub(super) fn hold_letter(&mut self, to: Address, number: u64) {
        if let Some((holding, peer)) = self.holding.as_mut().zip(self.peers.get_mut(&to)) {
            peer.outbox.resends.remove(number);
            holding.new.push(Held::Letter(to, number));
        }
    }

    /// Like [`Delivery::acknowledge`], once the guardians have this step's commit. The sender
    /// deletes an acknowledged message, so a restored node would never get it again.
    pub fn acknowledge_when_safe(&mut self, ticket: Ticket, verdict: Verdict) {
        let Some(holding) = &mut self.holding else { return self.acknowledge(ticket, verdict) };
        if holding.verdicts.len() < MAX_HELD_ACKS && !holding.verdicts.contains_key(&ticket) {
            holding.verdicts.insert(ticket, verdict);
            holding.new.push(Held::Ack(ticket));
        }
    }

    /// Whether a message has been answered, and is repeated only because the answer is kept back.
    pub(super) fn is_answer_held(&self, ticket: Ticket) -> bool {
        self.holding.as_ref().is_some_and(|holding| holding.verdicts.contains_key(&ticket))
    }

    /// Ends a step, after which `commit` is the store's last.
    pub fn hold_for(&mut self, commit: u64) {
        if let Some(holding) = self.holding.as_mut().filter(|holding| !holding.new.is_empty()) {
            holding.waiting.push_back((commit, std::mem::take(&mut holding.new)));
        }
    }

    /// The oldest commit that something waits for.
    pub fn held_for(&self) -> Option<u64> {
        self.holding.as_ref()?.waiting.front().map(|(commit, _)| *commit)
    }

    /// Lets go of what waits for the commits up to `safe`.
    pub fn release_held(&mut self, safe: u64) {
        while self.held_for().is_some_and(|commit| commit <= safe) {
            let due = self.holding.as_mut().and_then(|holding| holding.waiting.pop_front());
            due.into_iter().flat_map(|(_, held)| held).for_each(|held| self.let_go(held));
        }
    }

    fn let_go(&mut self, held: Held) {
        match held {
            Held::Letter(to, number) => {
                if let Some(peer) = self.peers.get_mut(&to).filter(|it| it.outbox.has(number)) {
                    peer.outbox.resends.add(number);
                    self.dirty.insert(to);
                }
            }
            Held::Ack(ticket) => {
                let verdict = self.holding.as_mut().and_then(|it| it.verdicts.remove(&ticket));
                verdict.into_iter().for_each(|verdict| self.acknowledge(ticket, verdict));
            }
        }
    }
}

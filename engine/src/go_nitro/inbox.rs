//! Items that came early. go-nitro never sends one again, so they are kept in the store.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, ChannelId, Signature, VariablePart};
use serde::{Deserialize, Serialize};

use super::wire::Item;
use crate::Millis;

/// From all peers together.
const MAX_HELD: usize = 16_384;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) from: Address,
    pub(crate) item: Item,
    /// The channel whose next change gives the item another try.
    pub(crate) on: ChannelId,
    pub(crate) expires: Millis,
}

#[derive(Default)]
pub(crate) struct Inbox {
    held: BTreeMap<u64, Held>,
    /// Under the item's own channel, and under the one that it waits for.
    by_channel: BTreeSet<(ChannelId, u64)>,
    by_time: BTreeSet<(Millis, u64)>,
    counts: BTreeMap<Address, usize>,
}

impl Inbox {
    /// Strangers, who can be any number, leave half of the room to those we have channels with.
    pub(super) fn has_room(&self, peer: Address, limit: usize, is_stranger: bool) -> bool {
        self.held.len() < if is_stranger { MAX_HELD / 2 } else { MAX_HELD }
            && self.counts.get(&peer).is_none_or(|count| *count < limit)
    }

    pub(super) fn insert(&mut self, number: u64, held: Held) {
        self.by_channel.extend([held.on, held.item.channel()].map(|id| (id, number)));
        self.by_time.insert((held.expires, number));
        *self.counts.entry(held.from).or_default() += 1;
        self.held.insert(number, held);
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Held> {
        let held = self.held.remove(&number)?;
        for id in [held.on, held.item.channel()] {
            self.by_channel.remove(&(id, number));
        }
        self.by_time.remove(&(held.expires, number));
        if let Some(count) = self.counts.remove(&held.from).filter(|count| *count > 1) {
            self.counts.insert(held.from, count - 1);
        }
        Some(held)
    }

    /// Oldest first.
    pub(super) fn about(&self, id: ChannelId) -> impl Iterator<Item = (u64, &Held)> {
        let numbers = self.by_channel.range((id, 0)..=(id, u64::MAX));
        numbers.filter_map(|(_, number)| Some((*number, self.held.get(number)?)))
    }

    pub(crate) fn waiting_on(&self, id: ChannelId) -> Vec<u64> {
        self.about(id).map(|(number, _)| number).collect()
    }

    pub(crate) fn due(&self, now: Millis) -> Vec<u64> {
        self.by_time.iter().take_while(|(at, _)| *at <= now).map(|(_, number)| *number).collect()
    }

    /// Each sender's own signature on this state, so that nobody can spoil another's.
    pub(crate) fn signatures_on(
        &self,
        id: ChannelId,
        state: &VariablePart,
    ) -> Vec<(u8, Signature)> {
        let own = |(_, held): (u64, &Held)| match &held.item {
            Item::State { fixed, signed, .. } if signed.state == *state && fixed.id() == id => {
                let sender = fixed.index_of(held.from)?;
                signed.signatures.iter().copied().find(|(index, _)| usize::from(*index) == sender)
            }
            _ => None,
        };
        self.about(id).filter_map(own).collect()
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.by_time.first().map(|(at, _)| *at)
    }
}

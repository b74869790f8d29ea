//! Owns the reason for each refused proposal, and writes only its own tables. A proposer releases
//! its funds when it is refused, so a late copy of the proposal must be refused too.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};

use nitro_protocols::{Address, ChannelId, Hash, keccak};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use crate::core::env::Env;

/// Enough to outlast any copy of a refused proposal that is still on its way.
const RETAINED_REFUSALS: usize = 16_384;

/// A refusal holds for one sender only, so an outsider cannot spoil another's channel id.
fn refusal_key(from: Address, channel: ChannelId) -> Hash {
    keccak([from.to_word().0, channel.0].as_flattened())
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    key: Hash,
    value: String,
}

/// The newest refusals of one table. Only their keys stay in memory.
#[derive(Default)]
struct Ring {
    /// Oldest first, each with its row.
    order: VecDeque<(Hash, u64)>,
    rows: HashMap<Hash, u64>,
    uncommitted: BTreeMap<u64, Entry>,
}

/// Strangers have a ring of their own, or they could push out the neighbours' entries.
pub(crate) struct Refusals([(Table, Ring); 2]);

impl Refusals {
    pub(crate) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let mut rings = [Table::StrangerRefusal, Table::Refusal].map(|it| (it, Ring::default()));
        for (table, ring) in &mut rings {
            store.for_each(*table, |row, entry: Entry| ring.order.push_back((entry.key, row)))?;
            ring.rows.extend(ring.order.iter().copied());
        }
        Ok(Self(rings))
    }

    /// Why this proposal was refused before, if it was.
    pub(crate) fn reason(
        &self,
        env: &Env,
        from: Address,
        id: ChannelId,
    ) -> Result<Option<String>, StoreError> {
        let key = refusal_key(from, id);
        let found = self.0.iter().find_map(|(table, it)| Some((*table, it, *it.rows.get(&key)?)));
        let Some((table, ring, row)) = found else { return Ok(None) };
        let entry = match ring.uncommitted.get(&row) {
            Some(entry) => Some(entry.clone()),
            None => env.store().load(table, row)?,
        };
        Ok(entry.map(|entry| entry.value))
    }

    /// A proposal that has been refused before keeps its first reason.
    pub(crate) fn insert(&mut self, env: &Env, from: Address, id: ChannelId, reason: &str) {
        let (_, ring) = &mut self.0[usize::from(env.channels.is_neighbour(from))];
        let key = refusal_key(from, id);
        if !ring.rows.contains_key(&key) {
            let row = ring.order.back().map_or(0, |(_, row)| row.saturating_add(1));
            ring.order.push_back((key, row));
            ring.rows.insert(key, row);
            ring.uncommitted.insert(row, Entry { key, value: reason.into() });
        }
    }

    /// Refuses any proposal of this channel that `from` has sent or will send.
    pub(crate) fn withdraw(&mut self, env: &Env, from: Address, id: ChannelId) {
        self.insert(env, from, id, "the proposal was withdrawn");
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        for (table, ring) in &mut self.0 {
            for (row, entry) in std::mem::take(&mut ring.uncommitted) {
                batch.put(*table, row, &entry);
            }
            for (key, row) in ring.order.drain(..ring.order.len().saturating_sub(RETAINED_REFUSALS))
            {
                ring.rows.remove(&key);
                batch.delete(*table, row);
            }
        }
    }
}

//! Owns the reason for each refused proposal, so that a repeat is refused too. It writes only its
//! own tables.

mod ring;

use nitro_protocols::{Address, ChannelId, Hash, keccak};
use nitro_store::{Batch, Store, StoreError, Table};

use self::ring::Ring;
use crate::core::channels::Channels;

/// Enough to outlast any copy of a refused proposal that is still on its way.
const RETAINED_REFUSALS: u64 = 16_384;

/// A refusal holds for one sender only, so an outsider cannot spoil another's channel id.
fn refusal_key(from: Address, channel: ChannelId) -> Hash {
    keccak([from.to_word().0, channel.0].as_flattened())
}

/// Strangers have a ring of their own, the first, or they could push out the neighbours' entries.
pub(crate) struct Refusals([Ring<String>; 2]);

impl Refusals {
    pub(crate) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let ring = |table| Ring::restore(store, table, RETAINED_REFUSALS);
        Ok(Self([ring(Table::StrangerRefusal)?, ring(Table::Refusal)?]))
    }

    /// Why this proposal was refused before, if it was.
    pub(crate) fn reason(
        &self,
        store: &dyn Store,
        from: Address,
        id: ChannelId,
    ) -> Result<Option<String>, StoreError> {
        self.0
            .iter()
            .find_map(|ring| ring.get(store, refusal_key(from, id)).transpose())
            .transpose()
    }

    pub(crate) fn insert(
        &mut self,
        is_neighbour: bool,
        from: Address,
        id: ChannelId,
        reason: &str,
    ) {
        self.0[usize::from(is_neighbour)].insert(refusal_key(from, id), reason.into());
    }

    /// No proposal of this channel from this peer is accepted any more.
    pub(crate) fn withdraw(&mut self, channels: &Channels, from: Address, id: ChannelId) {
        self.insert(channels.is_neighbour(from), from, id, "the proposal was withdrawn");
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.0.iter_mut().for_each(|ring| ring.flush(batch));
    }
}

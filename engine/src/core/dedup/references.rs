//! The payments that this node has received with a reference.

use nitro_protocols::{Address, Amount, ChannelId, Hash, Millis, keccak};
use nitro_store::{Store, StoreError};

use super::archive::{Archive, Archived};
use crate::api::Payment;

fn reference_key(reference: &str) -> Hash {
    keccak(reference.as_bytes())
}

/// Each payment raises its channel's total, so the channel and the total identify it. The leading
/// byte is not UTF-8, so this key cannot equal that of a reference.
fn total_key(channel: ChannelId, total: Amount) -> Hash {
    keccak(&[&[0xff][..], &channel.0, &total.to_word().0].concat())
}

impl Archived for Payment {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        [reference_key(&self.reference), total_key(self.channel_id, self.total)].into_iter()
    }

    fn stored_at(&self) -> Millis {
        self.created_at.0
    }

    fn owner(&self) -> Hash {
        self.payer.to_word()
    }
}

pub(crate) type References = Archive<Payment>;

impl References {
    pub(crate) fn has_room(&self, payer: Address) -> bool {
        self.check_room(payer.to_word()).is_ok()
    }

    pub(crate) fn has(
        &self,
        store: &dyn Store,
        channel: ChannelId,
        total: Amount,
    ) -> Result<bool, StoreError> {
        Ok(self.find(store, total_key(channel, total))?.is_some())
    }

    /// Up to `limit` payments with this reference from row `first` on, and the last one's row if
    /// more follow.
    pub(crate) fn page(
        &self,
        store: &dyn Store,
        reference: &str,
        first: u64,
        limit: usize,
    ) -> Result<(Vec<Payment>, Option<u64>), StoreError> {
        let mut found = self.all(store, reference_key(reference), first);
        let (rows, page): (Vec<_>, _) = found.by_ref().take(limit).collect::<Result<_, _>>()?;
        Ok((page, found.next().and(rows.last().copied())))
    }

    /// Whether every payment whose event came after `seq` is still stored.
    pub(crate) fn reaches_back_to(&self, store: &dyn Store, seq: u64) -> Result<bool, StoreError> {
        let is_whole = |(oldest, has_lost): (Payment, bool)| {
            !has_lost || oldest.seq.is_some_and(|oldest| oldest <= seq)
        };
        Ok(self.oldest(store)?.is_none_or(is_whole))
    }
}

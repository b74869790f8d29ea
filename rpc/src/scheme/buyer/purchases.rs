//! What concurrent calls of `nitro_authorize` share. It is kept only in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use nitro_engine::api::types::*;
use tokio::sync::{self, OwnedMutexGuard};

/// A request is repeated within moments of its channel's end, so only recent channels matter.
const MAX_ENDED: usize = 4096;
/// Forgetting a seller only costs a search for its channel, and makes the next one start small.
const MAX_SELLERS: usize = 4096;

/// A payee and an asset.
type Seller = (Address, Address);

#[derive(Default)]
pub struct Purchases {
    opening: Mutex<HashMap<Address, Weak<sync::Mutex<()>>>>,
    /// For each channel that has ended, what it returned and no request has claimed. Oldest first.
    unclaimed: Mutex<VecDeque<(ChannelId, Amount)>>,
    /// The channel that was last opened to each seller. Oldest first.
    opened: Mutex<VecDeque<(Seller, ChannelId)>>,
    /// The channel that last paid each seller, so that a request need not list them all.
    in_use: Mutex<HashMap<Seller, ChannelId>>,
}

impl Purchases {
    /// Held while a channel to `payee` is opened, so that concurrent requests share that channel.
    pub(super) async fn lock_opening(&self, payee: Address) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&payee).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(payee, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    pub(super) fn note_opened(&self, seller: Seller, channel: ChannelId) {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        opened.retain(|(other, _)| *other != seller);
        if opened.len() == MAX_SELLERS {
            opened.pop_front();
        }
        opened.push_back((seller, channel));
    }

    pub(super) fn last_opened(&self, seller: Seller) -> Option<ChannelId> {
        let opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        opened.iter().find(|(other, _)| *other == seller).map(|(_, channel)| *channel)
    }

    pub(super) fn note_in_use(&self, seller: Seller, channel: ChannelId) {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        if in_use.len() == MAX_SELLERS {
            in_use.clear();
        }
        in_use.insert(seller, channel);
    }

    pub(super) fn in_use(&self, seller: Seller) -> Option<ChannelId> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner).get(&seller).copied()
    }

    /// How much of `prepaid` came back when `channel` ended. Each unit is claimed only once, or a
    /// seller could return one price and have all concurrent requests paid for again.
    pub(super) fn claim(&self, channel: ChannelId, returned: Amount, prepaid: Amount) -> Amount {
        let mut unclaimed = self.unclaimed.lock().unwrap_or_else(PoisonError::into_inner);
        let known = unclaimed.iter().rposition(|(id, _)| *id == channel);
        let left = known.and_then(|at| unclaimed.remove(at)).map_or(returned, |(_, left)| left);
        if unclaimed.len() == MAX_ENDED {
            unclaimed.pop_front();
        }
        unclaimed.push_back((channel, left.saturating_sub(prepaid)));
        left.min(prepaid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_channel_returned_is_claimed_once() {
        let purchases = Purchases::default();
        let claim = |byte| purchases.claim(ChannelId([byte; 32]), 7.into(), 5.into());
        assert_eq!([1, 2, 1, 1].map(claim), [5_u64, 5, 2, 0].map(Amount::from));
    }
}

//! Counts what each owner has stored within the last day.

use std::collections::{BTreeMap, HashMap};

use nitro_protocols::{Hash, Millis};

use super::{HOUR, LIFETIME};

pub(super) struct Quota {
    pub(super) limit: u64,
    /// By the hour in which they were stored, and then by owner.
    counts: BTreeMap<(u64, Hash), u64>,
    by_owner: HashMap<Hash, u64>,
    total: u64,
}

impl Quota {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, counts: BTreeMap::new(), by_owner: HashMap::new(), total: 0 }
    }

    /// Once several owners together hold twice the limit, each may hold only a hundredth of it. So
    /// a further owner adds little memory, and those who store little are never refused.
    pub(super) fn has_room(&self, owner: Hash) -> bool {
        let is_crowded = self.total >= self.limit.saturating_mul(2);
        let limit = if is_crowded { self.limit.div_ceil(100) } else { self.limit };
        self.by_owner.get(&owner).copied().unwrap_or_default() < limit
    }

    pub(super) fn add(&mut self, owner: Hash, at: Millis, count: u64) {
        if count > 0 {
            *self.counts.entry((at / HOUR, owner)).or_default() += count;
            *self.by_owner.entry(owner).or_default() += count;
            self.total += count;
        }
    }

    pub(super) fn expire(&mut self, now: Millis) {
        while let Some(oldest) = self.counts.first_entry()
            && oldest.key().0 < now.saturating_sub(LIFETIME) / HOUR
        {
            let ((_, owner), count) = oldest.remove_entry();
            self.total -= count;
            if let Some(left) = self.by_owner.remove(&owner).filter(|held| *held > count) {
                self.by_owner.insert(owner, left - count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_flooders_leave_room_for_a_modest_owner_and_have_room_again_after_a_day() {
        let (mut quota, owner) = (Quota::new(1000), |byte| Hash([byte; 32]));
        for flooder in 1..=5 {
            while quota.has_room(owner(flooder)) {
                quota.add(owner(flooder), HOUR, 1);
            }
        }
        assert_eq!(quota.total, 2030);
        assert!(quota.has_room(owner(6)));
        quota.expire(HOUR + LIFETIME);
        assert!(!quota.has_room(owner(1)));
        quota.expire(2 * HOUR + LIFETIME);
        assert!(quota.has_room(owner(1)) && quota.by_owner.is_empty());
    }
}

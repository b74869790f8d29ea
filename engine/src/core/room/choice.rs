//! Chooses the payment channels to evict from one ledger. It is a pure function of their use.

use nitro_protocols::{Address, Amount, ChannelId, Millis, RoomRequest};

use crate::core::policy::most_for_one_payer;

/// A source's share is one part in this many of a ledger's places,
const PLACE_SHARES: usize = 8;
/// and one in this many of its capacity.
const CAPACITY_SHARES: u64 = 4;

/// A payment channel that holds room in the ledger.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tenant {
    pub(super) id: ChannelId,
    pub(super) payer: Address,
    pub(super) source: Address,
    pub(super) amount: Amount,
    /// The capacity that comes back when it closes.
    pub(super) frees: Amount,
    pub(super) idle_for: Millis,
    pub(super) is_used_up: bool,
    pub(super) is_long_idle: bool,
    /// It has just begun to close, so its room is about to be free.
    pub(super) is_leaving: bool,
    pub(super) is_evictable: bool,
    /// For a moment it must stay: it is serving a request, or its buyer has had no time to pay.
    pub(super) is_protected: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Occupancy {
    pub(super) tenants: Vec<Tenant>,
    /// The places in use, in both directions.
    pub(super) taken: usize,
    /// The capacity that is free.
    pub(super) spare: Amount,
}

impl Occupancy {
    /// Whether the request could be met once no channel is protected any more.
    pub(super) fn could_fit(&self, request: &RoomRequest) -> bool {
        let mut later = self.after_departures();
        later.tenants.iter_mut().for_each(|tenant| tenant.is_protected = false);
        later.admit(request).is_some()
    }

    /// The evictions that the requests need, in their order. Only a few channels leave at once, so
    /// that a burst of new buyers does not sweep out the steady ones too.
    pub(super) fn choose<'a>(
        &self,
        requests: impl Iterator<Item = &'a RoomRequest>,
    ) -> Vec<ChannelId> {
        let (mut later, mut evicted) = (self.after_departures(), Vec::new());
        let leaving = self.tenants.len() - later.tenants.len();
        for request in requests {
            if leaving + evicted.len() >= (request.limit / PLACE_SHARES).max(1) {
                break;
            }
            let mut tried = later.clone();
            if let Some(more) = tried.admit(request) {
                evicted.extend(more);
                later = tried;
            }
        }
        evicted
    }

    fn after_departures(&self) -> Self {
        let mut later = self.clone();
        while let Some(index) = later.tenants.iter().position(|tenant| tenant.is_leaving) {
            later.remove(index);
        }
        later
    }

    fn remove(&mut self, index: usize) -> ChannelId {
        let tenant = self.tenants.remove(index);
        (self.taken, self.spare) =
            (self.taken.saturating_sub(1), self.spare.saturating_add(tenant.frees));
        tenant.id
    }

    /// Evicts until the request fits, and takes it in. None if that cannot be done.
    fn admit(&mut self, request: &RoomRequest) -> Option<Vec<ChannelId>> {
        let RoomRequest { payer, source, amount, limit, .. } = *request;
        let mut evicted = Vec::new();
        loop {
            let own = self.tenants.iter().filter(|tenant| tenant.payer == payer).count();
            let has_too_many = own >= most_for_one_payer(limit);
            let lacks_place = self.taken >= limit || has_too_many;
            if !lacks_place && self.spare >= amount {
                break;
            }
            let exceeds_share = self.is_above_share(source, Some(amount), limit);
            let may_evict = |it: &Tenant| match it.payer == payer {
                true => it.is_used_up,
                false => {
                    !has_too_many
                        && (!exceeds_share
                            || it.source == source
                            || it.is_long_idle
                            || it.is_used_up)
                }
            };
            let candidates = self.tenants.iter().enumerate().filter(|(_, it)| {
                it.is_evictable
                    && !it.is_protected
                    && may_evict(it)
                    && (lacks_place || !it.frees.is_zero())
            });
            let rank = |it: &Tenant| {
                (it.is_used_up, self.is_above_share(it.source, None, limit), it.idle_for)
            };
            let (index, _) = candidates.max_by_key(|(_, it)| rank(it))?;
            evicted.push(self.remove(index));
        }
        (self.taken, self.spare) = (self.taken + 1, self.spare.saturating_sub(amount));
        self.tenants.push(Tenant { payer, source, amount, ..Tenant::default() });
        Some(evicted)
    }

    /// Whether `source` holds more than its share, with a new channel of `added` if there is one.
    fn is_above_share(&self, source: Address, added: Option<Amount>, limit: usize) -> bool {
        let held = || {
            self.tenants.iter().filter(|it| it.source == source).map(|it| it.amount).chain(added)
        };
        let capacity =
            Amount::saturating_sum(self.tenants.iter().map(|it| it.amount).chain([self.spare]));
        held().count() > (limit / PLACE_SHARES).max(1)
            || Some(Amount::saturating_sum(held())) > capacity.checked_div(CAPACITY_SHARES.into())
    }
}

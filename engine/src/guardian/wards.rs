//! Owns what a guardian stores: the briefs of each node that it guards (a *ward*), and the gas that
//! each may still use. It knows nothing of the chain or of connections.

use nitro_protocols::brief::{Brief, Mark};

use super::{
    Limits,
    wire::{self, MAX_ITEMS, Refusal},
};
use crate::prelude::*;

/// A ward's allowance of gas grows back in this time.
const DAY: Millis = 24 * 3600 * 1000;
const CLOCK_SLACK: Millis = 60_000;

#[derive(Serialize, Deserialize)]
struct WardRow {
    address: Address,
    /// When the allowance will have grown back.
    refilled_at: Millis,
}

#[derive(Serialize, Deserialize)]
struct BriefRow {
    ward: Address,
    brief: Brief,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_paid_for: bool,
}

struct Held {
    key: u64,
    brief: Brief,
    /// The gas for its call has been taken from the allowance. A call can land only once, so a
    /// restart, a reorganisation or a second challenge takes no more.
    is_paid_for: bool,
}

impl Held {
    fn unpaid_gas(&self) -> u64 {
        if self.is_paid_for { 0 } else { self.brief.gas() }
    }
}

#[derive(Default)]
struct Ward {
    key: u64,
    refilled_at: Millis,
    briefs: BTreeMap<ChannelId, Box<Held>>,
    /// How many of its ledgers' briefs fund each payment channel.
    funded: BTreeMap<ChannelId, u32>,
    bytes: u64,
    /// To answer in all its channels.
    gas: u64,
    /// The part of that which has not been taken from the allowance.
    unpaid_gas: u64,
}

impl Ward {
    fn insert(&mut self, id: ChannelId, held: Held) {
        self.remove(id);
        self.bytes += wire::size_of(&held.brief);
        self.gas += held.brief.gas();
        self.unpaid_gas += held.unpaid_gas();
        held.brief.targets().for_each(|target| *self.funded.entry(target).or_default() += 1);
        self.briefs.insert(id, Box::new(held));
    }

    fn remove(&mut self, id: ChannelId) -> Option<Held> {
        let held = self.briefs.remove(&id)?;
        self.bytes -= wire::size_of(&held.brief);
        self.gas -= held.brief.gas();
        self.unpaid_gas -= held.unpaid_gas();
        for target in held.brief.targets() {
            if let Some(count) = self.funded.remove(&target).filter(|count| *count > 1) {
                self.funded.insert(target, count - 1);
            }
        }
        Some(*held)
    }
}

pub(super) struct Wards {
    network: Network,
    limits: Limits,
    wards: BTreeMap<Address, Ward>,
    next_key: u64,
}

impl Wards {
    /// The briefs of nodes that are not among `guarded` stay on disk, unread and undefended, so
    /// that a mistake in the settings loses nothing.
    pub(super) fn restore(
        store: &dyn Store,
        network: Network,
        guarded: &[Address],
        limits: Limits,
        batch: &mut Batch,
    ) -> Result<Self, StoreError> {
        let (mut rows, mut next_key) = (BTreeMap::new(), 0);
        store.for_each(Table::Ward, |key, row: WardRow| {
            next_key = key + 1;
            rows.insert(row.address, (key, row.refilled_at));
        })?;
        let mut wards = BTreeMap::new();
        for &address in guarded {
            let &mut (key, refilled_at) = rows.entry(address).or_insert_with(|| {
                batch.put(Table::Ward, next_key, &WardRow { address, refilled_at: 0 });
                next_key += 1;
                (next_key - 1, 0)
            });
            wards.insert(address, Ward { key, refilled_at, ..Ward::default() });
        }
        let (mut next_key, mut unguarded) = (0, BTreeSet::new());
        store.for_each(Table::Brief, |key, BriefRow { ward, brief, is_paid_for }| {
            next_key = key + 1;
            match wards.get_mut(&ward) {
                Some(ward) => ward.insert(brief.fixed.id(), Held { key, brief, is_paid_for }),
                None => _ = unguarded.insert(ward),
            }
        })?;
        for node in unguarded {
            tracing::warn!(%node, "this node's channels are no longer defended: `guard` lacks it");
        }
        Ok(Self { network, limits, wards, next_key })
    }

    pub(super) fn guards(&self, node: Address) -> bool {
        self.wards.contains_key(&node)
    }

    pub(super) fn len(&self) -> usize {
        self.wards.len()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (Address, ChannelId, &Brief)> {
        self.wards.iter().flat_map(|(node, ward)| {
            ward.briefs.iter().map(move |(id, held)| (*node, *id, &held.brief))
        })
    }

    pub(super) fn brief(&self, node: Address, id: ChannelId) -> Option<&Brief> {
        Some(&self.wards.get(&node)?.briefs.get(&id)?.brief)
    }

    pub(super) fn list(&self, node: Address, from: ChannelId) -> Vec<(ChannelId, Mark)> {
        let briefs = self.wards.get(&node).into_iter().flat_map(|ward| ward.briefs.range(from..));
        briefs.take(MAX_ITEMS).map(|(id, held)| (*id, held.brief.mark())).collect()
    }

    /// Keeps the brief of channel `id`, unless the one that is held is as new. So a node that runs
    /// on an old copy of its store cannot undo its own cover.
    pub(super) fn keep(
        &mut self,
        node: Address,
        id: ChannelId,
        brief: Brief,
        batch: &mut Batch,
    ) -> Result<(), Refusal> {
        let ward = self.wards.get_mut(&node).ok_or(Refusal::Invalid)?;
        let held = ward.briefs.get(&id);
        if held.is_some_and(|held| held.brief.mark() >= brief.mark()) {
            return Ok(());
        }
        // A ledger's state grows with its guarantees. One that is covered must stay covered when
        // new channels have filled the space, so it may go beyond the limit.
        let (freed, limit) = match held {
            Some(held) => (wire::size_of(&held.brief), self.limits.bytes.saturating_mul(2)),
            None => (0, self.limits.bytes),
        };
        if ward.bytes - freed + wire::size_of(&brief) > limit {
            return Err(Refusal::Full);
        }
        if !brief.is_valid(node, &self.network) {
            return Err(Refusal::Invalid);
        }
        let key = held.map_or(self.next_key, |held| held.key);
        self.next_key = self.next_key.max(key + 1);
        let row = BriefRow { ward: node, brief, is_paid_for: false };
        batch.put(Table::Brief, key, &row);
        ward.insert(id, Held { key, brief: row.brief, is_paid_for: false });
        Ok(())
    }

    /// Forgets a channel, unless a ledger state that we might show still funds it. If that state
    /// finalised, the channel's voucher would be needed.
    pub(super) fn release(
        &mut self,
        node: Address,
        id: ChannelId,
        batch: &mut Batch,
    ) -> Result<(), Refusal> {
        let ward = self.wards.get_mut(&node).ok_or(Refusal::Invalid)?;
        if ward.funded.contains_key(&id) {
            return Err(Refusal::StillFunded);
        }
        if let Some(held) = ward.remove(id) {
            batch.delete(Table::Brief, held.key);
        }
        Ok(())
    }

    /// The gas to answer in every channel at once, as far as each ward's allowance goes.
    pub(super) fn gas_to_defend_all(&self) -> u64 {
        self.wards.values().map(|ward| ward.gas.min(self.limits.daily_gas)).sum()
    }

    /// Whether the node's allowance has room now to answer in all its channels.
    pub(super) fn can_defend(&self, node: Address, now: Millis) -> bool {
        let gas = self.wards.get(&node).map_or(0, |ward| ward.unpaid_gas);
        self.refilled_after(node, gas, now).is_some()
    }

    /// Takes the gas for a brief's call from the node's allowance, and says whether it had that much.
    pub(super) fn pay_for(
        &mut self,
        node: Address,
        id: ChannelId,
        now: Millis,
        batch: &mut Batch,
    ) -> bool {
        let held = self.wards.get(&node).and_then(|ward| ward.briefs.get(&id));
        let Some(gas) = held.map(|held| held.unpaid_gas()).filter(|gas| *gas > 0) else {
            return true;
        };
        let after = self.refilled_after(node, gas, now);
        let Some((refilled_at, ward)) = after.zip(self.wards.get_mut(&node)) else { return false };
        ward.refilled_at = refilled_at;
        batch.put(Table::Ward, ward.key, &WardRow { address: node, refilled_at });
        if let Some(Held { key, brief, .. }) = ward.remove(id) {
            let row = BriefRow { ward: node, brief, is_paid_for: true };
            batch.put(Table::Brief, key, &row);
            ward.insert(id, Held { key, brief: row.brief, is_paid_for: true });
        }
        true
    }

    fn refilled_after(&self, node: Address, gas: u64, now: Millis) -> Option<Millis> {
        let takes = gas.saturating_mul(DAY).checked_div(self.limits.daily_gas)?;
        let owed = self.wards.get(&node)?.refilled_at.saturating_sub(now);
        // Only a clock that has been set back shows more than a day, and that must not stop a defence.
        let owed = if owed > DAY + CLOCK_SLACK { 0 } else { owed }.saturating_add(takes);
        (owed <= DAY).then(|| now + owed)
    }
}

//! The channels in memory: those that are under way, and any that this step has woken.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Channels, Hash, Ledger, Phase, Plan, Question,
    adjudicator::Call,
};
use serde::{Deserialize, Serialize};

use super::{post::Post, promises::Requests, usage::Usage, views::Shown};
use crate::Millis;

const MAX_REFUSED_REFERENCES: usize = 1024;

/// A channel as it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) channel: Channel,
    pub(super) updated_at: Millis,
    /// When its closing objective began.
    pub(super) closing_at: Option<Millis>,
    /// Only in store format 2, and moved into the channel when it is read: what requests and
    /// references had spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) spent: Option<Amount>,
    #[serde(default, skip_serializing_if = "Requests::is_unused")]
    pub(super) requests: Requests,
    /// By the hash of each limited token that has used the channel.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) usage: BTreeMap<Hash, Usage>,
    /// The totals of our latest payments whose reference the payee refused.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) refused: BTreeSet<Amount>,
    /// The token that opened it, and how much of its limit is held for the hubs' fees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fee_debit: Option<(Hash, Amount)>,
    /// The channels that the same call tried before this one, along other routes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) forerunners: Vec<ChannelId>,
}

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) record: Record,
    /// What the store holds. Comparing with it decides what to write, so no change is missed.
    pub(super) saved: Option<Record>,
    /// What subscribers were last told.
    pub(super) shown: Option<Shown>,
    pub(super) plan: Plan,
    /// What the chain client was last asked for.
    pub(super) wanted: Option<(Call, Option<u64>)>,
    pub(super) asked: Option<Question>,
    /// Why the client could not send it.
    pub(super) call_failure: Option<String>,
    /// How far the confirmed block was behind the newest at the last crank, in seconds.
    pub(super) confirmation_lag: u64,
    /// The peer that delivery keeps within reach for this channel.
    pub(super) reaching: Option<Address>,
    /// The highest total that the payee has acknowledged in this run.
    pub(super) acknowledged: Amount,
    /// The totals of the payments whose reference the payee has not taken, and why it refused any.
    pub(super) unconfirmed: BTreeMap<Amount, Option<String>>,
    /// Why the payee refused a voucher.
    pub(super) voucher_refusal: Option<String>,
}

impl Slot {
    pub(super) fn new(record: Record) -> Self {
        let refusal = |total: &Amount| (*total, Some("it did not take the reference".into()));
        Self {
            unconfirmed: record.refused.iter().map(refusal).collect(),
            record,
            saved: None,
            shown: None,
            plan: Plan::default(),
            wanted: None,
            asked: None,
            call_failure: None,
            confirmation_lag: 0,
            reaching: None,
            acknowledged: Amount::ZERO,
            voucher_refusal: None,
        }
    }

    /// It is stored, so that a retry after a restart is not confirmed by the voucher alone.
    pub(super) fn note_refused_reference(&mut self, total: Amount, reason: String) {
        self.unconfirmed.insert(total, Some(reason));
        self.record.refused.insert(total);
        if self.record.refused.len() > MAX_REFUSED_REFERENCES {
            self.record.refused.pop_first();
        }
    }

    pub(super) fn channel(&self) -> &Channel {
        &self.record.channel
    }

    pub(super) fn phase(&self) -> Phase {
        self.channel().life().phase
    }
}

#[derive(Default)]
pub(super) struct Live {
    slots: HashMap<ChannelId, Box<Slot>>,
    ledgers: BTreeMap<Address, BTreeSet<ChannelId>>,
    /// The channels that are not open yet, by the peer that proposed them.
    opening: BTreeMap<Address, usize>,
    opening_ledgers: usize,
}

impl Live {
    pub(super) fn get(&self, id: ChannelId) -> Option<&Slot> {
        self.slots.get(&id).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, id: ChannelId) -> Option<&mut Slot> {
        self.slots.get_mut(&id).map(Box::as_mut)
    }

    /// In no order.
    pub(super) fn ids(&self) -> impl Iterator<Item = ChannelId> {
        self.slots.keys().copied()
    }

    pub(super) fn insert(&mut self, slot: Slot) {
        let channel = slot.channel();
        if let Channel::Ledger(ledger) = channel {
            self.ledgers.entry(ledger.counterparty()).or_default().insert(ledger.id());
        }
        if let Some(peer) = channel.proposer().filter(|_| slot.phase() == Phase::Proposed) {
            *self.opening.entry(peer).or_default() += 1;
            self.opening_ledgers += usize::from(channel.as_ledger().is_some());
        }
        self.slots.insert(channel.id(), Box::new(slot));
    }

    pub(super) fn remove(&mut self, id: ChannelId) {
        if let Some(slot) = self.slots.remove(&id)
            && let Channel::Ledger(ledger) = slot.channel()
            && let Some(ledgers) = self.ledgers.get_mut(&ledger.counterparty())
            && ledgers.remove(&id)
            && ledgers.is_empty()
        {
            self.ledgers.remove(&ledger.counterparty());
        }
    }

    /// Lets `change` alter one channel with all the others at hand.
    pub(super) fn change<T>(
        &mut self,
        id: ChannelId,
        delivery: &Post,
        change: impl FnOnce(&mut Slot, &mut dyn Channels) -> T,
    ) -> Option<T> {
        let mut slot = self.slots.remove(&id)?;
        let was_proposed = slot.phase() == Phase::Proposed;
        let result = change(&mut slot, &mut self.all(delivery));
        if was_proposed && slot.phase() != Phase::Proposed {
            self.stop_counting(slot.channel());
        }
        self.slots.insert(id, slot);
        Some(result)
    }

    fn stop_counting(&mut self, channel: &Channel) {
        let Some(peer) = channel.proposer() else { return };
        self.opening_ledgers -= usize::from(channel.as_ledger().is_some());
        if let Some(count) = self.opening.remove(&peer).filter(|count| *count > 1) {
            self.opening.insert(peer, count - 1);
        }
    }

    pub(super) fn all<'a>(&'a mut self, delivery: &'a Post) -> impl Channels + 'a {
        All { slots: &mut self.slots, delivery }
    }

    /// The peers with which we have a ledger in memory.
    pub(super) fn neighbours(&self) -> impl Iterator<Item = Address> {
        self.ledgers.keys().copied()
    }

    /// The ledgers with `peer` that have not ended.
    pub(super) fn ledgers_with(&self, peer: Address) -> impl Iterator<Item = &Ledger> {
        let ids = self.ledgers.get(&peer).into_iter().flatten();
        let ledgers = ids.filter_map(|id| self.get(*id)?.channel().as_ledger());
        ledgers.filter(|ledger| !ledger.life().phase.has_ended())
    }

    pub(super) fn is_neighbour(&self, peer: Address) -> bool {
        self.ledgers_with(peer).any(|ledger| ledger.life().has_opened())
    }

    pub(super) fn opening_from(&self, peer: Address) -> usize {
        self.opening.get(&peer).copied().unwrap_or_default()
    }

    /// The ledgers that peers have proposed and that are not open yet.
    pub(super) fn opening_ledgers(&self) -> usize {
        self.opening_ledgers
    }
}

struct All<'a> {
    slots: &'a mut HashMap<ChannelId, Box<Slot>>,
    delivery: &'a Post,
}

impl Channels for All<'_> {
    fn get(&self, id: ChannelId) -> Option<&Channel> {
        self.slots.get(&id).map(|slot| slot.channel())
    }

    fn get_mut(&mut self, id: ChannelId) -> Option<&mut Channel> {
        self.slots.get_mut(&id).map(|slot| &mut slot.record.channel)
    }

    fn is_connected(&self, peer: Address) -> bool {
        self.delivery.is_connected(peer)
    }
}

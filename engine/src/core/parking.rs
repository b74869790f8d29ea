//! Owns the messages that came too early to be taken, and touches nothing else. None is
//! acknowledged, so forgetting one loses nothing: its sender repeats it.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, ChannelId, Message, Voucher};

use crate::{Millis, delivery::Ticket};

/// From all peers together.
const MAX_PARKED: usize = 16_384;

pub(crate) struct Parked {
    pub(crate) message: Message,
    /// The channel whose next change gives the message another try.
    pub(crate) on: ChannelId,
    pub(crate) expires: Millis,
}

pub(crate) struct Parking {
    limit_per_peer: usize,
    by_peer: BTreeMap<Address, BTreeMap<u64, Parked>>,
    by_channel: BTreeMap<ChannelId, BTreeSet<Ticket>>,
    by_time: BTreeSet<(Millis, Ticket)>,
}

impl Parking {
    pub(crate) fn new(limit_per_peer: usize) -> Self {
        let (by_peer, by_channel, by_time) = Default::default();
        Self { limit_per_peer, by_peer, by_channel, by_time }
    }

    pub(crate) fn has_room(&self, peer: Address) -> bool {
        self.by_time.len() < MAX_PARKED
            && self.by_peer.get(&peer).map_or(0, BTreeMap::len) < self.limit_per_peer
    }

    /// Keeps a message if there is room. Of a channel's vouchers it keeps only the best.
    pub(crate) fn park(&mut self, ticket: Ticket, parked: Parked) {
        if let Message::Voucher(voucher) = &parked.message {
            for other in self.waiting_on(parked.on) {
                match self.get(other).map(|other| &other.message) {
                    Some(Message::Voucher(best)) if best.total > voucher.total => return,
                    Some(Message::Voucher(_)) => drop(self.take(other)),
                    _ => {}
                }
            }
        }
        if self.has_room(ticket.from) {
            self.by_channel.entry(parked.on).or_default().insert(ticket);
            self.by_time.insert((parked.expires, ticket));
            self.by_peer.entry(ticket.from).or_default().insert(ticket.number, parked);
        } else {
            tracing::debug!(peer = %ticket.from, "no room for an early message; it will be resent");
        }
    }

    fn get(&self, ticket: Ticket) -> Option<&Parked> {
        self.by_peer.get(&ticket.from)?.get(&ticket.number)
    }

    pub(crate) fn take(&mut self, ticket: Ticket) -> Option<Parked> {
        let from_peer = self.by_peer.get_mut(&ticket.from)?;
        let parked = from_peer.remove(&ticket.number)?;
        if from_peer.is_empty() {
            self.by_peer.remove(&ticket.from);
        }
        if let Some(tickets) = self.by_channel.get_mut(&parked.on)
            && tickets.remove(&ticket)
            && tickets.is_empty()
        {
            self.by_channel.remove(&parked.on);
        }
        self.by_time.remove(&(parked.expires, ticket));
        Some(parked)
    }

    pub(crate) fn waiting_on(&self, id: ChannelId) -> Vec<Ticket> {
        self.by_channel.get(&id).into_iter().flatten().copied().collect()
    }

    /// The highest voucher from `payer` that waits to be counted on this channel.
    pub(crate) fn best_voucher(&self, payer: Address, id: ChannelId) -> Option<Voucher> {
        let tickets = self.by_channel.get(&id)?.iter().filter(|ticket| ticket.from == payer);
        let vouchers = tickets.filter_map(|ticket| match self.get(*ticket)?.message {
            Message::Voucher(voucher) | Message::Referenced { voucher, .. } => Some(voucher),
            _ => None,
        });
        vouchers.max_by_key(|voucher| voucher.total)
    }

    pub(crate) fn expired(&self, now: Millis) -> Vec<Ticket> {
        self.by_time.iter().take_while(|(at, _)| *at <= now).map(|(_, ticket)| *ticket).collect()
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.by_time.first().map(|(at, _)| *at)
    }
}

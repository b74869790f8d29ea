//! Owns the native messages that came too early to be taken, and touches nothing else. None of them
//! is acknowledged, so forgetting one loses nothing: its sender repeats it.

#[cfg(test)]
mod tests;

use nitro_protocols::{Address, ChannelId, Message, Voucher};

use crate::{
    delivery::Ticket,
    waitlist::{Early, MAX_EARLY, Waitlist},
};

pub(crate) struct Parking {
    limit_per_peer: usize,
    pub(crate) waiting: Waitlist<Ticket, Message>,
}

impl Parking {
    pub(crate) fn new(limit_per_peer: usize) -> Self {
        Self { limit_per_peer, waiting: Waitlist::default() }
    }

    pub(crate) fn has_room(&self, peer: Address) -> bool {
        self.waiting.has_room(peer, self.limit_per_peer, MAX_EARLY)
    }

    /// Keeps a message if there is room. Of a channel's vouchers it keeps only the highest.
    pub(crate) fn park(&mut self, ticket: Ticket, early: Early<Message>) {
        let on = early.on;
        if let Message::Voucher(new) = &early.item {
            let parked = self.waiting.under(on).find_map(|(ticket, old)| match old.item {
                Message::Voucher(old) => Some((ticket, old.total)),
                _ => None,
            });
            match parked {
                Some((_, total)) if total > new.total => return,
                Some((lower, _)) => drop(self.waiting.remove(lower)),
                None => {}
            }
        }
        if self.has_room(early.from) {
            self.waiting.insert(ticket, early, on);
        } else {
            tracing::debug!(peer = %early.from, "no room for an early message; it will be resent");
        }
    }

    /// The highest voucher from `payer` that waits to be counted on this channel.
    pub(crate) fn best_voucher(&self, payer: Address, id: ChannelId) -> Option<Voucher> {
        let from_payer = self.waiting.under(id).filter(|(_, early)| early.from == payer);
        let vouchers = from_payer.filter_map(|(_, early)| match early.item {
            Message::Voucher(voucher) | Message::Referenced { voucher, .. } => Some(voucher),
            _ => None,
        });
        vouchers.max_by_key(|voucher| voucher.total)
    }
}

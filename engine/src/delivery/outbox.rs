//! The messages that one peer has not acknowledged.

use nitro_protocols::{Message, Recovery, Voucher};

use super::{
    records::{OutboxRow, Records, Row},
    schedule::Resends,
    wire::{Letter, MAX_MESSAGE_BYTES},
};
use crate::prelude::*;

/// How many replaced vouchers are remembered. It is more than a connection can have in flight.
const MAX_REPLACED: usize = 8192;

struct Queued {
    body: Bytes,
    voucher: Option<Voucher>,
}

#[derive(Default)]
pub(super) struct Outbox {
    queued: BTreeMap<u64, Queued>,
    /// The number of each channel's best voucher.
    best: BTreeMap<ChannelId, u64>,
    /// Vouchers that were sent and then replaced by a higher one. Their acknowledgements still
    /// count, or a payer that never pauses would never learn that any payment had arrived.
    replaced: BTreeMap<u64, Voucher>,
    /// The numbers of the queued messages that carry a channel snapshot.
    pub(super) snapshots: BTreeSet<u64>,
    pub(super) resends: Resends,
}

impl Outbox {
    pub(super) fn len(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    pub(super) fn has(&self, number: u64) -> bool {
        self.queued.contains_key(&number)
    }

    /// Gives the message's number.
    pub(super) fn push(&mut self, to: Address, message: &Message, records: &mut Records) -> u64 {
        let number = records.number();
        let letter = Letter::new(number, message);
        if letter.body.len() > MAX_MESSAGE_BYTES {
            let (channel, bytes) = (message.channel(), letter.body.len());
            tracing::error!(%to, %channel, bytes, "dropped a message that no peer would take");
            return number;
        }
        records.put(letter.number, Row::Outbox(OutboxRow { to, body: letter.body.clone() }));
        self.insert(letter, message, records);
        number
    }

    /// Queues a letter that is already stored. A voucher is dropped if a higher one is queued for
    /// its channel.
    pub(super) fn insert(&mut self, letter: Letter, message: &Message, records: &mut Records) {
        let voucher = if let Message::Voucher(voucher) = message { Some(*voucher) } else { None };
        if let Some(new) = voucher {
            if let Some((number, old)) = self.best_voucher(new.channel) {
                if old.total >= new.total {
                    return records.delete(Table::Outbox, letter.number);
                }
                self.replace(number, old, records);
            }
            self.best.insert(new.channel, letter.number);
        }
        if matches!(message, Message::Recovery(Recovery::Show { .. })) {
            self.snapshots.insert(letter.number);
        }
        self.queued.insert(letter.number, Queued { body: letter.body, voucher });
        self.resends.add(letter.number);
    }

    fn best_voucher(&self, channel: ChannelId) -> Option<(u64, Voucher)> {
        let number = *self.best.get(&channel)?;
        Some((number, self.queued.get(&number)?.voucher?))
    }

    fn replace(&mut self, number: u64, voucher: Voucher, records: &mut Records) {
        self.queued.remove(&number);
        records.delete(Table::Outbox, number);
        if self.resends.remove(number) {
            self.replaced.insert(number, voucher);
        }
        if self.replaced.len() > MAX_REPLACED {
            self.replaced.pop_first();
        }
    }

    /// The next letter that is due.
    pub(super) fn pop(&mut self, now: Millis) -> Option<Letter> {
        let number = self.resends.pop(now)?;
        Some(Letter { number, body: self.queued.get(&number)?.body.clone() })
    }

    /// The channel, if this number is a queued voucher's.
    pub(super) fn paid_channel(&self, number: u64) -> Option<ChannelId> {
        Some(self.queued.get(&number)?.voucher?.channel)
    }

    /// Deletes a message that the recipient has acknowledged, and returns it the first time.
    pub(super) fn take_ack(&mut self, number: u64, records: &mut Records) -> Option<Message> {
        let Some(Queued { body, voucher }) = self.queued.remove(&number) else {
            return self.replaced.remove(&number).map(Message::Voucher);
        };
        self.resends.remove(number);
        self.snapshots.remove(&number);
        records.delete(Table::Outbox, number);
        if self.queued.is_empty() {
            self.replaced.clear();
        }
        let Some(voucher) = voucher else { return Letter { number, body }.message().ok() };
        self.best.remove(&voucher.channel);
        Some(Message::Voucher(voucher))
    }

    pub(super) fn retract(
        &mut self,
        is_outdated: impl Fn(&Message) -> bool,
        records: &mut Records,
    ) {
        for number in self.numbers_of(is_outdated) {
            self.take_ack(number, records);
        }
    }

    pub(super) fn numbers_of(&self, is_wanted: impl Fn(&Message) -> bool) -> Vec<u64> {
        let queued = self.queued.iter();
        let letters = queued.map(|(&number, queued)| Letter { number, body: queued.body.clone() });
        let wanted = letters.filter(|letter| letter.message().is_ok_and(|it| is_wanted(&it)));
        wanted.map(|letter| letter.number).collect()
    }

    pub(super) fn discard(self, records: &mut Records) {
        self.queued.into_keys().for_each(|number| records.delete(Table::Outbox, number));
    }
}

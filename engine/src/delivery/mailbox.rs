//! Owns the envelopes that this node holds as a mediator, and their quotas. Only labels and sizes
//! are in memory; the contents stay in the store.

use std::convert::Infallible;

use super::{
    connection::{Connections, Item},
    records::{self, MailRow, Records, Row},
    schedule::{MINUTE, Resends},
    wire::{Envelope, Label, MAX_NEIGHBOURS},
};
use crate::{link::ConnectionId, prelude::*};

const MIB: usize = 1024 * 1024;
const PER_SENDER: Usage = Usage { envelopes: 1024, bytes: 4 * MIB };
// Keys cost nothing, so strangers can fill whatever is open to them. Each limit is therefore higher
// for the senders that a recipient has named, and for recipients that have a channel with us.
const PER_RECIPIENT: Usage = Usage { envelopes: 8192, bytes: 32 * MIB };
const PER_RECIPIENT_FOR_NEIGHBOURS: Usage = Usage { envelopes: 16_384, bytes: 64 * MIB };
/// What each neighbour may leave even when the others have used up the recipient's limit.
const KEPT_FOR_EACH_NEIGHBOUR: Usage = Usage { envelopes: 64, bytes: MIB / 4 };
const TOTAL_FOR_STRANGERS: Usage = Usage { envelopes: 131_072, bytes: 512 * MIB };
const TOTAL_FOR_PARTNERS: Usage = Usage { envelopes: 196_608, bytes: 768 * MIB };
const TOTAL: Usage = Usage { envelopes: 262_144, bytes: 1024 * MIB };
/// The most envelopes that a mediator can hold for one recipient.
pub(super) const MOST_FOR_ONE_RECIPIENT: usize =
    PER_RECIPIENT_FOR_NEIGHBOURS.envelopes + MAX_NEIGHBOURS * KEPT_FOR_EACH_NEIGHBOUR.envelopes;
pub(super) const KEEP_FOR: Millis = 14 * 24 * 60 * MINUTE;

/// What decides which limits an envelope is held to.
#[derive(Clone, Copy)]
pub(super) struct Priority {
    /// The recipient has a live channel with us, or our configuration names it.
    pub(super) is_for_partner: bool,
    /// The recipient has listed the sender as a neighbour.
    pub(super) is_from_neighbour: bool,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    envelopes: usize,
    bytes: usize,
}

impl Usage {
    fn with(self, bytes: usize) -> Self {
        Self { envelopes: self.envelopes + 1, bytes: self.bytes + bytes }
    }

    fn without(self, bytes: usize) -> Self {
        Self { envelopes: self.envelopes - 1, bytes: self.bytes - bytes }
    }
}

struct Held {
    label: Label,
    bytes: usize,
    expires: Millis,
}

/// What is held for one recipient.
#[derive(Default)]
struct RecipientMail {
    /// By sender and slot, the row of the envelope in that slot.
    slots: BTreeMap<(Address, Hash), u64>,
    usage: Usage,
    by_sender: BTreeMap<Address, Usage>,
    resends: Resends,
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// By row, and so by age.
    held: BTreeMap<u64, Held>,
    recipients: BTreeMap<Address, RecipientMail>,
    usage: Usage,
}

impl Mailbox {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let mut mailbox = Self::default();
        records::read_all(store, Table::Mailbox, |key, row: MailRow| {
            mailbox.index(key, &row);
            Ok::<_, Infallible>(())
        })?;
        Ok(mailbox)
    }

    /// Stores an envelope, or says which quota refuses it. If its slot already holds this envelope
    /// or a later one, nothing changes.
    pub(super) fn deposit(
        &mut self,
        envelope: Envelope,
        priority: Priority,
        now: Millis,
        records: &mut Records,
    ) -> Result<(), String> {
        let (label, bytes) = (envelope.label, envelope.sealed.len());
        if bytes > Envelope::MAX_BYTES {
            return Err(format!("{bytes} bytes, and the limit is {}", Envelope::MAX_BYTES));
        }
        let old = self.in_slot(&label);
        if old.is_some_and(|(_, held)| held.label.number >= label.number) {
            return Ok(());
        }
        let mail = self.recipients.get(&label.to);
        let from_sender = mail.and_then(|mail| mail.by_sender.get(&label.from)).copied();
        let from_sender = from_sender.unwrap_or_default();
        let exceeds = |usage: Usage, limit: Usage| {
            let after = old.map_or(usage, |(_, held)| usage.without(held.bytes)).with(bytes);
            after.envelopes > limit.envelopes || after.bytes > limit.bytes
        };
        let per_recipient = match priority.is_from_neighbour {
            false => Some(PER_RECIPIENT),
            true => exceeds(from_sender, KEPT_FOR_EACH_NEIGHBOUR)
                .then_some(PER_RECIPIENT_FOR_NEIGHBOURS),
        };
        let total = match (priority.is_for_partner, priority.is_from_neighbour) {
            (false, _) => TOTAL_FOR_STRANGERS,
            (true, false) => TOTAL_FOR_PARTNERS,
            (true, true) => TOTAL,
        };
        for (usage, limit, scope) in [
            (from_sender, Some(PER_SENDER), "from one sender"),
            (mail.map(|mail| mail.usage).unwrap_or_default(), per_recipient, "for one recipient"),
            (self.usage, Some(total), "in all"),
        ] {
            if let Some(limit) = limit.filter(|limit| exceeds(usage, *limit)) {
                let (count, mib) = (limit.envelopes, limit.bytes / MIB);
                return Err(format!(
                    "the mailbox is full: it holds {count} messages or {mib} MiB {scope}"
                ));
            }
        }
        if let Some((key, _)) = old {
            self.remove(key, records);
        }
        let (key, row) = (records.number(), MailRow { envelope, expires: now + KEEP_FOR });
        self.index(key, &row);
        records.put(key, Row::Mail(row));
        Ok(())
    }

    /// Deletes an envelope whose contents the recipient has committed.
    pub(super) fn collected(&mut self, label: &Label, records: &mut Records) {
        if let Some((key, _)) = self.in_slot(label).filter(|(_, held)| held.label == *label) {
            self.remove(key, records);
        }
    }

    /// Sends `to` the envelopes that are due, which on a new `route` is all of them. Returns when
    /// to call again.
    pub(super) fn deliver(
        &mut self,
        to: Address,
        route: Option<ConnectionId>,
        now: Millis,
        connections: &mut Connections,
        load: impl Fn(u64) -> Result<Envelope, StoreError>,
    ) -> Result<Option<Millis>, StoreError> {
        let Some(mail) = self.recipients.get_mut(&to) else { return Ok(None) };
        mail.resends.follow(route, now);
        if let Some(connection) = route.and_then(|id| connections.get_mut(id)) {
            while connection.has_room()
                && let Some(key) = mail.resends.pop(now)
            {
                connection.push(Item::Mail(load(key)?));
            }
            if mail.resends.has_due() {
                connection.block(to);
            }
        }
        Ok(mail.resends.deadline())
    }

    /// Deletes old envelopes. Nothing is lost: a sender deposits a message again until its
    /// recipient acknowledges it.
    pub(super) fn expire(&mut self, now: Millis, records: &mut Records) {
        while let Some((key, held)) = self.held.first_key_value()
            && held.expires <= now
        {
            self.remove(*key, records);
        }
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.held.values().next().map(|held| held.expires)
    }

    fn in_slot(&self, label: &Label) -> Option<(u64, &Held)> {
        let key = *self.recipients.get(&label.to)?.slots.get(&(label.from, label.slot))?;
        Some((key, self.held.get(&key)?))
    }

    fn index(&mut self, key: u64, row: &MailRow) {
        let (label, bytes) = (row.envelope.label, row.envelope.sealed.len());
        let mail = self.recipients.entry(label.to).or_default();
        mail.slots.insert((label.from, label.slot), key);
        mail.resends.add(key);
        let from_sender = mail.by_sender.entry(label.from).or_default();
        for usage in [from_sender, &mut mail.usage, &mut self.usage] {
            *usage = usage.with(bytes);
        }
        self.held.insert(key, Held { label, bytes, expires: row.expires });
    }

    fn remove(&mut self, key: u64, records: &mut Records) {
        let Some(Held { label, bytes, .. }) = self.held.remove(&key) else { return };
        records.delete(Table::Mailbox, key);
        let Some(mail) = self.recipients.get_mut(&label.to) else { return };
        mail.slots.remove(&(label.from, label.slot));
        mail.resends.remove(key);
        let Some(from_sender) = mail.by_sender.get_mut(&label.from) else { return };
        for usage in [&mut *from_sender, &mut mail.usage, &mut self.usage] {
            *usage = usage.without(bytes);
        }
        if from_sender.envelopes == 0 {
            mail.by_sender.remove(&label.from);
        }
        if mail.usage.envelopes == 0 {
            self.recipients.remove(&label.to);
        }
    }
}

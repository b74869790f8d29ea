//! One peer's ordered queue. One line is on its way at a time, since go-nitro panics at a message
//! that is ahead of its turn. A line is repeated only if its connection was lost under it.

use super::{
    records::{Records, Row},
    wire::{self, Item},
};
use crate::{
    link::{ConnectionId, LinkCommand},
    prelude::*,
};

const READ_WITHIN: Millis = 30_000;
const FIRST_REDIAL: Millis = 250;
const LONGEST_REDIAL: Millis = 10_000;
const MAX_MULTIADDRS: usize = 4;

#[derive(Clone, Copy)]
struct InFlight {
    number: u64,
    connection: ConnectionId,
    deadline: Millis,
}

#[derive(Default)]
pub(super) struct PeerState {
    pub(super) configured: Vec<String>,
    /// Newest first, with the number of their row.
    pub(super) remembered: Option<(u64, Vec<String>)>,
    pub(super) wants: usize,
    pub(super) connections: BTreeSet<ConnectionId>,
    queue: BTreeMap<u64, Item>,
    /// The number of each channel's newest voucher.
    vouchers: BTreeMap<ChannelId, u64>,
    flight: Option<InFlight>,
    next_dial: Millis,
    redial: Millis,
}

impl PeerState {
    pub(super) fn queued(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn multiaddrs(&self) -> Vec<String> {
        let remembered = self.remembered.iter().flat_map(|(_, multiaddrs)| multiaddrs);
        let remembered = remembered.filter(|multiaddr| !self.configured.contains(multiaddr));
        self.configured.iter().chain(remembered).cloned().collect()
    }

    pub(super) fn remember(&mut self, address: Address, multiaddr: String, records: &mut Records) {
        if self.remembered.as_ref().is_some_and(|(_, known)| known.contains(&multiaddr)) {
            return;
        }
        let mut multiaddrs = vec![multiaddr];
        if let Some((number, known)) = self.remembered.take() {
            records.delete(number);
            multiaddrs.extend(known.into_iter().take(MAX_MULTIADDRS - 1));
        }
        let number = records.add(Row::Peer { address, multiaddrs: multiaddrs.clone() });
        self.remembered = Some((number, multiaddrs));
    }

    /// Queues an item that is already stored. A voucher replaces its channel's last one, unless
    /// that is in flight.
    pub(super) fn enqueue(&mut self, number: u64, item: Item, records: &mut Records) {
        if let Item::Voucher(voucher) = &item
            && let Some(old) = self.vouchers.insert(voucher.channel, number)
            && self.flight.is_none_or(|flight| flight.number != old)
        {
            self.dequeue(old, records);
        }
        self.queue.insert(number, item);
    }

    fn dequeue(&mut self, number: u64, records: &mut Records) -> Option<Item> {
        let item = self.queue.remove(&number)?;
        records.delete(number);
        if let Item::Voucher(voucher) = &item
            && self.vouchers.get(&voucher.channel) == Some(&number)
        {
            self.vouchers.remove(&voucher.channel);
        }
        Some(item)
    }

    /// The peer has read the line that was on this connection.
    pub(super) fn take_ack(&mut self, on: ConnectionId, records: &mut Records) -> Option<Item> {
        let flight = self.flight.take_if(|flight| flight.connection == on)?;
        self.dequeue(flight.number, records)
    }

    pub(super) fn disconnected(&mut self, connection: ConnectionId, records: &mut Records) {
        self.connections.remove(&connection);
        self.flight.take_if(|flight| flight.connection == connection);
        // Drop the rejections queued for a stranger, or anyone could make us store them and keep
        // dialling.
        if self.connections.is_empty() && self.wants == 0 {
            let rejections = self.queue.iter().filter(|(_, it)| matches!(it, Item::Rejection(..)));
            for number in rejections.map(|(number, _)| *number).collect::<Vec<_>>() {
                self.dequeue(number, records);
            }
        }
    }

    /// The connection that has left a line unread for too long.
    pub(super) fn stalled(&self, now: Millis) -> Option<ConnectionId> {
        self.flight.filter(|flight| flight.deadline <= now).map(|flight| flight.connection)
    }

    pub(super) fn is_needed(&self) -> bool {
        self.wants > 0 || !self.queue.is_empty() || !self.configured.is_empty()
    }

    /// Sends or dials if that is due, and says when to look again.
    pub(super) fn send_due(
        &mut self,
        now: Millis,
        (me, peer): (Address, Address),
        commands: &mut Vec<LinkCommand>,
    ) -> Option<Millis> {
        let Some(&connection) = self.connections.last() else {
            if !self.is_needed() {
                return None;
            }
            // The second case is a clock that was set back.
            if now >= self.next_dial || self.next_dial - now > LONGEST_REDIAL {
                self.redial = (2 * self.redial).clamp(FIRST_REDIAL, LONGEST_REDIAL);
                self.next_dial = now + self.redial;
                commands.push(LinkCommand::Dial { peer, multiaddrs: self.multiaddrs() });
            }
            return Some(self.next_dial);
        };
        self.redial = 0;
        if let Some((&number, item)) =
            self.queue.first_key_value().filter(|_| self.flight.is_none())
        {
            commands.push(LinkCommand::Send { connection, frame: wire::encode(me, peer, item) });
            self.flight = Some(InFlight { number, connection, deadline: now + READ_WITHIN });
        }
        self.flight.map(|flight| flight.deadline)
    }
}

//! Keeps go-nitro peers connected, sends each its lines in order, and holds the items that come
//! early. It has no socket or clock.

use nitro_protocols::{VariablePart, Voucher};

use super::{
    peer::PeerState,
    records::{Records, Row},
    wire::{self, Item},
};
use crate::{
    config::Config,
    link::{ConnectionId, LinkCommand, LinkEvent},
    prelude::*,
    timers::Timers,
    waitlist::{Early, MAX_EARLY, Waitlist},
};

/// A peer with this many unread lines gets no new channel.
const BACKED_UP: usize = 16_384;
/// Beyond this many, a peer that we have no business with is forgotten when it leaves.
const MAX_REMEMBERED: usize = 4096;

pub(crate) enum Received {
    Items { from: Address, items: Vec<Item> },
    VoucherRead { by: Address, voucher: Voucher },
}

#[derive(Default)]
pub(crate) struct Delivery {
    /// Items that came early. go-nitro never sends one again, so they are also in the store.
    pub(crate) held: Waitlist<u64, Item>,
    pub(crate) me: Address,
    held_per_peer: usize,
    records: Records,
    peers: BTreeMap<Address, PeerState>,
    connections: BTreeMap<ConnectionId, Address>,
    /// The peers whose state has changed since the last flush.
    dirty: BTreeSet<Address>,
    timers: Timers<Address>,
    commands: Vec<LinkCommand>,
}

impl Delivery {
    pub(crate) fn restore(
        config: &Config,
        me: Address,
        store: &dyn Store,
    ) -> Result<Self, StoreError> {
        let mut delivery =
            Self { me, held_per_peer: config.max_parked_per_peer, ..Self::default() };
        store.for_each(Table::GoNitro, |number, row| {
            let Self { records, peers, held, .. } = &mut delivery;
            records.note_stored(number);
            match row {
                Row::Queued { to, item } => {
                    peers.entry(to).or_default().enqueue(number, item, records)
                }
                Row::Held(early) => {
                    let id = early.item.channel();
                    held.insert(number, early, id);
                }
                Row::Peer { address, multiaddrs } => {
                    peers.entry(address).or_default().remembered = Some((number, multiaddrs));
                }
            }
        })?;
        for (address, multiaddr) in config.peers.iter().filter(|(address, _)| *address != me) {
            delivery.peers.entry(*address).or_default().configured.push(multiaddr.clone());
        }
        delivery.dirty.extend(delivery.peers.keys());
        Ok(delivery)
    }

    pub(crate) fn handle(&mut self, event: LinkEvent) -> Option<Received> {
        match event {
            LinkEvent::Frame { connection, frame } => return self.read(connection, &frame),
            LinkEvent::Listening { .. } => {}
            LinkEvent::Connected { peer, connection } => {
                self.connections.insert(connection, peer);
                self.peer(peer).0.connections.insert(connection);
            }
            LinkEvent::Disconnected { connection } => self.disconnected(connection),
            LinkEvent::Remember { peer, multiaddr } => {
                let (state, records) = self.peer(peer);
                state.remember(peer, multiaddr, records);
                self.commands.push(LinkCommand::Remembered { peer });
            }
        }
        None
    }

    fn read(&mut self, connection: ConnectionId, line: &[u8]) -> Option<Received> {
        let from = *self.connections.get(&connection)?;
        if line.is_empty() {
            let (state, records) = self.peer(from);
            let Item::Voucher(voucher) = state.take_ack(connection, records)? else { return None };
            return Some(Received::VoucherRead { by: from, voucher });
        }
        self.commands.push(LinkCommand::Send { connection, frame: Bytes::new() });
        match wire::decode(from, self.me, line) {
            Ok(items) => Some(Received::Items { from, items }),
            Err(reason) => {
                tracing::info!(peer = %from, reason, "refused a message");
                None
            }
        }
    }

    fn disconnected(&mut self, connection: ConnectionId) {
        if let Some(peer) = self.connections.remove(&connection) {
            let (state, records) = self.peer(peer);
            state.disconnected(connection, records);
        }
    }

    pub(crate) fn send(&mut self, to: Address, item: Item) {
        let (state, records) = self.peer(to);
        let number = records.add(Row::Queued { to, item: item.clone() });
        state.enqueue(number, item, records);
    }

    /// Keeps an early item, unless it is held already. Of a sender's vouchers for a channel only
    /// the highest is kept. Of its proposals of a channel only the first is kept, since each new
    /// one would have all of them tried again.
    pub(crate) fn hold(&mut self, held: Early<Item>) {
        let (id, mut outbid) = (held.item.channel(), None);
        for (number, old) in self.held.under(id) {
            match (&old.item, &held.item) {
                _ if old.from != held.from => {}
                (Item::Voucher(old), Item::Voucher(new)) if old.total < new.total => {
                    outbid = Some(number);
                }
                (Item::Voucher(_), Item::Voucher(_)) => return,
                (old, new) if old == new || (old.is_turn_0() && new.is_turn_0()) => return,
                _ => {}
            }
        }
        outbid.and_then(|number| self.unhold(number));
        // Strangers can be any number, so they must leave half of the room to our channels' peers.
        let is_stranger = self.peers.get(&held.from).is_none_or(|state| state.wants == 0);
        let in_all = if is_stranger { MAX_EARLY / 2 } else { MAX_EARLY };
        if self.held.has_room(held.from, self.held_per_peer, in_all) {
            let number = self.records.add(Row::Held(held.clone()));
            self.held.insert(number, held, id);
        } else {
            tracing::warn!(peer = %held.from, "no room for an early message, so it is lost");
        }
    }

    pub(crate) fn unhold(&mut self, number: u64) -> Option<Early<Item>> {
        let held = self.held.remove(number)?;
        self.records.delete(number);
        Some(held)
    }

    /// The signatures on `state` among the held items. Only each sender's own is taken, so that
    /// nobody can spoil another's.
    pub(crate) fn held_signatures(
        &self,
        id: ChannelId,
        state: &VariablePart,
    ) -> Vec<(u8, Signature)> {
        let own = |(_, held): (u64, &Early<Item>)| match &held.item {
            Item::State { fixed, signed, .. } if signed.state == *state && fixed.id() == id => {
                let sender = fixed.index_of(held.from)?;
                signed.signatures.iter().copied().find(|(index, _)| usize::from(*index) == sender)
            }
            _ => None,
        };
        self.held.under(id).filter_map(own).collect()
    }

    /// Keeps `peer` connected until the matching [`Delivery::release`].
    pub(crate) fn want(&mut self, peer: Address) {
        self.peer(peer).0.wants += 1;
    }

    pub(crate) fn release(&mut self, peer: Address) {
        let (state, _) = self.peer(peer);
        state.wants = state.wants.saturating_sub(1);
    }

    pub(crate) fn is_connected(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(|state| !state.connections.is_empty())
    }

    /// With any connection, the DHT can be asked for any address.
    pub(crate) fn knows(&self, peer: Address) -> bool {
        !self.connections.is_empty() || self.peers.contains_key(&peer)
    }

    pub(crate) fn is_backed_up(&self, peer: Address) -> bool {
        self.peers.get(&peer).is_some_and(|state| state.queued() >= BACKED_UP)
    }

    pub(crate) fn obstacle(&self, peer: Address) -> Option<String> {
        let state = self.peers.get(&peer)?;
        (state.connections.is_empty() && state.multiaddrs().is_empty())
            .then(|| "it has not been found in the DHT".into())
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        let view = |(address, state): (&Address, &PeerState)| Peer {
            address: *address,
            connected: !state.connections.is_empty(),
            multiaddrs: state.multiaddrs(),
            mediator: None,
            queued: state.queued(),
            mailbox_refusal: None,
        };
        self.peers.iter().map(view).collect()
    }

    /// Ends a step: adds its writes to `batch`, and returns what to do once that is durable.
    pub(crate) fn flush(&mut self, now: Millis, batch: &mut Batch) -> Vec<LinkCommand> {
        self.dirty.extend(self.timers.take_due(now));
        while let Some(address) = self.dirty.pop_first() {
            self.send_due(now, address);
        }
        self.records.flush(batch);
        std::mem::take(&mut self.commands)
    }

    fn send_due(&mut self, now: Millis, address: Address) {
        if let Some(connection) = self.peers.get(&address).and_then(|state| state.stalled(now)) {
            self.disconnected(connection);
            self.commands.push(LinkCommand::Close { connection });
        }
        let Some(mut state) = self.peers.remove(&address) else { return };
        self.timers.set(address, state.send_due(now, (self.me, address), &mut self.commands));
        let is_worth_keeping = state.remembered.is_some() && self.peers.len() < MAX_REMEMBERED;
        if state.is_needed() || !state.connections.is_empty() || is_worth_keeping {
            self.peers.insert(address, state);
        } else if let Some((number, _)) = state.remembered {
            self.records.delete(number);
        }
    }

    /// When a step next has something to do, even without an input.
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let dirty = (!self.dirty.is_empty()).then_some(0);
        [dirty, self.timers.next(), self.held.deadline()].into_iter().flatten().min()
    }

    /// A peer's state, marked as dirty.
    fn peer(&mut self, address: Address) -> (&mut PeerState, &mut Records) {
        self.dirty.insert(address);
        (self.peers.entry(address).or_default(), &mut self.records)
    }
}

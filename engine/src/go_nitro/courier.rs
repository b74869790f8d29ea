//! Keeps peers within reach, and gets each its lines in order. It has no socket or clock.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use nitro_protocols::{Address, Voucher};
use nitro_store::{Batch, Store, StoreError, Table};

use super::{
    Held,
    inbox::Inbox,
    peer::PeerState,
    records::{Records, Row},
    wire::{self, Item},
};
use crate::{
    Config, Millis,
    api::Peer,
    link::{ConnectionId, LinkCommand, LinkEvent},
};

/// Unread lines at which a peer gets no new channel.
const BACKED_UP: usize = 16_384;
/// Beyond this many, a peer that we have no business with is forgotten when it leaves.
const MAX_REMEMBERED: usize = 4096;

pub(crate) enum News {
    Items { from: Address, items: Vec<Item> },
    VoucherRead { by: Address, voucher: Voucher },
}

#[derive(Default)]
pub(crate) struct Courier {
    pub(crate) inbox: Inbox,
    me: Address,
    held_per_peer: usize,
    records: Records,
    peers: BTreeMap<Address, PeerState>,
    connections: BTreeMap<ConnectionId, Address>,
    /// The peers that the next flush tends.
    marked: BTreeSet<Address>,
    timers: BTreeSet<(Millis, Address)>,
    commands: Vec<LinkCommand>,
}

impl Courier {
    pub(crate) fn restore(
        config: &Config,
        me: Address,
        store: &dyn Store,
    ) -> Result<Self, StoreError> {
        let mut courier = Self { me, held_per_peer: config.max_parked_per_peer, ..Self::default() };
        store.for_each(Table::GoNitro, |number, row| {
            let Self { records, peers, inbox, .. } = &mut courier;
            records.note_stored(number);
            match row {
                Row::Queued { to, item } => {
                    peers.entry(to).or_default().enqueue(number, item, records)
                }
                Row::Held(held) => inbox.insert(number, held),
                Row::Peer { address, multiaddrs } => {
                    peers.entry(address).or_default().remembered = Some((number, multiaddrs));
                }
            }
        })?;
        for (address, multiaddr) in config.peers.iter().filter(|(address, _)| *address != me) {
            courier.peers.entry(*address).or_default().configured.push(multiaddr.clone());
        }
        courier.marked.extend(courier.peers.keys());
        Ok(courier)
    }

    pub(crate) fn handle(&mut self, event: LinkEvent) -> Option<News> {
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

    fn read(&mut self, connection: ConnectionId, line: &[u8]) -> Option<News> {
        let from = *self.connections.get(&connection)?;
        if line.is_empty() {
            let (state, records) = self.peer(from);
            let Item::Voucher(voucher) = state.landed(connection, records)? else { return None };
            return Some(News::VoucherRead { by: from, voucher });
        }
        self.commands.push(LinkCommand::Send { connection, frame: Bytes::new() });
        match wire::decode(from, self.me, line) {
            Ok(items) => Some(News::Items { from, items }),
            Err(reason) => {
                tracing::info!(peer = %from, ?reason, "refused a message");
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

    /// Keeps an early item, once. Of a sender's vouchers for a channel it keeps only the best,
    /// and of its turns 0 the first, since each new one has all of them tried again.
    pub(crate) fn hold(&mut self, held: Held) {
        let mut outbid = None;
        for (number, old) in self.inbox.about(held.item.channel()) {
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
        let is_stranger = self.peers.get(&held.from).is_none_or(|state| state.wants == 0);
        if self.inbox.has_room(held.from, self.held_per_peer, is_stranger) {
            let number = self.records.add(Row::Held(held.clone()));
            self.inbox.insert(number, held);
        } else {
            tracing::warn!(peer = %held.from, "no room for an early message, so it is lost");
        }
    }

    pub(crate) fn unhold(&mut self, number: u64) -> Option<Held> {
        let held = self.inbox.remove(number)?;
        self.records.delete(number);
        Some(held)
    }

    /// Keeps `peer` connected until the matching [`Courier::release`].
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
        let due = self.timers.iter().take_while(|(at, _)| *at <= now);
        self.marked.extend(due.map(|(_, address)| *address));
        while let Some(address) = self.marked.pop_first() {
            self.tend(now, address);
        }
        self.records.flush(batch);
        std::mem::take(&mut self.commands)
    }

    fn tend(&mut self, now: Millis, address: Address) {
        if let Some(connection) = self.peers.get(&address).and_then(|state| state.stalled(now)) {
            self.disconnected(connection);
            self.commands.push(LinkCommand::Close { connection });
        }
        let Some(mut state) = self.peers.remove(&address) else { return };
        state.timer.map(|at| self.timers.remove(&(at, address)));
        state.timer = state.tend(now, (self.me, address), &mut self.commands);
        self.timers.extend(state.timer.map(|at| (at, address)));
        let is_worth_keeping = state.remembered.is_some() && self.peers.len() < MAX_REMEMBERED;
        if state.is_needed() || !state.connections.is_empty() || is_worth_keeping {
            self.peers.insert(address, state);
        } else if let Some((number, _)) = state.remembered {
            self.records.delete(number);
        }
    }

    /// When a step next has something to do unprompted.
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let marked = (!self.marked.is_empty()).then_some(0);
        let timer = self.timers.first().map(|(at, _)| *at);
        [marked, timer, self.inbox.deadline()].into_iter().flatten().min()
    }

    /// A peer's state, to change it.
    fn peer(&mut self, address: Address) -> (&mut PeerState, &mut Records) {
        self.marked.insert(address);
        (self.peers.entry(address).or_default(), &mut self.records)
    }
}

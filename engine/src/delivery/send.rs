//! Works out from a peer's state what to send it and by which route, and dials if there is no
//! route.

use rand::Rng;

use super::{
    Delivery,
    connection::Item,
    peer::PeerState,
    schedule::{MINUTE, SECOND},
    wire::{Envelope, Introduction, Label, Mediator, Parcel},
};
use crate::{
    link::{ConnectionId, LinkCommand},
    prelude::*,
};

/// The longest pause between attempts to reach a peer.
fn longest_pause(peer: &PeerState) -> Millis {
    if peer.is_partner() { 30 * SECOND } else { 10 * MINUTE }
}

impl Delivery {
    pub(super) fn send_due(
        &mut self,
        address: Address,
        store: &dyn Store,
    ) -> Result<(), StoreError> {
        let Some(mut peer) = self.peers.remove(&address) else { return Ok(()) };
        let (me, now) = (self.signer.address(), self.clock.now());
        let direct = peer.connection();
        // If we are the peer's mediator, our messages to it need no envelope: they wait in the
        // outbox, which is as durable as the mailbox.
        let needs_mail = direct.is_none() && peer.has_queued() && !peer.has_mediator(me);
        let mediator = peer.mediator().filter(|_| needs_mail).cloned();
        self.set_relay(address, &mut peer, mediator.as_ref().map(|mediator| mediator.address));
        let relay = peer.relay.and_then(|mediator| self.peers.get(&mediator)?.connection());

        peer.outbox.resends.follow(direct.or(relay), now);
        if let Some(id) = direct {
            self.send_direct(address, &mut peer, id);
        } else if let Some(id) = relay {
            self.send_by_mail(address, &mut peer, id);
            peer.relay_dials.reset();
        }
        let is_sought = direct.is_none() && (peer.is_partner() || peer.has_queued());
        let is_client = peer.has_mediator(me);
        let load = |key| self.records.envelope(store, key);
        let route = direct.filter(|_| is_client);
        let deadlines = [
            self.mailbox.deliver(address, route, now, &mut self.connections, load)?,
            peer.outbox.resends.deadline(),
            is_sought.then(|| self.dial(address, &mut peer)).flatten(),
            is_sought.then(|| self.send_introduction(address, &mut peer)).flatten(),
            mediator.filter(|_| relay.is_none()).map(|at| self.dial_mediator(&mut peer, at)),
        ];
        self.timers.set(address, deadlines.into_iter().flatten().min());

        peer.save(address, is_client && self.greeting.serves_mailbox, &mut self.records);
        self.idle.set(address, peer.idle_class(), peer.outbox.len() + peer.acks.len());
        self.peers.insert(address, peer);
        Ok(())
    }

    /// Drops an idle peer to make room for others.
    pub(super) fn forget(&mut self, address: Address) {
        let Some(mut peer) = self.peers.remove(&address) else { return };
        if !peer.outbox.is_empty() {
            let messages = peer.outbox.len();
            tracing::warn!(peer = %address, messages, "giving up on a peer with no live channel");
        }
        self.set_relay(address, &mut peer, None);
        self.timers.set(address, None);
        peer.discard(&mut self.records);
    }

    fn set_relay(&mut self, address: Address, peer: &mut PeerState, relay: Option<Address>) {
        if peer.relay != relay {
            peer.relay.map(|old| self.relayed.remove(&(old, address)));
            self.relayed.extend(relay.map(|new| (new, address)));
            (peer.relay, peer.refusal) = (relay, None);
        }
    }

    fn send_direct(&mut self, address: Address, peer: &mut PeerState, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        for ack in std::mem::take(&mut peer.acks).into_values() {
            connection.push(Item::Ack(ack));
        }
        while connection.has_room()
            && let Some(letter) = peer.outbox.pop(self.clock.now())
        {
            connection.push(Item::Letter(letter));
        }
        if peer.outbox.resends.has_due() {
            connection.block(address);
        }
    }

    fn send_by_mail(&mut self, to: Address, peer: &mut PeerState, id: ConnectionId) {
        let Some(card) = &peer.card else { return };
        let (key, network) = (card.key, card.contact.network(&self.network));
        while let Some(connection) = self.connections.get_mut(id) {
            if !connection.has_room() {
                return connection.block(to);
            }
            let mut parcel = Parcel::default();
            let label = if let Some((number, ack)) = peer.acks.pop_first() {
                parcel.ack = Some(ack);
                self.label(to, number, b"ack", &number.to_be_bytes())
            } else if let Some(letter) = peer.outbox.pop(self.clock.now()) {
                let number = parcel.letter.insert(letter).number;
                self.letter_label(to, number, peer.outbox.paid_channel(number))
            } else {
                return;
            };
            parcel.contact = Some(self.greeting.contact.clone());
            let entropy = self.rng.random();
            match Envelope::seal(label, &parcel, &self.signer, &key, &network, entropy) {
                Ok(envelope) => self.connections.push(id, Item::Deposit(envelope)),
                Err(error) => tracing::error!(%to, %error, "cannot seal a message"),
            }
        }
    }

    /// A channel's vouchers share a slot, so the mediator too keeps only the best.
    pub(super) fn letter_label(&self, to: Address, number: u64, paid: Option<ChannelId>) -> Label {
        match paid {
            Some(channel) => self.label(to, number, b"voucher", &channel.0),
            None => self.label(to, number, b"letter", &number.to_be_bytes()),
        }
    }

    /// The slot is a hash keyed with our secret, so the mediator learns neither the kind of message
    /// nor its channel.
    fn label(&self, to: Address, number: u64, kind: &[u8], name: &[u8]) -> Label {
        let key = keccak(&*self.signer.secret());
        let slot = keccak(&[&key.0[..], b"nitro slot 1", &to.0, kind, name].concat());
        Label { from: self.signer.address(), to, slot, number }
    }

    fn dial(&mut self, address: Address, peer: &mut PeerState) -> Option<Millis> {
        let multiaddrs = peer.multiaddrs();
        if multiaddrs.is_empty() {
            return None;
        }
        if peer.dials.attempt(self.clock.now(), longest_pause(peer), &mut self.rng) {
            self.commands.push(LinkCommand::Dial { peer: address, multiaddrs });
        }
        Some(peer.dials.next())
    }

    fn dial_mediator(&mut self, peer: &mut PeerState, mediator: Mediator) -> Millis {
        if peer.relay_dials.attempt(self.clock.now(), longest_pause(peer), &mut self.rng) {
            let known = self.peers.get(&mediator.address).map(PeerState::multiaddrs);
            let mut multiaddrs = known.unwrap_or_default();
            if !multiaddrs.contains(&mediator.multiaddr) {
                multiaddrs.push(mediator.multiaddr);
            }
            self.commands.push(LinkCommand::Dial { peer: mediator.address, multiaddrs });
        }
        peer.relay_dials.next()
    }

    /// Sends our contact along the hubs to a peer that is out of reach, and asks for its latest.
    fn send_introduction(&mut self, address: Address, peer: &mut PeerState) -> Option<Millis> {
        if peer.paths.is_empty() || (peer.mediator().is_some() && !peer.has_queued()) {
            return None;
        }
        if peer.introductions.attempt(self.clock.now(), longest_pause(peer), &mut self.rng) {
            for (first, rest) in peer.paths.iter().filter_map(|path| path.split_first()) {
                let Some(id) = self.peers.get(first).and_then(PeerState::connection) else {
                    continue;
                };
                let (contact, ahead) = (self.greeting.contact.clone(), [rest, &[address]].concat());
                self.push_introduction(
                    id,
                    Introduction { contact, ahead, behind: Vec::new(), asks: true },
                );
            }
        }
        Some(peer.introductions.next())
    }
}

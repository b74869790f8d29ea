//! Takes what the network reports: connections that open and close, and the frames on them. It
//! updates the peers and the mailbox, and gives the core whatever is for it.

use super::{
    Arrival, Delivery, Ticket, Verdict,
    connection::Item,
    mailbox::{self, Priority},
    peer::{PeerState, VerifiedContact},
    wire::{
        self, Ack, Contact, Envelope, Frame, Greeting, Introduction, Label, Letter, Receipt,
        SignedContact,
    },
};
use crate::{
    link::{ConnectionId, LinkCommand},
    prelude::*,
};

const MAX_CONNECTIONS_PER_PEER: usize = 3;

impl Delivery {
    pub(super) fn announce(&mut self, mut multiaddrs: Vec<String>) {
        multiaddrs.retain(|multiaddr| Contact::allows(multiaddr));
        multiaddrs.truncate(Contact::MAX_MULTIADDRS);
        let (address, sequence) = (self.signer.address(), self.records.number());
        let (mediator, digest_app) = (self.mediator.clone(), Some(self.network.payment_app));
        let contact = Contact { address, sequence, multiaddrs, mediator, digest_app };
        self.greeting.contact = contact.sign(&self.signer, &self.network);
        self.connections.greet_again();
    }

    pub(super) fn connected(&mut self, address: Address, id: ConnectionId) {
        if address == self.signer.address() {
            return self.commands.push(LinkCommand::Close { connection: id });
        }
        self.connections.open(id, address);
        self.mark_relayed(address);
        let connections = &mut self.peer(address).connections;
        connections.push(id);
        if connections.len() > MAX_CONNECTIONS_PER_PEER {
            let oldest = connections[0];
            self.close(oldest, "there are newer ones");
        }
        self.make_room_for_partners();
    }

    pub(super) fn disconnected(&mut self, id: ConnectionId) {
        if let Some(address) = self.connections.remove(id) {
            self.peer(address).connections.retain(|open| *open != id);
            self.mark_relayed(address);
        }
    }

    pub(super) fn close(&mut self, id: ConnectionId, reason: &str) {
        tracing::debug!(connection = id.0, reason, "closing a connection");
        self.disconnected(id);
        self.commands.push(LinkCommand::Close { connection: id });
    }

    /// Marks the peers whose messages go through `mediator` as dirty, after a change in our
    /// connections to it.
    fn mark_relayed(&mut self, mediator: Address) {
        let all = (mediator, Address::ZERO)..=(mediator, Address([u8::MAX; 20]));
        self.dirty.extend(self.relayed.range(all).map(|(_, peer)| *peer));
    }

    pub(super) fn read(&mut self, id: ConnectionId, bytes: &[u8]) -> Vec<Arrival> {
        let Some(connection) = self.connections.get_mut(id) else { return Vec::new() };
        let (from, was_proven) = (connection.peer, connection.is_proven());
        let frame = match Frame::decode(bytes) {
            Ok(frame) => frame,
            Err(error) => {
                tracing::debug!(%from, %error, "ignoring a frame");
                return Vec::new();
            }
        };
        self.dirty.extend(connection.read_ping_pong(&frame));
        let is_newly_proven = connection.is_proven() && !was_proven;
        let wall = self.clock.to_wall(self.clock.now());
        let peer = self.peer(from);
        peer.heard_on = Some(id);
        peer.clock_lead = frame.clock.map(|clock| clock.wrapping_sub(wall)).or(peer.clock_lead);
        if is_newly_proven {
            peer.reset_backoffs();
        }

        if frame.introductions.iter().any(|passing| self.is_of_lost_run(passing)) {
            self.lost_run_witness = Some(from);
        }
        frame.greeting.into_iter().for_each(|greeting| self.take_greeting(from, id, greeting));
        frame
            .introductions
            .into_iter()
            .for_each(|passing| self.take_introduction(from, id, passing));
        if let Some(neighbours) = frame.neighbours.filter(|_| self.greeting.serves_mailbox) {
            self.peer(from).keep_room_for(neighbours);
        }
        for label in frame.collected.iter().filter(|label| label.to == from) {
            self.mailbox.collected(label, &mut self.records);
        }
        for envelope in frame.deposits {
            let label = envelope.label;
            let refusal = self.take_deposit(from, envelope).err();
            self.connections.push(id, Item::Receipt(Receipt { label, refusal }));
        }
        frame.receipts.into_iter().for_each(|receipt| self.note_receipt(from, receipt));

        let mut arrivals = Vec::new();
        arrivals.extend(frame.acks.into_iter().filter_map(|ack| self.take_ack(from, ack)));
        arrivals.extend(frame.letters.iter().filter_map(|letter| self.take_letter(from, letter)));
        arrivals.extend(frame.queries.into_iter().map(|query| Arrival::Query { from, query }));
        arrivals
            .extend(frame.findings.into_iter().map(|finding| Arrival::Finding { from, finding }));
        if self.is_our_mediator(from) {
            frame.mail.iter().for_each(|envelope| self.take_mail(envelope, &mut arrivals));
        }
        if is_newly_proven {
            self.close_older(from, id);
        }
        arrivals
    }

    /// Closes the connections that are older than one that works. After simultaneous dials the two
    /// sides may disagree on which is the newest, so only the side with the lower address does
    /// this, or both connections could be closed.
    fn close_older(&mut self, address: Address, proven: ConnectionId) {
        if self.signer.address() < address {
            let older = self.peer(address).connections.iter().take_while(|id| **id != proven);
            for id in older.copied().collect::<Vec<_>>() {
                self.close(id, "a newer one works");
            }
        }
    }

    fn take_letter(&mut self, from: Address, letter: &Letter) -> Option<Arrival> {
        let ticket = Ticket { from, number: letter.number };
        match letter.message() {
            _ if self.is_answer_held(ticket) => None,
            Ok(message) => Some(Arrival::Message { ticket, message }),
            Err(error) => {
                self.acknowledge(ticket, Verdict::Refused(error.to_string()));
                None
            }
        }
    }

    fn take_ack(&mut self, from: Address, ack: Ack) -> Option<Arrival> {
        let message = self.peers.get_mut(&from)?.outbox.take_ack(ack.number, &mut self.records)?;
        self.dirty.insert(from);
        let verdict = match (ack.refusal, ack.code) {
            (None, _) => Verdict::Taken,
            (Some(_), Some(wire::RefusalCode::UnknownChannel)) => Verdict::UnknownChannel,
            (Some(reason), _) => Verdict::Refused(wire::sanitise(&reason)),
        };
        Some(Arrival::Answer { from, message, verdict })
    }

    fn take_greeting(&mut self, from: Address, id: ConnectionId, greeting: Greeting) {
        let card = self.peers.get(&from).and_then(|peer| peer.card.as_ref());
        let last = card.map(|card| card.signed.clone());
        if !self.take_contact(greeting.contact) {
            return;
        }
        // Send back the contact that this one replaces. If the peer has no record of signing it,
        // the peer learns that its store is an old copy.
        if let Some(contact) = last {
            let (ahead, behind) = Default::default();
            self.push_introduction(id, Introduction { contact, ahead, behind, asks: false });
        }
        if self.is_our_mediator(from) && !greeting.serves_mailbox {
            tracing::warn!(mediator = %from, "our mediator does not run with --serve-mailbox");
        }
    }

    fn is_of_lost_run(&self, Introduction { contact, .. }: &Introduction) -> bool {
        let me = self.signer.address();
        let is_lost =
            |read: Contact| read.address == me && self.records.skipped.contains(&read.sequence);
        contact.read().is_ok_and(is_lost) && contact.key(me, &self.network).is_ok()
    }

    /// Keeps a contact if it is genuine and newer than the one held, and says whether it did.
    fn take_contact(&mut self, signed: SignedContact) -> bool {
        let Ok(Contact { address, sequence, .. }) = signed.read() else { return false };
        let held = self.peers.get(&address).and_then(|peer| peer.card.as_ref());
        let is_stale = held.is_some_and(|held| held.contact.sequence >= sequence);
        if is_stale || address == self.signer.address() {
            return false;
        }
        let now = self.clock.now();
        VerifiedContact::check(signed, &self.network)
            .map(|card| self.peer(address).adopt(card, now))
            .is_ok()
    }

    /// Takes a contact that is for us, or passes it to the next hop. It is safe to drop one, since
    /// its sender repeats it.
    fn take_introduction(&mut self, from: Address, id: ConnectionId, introduction: Introduction) {
        let Introduction { contact, ahead, mut behind, asks } = introduction;
        if ahead.len() + behind.len() > Introduction::MAX_HOPS || contact.read().is_err() {
            return;
        }
        let Some((next, ahead)) = ahead.split_first() else {
            self.take_contact(contact);
            return;
        };
        let Some(next) = self.peers.get(next) else { return };
        let onward = next.connection();
        // The last hub answers with the contact that it holds, since the node at the end may be
        // offline.
        if let Some(card) = next.card.as_ref().filter(|_| asks && ahead.is_empty()) {
            let (contact, ahead) = (card.signed.clone(), behind.iter().rev().copied().collect());
            self.push_introduction(
                id,
                Introduction { contact, ahead, behind: Vec::new(), asks: false },
            );
        }
        if let Some(onward) = onward {
            behind.push(from);
            self.push_introduction(
                onward,
                Introduction { contact, ahead: ahead.to_vec(), behind, asks },
            );
        }
    }

    pub(super) fn push_introduction(&mut self, id: ConnectionId, introduction: Introduction) {
        if let Some(connection) = self.connections.get_mut(id).filter(|open| open.has_room()) {
            connection.push(Item::Introduction(introduction));
        }
    }

    /// As a mediator, takes an envelope from its sender.
    fn take_deposit(&mut self, from: Address, envelope: Envelope) -> Result<(), String> {
        let Label { to, .. } = envelope.label;
        if !self.greeting.serves_mailbox {
            return Err("this node serves no mailbox".into());
        }
        if envelope.label.from != from {
            return Err("only its sender may deposit an envelope".into());
        }
        let client = self.peers.get(&to).filter(|peer| peer.has_mediator(self.signer.address()));
        let client = client.ok_or_else(|| format!("{to} has not registered here"))?;
        let priority = Priority {
            is_for_partner: client.is_partner(),
            is_from_neighbour: client.neighbours.contains(&from),
        };
        self.mailbox.deposit(envelope, priority, self.clock.now(), &mut self.records)?;
        self.dirty.insert(to);
        Ok(())
    }

    /// Takes a mediator's receipt for an envelope. The message stays in our outbox, since the
    /// mediator may lie or lose it.
    fn note_receipt(&mut self, mediator: Address, Receipt { label, refusal }: Receipt) {
        let Label { to, number, .. } = label;
        let Some(peer) = self.peers.get(&to).filter(|peer| peer.relay == Some(mediator)) else {
            return;
        };
        if label != self.letter_label(to, number, peer.outbox.paid_channel(number)) {
            return;
        }
        let now = self.clock.now();
        let peer = self.peer(to);
        if let Some(reason) = refusal.as_deref().map(wire::sanitise) {
            if peer.refusal.is_none() {
                tracing::warn!(peer = %to, %mediator, reason, "a mediator refuses our messages");
            }
            peer.refusal = Some((number, reason));
        } else {
            peer.refusal.take_if(|(refused, _)| *refused <= number);
            peer.outbox.resends.postpone(number, now);
        }
    }

    /// Opens an envelope from our mediator, which keeps a letter until the core has answered it.
    fn take_mail(&mut self, envelope: &Envelope, arrivals: &mut Vec<Arrival>) {
        let label = envelope.label;
        let parcel = envelope.open(&self.signer, &self.network).unwrap_or_else(|error| {
            tracing::debug!(from = %label.from, %error, "discarding mail");
            Default::default()
        });
        if let Some(contact) = parcel.contact {
            self.take_contact(contact);
        }
        arrivals.extend(parcel.ack.and_then(|ack| self.take_ack(label.from, ack)));
        let Some(letter) = parcel.letter else { return self.collect(label) };
        if self.uncollected.len() >= mailbox::MOST_FOR_ONE_RECIPIENT {
            self.uncollected.pop_first();
        }
        self.uncollected.insert(Ticket { from: label.from, number: letter.number }, label);
        arrivals.extend(self.take_letter(label.from, &letter));
    }

    /// Lets our mediator delete an envelope, once this step is committed.
    pub(super) fn collect(&mut self, label: Label) {
        let mediator = self.mediator.as_ref().and_then(|ours| self.peers.get(&ours.address));
        if let Some(id) = mediator.and_then(PeerState::last_heard) {
            self.connections.push(id, Item::Collected(label));
        }
    }

    fn is_our_mediator(&self, address: Address) -> bool {
        self.mediator.as_ref().is_some_and(|ours| ours.address == address)
    }
}

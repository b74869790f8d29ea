//! What is known of one peer: its contact, its connections, and what is queued for it. It writes
//! the peer's own row in the store.

use secp256k1::PublicKey;

use super::{
    idle::Class,
    outbox::Outbox,
    records::{self, ContactRow, OutboxRow, Records, Row},
    schedule::Backoff,
    wire::{Ack, Contact, Letter, Mediator, SignedContact, WireError},
};
use crate::{link::ConnectionId, prelude::*};

const MAX_PATHS: usize = 4;
const MAX_OWED_ACKS: usize = 1024;

/// A contact whose signature has been checked.
pub(super) struct VerifiedContact {
    pub(super) signed: SignedContact,
    pub(super) contact: Contact,
    pub(super) key: PublicKey,
}

impl VerifiedContact {
    pub(super) fn check(signed: SignedContact, network: &Network) -> Result<Self, WireError> {
        let contact = signed.read()?;
        let key = signed.key(contact.address, &contact.network(network))?;
        Ok(Self { signed, contact, key })
    }
}

#[derive(Default)]
pub(super) struct PeerState {
    pub(super) card: Option<VerifiedContact>,
    /// The multiaddrs that the configuration gives it.
    pub(super) configured: Vec<String>,
    /// The multiaddr at which the operator last reached it.
    reached_at: Option<String>,
    /// The paths of hubs to the peer, from its most recent channels.
    pub(super) paths: Vec<Vec<Address>>,
    /// The senders that it has asked us, as its mediator, to keep room for.
    pub(super) neighbours: Vec<Address>,
    wants: usize,
    row: Option<u64>,
    is_unsaved: bool,

    /// Oldest first.
    pub(super) connections: Vec<ConnectionId>,
    pub(super) heard_on: Option<ConnectionId>,
    /// How far the peer's clock was ahead of ours at its last frame, as a wrapping difference.
    pub(super) clock_lead: Option<Millis>,
    pub(super) outbox: Outbox,
    /// Acknowledgements of letters that came through our mediator, and so have no connection to go
    /// back on.
    pub(super) acks: BTreeMap<u64, Ack>,
    /// The peer's mediator, while we have messages to leave there.
    pub(super) relay: Option<Address>,
    /// The last letter that its mediator did not take, and why.
    pub(super) refusal: Option<(u64, String)>,

    pub(super) dials: Backoff,
    pub(super) relay_dials: Backoff,
    pub(super) introductions: Backoff,
}

pub(super) fn restore(
    store: &dyn Store,
    network: &Network,
    records: &mut Records,
) -> Result<BTreeMap<Address, PeerState>, StoreError> {
    let mut peers = BTreeMap::<Address, PeerState>::new();
    records::read_all(store, Table::Contact, |key, row: ContactRow| {
        let peer = peers.entry(row.address).or_default();
        peer.card =
            row.contact.map(|signed| VerifiedContact::check(signed, network)).transpose()?;
        (peer.reached_at, peer.paths, peer.row) = (row.multiaddr, row.paths, Some(key));
        peer.neighbours = row.neighbours;
        Ok::<_, WireError>(())
    })?;
    records::read_all(store, Table::Outbox, |number, OutboxRow { to, body }| {
        let letter = Letter { number, body };
        let message = letter.message()?;
        peers.entry(to).or_default().outbox.insert(letter, &message, records);
        Ok::<_, WireError>(())
    })?;
    Ok(peers)
}

impl PeerState {
    pub(super) fn want(&mut self, via: &[Address]) {
        self.wants += 1;
        self.reset_backoffs();
        if !via.is_empty() && !self.paths.iter().any(|path| path == via) {
            self.paths.insert(0, via.to_vec());
            self.paths.truncate(MAX_PATHS);
            self.is_unsaved = true;
        }
    }

    pub(super) fn release(&mut self) {
        self.wants = self.wants.saturating_sub(1);
    }

    pub(super) fn remember(&mut self, multiaddr: String) {
        self.is_unsaved |= self.reached_at.as_ref() != Some(&multiaddr);
        self.reached_at = Some(multiaddr);
    }

    pub(super) fn keep_room_for(&mut self, neighbours: Vec<Address>) {
        self.is_unsaved |= self.neighbours != neighbours;
        self.neighbours = neighbours;
    }

    /// Takes a contact that is newer than the one held.
    pub(super) fn adopt(&mut self, card: VerifiedContact, now: Millis) {
        self.card = Some(card);
        self.is_unsaved = true;
        self.reset_backoffs();
        // A new contact means that the peer has restarted, so it may have lost acknowledgements
        // that it had yet to send.
        if self.connections.is_empty() {
            self.outbox.resends.restart_backoffs(now);
        }
    }

    /// Lets the next attempts to reach the peer start at once.
    pub(super) fn reset_backoffs(&mut self) {
        self.dials.reset();
        self.relay_dials.reset();
        self.introductions.reset();
    }

    /// An acknowledgement that does not fit is dropped. The peer then repeats its letter.
    pub(super) fn queue_ack(&mut self, ack: Ack) {
        if self.acks.len() < MAX_OWED_ACKS {
            self.acks.insert(ack.number, ack);
        }
    }

    /// The connection that our messages take: the newest.
    pub(super) fn connection(&self) -> Option<ConnectionId> {
        self.connections.last().copied()
    }

    /// The connection that our answers take: the one that the peer is using.
    pub(super) fn last_heard(&self) -> Option<ConnectionId> {
        self.heard_on.filter(|id| self.connections.contains(id)).or(self.connection())
    }

    pub(super) fn mediator(&self) -> Option<&Mediator> {
        self.card.as_ref()?.contact.mediator.as_ref()
    }

    pub(super) fn has_mediator(&self, address: Address) -> bool {
        self.mediator().is_some_and(|mediator| mediator.address == address)
    }

    pub(super) fn multiaddrs(&self) -> Vec<String> {
        let announced = self.card.iter().flat_map(|card| &card.contact.multiaddrs);
        let mut all = Vec::new();
        for multiaddr in self.configured.iter().chain(&self.reached_at).chain(announced) {
            if !all.contains(multiaddr) {
                all.push(multiaddr.clone());
            }
        }
        all
    }

    /// Whether an unfinished channel or the configuration names the peer.
    pub(super) fn is_partner(&self) -> bool {
        self.wants > 0 || !self.configured.is_empty()
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.outbox.is_empty() || !self.acks.is_empty()
    }

    pub(super) fn is_known(&self) -> bool {
        let is_given = !self.configured.is_empty() || self.reached_at.is_some();
        is_given || self.card.is_some() || !self.connections.is_empty()
    }

    pub(super) fn idle_class(&self) -> Option<Class> {
        if self.is_partner() || !self.connections.is_empty() {
            None
        } else if !self.outbox.is_empty() {
            Some(Class::Queued)
        } else if self.row.is_some() {
            Some(Class::Remembered)
        } else {
            Some(Class::Stranger)
        }
    }

    /// Stores what has changed. A stranger is stored only if it has queued messages, was added by
    /// the operator, or is a client of our mailbox.
    pub(super) fn save(&mut self, address: Address, is_client: bool, records: &mut Records) {
        let matters = self.is_partner() || !self.outbox.is_empty() || self.reached_at.is_some();
        if !self.is_unsaved || !(matters || is_client || self.row.is_some()) {
            return;
        }
        let row = ContactRow {
            address,
            contact: self.card.as_ref().map(|card| card.signed.clone()),
            multiaddr: self.reached_at.clone(),
            paths: self.paths.clone(),
            neighbours: self.neighbours.clone(),
        };
        let key = *self.row.get_or_insert_with(|| records.number());
        records.put(key, Row::Contact(row));
        self.is_unsaved = false;
    }

    pub(super) fn discard(self, records: &mut Records) {
        self.row.into_iter().for_each(|key| records.delete(Table::Contact, key));
        self.outbox.discard(records);
    }

    pub(super) fn obstacle(&self) -> Option<String> {
        if !self.connections.is_empty() {
            None
        } else if let Some((_, reason)) = &self.refusal {
            Some(format!("its mediator refuses our messages: {reason}"))
        } else if !self.is_known() {
            Some("its contact is not known".into())
        } else {
            let has_route = self.mediator().is_some() || !self.multiaddrs().is_empty();
            (!has_route).then(|| "it does not listen and has no mediator".into())
        }
    }

    /// None for a stranger who is not connected.
    pub(super) fn view(&self, address: Address) -> Option<Peer> {
        (self.idle_class() != Some(Class::Stranger)).then(|| Peer {
            address,
            connected: !self.connections.is_empty(),
            multiaddrs: self.multiaddrs(),
            mediator: self.mediator().map(|mediator| mediator.address),
            queued: self.outbox.len(),
            mailbox_refusal: self.refusal.as_ref().map(|(_, reason)| reason.clone()),
        })
    }
}

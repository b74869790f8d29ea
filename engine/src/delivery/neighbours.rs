//! Keeps strangers, whose keys cost nothing, from crowding out partners: in our mediator's mailbox,
//! and among our connections.

use super::{Delivery, connection::Item, peer::PeerState, wire::MAX_NEIGHBOURS};
use crate::{link::ConnectionId, prelude::*};

/// Three quarters of what the transport accepts, so that it always has room for one more.
const MAX_STRANGERS_CONNECTIONS: usize = 3072;

/// The list of partners that our mediator was last sent, and on which connection.
#[derive(Default)]
pub(super) struct NeighbourList {
    on: Option<ConnectionId>,
    addresses: BTreeSet<Address>,
    is_outdated: bool,
}

impl NeighbourList {
    /// The list is sent again only when it lacks a partner. Former partners are dropped from it at
    /// that point.
    pub(super) fn note_partner(&mut self, address: Address) {
        self.is_outdated |= !self.addresses.contains(&address);
    }
}

impl Delivery {
    /// Tells our mediator whose messages to keep room for: on each connection, and when that changes.
    pub(super) fn send_neighbour_list(&mut self) {
        let Some(mediator) = self.mediator.as_ref().map(|mediator| mediator.address) else {
            return;
        };
        let Some(id) = self.peers.get(&mediator).and_then(PeerState::connection) else { return };
        let is_new_connection = self.neighbour_list.on != Some(id);
        if !std::mem::take(&mut self.neighbour_list.is_outdated) && !is_new_connection {
            return;
        }
        let partners = self.peers.iter().filter(|(at, peer)| peer.is_partner() && **at != mediator);
        // Those with whom we share a ledger go before the far ends of payment channels.
        let (near, far): (Vec<_>, Vec<_>) = partners.partition(|(_, peer)| peer.paths.is_empty());
        let addresses = near.into_iter().chain(far).map(|(address, _)| *address);
        let addresses: BTreeSet<_> = addresses.take(MAX_NEIGHBOURS).collect();
        if is_new_connection || addresses != self.neighbour_list.addresses {
            self.connections.push(id, Item::Neighbours(addresses.iter().copied().collect()));
            self.neighbour_list = NeighbourList { on: Some(id), addresses, is_outdated: false };
        }
    }

    /// Closes the oldest connection of a peer with no channel, if such peers have too many.
    pub(super) fn make_room_for_partners(&mut self) {
        let all = self.connections.peers();
        if all.len() <= MAX_STRANGERS_CONNECTIONS {
            return;
        }
        let is_partner =
            |address: &Address| self.peers.get(address).is_some_and(PeerState::is_partner);
        let strangers: Vec<_> = all.filter(|(_, address)| !is_partner(address)).collect();
        if strangers.len() > MAX_STRANGERS_CONNECTIONS {
            self.close(strangers[0].0, "there are too many peers without a channel");
        }
    }
}

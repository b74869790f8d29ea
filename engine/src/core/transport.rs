//! Owns whatever carries the node's messages, native or go-nitro's, and hides which it is. It
//! touches only its own records in the store.

use nitro_protocols::{Address, Message, Signer};
use nitro_store::{Batch, Store, StoreError};

use crate::{
    Config, Millis,
    api::{Error, ErrorKind, Peer},
    delivery::{
        Delivery, Ticket, Verdict,
        wire::{Finding, Query},
    },
    go_nitro::Courier,
    link::LinkCommand,
};

pub(crate) enum Transport {
    Native(Box<Delivery>),
    GoNitro(Box<Courier>),
}

macro_rules! either {
    ($transport:expr, $inner:ident => $body:expr) => {
        match $transport {
            Transport::Native($inner) => $body,
            Transport::GoNitro($inner) => $body,
        }
    };
}

impl Transport {
    pub(crate) fn restore(
        config: &Config,
        signer: Signer,
        store: &dyn Store,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        Ok(match config.network.dialect().is_native() {
            true => Self::Native(Delivery::restore(config, signer, store, entropy, now)?.into()),
            false => Self::GoNitro(Courier::restore(config, signer.address(), store)?.into()),
        })
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self, Self::Native(_))
    }

    pub(crate) fn courier(&mut self) -> Option<&mut Courier> {
        if let Self::GoNitro(courier) = self { Some(courier) } else { None }
    }

    pub(crate) fn acknowledge(&mut self, ticket: Ticket, verdict: Verdict) {
        if let Self::Native(delivery) = self {
            delivery.acknowledge(ticket, verdict);
        }
    }

    /// go-nitro's peers take no queries for routes.
    pub(crate) fn ask(&mut self, peer: Address, query: &Query) -> bool {
        if let Self::Native(delivery) = self { delivery.ask(peer, query) } else { false }
    }

    pub(crate) fn answer(&mut self, peer: Address, finding: Finding) {
        if let Self::Native(delivery) = self {
            delivery.answer(peer, finding);
        }
    }

    pub(crate) fn retract(&mut self, is_outdated: fn(&Message) -> bool) {
        if let Self::Native(delivery) = self {
            delivery.retract(is_outdated);
        }
    }

    pub(crate) fn retract_to(&mut self, peer: Address, is_outdated: fn(&Message) -> bool) {
        if let Self::Native(delivery) = self {
            delivery.retract_to(peer, is_outdated);
        }
    }

    pub(crate) fn clock_of(&self, peer: Address, now: Millis) -> Option<Millis> {
        if let Self::Native(delivery) = self { delivery.clock_of(peer, now) } else { None }
    }

    pub(crate) fn unread_snapshots(&self, peer: Address) -> usize {
        if let Self::Native(delivery) = self { delivery.unread_snapshots(peer) } else { 0 }
    }

    pub(crate) fn want(&mut self, peer: Address, via: &[Address]) {
        match self {
            Self::Native(delivery) => delivery.want(peer, via),
            Self::GoNitro(courier) => courier.want(peer),
        }
    }

    pub(crate) fn release(&mut self, peer: Address) {
        either!(self, transport => transport.release(peer));
    }

    pub(crate) fn is_connected(&self, peer: Address) -> bool {
        either!(self, transport => transport.is_connected(peer))
    }

    pub(crate) fn knows(&self, peer: Address) -> bool {
        either!(self, transport => transport.knows(peer))
    }

    pub(crate) fn is_backed_up(&self, peer: Address) -> bool {
        either!(self, transport => transport.is_backed_up(peer))
    }

    pub(crate) fn obstacle(&self, peer: Address) -> Option<String> {
        either!(self, transport => transport.obstacle(peer))
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        either!(self, transport => transport.peers())
    }

    pub(crate) fn flush(
        &mut self,
        now: Millis,
        store: &dyn Store,
        batch: &mut Batch,
    ) -> Result<Vec<LinkCommand>, StoreError> {
        match self {
            Self::Native(delivery) => delivery.flush(now, store, batch),
            Self::GoNitro(courier) => Ok(courier.flush(now, batch)),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        either!(self, transport => transport.deadline())
    }

    pub(crate) fn check_backlog(&self, peer: Address) -> Result<(), Error> {
        if self.is_backed_up(peer) {
            let message = format!("{peer} has left too many messages unacknowledged");
            return Err(Error::new(ErrorKind::Busy, message).with("peer", peer));
        }
        Ok(())
    }
}

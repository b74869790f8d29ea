//! The seam between the core and its dialect. It owns the delivery, native or go-nitro's, and hides
//! which it is. It touches only that delivery's records in the store.

#[cfg(test)]
mod tests;

use nitro_protocols::{Address, Channel, ChannelId, Ledger, Message, Millis, Signer};
use nitro_store::{Batch, Store, StoreError};

use crate::{
    api::{Error, ErrorKind, Peer},
    config::Config,
    delivery::{
        Delivery,
        wire::{Finding, Query},
    },
    go_nitro::{self, translate, wire::Proposal},
    link::LinkCommand,
};

pub(crate) enum Transport {
    Native(Box<Delivery>),
    GoNitro(Box<go_nitro::Delivery>),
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
            false => {
                Self::GoNitro(go_nitro::Delivery::restore(config, signer.address(), store)?.into())
            }
        })
    }

    pub(crate) fn go_nitro(&mut self) -> Option<&mut go_nitro::Delivery> {
        if let Self::GoNitro(delivery) = self { Some(delivery) } else { None }
    }

    /// For what only the native dialect has: acknowledgements, retractions and clocks.
    pub(crate) fn native(&mut self) -> Option<&mut Delivery> {
        if let Self::Native(delivery) = self { Some(delivery) } else { None }
    }

    /// Queues a message. The last two arguments are for its translation into go-nitro's dialect.
    pub(crate) fn send(
        &mut self,
        to: Address,
        message: Message,
        answered: Option<&Proposal>,
        look_up: impl Fn(ChannelId) -> Result<Option<Channel>, StoreError>,
    ) -> Result<(), StoreError> {
        match self {
            Self::Native(delivery) => delivery.send(to, message),
            Self::GoNitro(delivery) => {
                let item = translate::to_item((delivery.me, to), message, answered, look_up)?;
                item.into_iter().for_each(|item| delivery.send(to, item));
            }
        }
        Ok(())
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

    pub(crate) fn unread_snapshots(&self, peer: Address) -> usize {
        if let Self::Native(delivery) = self { delivery.unread_snapshots(peer) } else { 0 }
    }

    pub(crate) fn want(&mut self, peer: Address, via: &[Address]) {
        match self {
            Self::Native(delivery) => delivery.want(peer, via),
            Self::GoNitro(delivery) => delivery.want(peer),
        }
    }

    pub(crate) fn release(&mut self, peer: Address) {
        either!(self, transport => transport.release(peer));
    }

    pub(crate) fn is_connected(&self, peer: Address) -> bool {
        either!(self, transport => transport.is_connected(peer))
    }

    pub(crate) fn check_known(&self, peer: Address) -> Result<(), Error> {
        if either!(self, transport => transport.knows(peer)) {
            return Ok(());
        }
        let message = format!("no multiaddr is known for {peer}: connect to it first");
        Err(Error::new(ErrorKind::UnknownPeer, message).with("peer", peer))
    }

    /// go-nitro's messages do not say which ledger funds a hop, so a peer may have only one.
    pub(crate) fn check_only_ledger(&self, existing: Option<&Ledger>) -> Result<(), Error> {
        let (Self::GoNitro(_), Some(id)) = (self, existing.map(Ledger::id)) else { return Ok(()) };
        let message =
            format!("go-nitro's dialect allows one ledger with a peer, and {id} has not ended");
        Err(Error::new(ErrorKind::WrongStatus, message).with("channelId", id))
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
            Self::GoNitro(delivery) => Ok(delivery.flush(now, batch)),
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

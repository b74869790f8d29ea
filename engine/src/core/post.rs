//! Whatever carries the node's messages, by its dialect.

use nitro_protocols::{Address, Message, Signer};
use nitro_store::{Batch, Store, StoreError};

use super::Core;
use crate::{
    Config, Millis,
    api::Peer,
    delivery::{
        Delivery, Ticket, Verdict,
        wire::{Finding, Query},
    },
    go_nitro::Courier,
    link::{LinkCommand, LinkEvent},
};

pub(super) enum Post {
    Native(Box<Delivery>),
    GoNitro(Box<Courier>),
}

macro_rules! either {
    ($post:expr, $inner:ident => $body:expr) => {
        match $post {
            Post::Native($inner) => $body,
            Post::GoNitro($inner) => $body,
        }
    };
}

impl Post {
    pub(super) fn restore(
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

    pub(super) fn acknowledge(&mut self, ticket: Ticket, verdict: Verdict) {
        if let Self::Native(delivery) = self {
            delivery.acknowledge(ticket, verdict);
        }
    }

    /// go-nitro's peers take no queries for routes.
    pub(super) fn ask(&mut self, peer: Address, query: &Query) -> bool {
        if let Self::Native(delivery) = self { delivery.ask(peer, query) } else { false }
    }

    pub(super) fn answer(&mut self, peer: Address, finding: Finding) {
        if let Self::Native(delivery) = self {
            delivery.answer(peer, finding);
        }
    }

    pub(super) fn retract(&mut self, is_outdated: fn(&Message) -> bool) {
        if let Self::Native(delivery) = self {
            delivery.retract(is_outdated);
        }
    }

    pub(super) fn retract_to(&mut self, peer: Address, is_outdated: fn(&Message) -> bool) {
        if let Self::Native(delivery) = self {
            delivery.retract_to(peer, is_outdated);
        }
    }

    pub(super) fn clock_of(&self, peer: Address, now: Millis) -> Option<Millis> {
        if let Self::Native(delivery) = self { delivery.clock_of(peer, now) } else { None }
    }

    pub(super) fn unread_exhibits(&self, peer: Address) -> usize {
        if let Self::Native(delivery) = self { delivery.unread_exhibits(peer) } else { 0 }
    }

    pub(super) fn want(&mut self, peer: Address, via: &[Address]) {
        match self {
            Self::Native(delivery) => delivery.want(peer, via),
            Self::GoNitro(courier) => courier.want(peer),
        }
    }

    pub(super) fn release(&mut self, peer: Address) {
        either!(self, post => post.release(peer));
    }

    pub(super) fn is_connected(&self, peer: Address) -> bool {
        either!(self, post => post.is_connected(peer))
    }

    pub(super) fn knows(&self, peer: Address) -> bool {
        either!(self, post => post.knows(peer))
    }

    pub(super) fn is_backed_up(&self, peer: Address) -> bool {
        either!(self, post => post.is_backed_up(peer))
    }

    pub(super) fn obstacle(&self, peer: Address) -> Option<String> {
        either!(self, post => post.obstacle(peer))
    }

    pub(super) fn peers(&self) -> Vec<Peer> {
        either!(self, post => post.peers())
    }

    pub(super) fn flush(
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

    pub(super) fn deadline(&self) -> Option<Millis> {
        either!(self, post => post.deadline())
    }
}

impl Core {
    pub(super) fn link_event(&mut self, event: LinkEvent) -> Result<(), StoreError> {
        if let LinkEvent::Connected { peer, .. } = event {
            self.meet(peer);
        }
        match &mut self.delivery {
            Post::Native(delivery) => {
                let has_left = matches!(event, LinkEvent::Disconnected { .. });
                let arrivals = delivery.handle(self.ctx.now, event);
                if let Some(witness) = delivery.witness.take() {
                    self.note_lost_run(witness);
                }
                if has_left {
                    self.withdraw_surveys();
                }
                arrivals.into_iter().try_for_each(|arrival| self.arrive(arrival))
            }
            Post::GoNitro(courier) => match courier.handle(event) {
                Some(news) => self.hear(news),
                None => Ok(()),
            },
        }
    }

    /// Hands over what the channels have left to send.
    pub(super) fn dispatch(&mut self) -> Result<(), StoreError> {
        let Post::Native(delivery) = &mut self.delivery else { return self.translate(None) };
        self.ctx.outbox.drain(..).for_each(|(to, message)| delivery.send(to, message));
        Ok(())
    }
}

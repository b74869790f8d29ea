//! Gets every message to its recipient: numbering, acknowledgements, resending, contacts and
//! the mailbox. Like the rest of the core, it has no socket or clock.

use nitro_protocols::{Address, Message, Signer};
use nitro_store::{Batch, Store, StoreError};

use crate::{
    Config, Millis,
    api::Peer,
    link::{LinkCommand, LinkEvent},
};

/// Names one received message, so that it can be answered later. A repeat has the same ticket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    /// The authenticated sender.
    pub(crate) from: Address,
    pub(crate) number: u64,
}

/// A recipient's acknowledgement. Either kind deletes the message from the sender's outbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Verdict {
    Taken,
    Refused(String),
}

#[derive(Debug)]
pub(crate) enum Arrival {
    /// It may be early, late or repeated. It is sent again until it is acknowledged.
    Message { ticket: Ticket, message: Message },
    /// `from` has committed its verdict on a message of ours.
    Answer { from: Address, message: Message, verdict: Verdict },
}

pub(crate) struct Delivery;

#[allow(unused_variables)]
impl Delivery {
    pub(crate) fn restore(
        config: &Config,
        signer: Signer,
        store: &dyn Store,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        Ok(Self)
    }

    pub(crate) fn handle(&mut self, now: Millis, event: LinkEvent) -> Vec<Arrival> {
        Vec::new()
    }

    /// Queues a message until `to` acknowledges it. A voucher replaces its channel's last one.
    pub(crate) fn send(&mut self, to: Address, message: Message) {}

    /// The verdict leaves with the next flush, after the commit that holds the message's effects.
    pub(crate) fn acknowledge(&mut self, ticket: Ticket, verdict: Verdict) {}

    /// Keeps `peer` within reach until the matching [`Delivery::release`]. `via` is the path of
    /// hubs to it, nearest first, and is empty for a neighbour. Calls are counted, and repeated
    /// after a restart.
    pub(crate) fn want(&mut self, peer: Address, via: &[Address]) {}

    pub(crate) fn release(&mut self, peer: Address) {}

    /// Whether `peer` is connected, configured or remembered.
    pub(crate) fn knows(&self, peer: Address) -> bool {
        false
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        Vec::new()
    }

    /// Ends a step: adds its writes to `batch`, which already holds the core's, and returns what
    /// to do once that is durable. An empty batch is not committed.
    pub(crate) fn flush(
        &mut self,
        now: Millis,
        store: &dyn Store,
        batch: &mut Batch,
    ) -> Result<Vec<LinkCommand>, StoreError> {
        Ok(Vec::new())
    }

    /// When `flush` next has something to do unprompted.
    pub(crate) fn deadline(&self) -> Option<Millis> {
        None
    }
}

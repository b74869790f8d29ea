//! go-nitro's dialect: its wire format, its translation to and from the channels' messages, and its
//! delivery. It owns the queues and early messages in `Table::GoNitro`, and changes no channel.
//! The core reaches it through `Transport`, and asks [`Feature`] what the dialect cannot do.
//!
//! Between [`Delivery`] and the network, a frame is one line of JSON. An empty frame acknowledges
//! the oldest unacknowledged line of its connection. On the wire it is the orderly close of that
//! line's stream: go-nitro closes once it has read a line, and we close once we have committed it.

mod delivery;
mod peer;
mod records;
pub(crate) mod translate;
pub mod wire;

pub(crate) use delivery::{Delivery, Received};

use crate::{config::Config, prelude::*};

/// What the native dialect has and go-nitro's lacks.
#[derive(Clone, Copy)]
pub(crate) enum Feature {
    Fees,
    References,
    Routing,
    Terms,
    Resync,
    DatedIds,
    ForcedPaymentClose,
}

impl Feature {
    pub(crate) fn is_available(self, config: &Config) -> bool {
        config.network.dialect().is_native()
    }

    /// Refuses a call that needs this feature, if the node speaks go-nitro's dialect.
    pub(crate) fn require(self, config: &Config) -> Result<(), Error> {
        Err(Error::invalid(match self {
            _ if self.is_available(config) => return Ok(()),
            Self::Fees => "go-nitro's dialect has no fees",
            Self::References => "go-nitro's dialect cannot carry a reference",
            Self::Terms => "peers in go-nitro's dialect publish no terms",
            Self::ForcedPaymentClose => {
                "in go-nitro's dialect a payment channel cannot be settled on chain: close it \
                 without force"
            }
            Self::Routing | Self::Resync | Self::DatedIds => "go-nitro's dialect cannot do that",
        }))
    }
}

//! The events that subscribers get, and the topics that they may follow.

use std::sync::OnceLock;

use nitro_protocols::ChannelId;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{LedgerChannel, Objective, Payment, PaymentChannel, Sale, Subscribe};

/// A notification. In JSON it is `{seq, type, data}`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The event's number. It only rises, even across restarts.
    pub seq: u64,
    #[serde(flatten)]
    pub data: EventData,
    #[serde(skip)]
    json: OnceLock<Box<RawValue>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "camelCase")]
#[non_exhaustive]
pub enum EventData {
    PaymentChannel(PaymentChannel),
    LedgerChannel(LedgerChannel),
    Objective(Objective),
    /// A payment came with a reference.
    Payment(Payment),
    /// A sale has its final cost, or has changed since.
    Sale(Sale),
    /// The node is stopping. It is a subscription's last event.
    Shutdown {
        reason: String,
    },
}

/// What a subscriber follows, unless it follows everything.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Channel(ChannelId),
    Reference(String),
    Sales,
}

impl Subscribe {
    pub(crate) fn topic(&self) -> Option<Topic> {
        let sales = (self.sales == Some(true)).then_some(Topic::Sales);
        let reference = self.reference.clone().map(Topic::Reference);
        self.channel_id.map(Topic::Channel).or(reference).or(sales)
    }
}

impl Event {
    pub(crate) fn new(seq: u64, data: EventData) -> Self {
        Self { seq, data, json: OnceLock::new() }
    }

    /// The channel whose subscribers get this event. A `Payment` or a `Sale` has none, because it
    /// may arrive after its channel's final event.
    pub fn channel_id(&self) -> Option<ChannelId> {
        match &self.data {
            EventData::PaymentChannel(channel) => Some(channel.channel_id),
            EventData::LedgerChannel(channel) => Some(channel.channel_id),
            EventData::Objective(objective) => Some(objective.channel_id),
            EventData::Payment(_) | EventData::Sale(_) | EventData::Shutdown { .. } => None,
        }
    }

    pub(crate) fn topic(&self) -> Option<Topic> {
        match &self.data {
            EventData::Payment(payment) => Some(Topic::Reference(payment.reference.clone())),
            EventData::Sale(_) => Some(Topic::Sales),
            _ => self.channel_id().map(Topic::Channel),
        }
    }

    /// The event as JSON, written once however many subscribers read it.
    #[doc(hidden)]
    pub fn json(&self) -> &RawValue {
        self.json.get_or_init(|| serde_json::value::to_raw_value(self).unwrap_or_default())
    }
}

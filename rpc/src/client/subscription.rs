//! The client's end of a subscription. It owns the last `seq` seen, so that it can say where to resume.

use std::{fmt, sync::Arc};

use jsonrpsee::{
    core::client::{self, SubscriptionCloseReason},
    ws_client::WsClient,
};
use nitro_engine::api::{CallError, ErrorKind, Event, EventData};
use serde_json::value::RawValue;

use super::{Error, UNREAD_EVENTS, error::ENDED};
use crate::wire::Dropped;

type Events = client::Subscription<Box<RawValue>>;

/// A stream of events. It always ends, with a `shutdown` event or with an error.
///
/// It keeps its connection open, and dropping it unsubscribes.
pub struct Subscription {
    _socket: Arc<WsClient>,
    /// None after the end.
    events: Option<Events>,
    seq: Option<u64>,
}

impl Subscription {
    pub(super) fn new(socket: Arc<WsClient>, events: Events, after: Option<u64>) -> Self {
        Self { _socket: socket, events: Some(events), seq: after }
    }

    /// The next event, or none after the end. Dropping this future loses nothing.
    ///
    /// A subscriber that falls too far behind gets [`ErrorKind::SubscriberLagged`], whose `after`
    /// is where to resume.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        let events = self.events.as_mut()?;
        let next = events.next().await;
        // After dropping an event for lack of room, jsonrpsee goes on queueing later ones. So after
        // an overflow any event may follow a gap, except the subscription's very first.
        let overflowed = matches!(events.close_reason(), Some(SubscriptionCloseReason::Lagged));
        let next = match (next, self.seq) {
            (_, Some(seq)) if overflowed => Err(lagged(seq)),
            (Some(Ok(json)), _) => read(json.get()),
            (Some(Err(error)), _) => Err(Error::unreadable(&error)),
            (None, _) => Err(Error::Connection(ENDED.into())),
        };
        match &next {
            Ok(Event { data: EventData::Shutdown { .. }, .. }) | Err(_) => self.events = None,
            Ok(event) => self.seq = Some(event.seq),
        }
        Some(next)
    }
}

fn lagged(seq: u64) -> Error {
    let message = format!("{UNREAD_EVENTS} events went unread; resume after {seq}");
    CallError::new(ErrorKind::SubscriberLagged, message).with("after", seq).into()
}

fn read(json: &str) -> Result<Event, Error> {
    serde_json::from_str(json).map_err(|error| match serde_json::from_str::<Dropped>(json) {
        Ok(dropped) => Error::of_object(&dropped.data),
        Err(_) => Error::unreadable(&error),
    })
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("seq", &self.seq).finish_non_exhaustive()
    }
}

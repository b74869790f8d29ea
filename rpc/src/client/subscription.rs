//! The client's end of a subscription. It owns the last `seq` seen, so that it can say where to resume.

use std::fmt;

use nitro_engine::api::{CallError, ErrorKind, Event, EventData};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{
    Error,
    connection::{Connection, UNREAD_EVENTS},
};
use crate::wire::Dropped;

type Events = mpsc::Receiver<Box<RawValue>>;

/// A stream of events. It always ends, with a `shutdown` event or with an error.
///
/// It keeps its connection open, and dropping it unsubscribes.
pub struct Subscription {
    connection: Connection,
    id: Box<RawValue>,
    /// None after the end.
    events: Option<Events>,
    seq: Option<u64>,
}

impl Subscription {
    pub(super) fn new(
        connection: Connection,
        id: Box<RawValue>,
        events: Events,
        after: Option<u64>,
    ) -> Self {
        Self { connection, id, events: Some(events), seq: after }
    }

    /// The next event, or none after the end. Dropping this future loses nothing.
    ///
    /// A subscriber that falls too far behind gets [`ErrorKind::SubscriberLagged`], whose `after`
    /// is where to resume.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        let next = match self.events.as_mut()?.recv().await {
            Some(json) => read(json.get()),
            None => {
                Err(self.connection.end().unwrap_or_else(|| lagged(self.seq.unwrap_or_default())))
            }
        };
        match &next {
            Ok(Event { data: EventData::Shutdown { .. }, .. }) | Err(_) => self.end(),
            Ok(event) => self.seq = Some(event.seq),
        }
        Some(next)
    }

    fn end(&mut self) {
        self.events = None;
        self.connection.unsubscribe(&self.id);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.end();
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

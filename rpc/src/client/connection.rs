//! One websocket's task, and the calls and subscriptions that wait on it.
//!
//! jsonrpsee makes the connection. Its own client is not used, because it wakes a timer thread for
//! every call, and that costs more than the node spends on a payment.

#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jsonrpsee::{
    core::client::{ReceivedMessage, TransportReceiverT, TransportSenderT},
    types::ErrorObject,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};

use super::{Error, error::ENDED};
use crate::wire::{SUBSCRIBE, UNSUBSCRIBE};

pub(super) const UNREAD_EVENTS: usize = 16_384;
/// A call may wait for as long as its objective does, so only pings notice a dead node.
const PING_EVERY: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

type Json = Box<RawValue>;

/// The websocket closes when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Connection {
    unsent: mpsc::UnboundedSender<String>,
    state: Arc<State>,
}

/// Once the connection has ended, it holds the cause.
struct State(Mutex<Result<Waiting, Error>>);

#[derive(Default)]
struct Waiting {
    last_id: u64,
    calls: HashMap<u64, Call>,
    /// By the JSON of the subscription's id.
    subscriptions: HashMap<String, mpsc::Sender<Json>>,
}

struct Call {
    answer: oneshot::Sender<Result<Json, Error>>,
    /// For a call that subscribes. An event can follow the answer before the caller has seen that.
    events: Option<mpsc::Sender<Json>>,
}

#[derive(Serialize)]
struct Request<'a, P> {
    jsonrpc: &'a str,
    id: u64,
    method: &'a str,
    params: P,
}

/// An answer, or a subscription's notification.
#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    result: Option<Json>,
    #[serde(borrow)]
    error: Option<ErrorObject<'a>>,
    #[serde(borrow)]
    params: Option<Notification<'a>>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(borrow)]
    subscription: &'a RawValue,
    result: Json,
}

impl Connection {
    pub(super) fn start(
        sender: impl TransportSenderT + Send,
        receiver: impl TransportReceiverT + Send,
    ) -> Self {
        let (unsent, queued) = mpsc::unbounded_channel();
        let state = Arc::new(State(Mutex::new(Ok(Waiting::default()))));
        let reader = Reader { unsent: unsent.downgrade(), state: state.clone() };
        tokio::spawn(async move {
            let cause = tokio::select! {
                biased;
                cause = reader.read(receiver) => cause,
                cause = write(sender, queued) => cause,
            };
            reader.state.end(Error::Connection(format!("{ENDED}: {cause}")));
        });
        Self { unsent, state }
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, Error> {
        let result = self.ask(method, params, None).await?;
        serde_json::from_str(result.get()).map_err(|error| Error::unreadable(&error))
    }

    /// The subscription's id and its events. They end with the connection, or once too many are unread.
    pub(super) async fn subscribe(
        &self,
        params: impl Serialize,
    ) -> Result<(Json, mpsc::Receiver<Json>), Error> {
        let (sender, events) = mpsc::channel(UNREAD_EVENTS);
        Ok((self.ask(SUBSCRIBE, [params], Some(sender)).await?, events))
    }

    pub(super) fn unsubscribe(&self, id: &RawValue) {
        let removed = self.state.with(|waiting| waiting.subscriptions.remove(id.get()));
        if let Ok(Some(_)) = removed {
            // No call has the id 0, so the answer is ignored.
            self.send(0, UNSUBSCRIBE, [id]).ok();
        }
    }

    /// Why the connection has ended, if it has.
    pub(super) fn end(&self) -> Option<Error> {
        self.state.with(|_| ()).err()
    }

    pub(super) async fn closed(&self) {
        self.unsent.closed().await;
    }

    async fn ask(
        &self,
        method: &str,
        params: impl Serialize,
        events: Option<mpsc::Sender<Json>>,
    ) -> Result<Json, Error> {
        let (answer, answered) = oneshot::channel();
        let id = self.state.with(|waiting| {
            waiting.last_id += 1;
            waiting.calls.insert(waiting.last_id, Call { answer, events });
            waiting.last_id
        })?;
        self.send(id, method, params)?;
        answered.await.map_err(|_| self.end().unwrap_or_else(ended))?
    }

    fn send(&self, id: u64, method: &str, params: impl Serialize) -> Result<(), Error> {
        let text = serde_json::to_string(&Request { jsonrpc: "2.0", id, method, params });
        let text =
            text.map_err(|error| Error::Unexpected(format!("cannot write the call: {error}")))?;
        self.unsent.send(text).map_err(|_| ended())
    }
}

fn ended() -> Error {
    Error::Connection(ENDED.into())
}

impl State {
    fn lock(&self) -> MutexGuard<'_, Result<Waiting, Error>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, change: impl FnOnce(&mut Waiting) -> T) -> Result<T, Error> {
        self.lock().as_mut().map(change).map_err(|cause| cause.clone())
    }

    /// Fails the calls and ends the subscriptions. The first cause stays.
    fn end(&self, cause: Error) {
        let mut state = self.lock();
        if state.is_ok() {
            *state = Err(cause);
        }
    }
}

struct Reader {
    /// Weak, so that the task does not keep its own connection open.
    unsent: mpsc::WeakUnboundedSender<String>,
    state: Arc<State>,
}

/// A runtime that shuts down drops the task, and callers on another runtime must not wait for ever.
impl Drop for Reader {
    fn drop(&mut self) {
        self.state.end(ended());
    }
}

impl Reader {
    /// Gives the reason why the connection has ended.
    async fn read(&self, mut receiver: impl TransportReceiverT) -> String {
        loop {
            let bytes = match timeout(LONGEST_SILENCE, receiver.receive()).await {
                Ok(Ok(ReceivedMessage::Text(text))) => text.into_bytes(),
                Ok(Ok(ReceivedMessage::Bytes(bytes))) => bytes,
                Ok(Ok(ReceivedMessage::Pong)) => continue,
                Ok(Err(error)) => return error.to_string(),
                Err(_) => return "it does not answer".into(),
            };
            match serde_json::from_slice(&bytes) {
                Ok(Message { params: Some(event), .. }) => self.take_event(event),
                Ok(Message { id: Some(id), error: Some(error), .. }) => {
                    self.take_answer(id, Err(Error::of_object(&error)));
                }
                Ok(Message { id: Some(id), result, .. }) => {
                    self.take_answer(id, Ok(result.unwrap_or_default()));
                }
                // The node has refused a request without reading its id, so that call would never end.
                Ok(Message { error: Some(error), .. }) => return error.message().into(),
                Ok(_) => {}
                Err(error) => return Error::unreadable(&error).to_string(),
            }
        }
    }

    fn take_answer(&self, id: u64, result: Result<Json, Error>) {
        let Ok(Some(call)) = self.state.with(|waiting| waiting.calls.remove(&id)) else { return };
        let subscription = call.events.zip(result.as_ref().ok()).map(|(events, id)| {
            self.state.with(|it| it.subscriptions.insert(id.get().into(), events)).ok();
            id.clone()
        });
        if let (Err(_caller_has_gone), Some(id)) = (call.answer.send(result), subscription) {
            self.unsubscribe(&id);
        }
    }

    /// An event that cannot be queued ends its subscription, so that none follows a gap.
    fn take_event(&self, Notification { subscription, result }: Notification<'_>) {
        let queue =
            |it: &mut Waiting| Some(it.subscriptions.get(subscription.get())?.try_send(result));
        if let Ok(Some(Err(_))) = self.state.with(queue) {
            self.unsubscribe(subscription);
        }
    }

    fn unsubscribe(&self, id: &RawValue) {
        if let Some(unsent) = self.unsent.upgrade() {
            Connection { unsent, state: self.state.clone() }.unsubscribe(id);
        }
    }
}

/// Gives the reason why the connection has ended.
async fn write(
    mut sender: impl TransportSenderT,
    mut unsent: mpsc::UnboundedReceiver<String>,
) -> String {
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let sent = tokio::select! {
            _ = pings.tick() => sender.send_ping().await,
            text = unsent.recv() => match text {
                Some(first) => send_all(&mut sender, first, &mut unsent).await,
                None => break,
            },
        };
        if let Err(error) = sent {
            return error.to_string();
        }
    }
    sender.close().await.ok();
    "it was closed".into()
}

/// It first lets the other ready tasks run, so that their calls share a packet with `first`.
async fn send_all<S: TransportSenderT>(
    sender: &mut S,
    first: String,
    unsent: &mut mpsc::UnboundedReceiver<String>,
) -> Result<(), S::Error> {
    yield_now().await;
    sender.send(first).await?;
    while let Ok(text) = unsent.try_recv() {
        sender.send(text).await?;
    }
    Ok(())
}

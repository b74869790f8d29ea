//! The queues between the chain client and the engine.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
    task::{Poll, ready},
};

use nitro_engine::{
    LaneSender, Stopped,
    api::Entry,
    chain::{ChainCommand, ChainEvent, ChainInput, Ledgers, LiveChannel},
};
use nitro_protocols::{Address, ChannelId};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

use super::{Error, provider::Fault};

/// Why a round ended early.
#[derive(Debug, thiserror::Error)]
pub(super) enum Interrupt {
    #[error(transparent)]
    Provider(#[from] Fault),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// The stored journal: a JSON object, with a part for each of its writers.
#[derive(Default)]
pub(super) struct Parts(Map<String, Value>);

impl Parts {
    pub(super) fn read(stored: &[u8]) -> Result<Self, Error> {
        let parts = serde_json::from_slice(if stored.is_empty() { b"{}" } else { stored });
        parts.map(Self).map_err(|error| Error::Journal(error.to_string()))
    }

    pub(super) fn check<T: DeserializeOwned>(&self, name: &str) -> Result<(), Error> {
        let read = self.0.get(name).map(T::deserialize).transpose();
        read.map(drop).map_err(|error| Error::Journal(format!("{name}: {error}")))
    }
}

pub(super) struct Engine {
    inputs: LaneSender<ChainInput>,
    journal: tokio::sync::Mutex<Map<String, Value>>,
}

impl Engine {
    /// The journal has passed [`check_journal`](super::check_journal).
    pub(super) fn new(inputs: LaneSender<ChainInput>, journal: &[u8]) -> Self {
        Self { inputs, journal: Parts::read(journal).unwrap_or_default().0.into() }
    }

    /// A part that was never written is the default.
    pub(super) fn load<T: DeserializeOwned + Default>(&mut self, part: &str) -> T {
        let stored = self.journal.get_mut().get(part);
        stored.and_then(|stored| T::deserialize(stored).ok()).unwrap_or_default()
    }

    pub(super) async fn tell(&self, event: ChainEvent) -> Result<(), Stopped> {
        self.inputs.send(ChainInput::Event(event)).await
    }

    /// The answer comes after the commands that all earlier events cause.
    pub(super) async fn ours(
        &self,
        channels: Vec<ChannelId>,
    ) -> Result<Vec<(ChannelId, Address)>, Stopped> {
        self.ask(|reply| ChainInput::Interest { channels, reply }).await
    }

    pub(super) async fn live(&self) -> Result<Vec<LiveChannel>, Stopped> {
        self.ask(|reply| ChainInput::Live { reply }).await
    }

    pub(super) async fn kept(&self) -> Result<Vec<ChannelId>, Stopped> {
        self.ask(|reply| ChainInput::Kept { reply }).await
    }

    pub(super) async fn ledgers(&self) -> Result<Ledgers, Stopped> {
        self.ask(|reply| ChainInput::Ledgers { reply }).await
    }

    /// Returns once the part is on disk.
    pub(super) async fn save(&self, part: &str, value: &impl Serialize) -> Result<(), Stopped> {
        self.save_all(vec![(part, serde_json::to_value(value).unwrap_or_default())], Vec::new())
            .await
    }

    /// Writes all of them or none, with the entries for the books.
    pub(super) async fn save_all(
        &self,
        changed: Vec<(&str, Value)>,
        spent: Vec<Entry>,
    ) -> Result<(), Stopped> {
        let mut parts = self.journal.lock().await;
        parts.extend(changed.into_iter().map(|(part, value)| (part.into(), value)));
        let journal = serde_json::to_vec(&*parts).unwrap_or_default().into();
        self.ask(|reply| ChainInput::SaveJournal { journal, spent, reply }).await
    }

    async fn ask<T>(
        &self,
        input: impl FnOnce(oneshot::Sender<T>) -> ChainInput,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.inputs.send(input(reply)).await?;
        answer.await.map_err(|_| Stopped)
    }
}

/// The engine's commands. Their end is awaited beside the loop that takes them, in the same task.
pub(super) struct Commands(Mutex<Queue>);

struct Queue {
    /// Received while waiting for the end, and not yet taken.
    early: VecDeque<ChainCommand>,
    receiver: mpsc::UnboundedReceiver<ChainCommand>,
}

impl Commands {
    pub(super) fn new(receiver: mpsc::UnboundedReceiver<ChainCommand>) -> Self {
        Self(Queue { early: VecDeque::new(), receiver }.into())
    }

    fn with<T>(&self, act: impl FnOnce(&mut Queue) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn queued(&self) -> Option<ChainCommand> {
        self.with(|queue| queue.early.pop_front().or_else(|| queue.receiver.try_recv().ok()))
    }

    pub(super) async fn next(&self) -> Result<ChainCommand, Stopped> {
        let next = std::future::poll_fn(|cx| {
            self.with(|queue| match queue.early.pop_front() {
                Some(command) => Poll::Ready(Some(command)),
                None => queue.receiver.poll_recv(cx),
            })
        });
        next.await.ok_or(Stopped)
    }

    /// Returns when the engine has stopped.
    pub(super) async fn closed(&self) {
        let closed = std::future::poll_fn(|cx| {
            self.with(|queue| {
                while let Some(command) = ready!(queue.receiver.poll_recv(cx)) {
                    queue.early.push_back(command);
                    cx.waker().wake_by_ref();
                }
                Poll::Ready(())
            })
        });
        closed.await;
    }
}

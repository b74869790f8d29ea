//! The client's two ways to the engine.

use std::sync::{Mutex, PoisonError};

use nitro_engine::{
    LaneSender, Stopped,
    chain::{ChainCommand, ChainEvent, ChainInput},
};
use nitro_protocols::{Address, ChannelId};
use tokio::sync::{mpsc, oneshot};

use super::provider::Fault;

/// Why a round ended early.
#[derive(Debug, thiserror::Error)]
pub(super) enum Interrupt {
    #[error(transparent)]
    Provider(#[from] Fault),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

pub(super) struct Engine(pub LaneSender<ChainInput>);

impl Engine {
    pub(super) async fn tell(&self, event: ChainEvent) -> Result<(), Stopped> {
        self.0.send(ChainInput::Event(event)).await
    }

    /// The answer comes after the commands that all earlier events cause.
    pub(super) async fn ours(
        &self,
        channels: Vec<ChannelId>,
    ) -> Result<Vec<(ChannelId, Address)>, Stopped> {
        self.ask(|reply| ChainInput::Interest { channels, reply }).await
    }

    pub(super) async fn save(&self, journal: Vec<u8>) -> Result<(), Stopped> {
        self.ask(|reply| ChainInput::SaveJournal { journal: journal.into(), reply }).await
    }

    async fn ask<T>(
        &self,
        input: impl FnOnce(oneshot::Sender<T>) -> ChainInput,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.0.send(input(reply)).await?;
        answer.await.map_err(|_| Stopped)
    }
}

/// The engine's commands, shared with the watchdog, which only asks whether they have ended.
pub(super) struct Commands(Mutex<mpsc::UnboundedReceiver<ChainCommand>>);

impl Commands {
    pub(super) fn new(commands: mpsc::UnboundedReceiver<ChainCommand>) -> Self {
        Self(Mutex::new(commands))
    }

    fn with<T>(&self, act: impl FnOnce(&mut mpsc::UnboundedReceiver<ChainCommand>) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.with(|commands| commands.is_closed())
    }

    pub(super) fn queued(&self) -> Option<ChainCommand> {
        self.with(|commands| commands.try_recv().ok())
    }

    pub(super) async fn next(&self) -> Result<ChainCommand, Stopped> {
        let next = std::future::poll_fn(|cx| self.with(|commands| commands.poll_recv(cx)));
        next.await.ok_or(Stopped)
    }
}

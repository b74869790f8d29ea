//! A bounded queue from async tasks to the engine's thread.

use tokio::sync::Semaphore;

use crate::prelude::*;

/// The engine has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the engine has stopped")]
pub struct Stopped;

/// A lane with room for `capacity` items, or units of weight.
pub fn lane<T>(capacity: u32) -> (LaneSender<T>, LaneReceiver<T>) {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let room = Arc::new(Semaphore::new(capacity as usize));
    (LaneSender { sender, room: room.clone(), capacity }, LaneReceiver { receiver, room })
}

#[derive(Debug)]
pub struct LaneSender<T> {
    sender: crossbeam_channel::Sender<(T, u32)>,
    room: Arc<Semaphore>,
    capacity: u32,
}

impl<T> Clone for LaneSender<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), room: self.room.clone(), capacity: self.capacity }
    }
}

impl<T> LaneSender<T> {
    /// Waits for room, in turn with other senders, without blocking the thread.
    pub async fn send(&self, item: T) -> Result<(), Stopped> {
        self.send_weighted(item, 1).await
    }

    /// Sends an item that takes the room of `weight`, such as a frame by its size.
    pub async fn send_weighted(&self, item: T, weight: u32) -> Result<(), Stopped> {
        let weight = weight.clamp(1, self.capacity);
        self.room.acquire_many(weight).await.map_err(|_| Stopped)?.forget();
        self.sender.send((item, weight)).map_err(|_| Stopped)
    }
}

#[derive(Debug)]
pub struct LaneReceiver<T> {
    receiver: crossbeam_channel::Receiver<(T, u32)>,
    room: Arc<Semaphore>,
}

impl<T> LaneReceiver<T> {
    /// Blocks for the next item. None once every sender is gone.
    pub fn recv(&self) -> Option<T> {
        let (item, weight) = self.receiver.recv().ok()?;
        self.room.add_permits(weight as usize);
        Some(item)
    }

    /// Takes what has queued up, until it weighs `limit`.
    pub fn take(&self, limit: u32) -> Vec<T> {
        let (mut items, mut taken) = (Vec::new(), 0);
        while taken < limit
            && let Ok((item, weight)) = self.receiver.try_recv()
        {
            items.push(item);
            taken += weight;
        }
        self.room.add_permits(taken as usize);
        items
    }

    pub(crate) fn len(&self) -> usize {
        self.receiver.len()
    }

    /// Refuses further items. Those already queued can still be taken.
    pub(crate) fn close(&self) {
        self.room.close();
    }

    pub(crate) fn watch<'a>(&'a self, select: &mut crossbeam_channel::Select<'a>) {
        select.recv(&self.receiver);
    }
}

impl<T> Drop for LaneReceiver<T> {
    fn drop(&mut self) {
        self.close();
    }
}

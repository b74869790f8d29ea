//! Responses on their way to a client, and the memory that they may take.

use super::{fault::Fault, prelude::*};

pub(super) struct Answered {
    pub(super) json: Box<RawValue>,
    /// The share of the client's `ListRoom` that this response holds until it is sent.
    pub(super) lists: Vec<OwnedSemaphorePermit>,
}

impl From<Box<RawValue>> for Answered {
    fn from(json: Box<RawValue>) -> Self {
        Self { json, lists: Vec::new() }
    }
}

/// Bounds the bytes of lists that wait for one client, since a small call gets a large answer.
#[derive(Clone)]
pub(super) struct ListRoom {
    room: Arc<Semaphore>,
    limit: u32,
}

impl ListRoom {
    pub(super) fn new(limit: u32) -> Self {
        Self { room: Semaphore::new(limit as usize).into(), limit }
    }

    /// A list changes nothing, so it can be refused after it has run.
    pub(super) fn admit(self, id: Id<'_>, json: Box<RawValue>) -> Answered {
        let bytes = json.get().len().min(self.limit as usize) as u32;
        let (what, limit) = ("bytes of lists that the client has yet to read", self.limit as usize);
        match self.room.try_acquire_many_owned(bytes) {
            Ok(room) => Answered { json, lists: vec![room] },
            Err(_) => Fault::TooMany { what, limit }.answer(id).into(),
        }
    }
}

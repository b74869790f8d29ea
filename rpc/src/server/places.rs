//! Counts the connections that have shown a token, against their limit.

use std::sync::{MutexGuard, PoisonError};

use tokio::time::Instant;

use super::{fault::Fault, prelude::*};

#[derive(Debug)]
pub(super) struct Places {
    limit: usize,
    usage: Mutex<Usage>,
}

#[derive(Debug)]
struct Usage {
    taken: usize,
    freed_at: Instant,
    is_closed: bool,
}

/// One connection's share of the limit.
pub(super) struct Place(Arc<Places>);

impl Places {
    pub(super) fn new(limit: usize) -> Self {
        let usage = Usage { taken: 0, freed_at: Instant::now(), is_closed: false };
        Self { limit, usage: usage.into() }
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn taken(&self) -> usize {
        self.usage().taken
    }

    pub(super) fn take(self: &Arc<Self>) -> Result<Place, Fault> {
        let mut usage = self.usage();
        if usage.is_closed {
            return Err(CallError::new(ErrorKind::ShuttingDown, "the node is shutting down").into());
        }
        if usage.taken >= self.limit {
            return Err(Fault::TooMany { what: "connections", limit: self.limit });
        }
        usage.taken += 1;
        Ok(Place(self.clone()))
    }

    pub(super) fn unused_for(&self) -> Duration {
        let usage = self.usage();
        if usage.taken == 0 { usage.freed_at.elapsed() } else { Duration::ZERO }
    }

    pub(super) fn close_if_unused(&self) -> bool {
        let mut usage = self.usage();
        usage.is_closed |= usage.taken == 0;
        usage.is_closed
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut usage = self.0.usage();
        (usage.taken, usage.freed_at) = (usage.taken - 1, Instant::now());
    }
}

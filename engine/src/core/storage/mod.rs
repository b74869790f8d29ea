//! Owns the store, the step's batch and the event log. Any job may read the store and add to the
//! batch; only the core commits.

mod log;
#[cfg(test)]
mod tests;
mod timeline;

use nitro_store::{Batch, Store};

pub(crate) use self::{
    log::Log,
    timeline::{Dated, Span, Timeline, clipped},
};

pub(crate) struct Storage {
    pub(crate) store: Box<dyn Store>,
    /// What this step has written so far. Reads of `store` do not see it.
    pub(crate) batch: Batch,
    pub(crate) log: Log,
}

//! Access tokens, and what each may still spend.

use nitro_store::{Batch, Store, StoreError};

pub(super) struct Tokens;

impl Tokens {
    pub(super) fn restore(_store: &dyn Store) -> Result<Self, StoreError> {
        Ok(Self)
    }

    pub(super) fn flush(&mut self, _batch: &mut Batch) {}
}

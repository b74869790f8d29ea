//! The format version, and what a store is bound to.

use nitro_protocols::{Address, Network};
use serde::{Deserialize, Serialize};

use crate::{StoreError, codec};

/// Raise it whenever an older node would misread what a newer one writes.
const FORMAT: u32 = 1;

/// Whose channels a store holds. With another key or on other contracts they would look funded
/// and be worth nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub address: Address,
    pub network: Network,
}

#[derive(Serialize, Deserialize)]
struct Header<T> {
    format: u32,
    identity: T,
}

impl Identity {
    pub(crate) fn header(&self) -> Result<Vec<u8>, StoreError> {
        let header = Header { format: FORMAT, identity: self };
        codec::encode(&header).map_err(|error| StoreError::Io(error.to_string()))
    }

    /// Refuses the header of a newer format, or of another identity.
    pub(crate) fn check(&self, header: &[u8]) -> Result<(), StoreError> {
        let damaged = |error| StoreError::Damaged(format!("its identity is unreadable: {error}"));
        // A newer format may describe its identity differently.
        let Header::<Option<serde::de::IgnoredAny>> { format, .. } =
            codec::decode(header).map_err(damaged)?;
        if format > FORMAT {
            return Err(StoreError::NewerFormat { found: format, known: FORMAT });
        }
        let Header::<Self> { identity: stored, .. } = codec::decode(header).map_err(damaged)?;
        let key = (stored.address != self.address)
            .then(|| ("key", stored.address.to_string(), self.address.to_string()));
        match key.or_else(|| stored.network.mismatch(&self.network)) {
            Some((what, stored, given)) => Err(StoreError::Mismatch { what, stored, given }),
            None => Ok(()),
        }
    }
}

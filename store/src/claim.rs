//! What opening, restoring and moving a store need from either back end.

use crate::{Identity, Store, identity::Header, prelude::*};

/// Exclusive access to a directory or database that holds a store, or is about to. The access lasts
/// until the claim and every store opened through it have been dropped.
pub(crate) trait Claim {
    /// None if there is no store yet.
    fn header(&self) -> Result<Option<Header>>;

    /// Replaces the header, atomically and durably.
    fn set_header(&self, header: &Header) -> Result<()>;

    /// Opens the records, whatever the header's state.
    fn records(&self, identity: Identity) -> Result<Box<dyn Store>>;

    /// Replaces the header, and then the records with none.
    fn reset(&self, header: &Header) -> Result<Box<dyn Store>>;
}

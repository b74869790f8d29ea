use crate::{Identity, Store, StoreError, identity::Header};

/// Sole use of the place where a store is, or is to be. The stores that it gives prolong it.
pub(crate) trait Claim {
    /// None if there is no store yet.
    fn header(&self) -> Result<Option<Header>, StoreError>;

    /// Replaces the header, atomically and durably.
    fn set_header(&self, header: &Header) -> Result<(), StoreError>;

    /// Opens the records, whatever the header's state.
    fn records(&self, identity: Identity) -> Result<Box<dyn Store>, StoreError>;

    /// Replaces the header, and then the records with none.
    fn reset(&self, header: &Header) -> Result<Box<dyn Store>, StoreError>;
}

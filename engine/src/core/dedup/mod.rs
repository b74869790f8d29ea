//! Owns the records by which a repeat is recognised: idempotency keys, charges and references. It
//! touches only their tables.
//!
//! Each record is kept for at least a day. Memory stays bounded because a caller who stores too
//! many is refused, and because numbered keys and requests are found by their number, with no
//! index.

mod archive;
mod charges;
mod keys;
mod quota;
mod references;

pub(crate) use charges::{ChargeId, Charged, Charges, Requests};
pub(crate) use keys::{FirstAnswer, Key, Keys};
pub(crate) use references::References;

use nitro_protocols::Millis;

const HOUR: Millis = 3_600_000;
/// A day, and an hour more because a record that is in use is renewed only once an hour.
const LIFETIME: Millis = 25 * HOUR;
/// This many of the newest records of each kind are kept whatever their age.
const ALWAYS_KEPT: u64 = 100_000;

#[cfg(test)]
mod tests;

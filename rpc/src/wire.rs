//! What the client and the server must agree on besides the table of methods: the names of a
//! subscription's messages, and how one ends with an error.

use jsonrpsee::types::ErrorObjectOwned;
use serde::{Deserialize, Serialize};

pub(crate) const SUBSCRIBE: &str = "nitro_subscribe";
pub(crate) const UNSUBSCRIBE: &str = "nitro_unsubscribe";

/// Ends a subscription with an error. It has the shape of an event, as clients built on jsonrpsee
/// never get to see the `error` of a notification.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "error")]
pub(crate) struct Dropped {
    /// The `seq` of the last event that was sent.
    pub(crate) seq: u64,
    pub(crate) data: ErrorObjectOwned,
}

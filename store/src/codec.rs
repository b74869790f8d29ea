//! The encoding of records and peer frames: MessagePack with named fields, so that a later
//! version can add a field without a migration.

use serde::de::DeserializeOwned;

use crate::prelude::*;

/// Deeper than any of our types, and shallow enough for any stack.
const MAX_DEPTH: usize = 32;
/// Enough for an event or a message, which then need no second allocation.
const USUAL_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CodecError(String);

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    let written = rmp_serde::encode::write_named(&mut bytes, value);
    written.map(|()| bytes).map_err(|error| CodecError(error.to_string()))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut reader).map_err(|error| CodecError(error.to_string()))
}

//! A run of writes as bytes: for each a key, a length of 8 bytes, little-endian, and a value.

use crate::{Table, prelude::*};

/// A table, then a number.
pub(crate) type Key = [u8; 9];

/// In place of a value's length.
const DELETED: u64 = u64::MAX;

/// The last write to each key: a value to put, or none to delete.
pub(crate) type Writes = BTreeMap<Key, Option<Vec<u8>>>;

pub(crate) fn key_of(table: Table, number: u64) -> Key {
    let mut key = [table as u8; 9];
    key[1..].copy_from_slice(&number.to_be_bytes());
    key
}

pub(crate) fn number_in([_, number @ ..]: Key) -> u64 {
    u64::from_be_bytes(number)
}

/// How many bytes [`encode`] adds.
pub(crate) fn length(value: Option<&[u8]>) -> usize {
    size_of::<Key>() + size_of::<u64>() + value.map_or(0, <[u8]>::len)
}

pub(crate) fn encode(key: &Key, value: Option<&[u8]>, bytes: &mut Vec<u8>) {
    bytes.extend(key);
    bytes.extend(value.map_or(DELETED, |value| value.len() as u64).to_le_bytes());
    bytes.extend(value.unwrap_or_default());
}

pub(crate) fn decode(mut bytes: &[u8]) -> Option<Writes> {
    let mut writes = Writes::new();
    while !bytes.is_empty() {
        let key = bytes.split_off(..size_of::<Key>())?.try_into().ok()?;
        let value = match take_number(&mut bytes)? {
            DELETED => None,
            length => Some(bytes.split_off(..usize::try_from(length).ok()?)?.to_vec()),
        };
        writes.insert(key, value);
    }
    Some(writes)
}

pub(crate) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    bytes.split_off(..8)?.try_into().ok().map(u64::from_le_bytes)
}

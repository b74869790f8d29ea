//! Stores records with neighbouring keys as one compressed sled value, called a bundle.
//!
//! sled keeps all that it has written in memory until it is closed, whatever the size of its
//! cache. Neighbouring records repeat field names and addresses, so bundles need far less of it.

use super::{Db, failure};
use crate::{
    prelude::*,
    writes::{self, Key, Writes},
};

/// The last byte of a key is its number's lowest, so a bundle has up to 16 records.
const BUNDLE_MASK: u8 = 0xF0;
const ZSTD_LEVEL: i32 = 1;

fn bundle_of([high @ .., low]: Key) -> Key {
    let mut key = [low & BUNDLE_MASK; size_of::<Key>()];
    key[..high.len()].copy_from_slice(&high);
    key
}

fn unpack(bundle: &[u8]) -> Result<BTreeMap<Key, Vec<u8>>> {
    let records = zstd::decode_all(bundle).ok().and_then(|bytes| writes::decode(&bytes));
    let records = records.ok_or_else(|| StoreError::Damaged("a bundle is malformed".into()))?;
    Ok(records.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

fn read(db: &Db, bundle: Key) -> Result<BTreeMap<Key, Vec<u8>>> {
    db.get(bundle).map_err(failure)?.map_or(Ok(BTreeMap::new()), |bundle| unpack(&bundle))
}

pub(super) fn get(db: &Db, key: Key) -> Result<Option<Vec<u8>>> {
    Ok(read(db, bundle_of(key))?.remove(&key))
}

/// Visits the records of a table from `first` on, in order, for as long as `visit` asks for more.
/// Gives the number of bytes read.
pub(super) fn scan(
    db: &Db,
    first: Key,
    mut visit: impl FnMut(Key, Vec<u8>) -> bool,
) -> Result<usize> {
    let mut read = 0;
    // Given an upper bound, sled reads on to the end of the tree in search of more.
    for entry in db.range(bundle_of(first)..) {
        let (key, bundle) = entry.map_err(failure)?;
        if key.first() != first.first() {
            break;
        }
        read += bundle.len();
        if !unpack(&bundle)?.split_off(&first).into_iter().all(|(key, value)| visit(key, value)) {
            break;
        }
    }
    Ok(read)
}

/// Gives the number of bytes inserted.
pub(super) fn apply(db: &Db, writes: Writes) -> Result<usize> {
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(failure)?;
    let (mut writes, mut inserted) = (writes.into_iter().peekable(), 0);
    while let Some(bundle) = writes.peek().map(|(key, _)| bundle_of(*key)) {
        let mut records = read(db, bundle)?;
        while let Some((key, value)) = writes.next_if(|(key, _)| bundle_of(*key) == bundle) {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        let mut bytes = Vec::new();
        records.iter().for_each(|(key, value)| writes::encode(key, Some(value), &mut bytes));
        if records.is_empty() {
            db.remove(bundle).map_err(failure)?;
        } else {
            let value = compressor.compress(&bytes).map_err(failure)?;
            inserted += value.len();
            db.insert(bundle, value).map_err(failure)?;
        }
    }
    Ok(inserted)
}

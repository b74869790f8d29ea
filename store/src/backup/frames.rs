//! A snapshot as bytes: a head, runs of writes to apply in order, and an empty frame to end it.
//!
//! A frame is a length and a CRC-32, each of 4 bytes and little-endian, and that much of zstd.

use std::io::Read;

use serde::Deserialize;

use super::{fault, unread};
use crate::{
    Batch, Identity, Table, codec,
    identity::Header,
    prelude::*,
    writes::{self, Writes, number_in},
};

const PREFIX_BYTES: usize = 8;
const ZSTD_LEVEL: i32 = 1;

/// A store's header with one more field.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head {
    pub(super) format: u32,
    pub(super) identity: Identity,
    /// When the snapshot began, in Unix milliseconds.
    pub(super) taken_at: u64,
}

impl Head {
    pub(super) fn frame(&self) -> Result<Vec<u8>> {
        pack(&codec::encode(self).map_err(fault)?)
    }

    /// Refuses a newer format.
    pub(super) fn read(reader: &mut impl Read) -> Result<Self> {
        let bytes = unpack(&read(reader)?)?;
        Header::decode(&bytes)?;
        codec::decode(&bytes).map_err(|_| malformed())
    }
}

pub(super) fn pack(payload: &[u8]) -> Result<Vec<u8>> {
    let body = zstd::bulk::compress(payload, ZSTD_LEVEL).map_err(fault)?;
    let length = u32::try_from(body.len()).map_err(|_| fault("has a record that is too large"))?;
    Ok([&length.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body[..]].concat())
}

pub(crate) fn pack_writes(writes: &Writes) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    writes.iter().for_each(|(key, value)| writes::encode(key, value.as_deref(), &mut bytes));
    pack(&bytes)
}

/// The next frame, whole and checked.
pub(super) fn read(reader: &mut impl Read) -> Result<Vec<u8>> {
    let mut prefix = [[0; 4]; 2];
    reader.read_exact(prefix.as_flattened_mut()).map_err(unread)?;
    let [length, checksum] = prefix.map(u32::from_le_bytes);
    let mut frame = prefix.concat();
    if reader.take(length.into()).read_to_end(&mut frame).map_err(unread)? < length as usize {
        return Err(fault("is cut short"));
    }
    (crc32fast::hash(&frame[PREFIX_BYTES..]) == checksum).then_some(frame).ok_or_else(malformed)
}

pub(super) fn unpack(frame: &[u8]) -> Result<Vec<u8>> {
    zstd::decode_all(frame.get(PREFIX_BYTES..).unwrap_or_default()).map_err(|_| malformed())
}

/// The next run of writes, or none at the snapshot's end.
pub(crate) fn read_batch(reader: &mut impl Read) -> Result<Option<Batch>> {
    let run = writes::decode(&unpack(&read(reader)?)?).ok_or_else(malformed)?;
    let writes = run.into_iter().map(|(key, value)| {
        let unknown = || fault("has a kind of record that this version lacks: upgrade nitro");
        Ok((Table::numbered(key[0]).ok_or_else(unknown)?, number_in(key), value))
    });
    let batch = Batch::of(writes.collect::<Result<_>>()?);
    Ok(Some(batch).filter(|batch| !batch.is_empty()))
}

pub(super) fn malformed() -> StoreError {
    fault("is damaged: its contents are malformed")
}

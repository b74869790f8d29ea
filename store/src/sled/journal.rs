//! The journal: the commits that have not been written to sled yet.
//!
//! A sled flush rewrites whole pages and syncs three files or more. A journal commit is one write
//! and one sync, over bytes that the file already has, so the file system has no metadata to save.

use std::{
    hash::{BuildHasher, RandomState},
    os::unix::fs::FileExt,
};

use super::{
    directory::{Directory, at, if_found},
    logs::Position,
};
use crate::{
    prelude::*,
    writes::{self, Key, Writes, take_number},
};

/// At this length the commits move into sled, and the file is written from its start again. That
/// stalls the node, and most records are replaced before then, so a longer file saves much work.
const FULL_BYTES: u64 = 8 << 20;
/// They move earlier once the latest writes, which are kept in memory, take this much.
const FULL_MEMORY_BYTES: usize = 2 << 20;
/// What a write takes in memory besides its value.
const ENTRY_BYTES: usize = 64;
const GROWTH_BYTES: u64 = 256 << 10;

/// Identifies one pass over the file. sled stores the current lap, and only records that name it
/// are valid.
///
/// The high half is a counter. The low half is random, so that bytes which a peer sent, and which
/// an earlier lap left in the file, cannot be made to look like a record.
#[derive(Clone, Copy, Default)]
pub(super) struct Lap(pub(super) u64);

impl Lap {
    pub(super) fn next(self) -> Self {
        let random = RandomState::new().hash_one(self.0) >> 32;
        Self(((self.0 >> 32) + 1) << 32 | random)
    }
}

/// A record is its lap, its payload's length, the payload of writes, and a CRC-32 of all that.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    file_bytes: u64,
    lap: Lap,
    length: u64,
    writes: Writes,
    /// What the writes that were appended in this lap take in memory.
    memory_bytes: usize,
}

impl Journal {
    pub(super) fn create(directory: &Directory) -> Result<()> {
        let path = directory.journal();
        File::create(&path).and_then(|file| file.sync_all()).map_err(at(&path))
    }

    /// Reads the commits of `lap`. The last may be torn, unless it is before `end`.
    pub(super) fn open(directory: &Directory, lap: Lap, end: Option<Position>) -> Result<Self> {
        let path = directory.journal();
        let damaged = |fault| StoreError::Damaged(format!("{} {fault}", path.display()));
        let bytes = if_found(fs::read(&path)).map_err(at(&path))?;
        let bytes = bytes.ok_or_else(|| damaged("is missing"))?;
        let (mut rest, mut writes) = (&bytes[..], Writes::new());
        while let Some((payload, after)) = split_record(rest, lap) {
            writes
                .extend(writes::decode(payload).ok_or_else(|| damaged("has a malformed commit"))?);
            rest = after;
        }
        let length = (bytes.len() - rest.len()) as u64;
        if end.is_some_and(|end| (end.log, end.length) > (lap.0, length)) {
            return Err(damaged("has lost commits"));
        }
        let file = File::options().write(true).open(&path).map_err(at(&path))?;
        Ok(Self {
            path,
            file,
            file_bytes: bytes.len() as u64,
            lap,
            length,
            writes,
            memory_bytes: 0,
        })
    }

    pub(super) fn writes(&self) -> &Writes {
        &self.writes
    }

    pub(super) fn is_full(&self) -> bool {
        self.length >= FULL_BYTES || self.memory_bytes >= FULL_MEMORY_BYTES
    }

    pub(super) fn end(&self) -> Position {
        Position { log: self.lap.0, length: self.length }
    }

    /// Returns once the commit is on disk.
    pub(super) fn append(&mut self, writes: Vec<(Key, Option<Vec<u8>>)>) -> Result<()> {
        self.write(record(self.lap, &writes)).map_err(at(&self.path))?;
        let size = |value: &Option<Vec<u8>>| ENTRY_BYTES + value.as_ref().map_or(0, Vec::len);
        for (key, mut value) in writes {
            value.iter_mut().for_each(Vec::shrink_to_fit);
            self.memory_bytes += size(&value);
            let replaced = self.writes.insert(key, value).as_ref().map_or(0, size);
            self.memory_bytes = self.memory_bytes.saturating_sub(replaced);
        }
        Ok(())
    }

    fn write(&mut self, mut record: Vec<u8>) -> io::Result<()> {
        let end = self.length + record.len() as u64;
        if end > self.file_bytes {
            self.file_bytes = end.next_multiple_of(GROWTH_BYTES);
            record.resize((self.file_bytes - self.length) as usize, 0);
        }
        self.file.write_all_at(&record, self.length)?;
        self.file.sync_data()?;
        self.length = end;
        Ok(())
    }

    /// Starts the next lap, and gives it with the writes so far. Both must be durable elsewhere
    /// before anything is appended.
    pub(super) fn turn(&mut self) -> (Lap, Writes) {
        (self.lap, self.length, self.memory_bytes) = (self.lap.next(), 0, 0);
        (self.lap, std::mem::take(&mut self.writes))
    }
}

fn record(lap: Lap, writes: &[(Key, Option<Vec<u8>>)]) -> Vec<u8> {
    let length: usize = writes.iter().map(|(_, value)| writes::length(value.as_deref())).sum();
    let head = [lap.0, length as u64].map(u64::to_le_bytes);
    let mut record = Vec::with_capacity(size_of_val(&head) + length + size_of::<u32>());
    record.extend(head.as_flattened());
    writes.iter().for_each(|(key, value)| writes::encode(key, value.as_deref(), &mut record));
    record.extend(crc32fast::hash(&record).to_le_bytes());
    record
}

/// The payload of the whole record of `lap` that `bytes` starts with, and what follows it.
fn split_record(bytes: &[u8], lap: Lap) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes;
    take_number(&mut rest).filter(|named| *named == lap.0)?;
    let length = usize::try_from(take_number(&mut rest)?).ok()?;
    let payload = rest.split_off(..length)?;
    let checksum = crc32fast::hash(&bytes[..bytes.len() - rest.len()]).to_le_bytes();
    Some((payload, rest.strip_prefix(&checksum)?))
}

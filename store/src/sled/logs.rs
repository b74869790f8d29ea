//! Guards against the two ways in which sled loses commits without a word.
//!
//! sled finds its pages through a snapshot and the numbered logs after it, one record a flush. On
//! opening, it folds the logs into a new snapshot and deletes them.

use std::os::unix::fs::FileExt;

use super::directory::{Directory, at, if_found, sync};
use crate::prelude::*;

/// A record is its payload's length in 6 bytes, 2 of checksum, the payload, and 4 of checksum.
const RECORD_HEAD: usize = 8;
const CHECKSUM_MASK: u32 = 0xAF;
/// The offsets in the `last-commit` file of the end of sled's logs, and of the end of the journal.
const LOGS_AT: usize = 0;
const JOURNAL_AT: usize = 24;

struct Logs(PathBuf);

impl Logs {
    fn of(directory: &Directory) -> Self {
        Self(directory.sled().join("metadata"))
    }

    fn log(&self, id: u64) -> PathBuf {
        self.0.join(format!("log_{id:016x}"))
    }

    fn newest(&self, prefix: &str) -> io::Result<Option<u64>> {
        let mut newest = None;
        for entry in if_found(fs::read_dir(&self.0))?.into_iter().flatten() {
            let name = entry?.file_name();
            let digits = name.to_str().and_then(|name| name.strip_prefix(prefix));
            newest = newest.max(digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()));
        }
        Ok(newest)
    }

    /// sled takes a bad or missing record for the torn end of its log and carries on from an
    /// older state, from which a node would sign a second, conflicting update.
    fn check(&self, snapshot: u64, end: Position) -> Result<()> {
        for id in snapshot.saturating_add(1)..=end.log {
            let path = self.log(id);
            let log = if_found(fs::read(&path)).map_err(at(&path))?;
            let is_whole = match log {
                Some(log) if id == end.log => intact_length(&log) as u64 >= end.length,
                Some(log) => intact_length(&log) == log.len(),
                None => id == end.log && end.length == 0,
            };
            if !is_whole {
                return Err(StoreError::Damaged(format!("{} has lost commits", path.display())));
            }
        }
        Ok(())
    }
}

/// Makes an existing store safe for sled to open, or reports its damage before sled hides it.
pub(super) fn prepare(directory: &Directory) -> Result<()> {
    let logs = Logs::of(directory);
    let Some(snapshot) = logs.newest("snapshot_").map_err(at(&logs.0))? else {
        return Err(StoreError::Damaged(format!("{} has no snapshot", logs.0.display())));
    };
    if let Some(end) = Position::read(&directory.last_commit(), LOGS_AT)? {
        logs.check(snapshot, end)?;
    }
    // A kill while opening can leave no log newer than the snapshot. sled would then write the
    // new snapshot over the old, and delete it as the old one.
    if logs.newest("log_").map_err(at(&logs.0))? <= Some(snapshot) {
        let next = logs.log(snapshot.saturating_add(1));
        File::create(&next).and_then(|_| sync(&logs.0)).map_err(at(&next))?;
    }
    Ok(())
}

/// How many bytes of whole records a log starts with.
fn intact_length(log: &[u8]) -> usize {
    let mut rest = log;
    while let Some(after) = skip_record(rest) {
        rest = after;
    }
    log.len() - rest.len()
}

fn skip_record(log: &[u8]) -> Option<&[u8]> {
    let length = u64::from_le_bytes(*log.first_chunk()?) & 0xFFFF_FFFF_FFFF;
    let (record, rest) = log.split_at_checked(usize::try_from(length).ok()? + RECORD_HEAD)?;
    let (checksum, rest) = rest.split_first_chunk()?;
    (crc32fast::hash(record) ^ CHECKSUM_MASK == u32::from_le_bytes(*checksum)).then_some(rest)
}

/// Where sled's logs ended after a flush, or the journal after a commit.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// The log's number, or the journal's lap.
    pub(super) log: u64,
    pub(super) length: u64,
}

impl Position {
    fn to_bytes(self) -> Vec<u8> {
        let check = !(self.log ^ self.length);
        [self.log, self.length, check].map(u64::to_le_bytes).concat()
    }

    /// None if the file says nothing, as it may after a power cut.
    fn read(path: &Path, offset: usize) -> Result<Option<Self>> {
        let bytes = if_found(fs::read(path)).map_err(at(path))?.unwrap_or_default();
        let bytes = bytes.get(offset..).unwrap_or_default();
        let [log, length, _, ..] = bytes.as_chunks().0 else { return Ok(None) };
        let position = Self { log: u64::from_le_bytes(*log), length: u64::from_le_bytes(*length) };
        Ok(bytes.starts_with(&position.to_bytes()).then_some(position))
    }
}

/// The `last-commit` file, which notes the [`Position`] after each commit so that lost commits are
/// detected. It needs no sync: it is written after the commit is durable, so it can lag behind but
/// never run ahead.
pub(super) struct LastCommit {
    path: PathBuf,
    file: File,
    logs: Logs,
}

impl LastCommit {
    pub(super) fn start(directory: &Directory) -> Result<Self> {
        let path = directory.last_commit();
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(at(&path))?;
        Ok(Self { path, file, logs: Logs::of(directory) })
    }

    pub(super) fn journal_end(directory: &Directory) -> Result<Option<Position>> {
        Position::read(&directory.last_commit(), JOURNAL_AT)
    }

    pub(super) fn record_journal(&self, end: Position) -> Result<()> {
        self.file.write_all_at(&end.to_bytes(), JOURNAL_AT as u64).map_err(at(&self.path))
    }

    pub(super) fn record(&self) -> Result<()> {
        let record = || {
            let log = self.logs.newest("log_")?.ok_or(io::ErrorKind::NotFound)?;
            let length = fs::metadata(self.logs.log(log))?.len();
            self.file.write_all_at(&Position { log, length }.to_bytes(), LOGS_AT as u64)
        };
        record().map_err(at(&self.logs.0))
    }
}

//! The default back end: one sled tree in a directory.

mod directory;
mod logs;

use std::{io, panic, path::Path};

use self::{directory::Directory, logs::Witness};
use crate::{Batch, Identity, Row, Store, StoreError, Table};

const LEAF_FANOUT: usize = 64;
const CACHE_BYTES: usize = 32 << 20;
const ZSTD_LEVEL: i32 = 1;

type Db = sled::Db<LEAF_FANOUT>;

/// A durable store.
///
/// sled writes to disk only in `flush`, and all that changed since the last one lands in a single
/// checksummed log record. With one writer and no background flushing, plain inserts and removals
/// followed by a flush are therefore atomic, without `sled::Batch`, whose removals leak memory.
pub struct SledStore {
    /// None from the start of a commit until it has succeeded.
    open: Option<Open>,
}

struct Open {
    db: Db,
    witness: Witness,
    /// Dropped last, as it holds the lock.
    _directory: Directory,
}

impl SledStore {
    /// Opens the store in `dir`, or creates it there. This blocks.
    ///
    /// A store that is in use, of a newer format or of another identity is left untouched.
    pub fn open(dir: impl AsRef<Path>, identity: Identity) -> Result<Self, StoreError> {
        let directory = Directory::lock(dir.as_ref())?;
        let db = match directory.header()? {
            Some(header) => {
                identity.check(&header)?;
                reopen(&directory, identity)?
            }
            None => create(&directory, identity)?,
        };
        let witness = Witness::start(&directory)?;
        Ok(Self { open: Some(Open { db, witness, _directory: directory }) })
    }

    fn db(&self) -> Result<&Db, StoreError> {
        self.open.as_ref().map(|open| &open.db).ok_or_else(failed_before)
    }
}

fn create(directory: &Directory, identity: Identity) -> Result<Db, StoreError> {
    let header = identity.header()?;
    directory.begin_creating(&header)?;
    let db = open_sled(directory)?;
    let db = or_leak(db, |db| {
        db.insert(key_of(Table::Identity, 0), header).and_then(|_| db.flush()).map_err(failure)?;
        Ok(())
    })?;
    directory.finish_creating()?;
    Ok(db)
}

fn reopen(directory: &Directory, identity: Identity) -> Result<Db, StoreError> {
    logs::prepare(directory)?;
    let db = open_sled(directory)?;
    match db.get(key_of(Table::Identity, 0)).map_err(failure)? {
        Some(header) => identity.check(&header).map(|()| db),
        None => Err(StoreError::Damaged("its records are gone".into())),
    }
}

fn open_sled(directory: &Directory) -> Result<Db, StoreError> {
    let mut config = sled::Config::new()
        .path(directory.sled())
        .cache_capacity_bytes(CACHE_BYTES)
        .zstd_compression_level(ZSTD_LEVEL)
        .flush_every_ms(None);
    // sled flushes after every scan and when dropped. If that moved pages to fill gaps, it could
    // fail unreported and hang the next flush. Later writes fill the gaps anyway.
    config.target_heap_file_fill_ratio = 0.0;
    // sled asserts on what it reads.
    let open = || directory::once_unlocked(|| config.open());
    match panic::catch_unwind(panic::AssertUnwindSafe(open)) {
        Ok(db) => db.map_err(failure),
        Err(_) => Err(StoreError::Damaged("sled cannot make sense of its files".into())),
    }
}

/// Gives `owner` back only if the write succeeds. Dropping sled flushes it: after a panic that
/// would save half a batch, and after a failed flush it hangs.
fn or_leak<T>(owner: T, write: impl FnOnce(&T) -> Result<(), StoreError>) -> Result<T, StoreError> {
    let owner = std::mem::ManuallyDrop::new(owner);
    write(&owner).map(|()| std::mem::ManuallyDrop::into_inner(owner))
}

impl Store for SledStore {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.db()?.get(key_of(table, key)).map_err(failure)?.map(|value| value.to_vec()))
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        let mut rows = Vec::new();
        // Given an upper bound, sled reads on to the end of the tree in search of more.
        for record in self.db()?.range(key_of(table, first)..).take(limit) {
            let (key, value) = record.map_err(failure)?;
            match key.strip_prefix(&[table as u8]).map(<[u8; 8]>::try_from) {
                Some(Ok(number)) => rows.push((u64::from_be_bytes(number), value.to_vec())),
                Some(Err(_)) => return Err(StoreError::Damaged(format!("a key of {table:?}"))),
                None => break,
            }
        }
        Ok(rows)
    }

    fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        let writes = batch.into_writes()?;
        if writes.is_empty() {
            return self.db().map(drop);
        }
        let open = self.open.take().ok_or_else(failed_before)?;
        self.open = Some(or_leak(open, |Open { db, witness, .. }| {
            for (table, key, value) in writes {
                match value {
                    Some(value) => db.insert(key_of(table, key), value),
                    None => db.remove(key_of(table, key)),
                }
                .map_err(failure)?;
            }
            db.flush().map_err(failure)?;
            witness.record()
        })?);
        Ok(())
    }
}

impl std::fmt::Debug for SledStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SledStore").finish_non_exhaustive()
    }
}

fn key_of(table: Table, number: u64) -> [u8; 9] {
    let mut key = [table as u8; 9];
    key[1..].copy_from_slice(&number.to_be_bytes());
    key
}

fn failure(error: io::Error) -> StoreError {
    // sled puts the places in its source that an error passed through before the cause.
    let text = error.to_string();
    let cause = text.rsplit(" -> ").next().unwrap_or_default().to_owned();
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => StoreError::Damaged(cause),
        _ => StoreError::Io(cause),
    }
}

fn failed_before() -> StoreError {
    StoreError::Io("an earlier commit failed".into())
}

//! The default back end: one sled tree behind a journal. It owns every file in the store's
//! directory.

mod bundles;
mod directory;
mod journal;
mod logs;
mod rollback;

use std::{cell::Cell, panic};

use self::{
    journal::{Journal, Lap},
    logs::LastCommit,
    rollback::Copy,
};
use crate::{
    Batch, Identity, Row, Store, Table,
    claim::Claim,
    identity::{FORMAT, Header, State},
    prelude::*,
    writes::{key_of, number_in},
};

pub(crate) use self::directory::Directory;

const LEAF_FANOUT: usize = 16;
const CACHE_BYTES: usize = 4 << 20;
/// sled evicts no page that it has written or scanned, so it is opened anew after this much.
const MAX_PINNED_BYTES: usize = 6 << 20;
/// sled must compress its pages, but the bundles in them are compressed already.
const ZSTD_LEVEL: i32 = -1;

/// The two keys in sled that are not bundles. They sort after every table.
const HEADER: &[u8] = b"\xffheader";
const LAP: &[u8] = b"\xfflap";

type Db = sled::Db<LEAF_FANOUT>;

/// A durable store.
///
/// A commit goes to the journal. When that is full, and at each open, sled takes in its writes and
/// the next lap together, which is what empties the journal.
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
    journal: Journal,
    last_commit: LastCommit,
    identity: Identity,
    /// Inserted or scanned since `db` was opened.
    pinned_bytes: Cell<usize>,
    /// Dropped last, as it holds the lock.
    directory: Arc<Directory>,
}

impl SledStore {
    /// Opens the store in `dir`, or creates it there. This blocks.
    ///
    /// A store that is in use, of a newer format or of another identity is left untouched. One of
    /// an older format is migrated, and a copy of it is kept.
    pub fn open(dir: impl AsRef<Path>, identity: Identity) -> Result<Self> {
        let directory = Directory::lock(dir.as_ref())?;
        let Some(header) = directory.header()? else {
            let header = Header::new(identity, State::Live);
            directory.begin_creating(&header)?;
            let db = create(&directory, &header)?;
            directory.finish_creating()?;
            return Self::of(db, directory, identity);
        };
        header.admit(identity, &dir.as_ref().display())?;
        let is_older = header.format < FORMAT;
        let copy = is_older.then(|| Copy::make(&directory, header.format)).transpose()?;
        let mut store = Self::of(reopen(&directory, identity)?, directory.clone(), identity)?;
        if let Some(copy) = copy {
            let copy = copy.keep()?;
            // No record has to change here: the engine converts an older one as it reads it.
            directory.set_header(&Header::new(header.identity, State::Live))?;
            let (from, copy) = (header.format, copy.display());
            tracing::info!(from, to = FORMAT, %copy, "migrated the store to a newer format");
        }
        if let Some(batch) = header.identity.upgrade(identity) {
            store.commit(batch)?;
            directory.set_header(&Header::new(identity, State::Live))?;
        }
        Ok(store)
    }

    fn of(db: Db, directory: Arc<Directory>, identity: Identity) -> Result<Self> {
        let lap = db.get(LAP).map_err(failure)?;
        let lap = lap.map(|bytes| (*bytes).try_into().map(u64::from_le_bytes)).transpose();
        let lap = lap.map_err(|_| StoreError::Damaged("the journal's lap is malformed".into()))?;
        let end = LastCommit::journal_end(&directory)?;
        let journal = Journal::open(&directory, Lap(lap.unwrap_or_default()), end)?;
        let last_commit = LastCommit::start(&directory)?;
        let open = Open { db, journal, last_commit, identity, pinned_bytes: 0.into(), directory };
        // The checkpoint starts a new lap, which also discards what a power cut left of an
        // unfinished commit.
        Ok(Self { open: Some(or_leak(open, Open::checkpoint)?) })
    }

    fn opened(&self) -> Result<&Open> {
        self.open.as_ref().ok_or_else(failed_before)
    }

    fn free_pinned_pages(&mut self) -> Result<()> {
        if let Some(open) = self.open.take_if(|open| open.pinned_bytes.get() >= MAX_PINNED_BYTES) {
            self.open = Some(open.renew()?);
        }
        self.opened().map(drop)
    }
}

impl Open {
    fn checkpoint(&mut self) -> Result<()> {
        let (lap, writes) = self.journal.turn();
        *self.pinned_bytes.get_mut() += bundles::apply(&self.db, writes)?;
        self.db.insert(LAP, &lap.0.to_le_bytes()[..]).map_err(failure)?;
        self.db.flush().map_err(failure)?;
        self.last_commit.record()
    }

    /// Reopens sled to free the pages that it has pinned. Nothing is unflushed between checkpoints,
    /// so this is as safe as a restart.
    fn renew(self) -> Result<Self> {
        drop(self.db);
        Ok(Self { db: reopen(&self.directory, self.identity)?, pinned_bytes: 0.into(), ..self })
    }
}

impl Claim for Arc<Directory> {
    fn header(&self) -> Result<Option<Header>> {
        self.read_header()
    }

    fn set_header(&self, header: &Header) -> Result<()> {
        self.write_header(header)
    }

    fn records(&self, identity: Identity) -> Result<Box<dyn Store>> {
        Ok(Box::new(SledStore::of(reopen(self, identity)?, self.clone(), identity)?))
    }

    fn reset(&self, header: &Header) -> Result<Box<dyn Store>> {
        self.write_header(header)?;
        let db = create(self, header)?;
        Ok(Box::new(SledStore::of(db, self.clone(), header.identity)?))
    }
}

fn create(directory: &Directory, header: &Header) -> Result<Db> {
    let header = Header::new(header.identity, State::Live).encode()?;
    directory.clear()?;
    Journal::create(directory)?;
    let db = open_sled(directory)?;
    let db = or_leak(db, |db| {
        db.insert(HEADER, header).and_then(|_| db.flush()).map_err(failure)?;
        Ok(())
    })?;
    directory.sync_new_files()?;
    Ok(db)
}

fn reopen(directory: &Directory, identity: Identity) -> Result<Db> {
    logs::prepare(directory)?;
    let db = open_sled(directory)?;
    match db.get(HEADER).map_err(failure)? {
        Some(header) => Header::decode(&header)?.identity.check(identity).map(|()| db),
        None => Err(StoreError::Damaged("its records are gone".into())),
    }
}

fn open_sled(directory: &Directory) -> Result<Db> {
    let mut config = sled::Config::new()
        .path(directory.sled())
        .cache_capacity_bytes(CACHE_BYTES)
        .zstd_compression_level(ZSTD_LEVEL)
        .flush_every_ms(None);
    // sled flushes after every scan and when dropped. If that moved pages to fill gaps, it could
    // fail unreported and hang the next flush. Later writes fill the gaps anyway.
    config.target_heap_file_fill_ratio = 0.0;
    // sled panics on some damaged files.
    let open = || directory::once_unlocked(|| config.open());
    match panic::catch_unwind(panic::AssertUnwindSafe(open)) {
        Ok(db) => db.map_err(failure),
        Err(_) => Err(StoreError::Damaged("sled cannot make sense of its files".into())),
    }
}

/// Gives `owner` back only if the write succeeds. Dropping sled flushes it: after a panic that
/// would save half a batch, and after a failed flush it hangs.
fn or_leak<T>(owner: T, write: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut owner = std::mem::ManuallyDrop::new(owner);
    write(&mut owner).map(|()| std::mem::ManuallyDrop::into_inner(owner))
}

impl Store for SledStore {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>> {
        let (Open { db, journal, .. }, key) = (self.opened()?, key_of(table, key));
        match journal.writes().get(&key) {
            Some(written) => Ok(written.clone()),
            None => bundles::get(db, key),
        }
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>> {
        let (Open { db, journal, pinned_bytes, .. }, first) =
            (self.opened()?, key_of(table, first));
        let (newer, mut rows) = (journal.writes(), Vec::new());
        let read = bundles::scan(db, first, |key, value| {
            rows.extend((!newer.contains_key(&key)).then(|| (number_in(key), value)));
            rows.len() < limit
        })?;
        pinned_bytes.set(pinned_bytes.get().saturating_add(read));
        let newer = newer.range(first..=key_of(table, u64::MAX));
        let puts = newer.filter_map(|(key, value)| Some((number_in(*key), value.clone()?)));
        rows.extend(puts.take(limit));
        rows.sort_by_key(|(number, _)| *number);
        rows.truncate(limit);
        Ok(rows)
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        let writes = batch.into_writes()?;
        self.free_pinned_pages()?;
        if writes.is_empty() {
            return Ok(());
        }
        let writes = writes.into_iter().map(|(table, key, value)| (key_of(table, key), value));
        let open = self.open.take().ok_or_else(failed_before)?;
        self.open = Some(or_leak(open, |open| {
            if open.journal.is_full() {
                open.checkpoint()?;
            }
            open.journal.append(writes.collect())?;
            open.last_commit.record_journal(open.journal.end())
        })?);
        Ok(())
    }

    fn confirm(&mut self) -> Result<()> {
        self.free_pinned_pages()
    }
}

impl std::fmt::Debug for SledStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SledStore").finish_non_exhaustive()
    }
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

//! A consistent copy of a store that is being written.
//!
//! The copy reads the store a page at a time, between commits. If a commit changes a record that
//! was already read, the change is sent before the next page. Applied in order, the pieces
//! therefore give the store as it was when the last page was read.

use std::{
    io::Read,
    mem,
    sync::{MutexGuard, Weak},
    time::{SystemTime, UNIX_EPOCH},
};

use super::{
    Cursor, fault,
    frames::{self, Head},
};
use crate::{
    Batch, Identity, Row, Store, Table,
    identity::FORMAT,
    prelude::*,
    writes::{Key, Writes, key_of},
};

/// How far one snapshot's reader may fall behind the commits.
const MAX_MISSED_BYTES: usize = 32 << 20;
const MAX_AT_ONCE: usize = 4;

struct Shared {
    store: Box<dyn Store>,
    walks: Vec<Weak<Mutex<Walk>>>,
}

/// Locked only while [`Shared`] is.
#[derive(Default)]
struct Walk {
    cursor: Cursor,
    missed: Writes,
    missed_bytes: usize,
    failure: Option<StoreError>,
}

impl Walk {
    fn note(&mut self, batch: &Batch) {
        let size = |value: &Option<Vec<u8>>| size_of::<Key>() + value.as_ref().map_or(0, Vec::len);
        for (table, key, value) in batch.writes() {
            if self.failure.is_none() && self.cursor.has_passed(*table, *key) {
                let replaced = self.missed.insert(key_of(*table, *key), value.clone());
                self.missed_bytes += size(value);
                self.missed_bytes -= replaced.as_ref().map_or(0, size);
            }
        }
        if self.missed_bytes > MAX_MISSED_BYTES {
            let failure = Some(fault("was read too slowly to keep up with the node"));
            *self = Self { failure, ..Self::default() };
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives a store to use in place of `store`, and the means to copy it for as long as it is open.
pub fn observe(store: Box<dyn Store>, identity: Identity) -> (Box<dyn Store>, Snapshots) {
    let shared = Arc::new(Mutex::new(Shared { store, walks: Vec::new() }));
    let snapshots = Snapshots { shared: Arc::downgrade(&shared), identity };
    (Box::new(Observed(shared)), snapshots)
}

struct Observed(Arc<Mutex<Shared>>);

impl Store for Observed {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>> {
        lock(&self.0).store.get(table, key)
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>> {
        lock(&self.0).store.scan(table, first, limit)
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        let mut shared = lock(&self.0);
        let walks: Vec<_> = shared.walks.iter().filter_map(Weak::upgrade).collect();
        walks.iter().for_each(|walk| lock(walk).note(&batch));
        shared.store.commit(batch).inspect_err(|error| {
            walks.iter().for_each(|walk| lock(walk).failure = Some(error.clone()));
        })
    }

    fn confirm(&mut self) -> Result<()> {
        lock(&self.0).store.confirm()
    }
}

#[derive(Debug, Clone)]
pub struct Snapshots {
    shared: Weak<Mutex<Shared>>,
    identity: Identity,
}

impl Snapshots {
    /// Starts a snapshot. This call blocks, and so does reading the snapshot.
    pub fn begin(&self) -> Result<Snapshot> {
        let (shared, walk) = (self.shared.upgrade().ok_or_else(closed)?, Arc::default());
        let walks = &mut lock(&shared).walks;
        walks.retain(|walk| walk.strong_count() > 0);
        if walks.len() >= MAX_AT_ONCE {
            return Err(fault(format_args!("cannot begin while {MAX_AT_ONCE} others run")));
        }
        walks.push(Arc::downgrade(&walk));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let taken_at = now.as_millis() as u64;
        let head = Head { format: FORMAT, identity: self.identity, taken_at };
        let piece = io::Cursor::new(head.frame()?);
        Ok(Snapshot { shared: self.shared.clone(), walk: Some(walk), piece })
    }
}

/// The bytes of one copy. Its errors are [`StoreError`]s.
pub struct Snapshot {
    shared: Weak<Mutex<Shared>>,
    /// None once the last piece is made.
    walk: Option<Arc<Mutex<Walk>>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Snapshot {
    fn next_piece(&mut self, walk: &Mutex<Walk>) -> Result<Vec<u8>> {
        let (mut writes, page) = {
            let shared = self.shared.upgrade().ok_or_else(closed)?;
            let (shared, mut walk) = (lock(&shared), lock(walk));
            walk.failure.clone().map_or(Ok(()), Err)?;
            let page = walk.cursor.next_page(&*shared.store)?;
            walk.missed_bytes = 0;
            (mem::take(&mut walk.missed), page)
        };
        let is_last = page.is_none();
        let page = page.into_iter().flatten();
        writes.extend(page.map(|(table, key, value)| (key_of(table, key), value)));
        let mut piece = if writes.is_empty() { Vec::new() } else { frames::pack_writes(&writes)? };
        if is_last {
            piece.extend(frames::pack(&[])?);
            self.walk = None;
        }
        Ok(piece)
    }
}

impl Read for Snapshot {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64
            && let Some(walk) = self.walk.clone()
        {
            self.piece = io::Cursor::new(self.next_piece(&walk).map_err(io::Error::other)?);
        }
        self.piece.read(buffer)
    }
}

fn closed() -> StoreError {
    fault("ended early, as the node is stopping")
}

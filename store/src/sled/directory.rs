//! The store's directory: its lock, its header file, and a creation that a kill cannot spoil.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::StoreError;

/// The header is kept beside sled as well as in it, because opening sled rewrites its files.
const HEADER: &str = "identity";
/// The header until the store is whole. While this file exists, nothing was ever committed.
const DRAFT: &str = "identity.new";

/// A killed node holds its locks until it is gone, and so does a child that it was starting.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub(super) struct Directory {
    path: PathBuf,
    locked: File,
}

impl Directory {
    pub(super) fn lock(path: &Path) -> Result<Self, StoreError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))?;
        // sled keeps using the path, whatever the working directory becomes.
        let path = path.canonicalize().map_err(at(path))?;
        let locked = File::open(&path).map_err(at(&path))?;
        match once_unlocked(|| Ok(locked.try_lock()?)) {
            Ok(()) => Ok(Self { path, locked }),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(StoreError::Locked(path)),
            Err(error) => Err(at(&path)(error)),
        }
    }

    pub(super) fn sled(&self) -> PathBuf {
        self.path.join("sled")
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.path.join("journal")
    }

    pub(super) fn witness(&self) -> PathBuf {
        self.path.join("last-commit")
    }

    /// None if the store is yet to be created.
    pub(super) fn header(&self) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.path.join(HEADER);
        let header = if_found(fs::read(&path)).map_err(at(&path))?;
        let exists = |path: PathBuf| path.try_exists().map_err(at(&path));
        let is_unfinished = exists(self.path.join(DRAFT))?;
        if header.is_none() && (exists(self.witness())? || exists(self.sled())? && !is_unfinished) {
            return Err(StoreError::Damaged(format!("{} is missing", path.display())));
        }
        Ok(header)
    }

    /// Clears away what an interrupted creation left, which sled may be unable to open.
    pub(super) fn begin_creating(&self, header: &[u8]) -> Result<(), StoreError> {
        let begin = || {
            let mut draft = File::create(self.path.join(DRAFT))?;
            draft.write_all(header)?;
            draft.sync_all()?;
            self.locked.sync_all()?;
            if_found(fs::remove_dir_all(self.sled())).map(drop)
        };
        begin().map_err(at(&self.path))
    }

    pub(super) fn finish_creating(&self) -> Result<(), StoreError> {
        let finish = || {
            // sled syncs neither its settings nor the directory entry of its logs.
            sync(&self.sled().join("durability_cookie"))?;
            sync(&self.sled())?;
            self.locked.sync_all()?;
            fs::rename(self.path.join(DRAFT), self.path.join(HEADER))?;
            self.locked.sync_all()?;
            self.path.parent().map_or(Ok(()), sync)
        };
        finish().map_err(at(&self.path))
    }
}

/// Repeats `take` for a moment while a lock stands in its way.
pub(super) fn once_unlocked<T>(mut take: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match take() {
            Err(e) if e.kind() == ErrorKind::WouldBlock && start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(LOCK_RETRY);
            }
            result => return result,
        }
    }
}

pub(super) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Names the path that an error is about.
pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Io(format!("{}: {error}", path.display()))
}

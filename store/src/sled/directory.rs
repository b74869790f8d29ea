//! The store's directory: its lock, its header file, and the steps that make creating a store safe
//! against a crash.

use std::{
    fs::DirBuilder,
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    time::Instant,
};

use crate::{identity::Header, prelude::*};

/// The header is kept beside sled as well as in it, because opening sled rewrites its files.
const HEADER: &str = "identity";
/// Holds the header while the store is being created. If this file exists, nothing was ever
/// committed.
const DRAFT: &str = "identity.new";
/// The header that is about to replace the present one.
const NEXT: &str = "identity.next";
const LAST_COMMIT: &str = "last-commit";
const SLED: &str = "sled";

/// How long to wait for a lock. A killed node holds its locks until it has exited, and so does a
/// child process that it was starting.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub(crate) struct Directory {
    path: PathBuf,
    locked: File,
}

impl Directory {
    pub(crate) fn lock(path: &Path) -> Result<Arc<Self>> {
        let created =
            path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))?;
        // sled keeps using the path, whatever the working directory becomes.
        let path = path.canonicalize().map_err(at(path))?;
        for parent in path.ancestors().skip(1).take(created) {
            File::open(parent).and_then(|parent| parent.sync_all()).map_err(at(parent))?;
        }
        let locked = File::open(&path).map_err(at(&path))?;
        match once_unlocked(|| Ok(locked.try_lock()?)) {
            Ok(()) => Ok(Arc::new(Self { path, locked })),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(StoreError::Locked(path)),
            Err(error) => Err(at(&path)(error)),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path` has nothing of a store, whatever else it holds. It creates nothing.
    pub(crate) fn is_vacant(path: &Path) -> bool {
        [HEADER, LAST_COMMIT, SLED]
            .iter()
            .all(|name| matches!(path.join(name).try_exists(), Ok(false)))
    }

    /// All that makes up a store.
    pub(super) fn parts(&self) -> [PathBuf; 4] {
        [self.path.join(HEADER), self.last_commit(), self.journal(), self.sled()]
    }

    pub(super) fn sled(&self) -> PathBuf {
        self.path.join(SLED)
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.path.join("journal")
    }

    pub(super) fn last_commit(&self) -> PathBuf {
        self.path.join(LAST_COMMIT)
    }

    /// None if the store is yet to be created.
    pub(super) fn read_header(&self) -> Result<Option<Header>> {
        let path = self.path.join(HEADER);
        let header = if_found(fs::read(&path)).map_err(at(&path))?;
        let exists = |path: PathBuf| path.try_exists().map_err(at(&path));
        let is_unfinished = exists(self.path.join(DRAFT))?;
        if header.is_none()
            && (exists(self.last_commit())? || exists(self.sled())? && !is_unfinished)
        {
            return Err(StoreError::Damaged(format!("{} is missing", path.display())));
        }
        header.as_deref().map(Header::decode).transpose()
    }

    pub(super) fn write_header(&self, header: &Header) -> Result<()> {
        self.stage(NEXT, header)?;
        self.promote(NEXT)
    }

    pub(super) fn begin_creating(&self, header: &Header) -> Result<()> {
        self.stage(DRAFT, header)
    }

    pub(super) fn finish_creating(&self) -> Result<()> {
        self.promote(DRAFT)
    }

    /// Removes the records, or what an interrupted creation left, which sled may be unable to open.
    pub(super) fn clear(&self) -> Result<()> {
        let clear = || {
            if_found(fs::remove_file(self.last_commit()))?;
            if_found(fs::remove_dir_all(self.sled())).map(drop)
        };
        clear().map_err(at(&self.path))
    }

    /// sled syncs neither its settings nor the directory entry of its logs.
    pub(super) fn sync_new_files(&self) -> Result<()> {
        let paths = [self.sled().join("durability_cookie"), self.sled(), self.path.clone()];
        paths.iter().try_for_each(|path| sync(path).map_err(at(path)))
    }

    fn stage(&self, name: &str, header: &Header) -> Result<()> {
        let header = header.encode()?;
        let stage = || {
            let mut file = File::create(self.path.join(name))?;
            file.write_all(&header)?;
            file.sync_all()?;
            self.locked.sync_all()
        };
        stage().map_err(at(&self.path))
    }

    fn promote(&self, name: &str) -> Result<()> {
        let promote = || {
            fs::rename(self.path.join(name), self.path.join(HEADER))?;
            self.locked.sync_all()?;
            self.path.parent().map_or(Ok(()), sync)
        };
        promote().map_err(at(&self.path))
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

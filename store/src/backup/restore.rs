//! Reading a backup, and making a store of it.

use std::io::{Read, Seek, SeekFrom};

use super::{
    Files,
    frames::{self, Head, malformed},
    seal::{Key, Opener},
    unread,
};
use crate::{Batch, Home, Identity, Store, codec, prelude::*, restoring};

/// A backup that has been read to its end and found whole.
pub struct Backup<F> {
    file: F,
    key: Key,
    pub identity: Identity,
    /// In Unix milliseconds.
    pub taken_at: u64,
    pub files: Files,
}

impl<F: Read + Seek> Backup<F> {
    pub fn open(
        mut file: F,
        passphrase: impl FnOnce() -> Result<Zeroizing<String>>,
    ) -> Result<Self> {
        let key = Key::read(&mut file, passphrase)?;
        let (files, Head { identity, taken_at, .. }) = read(&key, &mut file, |_| Ok(()))?;
        Ok(Self { file, key, identity, taken_at, files })
    }

    /// Creates a store from the backup. The place must be empty, or hold only an unfinished
    /// restore.
    ///
    /// `put_files` is called once the place is marked as restoring, so no node can start there yet.
    /// The key is thus never on disk without a store, nor the finished store without its key.
    /// `amend` may add writes to the last commit.
    pub fn restore(
        &mut self,
        home: &Home,
        put_files: impl FnOnce(&Files) -> Result<()>,
        amend: impl FnOnce(&dyn Store, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        restoring::create(home, self.identity, |store| {
            put_files(&self.files)?;
            read(&self.key, &mut self.file, |batch| store.commit(batch))?;
            let mut last = Batch::default();
            amend(store, &mut last)?;
            restoring::mark_outdated(&mut last, self.taken_at);
            store.commit(last)
        })
    }
}

fn read(
    key: &Key,
    file: &mut (impl Read + Seek),
    mut apply: impl FnMut(Batch) -> Result<()>,
) -> Result<(Files, Head)> {
    file.seek(SeekFrom::Start(Key::offset())).map_err(unread)?;
    let plain = &mut Opener::new(key, file);
    let files = Zeroizing::new(frames::unpack(&Zeroizing::new(frames::read(plain)?))?);
    let files: BTreeMap<String, String> = codec::decode(&files).map_err(|_| malformed())?;
    let files = files.into_iter().map(|(name, text)| (name, text.into())).collect();
    let head = Head::read(plain)?;
    while let Some(batch) = frames::read_batch(plain)? {
        apply(batch)?;
    }
    // Read once more, to authenticate an empty last chunk and to find trailing data.
    match plain.read(&mut [0]).map_err(unread)? {
        0 => Ok((files, head)),
        _ => Err(malformed()),
    }
}

//! Backups: a snapshot of a store and the node's key files, encrypted with a passphrase. It owns
//! the backup's file format, and reaches records only through [`Store`](crate::Store).

mod cursor;
pub(crate) mod frames;
mod restore;
mod seal;
mod snapshot;

use std::io::{Read, Write};

use nitro_protocols::Address;

use self::{frames::Head, seal::Sealer};
use crate::{codec, prelude::*};

pub(crate) use cursor::Cursor;
pub use restore::Backup;
pub use snapshot::{Snapshot, Snapshots, observe};

/// Files of the data directory, by name.
pub type Files = BTreeMap<String, Zeroizing<String>>;

/// A snapshot that is yet to be read.
pub struct Source<R> {
    reader: R,
    head: Head,
}

impl<R: Read> Source<R> {
    /// `reader` gives the pieces of a [`Snapshot`], joined.
    pub fn open(mut reader: R) -> Result<Self> {
        Ok(Self { head: Head::read(&mut reader)?, reader })
    }

    pub fn address(&self) -> Address {
        self.head.identity.address
    }

    /// Writes a backup. It fails unless the snapshot is whole.
    pub fn seal(mut self, files: &Files, passphrase: &str, out: impl Write) -> Result<()> {
        let unwritten = |error| fault(format_args!("cannot be written: {error}"));
        let files: BTreeMap<_, _> = files.iter().map(|(name, text)| (name, &**text)).collect();
        let files = Zeroizing::new(codec::encode(&files).map_err(fault)?);
        let mut out = Sealer::start(passphrase, out).map_err(unwritten)?;
        out.push(&Zeroizing::new(frames::pack(&files)?)).map_err(unwritten)?;
        out.push(&self.head.frame()?).map_err(unwritten)?;
        loop {
            let frame = frames::read(&mut self.reader)?;
            out.push(&frame).map_err(unwritten)?;
            if frames::unpack(&frame)?.is_empty() {
                return out.finish().map_err(unwritten);
            }
        }
    }
}

fn fault(what: impl std::fmt::Display) -> StoreError {
    StoreError::Backup(format!("the backup {what}"))
}

/// Converts a read error, keeping the `StoreError` that an inner reader may have put in it.
fn unread(error: io::Error) -> StoreError {
    match error.downcast::<StoreError>() {
        Ok(error) => error,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => fault("is cut short"),
        Err(error) => fault(format_args!("cannot be read: {error}")),
    }
}

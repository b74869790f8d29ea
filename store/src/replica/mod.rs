//! The encrypted copy of a store that a guardian keeps. This module owns its format, and does no I/O
//! apart from reading records through [`Store`].
//!
//! A copy is a log of *segments*, which hold runs of writes. The node appends what its commits have
//! changed. From time to time it also appends all its records, a few pages at a time, which is a
//! *pass*. Once a pass is complete, everything before it can go, so the log's size follows the
//! store's. A [`Head`] vouches for the log up to a point at which it gives exactly one commit.

mod changes;
mod cipher;
mod feed;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, io::Read};

use nitro_protocols::Address;
use serde::Deserialize;

pub use self::{
    changes::Changes,
    cipher::Cipher,
    feed::{Feed, Piece},
};
use self::{cipher::Link, feed::Log};
use crate::{Identity, Store, backup::frames, prelude::*};

/// One run of a node. A guardian takes writes only from the highest epoch that it has seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch {
    /// It comes first, so that no restart of an old copy outranks a restored node.
    pub restores: u64,
    pub run: u64,
}

/// What a node says of one of its commits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub epoch: Epoch,
    pub commit: u64,
    /// In Unix milliseconds.
    pub time: u64,
    /// The guardians of which a majority must have a commit before its signatures leave the node.
    pub members: Vec<Address>,
}

/// It reads as a store's header too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    format: u32,
    pub identity: Identity,
    pub stamp: Stamp,
    log: Log,
}

impl Head {
    /// Fills an empty store with the records of this head's commit. `next` gives the copy's segments
    /// in order. It fails unless they are exactly those that the node wrote.
    pub fn rebuild(
        &self,
        cipher: &Cipher,
        next: impl FnMut() -> Result<Vec<u8>>,
        store: &mut dyn Store,
    ) -> Result<()> {
        let (link, last) = (self.log.before_first, self.log.last);
        let mut plain = Plain { cipher, next, link, last, unread: VecDeque::new() };
        let mut merged = Vec::new();
        let mut merged_bytes = 0;
        while !plain.is_finished() {
            let writes = frames::read_batch(&mut plain)?.unwrap_or_default().into_writes()?;
            merged_bytes += writes.iter().map(changes::size_of).sum::<usize>();
            merged.extend(writes);
            // Most runs are tiny, and each commit is a disk sync.
            if merged_bytes >= COMMIT_BYTES {
                store.commit(crate::Batch::of(std::mem::take(&mut merged)))?;
                merged_bytes = 0;
            }
        }
        let mut last = crate::Batch::of(merged);
        Changes::begin_at(self.stamp.commit, &mut last);
        store.commit(last)
    }
}

const COMMIT_BYTES: usize = 1 << 20;

/// The segments of a log, decrypted and joined.
struct Plain<'a, F> {
    cipher: &'a Cipher,
    next: F,
    link: Link,
    last: Link,
    unread: VecDeque<u8>,
}

impl<F> Plain<'_, F> {
    fn is_finished(&self) -> bool {
        self.link == self.last && self.unread.is_empty()
    }
}

impl<F: FnMut() -> Result<Vec<u8>>> Read for Plain<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && self.link != self.last {
            let segment = (self.next)().map_err(io::Error::other)?;
            let altered = || StoreError::Backup("its copy is not what the node wrote".into());
            let opened = self.cipher.open_segment(self.link, &segment).ok_or_else(altered);
            let (link, plain) = opened.map_err(io::Error::other)?;
            (self.link, self.unread) = (link, plain.into());
        }
        self.unread.read(buffer)
    }
}

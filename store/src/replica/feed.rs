//! Works out what to append to one guardian's copy of the store. It only reads the store.

use serde::Deserialize;

use super::{Changes, Cipher, Head, Stamp, changes::size_of, cipher::Link};
use crate::{
    Store, Table,
    backup::{Cursor, frames},
    identity::FORMAT,
    prelude::*,
    writes::{Writes, key_of},
};

const SEGMENT_BYTES: usize = 128 << 10;
/// How much of the commits' writes one call of [`Feed::next`] takes on.
const CHANGED_BYTES: usize = 4 << 20;
/// How much of a pass it takes on at least. The node's thread does nothing else meanwhile.
const PASS_BYTES: usize = 128 << 10;
/// A log may grow by this much before a pass is worth making, however small the store.
const SLACK_BYTES: u64 = 256 << 10;

/// How a copy's log stands. Sizes are those of sealed segments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Log {
    pub(super) before_first: Link,
    pub(super) last: Link,
    bytes: u64,
    /// What it took when its last pass was complete.
    compacted_bytes: u64,
    pass: Option<Pass>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Pass {
    before_first: Link,
    bytes: u64,
    /// None once every record has been read.
    cursor: Option<Cursor>,
}

/// One append to a copy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Piece {
    /// A pass begins with this piece.
    pub begins_pass: bool,
    /// It may be empty.
    pub segment: Vec<u8>,
    /// A sealed [`Head`], if the copy gives the newest commit once it has this piece.
    pub head: Option<Vec<u8>>,
    /// That head needs nothing from before the last pass.
    pub ends_pass: bool,
}

#[derive(Debug)]
pub struct Feed {
    log: Log,
    /// The log has the changes up to this commit. None if it is not of this store's past.
    sent: Option<u64>,
    /// The log would give a whole store without the pass that is under way.
    is_whole: bool,
}

impl Feed {
    /// Goes on from a head of this store's own past. Without one, it sends the whole store.
    pub fn after(head: Option<&Head>) -> Self {
        let (log, sent) = (head.map(|it| it.log), head.map(|it| it.stamp.commit));
        Self { log: log.unwrap_or_default(), sent, is_whole: head.is_some() }
    }

    /// The first commit whose row it still needs.
    pub fn needs_from(&self) -> u64 {
        self.sent.unwrap_or_default()
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The size of the copy, which the next pass may need again.
    pub fn bytes(&self) -> u64 {
        self.log.bytes
    }

    /// Whether the copy lacks anything, apart from a pass that only frees space.
    pub fn lacks(&self, changes: &Changes) -> bool {
        !self.is_whole || self.sent != Some(changes.newest())
    }

    pub fn is_in_pass(&self) -> bool {
        self.log.pass.is_some()
    }

    /// The next pieces, of which there is at least one. `stamp` is that of the store's last commit.
    pub fn next(
        &mut self,
        store: &dyn Store,
        changes: &Changes,
        cipher: &Cipher,
        stamp: &Stamp,
    ) -> Result<Vec<Piece>> {
        let sent = self.sent.filter(|sent| changes.reach(*sent));
        let Log { last, bytes, compacted_bytes, pass, .. } = self.log;
        let is_bloated = pass.is_none() && bytes > 2 * compacted_bytes + SLACK_BYTES;
        let begins_pass = sent.is_none() || is_bloated;
        if begins_pass {
            let cursor = Some(Cursor::default());
            self.log.pass = Some(Pass { before_first: last, bytes: 0, cursor });
            self.is_whole &= sent.is_some();
        }
        let (mut writes, sent) = (Writes::new(), sent.unwrap_or(changes.newest()));
        self.sent = Some(changes.read_after(store, sent, CHANGED_BYTES, &mut writes)?);
        self.read_pages(store, &mut writes)?;

        let mut pieces = self.seal(cipher, &writes)?;
        let mut last = pieces.pop().unwrap_or_default();
        if self.sent == Some(changes.newest()) {
            if let Some(pass) = self.log.pass.take_if(|pass| pass.cursor.is_none()) {
                let Pass { before_first, bytes, .. } = pass;
                self.log = Log { before_first, bytes, compacted_bytes: bytes, ..self.log };
                (self.is_whole, last.ends_pass) = (true, true);
            }
            let (identity, stamp) = (cipher.identity, stamp.clone());
            let head = Head { format: FORMAT, identity, stamp, log: self.log };
            last.head = self.is_whole.then(|| cipher.seal_head(&head)).transpose()?;
        }
        pieces.push(last);
        pieces[0].begins_pass = begins_pass;
        Ok(pieces)
    }

    /// A pass reads at least as much as has changed, so that it ends however fast the store grows.
    fn read_pages(&mut self, store: &dyn Store, writes: &mut Writes) -> Result<()> {
        let Some(pass) = &mut self.log.pass else { return Ok(()) };
        let changed: usize = writes.values().flatten().map(Vec::len).sum();
        let mut left = PASS_BYTES + 2 * changed;
        while left > 0
            && let Some(cursor) = &mut pass.cursor
        {
            cursor.skip(Table::Change);
            let Some(page) = cursor.next_page(store)? else {
                pass.cursor = None;
                break;
            };
            left = left.saturating_sub(page.iter().map(size_of).sum());
            writes.extend(page.into_iter().map(|(table, key, value)| (key_of(table, key), value)));
        }
        Ok(())
    }

    fn seal(&mut self, cipher: &Cipher, writes: &Writes) -> Result<Vec<Piece>> {
        let frame = if writes.is_empty() { Vec::new() } else { frames::pack_writes(writes)? };
        let seal = |chunk| {
            let (link, segment) = cipher.seal_segment(self.log.last, chunk)?;
            let bytes = segment.len() as u64;
            (self.log.last, self.log.bytes) = (link, self.log.bytes + bytes);
            self.log.pass.iter_mut().for_each(|pass| pass.bytes += bytes);
            Ok(Piece { segment, ..Piece::default() })
        };
        frame.chunks(SEGMENT_BYTES).map(seal).collect()
    }
}

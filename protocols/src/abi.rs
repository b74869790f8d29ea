//! A single-pass writer for the few `abi.encode` layouts that are hashed on every update.
//!
//! The general encoder builds a tree of tokens first, which costs more than the hash itself.

use crate::ids::{Hash, keccak};

const WORD: usize = 32;

pub(crate) struct Writer(Vec<u8>);

impl Default for Writer {
    /// Reserves enough memory for a payment channel's state.
    fn default() -> Self {
        Self(Vec::with_capacity(30 * WORD))
    }
}

/// A head word that will hold the distance from `base` to a dynamic value.
#[must_use]
pub(crate) struct Offset {
    at: usize,
    base: usize,
}

fn number(value: u64) -> [u8; WORD] {
    let mut word = [0; WORD];
    word[24..].copy_from_slice(&value.to_be_bytes());
    word
}

impl Writer {
    pub(crate) fn position(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn word(&mut self, word: Hash) {
        self.0.extend_from_slice(&word.0);
    }

    pub(crate) fn number(&mut self, value: u64) {
        self.0.extend_from_slice(&number(value));
    }

    /// Leaves room for the offset of a dynamic member of the tuple that starts at `base`.
    pub(crate) fn offset(&mut self, base: usize) -> Offset {
        let at = self.position();
        self.number(0);
        Offset { at, base }
    }

    /// Points `offset` at what is written next.
    pub(crate) fn land(&mut self, offset: Offset) {
        let distance = (self.position() - offset.base) as u64;
        self.0[offset.at..offset.at + WORD].copy_from_slice(&number(distance));
    }

    pub(crate) fn bytes(&mut self, offset: Offset, bytes: &[u8]) {
        self.land(offset);
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
        self.0.resize(self.0.len().next_multiple_of(WORD), 0);
    }

    /// An array of dynamic tuples.
    pub(crate) fn tuples<T>(&mut self, offset: Offset, items: &[T], write: fn(&T, &mut Self)) {
        self.land(offset);
        self.number(items.len() as u64);
        let base = self.position();
        self.0.resize(base + items.len() * WORD, 0);
        for (index, item) in items.iter().enumerate() {
            self.land(Offset { at: base + index * WORD, base });
            write(item, self);
        }
    }

    pub(crate) fn hash(&self) -> Hash {
        keccak(&self.0)
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

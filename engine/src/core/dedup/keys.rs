//! The first answer to each call that came with an idempotency key.
//!
//! A caller's own key is one record. A client that makes keys by itself numbers them within a
//! session, whose answers share a fixed window of rows: each number overwrites the one a window
//! before it. A row that holds a higher number proves that a key is too old to answer.

use std::collections::BTreeMap;

use nitro_protocols::{Hash, Millis, keccak};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::{
    HOUR,
    archive::{Archive, Archived},
};
use crate::api::{Error, ErrorKind, Reply};

/// The answers that one session keeps.
const WINDOW: u64 = 16_384;
/// A session's answers take no memory, so this many count as one key against the quota.
const ANSWERS_PER_KEY: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    Named(Hash),
    /// `auto:SESSION:NUMBER`.
    Numbered {
        session: Hash,
        number: u64,
    },
}

impl Key {
    pub(crate) fn new(text: &str) -> Self {
        let parts = text.rsplit_once(':').filter(|(session, _)| session.starts_with("auto:"));
        let numbered = parts.and_then(|(session, number)| {
            // No caller's text starts with this byte, which is not UTF-8.
            let session = keccak(&[&[0xff], session.as_bytes()].concat());
            Some(Self::Numbered { session, number: number.parse().ok()? })
        });
        numbered.unwrap_or_else(|| Self::Named(keccak(text.as_bytes())))
    }

    fn hash(self) -> Hash {
        let (Self::Named(hash) | Self::Numbered { session: hash, .. }) = self;
        hash
    }
}

/// The first reply under a key. It is committed together with the call's effects.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FirstAnswer {
    pub(crate) request: Hash,
    pub(crate) reply: Reply,
    /// The reply names a route that is being tried, and no caller has been given it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_tentative: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Session {
    /// The first row of its window.
    start: u64,
    highest: u64,
}

impl Session {
    fn row(&self, number: u64) -> u64 {
        self.start.saturating_add(number % WINDOW)
    }

    fn rows_in_use(&self) -> u64 {
        self.highest.min(WINDOW - 1) + 1
    }

    fn weight(&self) -> u64 {
        self.rows_in_use().div_ceil(ANSWERS_PER_KEY)
    }
}

/// A named key has a value, and a session's record has the session.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    key: Hash,
    value: Option<FirstAnswer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<Session>,
    #[serde(default)]
    at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<Hash>,
}

impl Archived for Record {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.key)
    }

    fn stored_at(&self) -> Millis {
        self.at
    }

    fn owner(&self) -> Hash {
        self.owner.unwrap_or(Hash::ZERO)
    }

    fn weight(&self) -> u64 {
        self.session.map_or(1, |session| session.weight())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Numbered {
    number: u64,
    answer: FirstAnswer,
}

pub(crate) struct Keys {
    archive: Archive<Record>,
    uncommitted: BTreeMap<u64, Numbered>,
}

impl Keys {
    pub(crate) fn restore(store: &dyn Store, quota: u64) -> Result<Self, StoreError> {
        let archive = Archive::restore(store, Table::Idempotency, quota)?;
        Ok(Self { archive, uncommitted: BTreeMap::new() })
    }

    /// The key's first answer. Without one the call is new, and may run unless this refuses it.
    /// `caller` is the hash of its token, or none for the operator.
    pub(crate) fn look_up(
        &self,
        store: &dyn Store,
        key: Key,
        caller: Option<Hash>,
    ) -> Result<Result<Option<FirstAnswer>, Error>, StoreError> {
        let Some((_, record)) = self.archive.find(store, key.hash())? else {
            let room = self.archive.check_room(caller.unwrap_or(Hash::ZERO));
            return Ok(room.map(|()| None).map_err(too_many));
        };
        let (Key::Numbered { number, .. }, Some(session)) = (key, record.session) else {
            return Ok(Ok(record.value));
        };
        let grown = Session { highest: number, ..session };
        if grown.weight() > session.weight()
            && let Err(limit) = self.archive.check_room(record.owner())
        {
            return Ok(Err(too_many(limit)));
        }
        let row = session.row(number);
        let held = match self.uncommitted.get(&row) {
            _ if number > session.highest => None,
            Some(held) => Some(held.clone()),
            None => store.load::<Numbered>(Table::AutomaticKey, row)?,
        };
        Ok(match held.filter(|held| held.number >= number) {
            Some(held) if held.number > number => Err(forgotten()),
            held => Ok(held.map(|held| held.answer)),
        })
    }

    pub(crate) fn set(
        &mut self,
        store: &dyn Store,
        key: Key,
        answer: FirstAnswer,
        caller: Option<Hash>,
        now: Millis,
    ) -> Result<(), StoreError> {
        let old = self.archive.find(store, key.hash())?;
        let blank = Record { key: key.hash(), value: None, session: None, at: now, owner: caller };
        let mut new = old.as_ref().map_or(blank, |(_, old)| old.clone());
        match key {
            Key::Named(_) => new.value = Some(answer),
            Key::Numbered { number, .. } => {
                // A route can take so long to find that a later number has the row by now.
                let found = self.look_up(store, key, caller)?;
                if found.is_err_and(|it| it.kind == ErrorKind::KeyForgotten) {
                    return Ok(());
                }
                let start = self.archive.next_row().saturating_mul(WINDOW);
                let session = new.session.get_or_insert(Session { start, highest: number });
                session.highest = session.highest.max(number);
                self.uncommitted.insert(session.row(number), Numbered { number, answer });
                if now >= new.at.saturating_add(HOUR) {
                    new.at = now;
                }
            }
        }
        match old {
            Some((row, old)) => self.archive.replace(row, &old, new),
            None => self.archive.push(new),
        }
        Ok(())
    }

    pub(crate) fn expire(
        &mut self,
        store: &dyn Store,
        now: Millis,
        batch: &mut Batch,
    ) -> Result<(), StoreError> {
        for session in self.archive.expire(store, now)?.iter().filter_map(|it| it.session) {
            for number in 0..session.rows_in_use() {
                batch.delete(Table::AutomaticKey, session.row(number));
            }
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.archive.flush(batch);
        for (row, numbered) in std::mem::take(&mut self.uncommitted) {
            batch.put(Table::AutomaticKey, row, &numbered);
        }
    }
}

fn too_many(limit: u64) -> Error {
    let message = format!(
        "this caller has used up its quota of {limit} idempotency keys a day: number your keys as \
         auto:SESSION:1, auto:SESSION:2 and so on, or raise --retained-idempotency-keys"
    );
    Error::new(ErrorKind::Busy, message).with("limit", limit)
}

fn forgotten() -> Error {
    let message = format!(
        "this call was not run, and its first attempt may have been: the session of its \
         idempotency key has made over {WINDOW} calls since, so check what it was to change"
    );
    Error::new(ErrorKind::KeyForgotten, message).with("limit", WINDOW)
}

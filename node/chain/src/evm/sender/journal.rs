//! Every transaction that may be in a mempool or in an unconfirmed block, by nonce.

use std::collections::BTreeMap;

use nitro_engine::{
    Stopped,
    api::{Entry, EntryKind},
};
use nitro_protocols::{Amount, ChannelId, Hash};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use crate::evm::{
    Error,
    fees::Fees,
    port::{Engine, Parts},
    wallet::book::{self, Book, Record},
};

const PART: &str = "slots";
const OWN_PART: &str = "own-slots";
const GAS_PART: &str = "gas";
/// If an older attempt lands after all, its call is seen to revert and is not sent again.
const ATTEMPTS_KEPT: usize = 32;

/// The calls are not in it: the engine wants them again after a restart.
#[derive(Debug)]
pub(super) struct Journal {
    pub slots: BTreeMap<u64, Slot>,
    /// What channels have cost, in wei. None for an account that serves no channel.
    gas_spent: Option<Amount>,
    /// For the books, what the nonces that were counted since the last save have cost.
    spent: Vec<Entry>,
    pub is_saved: bool,
}

/// The transactions signed with one nonce, of which one at most can land.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Slot {
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// What it cost is in the total and in the books, which are always written with it.
    #[serde(default)]
    pub is_counted: bool,
    #[serde(skip)]
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub hash: Hash,
    /// The channel served. None for a transfer, a collection, or a transaction that only uses up its nonce.
    pub channel: Option<ChannelId>,
    /// Of what the transaction does, apart from its nonce and fees.
    pub digest: Hash,
    pub gas: u64,
    pub fees: Fees,
    /// Block time.
    pub offered_at: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Unsent,
    Sent(Instant),
    /// The nonce is used. `done` is the digest of our attempt, if one succeeded.
    Mined {
        done: Option<Hash>,
        is_confirmed: bool,
    },
}

pub(in crate::evm) fn check_parts(parts: &Parts) -> Result<(), Error> {
    parts.check::<BTreeMap<u64, Slot>>(PART)?;
    parts.check::<BTreeMap<u64, Slot>>(OWN_PART)?;
    parts.check::<Amount>(GAS_PART)?;
    parts.check::<Vec<Record>>(book::PART)
}

impl Journal {
    pub(super) fn load(engine: &mut Engine, book: &Book, pays_gas: bool) -> Self {
        let gas_spent = pays_gas.then(|| engine.load(GAS_PART));
        gas_spent.map(|spent| book.gas_spent.send_replace(spent));
        Self {
            slots: engine.load(if pays_gas { PART } else { OWN_PART }),
            gas_spent,
            spent: Vec::new(),
            is_saved: true,
        }
    }

    /// Writes it with the transfers, if either has changed.
    pub(super) async fn save(&mut self, book: &Book) -> Result<(), Stopped> {
        if self.is_saved && book.is_saved() {
            return Ok(());
        }
        let parts = match self.gas_spent {
            Some(spent) => vec![(PART, json!(self.slots)), (GAS_PART, json!(spent))],
            None => vec![(OWN_PART, json!(self.slots))],
        };
        book.save(parts, std::mem::take(&mut self.spent)).await?;
        self.gas_spent.map(|spent| book.gas_spent.send_replace(spent));
        self.is_saved = true;
        Ok(())
    }

    /// Adds what a nonce has cost, unless that was done before a restart.
    pub(super) fn count(&mut self, nonce: u64, spent: Vec<Entry>) {
        if let Some(slot) = self.slots.get_mut(&nonce).filter(|slot| !slot.is_counted) {
            slot.is_counted = true;
            let on_channels =
                spent.iter().filter(|it| it.kind == EntryKind::Gas && it.channel_id.is_some());
            let fee = Amount::saturating_sum(on_channels.map(|it| it.amount.gain()));
            self.gas_spent = self.gas_spent.map(|spent| spent.saturating_add(fee));
            self.spent.extend(spent);
            self.is_saved = false;
        }
    }

    /// The newest attempt of each nonce that is not yet used.
    pub(super) fn pending(&self) -> impl Iterator<Item = (u64, &Attempt)> {
        let slots = self.slots.iter().filter(|(_, slot)| !matches!(slot.fate, Fate::Mined { .. }));
        slots.filter_map(|(nonce, slot)| Some((*nonce, slot.attempts.last()?)))
    }

    pub(super) fn pending_with(&self, digest: Hash) -> Option<(u64, &Attempt)> {
        self.pending().find(|(_, attempt)| attempt.digest == digest)
    }

    /// Whether a call of `channel`, or an approval for one, is pending.
    pub(super) fn serves(&self, channel: ChannelId) -> bool {
        self.pending().any(|(_, attempt)| attempt.channel == Some(channel))
    }

    pub(super) fn newest(&self, nonce: u64) -> Option<(&Attempt, Fate)> {
        self.slots.get(&nonce).and_then(|slot| Some((slot.attempts.last()?, slot.fate)))
    }

    /// Whether every nonce that a transaction for `channel` was signed with is used for good.
    pub(super) fn is_quiet(&self, channel: ChannelId) -> bool {
        self.slots.values().all(|slot| {
            let may_serve = slot.attempts.len() >= ATTEMPTS_KEPT
                || slot.attempts.iter().any(|attempt| attempt.channel == Some(channel));
            !may_serve || matches!(slot.fate, Fate::Mined { is_confirmed: true, .. })
        })
    }

    /// What has succeeded in a block.
    pub(super) fn done(&self) -> impl Iterator<Item = Hash> {
        self.slots.values().filter_map(|slot| match slot.fate {
            Fate::Mined { done, .. } => done,
            _ => None,
        })
    }

    pub(super) fn push(&mut self, nonce: u64, attempt: Attempt) {
        let slot = self.slots.entry(nonce).or_default();
        // One more than is kept, so that a slot still looks full after a `pop`.
        if slot.attempts.len() > ATTEMPTS_KEPT {
            slot.attempts.remove(0);
        }
        slot.attempts.push(attempt);
        slot.fate = Fate::Unsent;
        self.is_saved = false;
    }

    /// Takes back a nonce's newest attempt, which no mempool has.
    pub(super) fn pop(&mut self, nonce: u64) {
        let Some(slot) = self.slots.get_mut(&nonce) else { return };
        slot.attempts.pop();
        if slot.attempts.is_empty() {
            self.slots.remove(&nonce);
        }
    }

    pub(super) fn set(&mut self, nonce: u64, fate: Fate) {
        self.slots.entry(nonce).and_modify(|slot| slot.fate = fate);
    }
}

//! The transfers out of the wallet, which its callers and the senders share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};

use nitro_engine::{
    Stopped,
    api::Entry,
    chain::{Transfer, TransferStatus, WalletError},
};
use nitro_protocols::{Address, Amount, Hash, keccak};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use crate::evm::{abi, eth::Action, port::Engine};

pub(in crate::evm) const PART: &str = "transfers";
/// A record is the promise that its id sends nothing twice, so it lasts this long in block time.
const KEPT_FOR_SECONDS: u64 = 86_400;
/// The journal is written whole, so older records that have ended are forgotten beyond this count.
const RECORDS_KEPT: usize = 1000;
/// Past this many records that cannot be forgotten yet, new transfers are refused.
const MOST_RECORDS: usize = 2000;

/// A transfer lands once because it holds one nonce at a time. It takes another only when a
/// confirmed block shows that a different transaction of ours has used the first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::evm) struct Record {
    pub transfer: Transfer,
    pub gas: u64,
    /// The reserve that it must leave.
    pub keep: Amount,
    /// The block at which it was accepted, and that block's time.
    pub block: u64,
    pub time: u64,
    /// The account's first unused nonce, as last seen.
    pub next_nonce: u64,
    /// A start found nonces used by transactions that the journal lacks. The store may be an old
    /// copy, and the transfer among them.
    pub is_doubtful: bool,
    pub nonce: Option<u64>,
    /// Every transaction signed for it with that nonce.
    pub hashes: Vec<Hash>,
    /// It is given up, and its nonce is being used up so that it cannot land.
    pub is_cancelled: bool,
}

/// The id of the transfer that brings the node's own account the gas for another. No caller's id
/// has a control character.
pub(in crate::evm) fn fuel_id(id: &str) -> String {
    format!("{id}\tgas")
}

pub(super) fn action(asset: Address, to: Address, amount: Amount) -> Action {
    if asset == Address::ZERO {
        return Action { to: Some(to), value: amount, data: Vec::new() };
    }
    Action::call(asset, abi::words("transfer(address,uint256)", &[to.to_word(), amount.to_word()]))
}

impl Record {
    pub(in crate::evm) fn id(&self) -> &str {
        &self.transfer.order.id
    }

    pub(in crate::evm) fn action(&self) -> Action {
        action(self.transfer.order.asset, self.transfer.order.to, self.transfer.amount)
    }

    /// Two transfers may do just the same, so this goes by the id.
    pub(in crate::evm) fn digest(&self) -> Hash {
        keccak(format!("transfer {}", self.id()).as_bytes())
    }

    pub(in crate::evm) fn is_unmined(&self) -> bool {
        matches!(self.transfer.status, TransferStatus::Queued | TransferStatus::Pending)
    }

    pub(in crate::evm) fn set(&mut self, status: TransferStatus, reason: Option<String>) {
        (self.transfer.status, self.transfer.reason) = (status, reason);
        if status.is_final() {
            self.hashes.clear();
        }
    }
}

/// The deposits that channels want and that are in no block.
#[derive(Debug, Clone, Default)]
pub(in crate::evm) struct Deposits {
    pub count: u64,
    pub amounts: BTreeMap<Address, Amount>,
}

#[derive(Default)]
struct Working {
    /// Oldest first.
    records: Vec<Record>,
    /// How many changes they have had, and how many of those are on disk.
    changes: u64,
    changes_saved: u64,
}

#[derive(Default)]
pub(in crate::evm) struct Book {
    working: Mutex<Working>,
    saving: tokio::sync::Mutex<()>,
    /// Weak, as the engine holds the wallet.
    engine: OnceLock<Weak<Engine>>,
    /// What callers are told: the records on disk. None until the client runs.
    pub saved: watch::Sender<Option<Vec<Record>>>,
    pub gas_spent: watch::Sender<Amount>,
    pub deposits: watch::Sender<Deposits>,
    /// Wakes the client's loop.
    pub accepted: Notify,
}

impl Book {
    /// Reads the stored records, and keeps a way to the engine for as long as the result lives.
    pub(in crate::evm) fn open(&self, mut engine: Engine) -> Arc<Engine> {
        let records: Vec<Record> = engine.load(PART);
        let engine = Arc::new(engine);
        self.engine.set(Arc::downgrade(&engine)).ok();
        self.with(|working| working.records.clone_from(&records));
        self.saved.send_replace(Some(records));
        engine
    }

    fn with<T>(&self, act: impl FnOnce(&mut Working) -> T) -> T {
        act(&mut self.working.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(in crate::evm) fn select(&self, wanted: impl Fn(&Record) -> bool) -> Vec<Record> {
        self.with(|working| working.records.iter().filter(|it| wanted(it)).cloned().collect())
    }

    pub(in crate::evm) fn changes(&self) -> u64 {
        self.with(|working| working.changes)
    }

    pub(in crate::evm) fn is_saved(&self) -> bool {
        self.with(|working| working.changes == working.changes_saved)
    }

    pub(super) fn add(&self, new: Vec<Record>) -> Result<(), WalletError> {
        let now = new.iter().map(|record| record.time).max().unwrap_or_default();
        let is_old = |record: &Record| {
            record.transfer.status.is_final() && now.saturating_sub(record.time) > KEPT_FOR_SECONDS
        };
        self.with(|working| {
            if working.records.iter().filter(|it| !is_old(it)).count() + new.len() > MOST_RECORDS {
                return Err(WalletError::TooMany(MOST_RECORDS));
            }
            working.records.extend(new);
            let mut excess = working.records.len().saturating_sub(RECORDS_KEPT);
            working.records.retain(|record| {
                let goes = excess > 0 && is_old(record);
                excess -= usize::from(goes);
                !goes
            });
            working.changes += 1;
            Ok(())
        })?;
        self.accepted.notify_one();
        Ok(())
    }

    /// Changes the open record that has this digest, if there is one.
    pub(in crate::evm) fn update(&self, digest: Hash, change: impl FnOnce(&mut Record)) {
        self.with(|working| {
            let mut open = working.records.iter_mut().filter(|it| !it.transfer.status.is_final());
            let Some(record) = open.find(|record| record.digest() == digest) else { return };
            let before = record.clone();
            change(record);
            working.changes += u64::from(*record != before);
        });
    }

    /// Writes the records, in one commit with these other parts of the journal and these entries.
    pub(in crate::evm) async fn save(
        &self,
        mut parts: Vec<(&str, Value)>,
        spent: Vec<Entry>,
    ) -> Result<(), Stopped> {
        let _turn = self.saving.lock().await;
        let engine = self.engine.get().and_then(Weak::upgrade).ok_or(Stopped)?;
        let unsaved = self
            .with(|it| (it.changes != it.changes_saved).then(|| (it.records.clone(), it.changes)));
        parts.extend(unsaved.as_ref().map(|(records, _)| (PART, json!(records))));
        if !parts.is_empty() {
            engine.save_all(parts, spent).await?;
        }
        if let Some((records, changes)) = unsaved {
            self.with(|working| working.changes_saved = changes);
            self.saved.send_replace(Some(records));
        }
        Ok(())
    }
}

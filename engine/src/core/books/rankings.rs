//! Sales by path and by payer. A minute's are stored once it is over, and added to those of its hour,
//! its day and its span of 32 days. So a few hundred rows cover any period, and each has a bounded size.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use nitro_protocols::Address;
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use crate::{
    api::{Entry, EntryKind, Flows, SignedAmount},
    core::storage::Storage,
};

/// In minutes. Each is a multiple of the one before.
const SPANS: [u64; 4] = [1, 60, 1440, 32 * 1440];
/// How many paths, and how many payers, a row names for each asset.
const KEPT: usize = 200;
/// How many payers the last minute names, before its best are kept.
const MOST_PAYERS: usize = 16_384;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sold(pub(super) i64, pub(super) SignedAmount, pub(super) SignedAmount);

impl Sold {
    fn add(&mut self, Self(count, sales, refunds): Self) {
        *self = Self(self.0 + count, self.1 + sales, self.2 + refunds);
    }
}

/// The count of sales, their sum and the sum of refunds, by path or by payer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Ranking<K: Ord>(BTreeMap<K, Sold>);

impl<K: Ord + Clone> Ranking<K> {
    fn add(&mut self, key: &K, sold: Sold) {
        self.0.entry(key.clone()).or_default().add(sold);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(key, sold)| self.add(key, *sold));
    }

    fn best(&self, count: usize) -> Vec<(K, Sold)> {
        let mut all: Vec<_> = self.0.iter().filter(|(_, it)| **it != Sold::default()).collect();
        all.sort_by_key(|(_, Sold(_, sales, _))| Reverse(*sales));
        all.into_iter().take(count).map(|(key, sold)| (key.clone(), *sold)).collect()
    }

    fn trim(&mut self) {
        self.0 = self.best(KEPT).into_iter().collect();
    }

    /// The `count` highest, and then a row without a key for what they leave of `total`.
    pub(super) fn rows(
        &self,
        count: usize,
        total: &Flows,
    ) -> impl Iterator<Item = (Option<K>, Sold)> {
        let (best, mut rest) =
            (self.best(count), Sold(total.sale_count, total.sales, total.refunds));
        best.iter().for_each(|(_, it)| rest.add(Sold(-it.0, -it.1, -it.2)));
        let rest = (rest != Sold::default()).then_some((None, rest));
        best.into_iter().map(|(key, sold)| (Some(key), sold)).chain(rest)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct AssetRankings {
    pub(super) paths: Ranking<String>,
    pub(super) payers: Ranking<Address>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Rankings(BTreeMap<Address, AssetRankings>);

/// The row of the span of this length that has this minute.
fn key(span: u64, minute: u64) -> u64 {
    (span << 40) | (minute / span)
}

impl Rankings {
    /// A buyer chooses its paths, so only so many in a minute get entries of their own.
    pub(super) fn has_room_for(&self, asset: Address, path: &str) -> bool {
        self.0.get(&asset).is_none_or(|it| it.paths.0.len() < KEPT || it.paths.0.contains_key(path))
    }

    pub(super) fn count(&mut self, entry: &Entry) {
        let none = SignedAmount::default();
        let sold = match entry.kind {
            EntryKind::Sale | EntryKind::ExactSale => Sold(entry.count, entry.amount, none),
            EntryKind::Refund | EntryKind::WalletRefund => Sold(0, none, entry.amount),
            _ => return,
        };
        let AssetRankings { paths, payers } = self.0.entry(entry.asset).or_default();
        entry.path.iter().for_each(|path| paths.add(path, sold));
        let has_room =
            |payer: &Address| payers.0.len() < MOST_PAYERS || payers.0.contains_key(payer);
        if let Some(payer) = entry.counterparty.filter(has_room) {
            payers.add(&payer, sold);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (asset, other) in &other.0 {
            let AssetRankings { paths, payers } = self.0.entry(*asset).or_default();
            paths.merge(&other.paths);
            payers.merge(&other.payers);
        }
    }

    pub(super) fn take(&mut self, asset: Address) -> AssetRankings {
        self.0.remove(&asset).unwrap_or_default()
    }

    /// Adds a minute that is over to each span that has it.
    pub(super) fn store(self, storage: &mut Storage, minute: u64) -> Result<(), StoreError> {
        for span in SPANS.into_iter().filter(|_| !self.0.is_empty()) {
            let key = key(span, minute);
            let mut row: Self = storage.store.load(Table::Ranking, key)?.unwrap_or_default();
            row.merge(&self);
            for AssetRankings { paths, payers } in row.0.values_mut() {
                paths.trim();
                payers.trim();
            }
            storage.batch.put(Table::Ranking, key, &row);
        }
        Ok(())
    }

    /// Deletes the spans that have `minute`, unless they also have `next`, the first minute that stays.
    pub(super) fn forget(batch: &mut Batch, minute: u64, next: u64) {
        for span in SPANS.into_iter().filter(|span| minute / span != next / span) {
            batch.delete(Table::Ranking, key(span, minute));
        }
    }

    /// The stored sales of these minutes, from the longest spans that fit.
    pub(super) fn load(store: &dyn Store, minutes: Range<u64>) -> Result<Self, StoreError> {
        let (mut sum, mut at) = (Self::default(), minutes.start);
        while at < minutes.end {
            let fits = |span: &u64| at.is_multiple_of(*span) && at + span <= minutes.end;
            let span = SPANS.into_iter().rfind(fits).unwrap_or(1);
            let row = store.load(Table::Ranking, key(span, at))?;
            row.iter().for_each(|row| sum.merge(row));
            at += span;
        }
        Ok(sum)
    }
}

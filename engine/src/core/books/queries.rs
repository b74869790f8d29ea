//! Reads the journal a page at a time, and the totals of a period.

use std::{collections::BTreeSet, ops::Range};

use nitro_protocols::{Address, Millis};
use nitro_store::{Store, StoreError, Table};

use super::{
    Books, ByAsset, MINUTE, Running,
    rankings::{Rankings, Sold},
};
use crate::{
    api::{
        AssetTotals, BookBalance, Bucket, Error, GetTotals, Journal, ListEntries, PathSales,
        PayerSales, Seconds, Timestamp, Totals,
    },
    config::Config,
    core::{reply::Fault, storage::Span},
};

const MOST_BUCKETS: u64 = 400;
const DEFAULT_TOP: usize = 10;
const MOST_TOP: usize = 100;

fn start_of(minute: u64) -> Timestamp {
    Timestamp(minute.saturating_mul(MINUTE))
}

fn of(totals: &ByAsset, asset: Address) -> Running {
    totals.get(&asset).copied().unwrap_or_default()
}

/// The minute at which each bucket starts.
fn bucket_starts(period: &Range<u64>, bucket: Option<Seconds>) -> Result<Vec<u64>, Error> {
    let Some(Seconds(seconds)) = bucket else { return Ok(Vec::new()) };
    if seconds == 0 || !seconds.is_multiple_of(60) {
        return Err(Error::invalid("bucket is a whole number of minutes, like \"5m\" or \"1d\""));
    }
    let count = (period.end - period.start).div_ceil(seconds / 60);
    if count > MOST_BUCKETS {
        let message = format!(
            "the period has more than {MOST_BUCKETS} buckets: give a longer bucket or a later since"
        );
        return Err(Error::invalid(message));
    }
    Ok((0..count).map(|n| period.start + n * (seconds / 60)).collect())
}

impl Books {
    /// In minutes.
    fn period(
        &self,
        (since, until): (Option<Timestamp>, Option<Timestamp>),
        now: Millis,
    ) -> Result<Range<u64>, Error> {
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since must not be after until"));
        }
        let [since, until] = [since, until].map(|at| at.map(|at| at.0.div_ceil(MINUTE)));
        let (first, last) = self.minutes.unwrap_or((now / MINUTE, 0));
        let end = until.unwrap_or((last.max(now / MINUTE) + 1).max(since.unwrap_or_default()));
        Ok(since.unwrap_or(first.min(end))..end)
    }

    /// The totals of all entries before each of these minutes, which are in order.
    fn totals_before(&self, store: &dyn Store, edges: &[u64]) -> Result<Vec<ByAsset>, StoreError> {
        let (mut totals, mut found) = (Vec::new(), None::<(u64, ByAsset)>);
        for &edge in edges {
            // A minute without a row moved nothing, so the next row has the same totals.
            if found.as_ref().is_none_or(|(minute, _)| *minute < edge) {
                let row = store.load_page(Table::Totals, edge, 1)?.pop();
                found = row.or_else(|| Some((u64::MAX, self.running.clone())));
            }
            totals.extend(found.iter().map(|(_, row)| row.clone()));
        }
        Ok(totals)
    }

    fn assets(&self, config: &Config) -> BTreeSet<Address> {
        config.assets().chain(self.running.keys().copied()).collect()
    }

    /// Up to `limit` entries, from the id `first` on. No entry changes once it has been listed, so
    /// that the pages add up to the last one's balances.
    pub(crate) fn list(
        &mut self,
        (store, config, now): (&dyn Store, &Config, Millis),
        params: &ListEntries,
        (first, limit): (u64, usize),
    ) -> Result<Journal, Fault> {
        let period = self.period((params.since, params.until), now)?;
        let (since, until) = (start_of(period.start), start_of(period.end));
        let kept_since = since.max(start_of(self.minutes.unwrap_or_default().0));
        let span =
            Span { since: Some(kept_since), until: Some(until), first, limit, is_sparse: false };
        let (items, next) = self.journal.page(store, &span, Some)?;
        if let Some(last) = items.last() {
            self.growing.retain(|_, entry| entry.entry_id > last.entry_id);
        }
        // An entry that has added up to nothing has no row, and may lie behind the cursor too.
        self.growing.retain(|_, entry| !entry.amount.is_zero());
        let ends = self.totals_before(store, &[period.start, period.end])?;
        let balances = self.assets(config).into_iter().map(|asset| {
            let [opening, closing] = [0, 1].map(|end| of(&ends[end], asset).balance());
            BookBalance { asset, opening, closing }
        });
        Ok(Journal { since, until, items, next, balances: balances.collect() })
    }

    pub(crate) fn totals(
        &self,
        (store, config, now): (&dyn Store, &Config, Millis),
        params: &GetTotals,
    ) -> Result<Totals, Fault> {
        let top = params.top.unwrap_or(DEFAULT_TOP);
        if top > MOST_TOP {
            return Err(Error::invalid(format!("top is at most {MOST_TOP}")).into());
        }
        let period = self.period((params.since, params.until), now)?;
        let starts = bucket_starts(&period, params.bucket)?;
        let edges = [&[period.start], &starts[..], &[period.end]].concat();
        let totals = self.totals_before(store, &edges)?;
        let mut rankings =
            if top == 0 { Rankings::default() } else { self.rankings_of(store, &period)? };
        let assets = self.assets(config).into_iter().map(|asset| {
            let [opening, closing] = [0, edges.len() - 1].map(|edge| of(&totals[edge], asset));
            let (total, ranked) = (closing.flows - opening.flows, rankings.take(asset));
            let buckets = starts.iter().zip(totals[1..].windows(2)).map(|(start, ends)| Bucket {
                start: start_of(*start),
                total: of(&ends[1], asset).flows - of(&ends[0], asset).flows,
            });
            let by_path = |(path, Sold(sale_count, sales, refunds))| PathSales {
                path,
                sale_count,
                sales,
                refunds,
            };
            let by_payer = |(payer, Sold(sale_count, sales, refunds))| PayerSales {
                payer,
                sale_count,
                sales,
                refunds,
            };
            AssetTotals {
                asset,
                opening: opening.balance(),
                closing: closing.balance(),
                total,
                buckets: buckets.collect(),
                sales_by_path: ranked.paths.rows(top, &total).map(by_path).collect(),
                sales_by_payer: ranked.payers.rows(top, &total).map(by_payer).collect(),
            }
        });
        let (since, until) = (start_of(period.start), start_of(period.end));
        Ok(Totals { since, until, assets: assets.collect() })
    }

    fn rankings_of(&self, store: &dyn Store, period: &Range<u64>) -> Result<Rankings, StoreError> {
        let (first, last) = self.minutes.unwrap_or_default();
        let mut rankings = Rankings::load(store, period.start.max(first)..period.end.min(last))?;
        if period.contains(&last) {
            rankings.merge(&self.rankings);
        }
        Ok(rankings)
    }
}

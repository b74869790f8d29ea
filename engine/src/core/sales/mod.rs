//! Owns the record of sales, and what is still open about them: ceilings, x402 authorizations and
//! refunds from the wallet. It touches only their tables, the books and the event log, and no channel.

mod collections;
mod listing;
mod refunds;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, ChannelId, Hash, Millis};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

pub(crate) use self::collections::selling;
use self::rows::Rows;
use crate::{
    api::{
        Charge, Collection, Error, ErrorKind, EventData, Repayment, Sale, SaleKind, SaleStatus,
        Timestamp,
    },
    config::millis,
    core::{
        env::Env,
        reply::Fault,
        storage::{Dated, Timeline, clipped},
    },
};

/// After this long, nobody is expected to state the final cost of a held charge.
const HOLD_LIFETIME: Millis = 3_600_000;
const MAX_METHOD_BYTES: usize = 32;
const MAX_PATH_BYTES: usize = 512;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    sale: Sale,
    /// A top-up was paid on another channel, so the sale's own may not hold all of its money.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    spans_channels: bool,
    /// The refunds that the wallet was asked for. Each needs a transfer id of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repayments: Option<u32>,
}

/// A charge of the most that its request can cost.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ceiling {
    pub(crate) channel: ChannelId,
    pub(crate) request_id: String,
    /// Its key among the channel's held charges.
    pub(crate) key: Hash,
    lapses_at: Millis,
}

pub(crate) struct Sales {
    timeline: Timeline<Record>,
    ceilings: Rows<Ceiling>,
    collections: Rows<Collection>,
    /// The sale of each collection, by its request id.
    collected: BTreeMap<String, u64>,
    repayments: Rows<Repayment>,
}

impl Dated for Record {
    fn created_at(&self) -> Timestamp {
        self.sale.created_at
    }
}

/// What is bought, by whom and in which asset.
struct Purchase<'a> {
    request_id: &'a str,
    payer: Address,
    asset: Address,
    method: Option<&'a str>,
    path: Option<&'a str>,
}

impl Record {
    /// The sale as callers see it. A charge that nobody finished stays as it was made.
    fn view(self, now: Millis) -> Sale {
        let Sale { kind, status, created_at, .. } = self.sale;
        let is_abandoned = (kind, status) == (SaleKind::Channel, SaleStatus::Held)
            && now >= created_at.0.saturating_add(HOLD_LIFETIME);
        Sale { status: if is_abandoned { SaleStatus::Paid } else { status }, ..self.sale }
    }
}

impl Sales {
    /// Also tells the channels which of their charges are ceilings.
    pub(crate) fn restore(env: &mut Env) -> Result<Self, StoreError> {
        let store = &*env.storage.store;
        let ceilings = Rows::<Ceiling>::restore(store, Table::Ceiling)?;
        for (id, ceiling) in ceilings.iter() {
            env.ctx.sales.held.entry(ceiling.channel).or_default().insert(ceiling.key);
            env.ctx.sales.ceilings.insert((ceiling.channel, id));
        }
        let collections = Rows::<Collection>::restore(store, Table::Collection)?;
        let mut sales = Self {
            timeline: Timeline::restore(store, Table::Sale)?,
            ceilings,
            collected: collections
                .iter()
                .map(|(id, it)| (it.authorization.request_id(), id))
                .collect(),
            collections,
            repayments: Rows::restore(store, Table::Repayment)?,
        };
        sales.withhold_unanswered();
        Ok(sales)
    }

    pub(crate) fn has_sold(&self) -> bool {
        !self.timeline.is_empty()
    }

    fn require(&self, store: &dyn Store, id: u64) -> Result<Record, Fault> {
        let unknown = || Error::new(ErrorKind::UnknownSale, format!("there is no sale {id}"));
        Ok(self.timeline.find(store, id)?.ok_or_else(unknown)?)
    }

    pub(crate) fn get(&self, env: &Env, id: u64) -> Result<Sale, Fault> {
        Ok(self.require(env.store(), id)?.view(env.ctx.now))
    }

    /// A sale of nothing yet.
    fn begin(&mut self, now: Millis, kind: SaleKind, purchase: &Purchase) -> Record {
        let (sale_id, created_at) = self.timeline.next(now);
        let sale = Sale {
            sale_id,
            request_id: purchase.request_id.into(),
            kind,
            status: SaleStatus::Held,
            payer: purchase.payer,
            method: purchase.method.map(|method| clipped(method, MAX_METHOD_BYTES)),
            path: purchase.path.map(|path| clipped(path, MAX_PATH_BYTES)),
            asset: purchase.asset,
            amount: Amount::ZERO,
            refunded: Amount::ZERO,
            created_at,
            channel_id: None,
            transaction: None,
            gas_spent: Amount::ZERO,
            transfer_id: None,
        };
        Record { sale, spans_channels: false, repayments: None }
    }

    /// What the books count of a sale, before refunds. A ceiling counts once its real cost is known.
    fn takings(&self, sale: &Sale) -> Amount {
        let is_unpaid = sale.kind == SaleKind::Exact && sale.status != SaleStatus::Paid;
        match is_unpaid || self.ceilings.get(sale.sale_id).is_some() {
            true => Amount::ZERO,
            false => sale.amount.saturating_add(sale.refunded),
        }
    }

    /// Stores a sale that has changed. A request that ended up costing nothing is no sale.
    fn save(&mut self, env: &mut Env, record: Record) {
        let Sale { sale_id, kind, status, amount, refunded, .. } = record.sale;
        let is_free = (kind, status) == (SaleKind::Channel, SaleStatus::Paid)
            && amount.is_zero()
            && refunded.is_zero();
        if status != SaleStatus::Held && !is_free {
            env.storage.log.push(EventData::Sale(record.sale.clone()));
        }
        self.timeline.set(sale_id, Some(record).filter(|_| !is_free));
    }

    /// Records a new charge, and gives the id of its sale. `key` is the charge's, among those held.
    pub(crate) fn note_charge(
        &mut self,
        env: &mut Env,
        charge: &Charge,
        payer: Address,
        key: Hash,
    ) -> Result<u64, StoreError> {
        let (channel, asset) = (charge.channel_id, charge.asset.unwrap_or_default());
        let whole =
            charge.part_of.map(|id| self.timeline.find(env.store(), id)).transpose()?.flatten();
        let whole = whole.filter(|Record { sale, .. }| {
            (sale.kind, sale.payer, sale.asset) == (SaleKind::Channel, payer, asset)
        });
        let mut record = whole.unwrap_or_else(|| {
            let (method, path) = (charge.method.as_deref(), charge.path.as_deref());
            let purchase = Purchase { request_id: &charge.request_id, payer, asset, method, path };
            let mut record = self.begin(env.ctx.now, SaleKind::Channel, &purchase);
            record.sale.channel_id = Some(channel);
            if charge.hold.is_none() {
                record.sale.status = SaleStatus::Paid;
            }
            record
        });
        let booked = self.takings(&record.sale);
        record.spans_channels |= record.sale.channel_id != Some(channel);
        record.sale.amount = record.sale.amount.saturating_add(charge.amount);
        let id = record.sale.sale_id;
        if charge.up_to == Some(true) {
            let lapses_at = env.ctx.now.saturating_add(HOLD_LIFETIME);
            let request_id = charge.request_id.clone();
            self.ceilings.set(id, Ceiling { channel, request_id, key, lapses_at });
            env.ctx.sales.ceilings.insert((channel, id));
        }
        env.books.note_sale(&record.sale, booked, self.takings(&record.sale));
        self.save(env, record);
        Ok(id)
    }

    /// Records that a held charge has its final cost, which is `saved` less than was charged.
    pub(crate) fn note_cost(
        &mut self,
        env: &mut Env,
        id: u64,
        request_id: &str,
        saved: Amount,
    ) -> Result<(), StoreError> {
        let old = self.timeline.find(env.store(), id)?;
        let old = old.map(|old| (self.takings(&old.sale), old));
        if let Some(ceiling) = self.ceilings.remove(id) {
            env.ctx.sales.ceilings.remove(&(ceiling.channel, id));
        }
        let Some((booked, old)) = old else { return Ok(()) };
        let mut new = old.clone();
        new.sale.amount = new.sale.amount.saturating_sub(saved);
        // A sale's first charge is finished after its top-ups.
        if new.sale.request_id == request_id {
            new.sale.status = SaleStatus::Paid;
        }
        env.books.note_sale(&new.sale, booked, self.takings(&new.sale));
        if new != old {
            self.save(env, new);
        }
        Ok(())
    }

    pub(crate) fn ceiling_count(&self) -> usize {
        self.ceilings.len()
    }

    /// The oldest ceiling and its sale, if its cost is overdue.
    pub(crate) fn lapsed_ceiling(&self, now: Millis) -> Option<(u64, Ceiling)> {
        let (id, oldest) = self.ceilings.iter().next()?;
        (oldest.lapses_at <= now).then(|| (id, oldest.clone()))
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.ceilings.iter().next().map(|(_, oldest)| oldest.lapses_at)
    }

    /// Deletes expired authorizations, and some of the sales that are older than the retention. It
    /// comes first in a step, when nothing is uncommitted.
    pub(crate) fn expire(&mut self, env: &Env) -> Result<(), StoreError> {
        let now = env.ctx.now;
        if !self.timeline.is_due(now) {
            return Ok(());
        }
        self.forget_collections(now);
        let Some(retention) = env.config.retention.map(millis) else { return Ok(()) };
        self.timeline.prune(env.store(), now.saturating_sub(retention), |id| {
            self.collections.get(id).is_some()
                || self.repayments.get(id).is_some()
                || self.ceilings.get(id).is_some()
        })
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) {
        self.timeline.flush(batch);
        self.ceilings.flush(batch);
        self.collections.flush(batch);
        self.repayments.flush(batch);
    }
}

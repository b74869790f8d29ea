//! Owns the record of the requests that this node has bought. It touches only that table and the books.

use nitro_protocols::{Amount, ChannelId};
use nitro_store::{Batch, Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use crate::{
    api::{ListPurchases, Page, Purchase, SaleKind, Timestamp},
    config::millis,
    core::{
        access::{Caller, Spend},
        books::Books,
        dedup::Charged,
        env::Env,
        reply::Fault,
        storage::{Dated, Span, Timeline, clipped},
    },
};

const MAX_METHOD_BYTES: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) purchase: Purchase,
    /// What its requests have added to their channels' totals. Unlike the purchase's `amount`, a
    /// caller cannot lower this by claiming a refund.
    added: Amount,
    /// The most that the node's owner has approved for it.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub(super) approved: Amount,
}

impl Record {
    fn cost_without(&self, replaced: Option<Charged>) -> Amount {
        self.purchase.amount.saturating_sub(replaced.unwrap_or_default().amount)
    }

    /// What the purchase comes to with one more request, which costs `amount` and pays `added`.
    pub(super) fn total(&self, replaced: Option<Charged>, amount: Amount, added: Amount) -> Amount {
        self.cost_without(replaced).saturating_add(amount).max(self.added.saturating_add(added))
    }

    /// Counts what one more request has paid. Its cost is counted when its charge is stored.
    pub(super) fn add(
        &mut self,
        (channel, request_id): (ChannelId, &str),
        replaced: Option<Charged>,
        added: Amount,
        fee: Amount,
    ) {
        // The seller records the sale under the first request that it does not refuse.
        if self.cost_without(replaced).is_zero() {
            (self.purchase.channel_id, self.purchase.request_id) =
                (Some(channel), request_id.into());
        }
        self.added = self.added.saturating_add(added);
        self.purchase.fee = self.purchase.fee.saturating_add(fee);
    }

    /// The cost of one of its requests has changed.
    pub(super) fn note_cost(&mut self, old: Amount, new: Amount) {
        self.purchase.amount = self.purchase.amount.saturating_add(new).saturating_sub(old);
    }

    /// A channel has ended, and given back this much of what was paid for the purchase.
    pub(super) fn take_back(&mut self, amount: Amount) {
        self.added = self.added.saturating_sub(amount);
    }
}

impl Dated for Record {
    fn created_at(&self) -> Timestamp {
        self.purchase.created_at
    }
}

pub(crate) struct Purchases(Timeline<Record>);

fn token_of(env: &Env, caller: Caller) -> Option<(String, String)> {
    env.tokens.get(caller).map(|token| (token.name.clone(), token.token_id.clone()))
}

impl Purchases {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        Timeline::restore(store, Table::Purchase).map(Self)
    }

    /// The purchase with this id, if the same caller made it from the same payee in the same asset.
    pub(super) fn continued(
        &self,
        env: &Env,
        caller: Caller,
        id: Option<u64>,
        spend: &Spend,
    ) -> Result<Option<Record>, StoreError> {
        let found = id.map(|id| self.0.find(env.store(), id)).transpose()?.flatten();
        let token_id = env.tokens.get(caller).map(|token| &token.token_id);
        Ok(found.filter(|Record { purchase, .. }| {
            (purchase.payee, purchase.asset, purchase.token_id.as_ref())
                == (spend.payee, spend.asset, token_id)
        }))
    }

    /// A purchase that has cost nothing yet. Without a channel, it is paid from the wallet.
    pub(super) fn begin(
        &mut self,
        env: &Env,
        caller: Caller,
        (channel_id, method): (Option<ChannelId>, Option<&str>),
        spend: &Spend,
    ) -> Record {
        let (purchase_id, created_at) = self.0.next(env.ctx.now);
        let (token, token_id) = token_of(env, caller).unzip();
        let purchase = Purchase {
            purchase_id,
            request_id: String::new(),
            payee: spend.payee,
            kind: if channel_id.is_some() { SaleKind::Channel } else { SaleKind::Exact },
            method: method.map(|method| clipped(method, MAX_METHOD_BYTES)),
            url: spend.page(),
            asset: spend.asset,
            amount: Amount::ZERO,
            fee: Amount::ZERO,
            channel_id,
            token,
            token_id,
            created_at,
        };
        Record { purchase, added: Amount::ZERO, approved: Amount::ZERO }
    }

    pub(super) fn save(&mut self, record: Record) {
        self.0.set(record.purchase.purchase_id, Some(record));
    }

    pub(super) fn change(
        &mut self,
        store: &dyn Store,
        books: &mut Books,
        id: Option<u64>,
        change: impl FnOnce(&mut Record),
    ) -> Result<(), StoreError> {
        if let Some(mut record) = id.map(|id| self.0.find(store, id)).transpose()?.flatten() {
            let cost = record.purchase.amount;
            change(&mut record);
            books.note_purchase(&record.purchase, cost);
            self.save(record);
        }
        Ok(())
    }

    /// Up to `limit` of the purchases that match, from the id `first` on. One that has cost nothing
    /// is left out. It stays stored, since its seller may yet state a cost.
    pub(crate) fn list(
        &self,
        env: &Env,
        filter: &ListPurchases,
        first: u64,
        limit: usize,
    ) -> Result<Page<Purchase>, Fault> {
        let is_sparse = filter.payee.is_some() || filter.token_id.is_some();
        let span = Span { since: filter.since, until: filter.until, first, limit, is_sparse };
        let (items, next) = self.0.page(env.store(), &span, |Record { purchase, .. }| {
            let matches = filter.payee.is_none_or(|payee| payee == purchase.payee)
                && (filter.token_id.is_none() || filter.token_id == purchase.token_id);
            let is_free = purchase.amount.is_zero() && purchase.fee.is_zero();
            (matches && !is_free).then_some(purchase)
        })?;
        Ok(Page { items, next, seq: env.storage.log.committed() })
    }

    pub(super) fn expire(&mut self, env: &Env) -> Result<(), StoreError> {
        match env.config.retention.map(millis) {
            Some(retention) if self.0.is_due(env.ctx.now) => {
                self.0.prune(env.store(), env.ctx.now.saturating_sub(retention), |_| false)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) {
        self.0.flush(batch);
    }
}

//! Reads sales a page at a time, straight from the store.

use super::Sales;
use crate::{
    api::{ListSales, Page, Sale},
    core::{env::Env, reply::Fault, storage::Span},
};

fn matches(filter: &ListSales, sale: &Sale) -> bool {
    let is_below = |start: &String| sale.path.as_ref().is_some_and(|path| path.starts_with(start));
    filter.payer.is_none_or(|payer| payer == sale.payer)
        && filter.request_id.as_ref().is_none_or(|id| *id == sale.request_id)
        && filter.path.as_ref().is_none_or(is_below)
}

impl Sales {
    /// Up to `limit` of the sales that match, from the id `first` on.
    pub(crate) fn list(
        &self,
        env: &Env,
        filter: &ListSales,
        first: u64,
        limit: usize,
    ) -> Result<Page<Sale>, Fault> {
        let is_sparse =
            filter.payer.is_some() || filter.path.is_some() || filter.request_id.is_some();
        let span = Span { since: filter.since, until: filter.until, first, limit, is_sparse };
        let (items, next) = self.timeline.page(env.store(), &span, |record| {
            matches(filter, &record.sale).then(|| record.view(env.ctx.now))
        })?;
        Ok(Page { items, next, seq: env.storage.log.committed() })
    }
}

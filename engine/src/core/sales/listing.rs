//! Reads sales a page at a time, straight from the store.

use nitro_store::Table;

use super::{IDS_PER_SECOND, Record, Sales};
use crate::{
    api::{ListSales, Page, Sale},
    core::{env::Env, reply::Fault},
};

/// One call reads no more rows than this, so that a filter which matches little delays nobody.
const MOST_ROWS: usize = 1000;

fn matches(filter: &ListSales, sale: &Sale) -> bool {
    let is_below = |start: &String| sale.path.as_ref().is_some_and(|path| path.starts_with(start));
    filter.since.is_none_or(|since| sale.created_at >= since)
        && filter.payer.is_none_or(|payer| payer == sale.payer)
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
        let earliest = filter.since.map_or(0, |at| (at.0 / 1000).saturating_mul(IDS_PER_SECOND));
        let is_sparse =
            filter.payer.is_some() || filter.path.is_some() || filter.request_id.is_some();
        let count = if is_sparse { MOST_ROWS } else { limit };
        let rows = env.store().load_page::<Record>(Table::Sale, first.max(earliest), count)?;
        let (mut items, mut last) = (Vec::new(), None);
        for (id, record) in rows {
            if filter.until.is_some_and(|until| record.sale.created_at >= until) {
                last = None;
                break;
            }
            last = Some(id);
            if matches(filter, &record.sale) {
                items.push(record.view(env.ctx.now));
            }
            if items.len() == limit {
                break;
            }
        }
        let next = last.filter(|last| *last < self.last_id).map(|last| last.to_string());
        Ok(Page { items, next, seq: env.storage.log.committed() })
    }
}

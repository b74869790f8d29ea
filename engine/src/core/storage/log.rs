//! The numbered events, committed with the changes that they report.

use std::sync::Arc;

use nitro_protocols::Millis;
use nitro_store::{Batch, Store, StoreError, Table};

use crate::api::{Error, ErrorKind, Event, EventData};

pub(crate) struct Log {
    /// The oldest event still stored.
    first: u64,
    last: u64,
    committed: u64,
    retained: u64,
    fresh: Vec<Arc<Event>>,
}

impl Log {
    pub(crate) fn restore(store: &dyn Store, retained: u64) -> Result<Self, StoreError> {
        let first = store.scan(Table::Event, 1, 1)?.first().map_or(1, |(seq, _)| *seq);
        let last = store.last_key(Table::Event)?;
        // The last event is always kept, since it is what carries `seq` across a restart.
        Ok(Self { first, last, committed: last, retained: retained.max(1), fresh: Vec::new() })
    }

    pub(crate) fn next_seq(&self) -> u64 {
        self.last + 1
    }

    pub(crate) fn push(&mut self, data: EventData) -> Arc<Event> {
        self.last += 1;
        let event = Arc::new(Event::new(self.last, data));
        self.fresh.push(event.clone());
        event
    }

    pub(crate) fn flush(&mut self, batch: &mut Batch) -> Vec<Arc<Event>> {
        for event in &self.fresh {
            batch.put(Table::Event, event.seq, &event.data);
        }
        // After the limit has been lowered, the surplus is deleted over many steps.
        let first = (self.last + 1).saturating_sub(self.retained);
        let first = first.min(self.first.saturating_add(2 * self.fresh.len() as u64));
        while self.first < first {
            batch.delete(Table::Event, self.first);
            self.first += 1;
        }
        std::mem::take(&mut self.fresh)
    }

    /// After a restore, subscribers may hold numbers beyond the last. So the old events go, and
    /// numbers carry on from the clock, which is ahead of any count.
    pub(crate) fn start_afresh(&mut self, now: Millis, batch: &mut Batch) {
        (self.first..=self.last).for_each(|seq| batch.delete(Table::Event, seq));
        self.last = self.last.max(now.saturating_mul(1000).min(1 << 52));
        self.first = self.last + 1;
        self.push(EventData::Shutdown { reason: "the node was restored".into() });
    }

    /// Deletes up to `limit` events from before `cutoff`, and says whether there may be more.
    pub(crate) fn prune(
        &mut self,
        store: &dyn Store,
        cutoff: Millis,
        limit: usize,
        batch: &mut Batch,
    ) -> Result<bool, StoreError> {
        let start = self.first;
        for (seq, data) in store.load_page(Table::Event, self.first, limit)? {
            let at = match data {
                EventData::PaymentChannel(view) => view.updated_at.0,
                EventData::LedgerChannel(view) => view.updated_at.0,
                EventData::Objective(view) => view.updated_at.0,
                EventData::Payment(payment) => payment.created_at.0,
                EventData::Sale(sale) => sale.created_at.0,
                _ => 0,
            };
            if at > cutoff || seq >= self.committed {
                break;
            }
            batch.delete(Table::Event, seq);
            self.first = seq + 1;
        }
        Ok(self.first - start == limit as u64)
    }

    pub(crate) fn mark_committed(&mut self) {
        self.committed = self.last;
    }

    pub(crate) fn committed(&self) -> u64 {
        self.committed
    }

    pub(crate) fn first(&self) -> u64 {
        self.first
    }

    pub(crate) fn check_retained(&self, after: u64) -> Result<(), Error> {
        let (first, last) = (self.first, self.committed);
        if after > last {
            let message = format!("after is {after}, but the last event is {last}");
            return Err(Error::invalid(message).with("seq", last));
        }
        if after + 1 < first {
            let message = format!(
                "the events after {after} are no longer retained, only those from {first}: \
                 list the channels, then subscribe after the list's seq"
            );
            return Err(Error::new(ErrorKind::EventsExpired, message).with("oldest", first));
        }
        Ok(())
    }
}

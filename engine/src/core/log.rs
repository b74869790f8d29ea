//! The numbered events, committed with the changes that they report.

use std::sync::Arc;

use nitro_store::{Batch, Store, StoreError, Table};

use super::Core;
use crate::{
    Millis,
    api::{Error, ErrorKind, Event, EventData, Subscribe},
};

/// Events read for one subscriber in one step, so that catching up delays nobody for long.
const PAGE: usize = 256;

/// Past events for a subscriber.
#[derive(Debug)]
pub struct Backlog {
    pub events: Vec<Arc<Event>>,
    /// Nothing up to here is left out.
    pub seq: u64,
    /// No later event has been committed.
    pub is_current: bool,
}

pub(super) struct Log {
    /// The oldest event still stored.
    first: u64,
    last: u64,
    committed: u64,
    retained: u64,
    fresh: Vec<Arc<Event>>,
}

impl Log {
    pub(super) fn restore(store: &dyn Store, retained: u64) -> Result<Self, StoreError> {
        let from = |seq| Ok(store.scan(Table::Event, seq, 1)?.first().map(|(seq, _)| *seq));
        let first = from(1)?.unwrap_or(1);
        // A store scans only forward, so the last is found one bit at a time.
        let mut last = 0;
        for bit in (0..63).rev() {
            if from(last | 1 << bit)?.is_some() {
                last |= 1 << bit;
            }
        }
        // The last event is always kept, since it is what carries `seq` across a restart.
        Ok(Self { first, last, committed: last, retained: retained.max(1), fresh: Vec::new() })
    }

    pub(super) fn next_seq(&self) -> u64 {
        self.last + 1
    }

    pub(super) fn push(&mut self, data: EventData) -> Arc<Event> {
        self.last += 1;
        let event = Arc::new(Event::new(self.last, data));
        self.fresh.push(event.clone());
        event
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) -> Vec<Arc<Event>> {
        for event in &self.fresh {
            batch.put(Table::Event, event.seq, &event.data);
        }
        // A lowered retention is reached a little at a time.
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
    pub(super) fn start_afresh(&mut self, now: Millis, batch: &mut Batch) {
        (self.first..=self.last).for_each(|seq| batch.delete(Table::Event, seq));
        self.last = self.last.max(now.saturating_mul(1000).min(1 << 52));
        self.first = self.last + 1;
        self.push(EventData::Shutdown { reason: "the node was restored from a backup".into() });
    }

    /// Deletes up to `limit` events from before `cutoff`, and says whether there may be more.
    pub(super) fn prune(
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

    pub(super) fn mark_committed(&mut self) {
        self.committed = self.last;
    }

    pub(super) fn committed(&self) -> u64 {
        self.committed
    }

    fn check_retained(&self, after: u64) -> Result<(), Error> {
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

impl Core {
    /// What a new subscriber is owed, or the next page of it.
    pub fn backlog(&self, params: &Subscribe) -> Result<Result<Backlog, Error>, StoreError> {
        let last = self.log.committed;
        let mut events = Vec::new();
        if let Some(reference) = &params.reference {
            if params.channel_id.is_some() {
                return Ok(Err(Error::invalid("give at most one of channelId and reference")));
            }
            if let Err(error) = super::references::check(reference) {
                return Ok(Err(error));
            }
            match params.after {
                None => match self.past_payments(reference)? {
                    Ok(past) => events = past,
                    Err(error) => return Ok(Err(error)),
                },
                Some(after) if after.saturating_add(1) < self.log.first => {
                    if let Some(events) = self.payments_after(reference, after)? {
                        return Ok(Ok(Backlog { events, seq: last, is_current: true }));
                    }
                }
                Some(_) => {}
            }
        }
        if let Some(id) = params.channel_id {
            let Some(view) = self.read(id, |slot| slot.view())? else {
                return Ok(Err(super::calls::unknown_channel(id)));
            };
            events.push(Arc::new(Event::new(last, view)));
        }
        let Some(after) = params.after else {
            return Ok(Ok(Backlog { events, seq: last, is_current: true }));
        };
        if let Err(error) = self.log.check_retained(after) {
            return Ok(Err(error));
        }
        let page: Vec<(u64, EventData)> = self.store.load_page(Table::Event, after + 1, PAGE)?;
        let seq = page.last().map_or(last, |(seq, _)| *seq);
        // The end of an earlier run names no channel, and must not end this subscription.
        let only = params.topic();
        let events = (page.into_iter().map(|(seq, data)| Arc::new(Event::new(seq, data))))
            .filter(|event| {
                event.topic().is_some_and(|topic| only.as_ref().is_none_or(|only| *only == topic))
            })
            .collect();
        Ok(Ok(Backlog { events, seq, is_current: seq >= last }))
    }
}

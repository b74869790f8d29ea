//! Reads the past events that a new subscriber must get before the live ones. It changes nothing.

use std::sync::Arc;

use nitro_store::{StoreError, Table};

use crate::{
    api::{Error, Event, EventData, Subscribe},
    core::{
        channels::Channels,
        payments::{Payments, check_reference},
        reply::unknown_channel,
        storage::Storage,
    },
};

/// Events read for one subscriber in one step, so that catching up delays nobody for long.
const PAGE: usize = 256;

/// Past events for a subscriber.
#[derive(Debug)]
pub struct Backlog {
    pub events: Vec<Arc<Event>>,
    /// The subscriber has been given every event of its topic up to this `seq`.
    pub seq: u64,
    /// No later event has been committed.
    pub is_current: bool,
}

pub(crate) fn backlog(
    storage: &Storage,
    channels: &Channels,
    records: &Payments,
    params: &Subscribe,
) -> Result<Result<Backlog, Error>, StoreError> {
    let last = storage.log.committed();
    let mut events = Vec::new();
    let filters =
        [params.channel_id.is_some(), params.reference.is_some(), params.sales == Some(true)];
    if filters.iter().filter(|is_given| **is_given).count() > 1 {
        return Ok(Err(Error::invalid("give at most one of channelId, reference and sales")));
    }
    if let Some(reference) = &params.reference {
        if let Err(error) = check_reference(reference) {
            return Ok(Err(error));
        }
        match params.after {
            None => match records.past_payments(storage, reference)? {
                Ok(past) => events = past,
                Err(error) => return Ok(Err(error)),
            },
            Some(after) if after.saturating_add(1) < storage.log.first() => {
                if let Some(events) = records.payments_after(storage, reference, after)? {
                    return Ok(Ok(Backlog { events, seq: last, is_current: true }));
                }
            }
            Some(_) => {}
        }
    }
    if let Some(id) = params.channel_id {
        let Some(view) = channels.read(storage, id, |loaded| loaded.view())? else {
            return Ok(Err(unknown_channel(id)));
        };
        events.push(Arc::new(Event::new(last, view)));
    }
    let Some(after) = params.after else {
        return Ok(Ok(Backlog { events, seq: last, is_current: true }));
    };
    if let Err(error) = storage.log.check_retained(after) {
        return Ok(Err(error));
    }
    let page: Vec<(u64, EventData)> = storage.store.load_page(Table::Event, after + 1, PAGE)?;
    let seq = page.last().map_or(last, |(seq, _)| *seq);
    // The `shutdown` event of an earlier run has no topic. It is left out, or it would end this
    // subscription.
    let only = params.topic();
    let events = (page.into_iter().map(|(seq, data)| Arc::new(Event::new(seq, data))))
        .filter(|event| {
            event.topic().is_some_and(|topic| only.as_ref().is_none_or(|only| *only == topic))
        })
        .collect();
    Ok(Ok(Backlog { events, seq, is_current: seq >= last }))
}

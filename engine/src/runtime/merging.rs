//! Holds back a channel's payment events briefly while many subscribers listen, and sends only the
//! newest, so that subscribers cannot slow payments down. It owns the events that are held.

use std::time::Instant;

use crate::prelude::*;

/// While no event has more subscribers than this, nothing is held back.
const CROWD: usize = 16;
const PAUSE_PER_DELIVERY: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Merging {
    paused_until: Option<Instant>,
    /// The newest update of each channel's `paid`.
    held: HashMap<ChannelId, Arc<Event>>,
}

/// The channel, if the event says only that more has been paid.
fn paid_channel(event: &Event) -> Option<ChannelId> {
    let EventData::PaymentChannel(channel) = &event.data else { return None };
    (channel.status == ChannelStatus::Open && !channel.paid.is_zero()).then_some(channel.channel_id)
}

impl Merging {
    /// The events to deliver now, in order. An event that is more than a payment is never held, and
    /// releases those that are.
    pub(super) fn offer(&mut self, events: Vec<Arc<Event>>, now: Instant) -> Vec<Arc<Event>> {
        self.paused_until.take_if(|until| *until <= now);
        if self.paused_until.is_some() && events.iter().all(|event| paid_channel(event).is_some()) {
            self.held.extend(events.into_iter().filter_map(|e| Some((paid_channel(&e)?, e))));
            return Vec::new();
        }
        for channel in events.iter().filter_map(|event| paid_channel(event)) {
            self.held.remove(&channel);
        }
        let mut due = self.take();
        due.extend(events);
        due
    }

    /// Starts a pause in proportion to the work just done. `audiences` has the number of subscribers
    /// that each event went to.
    pub(super) fn pause_after(&mut self, audiences: impl IntoIterator<Item = usize>, now: Instant) {
        let deliveries: usize = audiences.into_iter().filter(|audience| *audience > CROWD).sum();
        if deliveries > 0 {
            let pause =
                PAUSE_PER_DELIVERY.saturating_mul(deliveries.try_into().unwrap_or(u32::MAX));
            self.paused_until = Some(now + pause.min(LONGEST_PAUSE));
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.paused_until.filter(|_| !self.held.is_empty())
    }

    /// Releases the events that are held, in order.
    pub(super) fn take(&mut self) -> Vec<Arc<Event>> {
        let mut held: Vec<_> = std::mem::take(&mut self.held).into_values().collect();
        held.sort_unstable_by_key(|event| event.seq);
        held
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Address, Timestamp};

    fn event(seq: u64, channel: u8, status: &str) -> Arc<Event> {
        let (nobody, time) = (Address::ZERO, Timestamp(0));
        let data = json!({
            "channelId": ChannelId([channel; 32]), "status": status, "paid": seq.to_string(),
            "payer": nobody, "payee": nobody, "asset": nobody, "intermediaries": [],
            "remaining": "0", "ledgerIds": [], "enforceable": true,
            "createdAt": time, "updatedAt": time,
        });
        Arc::new(Event::new(seq, EventData::PaymentChannel(serde_json::from_value(data).unwrap())))
    }

    fn seqs(events: Vec<Arc<Event>>) -> Vec<u64> {
        events.iter().map(|event| event.seq).collect()
    }

    #[test]
    fn a_crowd_hears_the_newest_totals_in_order_and_every_status_at_once() {
        let (mut merging, now) = (Merging::default(), Instant::now());
        merging.pause_after([CROWD; 1000], now);
        assert_eq!(seqs(merging.offer(vec![event(1, 1, "Open")], now)), [1]);

        merging.pause_after([usize::MAX], now);
        for (seq, channel) in [(2, 1), (3, 2), (4, 1)] {
            assert!(merging.offer(vec![event(seq, channel, "Open")], now).is_empty());
        }
        assert_eq!(seqs(merging.offer(vec![event(5, 1, "Closing")], now)), [3, 4, 5]);

        assert!(merging.offer(vec![event(6, 2, "Open")], now).is_empty());
        assert_eq!(merging.deadline(), Some(now + LONGEST_PAUSE));
        assert_eq!(seqs(merging.offer(Vec::new(), now + LONGEST_PAUSE)), [6]);
        assert_eq!(merging.deadline(), None);
    }
}

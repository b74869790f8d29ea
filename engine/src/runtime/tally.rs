//! Owns the counters for metrics. It counts from the effects that each commit releases, and stores
//! nothing, so they restart at zero.

use crate::{
    core::{Core, Effects},
    figures::{COMMIT_SECONDS, Counts},
    prelude::*,
};

pub(super) struct Tally {
    me: Address,
    /// The highest total counted for each payment channel that has not ended.
    totals: HashMap<ChannelId, Amount>,
    pub(super) counts: Counts,
}

impl Tally {
    pub(super) fn new(core: &Core) -> Self {
        let (me, views) = core.channels().views();
        let totals = views.filter_map(|view| match view {
            EventData::PaymentChannel(channel) if !channel.status.is_final() => {
                Some((channel.channel_id, channel.paid))
            }
            _ => None,
        });
        Self { me, totals: totals.collect(), counts: Counts::default() }
    }

    pub(super) fn count(&mut self, effects: &Effects, took: Duration) {
        for (_, answer) in &effects.replies {
            match answer {
                Ok(Reply::Paid(_) | Reply::Voucher(_) | Reply::SignedRequest(_)) => {
                    self.counts.payments += 1;
                }
                Ok(_) => {}
                Err(_) => self.counts.refused_calls += 1,
            }
        }
        for event in &effects.events {
            match &event.data {
                EventData::PaymentChannel(channel) => self.count_paid(channel),
                EventData::Objective(it) if it.status != ObjectiveStatus::Running => {
                    *self.counts.ended.entry((it.kind, it.status)).or_default() += 1;
                }
                _ => {}
            }
        }
        // A step with an event has surely written something. One without may only have read.
        if !effects.events.is_empty() {
            let bucket = COMMIT_SECONDS.partition_point(|bound| *bound < took.as_secs_f64());
            self.counts.commits[bucket] += 1;
            self.counts.commit_time += took;
        }
    }

    fn count_paid(&mut self, channel: &PaymentChannel) {
        let total = self.totals.entry(channel.channel_id).or_default();
        if channel.paid > *total {
            let flows = match self.me {
                me if me == channel.payer => &mut self.counts.sent,
                me if me == channel.payee => &mut self.counts.received,
                _ => &mut self.counts.relayed,
            };
            let flow = flows.entry(channel.asset).or_default();
            flow.rises += 1;
            flow.amount = flow.amount.saturating_add(channel.paid.saturating_sub(*total));
            *total = channel.paid;
        }
        if channel.status.is_final() {
            self.totals.remove(&channel.channel_id);
        }
    }
}

//! The first step of a reading: the live channels at the newest block.

use std::collections::BTreeMap;

use nitro_protocols::{Address, ChannelId, adjudicator::Status};
use tokio::time::Instant;

use super::{
    Look, Reader,
    blocks::Head,
    states::{Readings, Undeployed, as_told, is_running},
};
use crate::evm::{
    eth::Header,
    port::{Engine, Interrupt},
    provider::Fault,
};

/// Batches read in one poll only because the engine asks. Peers can make it ask.
const ASKED_BATCHES: usize = 8;

impl Reader<'_> {
    /// A challenge that it has read is reported even if it then fails.
    pub(in crate::evm) async fn look(
        &mut self,
        engine: &Engine,
        has_want: &(impl Fn(&ChannelId) -> bool + Sync),
    ) -> Result<Look, Interrupt> {
        // Chasing the newest block would never let a slower backend catch up.
        let head = match self.blocks.recent_head().filter(|_| self.has_state_failed) {
            Some(head) => head,
            None => self.blocks.fetch_head().await?,
        };
        let has_work = !self.asked.is_empty()
            || !self.changed.is_empty()
            || self.blocks.awaits_other
            || self.patrol.is_due(head.header.hash)
            || self.is_search_due();
        if !has_work && self.told.is_some_and(|(told, _)| told == head.header.hash) {
            return Ok(Look { head, latest: None });
        }
        self.take_stock(engine).await?;

        let mut latest = Readings::new();
        let result = self.read_latest(head, self.needed(has_want), &mut latest).await;
        self.has_state_failed = result.is_err();
        self.patrol.tick_off(&latest);
        let challenged = self.compare(&latest, &head.header);
        self.tell_latest(challenged, &head.header, engine).await?;
        result?;
        Ok(Look { head, latest: Some(latest) })
    }

    /// The channels that the next update cannot do without.
    fn needed(&self, has_want: impl Fn(&ChannelId) -> bool) -> BTreeMap<ChannelId, Address> {
        let (first, rest) = (ASKED_BATCHES * self.states.batch_size(), self.asked.iter());
        let asked = rest.clone().take(first).chain(rest.skip(first).filter(|it| has_want(it)));
        let asked = asked.filter_map(|channel| Some((*channel, *self.asked_assets.get(channel)?)));
        let in_flight = self.live.values().filter(|it| it.is_in_flight);
        asked
            .chain(in_flight.map(|it| (it.channel, it.asset)))
            .chain(self.changed.clone())
            .collect()
    }

    /// The patrol goes first, and keeps for the next poll what it has no time for.
    async fn read_latest(
        &mut self,
        head: Head,
        mut needed: BTreeMap<ChannelId, Address>,
        latest: &mut Readings,
    ) -> Result<(), Fault> {
        let (provider, at) = (&self.context.provider, (head.header.number, Undeployed::Fault));
        let mut targets = self.patrol.next(&self.live, head, self.states.batch_size());
        let mut besides = needed.clone();
        targets.iter().for_each(|(channel, _)| _ = besides.remove(channel));
        targets.extend(besides);
        let deadline = Instant::now() + provider.timeout();
        self.states.read(provider, &targets, at, Some(deadline), latest).await?;

        needed.retain(|channel, _| !latest.contains_key(channel));
        self.states.read(provider, &Vec::from_iter(needed), at, None, latest).await
    }

    /// Notes the channels that differ from what the engine knows, and gives those with a new
    /// challenge or claim that can still be answered.
    fn compare(&mut self, latest: &Readings, head: &Header) -> Readings {
        let mut challenged = Readings::new();
        for (&channel, reading) in latest {
            let Some(known) = self.live.get(&channel) else { continue };
            let (told, is_running) = (as_told(known), is_running(reading, head.timestamp));
            // After a start, the engine may want to answer a challenge that it already knows.
            self.is_alarmed |= is_running && self.told.is_none();
            if told == *reading {
                continue;
            }
            self.changed.insert(channel, known.asset);
            self.changed_at = Instant::now();
            let has_new_status = ![known.status, Status::default()].contains(&reading.status);
            if has_new_status || reading.holdings < known.holdings {
                self.lookback.expect_log(channel);
            }
            if (has_new_status || told.window != reading.window) && is_running {
                challenged.insert(channel, *reading);
                self.is_alarmed = true;
            }
        }
        challenged
    }
}

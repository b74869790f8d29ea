//! Checks the provider in use against the others.
//!
//! Money counts only if no provider that answers contradicts it, and a challenge is believed if any
//! shows it. So one false provider can cause delay and gas, but no loss.

use std::collections::BTreeSet;

use futures::future::join_all;
use nitro_engine::api::Timestamp;
use nitro_protocols::ChannelId;
use tokio::time::Instant;

use super::{
    Live,
    blocks::is_stale,
    patrol::batches_per_poll,
    states::{LARGEST_BATCH, Readings, States, Target, Undeployed, as_told, is_running},
    steady::is_alike,
};
use crate::evm::{
    Context,
    eth::{At, Header},
    pace::Pace,
    provider::Provider,
};

/// Honest providers' newest blocks are no further apart than this.
const LAG_SECONDS: u64 = 60;

pub(super) struct Audit<'a> {
    context: &'a Context,
    pace: Pace,
    last_at: Instant,
    /// Where in the live channels the next audit goes on.
    offset: usize,
    pub problem: Option<String>,
}

impl<'a> Audit<'a> {
    pub(super) fn new(context: &'a Context, pace: Pace) -> Self {
        Self { context, pace, last_at: Instant::now(), offset: 0, problem: None }
    }

    async fn read(&self, other: &Provider, targets: &[Target], at: (u64, Undeployed)) -> Readings {
        let (mut states, mut readings) = (States::new(&self.context.network), Readings::new());
        let deadline = Some(Instant::now() + other.timeout());
        if let Err(fault) = states.read(other, targets, at, deadline, &mut readings).await {
            tracing::debug!(provider = %other, %fault, "no second opinion");
        }
        readings
    }

    /// The channels whose `readings` at the `confirmed` block another provider does not bear out.
    pub(super) async fn contested(
        &mut self,
        targets: &[Target],
        confirmed: &Header,
        (readings, latest): (&Readings, &Readings),
    ) -> BTreeSet<ChannelId> {
        let (provider, block) = (&self.context.provider, confirmed.number);
        let mut contested = BTreeSet::new();
        self.problem = None;
        for other in provider.others().iter().filter(|_| !targets.is_empty()) {
            let mut theirs = self.read(other, targets, (block, Undeployed::Empty)).await;
            // A pruned provider can still say how the channels stand now.
            let mut unread = targets.to_vec();
            unread.retain(|(channel, _)| !theirs.contains_key(channel));
            if !unread.is_empty()
                && let Ok(head) = other.header(At::Latest).await
                && !is_stale(&head)
            {
                theirs.extend(self.read(other, &unread, (head.number, Undeployed::Empty)).await);
            }
            let differing = theirs
                .iter()
                .filter(|(id, it)| !readings.get(id).is_some_and(|ours| is_alike(ours, it)));
            for (&channel, reading) in differing {
                contested.insert(channel);
                // Its newest block may just hold a change that is not confirmed yet.
                if latest.get(&channel) == Some(reading) {
                    continue;
                }
                self.problem = Some(format!(
                    "{provider} and {other} disagree about channel {channel} as of block {block}; \
                     nothing in it counts until they agree, or the wrong one is removed"
                ));
            }
        }
        contested
    }

    /// Changes to another provider, and says whether it did, if that one is well ahead of `head` or
    /// shows a running challenge or claim window that differs from what the engine was told. It
    /// asks sooner if the provider in use `is_suspect`.
    pub(super) async fn run(
        &mut self,
        live: &Live,
        head: Option<Header>,
        is_suspect: bool,
    ) -> bool {
        let (provider, Pace { retry, scan, .. }) = (&self.context.provider, self.pace);
        let interval = if is_suspect { retry } else { scan.max(retry) };
        let others = provider.others();
        if others.is_empty() || self.last_at.elapsed() < interval {
            return false;
        }
        self.last_at = Instant::now();
        let count = (batches_per_poll(live.len()).0 * LARGEST_BATCH).min(live.len());
        let start = self.offset % live.len().max(1);
        let targets = live.values().cycle().skip(start).take(count);
        let targets: Vec<_> = targets.map(|it| (it.channel, it.asset)).collect();
        self.offset = start + count;

        let our_time = head.map_or(0, |head| head.timestamp);
        let reasons =
            join_all(others.iter().map(|it| self.advantage(it, live, &targets, our_time)));
        let mut reasons = others.iter().zip(reasons.await);
        let Some((better, reason)) = reasons.find_map(|(other, why)| Some((other, why?))) else {
            return false;
        };
        tracing::warn!("changing from {provider} to {better}, which {reason}");
        provider.prefer(better);
        true
    }

    async fn advantage(
        &self,
        other: &Provider,
        live: &Live,
        targets: &[Target],
        our_time: u64,
    ) -> Option<String> {
        let head = other.header(At::Latest).await.ok()?;
        // A time in the future would win this for good.
        if head.timestamp.min(Timestamp::now().0 / 1000) > our_time.saturating_add(LAG_SECONDS) {
            return Some("has newer blocks".into());
        }
        if is_stale(&head) && head.timestamp < our_time {
            return None;
        }
        let theirs = self.read(other, targets, (head.number, Undeployed::Fault)).await;
        let (channel, _) = theirs.iter().find(|(channel, reading)| {
            let told = live.get(channel).map(as_told).map(|told| (told.status, told.window));
            let is_news = told != Some((reading.status, reading.window));
            is_running(reading, head.timestamp) && (is_news || !is_running(reading, our_time))
        })?;
        Some(format!("shows a dispute of channel {channel}"))
    }
}

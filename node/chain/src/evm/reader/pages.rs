//! Fetches the logs of the adjudicator and the payment app, in pages that the provider will serve.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nitro_protocols::{Address, ChannelId, Hash};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::span::Span;
use crate::evm::{
    Context,
    abi::{self, Event},
    eth::{At, RawLog},
    pace::Allowance,
    port::{Engine, Interrupt},
    provider::Fault,
};

const LARGEST_PAGE_BLOCKS: u64 = 10_000;
const CHANNELS_PER_QUESTION: usize = 1024;
/// Requests in each poll that do not count against the allowance.
const FREE_REQUESTS: u32 = 2;
/// The allowance: enough to catch up after a long stop, and then one in four polls.
const BURST_REQUESTS: u32 = 2000;
const POLLS_PER_REQUEST: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Log {
    pub channel: ChannelId,
    pub asset: Address,
    pub event: Event,
    pub block: u64,
    pub block_hash: Hash,
    pub transaction: Hash,
}

/// Which logs to ask for. Every event has its channel as the first indexed field.
#[derive(Clone, Copy)]
pub(super) enum Filter<'a> {
    All,
    Of(&'a [ChannelId]),
    /// A channel's logs without its deposits, which anyone can make by the thousand.
    Disputes(ChannelId),
}

impl Filter<'_> {
    fn topics(self) -> Option<Value> {
        match self {
            Self::All => None,
            Self::Of(channels) => Some(json!([null, channels])),
            Self::Disputes(channel) => Some(json!([abi::dispute_topics(), channel])),
        }
    }
}

pub(super) struct Pages<'a> {
    context: &'a Context,
    pub span: Span,
    allowance: Allowance,
    free: u32,
    deadline: Instant,
}

impl<'a> Pages<'a> {
    pub(super) fn new(context: &'a Context, poll: Duration) -> Self {
        let allowance = Allowance::new(BURST_REQUESTS, POLLS_PER_REQUEST * poll);
        let span = Span::new(LARGEST_PAGE_BLOCKS);
        Self { context, span, allowance, free: 0, deadline: Instant::now() }
    }

    /// Starts a search, which may take about as long as one request may.
    pub(super) fn begin(&mut self) {
        (self.free, self.deadline) =
            (FREE_REQUESTS, Instant::now() + self.context.provider.timeout());
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// Whether the search may make another request. A defence must not wait for it, and a provider
    /// that serves a few blocks at a time must not use up the plan.
    pub(super) fn may_ask(&mut self) -> bool {
        let is_free = self.free > 0;
        self.free = self.free.saturating_sub(1);
        !self.is_out_of_time() && (is_free || self.allowance.take())
    }

    pub(super) fn forget_cap(&mut self) {
        self.span = Span::new(LARGEST_PAGE_BLOCKS);
    }

    /// Both ends are included.
    pub(super) async fn fetch(
        &self,
        filter: Filter<'_>,
        from: u64,
        to: u64,
    ) -> Result<Vec<RawLog>, Fault> {
        let Context { provider, network, .. } = self.context;
        let contracts =
            Vec::from_iter([network.adjudicator].into_iter().chain(network.claim_app()));
        if !provider.has_several() {
            return provider.logs(&contracts, filter.topics(), from, to).await;
        }
        // Another provider may have named the range, and one that is behind would cut it short.
        let mut first_fault = None;
        for one in provider.each() {
            let logs = match one.header(At::Block(to)).await {
                Ok(_) => one.logs(&contracts, filter.topics(), from, to).await,
                Err(fault) => Err(fault),
            };
            match logs {
                Ok(logs) => return Ok(logs),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        Err(first_fault.unwrap_or(Fault::Throttled))
    }

    /// Fails if the provider refuses even a request that no cap could apply to.
    pub(super) async fn check_served(&self, block: u64) -> Result<(), Fault> {
        self.fetch(Filter::Of(&[ChannelId::ZERO]), block, block).await.map(drop)
    }
}

/// The logs of our channels, oldest first.
pub(super) async fn ours(mut page: Vec<RawLog>, engine: &Engine) -> Result<Vec<Log>, Interrupt> {
    let channel = |log: &RawLog| log.topics.get(1).map(|topic| ChannelId(topic.0));
    page.retain(|log| log.removed != Some(true));
    page.sort_by_key(|log| (log.block_number, log.log_index));
    let named = Vec::from_iter(page.iter().filter_map(channel).collect::<BTreeSet<_>>());
    let mut assets = BTreeMap::new();
    for question in named.chunks(CHANNELS_PER_QUESTION) {
        assets.extend(engine.ours(question.into()).await?);
    }
    let logs = page.iter().filter_map(|log| {
        let (&channel, &asset) = assets.get_key_value(&channel(log)?)?;
        Some(Log {
            channel,
            asset,
            event: abi::event(log.topics[0], &log.data),
            block: log.block_number,
            block_hash: log.block_hash,
            transaction: log.transaction_hash,
        })
    });
    Ok(logs.collect())
}

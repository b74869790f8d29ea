//! Measures a provider, for `nitro doctor`. It only reads, in about 60 requests.

use std::time::Duration;

use futures::future::join_all;
use nitro_protocols::{Address, Hash};
use serde_json::json;
use tokio::time::Instant;

use super::{
    DEFAULT_TIMEOUT, Error,
    eth::{At, Header},
    provider::{Fault, Provider},
    reader::has_traces,
};
use crate::chains::{self, Chain, Finality};

/// The ranges of blocks that providers commonly allow. The node asks for no more than the first.
const LOG_RANGES: [u64; 9] = [10_000, 5000, 2000, 1000, 500, 100, 50, 10, 1];

#[derive(Debug, Clone)]
pub struct Survey {
    /// Its scheme, host and port.
    pub provider: String,
    pub chain: Chain,
    /// The time that one request takes on an open connection.
    pub round_trip: Duration,
    /// How many of [`Survey::BURST`] requests at once it answered.
    pub answered: usize,
    /// Or its refusal of the logs of a single block.
    pub log_range: Result<LogRange, String>,
    pub has_traces: bool,
    pub head: u64,
    /// How many blocks its slowest backend was behind `head`, after it had named that.
    pub backend_lag: u64,
    /// How far the block that the chain's finality trusts is behind the head, in block time. None
    /// if the provider lacks the chain's tag.
    pub finality_lag: Option<Duration>,
}

/// The most blocks for which one request got the logs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogRange {
    pub blocks: u64,
    /// A longer range was refused.
    pub is_capped: bool,
}

impl Survey {
    /// More than a free plan allows in a second, and too few to matter to its daily quota.
    pub const BURST: usize = 40;

    pub async fn of(url: &str, adjudicator: Address) -> Result<Self, Error> {
        let provider = Provider::new(url, DEFAULT_TIMEOUT)?;
        Self::measure(&provider, adjudicator).await.map_err(|fault| provider.error(fault))
    }

    async fn measure(provider: &Provider, adjudicator: Address) -> Result<Self, Fault> {
        let chain = chains::of(provider.chain_id().await?);
        let asked_at = Instant::now();
        let head = provider.header(At::Latest).await?;
        let round_trip = asked_at.elapsed();
        let finality_lag = finality_lag(provider, &chain, &head).await?;
        let log_range = log_range(provider, adjudicator, head.number).await;
        let has_traces = has_traces(provider).await;
        // Last, since a provider may refuse everything for a while afterwards.
        let burst = join_all((0..Self::BURST).map(|_| provider.block_number_once())).await;
        let heads: Vec<u64> = burst.into_iter().flatten().collect();
        Ok(Self {
            provider: provider.to_string(),
            chain,
            round_trip,
            answered: heads.len(),
            log_range,
            has_traces,
            head: head.number,
            backend_lag: heads.iter().min().map_or(0, |least| head.number.saturating_sub(*least)),
            finality_lag,
        })
    }
}

async fn finality_lag(
    provider: &Provider,
    chain: &Chain,
    head: &Header,
) -> Result<Option<Duration>, Fault> {
    let at = match chain.finality {
        Finality::Finalized => At::Finalized,
        Finality::Safe => At::Safe,
        Finality::Depth(depth) => At::Block(head.number.saturating_sub(depth.saturating_sub(1))),
    };
    match provider.header(at).await {
        Ok(block) => Ok(Some(Duration::from_secs(head.timestamp.saturating_sub(block.timestamp)))),
        Err(Fault::Refused(_)) => Ok(None),
        Err(fault) => Err(fault),
    }
}

/// It asks for a channel that has no logs, so that only the range can be too much.
async fn log_range(
    provider: &Provider,
    adjudicator: Address,
    head: u64,
) -> Result<LogRange, String> {
    let mut refusal = None;
    for blocks in LOG_RANGES.map(|blocks| blocks.min(head.saturating_add(1))) {
        let topics = Some(json!([null, Hash::ZERO]));
        match provider.logs(&[adjudicator], topics, head - (blocks - 1), head).await {
            Ok(_) => return Ok(LogRange { blocks, is_capped: refusal.is_some() }),
            Err(fault) if fault.is_outage() => return Err(fault.to_string()),
            Err(fault) => refusal = Some(fault.to_string()),
        }
    }
    Err(refusal.unwrap_or_default())
}

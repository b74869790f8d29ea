//! Finds the logs of our channels, a page at a time.

use std::collections::{BTreeMap, BTreeSet};

use nitro_engine::chain::ChainEvent;
use nitro_protocols::{Address, ChannelId, Hash};
use serde::{Deserialize, Serialize};

use super::View;
use crate::evm::{
    Context,
    abi::{self, Event},
    eth::RawLog,
    port::{Engine, Interrupt},
    provider::Fault,
};

const LARGEST_PAGE_BLOCKS: u64 = 10_000;
/// Full pages read before a larger one is tried.
const PAGES_BEFORE_GROWTH: u32 = 4;
const CHANNELS_PER_QUESTION: usize = 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Log {
    pub channel: ChannelId,
    pub asset: Address,
    pub event: Event,
    pub block: u64,
    pub block_hash: Hash,
    pub transaction: Hash,
}

pub(super) struct Scanner<'a> {
    context: &'a Context,
    /// The engine has been told of everything up to this block.
    cursor: Option<u64>,
    /// A catch-up that fails resumes after this confirmed block.
    scanned: u64,
    /// Our logs after `cursor`, up to `scanned`.
    backlog: Vec<Log>,
    page_blocks: u64,
    full_pages: u32,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(context: &'a Context, cursor: Option<u64>) -> Self {
        let (scanned, backlog) = (cursor.unwrap_or_default(), Vec::new());
        Self { context, cursor, scanned, backlog, page_blocks: LARGEST_PAGE_BLOCKS, full_pages: 0 }
    }

    pub(super) fn cursor(&self) -> Option<u64> {
        self.cursor
    }

    /// The last block that need not be searched. A new store has no past to read.
    pub(super) fn start(&mut self, confirmed: u64, head: u64) -> u64 {
        if self.cursor.is_none() || self.scanned > head {
            self.move_to(self.cursor.map_or(confirmed, |cursor| cursor.min(head)));
        }
        self.scanned
    }

    pub(super) fn move_to(&mut self, cursor: u64) {
        self.cursor = Some(cursor);
        self.forget();
    }

    pub(super) fn forget(&mut self) {
        self.scanned = self.cursor.unwrap_or_default();
        self.backlog.clear();
    }

    /// Our logs from the cursor to the head, oldest first.
    pub(super) async fn scan(
        &mut self,
        view: &View,
        engine: &Engine,
    ) -> Result<Vec<Log>, Interrupt> {
        let head = view.head.number;
        let (mut done, mut recent) = (self.scanned, Vec::new());
        while done < head {
            let (end, page) = self.page(done, head).await?;
            let logs = ours(page, engine).await?;
            done = end;
            if end >= view.confirmed.number {
                recent.extend(logs);
                continue;
            }
            self.scanned = end;
            self.backlog.extend(logs);
            if self.backlog.is_empty() {
                self.cursor = Some(end);
                engine.tell(ChainEvent::Scanned { cursor: end }).await?;
            }
            self.context.health.send_modify(|health| {
                (health.caught_up, health.head, health.lag_blocks) = (false, head, head - end);
            });
        }
        Ok(self.backlog.iter().cloned().chain(recent).collect())
    }

    /// The logs of as many blocks after `done` as the provider gives, and the last of the blocks.
    async fn page(&mut self, done: u64, head: u64) -> Result<(u64, Vec<RawLog>), Fault> {
        let Context { provider, network, health, .. } = self.context;
        loop {
            let blocks = self.page_blocks.min(head - done);
            let fault = match provider.logs(network.adjudicator, done + 1, done + blocks).await {
                Ok(logs) => {
                    self.full_pages += u32::from(blocks == self.page_blocks);
                    if self.full_pages == PAGES_BEFORE_GROWTH {
                        self.page_blocks = (2 * blocks).min(LARGEST_PAGE_BLOCKS);
                        self.full_pages = 0;
                    }
                    return Ok((done + blocks, logs));
                }
                Err(fault) => fault,
            };
            // A range that is too long may be refused in any words, or may just take too long.
            (self.page_blocks, self.full_pages) = (blocks.div_ceil(2), 0);
            if blocks == 1 || !matches!(fault, Fault::Refused(_)) {
                health.send_modify(|health| (health.head, health.lag_blocks) = (head, head - done));
                return Err(fault);
            }
        }
    }
}

/// Every event of the adjudicator has its channel as the first indexed field.
async fn ours(mut page: Vec<RawLog>, engine: &Engine) -> Result<Vec<Log>, Interrupt> {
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

//! Searches the logs after the cursor. They hold the states that others have shown, and are the
//! only sign of a change to a channel that has ended.

use std::collections::BTreeSet;

use nitro_engine::{Stopped, chain::ChainEvent};
use nitro_protocols::ChannelId;

use super::pages::{Filter, Log, Pages, ours};
use crate::evm::{
    eth::RawLog,
    port::{Engine, Interrupt},
    provider::Fault,
};

/// geth takes 1,000 topics in one place of a filter.
const CHANNELS_PER_FILTER: usize = 500;
/// After this many refusals in a row, the size of the page may not be the reason.
const REFUSALS_BEFORE_CHECK: u32 = 4;

/// A block with more logs than the provider returns, which is searched for our channels by name.
struct Flood {
    block: u64,
    left: Vec<Vec<ChannelId>>,
    found: Vec<RawLog>,
}

pub(super) struct Scanner {
    /// The engine has been told of everything up to this block.
    cursor: Option<u64>,
    /// A search that is not reported resumes after this block.
    scanned: u64,
    /// Our logs after `cursor`, up to `scanned`.
    backlog: Vec<Log>,
    flooded: BTreeSet<u64>,
    flood: Option<Flood>,
    /// The last search's last block, the last that it should have reached, and what stopped it.
    pub reached: u64,
    settled: u64,
    fault: Option<Fault>,
}

impl Scanner {
    pub(super) fn new(cursor: Option<u64>) -> Self {
        let scanned = cursor.unwrap_or_default();
        Self {
            cursor,
            scanned,
            backlog: Vec::new(),
            flooded: BTreeSet::new(),
            flood: None,
            reached: scanned,
            settled: scanned,
            fault: None,
        }
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor.unwrap_or_default()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Confirmed blocks whose logs the last search left unread.
    pub(super) fn lag(&self) -> u64 {
        self.settled.saturating_sub(self.reached)
    }

    pub(super) fn problem(&self) -> Option<String> {
        let cause = match &self.fault {
            Some(fault) => format!("cannot read the adjudicator's logs: {fault}"),
            None if self.lag() > 0 => "the provider serves logs too slowly to keep up".into(),
            None => return None,
        };
        Some(format!("{cause}; live channels are still defended, but ended ones are not watched"))
    }

    /// Moves past the blocks that were searched and cannot change.
    pub(super) fn advance(&mut self) {
        self.cursor = Some(self.cursor().max(self.reached.min(self.settled)));
        self.flooded = self.flooded.split_off(&(self.cursor() + 1));
        self.forget();
    }

    pub(super) fn go_back_to(&mut self, block: u64) {
        self.cursor = self.cursor.map(|cursor| cursor.min(block));
        self.reached = self.reached.min(block);
        self.flood = None;
        self.forget();
    }

    pub(super) fn forget(&mut self) {
        self.scanned = self.cursor();
        self.backlog.clear();
    }

    /// Our logs from the cursor on, oldest first, as far toward `head` as the provider allows.
    /// Blocks after `settled` may yet change or gain logs, so they are searched each time.
    pub(super) async fn scan(
        &mut self,
        pages: &mut Pages<'_>,
        (settled, head): (u64, u64),
        engine: &Engine,
    ) -> Result<Vec<Log>, Stopped> {
        // A new store has no past to read.
        if self.cursor.is_none() {
            (self.cursor, self.scanned) = (Some(settled), settled);
        } else if self.scanned > head {
            self.go_back_to(head);
        }
        (self.reached, self.settled, self.fault) = (self.scanned, settled, None);
        let mut recent = Vec::new();
        match self.read_pages(pages, head, &mut recent, engine).await {
            Ok(()) => {}
            Err(Interrupt::Provider(fault)) => self.fault = Some(fault),
            Err(Interrupt::Stopped(stopped)) => return Err(stopped),
        }
        Ok(self.backlog.iter().cloned().chain(recent).collect())
    }

    async fn read_pages(
        &mut self,
        pages: &mut Pages<'_>,
        head: u64,
        recent: &mut Vec<Log>,
        engine: &Engine,
    ) -> Result<(), Interrupt> {
        while self.reached < head {
            let Some((end, page)) = self.page(pages, head, engine).await? else { break };
            let logs = ours(page, engine).await?;
            self.reached = end;
            if end >= self.settled {
                recent.extend(logs);
                continue;
            }
            self.scanned = end;
            self.backlog.extend(logs);
            if self.backlog.is_empty() {
                self.cursor = Some(end);
                engine.tell(ChainEvent::Scanned { cursor: end }).await?;
            }
        }
        Ok(())
    }

    /// The logs of as many blocks as the provider gives, and the last of those blocks. None if the
    /// search may ask no more for now.
    async fn page(
        &mut self,
        pages: &mut Pages<'_>,
        head: u64,
        engine: &Engine,
    ) -> Result<Option<(u64, Vec<RawLog>)>, Interrupt> {
        let (from, span, mut refusals) = (self.reached + 1, pages.span, 0);
        while !self.flooded.contains(&from) {
            if !pages.may_ask() {
                return Ok(None);
            }
            let last = self.flooded.range(from..=head).next().map_or(head, |block| block - 1);
            let blocks = pages.span.size().min(last - self.reached);
            match pages.fetch(Filter::All, from, self.reached + blocks).await {
                Ok(logs) => {
                    pages.span.served(blocks);
                    return Ok(Some((self.reached + blocks, logs)));
                }
                Err(fault @ Fault::Throttled) => return Err(fault.into()),
                // A range that is too long may be refused in any words, or may just take too long.
                Err(_) => pages.span.refused(blocks),
            }
            refusals += 1;
            if blocks == 1 || refusals == REFUSALS_BEFORE_CHECK || pages.is_out_of_time() {
                pages.check_served(from).await.inspect_err(|_| pages.span = span)?;
            }
            if blocks == 1 {
                self.flooded.insert(from);
                pages.forget_cap();
            }
        }
        Ok(self.flooded_block(pages, from, engine).await?.map(|logs| (from, logs)))
    }

    async fn flooded_block(
        &mut self,
        pages: &mut Pages<'_>,
        block: u64,
        engine: &Engine,
    ) -> Result<Option<Vec<RawLog>>, Interrupt> {
        if self.flood.as_ref().is_none_or(|flood| flood.block != block) {
            let left = engine.kept().await?.chunks(CHANNELS_PER_FILTER).map(Vec::from).collect();
            self.flood = Some(Flood { block, left, found: Vec::new() });
        }
        while let Some(Flood { left, found, .. }) = &mut self.flood
            && let Some(channels) = left.last()
        {
            if !pages.may_ask() {
                return Ok(None);
            }
            let mut logs = pages.fetch(Filter::Of(channels), block, block).await;
            if let (Err(_), [channel]) = (&logs, &channels[..]) {
                logs = pages.fetch(Filter::Disputes(*channel), block, block).await;
            }
            if logs.is_err() {
                pages.check_served(block).await?;
            }
            let mut channels = left.pop().unwrap_or_default();
            match logs {
                Ok(logs) => found.extend(logs),
                Err(_) if channels.len() > 1 => {
                    left.extend([channels.split_off(channels.len() / 2), channels]);
                }
                // If the channel is live, its readings show what these logs would have.
                Err(fault) => {
                    let channel = channels.first().map(ToString::to_string);
                    tracing::warn!(block, channel, %fault, "passing over a flood of logs")
                }
            }
        }
        Ok(self.flood.take().map(|flood| flood.found))
    }
}

//! Finds the logs behind a change that the readings show and the scan did not.
//!
//! A provider may leave a log out without saying so, and the scan may be far behind. So this asks
//! for one channel's logs, from the newest block backwards. Each failed search is followed by a
//! deeper one, after a longer pause.

use std::{collections::BTreeMap, time::Duration};

use nitro_protocols::ChannelId;
use tokio::time::Instant;

use super::{
    Live,
    pages::{Filter, Log, Pages, ours},
};
use crate::evm::{
    port::{Engine, Interrupt},
    provider::Fault,
};

const FIRST_SEARCH_PAGES: u32 = 4;
/// Searches for a log that the engine can do without.
const SEARCHES_UNLESS_NEEDED: u32 = 5;
const MOST_DOUBLINGS: u32 = 10;

struct Search {
    /// A change has no log yet. Otherwise the engine only lacks the state behind the status.
    lacks_log: bool,
    failures: u32,
    next_at: Instant,
    /// The block to go on from, and the pages left, once it has begun.
    progress: Option<(u64, u32)>,
}

pub(super) struct Lookback {
    pause: Duration,
    searches: BTreeMap<ChannelId, Search>,
}

impl Search {
    fn new(lacks_log: bool, next_at: Instant) -> Self {
        Self { lacks_log, failures: 0, next_at, progress: None }
    }
}

impl Lookback {
    pub(super) fn new(pause: Duration) -> Self {
        Self { pause, searches: BTreeMap::new() }
    }

    /// The channel has changed in a way that leaves a log.
    pub(super) fn expect_log(&mut self, channel: ChannelId) {
        self.searches.insert(channel, Search::new(true, Instant::now()));
    }

    /// Searches for the channels of which the engine lacks evidence, for as long as it does.
    pub(super) fn follow(&mut self, live: &Live) {
        let is_needed = |channel: &ChannelId| live.get(channel).is_some_and(|it| it.lacks_evidence);
        self.searches.retain(|channel, search| {
            is_needed(channel) || (search.lacks_log && search.failures < SEARCHES_UNLESS_NEEDED)
        });
        let next_at = Instant::now() + self.pause;
        for channel in live.keys().filter(|channel| is_needed(channel)) {
            self.searches.entry(*channel).or_insert_with(|| Search::new(false, next_at));
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.searches.values().any(|search| search.next_at <= Instant::now())
    }

    pub(super) fn problem(&self) -> Option<String> {
        let (channel, _) = self.searches.iter().find(|(_, search)| search.lacks_log)?;
        Some(format!("channel {channel} has changed on chain, and the provider gives no log of it"))
    }

    /// Adds what it finds to the scan's `logs`.
    pub(super) async fn search(
        &mut self,
        pages: &mut Pages<'_>,
        head: u64,
        logs: &mut Vec<Log>,
        engine: &Engine,
    ) -> Result<(), Interrupt> {
        for log in logs.iter().filter(|log| log.event.concerns_status()) {
            if let Some(search) = self.searches.get_mut(&log.channel).filter(|it| it.lacks_log) {
                *search = Search::new(false, Instant::now() + self.pause);
            }
        }
        let due = self.searches.iter_mut().filter(|(_, it)| it.next_at <= Instant::now());
        for (&channel, search) in due {
            let found = match look_back(channel, search, pages, head, engine).await {
                Ok(None) => return Ok(()),
                Ok(Some(found)) => found,
                Err(Interrupt::Provider(_)) => Vec::new(),
                Err(stopped) => return Err(stopped),
            };
            search.lacks_log &= found.is_empty();
            search.next_at =
                Instant::now() + self.pause * (1 << search.failures.min(MOST_DOUBLINGS));
            (search.failures, search.progress) = (search.failures + 1, None);
            let new: Vec<_> = found.into_iter().filter(|log| !logs.contains(log)).collect();
            logs.extend(new);
            logs.sort_by_key(|log| log.block);
        }
        Ok(())
    }
}

/// The channel's logs in the newest page that has any. None if the search must go on later.
async fn look_back(
    channel: ChannelId,
    search: &mut Search,
    pages: &mut Pages<'_>,
    head: u64,
    engine: &Engine,
) -> Result<Option<Vec<Log>>, Interrupt> {
    let depth = FIRST_SEARCH_PAGES << search.failures.min(MOST_DOUBLINGS);
    let (to, pages_left) = search.progress.get_or_insert((head, depth));
    while *pages_left > 0 && *to > 0 {
        if !pages.may_ask() {
            return Ok(None);
        }
        *pages_left -= 1;
        let blocks = pages.span.size().min(*to);
        let page = match pages.fetch(Filter::Disputes(channel), *to - blocks + 1, *to).await {
            Err(Fault::Refused(_)) if blocks > 1 => {
                pages.check_served(*to).await?;
                pages.span.refused(blocks);
                continue;
            }
            page => page?,
        };
        *to -= blocks;
        let mut logs = ours(page, engine).await?;
        logs.retain(|log| log.channel == channel && log.event.concerns_status());
        if !logs.is_empty() {
            return Ok(Some(logs));
        }
    }
    Ok(Some(Vec::new()))
}

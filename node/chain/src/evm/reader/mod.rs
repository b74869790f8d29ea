//! Turns the chain into updates for the engine, in two steps.
//!
//! 1. [`Reader::look`] reads the live channels at the newest block, and tells the engine of a
//!    challenge or a claim at once. That is all that a defence needs.
//! 2. [`Reader::read`] adds what money is counted by: the readings at the confirmed block, and
//!    whatever logs and calls can be had. It goes on without the logs if it must.
//!
//! A change is found by comparing a reading with the engine's last one, so a missing log, a
//! reorganisation and a restart are all the same case.

mod audit;
mod blocks;
mod evidence;
mod forks;
mod look;
mod lookback;
mod pages;
mod patrol;
mod scanner;
mod sieve;
mod span;
mod states;
mod steady;
mod trace;
mod update;

use std::collections::{BTreeMap, VecDeque};

use nitro_engine::{
    Millis, Stopped,
    chain::{ChainEvent, ChainUpdate, LiveChannel},
};
use nitro_protocols::{
    Address, ChannelId, Hash,
    adjudicator::{BlockTimes, OnChain, Report},
    gas::Gas,
};
use tokio::time::Instant;

use self::{
    audit::Audit,
    blocks::{Blocks, Head},
    evidence::Inquiry,
    forks::Forks,
    lookback::Lookback,
    pages::Pages,
    patrol::Patrol,
    scanner::Scanner,
    states::{Readings, States},
    steady::Steady,
};
pub(super) use self::{patrol::batches_per_poll, trace::has_traces};
use super::{
    Context, Error,
    eth::Header,
    pace::Pace,
    port::{Engine, Parts},
};

const PROBLEMS_SHOWN: usize = 8;

type Live = BTreeMap<ChannelId, LiveChannel>;

pub(super) fn check_parts(parts: &Parts) -> Result<(), Error> {
    parts.check::<u64>(blocks::PART).and(parts.check::<Vec<Vec<pages::Log>>>(evidence::PART))
}

/// The blocks that the engine was last told of.
#[derive(Debug, Clone, Copy)]
pub(super) struct View {
    pub head: Header,
    /// It may be older than the chain's newest confirmed block.
    pub confirmed: Header,
    /// The update was more than a sign of life.
    pub has_news: bool,
}

/// What the first step has read.
pub(super) struct Look {
    head: Head,
    /// None if nothing can have changed since the last update.
    latest: Option<Readings>,
}

pub(super) struct Reader<'a> {
    context: &'a Context,
    pace: Pace,
    blocks: Blocks<'a>,
    states: States,
    steady: Steady,
    patrol: Patrol,
    pages: Pages<'a>,
    scanner: Scanner,
    lookback: Lookback,
    inquiry: Inquiry<'a>,
    forks: Forks,
    audit: Audit<'a>,
    /// The engine's live channels, as it last knew them.
    live: Live,
    /// To be reported as soon as there is room. Oldest first.
    asked: VecDeque<ChannelId>,
    asked_assets: BTreeMap<ChannelId, Address>,
    /// To be reported in the next update.
    changed: BTreeMap<ChannelId, Address>,
    /// The newest block of the last full update, and whether all live channels were known at it.
    told: Option<(Hash, bool)>,
    confirmed_time: u64,
    /// As last read. It goes with every update.
    gas: Option<Gas>,
    /// When no live channel was last known to have an unreported challenge. Zero while blind.
    as_of: Millis,
    scanned_at: Option<Instant>,
    has_state_failed: bool,
    /// A challenge or a claim window is running, and the sender has not had a turn since that was read.
    is_alarmed: bool,
    /// When a channel last changed on chain.
    pub changed_at: Instant,
    /// The same moment as `as_of`, on the monotonic clock. It stays when sight is lost.
    pub sighted_at: Instant,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        context: &'a Context,
        cursor: Option<u64>,
        engine: &mut Engine,
        pace: Pace,
    ) -> Self {
        Self {
            context,
            pace,
            blocks: Blocks::new(context, cursor, engine, pace),
            states: States::new(&context.network),
            steady: Steady::default(),
            patrol: Patrol::new(pace.idle),
            pages: Pages::new(context, pace.idle),
            scanner: Scanner::new(cursor),
            lookback: Lookback::new(pace.retry),
            inquiry: Inquiry::new(context, engine, pace.retry),
            forks: Forks::default(),
            audit: Audit::new(context, pace),
            live: Live::new(),
            asked: VecDeque::new(),
            asked_assets: BTreeMap::new(),
            changed: BTreeMap::new(),
            told: None,
            confirmed_time: 0,
            gas: None,
            as_of: 0,
            scanned_at: None,
            has_state_failed: false,
            is_alarmed: false,
            changed_at: Instant::now(),
            sighted_at: Instant::now(),
        }
    }

    pub(super) fn want_report(&mut self, channel: ChannelId, asset: Address) {
        if self.asked_assets.insert(channel, asset).is_none() {
            self.asked.push_back(channel);
        }
    }

    /// Whether the next poll should follow at once.
    pub(super) fn has_more(&self) -> bool {
        let is_sighted = self.told.is_some_and(|(_, is_sighted)| is_sighted);
        !self.asked.is_empty() || (self.patrol.is_under_way() && !is_sighted)
    }

    pub(super) fn has_work_in_flight(&self) -> bool {
        !self.changed.is_empty() || self.live.values().any(|channel| channel.is_in_flight)
    }

    /// Whether the engine may take on new risk.
    pub(super) fn has_sight(&self) -> bool {
        self.as_of != 0
    }

    pub(super) fn lose_sight(&mut self) {
        self.as_of = 0;
    }

    pub(super) fn take_alarm(&mut self) -> bool {
        std::mem::take(&mut self.is_alarmed)
    }

    /// Whether the confirmed block was fetched for the newest block.
    pub(super) fn is_confirmed_fresh(&self) -> bool {
        self.blocks.head.is_some_and(|head| Some(head.header.hash) == self.blocks.confirmed_for)
    }

    pub(super) fn lag_blocks(&self) -> u64 {
        self.scanner.lag()
    }

    /// What the sender can go by when the second step has not been made.
    pub(super) fn last_view(&self) -> Option<View> {
        let head = self.blocks.head?.header;
        Some(View { head, confirmed: self.blocks.last_confirmed(&head), has_news: true })
    }

    pub(super) fn problems(&self) -> Vec<String> {
        let short = self.live.values().filter(|it| it.is_underfunded).map(|ledger| {
            format!(
                "ledger {} is stopped and is being closed, because the adjudicator holds less than \
                 its balances: a deposit that had counted was reorganised away",
                ledger.channel
            )
        });
        let others = [
            self.blocks.problem(),
            self.audit.problem.clone(),
            self.scanner.problem().or_else(|| self.lookback.problem()),
            self.inquiry.problem(&self.live),
        ];
        short.take(PROBLEMS_SHOWN).chain(others.into_iter().flatten()).collect()
    }

    /// Checks the provider against the others when that is due, and says whether it was replaced.
    pub(super) async fn audit(&mut self) -> bool {
        let head = self.blocks.head.map(|head| head.header);
        let is_replaced = self.audit.run(&self.live, head, !self.has_sight()).await;
        self.told.take_if(|_| is_replaced);
        is_replaced
    }

    /// The first reading is told at once, so that the engine need not wait a poll for it.
    pub(super) async fn note_gas(
        &mut self,
        gas: Gas,
        head: &Header,
        engine: &Engine,
    ) -> Result<(), Stopped> {
        match self.gas.replace(gas) {
            None => self.tell(head, Vec::new(), engine).await,
            Some(_) => Ok(()),
        }
    }

    /// Fetches the engine's live channels anew.
    async fn take_stock(&mut self, engine: &Engine) -> Result<(), Stopped> {
        self.live = engine.live().await?.into_iter().map(|it| (it.channel, it)).collect();
        self.lookback.follow(&self.live);
        Ok(())
    }

    async fn tell(
        &self,
        head: &Header,
        reports: Vec<Report>,
        engine: &Engine,
    ) -> Result<(), Stopped> {
        let times = BlockTimes { latest: head.timestamp, confirmed: self.confirmed_time };
        let (as_of, cursor, gas) = (self.as_of, self.scanner.cursor(), self.gas);
        engine.tell(ChainEvent::Update(ChainUpdate { as_of, cursor, times, reports, gas })).await
    }

    /// Reports readings at the newest block alone, which count no money and restore no sight.
    async fn tell_latest(
        &self,
        readings: Readings,
        head: &Header,
        engine: &Engine,
    ) -> Result<(), Stopped> {
        let report = |(channel, latest)| Report {
            channel,
            latest,
            confirmed: OnChain::default(),
            is_latest_only: true,
            challenged: false,
            evidence: Vec::new(),
            logged: Default::default(),
        };
        if readings.is_empty() {
            return Ok(());
        }
        self.tell(head, readings.into_iter().map(report).collect(), engine).await
    }
}

//! Turns blocks into updates for the engine.
//!
//! Logs only say which channels to look at, so an idle channel costs nothing. What is reported
//! is read from the contract, and the blocks after the cursor are searched afresh at each new
//! head, so a reorganisation among them needs no undoing.

mod evidence;
mod logs;
mod trace;

use std::collections::{BTreeMap, VecDeque};

use futures::{StreamExt, TryStreamExt, stream};
use nitro_engine::{
    api::Timestamp,
    chain::{ChainEvent, ChainUpdate},
};
use nitro_protocols::{
    Address, Amount, ChannelId, Hash,
    adjudicator::{BlockTimes, OnChain, Report},
};

use self::{
    evidence::Inquiry,
    logs::{Log, Scanner},
};
use super::{
    Context,
    abi::{self, Event},
    driver::Pace,
    eth::{At, Header, PARALLEL},
    port::{Engine, Interrupt},
    provider::Fault,
};

/// Channels read in one round only because the engine asks. Peers can make it ask, and a round
/// that is too large for the provider leaves the node blind.
const READS_PER_ROUND: usize = 32;
/// Past cursors kept, to find the way back from a reorganisation of confirmed blocks.
const MARKS: usize = 256;
const STALE_AFTER_SECONDS: u64 = 600;
/// Chains that are never idle for that long: Ethereum, OP, BNB, Gnosis, Polygon, Base, Arbitrum
/// One, Avalanche, and the test networks Base Sepolia, Hoodi and Sepolia.
const STEADY_CHAINS: [u64; 11] = [1, 10, 56, 100, 137, 8453, 42161, 43114, 84532, 560048, 11155111];
const STALE: &str = "its newest block is more than 10 minutes old";

/// The blocks that the engine was last told of.
#[derive(Debug, Clone, Copy)]
pub(super) struct View {
    pub head: Header,
    pub confirmed: Header,
    /// The update was more than a sign of life.
    pub has_news: bool,
}

/// A past cursor, and the channels reported with it.
struct Mark {
    number: u64,
    hash: Hash,
    channels: Vec<(ChannelId, Address)>,
}

pub(super) struct Reader<'a> {
    context: &'a Context,
    scanner: Scanner<'a>,
    inquiry: Inquiry<'a>,
    view: Option<View>,
    marks: VecDeque<Mark>,
    /// To be reported at once, or as soon as there is room. Oldest first.
    asked: VecDeque<ChannelId>,
    asked_assets: BTreeMap<ChannelId, Address>,
    /// To be reported at the next block: their last reading was not yet confirmed, and a
    /// reorganisation could undo it without leaving a log.
    unsettled: BTreeMap<ChannelId, Address>,
    is_stale: bool,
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
            scanner: Scanner::new(context, cursor),
            inquiry: Inquiry::new(context, engine, pace.retry),
            view: None,
            marks: VecDeque::new(),
            asked: VecDeque::new(),
            asked_assets: BTreeMap::new(),
            unsettled: BTreeMap::new(),
            is_stale: false,
        }
    }

    pub(super) fn want_report(&mut self, channel: ChannelId, asset: Address) {
        if self.asked_assets.insert(channel, asset).is_none() {
            self.asked.push_back(channel);
        }
    }

    pub(super) fn is_asked(&self) -> bool {
        !self.asked.is_empty()
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        let stale =
            self.is_stale.then(|| format!("the chain is idle, or the provider is stuck: {STALE}"));
        stale.into_iter().chain(self.inquiry.problem())
    }

    /// Reads up to the newest block, and tells the engine.
    pub(super) async fn read(
        &mut self,
        engine: &Engine,
        has_want: &(impl Fn(&ChannelId) -> bool + Sync),
    ) -> Result<View, Interrupt> {
        let as_of = Timestamp::now().0;
        let head = self.head(as_of / 1000).await?;
        let is_quiet = self.asked.is_empty() && !self.inquiry.is_due();
        let (view, reports) = match self.view {
            Some(view) if view.head.hash == head.hash && is_quiet => {
                (View { has_news: false, ..view }, Vec::new())
            }
            _ => self.advance(head, engine, has_want).await?,
        };
        let times = BlockTimes { latest: head.timestamp, confirmed: view.confirmed.timestamp };
        let update = ChainUpdate { as_of, cursor: view.confirmed.number, times, reports };
        engine.tell(ChainEvent::Update(update)).await?;
        Ok(*self.view.insert(view))
    }

    async fn head(&mut self, now: u64) -> Result<Header, Fault> {
        let provider = &self.context.provider;
        let head = provider.header(At::Latest).await?;
        if self.context.is_development() {
            return Ok(head);
        }
        // Old readings would hide a challenge. Only a development chain is ever wound back.
        if let Some(cursor) = self.scanner.cursor().filter(|cursor| head.number < *cursor) {
            let reason = format!("it is at block {}, and we have read {cursor}", head.number);
            return Err(Fault::Refused(reason));
        }
        self.is_stale = now.saturating_sub(head.timestamp) > STALE_AFTER_SECONDS;
        if self.is_stale && STEADY_CHAINS.contains(&self.context.network.chain_id) {
            return Err(Fault::Refused(STALE.into()));
        }
        if self.is_stale && provider.is_syncing().await {
            return Err(Fault::Refused("it is still syncing".into()));
        }
        Ok(head)
    }

    async fn advance(
        &mut self,
        head: Header,
        engine: &Engine,
        has_want: &(impl Fn(&ChannelId) -> bool + Sync),
    ) -> Result<(View, Vec<Report>), Interrupt> {
        let provider = &self.context.provider;
        self.find_fork(&head).await?;
        let confirmed = head.number.saturating_sub(self.context.confirmations.saturating_sub(1));
        let confirmed = match self.scanner.start(confirmed, head.number).max(confirmed) {
            number if number == head.number => head,
            number => provider.header(At::Block(number)).await?,
        };
        let view = View { head, confirmed, has_news: true };
        let logs = self.scanner.scan(&view, engine).await?;

        let mut channels = BTreeMap::<_, (Address, Vec<&Log>)>::new();
        let asked = self.asked.iter().enumerate();
        let asked = asked.filter(|(place, channel)| *place < READS_PER_ROUND || has_want(channel));
        let named = asked.filter_map(|(_, channel)| self.asked_assets.get_key_value(channel));
        let named = named.chain(&self.unsettled);
        channels.extend(named.map(|(channel, asset)| (*channel, (*asset, Vec::new()))));
        for log in &logs {
            channels.entry(log.channel).or_insert((log.asset, Vec::new())).1.push(log);
        }
        for (channel, asset) in self.inquiry.pursue(&logs).await {
            channels.entry(channel).or_insert((asset, Vec::new()));
        }
        let readings =
            channels.iter().map(|(id, (asset, logs))| self.report(&view, *id, *asset, logs));
        let readings: Vec<_> = readings.collect();
        let reports: Vec<_> = stream::iter(readings).buffered(PARALLEL).try_collect().await?;

        // Logs and readings were asked for by number, which may have come to mean other blocks.
        if !reports.is_empty() && provider.header(head.at()).await?.hash != head.hash {
            self.scanner.forget();
            return Err(Fault::Refused("the chain was reorganised while it was read".into()).into());
        }
        self.asked.retain(|channel| !channels.contains_key(channel));
        self.asked_assets.retain(|channel, _| !channels.contains_key(channel));
        self.unsettled.clear();
        for (report, (asset, logs)) in reports.iter().zip(channels.values()) {
            let is_recent = |log: &&Log| log.block > confirmed.number;
            if report.latest != report.confirmed || logs.iter().any(is_recent) {
                self.unsettled.insert(report.channel, *asset);
            }
        }
        self.mark(&confirmed, channels.iter().map(|(channel, (asset, _))| (*channel, *asset)));
        self.scanner.move_to(confirmed.number);
        self.inquiry.move_to(confirmed.number, engine).await?;
        Ok((view, reports))
    }

    fn mark(&mut self, cursor: &Header, reported: impl Iterator<Item = (ChannelId, Address)>) {
        let mut channels: BTreeMap<_, _> = reported.collect();
        if let Some(same) = self.marks.back().filter(|last| last.hash == cursor.hash) {
            channels.extend(same.channels.iter().copied());
            self.marks.pop_back();
        } else if self.marks.len() == MARKS {
            self.marks.pop_front();
        }
        let channels = channels.into_iter().collect();
        self.marks.push_back(Mark { number: cursor.number, hash: cursor.hash, channels });
    }

    /// If confirmed blocks were replaced, goes back to a cursor that still stands, and reports
    /// again whatever was reported since.
    async fn find_fork(&mut self, head: &Header) -> Result<(), Fault> {
        let last = self.view.map(|view| view.head.hash);
        if last == Some(head.hash) || last == Some(head.parent_hash) {
            return Ok(());
        }
        while let Some(&Mark { number, hash, .. }) = self.marks.back() {
            let provider = &self.context.provider;
            if number <= head.number && provider.header(At::Block(number)).await?.hash == hash {
                break;
            }
            tracing::warn!(block = number, "a confirmed block was reorganised away");
            self.unsettled.extend(self.marks.pop_back().into_iter().flat_map(|mark| mark.channels));
            let beyond_marks = number.saturating_sub(MARKS as u64);
            self.scanner.move_to(self.marks.back().map_or(beyond_marks, |mark| mark.number));
        }
        Ok(())
    }

    async fn report(
        &self,
        View { head, confirmed, .. }: &View,
        channel: ChannelId,
        asset: Address,
        logs: &[&Log],
    ) -> Result<Report, Fault> {
        let latest = self.reading(head, channel, asset, logs).await?;
        let confirmed = match confirmed.number {
            number if number == head.number => latest,
            _ => self.reading(confirmed, channel, asset, logs).await?,
        };
        let challenged = logs.iter().any(|log| matches!(log.event, Event::Challenged(_)));
        let evidence = self.inquiry.evidence(channel, logs);
        Ok(Report { channel, latest, confirmed, challenged, evidence })
    }

    async fn reading(
        &self,
        block: &Header,
        channel: ChannelId,
        asset: Address,
        logs: &[&Log],
    ) -> Result<OnChain, Fault> {
        let Context { provider, network, .. } = self.context;
        let words = [asset.to_word(), channel.to_word()];
        let read = tokio::try_join!(
            provider.view(network.adjudicator, "holdings(address,bytes32)", &words, block.at()),
            provider.view(network.adjudicator, "statusOf(bytes32)", &words[1..], block.at()),
        );
        // Just after a deployment, the confirmed block is older than the adjudicator.
        if matches!(read, Err(Fault::Reverted(_)))
            && provider.code(network.adjudicator, block.at()).await?.is_empty()
        {
            return Ok(OnChain::default());
        }
        let (holdings, status) = read?;
        let is_payout = |log: &&Log| matches!(log.event, Event::Payout { .. });
        Ok(OnChain {
            holdings: Amount::from_word(holdings),
            status: abi::status(status),
            payout_seen: logs.iter().filter(|log| log.block <= block.number).any(is_payout),
        })
    }
}

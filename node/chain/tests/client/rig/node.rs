//! A client whose engine does what a test says.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use nitro_chain::{
    Health,
    evm::{Client, Options},
};
use nitro_engine::{
    chain::{ChainCommand, ChainEvent, ChainInput, ChainPort, Ledgers, LiveChannel, Wallet},
    lane,
};
use nitro_protocols::{
    Address, Amount, ChannelId,
    adjudicator::{Call, Report},
    gas::Gas,
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::timeout,
};

use super::{Chain, ETH, until, us};

/// What the engine has stored and been told.
#[derive(Debug, Clone, Default)]
pub(crate) struct Seen {
    pub ours: BTreeMap<ChannelId, Address>,
    /// Those of `ours` that have ended, which only their logs bring to notice.
    pub ended: BTreeSet<ChannelId>,
    /// The channels whose state on chain the engine does not know.
    pub lacks_evidence: BTreeSet<ChannelId>,
    /// What it has kept of each channel's last report.
    pub known: BTreeMap<ChannelId, LiveChannel>,
    pub ledgers: Ledgers,
    pub cursor: Option<u64>,
    pub journal: Vec<u8>,
    pub spent: Vec<nitro_engine::api::Entry>,
    /// Standing, so given again at each start.
    pub wants: BTreeMap<ChannelId, ChainCommand>,
    pub updates: usize,
    pub is_lost: bool,
    pub gas: Option<Gas>,
    pub scanned: Vec<u64>,
    /// Without those of the newest block alone.
    pub reports: Vec<Report>,
    pub recalled: Vec<ChannelId>,
    pub largest_update: usize,
    /// Whether each reverted, and why.
    pub failures: Vec<(bool, String)>,
    /// The store never answers a journal's write, like a node killed during it.
    pub stalls_on_journal: bool,
}

impl Seen {
    pub(crate) fn last(&self, channel: ChannelId) -> Option<&Report> {
        self.reports.iter().rfind(|report| report.channel == channel)
    }

    pub(crate) fn want(
        &mut self,
        channel: ChannelId,
        call: &Call,
        deadline: Option<u64>,
        worth: Option<Amount>,
    ) {
        self.ours
            .insert(channel, if let Call::Deposit { asset, .. } = call { *asset } else { ETH });
        let call = call.clone().into();
        self.wants.insert(channel, ChainCommand::Want { channel, call, deadline, worth });
    }

    fn live(&self) -> Vec<LiveChannel> {
        let live = self.ours.iter().filter(|(channel, _)| !self.ended.contains(channel));
        let live = live.map(|(&channel, &asset)| {
            let known = self.known.get(&channel).copied().unwrap_or_default();
            LiveChannel {
                channel,
                asset,
                lacks_evidence: self.lacks_evidence.contains(&channel),
                ..known
            }
        });
        live.collect()
    }

    fn hear(&mut self, event: ChainEvent) {
        match event {
            ChainEvent::Update(update) => {
                (self.cursor, self.is_lost) = (Some(update.cursor), update.as_of == 0);
                self.updates += 1;
                self.gas = update.gas;
                self.largest_update = self.largest_update.max(update.reports.len());
                for report in &update.reports {
                    let known = self.known.entry(report.channel).or_default();
                    (known.holdings, known.status) = (report.latest.holdings, report.latest.status);
                    known.window = Some(report.latest.window);
                    known.is_unconfirmed =
                        report.is_latest_only || report.latest != report.confirmed;
                    known.is_in_flight = known.is_unconfirmed
                        || known.status != Default::default()
                        || report.latest.window.has_begun();
                }
                self.reports.extend(update.reports.into_iter().filter(|it| !it.is_latest_only));
            }
            ChainEvent::Scanned { cursor } => {
                self.cursor = Some(cursor);
                self.scanned.push(cursor);
            }
            ChainEvent::Recalled { channel } => self.recalled.push(channel),
            ChainEvent::Lost => self.is_lost = true,
            ChainEvent::CallFailed { reverted, reason, .. } => {
                self.failures.push((reverted, reason))
            }
        }
    }
}

pub(crate) struct Node {
    pub wallet: Arc<dyn Wallet>,
    commands: mpsc::UnboundedSender<ChainCommand>,
    seen: watch::Sender<Seen>,
    health: watch::Receiver<Health>,
    client: JoinHandle<()>,
}

impl Node {
    /// Returns once the client has read the chain.
    pub(crate) async fn start(options: Options, stored: Seen) -> Self {
        let client = Client::connect(options, us()).await.unwrap();
        let (inputs, lane) = lane(64);
        let (commands, queue) = mpsc::unbounded_channel();
        stored.wants.values().for_each(|want| commands.send(want.clone()).unwrap());
        let Seen { ours, ended, known, cursor, journal, wants, stalls_on_journal, .. } = stored;
        let port = ChainPort { inputs, commands: queue, cursor, journal: journal.clone().into() };
        let stored = Seen {
            ours,
            ended,
            known,
            cursor,
            journal,
            wants,
            stalls_on_journal,
            ..Seen::default()
        };
        let seen = watch::Sender::new(stored);
        let (engine, mut stalled) = (seen.clone(), Vec::new());
        let orders = commands.downgrade();
        std::thread::spawn(move || {
            while let Some(input) = lane.recv() {
                if let ChainInput::Event(ChainEvent::Update(update)) = &input {
                    // Like the real engine, it wants no deposit into a channel that has paid out.
                    for report in update.reports.iter().filter(|it| it.latest.payout_seen) {
                        let channel = report.channel;
                        let is_deposit = matches!(
                            engine.borrow().wants.get(&channel),
                            Some(ChainCommand::Want { call, .. }) if call.name() == "deposit"
                        );
                        if let Some(orders) = orders.upgrade().filter(|_| is_deposit) {
                            orders.send(ChainCommand::Drop { channel }).ok();
                        }
                    }
                }
                engine.send_modify(|seen| match input {
                    ChainInput::Event(event) => seen.hear(event),
                    ChainInput::Interest { channels, reply } => {
                        let asset = |id| Some((id, *seen.ours.get(&id)?));
                        reply.send(channels.into_iter().filter_map(asset).collect()).ok();
                    }
                    ChainInput::Live { reply } => drop(reply.send(seen.live())),
                    ChainInput::Kept { reply } => {
                        drop(reply.send(seen.ours.keys().copied().collect()))
                    }
                    ChainInput::Ledgers { reply } => drop(reply.send(seen.ledgers.clone())),
                    ChainInput::SaveJournal { journal, spent, reply } => {
                        seen.spent.extend(spent);
                        seen.journal = journal.into();
                        match seen.stalls_on_journal {
                            true => stalled.push(reply),
                            false => drop(reply.send(())),
                        }
                    }
                });
            }
        });
        let node = Self {
            commands,
            seen,
            wallet: client.wallet(),
            health: client.health(),
            client: tokio::spawn(client.run(port)),
        };
        node.until(|seen| seen.updates > 0).await;
        node
    }

    /// Stops the engine, and gives what it has stored. The client must end within seconds.
    pub(crate) async fn stop(self) -> Seen {
        drop(self.commands);
        timeout(Duration::from_secs(5), self.client).await.unwrap().unwrap();
        Seen { stalls_on_journal: false, ..self.seen.borrow().clone() }
    }

    pub(crate) fn own(&self, channel: ChannelId, asset: Address) {
        self.seen.send_modify(|seen| seen.ours.extend([(channel, asset)]));
    }

    pub(crate) fn lack_evidence(&self, channel: ChannelId) {
        self.seen.send_modify(|seen| seen.lacks_evidence.extend([channel]));
    }

    pub(crate) fn defend(&self, guarantees: &[usize], requested: &[ChannelId]) {
        let requested = requested.iter().copied().collect();
        self.seen.send_modify(|seen| {
            seen.ledgers =
                Ledgers { guarantees: guarantees.into(), requested, ..Ledgers::default() }
        });
    }

    pub(crate) fn read(&self, channel: ChannelId, asset: Address) {
        self.commands.send(ChainCommand::Read { channel, asset }).unwrap();
    }

    pub(crate) fn want(&self, channel: ChannelId, call: &Call, deadline: Option<u64>) {
        self.want_worth(channel, call, deadline, Some(Amount::ZERO));
    }

    pub(crate) fn want_worth(
        &self,
        channel: ChannelId,
        call: &Call,
        deadline: Option<u64>,
        worth: Option<Amount>,
    ) {
        self.seen.send_modify(|seen| seen.want(channel, call, deadline, worth));
        self.commands.send(self.seen.borrow().wants[&channel].clone()).unwrap();
    }

    pub(crate) fn drop_want(&self, channel: ChannelId) {
        self.seen.send_modify(|seen| seen.wants.retain(|id, _| *id != channel));
        self.commands.send(ChainCommand::Drop { channel }).unwrap();
    }

    pub(crate) fn recall(&self, channel: ChannelId) {
        self.commands.send(ChainCommand::Recall { channel }).unwrap();
    }

    pub(crate) fn seen(&self) -> Seen {
        self.seen.borrow().clone()
    }

    pub(crate) async fn until(&self, wanted: impl Fn(&Seen) -> bool) -> Seen {
        until(async || self.seen(), wanted).await
    }

    pub(crate) async fn until_report(
        &self,
        channel: ChannelId,
        wanted: impl Fn(&Report) -> bool,
    ) -> Report {
        let seen = self.until(|seen| seen.last(channel).is_some_and(&wanted)).await;
        seen.last(channel).unwrap().clone()
    }

    pub(crate) async fn until_held(&self, channel: ChannelId, confirmed: u64) {
        self.until_report(channel, |report| report.confirmed.holdings == confirmed.into()).await;
    }

    pub(crate) async fn until_health(&self, wanted: impl Fn(&Health) -> bool) -> Health {
        until(async || self.health.borrow().clone(), wanted).await
    }

    /// Waits until the client has read the newest block and done all that it would about it.
    pub(crate) async fn settle(&self, chain: &Chain) {
        let height = chain.height().await;
        self.until_health(|health| health.head >= height && health.caught_up).await;
        for _ in 0..3 {
            let updates = self.seen.borrow().updates;
            self.drop_want(ChannelId::ZERO);
            self.until(|seen| seen.updates > updates).await;
        }
    }
}

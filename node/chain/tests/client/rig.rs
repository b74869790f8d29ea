//! A chain with the contracts, and a client whose engine does what a test says.

use std::{collections::BTreeMap, fmt::Debug, ops::Deref, time::Duration};

use nitro_chain::{
    Health,
    evm::{self, Client, Existing, Options, abi},
    tools::Anvil,
};
use nitro_engine::{
    chain::{ChainCommand, ChainEvent, ChainInput, ChainPort},
    lane,
};
use nitro_protocols::{
    Address, Allocation, Amount, ChannelId, FixedPart, Network, Outcome, Signer, VariablePart,
    adjudicator::{Call, Report, SignedPart, Support},
    challenge_hash, keccak,
};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::proxy::quantity;

pub(crate) const ETH: Address = Address::ZERO;
pub(crate) const GWEI: u64 = 1_000_000_000;
pub(crate) const DURATION: u64 = 3600;
const PATIENCE: Duration = Duration::from_secs(120);

/// The key of the client under test.
pub(crate) fn us() -> Signer {
    Anvil::key(0)
}

pub(crate) fn peer() -> Signer {
    Anvil::key(1)
}

pub(crate) fn channel(name: u64) -> ChannelId {
    ChannelId(keccak(&name.to_be_bytes()).0)
}

pub(crate) fn deposit(asset: Address, channel: ChannelId, held: u64, amount: u64) -> Call {
    Call::Deposit { asset, channel, expected_held: held.into(), amount: amount.into() }
}

/// Asks until the answer is the wanted one.
pub(crate) async fn until<T: Debug>(read: impl AsyncFn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let started = std::time::Instant::now();
    loop {
        let value = read().await;
        if wanted(&value) {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "still {value:?}");
        sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) struct Chain {
    anvil: Anvil,
    pub network: Network,
}

impl Deref for Chain {
    type Target = Anvil;

    fn deref(&self) -> &Anvil {
        &self.anvil
    }
}

impl Chain {
    pub(crate) async fn start() -> Self {
        Self::with(&[]).await
    }

    pub(crate) async fn with(flags: &[&str]) -> Self {
        let anvil = Anvil::start(flags).await.unwrap();
        let network =
            evm::deploy(&anvil.http_url(), &Anvil::key(8), Existing::default(), None).await;
        Self { anvil, network: network.unwrap() }
    }

    pub(crate) fn options(&self, url: String) -> Options {
        let Network { adjudicator, consensus_app, payment_app, .. } = self.network;
        Options::new(url, adjudicator, consensus_app, payment_app)
    }

    /// A client over a websocket, with a new store.
    pub(crate) async fn node(&self, confirmations: u64) -> Node {
        let confirmations = Some(confirmations);
        Node::start(Options { confirmations, ..self.options(self.ws_url()) }, Seen::default()).await
    }

    /// Makes a call as the peer.
    pub(crate) async fn make(&self, call: &Call) {
        let to = self.network.adjudicator;
        self.send(peer().address(), to, abi::value(call), &abi::encode(call)).await.unwrap();
    }

    pub(crate) async fn holdings(&self, asset: Address, channel: ChannelId) -> Amount {
        let words = [asset.to_word(), channel.to_word()];
        let held = self.read(self.network.adjudicator, "holdings(address,bytes32)", &words).await;
        Amount::from_word(held.unwrap())
    }

    pub(crate) async fn ask(&self, method: &str, params: Value) -> Value {
        self.request(method, params).await.unwrap()
    }

    pub(crate) async fn height(&self) -> u64 {
        quantity(&self.ask("eth_blockNumber", json!([])).await)
    }

    /// How many transactions of ours are in blocks.
    pub(crate) async fn paid_for(&self) -> u64 {
        quantity(&self.ask("eth_getTransactionCount", json!([us().address(), "latest"])).await)
    }

    /// Our transactions in the mempool, by nonce.
    pub(crate) async fn mempool(&self) -> Vec<Value> {
        let pool = self.ask("txpool_content", json!([])).await;
        let accounts = pool["pending"].as_object().unwrap().iter();
        let ours = accounts.filter(|(from, _)| from.parse() == Ok(us().address()));
        let mut pending: Vec<_> = ours
            .flat_map(|(_, by_nonce)| by_nonce.as_object().unwrap().values().cloned())
            .collect();
        pending.sort_by_key(|transaction| quantity(&transaction["nonce"]));
        pending
    }

    /// Waits until our transactions in the mempool make exactly these calls. None is an empty one.
    pub(crate) async fn until_mempool(&self, calls: &[Option<&Call>]) -> Vec<Value> {
        let input =
            |call: &Option<&Call>| const_hex::encode_prefixed(call.map_or(vec![], abi::encode));
        let inputs: Vec<_> = calls.iter().map(input).collect();
        let is_so = |pool: &Vec<Value>| pool.iter().map(|sent| &sent["input"]).eq(&inputs);
        until(async || self.mempool().await, is_so).await
    }

    /// A channel between us and the peer.
    pub(crate) fn ledger(&self, nonce: u64) -> Ledger {
        let participants = vec![us().address(), peer().address()];
        let app = self.network.consensus_app;
        Ledger(FixedPart { participants, nonce, app, challenge_duration: DURATION })
    }
}

pub(crate) struct Ledger(pub FixedPart);

impl Ledger {
    pub(crate) fn id(&self) -> ChannelId {
        self.0.id()
    }

    pub(crate) fn outcome(guarantees: Vec<Allocation>, ours: u64, theirs: u64) -> Outcome {
        let balances = [(us().address(), ours.into()), (peer().address(), theirs.into())];
        Outcome::ledger(ETH, guarantees, balances)
    }

    pub(crate) fn signed(&self, outcome: Outcome, turn: u64, is_final: bool) -> SignedPart {
        let state = VariablePart::new(outcome, turn, is_final);
        let signatures = [us(), peer()].map(|key| key.sign(state.hash(self.id()))).into();
        SignedPart { state, signatures }
    }

    pub(crate) fn support(&self, turn: u64) -> Support {
        Support { proof: vec![], candidate: self.signed(Self::outcome(vec![], 6, 4), turn, false) }
    }

    pub(crate) fn challenge(&self, support: Support) -> Call {
        let challenger = peer().sign(challenge_hash(support.candidate.state.hash(self.id())));
        Call::Challenge { fixed: self.0.clone(), support, challenger }
    }

    pub(crate) fn checkpoint(&self, turn: u64) -> Call {
        Call::Checkpoint { fixed: self.0.clone(), support: self.support(turn) }
    }
}

/// What the engine has stored and been told.
#[derive(Debug, Clone, Default)]
pub(crate) struct Seen {
    pub ours: BTreeMap<ChannelId, Address>,
    pub cursor: Option<u64>,
    pub journal: Vec<u8>,
    /// Standing, so given again at each start.
    pub wants: BTreeMap<ChannelId, ChainCommand>,
    pub updates: usize,
    pub is_lost: bool,
    pub scanned: Vec<u64>,
    pub reports: Vec<Report>,
    /// Whether each reverted, and why.
    pub failures: Vec<(bool, String)>,
    /// The store never answers a journal's write, like a node killed during it.
    pub stalls_on_journal: bool,
}

impl Seen {
    pub(crate) fn last(&self, channel: ChannelId) -> Option<&Report> {
        self.reports.iter().rfind(|report| report.channel == channel)
    }

    fn hear(&mut self, event: ChainEvent) {
        match event {
            ChainEvent::Update(update) => {
                (self.cursor, self.is_lost) = (Some(update.cursor), false);
                self.updates += 1;
                self.reports.extend(update.reports);
            }
            ChainEvent::Scanned { cursor } => {
                self.cursor = Some(cursor);
                self.scanned.push(cursor);
            }
            ChainEvent::Lost => self.is_lost = true,
            ChainEvent::CallFailed { reverted, reason, .. } => {
                self.failures.push((reverted, reason))
            }
        }
    }
}

pub(crate) struct Node {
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
        let Seen { ours, cursor, journal, wants, stalls_on_journal, .. } = stored;
        let port = ChainPort { inputs, commands: queue, cursor, journal: journal.clone().into() };
        let stored = Seen { ours, cursor, journal, wants, stalls_on_journal, ..Seen::default() };
        let seen = watch::Sender::new(stored);
        let (engine, mut stalled) = (seen.clone(), Vec::new());
        std::thread::spawn(move || {
            while let Some(input) = lane.recv() {
                engine.send_modify(|seen| match input {
                    ChainInput::Event(event) => seen.hear(event),
                    ChainInput::Interest { channels, reply } => {
                        let asset = |id| Some((id, *seen.ours.get(&id)?));
                        reply.send(channels.into_iter().filter_map(asset).collect()).ok();
                    }
                    ChainInput::SaveJournal { journal, reply } => {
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

    pub(crate) fn read(&self, channel: ChannelId, asset: Address) {
        self.commands.send(ChainCommand::Read { channel, asset }).unwrap();
    }

    pub(crate) fn want(&self, channel: ChannelId, call: &Call, deadline: Option<u64>) {
        self.own(channel, if let Call::Deposit { asset, .. } = call { *asset } else { ETH });
        let want = ChainCommand::Want { channel, call: call.clone().into(), deadline };
        self.seen.send_modify(|seen| seen.wants.extend([(channel, want.clone())]));
        self.commands.send(want).unwrap();
    }

    pub(crate) fn drop_want(&self, channel: ChannelId) {
        self.seen.send_modify(|seen| seen.wants.retain(|id, _| *id != channel));
        self.commands.send(ChainCommand::Drop { channel }).unwrap();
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

//! Nodes, a network and a chain on one virtual clock.

/// Adds a line to the trace, formatting it only if the trace is on.
macro_rules! log {
    ($world:expr, $($line:tt)+) => {
        if $world.is_traced {
            let since = $world.now - $crate::trace::START;
            println!("{:>4}.{:03} {}", since / 1000, since % 1000, format_args!($($line)+));
        }
    };
}
pub(crate) use log;

mod backups;
mod calls;
mod chain;
mod disk;
mod guardians;
mod net;
mod node;
mod post;
mod wipes;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
    time::Duration,
};

use nitro_chain::sim::Chain;
use nitro_engine::{Config, Millis};
use nitro_protocols::{Address, Amount, Dialect, Network, Signer, adjudicator::Call};
use nitro_store::MemoryStore;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::{
    backups::Backup, disk::Crash, guardians::Guardian, net::Weather, node::Node, post::Mail,
};
use crate::{NodeId, judge::Judge, trace::START};

pub const SECOND: Millis = 1000;
/// The default challenge duration, objective timeout and time after which a node is blind.
pub const CHALLENGE: Millis = 120 * SECOND;
pub const TIMEOUT: Millis = 60 * SECOND;
pub const BLIND_AFTER: Millis = 40 * SECOND;
/// The one token that nodes allow.
pub const TOKEN: Address = Address([0x70; 20]);
/// What each node starts with, of each asset.
pub const WALLET: u64 = 1_000_000;

const BLOCK: Millis = SECOND;
/// Longer than a timeout and every challenge that can follow from it.
const PATIENCE: Millis = 10 * CHALLENGE;

enum Happening {
    Block,
    Poll(NodeId),
    Restart(NodeId),
    Guardian(usize),
    Traffic(net::Traffic),
}

/// Everything that happens in it follows from its seed and from what the test asks.
///
/// The [`Judge`] watches every step, so any test of a world is also a test of the rules.
pub struct World {
    pub nodes: Vec<Node>,
    pub chain: Chain,
    pub judge: Judge,
    pub weather: Weather,
    pub(crate) dialect: Dialect,
    /// The nodes that are added from now on open their channels under the first payment app.
    pub(crate) uses_first_app: bool,
    /// The network that mail is signed under, which an upgrade does not change.
    signing_network: Network,
    /// For the nodes that start from now on.
    pub confirmations: u64,
    /// Whether a block comes every second, even without a transaction.
    pub is_mining: bool,
    pub(crate) now: Millis,
    pub(crate) rng: ChaCha8Rng,
    pub(crate) is_traced: bool,
    /// By asset, what has been deposited beyond anyone's share.
    pub(crate) gifts: BTreeMap<Address, Amount>,
    agenda: BTreeMap<(Millis, u64), Happening>,
    scheduled: u64,
    net: net::Net,
    guardians: guardians::Guardians,
    post: post::Post,
    calls: calls::Calls,
    /// Transactions that a reorganisation has put back in the pool.
    pool: Vec<(Address, Call)>,
    /// The newest block that has held a transaction, even if it was reorganised away.
    busy_until: u64,
    digest: DefaultHasher,
}

impl World {
    /// A world without nodes. It prints its trace, which a test shows only if it fails.
    pub fn new(seed: u64) -> Self {
        let chain = Chain::new(START / SECOND);
        Self {
            nodes: Vec::new(),
            judge: Judge::new(&chain.network()),
            signing_network: chain.network(),
            chain,
            weather: Weather::default(),
            dialect: Dialect::Native,
            uses_first_app: false,
            confirmations: 2,
            is_mining: true,
            now: START,
            rng: ChaCha8Rng::seed_from_u64(seed),
            is_traced: true,
            gifts: BTreeMap::new(),
            agenda: [((START + BLOCK, 0), Happening::Block)].into(),
            scheduled: 0,
            net: net::Net::default(),
            guardians: Default::default(),
            post: post::Post::default(),
            calls: calls::Calls::default(),
            pool: Vec::new(),
            busy_until: 0,
            digest: DefaultHasher::new(),
        }
    }

    /// The judge reads only the native wire and layout, so in another dialect no rule binds a
    /// node's single steps. [`World::finish`] still holds each to its channels and its money.
    pub fn speaking(dialect: Dialect, seed: u64) -> Self {
        Self { dialect, ..Self::new(seed) }
    }

    /// Has every node open its channels under the first payment app, from its next start.
    pub fn use_first_app(&mut self) {
        self.set_app(true);
        self.signing_network = self.network();
    }

    /// Has every node open its channels under the claim app, from its next start.
    pub fn upgrade(&mut self) {
        self.set_app(false);
    }

    fn set_app(&mut self, is_first: bool) {
        self.uses_first_app = is_first;
        let network = self.network();
        for node in &mut self.nodes {
            (node.config.network, node.config.allows_first_app) = (network, is_first);
        }
    }

    pub fn network(&self) -> Network {
        if self.uses_first_app { self.chain.first_network() } else { self.chain.network() }
    }

    /// Adds a node with a full wallet. It is down until [`World::start`].
    pub fn add(&mut self) -> NodeId {
        let signer = Signer::from_bytes(&self.rng.random()).unwrap();
        self.add_with(signer, MemoryStore::default())
    }

    /// Adds a node that has this key and store.
    pub fn add_with(&mut self, signer: Signer, store: MemoryStore) -> NodeId {
        let mut config = Config::new(self.network());
        config.allows_first_app = self.uses_first_app;
        if !self.dialect.is_native() {
            (config.network.payment_app, config.network.takes_claims) = (Address::ZERO, false);
        }
        config.challenge_duration = Duration::from_millis(CHALLENGE);
        config.min_challenge_duration = config.challenge_duration;
        config.max_challenge_duration = 2 * config.challenge_duration;
        config.objective_timeout = Duration::from_millis(TIMEOUT);
        config.wait_for_absent = config.objective_timeout;
        (config.cash_out_idle_after, config.free_idle_after) = (None, None);
        config.blind_after = Duration::from_millis(BLIND_AFTER);
        config.tokens = vec![TOKEN];
        for asset in [Address::ZERO, TOKEN] {
            config.max_deposit.insert(asset, 1000.into());
            self.chain.fund(asset, signer.address(), WALLET.into());
        }
        log!(self, "n{} is {}", self.nodes.len(), signer.address());
        self.judge.add(signer.address(), config.clone());
        self.judge.nodes[self.nodes.len()].lies = !self.dialect.is_native();
        let mut node = Node::new(signer, config);
        node.disk.records = store;
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Configures `node` to stay connected to `peer`, from its next start.
    pub fn introduce(&mut self, node: NodeId, peer: NodeId) {
        let entry = (self.address(peer), net::multiaddr(peer));
        self.nodes[node].config.peers.push(entry);
    }

    /// Configures `node` to listen on nothing, and `mediator` to hold its messages.
    pub fn put_behind(&mut self, node: NodeId, mediator: NodeId) {
        self.nodes[node].config.mediator = Some((self.address(mediator), net::multiaddr(mediator)));
        self.nodes[mediator].config.serve_mailbox = true;
    }

    pub fn address(&self, node: NodeId) -> Address {
        self.nodes[node].signer.address()
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// A hash of all that the nodes have stored, sent, answered and asked of the chain. Two runs of
    /// one seed have the same, and so do two versions of the code that behave alike.
    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    /// Whether a transaction that was reorganised away may still land again.
    pub(crate) fn has_pool(&self) -> bool {
        !self.pool.is_empty()
    }

    pub fn run_for(&mut self, duration: Millis) {
        let end = self.now + duration;
        while self.advance(end) {}
        self.now = end;
    }

    /// Runs until `is_done`, and panics with what is unfinished if that never comes.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        assert!(
            self.runs_to(PATIENCE, is_done),
            "stuck waiting for {what}: {:#?}",
            self.unfinished()
        );
    }

    /// Runs until `is_done`, for at most `duration`, and says whether it came.
    pub(crate) fn runs_to(&mut self, duration: Millis, is_done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + duration;
        while !is_done(self) {
            if !self.advance(end) {
                return false;
            }
        }
        true
    }

    /// Delivers what is on its way, and whatever answers it. That takes far less than a timeout.
    pub fn settle(&mut self) {
        self.run_until("the network to fall silent", Self::is_silent);
    }

    /// Moves every clock on at once, as if all the machines had slept.
    pub fn warp(&mut self, duration: Millis) {
        log!(self, "warp by {duration} ms");
        self.now += duration;
        self.mine(1);
    }

    pub(crate) fn is_silent(&self) -> bool {
        !self
            .agenda
            .values()
            .any(|happening| matches!(happening, Happening::Traffic(_) | Happening::Guardian(_)))
            && !self.nodes.iter().any(|node| node.has_inputs() || node.is_starting())
    }

    fn schedule(&mut self, at: Millis, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((at, self.scheduled), happening);
    }

    /// Does the next thing, unless that lies after `end`.
    fn advance(&mut self, end: Millis) -> bool {
        let (&(at, _), _) = self.agenda.first_key_value().expect("a block is always due");
        let wakes = self.nodes.iter().enumerate().filter_map(|(id, node)| Some((node.wake()?, id)));
        let wake = wakes.min().filter(|(wake, _)| *wake < at);
        let at = wake.map_or(at, |(wake, _)| wake);
        if at > end {
            return false;
        }
        self.now = self.now.max(at);
        if let Some((_, node)) = wake {
            self.step(node);
            return true;
        }
        match self.agenda.pop_first().unwrap().1 {
            Happening::Block => self.next_block(),
            Happening::Poll(node) => self.poll(node),
            Happening::Restart(node) => self.start(node),
            Happening::Guardian(id) => self.step_guardian(id, false),
            Happening::Traffic(traffic) => self.arrive(traffic),
        }
        true
    }
}

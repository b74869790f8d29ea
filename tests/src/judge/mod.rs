//! Checks each honest node against the protocol's rules, by its inputs and outputs alone.
//!
//! A broken rule is a panic that names the rule, the node and the channel.

mod book;
mod calls;
mod cash_outs;
mod credit;
mod delivery;
mod gas;
mod losses;
mod money;
mod reports;
mod signing;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use nitro_engine::{
    Config, Millis,
    api::{ChannelStatus, ObjectiveId, ObjectiveStatus, Reply},
    chain::ChainEvent,
};
use nitro_protocols::{
    Address, Amount, ChannelId, Message, Network,
    adjudicator::{BlockTimes, Evidence, OnChain},
};

pub use book::{Book, Channel, State};
pub(crate) use losses::Memory;
pub(crate) use reports::idempotency_key;

use crate::NodeId;

/// Panics, naming the node and the channel, unless a rule holds.
macro_rules! rule {
    ($holds:expr, $node:expr, $channel:expr, $($what:tt)+) => {
        assert!(
            $holds,
            "{} on {}: {}",
            $crate::trace::name($node),
            $crate::trace::short($channel),
            format_args!($($what)+)
        )
    };
}
pub(crate) use rule;

/// What a node has last reported of a channel.
#[derive(Debug, Clone)]
pub struct Reported {
    pub status: ChannelStatus,
    pub paid: Amount,
    /// The highest total that it has confirmed, to a caller or a peer, as a payer or a payee.
    pub acknowledged: Amount,
    pub was_open: bool,
    pub was_closing: bool,
    pub was_disputed: bool,
}

/// What a node has been told of a channel on chain.
#[derive(Debug, Clone, Copy, Default)]
struct Sight {
    latest: OnChain,
    confirmed: OnChain,
    most_held: Amount,
    was_finalized: bool,
    /// A challenge or a window has been seen, even if it was reorganised away.
    was_contested: bool,
}

/// One node as the judge knows it.
#[derive(Debug)]
pub struct Dossier {
    address: Address,
    config: Config,
    /// The judge checks no rule against a liar.
    pub lies: bool,
    /// It has started on an old copy of its store.
    pub is_restored: bool,
    /// That copy was marked as a backup.
    pub(crate) knows_of_loss: bool,
    /// The channels that it had before.
    pub stale: BTreeSet<ChannelId>,
    pub channels: BTreeMap<ChannelId, Reported>,
    pub objectives: BTreeMap<ObjectiveId, ObjectiveStatus>,
    pub seq: u64,
    /// For each payment channel, the most that its callers can have asked it to pay.
    pub authorised: BTreeMap<ChannelId, Amount>,
    /// The payee, amount and highest fee of each channel that its callers have asked for.
    pub fee_limits: Vec<(Address, Amount, Amount)>,
    /// The highest channel fee that its callers have accepted with a ledger: flat, and millionths.
    pub accepted_fee: (Amount, u32),
    /// The amount and highest fee of each purchase of capacity that its callers have asked for.
    purchases: Vec<(Amount, Amount)>,
    /// The most that its operator has ever let one peer ask it to deposit.
    granted: Amount,
    post: delivery::Post,
    pub(crate) closes: BTreeMap<ChannelId, cash_outs::Close>,
    pub(crate) fuel: gas::Fuel,
    sights: BTreeMap<ChannelId, Sight>,
    times: BlockTimes,
    /// When it last read the chain, unless it has restarted or lost its provider since.
    read_at: Option<Millis>,
    /// The step in which it last read the chain. It may act on that reading before it goes blind.
    sighted_at: Option<Millis>,
    /// Ledgers for which it wants a deposit.
    depositing: BTreeSet<ChannelId>,
    /// The channels for which its last commit wanted a call.
    just_wanted: Vec<ChannelId>,
    /// Payment channels whose guarantee it signed in its last commit.
    just_added: Vec<ChannelId>,
    /// Payment channels of which it has signed an unwinding.
    pub unwound: BTreeSet<ChannelId>,
    /// For each payment channel, what the last removal that it signed pays, on the payer's side.
    removed_at: BTreeMap<ChannelId, Amount>,
    /// For each payment channel, the parts of its total that it has told callers are new.
    deltas: BTreeMap<ChannelId, Vec<Range<Amount>>>,
    /// Each idempotency key that it has been given, and its first answer.
    answers: BTreeMap<String, Option<Reply>>,
}

impl Dossier {
    fn sight(&self, channel: ChannelId) -> Sight {
        self.sights.get(&channel).copied().unwrap_or_default()
    }

    fn sees_challenge(&self, channel: ChannelId) -> bool {
        let latest = self.sight(channel).latest;
        latest.status.finalizes_at != 0 || latest.window.has_begun()
    }

    /// Whether it may have ended a payment channel for less than it was owed, by rule 21.
    pub(crate) fn may_have_waived_dust(&self, channel: ChannelId) -> bool {
        self.sight(channel).was_contested
            || self.closes.get(&channel).is_some_and(|it| it.has_written_off)
    }

    fn is_blind(&self, now: Millis) -> bool {
        self.sighted_at != Some(now)
            && self
                .read_at
                .is_none_or(|at| now > at + self.config.blind_after.as_millis() as Millis)
    }

    fn acknowledged(&self, channel: ChannelId) -> Amount {
        self.channels.get(&channel).map_or(Amount::ZERO, |reported| reported.acknowledged)
    }

    /// What a payment channel pays, once this node has seen it finalised in a confirmed block.
    fn finalized_at(&self, channel: &Channel) -> Option<Amount> {
        let OnChain { status, window, .. } = self.sight(channel.id).confirmed;
        if channel.has_window() {
            return window.has_ended(self.times.confirmed).then_some(window.total);
        }
        let status = Some(status).filter(|status| status.is_finalized(self.times.confirmed))?;
        channel.recorded(&status).map(|(state, _)| state.paid())
    }
}

#[derive(Debug)]
pub struct Judge {
    pub book: Book,
    pub nodes: Vec<Dossier>,
    pub(crate) sales: BTreeMap<ChannelId, credit::Sales>,
    pub(crate) now: Millis,
}

impl Judge {
    pub(crate) fn new(network: &Network) -> Self {
        Self {
            book: Book::new(network.consensus_app),
            nodes: Vec::new(),
            sales: BTreeMap::new(),
            now: 0,
        }
    }

    pub(crate) fn add(&mut self, address: Address, config: Config) {
        self.nodes.push(Dossier {
            address,
            config,
            lies: false,
            is_restored: false,
            knows_of_loss: false,
            stale: BTreeSet::new(),
            channels: BTreeMap::new(),
            objectives: BTreeMap::new(),
            seq: 0,
            authorised: BTreeMap::new(),
            fee_limits: Vec::new(),
            accepted_fee: Default::default(),
            purchases: Vec::new(),
            granted: Amount::ZERO,
            post: delivery::Post::default(),
            closes: BTreeMap::new(),
            fuel: gas::Fuel::default(),
            sights: BTreeMap::new(),
            times: BlockTimes::default(),
            read_at: None,
            sighted_at: None,
            depositing: BTreeSet::new(),
            just_wanted: Vec::new(),
            just_added: Vec::new(),
            unwound: BTreeSet::new(),
            removed_at: BTreeMap::new(),
            deltas: BTreeMap::new(),
            answers: BTreeMap::new(),
        });
    }

    pub fn node_of(&self, address: Address) -> Option<NodeId> {
        self.nodes.iter().position(|node| node.address == address)
    }

    pub(crate) fn started(&mut self, node: NodeId, config: &Config) {
        let dossier = &mut self.nodes[node];
        dossier.config = config.clone();
        (dossier.read_at, dossier.sighted_at) = (None, None);
        dossier.depositing.clear();
        dossier.fuel.restart();
        dossier.post.collected.clear();
        // A crash can lose what it saw in unconfirmed blocks, and a reorganisation can then undo it.
        dossier.sights.values_mut().for_each(|sight| sight.latest = sight.confirmed);
    }

    /// `message` has reached `node`, or a liar has made it up.
    pub(crate) fn shown(&mut self, node: NodeId, message: &Message) {
        self.book.read(node, message.channel(), message);
        self.nodes[node].fuel.shown(message);
    }

    pub(crate) fn told(&mut self, node: NodeId, event: &ChainEvent) {
        let dossier = &mut self.nodes[node];
        let update = match event {
            ChainEvent::Update(update) => update,
            ChainEvent::Lost => return dossier.read_at = None,
            ChainEvent::Scanned { .. }
            | ChainEvent::CallFailed { .. }
            | ChainEvent::Recalled { .. } => return,
        };
        dossier.read_at = Some(update.as_of);
        dossier.sighted_at = Some(self.now).filter(|now| !dossier.is_blind(*now));
        dossier.times = update.times;
        update.gas.into_iter().for_each(|gas| dossier.fuel.note(gas));
        for report in &update.reports {
            let sight = dossier.sights.entry(report.channel).or_default();
            sight.latest = report.latest;
            sight.confirmed = report.confirmed;
            sight.most_held = sight.most_held.max(report.confirmed.holdings);
            sight.was_contested |= report.challenged
                || report.latest.status.finalizes_at != 0
                || report.latest.window.has_begun();
            sight.was_finalized |=
                report.confirmed.payout_seen || report.confirmed.status.finalizes_at != 0;
            for evidence in &report.evidence {
                let Evidence::State(support) = evidence else { continue };
                for part in support.proof.iter().chain([&support.candidate]) {
                    self.book.read_call(node, report.channel, part);
                }
            }
        }
    }
}

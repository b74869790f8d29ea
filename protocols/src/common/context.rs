//! The [`Context`] through which a channel reads the time and the node's settings, and leaves
//! messages for the engine to send. The engine owns it.

use std::collections::{BTreeMap, BTreeSet};

use super::Prices;
use crate::{
    adjudicator::BlockTimes,
    crypto::Signer,
    ids::{Address, ChannelId, Hash},
    message::Message,
    state::Millis,
    symbols::Symbols,
};

const GRACE: Millis = 20_000;

/// The node's key, clock and settings as a channel sees them, and what it leaves for the engine to
/// do.
#[derive(Debug)]
pub struct Context {
    pub signer: Signer,
    pub now: Millis,
    /// When the node last started, or last stopped being blind.
    pub awake_since: Millis,
    /// The chain has not been read lately, so any channel may have been challenged.
    pub blind: bool,
    /// None until the chain has been read.
    pub times: Option<BlockTimes>,
    /// How long an objective waits before it fails or goes to the chain.
    pub timeout: Millis,
    /// The age at which an intermediary asks to close a payment channel.
    pub close_idle_after: Option<Millis>,
    /// How long a payee leaves a channel unused before it cashes out.
    pub cash_out_idle_after: Option<Millis>,
    /// How long a hub leaves what it has lent in a ledger that is not used.
    pub free_idle_after: Option<Millis>,
    /// How long a peer may stay away before a close that none of our callers awaits goes on chain.
    pub wait_for_absent: Millis,
    /// The node only pays, and closes its own unused channels as a payee would.
    pub is_wallet: bool,
    pub prices: Prices,
    pub symbols: Symbols,
    pub recovery: RecoveryProgress,
    pub sales: Sales,
    /// Messages to send, once what caused them is durable.
    pub outbox: Vec<(Address, Message)>,
    /// Other channels to crank.
    pub woken: Vec<ChannelId>,
}

/// How the node's sales of requests stand.
#[derive(Debug, Default)]
pub struct Sales {
    /// The node has charged for a request at least once. Before that, its callers may treat any
    /// rise of a channel's total as a sale, so it counts no money as credit and gives none back.
    pub has_charged: bool,
    /// By channel, the charges whose final cost is still to come. No set is empty.
    pub held: BTreeMap<ChannelId, BTreeSet<Hash>>,
    /// The channel and the sale of each charge that is only the most that its request can cost. A
    /// close would make that its cost.
    pub ceilings: BTreeSet<(ChannelId, u64)>,
}

impl Sales {
    pub fn has_ceiling(&self, channel: ChannelId) -> bool {
        self.ceilings.range((channel, 0)..=(channel, u64::MAX)).next().is_some()
    }
}

impl Context {
    pub fn me(&self) -> Address {
        self.signer.address()
    }

    pub(crate) fn send(&mut self, to: Address, message: Message) {
        self.outbox.push((to, message));
    }

    pub fn wake(&mut self, channel: ChannelId) {
        self.woken.push(channel);
    }

    /// How long a peer that is running needs to connect and answer.
    pub fn grace(&self) -> Millis {
        self.timeout.min(GRACE)
    }

    /// When a wait that began at `since` is over. After a restart or a spell of blindness the peer
    /// gets at least one grace period, because the delay may have been ours.
    pub(crate) fn expiry(&self, since: Millis, wait: Millis) -> Millis {
        since.saturating_add(wait).max(self.awake_since.saturating_add(self.grace()))
    }
}

/// What recovery is still waiting for since the node started. It is not stored.
#[derive(Debug, Default)]
pub struct RecoveryProgress {
    /// Channels whose peer has not said, since the start, that it holds nothing newer.
    pub unchecked: BTreeSet<ChannelId>,
    /// By ledger, the payment channels that wait for it to catch up.
    pub(crate) dependants: BTreeMap<ChannelId, BTreeSet<ChannelId>>,
}

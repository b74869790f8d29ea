use std::collections::{BTreeMap, BTreeSet};

use crate::{
    adjudicator::BlockTimes,
    crypto::Signer,
    ids::{Address, ChannelId, Hash},
    message::Message,
    state::Millis,
};

const GRACE: Millis = 20_000;

/// What a channel is told of the world, and what it leaves for the engine to do.
#[derive(Debug)]
pub struct Context {
    pub signer: Signer,
    pub now: Millis,
    /// When the node last started, or last regained sight of the chain.
    pub awake_since: Millis,
    /// The chain has not been read lately, so any channel may have been challenged.
    pub blind: bool,
    /// None until the chain has been read.
    pub times: Option<BlockTimes>,
    /// How long an objective waits before it fails or goes to the chain.
    pub timeout: Millis,
    /// The age at which an intermediary asks to close a payment channel.
    pub close_idle_after: Option<Millis>,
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
    /// The node has charged a request. Until then its callers may take any rise of a channel's
    /// total for a sale, so it treats no payer's money as credit and gives none back.
    pub has_charged: bool,
    /// By channel, the charges whose final cost is still to come. No set is empty.
    pub held: BTreeMap<ChannelId, BTreeSet<Hash>>,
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

    /// Time enough for a peer who is there to connect and answer.
    pub fn grace(&self) -> Millis {
        self.timeout.min(GRACE)
    }

    /// When a wait that began at `since` is over. Our own absence is not held against a peer.
    pub(crate) fn expiry(&self, since: Millis, wait: Millis) -> Millis {
        since.saturating_add(wait).max(self.awake_since.saturating_add(self.grace()))
    }
}

/// What a run has yet to hear from its peers.
#[derive(Debug, Default)]
pub struct RecoveryProgress {
    /// Channels whose peer has not said, since the start, that it holds nothing newer.
    pub unchecked: BTreeSet<ChannelId>,
    /// By ledger, the payment channels that wait for it to catch up.
    pub(crate) dependants: BTreeMap<ChannelId, BTreeSet<ChannelId>>,
}

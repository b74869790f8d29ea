//! What the engine reports for metrics.

use crate::prelude::*;

/// The upper bounds of the buckets of [`Counts::commits`].
pub const COMMIT_SECONDS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, f64::MAX];

#[derive(Debug, Clone)]
pub struct Figures {
    pub counts: Counts,
    pub standing: Standing,
    /// The length of each queue, by its name.
    pub queues: [(&'static str, usize); 4],
}

/// Counters, since the node started.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// Calls that pay and were answered with success.
    pub payments: u64,
    pub refused_calls: u64,
    pub sent: BTreeMap<Address, Flow>,
    pub received: BTreeMap<Address, Flow>,
    /// As a hub, which learns a channel's total only when it closes.
    pub relayed: BTreeMap<Address, Flow>,
    pub ended: BTreeMap<(ObjectiveKind, ObjectiveStatus), u64>,
    pub commits: [u64; COMMIT_SECONDS.len()],
    pub commit_time: Duration,
}

/// Payments of one asset.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flow {
    /// How often a channel's total rose.
    pub rises: u64,
    pub amount: Amount,
}

/// Gauges: the state of the node at this moment.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    /// The channels that have not ended.
    pub ledgers: BTreeMap<ChannelStatus, u64>,
    pub payment_channels: BTreeMap<ChannelStatus, u64>,
    pub running: BTreeMap<ObjectiveKind, u64>,
    pub funds: BTreeMap<Address, Funds>,
    /// When the first of the challenges on chain finalises.
    pub next_deadline: Option<Timestamp>,
    pub connected_peers: usize,
    /// Messages that peers have not acknowledged.
    pub unacknowledged: usize,
    pub guardians: Vec<Cover>,
    /// The assets in which a seller can receive little more.
    pub low_on_capacity: Vec<Address>,
    /// Payment channels that it has refused to route or to take, since it started.
    pub refused: BTreeMap<RefusalCause, u64>,
}

/// Why a node has refused a payment channel that a peer asked about or proposed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefusalCause {
    /// A ledger lacks the amount.
    Capacity,
    /// A ledger holds its limit of channels, or too many are opening.
    Places,
    NoLedger,
    /// The fee, the challenge duration, the gas or another of the node's conditions.
    Terms,
}

impl RefusalCause {
    pub const ALL: [Self; 4] = [Self::Capacity, Self::Places, Self::NoLedger, Self::Terms];

    pub fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity",
            Self::Places => "places",
            Self::NoLedger => "no_ledger",
            Self::Terms => "terms",
        }
    }
}

/// How well one guardian covers the node. As JSON it is an entry of `guardians` in `/health`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Cover {
    pub address: Address,
    /// It answers, and guards this node.
    pub connected: bool,
    /// It says that it has read the chain lately.
    pub watching: bool,
    /// It says that it could pay to defend this node's channels.
    pub has_gas: bool,
    /// The age of the oldest state that it has yet to store.
    pub lag_seconds: u64,
    /// It has a whole copy of the store, and a restore would rely on that.
    pub has_store: bool,
    /// The age of the oldest commit that its copy lacks. A restore would lose the payments since.
    pub store_lag_seconds: u64,
    pub uncovered_channels: usize,
    /// By asset, the most that the node could lose in those channels if it went away now.
    pub uncovered: BTreeMap<Address, Amount>,
    /// What an operator should look at, in words.
    pub problem: Option<String>,
}

/// The node's funds in one asset.
#[derive(Debug, Clone, Copy, Default)]
pub struct Funds {
    pub spendable: Amount,
    pub receivable: Amount,
    pub locked: Amount,
    /// This node's share of the channels that are being settled on chain.
    pub disputed: Amount,
    /// Its share of those that it could not claim without help.
    pub unenforceable: Amount,
    /// Earned since the store was made.
    pub channel_fees: Amount,
    pub capacity_fees: Amount,
}

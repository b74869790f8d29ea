//! The adjudicator as a channel sees it: the calls it can make and the facts it is told.

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    ids::{Address, ChannelId, Hash, Signature, keccak},
    outcome::Outcome,
    state::{FixedPart, VariablePart},
    voucher::Voucher,
};

/// A call to the adjudicator, or to the payment app.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    Deposit {
        asset: Address,
        channel: ChannelId,
        expected_held: Amount,
        amount: Amount,
    },
    Challenge {
        fixed: FixedPart,
        support: Support,
        challenger: Signature,
    },
    Checkpoint {
        fixed: FixedPart,
        support: Support,
    },
    Conclude {
        fixed: FixedPart,
        candidate: SignedPart,
    },
    ConcludeAndTransferAll {
        fixed: FixedPart,
        candidate: SignedPart,
    },
    TransferAll {
        channel: ChannelId,
        from: Recorded,
    },
    /// Pays the allocations at `indices` of the first asset, or all of them if there are none.
    Transfer {
        channel: ChannelId,
        from: Recorded,
        indices: Vec<u64>,
    },
    /// Dissolves the guarantee at `index` of the first asset by its target's outcome.
    Reclaim {
        channel: ChannelId,
        source: Recorded,
        index: u64,
        target: Recorded,
    },
    /// Begins a payment channel's claim window, raises its total, or both. It goes to `fixed.app`.
    Claim {
        fixed: FixedPart,
        /// Turn 0 or 1, signed by all in their order. A voucher needs turn 1.
        opening: SignedPart,
        /// Any participant's signature on the [`begin_hash`](crate::begin_hash).
        begin: Option<Signature>,
        voucher: Option<Voucher>,
    },
}

impl Call {
    /// Whether it only moves the money of a channel that is finalised. It bears no signature.
    pub fn is_payout(&self) -> bool {
        matches!(self, Self::Transfer { .. } | Self::TransferAll { .. } | Self::Reclaim { .. })
    }

    pub(crate) const CONCLUDE_AND_TRANSFER_ALL: &str = "concludeAndTransferAllAssets";

    /// The contract function's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Deposit { .. } => "deposit",
            Self::Challenge { .. } => "challenge",
            Self::Checkpoint { .. } => "checkpoint",
            Self::Conclude { .. } => "conclude",
            Self::ConcludeAndTransferAll { .. } => Self::CONCLUDE_AND_TRANSFER_ALL,
            Self::TransferAll { .. } => "transferAllAssets",
            Self::Transfer { .. } => "transfer",
            Self::Reclaim { .. } => "reclaim",
            Self::Claim { .. } => "claim",
        }
    }

    /// The channel that the call changes, and that its events name.
    pub fn channel(&self) -> ChannelId {
        match self {
            Self::Deposit { channel, .. }
            | Self::TransferAll { channel, .. }
            | Self::Transfer { channel, .. }
            | Self::Reclaim { channel, .. } => *channel,
            Self::Challenge { fixed, .. }
            | Self::Checkpoint { fixed, .. }
            | Self::Conclude { fixed, .. }
            | Self::ConcludeAndTransferAll { fixed, .. }
            | Self::Claim { fixed, .. } => fixed.id(),
        }
    }
}

/// The contracts' `SignedVariablePart`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedPart {
    pub state: VariablePart,
    pub signatures: Vec<Signature>,
}

/// A state, and what its app needs to see to support it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub proof: Vec<SignedPart>,
    pub candidate: SignedPart,
}

/// What a status's fingerprint commits to. `conclude` records a state hash of zero.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recorded {
    pub state_hash: Hash,
    pub outcome: Outcome,
}

impl Recorded {
    /// The low 160 bits of `keccak(abi.encode(stateHash, outcomeHash))`.
    pub fn fingerprint(&self) -> Address {
        Address::from_word(keccak([self.state_hash.0, self.outcome.hash().0].as_flattened()))
    }
}

/// A channel's `statusOf`, unpacked. All zero for a channel never touched, or fully paid out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub turn: u64,
    /// Block time in seconds, or zero while there is no challenge.
    pub finalizes_at: u64,
    pub fingerprint: Address,
}

impl Status {
    pub fn is_finalized(&self, block_time: u64) -> bool {
        self.finalizes_at != 0 && self.finalizes_at <= block_time
    }
}

/// A payment channel's claim window, as its app keeps it. All zero until it has begun.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Block time in seconds. A block with this time takes no claim any more.
    pub ends_at: u64,
    /// The highest voucher claimed.
    pub total: Amount,
}

impl Window {
    /// The app begins no window that is longer, nor one of zero seconds.
    pub const MAX_SECONDS: u64 = u32::MAX as u64;

    pub fn has_begun(&self) -> bool {
        self.ends_at != 0
    }

    pub fn has_ended(&self, block_time: u64) -> bool {
        self.has_begun() && self.ends_at <= block_time
    }
}

/// A channel as it stands at one block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OnChain {
    /// In the channel's asset.
    pub holdings: Amount,
    pub status: Status,
    #[serde(default)]
    pub window: Window,
    /// An `AllocationUpdated` lies between the cursor and this block. Only this tells a channel
    /// that was paid out from one that was never touched.
    pub payout_seen: bool,
}

/// What the chain shows of one channel. It describes the whole state, so it is safe to repeat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub channel: ChannelId,
    /// At the newest block, which may yet be reorganised away.
    pub latest: OnChain,
    /// At the newest confirmed block.
    pub confirmed: OnChain,
    /// The confirmed block has not been read, and `confirmed` means nothing. Such a report serves a
    /// defence, but counts no money and answers no question.
    pub is_latest_only: bool,
    /// A `ChallengeRegistered` lies between the cursor and the newest block.
    pub challenged: bool,
    /// From the events and calls between the cursor and the newest block, oldest first.
    pub evidence: Vec<Evidence>,
    pub logged: Logged,
}

/// The transactions that have moved a channel's money between the cursor and the newest block, oldest
/// first. They are only for the books.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Logged {
    pub deposits: Vec<Hash>,
    /// Each with what it took out of the channel.
    pub payouts: Vec<(Hash, Amount)>,
}

/// Something that was shown to the adjudicator. It is a hint: a channel believes it only once
/// its signatures or its fingerprint check out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    /// The state given to `challenge`, `checkpoint` or `conclude`.
    State(Support),
    /// What a `reclaim` or a transfer left behind.
    Remainder(Recorded),
}

/// The times of the newest block and of the newest confirmed one, in seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockTimes {
    pub latest: u64,
    pub confirmed: u64,
}

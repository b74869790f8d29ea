//! What participants tell each other.

use serde::{Deserialize, Serialize};

use crate::{Amount, ChannelId, FixedPart, Recovery, Signature, VariablePart, Voucher};

/// A message between two participants. Each may arrive early, late or twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// Turn 0 of a new channel, from the participant before the recipient.
    Propose {
        fixed: FixedPart,
        state: Signed,
        /// For a payment channel, the ledger that funds it between sender and recipient.
        ledger: Option<ChannelId>,
    },
    /// Signatures on turn 0, turn 1 or the final state of a known channel.
    Signatures {
        channel: ChannelId,
        state: Signed,
    },
    /// A ledger's leader proposes its next turn.
    Update(LedgerUpdate),
    /// A ledger's follower countersigns a turn.
    Countersign {
        ledger: ChannelId,
        turn: u64,
        signature: Signature,
    },
    Voucher(Voucher),
    /// A voucher, and what the last `amount` of its total is for. No later voucher replaces it.
    Referenced {
        voucher: Voucher,
        amount: Amount,
        reference: String,
    },
    /// Asks the payer for a final state. It travels toward the payer.
    CloseRequest {
        channel: ChannelId,
    },
    /// The sender has given up opening the channel, or passes on that another has.
    Abort {
        channel: ChannelId,
        reason: String,
        /// From a ledger's leader: it will never propose this channel's guarantee. From its
        /// follower: it agrees to remove the guarantee at zero.
        released: bool,
    },
    /// Between a node that may have lost state and its peers.
    Recovery(Recovery),
}

/// A state with some of its signatures, each under its signer's index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub state: VariablePart,
    pub signatures: Vec<(u8, Signature)>,
}

/// The changes that lead from a ledger's last co-signed turn to the next, and the leader's
/// signature on the result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerUpdate {
    pub ledger: ChannelId,
    pub turn: u64,
    pub changes: Vec<Change>,
    pub signature: Signature,
}

/// What happens to one payment channel's guarantee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// It is added, as reserved when turn 0 was signed.
    Add { target: ChannelId },
    /// It is removed by the channel's final outcome: `paid` goes right and the rest left.
    Remove { target: ChannelId, paid: Amount },
    /// It is removed with nothing paid, because the channel never opened.
    Unwind { target: ChannelId },
}

impl Change {
    pub fn target(&self) -> ChannelId {
        match *self {
            Self::Add { target } | Self::Remove { target, .. } | Self::Unwind { target } => target,
        }
    }
}

impl Message {
    /// The channel that the message is about.
    pub fn channel(&self) -> ChannelId {
        match self {
            Self::Propose { fixed, .. } => fixed.id(),
            Self::Recovery(recovery) => recovery.channel(),
            Self::Update(LedgerUpdate { ledger, .. }) | Self::Countersign { ledger, .. } => *ledger,
            Self::Voucher(Voucher { channel, .. })
            | Self::Referenced { voucher: Voucher { channel, .. }, .. }
            | Self::Signatures { channel, .. }
            | Self::CloseRequest { channel }
            | Self::Abort { channel, .. } => *channel,
        }
    }
}

//! The messages that participants send each other. They are plain data, and their field names are
//! the wire format.

mod closing;
mod purchase;
mod recovery;

pub use closing::{CashOut, LastVoucher, Owed, RoomRequest};
pub use purchase::Purchase;
pub use recovery::{ChannelSnapshot, Recovery, Scope, Standing};
pub(crate) use recovery::{
    CurrentTopUp, FeeSummary, Handover, HopSummary, LedgerSummary, TopUpSummary,
};
use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    ids::{ChannelId, Signature},
    state::{FixedPart, VariablePart},
    voucher::Voucher,
};

/// A message between two participants. Each may arrive early, late or twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// Turn 0 of a new channel, from the participant before the recipient.
    Propose {
        fixed: FixedPart,
        state: Signed,
        /// For a payment channel, the ledger that funds it between sender and recipient.
        ledger: Option<ChannelId>,
        /// For a payment channel, the most that the recipient and the hubs after it may charge.
        /// For a ledger, what its leader pays for the follower's deposit.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        fee: Amount,
        /// The evicted payment channel whose fees have paid for this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaces: Option<ChannelId>,
    },
    /// Asks for a moment without updates, in which to propose `successor`.
    Pause {
        ledger: ChannelId,
        successor: ChannelId,
    },
    /// Answers `Pause`: the sender has no reservation or update left in the ledger.
    Paused {
        ledger: ChannelId,
        successor: ChannelId,
    },
    /// Proposes a withdrawal: turn 0 of the successor that `ledger` is to be paid into. What the
    /// successor does not get goes to the sender's wallet.
    Succeed {
        fixed: FixedPart,
        state: Signed,
        ledger: ChannelId,
    },
    /// Signatures on a payment channel's turn 0, on their way back to the payer, and what the
    /// sender and the hubs after it charge.
    Priced {
        channel: ChannelId,
        state: Signed,
        fee: Amount,
    },
    /// From a hub that is the follower of its right-hand ledger: it has been paid its fees, so it
    /// will pay those on the right. The leader waits for this before it adds the guarantee.
    Cleared {
        channel: ChannelId,
    },
    TopUp {
        ledger: ChannelId,
        id: TopUpId,
        #[serde(rename = "word")]
        body: TopUpMessage,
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
    /// Between payer and payee, about the credit for requests.
    Billing {
        channel: ChannelId,
        #[serde(rename = "word")]
        body: Billing,
    },
    /// Asks the payer to close. It travels toward the payer.
    CloseRequest {
        channel: ChannelId,
    },
    /// Asks the payee to cash out. It travels toward the payee, and only the payer's has `last`.
    Close {
        channel: ChannelId,
        last: Option<Box<LastVoucher>>,
    },
    /// Offers the neighbour on the left to remove their guarantee. `funded` is the whole of turn 1.
    CashOut {
        channel: ChannelId,
        funded: Signed,
        cash_out: Box<CashOut>,
    },
    /// Answers `CashOut` with the statement that the sender will sign the removal at, or with None
    /// for a removal at zero. That differs from the offer if the sender was bound already.
    CashOutAccepted {
        channel: ChannelId,
        owed: Option<Owed>,
    },
    /// From a hub to the neighbour on its right: asks it to cash out other channels of `ledger`.
    MakeRoom {
        ledger: ChannelId,
        request: RoomRequest,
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

impl Message {
    /// Whether it only pays, or counts credit. Such a message bears no signature on a state or a
    /// statement, so neither it nor its acknowledgement waits for a guardian.
    pub fn is_payment(&self) -> bool {
        match self {
            Self::Voucher(_) | Self::Referenced { .. } => true,
            Self::Billing { body, .. } => {
                !matches!(body, Billing::AskOwed { .. } | Billing::Owed(_))
            }
            _ => false,
        }
    }
}

/// A state with some of its signatures, each under its signer's index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub state: VariablePart,
    pub signatures: Vec<(u8, Signature)>,
    /// With a payment channel's final state, the credit that goes back to the payer. It is not
    /// signed. Hubs see no vouchers, so they learn it from here, and use it only for display.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub returned: Amount,
    /// With a payment channel's final state, the payee's statement, in case the payee has been
    /// restored and has forgotten it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed: Option<Box<Owed>>,
}

impl Signed {
    pub fn new(state: VariablePart, signatures: Vec<(u8, Signature)>) -> Self {
        Self { state, signatures, returned: Amount::ZERO, owed: None }
    }
}

/// The payer's questions about its credit, and the payee's answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Billing {
    /// The payer has given up on this request. The payee never charges it, unless it already has.
    AskCost { request_id: String },
    /// What a request has cost after refunds. The payee also sends it unasked, at each refund.
    Cost { request_id: String, amount: Amount },
    /// Asks how much has been spent. `revision` identifies the payer's current count of its credit,
    /// and `plain` is the sum of its plain payments.
    AskSpent { revision: u64, plain: Amount },
    /// How much of the total is not credit: the plain payments, and what requests have spent.
    Spent { revision: u64, amount: Amount },
    /// The payer is closing the channel, and this is its last voucher.
    AskOwed { voucher: Voucher },
    /// Answers `AskOwed`. After sending it, the payee charges and refunds nothing more.
    Owed(Owed),
}

impl Billing {
    pub fn is_question(&self) -> bool {
        matches!(self, Self::AskCost { .. } | Self::AskSpent { .. } | Self::AskOwed { .. })
    }
}

/// The changes that lead from a ledger's last co-signed turn to the next, and the leader's
/// signature on the result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerUpdate {
    pub ledger: ChannelId,
    pub turn: u64,
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_up: Option<TopUpStep>,
    pub signature: Signature,
}

/// What happens to one payment channel's guarantee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Adds the guarantee that was reserved at turn 0, and moves `fee` from left to right.
    Add {
        target: ChannelId,
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        fee: Amount,
    },
    /// Removes the guarantee by the channel's outcome: `paid` goes right and the rest left.
    Remove { target: ChannelId, paid: Amount },
    /// Removes the guarantee of a channel that never opened. Nothing is paid, and `fee` goes back.
    Unwind {
        target: ChannelId,
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        fee: Amount,
    },
}

/// Each party numbers the top-ups that it asks for in a ledger, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopUpId {
    pub by_leader: bool,
    pub serial: u32,
}

/// What the parties tell each other about a top-up. Each message from the follower, except
/// `Decline` and `Price`, binds it to countersign the matching [`TopUpStep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum TopUpMessage {
    /// The depositor asks to add this amount.
    Ask {
        amount: Amount,
    },
    /// The sender asks the recipient to add an amount to the recipient's own balance, for a fee.
    Buy(Purchase),
    /// Declines a `Buy`, and names the fee for which the sender would accept another.
    Price {
        fee: Amount,
    },
    /// The follower agrees to the leader's `Ask` or `Buy`.
    Accept,
    Decline {
        reason: String,
    },
    /// From the follower: it has seen the deposit confirmed.
    Funded,
    /// From the follower: its own deposit has not landed, and no longer can.
    Abandon,
}

/// What an update does about a top-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TopUpStep {
    /// The amount becomes the last allocation, which is paid only if it has been deposited.
    Announce {
        by_leader: bool,
        amount: Amount,
    },
    /// The announced amount joins its depositor's balance.
    Merge,
    /// As `Merge`, and the other party pays the depositor `fee`.
    Sell {
        fee: Amount,
    },
    Drop,
}

impl Change {
    pub fn target(&self) -> ChannelId {
        match *self {
            Self::Add { target, .. }
            | Self::Remove { target, .. }
            | Self::Unwind { target, .. } => target,
        }
    }
}

impl Message {
    /// Whether it offers a new channel.
    pub fn is_proposal(&self) -> bool {
        matches!(self, Self::Propose { .. } | Self::Succeed { .. })
    }

    /// The channel that the message is about.
    pub fn channel(&self) -> ChannelId {
        match self {
            Self::Propose { fixed, .. } | Self::Succeed { fixed, .. } => fixed.id(),
            Self::Recovery(recovery) => recovery.channel(),
            Self::Update(LedgerUpdate { ledger, .. })
            | Self::Countersign { ledger, .. }
            | Self::Pause { ledger, .. }
            | Self::Paused { ledger, .. }
            | Self::MakeRoom { ledger, .. }
            | Self::TopUp { ledger, .. } => *ledger,
            Self::Voucher(Voucher { channel, .. })
            | Self::Referenced { voucher: Voucher { channel, .. }, .. }
            | Self::Signatures { channel, .. }
            | Self::Priced { channel, .. }
            | Self::Cleared { channel }
            | Self::Billing { channel, .. }
            | Self::CloseRequest { channel }
            | Self::Close { channel, .. }
            | Self::CashOut { channel, .. }
            | Self::CashOutAccepted { channel, .. }
            | Self::Abort { channel, .. } => *channel,
        }
    }
}

//! The objects that calls return and notifications carry.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount, ChannelId, Signature};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Timestamp;

/// An enum that is written by its variants' names, and read from them in any case.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$vdoc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$vdoc])* $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $(if text.trim().eq_ignore_ascii_case(stringify!($variant)) {
                    return Ok(Self::$variant);
                })*
                Err(format!("{} is one of {}", $what, [$(stringify!($variant)),*].join(", ")))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

named_enum! {
    ChannelStatus, "a channel status" {
        Proposed,
        Open,
        Closing,
        /// It is being settled on chain.
        Disputed,
        /// The money is usable: this node's guarantees are removed, or its payout is confirmed.
        Complete,
        /// It never opened everywhere. Whatever it still locks is released without a call.
        Failed,
    }
}

named_enum! {
    ObjectiveStatus, "an objective status" { Running, Completed, Failed, }
}

named_enum! {
    ObjectiveKind, "an objective kind" { DirectFund, DirectDefund, VirtualFund, VirtualDefund, TopUp, }
}

named_enum! {
    TransferStatus, "a transfer status" {
        /// Accepted, and not yet signed.
        Queued,
        /// Signed, and in no block yet.
        Pending,
        /// In a block that is not yet confirmed.
        Mined,
        Confirmed,
        /// The amount has not left, and never will.
        Failed,
        /// The node cannot tell whether it landed. It is never sent again.
        Unknown,
    }
}

impl ChannelStatus {
    /// No event about the channel follows this one.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PaymentChannel {
    pub channel_id: ChannelId,
    pub status: ChannelStatus,
    pub payer: Address,
    pub payee: Address,
    pub intermediaries: Vec<Address>,
    /// The zero address for the chain's native asset.
    pub asset: Address,
    /// All that the payer has paid in. The payee gets this less `returned`.
    pub paid: Amount,
    pub remaining: Amount,
    /// The part of `paid` that was paid for requests. The rest is plain payments. A hub sees none.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub prepaid: Amount,
    /// The part of `prepaid` that requests may still spend.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub credit: Amount,
    /// Once the channel has ended, the credit that went back to the payer.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub returned: Amount,
    /// What the payer has paid its hubs, or what this hub keeps of that.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub fee: Amount,
    /// This node's ledgers that fund it, the payer's side first.
    pub ledger_ids: Vec<ChannelId>,
    /// In seconds, the time to answer a challenge on chain. Events that an earlier version stored
    /// lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenge_duration: Option<u64>,
    /// The balance shown could be claimed on chain without anyone's help.
    pub enforceable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispute: Option<Dispute>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LedgerChannel {
    pub channel_id: ChannelId,
    pub status: ChannelStatus,
    pub counterparty: Address,
    /// The zero address for the chain's native asset.
    pub asset: Address,
    pub my_balance: Amount,
    pub their_balance: Amount,
    /// The sum of its guarantees.
    pub locked: Amount,
    /// What its proposer pays for the other side's deposit.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub capacity_fee: Amount,
    /// The ledger that a withdrawal replaces with this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<ChannelId>,
    /// The ledger that a withdrawal replaces this one with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<ChannelId>,
    /// Once a ledger with a successor has been paid out, what went to this node's wallet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Amount>,
    /// In seconds, the time to answer a challenge on chain. Events that an earlier version stored
    /// lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenge_duration: Option<u64>,
    /// The balance shown could be claimed on chain without anyone's help.
    pub enforceable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispute: Option<Dispute>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// How a `Disputed` channel stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Dispute {
    /// The block time at which the challenge finalises, once one is on chain.
    pub deadline: Option<Timestamp>,
    pub next_step: String,
}

/// Written as the kind, a hyphen and the channel id; and for a top-up, a hyphen and its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectiveId {
    pub(crate) channel: ChannelId,
    pub(crate) kind: ObjectiveKind,
    /// Zero, but for a top-up.
    pub(crate) serial: u32,
}

impl fmt::Display for ObjectiveId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.kind, self.channel)?;
        if self.serial > 0 { write!(f, "-{}", self.serial) } else { Ok(()) }
    }
}

impl FromStr for ObjectiveId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, channel) = text.split_once('-').ok_or(
            "an objective id is its kind, a hyphen and a channel id, like VirtualFund-0x…",
        )?;
        let kind = kind.parse()?;
        let (channel, serial) = match kind {
            ObjectiveKind::TopUp => (channel.split_once('-'))
                .and_then(|(channel, serial)| Some((channel, serial.trim().parse().ok()?)))
                .ok_or("a top-up's id ends in a hyphen and its number, like TopUp-0x…-1")?,
            _ => (channel, 0),
        };
        Ok(Self { kind, channel: channel.parse().map_err(|e| format!("{e}"))?, serial })
    }
}

impl Serialize for ObjectiveId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ObjectiveId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Objective {
    pub objective_id: ObjectiveId,
    pub channel_id: ChannelId,
    pub kind: ObjectiveKind,
    pub status: ObjectiveStatus,
    /// While it runs: what is missing, and from whom.
    pub waiting_for: Option<String>,
    /// Why it failed, or why it went to the chain. It may hold a peer's text.
    pub reason: Option<String>,
    /// Set if it failed because the hubs asked for too much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_fee: Option<RefusedFee>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What the hubs asked for a payment channel, and the most that the payer allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RefusedFee {
    pub fee: Amount,
    pub max_fee: Amount,
}

/// An objective that a call has started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Started {
    pub objective_id: ObjectiveId,
    pub channel_id: ChannelId,
}

/// A payment channel's balance just after a payment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Paid {
    pub paid: Amount,
    pub remaining: Amount,
}

/// A voucher for its holder to bring to the payee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Voucher {
    pub channel_id: ChannelId,
    pub total: Amount,
    pub signature: Signature,
    /// How much of the total was paid for requests.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub prepaid: Amount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Received {
    /// The best total that the payee now holds.
    pub total: Amount,
    /// What this voucher added in plain payments: zero for one that has been counted.
    pub delta: Amount,
    /// What it added to the payer's credit.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    pub credited: Amount,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// Oldest first.
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. None on the last.
    pub next: Option<String>,
    /// Subscribe after it to miss no change to these items.
    pub seq: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Peer {
    pub address: Address,
    pub connected: bool,
    pub multiaddrs: Vec<String>,
    /// The node that holds its messages while it is away.
    pub mediator: Option<Address>,
    /// Messages that it has not acknowledged.
    pub queued: usize,
    /// Why its mediator does not take our messages, such as a full mailbox.
    pub mailbox_refusal: Option<String>,
}

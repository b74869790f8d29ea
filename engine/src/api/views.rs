//! The objects that calls return and notifications carry.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount, ChannelId, Signature};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Timestamp, schema};

named_enum! {
    ChannelStatus, "a channel status" {
        Proposed,
        Open,
        Closing,
        /// It is being settled on chain.
        Disputed,
        /// The money is usable: this node's guarantees are removed, or its payout is confirmed.
        Complete,
        /// It never opened everywhere. The node releases whatever it still locks by itself.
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
    /// The wallet stores it too, so the variants' names are part of the store format.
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

impl TransferStatus {
    /// The status will not change again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Confirmed | Self::Failed | Self::Unknown)
    }
}

impl ChannelStatus {
    /// No event about the channel follows this one.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

objects! {
    #[derive(Debug)]
    PaymentChannel {
        channel_id: ChannelId,
        status: ChannelStatus,
        payer: Address,
        payee: Address,
        intermediaries: Vec<Address>,
        /// The zero address for the chain's native asset.
        asset: Address,
        /// All that the payer has paid in. The payee gets this less `returned`.
        paid: Amount,
        remaining: Amount,
        /// The part of `paid` that was paid for requests. The rest is plain payments. A hub
        /// sees zero.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        prepaid: Amount,
        /// The part of `prepaid` that requests may still spend.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        credit: Amount,
        /// Once the channel has ended, the credit that went back to the payer.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        returned: Amount,
        /// It has ended by a cash-out that its payer did not ask for. The hubs charge no fee for one
        /// new channel on the same path, up to what this one had not paid out.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        evicted: bool,
        /// What the payer has paid its hubs, or what this hub keeps of that.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        fee: Amount,
        /// This node's ledgers that fund it, the payer's side first.
        ledger_ids: Vec<ChannelId>,
        /// In seconds, the time to answer a challenge on chain. Events stored by an earlier
        /// version lack it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        challenge_duration: Option<u64>,
        /// The balance shown could be claimed on chain without anyone's help.
        enforceable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dispute: Option<Dispute>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    #[derive(Debug)]
    LedgerChannel {
        channel_id: ChannelId,
        status: ChannelStatus,
        counterparty: Address,
        /// The zero address for the chain's native asset.
        asset: Address,
        my_balance: Amount,
        their_balance: Amount,
        /// The sum of its guarantees, which fund payment channels.
        locked: Amount,
        /// What its proposer pays for the other side's deposit.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        capacity_fee: Amount,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        standing_order: Option<StandingOrder>,
        /// The ledger that a withdrawal replaces with this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        predecessor: Option<ChannelId>,
        /// The ledger that a withdrawal replaces this one with.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        successor: Option<ChannelId>,
        /// Once a ledger with a successor has been paid out, what went to this node's wallet.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        withdrawn: Option<Amount>,
        /// In seconds, the time to answer a challenge on chain. Events stored by an earlier
        /// version lack it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        challenge_duration: Option<u64>,
        /// The balance shown could be claimed on chain without anyone's help.
        enforceable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dispute: Option<Dispute>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    /// An order to buy `amount` of receiving capacity whenever less than `below` is left.
    #[derive(Debug)]
    StandingOrder {
        below: Amount,
        amount: Amount,
        max_fee: Amount,
        /// Why capacity is low and has not been bought.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    }

    /// The progress of a `Disputed` channel on chain.
    #[derive(Debug)]
    Dispute {
        /// The block time at which the challenge finalises, once one is on chain.
        deadline: Option<Timestamp>,
        next_step: String,
    }
}

/// Written as the kind, a hyphen and the channel id; and for a top-up, a hyphen and its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectiveId {
    pub(crate) channel: ChannelId,
    pub(crate) kind: ObjectiveKind,
    /// A top-up's number. Zero for any other kind.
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

objects! {
    #[derive(Debug)]
    Objective {
        objective_id: ObjectiveId,
        channel_id: ChannelId,
        kind: ObjectiveKind,
        status: ObjectiveStatus,
        /// While it runs: what is missing, and from whom.
        waiting_for: Option<String>,
        /// Why it failed, or why it went to the chain. It may hold a peer's text.
        reason: Option<String>,
        /// Set if it failed because the hubs asked for too much.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refused_fee: Option<RefusedFee>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }

    /// What the hubs asked for a payment channel, and the most that the payer allowed.
    #[derive(Debug, Copy)]
    RefusedFee {
        fee: Amount,
        max_fee: Amount,
    }

    /// An objective that a call has started.
    #[derive(Debug, Copy)]
    Started {
        objective_id: ObjectiveId,
        channel_id: ChannelId,
    }

    /// A payment channel's balance just after a payment.
    #[derive(Debug, Copy)]
    Paid {
        paid: Amount,
        remaining: Amount,
    }

    /// A voucher for its holder to bring to the payee.
    #[derive(Debug, Copy)]
    Voucher {
        channel_id: ChannelId,
        total: Amount,
        signature: Signature,
        /// How much of the total was paid for requests.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        prepaid: Amount,
    }

    #[derive(Debug, Copy)]
    Received {
        /// The best total that the payee now holds.
        total: Amount,
        /// What this voucher added in plain payments: zero for one that has been counted.
        delta: Amount,
        /// What it added to the payer's credit.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        credited: Amount,
    }

    #[derive(Debug)]
    Page<T> {
        /// Oldest first.
        items: Vec<T>,
        /// Pass it as `after` for the next page. Null on the last page.
        next: Option<String>,
        /// Subscribe after it to miss no change to these items.
        seq: u64,
    }

    #[derive(Debug)]
    Peer {
        address: Address,
        connected: bool,
        multiaddrs: Vec<String>,
        /// The node that holds its messages while it is away.
        mediator: Option<Address>,
        /// Messages that it has not acknowledged.
        queued: usize,
        /// Why its mediator does not take our messages, such as a full mailbox.
        mailbox_refusal: Option<String>,
    }
}

//! What nodes say to each other on a connection.
//!
//! A frame is a version byte and a MessagePack map. Readers skip the fields that they do not
//! know, so a later release can add some. Messages and contacts stay encoded inside it, so that
//! one that cannot be read spoils nothing else.

mod contact;
mod envelope;
mod route;

use nitro_protocols::Message;
use nitro_store::codec;

use crate::prelude::*;
pub use contact::{Contact, Mediator, SignedContact};
pub use envelope::{Envelope, Label, Parcel};
pub use route::{Finding, Gaps, Query, Route};

pub const VERSION: u8 = 1;
pub const MAX_FRAME_BYTES: usize = 256 * 1024;
pub const MAX_FRAME_ITEMS: usize = 4096;
pub const MAX_MESSAGE_BYTES: usize = 128 * 1024;
pub const MAX_NEIGHBOURS: usize = 256;
pub const MAX_REASON_BYTES: usize = 512;

/// Bytes from a peer that are not what they should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WireError(String);

/// What each side's transport sends first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub network: Network,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// The sender's contact. It goes with every `ping` of a connection until one of them has been
    /// answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub greeting: Option<Greeting>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub introductions: Vec<Introduction>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub letters: Vec<Letter>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub acks: Vec<Ack>,
    /// From a sender to a mediator.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deposits: Vec<Envelope>,
    /// From a mediator to a sender.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Receipt>,
    /// From a mediator to a recipient.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mail: Vec<Envelope>,
    /// From a recipient to its mediator, which then deletes these envelopes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub collected: Vec<Label>,
    /// From a recipient to its mediator: the senders to keep room for. It replaces the last list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neighbours: Option<Vec<Address>>,
    /// Between neighbours, in search of a route.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<Query>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// A number that rises along a connection. Without its `pong` the connection is closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ping: Option<u64>,
    /// The highest `ping` read on this connection since the last `pong`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pong: Option<u64>,
    /// The sender's clock, in milliseconds since the Unix epoch. Channel ids are dated by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub contact: SignedContact,
    pub serves_mailbox: bool,
}

/// A contact on its way along a payment channel's path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Introduction {
    pub contact: SignedContact,
    /// The nodes still to pass, nearest first. Empty when it is for the reader.
    pub ahead: Vec<Address>,
    /// The nodes passed before the one that sent this frame, in order.
    pub behind: Vec<Address>,
    /// Whether the last hub should send back the contact of the node at the end.
    pub asks: bool,
}

/// A numbered message. A sender never uses a number twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    pub number: u64,
    pub body: Bytes,
}

/// The recipient has taken or refused a letter, and has committed that.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    pub number: u64,
    /// Why the letter was refused, for people. Nothing decides by this text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Set on a refusal that the sender acts on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<RefusalCode>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalCode {
    UnknownChannel,
    /// A code from a later release, which counts as a refusal without one.
    #[serde(other)]
    Other,
}

/// The mediator has stored an envelope, or says why not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub label: Label,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

impl Hello {
    pub fn encode(&self) -> Bytes {
        encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        decode("hello", bytes)
    }
}

impl Frame {
    pub fn encode(&self) -> Bytes {
        [&[VERSION][..], &encode(self)].concat().into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        at_most("bytes in a frame", bytes.len(), MAX_FRAME_BYTES)?;
        let frame: Self = match bytes {
            [VERSION, map @ ..] => decode("frame", map)?,
            [other, ..] => return Err(WireError(format!("frame version {other}, not {VERSION}"))),
            [] => return Err(WireError("an empty frame".into())),
        };
        let direct = frame.introductions.len() + frame.letters.len() + frame.acks.len();
        let mediated = frame.deposits.len() + frame.receipts.len() + frame.mail.len();
        let others = frame.collected.len() + frame.queries.len() + frame.findings.len();
        at_most("items in a frame", direct + mediated + others, MAX_FRAME_ITEMS)?;
        at_most("neighbours", frame.neighbours.as_ref().map_or(0, Vec::len), MAX_NEIGHBOURS)?;
        Ok(frame)
    }
}

impl Introduction {
    /// The most nodes in `ahead` and `behind` together. It covers the longest path of a channel.
    pub const MAX_HOPS: usize = 6;
}

impl Letter {
    pub fn new(number: u64, message: &Message) -> Self {
        Self { number, body: encode(message) }
    }

    pub fn message(&self) -> Result<Message, WireError> {
        at_most("bytes in a message", self.body.len(), MAX_MESSAGE_BYTES)?;
        decode("message", &self.body)
    }
}

/// Cuts a reason to its limit, and replaces what could drive a terminal or fake a line of a log.
pub(super) fn sanitise(reason: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let fitting = reason.char_indices().take_while(|(at, c)| at + c.len_utf8() <= MAX_REASON_BYTES);
    fitting.map(|(_, c)| if is_unsafe(c) { ' ' } else { c }).collect()
}

/// Encoding these types into memory cannot fail. If it did, the peer would refuse the result.
fn encode<T: Serialize>(value: &T) -> Bytes {
    codec::encode(value).unwrap_or_default().into()
}

fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, WireError> {
    codec::decode(bytes)
        .map_err(|error| WireError(sanitise(&format!("unreadable {what}: {error}"))))
}

fn at_most(what: &str, found: usize, limit: usize) -> Result<(), WireError> {
    if found > limit {
        return Err(WireError(format!("{found} {what}, and the limit is {limit}")));
    }
    Ok(())
}

/// What is signed, for one purpose on one network. The node's key also signs states and vouchers,
/// whose preimages start with a channel id: this one starts with the hash of a short text instead.
fn digest(purpose: &str, network: &Network, parts: &[&[u8]]) -> Hash {
    let mut preimage = keccak(purpose.as_bytes()).0.to_vec();
    preimage.extend(network.chain_id.to_be_bytes());
    for contract in [network.adjudicator, network.consensus_app, network.payment_app] {
        preimage.extend(contract.0);
    }
    parts.iter().for_each(|part| preimage.extend_from_slice(part));
    keccak(&preimage)
}

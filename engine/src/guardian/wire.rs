//! What a node and its guardian say to each other.
//!
//! The node sends one [`Request`] about briefs at a time, and any number of [`CopyRequest`]s. The
//! guardian answers each in order, once what it changed is on disk. A frame is a tag byte and a MessagePack map. Readers skip the fields that they do not know,
//! so a later release can add some.

use nitro_protocols::brief::{Brief, Mark};
use nitro_store::{codec, replica::Epoch};

use crate::prelude::*;

/// No frame between two nodes starts with either, so each kind of process ignores the other's.
const BRIEFS: u8 = b'G';
const COPY: u8 = b'S';
/// The most briefs and releases in a request, and the most marks in an answer.
pub const MAX_ITEMS: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Asks what the guardian holds for the sender, from this channel id on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_from: Option<ChannelId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub briefs: Vec<Brief>,
    /// Channels that have ended, and need no guarding any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<ChannelId>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// None if the guardian does not guard the asker. It has then taken nothing.
    pub readiness: Option<Readiness>,
    /// For `list_from`, in order of id. A page of fewer than [`MAX_ITEMS`] is the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<(ChannelId, Mark)>,
    /// The briefs and releases that it has not taken. All the others are on its disk.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<(ChannelId, Refusal)>,
}

/// Whether a guardian could act for one node now, by its own word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Readiness {
    /// It has read the chain lately.
    pub is_watching: bool,
    /// Its account could pay to defend all its nodes at once, and this node's allowance covers its part.
    pub has_gas: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refusal {
    /// The node has used up its space.
    Full,
    /// The guardian does not guard the asker.
    NotGuarded,
    /// Another connection has claimed the copy, or this one has not.
    NotClaimed,
    /// The guardian's contracts would not take the brief, or the request is malformed.
    Invalid,
    /// The release came before the ledger state that removes the channel's guarantee.
    StillFunded,
    /// A code from a later release.
    #[serde(other)]
    Other,
}

/// About the guardian's encrypted copy of the node's store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyRequest {
    Look,
    /// Makes this connection the only one that may append, unless a higher epoch has claimed the
    /// copy. What was appended after the last head is dropped.
    Claim(Claim),
    /// The fields are those of [`Piece`](nitro_store::replica::Piece).
    Append {
        begins_pass: bool,
        segment: Bytes,
        head: Option<Bytes>,
        ends_pass: bool,
    },
    /// Asks for the segments that the head vouches for, after skipping this many.
    Read {
        skip: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub epoch: Epoch,
    /// The same, sealed by the node. The node believes only this.
    pub proof: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyAnswer {
    /// For `Look` and `Claim`: the proof of the highest claim, and the last head.
    Held {
        proof: Option<Bytes>,
        head: Option<Bytes>,
    },
    /// For `Append`, with the bytes that the copy may still grow by.
    Stored {
        room: u64,
    },
    Segments(Vec<Bytes>),
    Refused(Refusal),
}

impl CopyRequest {
    pub fn encode(&self) -> Bytes {
        encode(COPY, self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(COPY, frame)
    }
}

impl CopyAnswer {
    pub fn encode(&self) -> Bytes {
        encode(COPY, self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(COPY, frame)
    }
}

impl Request {
    pub fn encode(&self) -> Bytes {
        encode(BRIEFS, self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(BRIEFS, frame).filter(|it: &Self| it.briefs.len() + it.releases.len() <= MAX_ITEMS)
    }
}

impl Answer {
    pub fn encode(&self) -> Bytes {
        encode(BRIEFS, self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(BRIEFS, frame).filter(|it: &Self| it.held.len().max(it.refused.len()) <= MAX_ITEMS)
    }
}

/// What a brief takes in a frame, and of a node's space.
pub(crate) fn size_of(brief: &Brief) -> u64 {
    codec::encode(brief).map_or(0, |bytes| bytes.len() as u64)
}

/// Encoding these types into memory cannot fail. If it did, the reader would refuse the result.
fn encode(tag: u8, value: &impl Serialize) -> Bytes {
    [&[tag][..], &codec::encode(value).unwrap_or_default()].concat().into()
}

fn decode<T: DeserializeOwned>(tag: u8, frame: &[u8]) -> Option<T> {
    codec::decode(frame.strip_prefix(&[tag])?).ok()
}

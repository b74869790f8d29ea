//! What a node and its guardian say to each other.
//!
//! The node sends one [`Request`] at a time, and the guardian answers it once what it changed is on
//! disk. A frame is a tag byte and a MessagePack map. Readers skip the fields that they do not know,
//! so a later release can add some.

use nitro_protocols::brief::{Brief, Mark};
use nitro_store::codec;

use crate::prelude::*;

/// No frame between two nodes starts with it, so each kind of process ignores the other's.
const TAG: u8 = b'G';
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
    /// The guardian's contracts would not take the brief.
    Invalid,
    /// The release came before the ledger state that removes the channel's guarantee.
    StillFunded,
    /// A code from a later release.
    #[serde(other)]
    Other,
}

impl Request {
    pub fn encode(&self) -> Bytes {
        encode(self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(frame).filter(|it: &Self| it.briefs.len() + it.releases.len() <= MAX_ITEMS)
    }
}

impl Answer {
    pub fn encode(&self) -> Bytes {
        encode(self)
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        decode(frame).filter(|it: &Self| it.held.len().max(it.refused.len()) <= MAX_ITEMS)
    }
}

/// What a brief takes in a frame, and of a node's space.
pub(crate) fn size_of(brief: &Brief) -> u64 {
    codec::encode(brief).map_or(0, |bytes| bytes.len() as u64)
}

/// Encoding these types into memory cannot fail. If it did, the reader would refuse the result.
fn encode(value: &impl Serialize) -> Bytes {
    [&[TAG][..], &codec::encode(value).unwrap_or_default()].concat().into()
}

fn decode<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    codec::decode(frame.strip_prefix(&[TAG])?).ok()
}

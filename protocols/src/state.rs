//! The two parts of a channel state, and their hashes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    abi::Writer,
    ids::{Address, ChannelId, Hash, keccak},
    outcome::Outcome,
};

/// Milliseconds since the Unix epoch, on the node's own clock.
pub type Millis = u64;

pub const MAX_PARTICIPANTS: usize = 8;

/// What never changes in a channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedPart {
    pub participants: Vec<Address>,
    pub nonce: u64,
    pub app: Address,
    /// In seconds of block time. The contracts hold 48 bits of it.
    pub challenge_duration: u64,
}

/// What a turn changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariablePart {
    pub outcome: Outcome,
    pub app_data: Bytes,
    /// The contracts hold 48 bits of it.
    pub turn: u64,
    pub is_final: bool,
}

impl FixedPart {
    /// The high 32 bits are the time of the proposal, in seconds since the Unix epoch.
    pub fn dated_nonce(now: Millis, random: u32) -> u64 {
        ((now / 1000) << 32) | u64::from(random)
    }

    /// When the channel was proposed, by its nonce.
    pub fn date(&self) -> Millis {
        (self.nonce >> 32) * 1000
    }

    pub fn id(&self) -> ChannelId {
        let mut out = Writer::default();
        let participants = out.offset(0);
        out.number(self.nonce);
        out.word(self.app.to_word());
        out.number(self.challenge_duration);
        out.land(participants);
        out.number(self.participants.len() as u64);
        for participant in &self.participants {
            out.word(participant.to_word());
        }
        ChannelId(out.hash().0)
    }

    pub fn index_of(&self, participant: Address) -> Option<usize> {
        self.participants.iter().position(|p| *p == participant)
    }
}

impl VariablePart {
    /// A state without app data.
    pub fn new(outcome: Outcome, turn: u64, is_final: bool) -> Self {
        Self { outcome, app_data: Bytes::new(), turn, is_final }
    }

    /// The state hash that participants sign.
    pub fn hash(&self, channel: ChannelId) -> Hash {
        let mut out = Writer::default();
        out.word(channel.to_word());
        let app_data = out.offset(0);
        let outcome = out.offset(0);
        out.number(self.turn);
        out.number(self.is_final.into());
        out.bytes(app_data, &self.app_data);
        self.outcome.write(outcome, &mut out);
        out.hash()
    }
}

/// What a participant signs to challenge with the state that has this hash.
pub fn challenge_hash(state_hash: Hash) -> Hash {
    let mut out = Writer::default();
    out.word(state_hash);
    let tag = out.offset(0);
    out.bytes(tag, b"forceMove");
    out.hash()
}

/// What a participant signs to let anyone begin a payment channel's claim window.
pub fn begin_hash(channel: ChannelId) -> Hash {
    keccak([keccak(b"nitro begin 1").0, channel.0].as_flattened())
}

/// The app data of a payment channel's turns 0 and 1: the length of its claim window.
pub fn window_data(seconds: u64) -> Bytes {
    let mut out = Writer::default();
    out.number(seconds);
    Bytes::copy_from_slice(&out.into_bytes())
}

impl VariablePart {
    /// Compares a peer's state with the one that we built, and names the first difference.
    pub(crate) fn must_be(&self, expected: &Self) -> Result<(), String> {
        if self == expected {
            return Ok(());
        }
        let (theirs, ours) = (self.outcome.allocations(), expected.outcome.allocations());
        let mut pairs = theirs.iter().zip(ours);
        let difference = if (self.turn, self.is_final) != (expected.turn, expected.is_final) {
            "turn"
        } else if self.app_data != expected.app_data {
            "app data"
        } else if theirs.len() != ours.len() {
            "number of allocations"
        } else if pairs.clone().any(|(a, b)| a.destination != b.destination) {
            "destinations"
        } else if pairs.clone().any(|(a, b)| a.kind != b.kind) {
            "allocation types"
        } else if pairs.any(|(a, b)| a.amount != b.amount) {
            "amounts"
        } else {
            "assets or metadata"
        };
        Err(format!("the state has the wrong {difference}"))
    }
}

//! Reads what strangers sent to the adjudicator.
//!
//! Offsets may overlap, so a few kilobytes can describe gigabytes. The general decoder would
//! build them all; this one has a budget.

use std::cell::Cell;

use ethers_core::types::U256;
use nitro_protocols::{
    Address, Allocation, Amount, AssetOutcome, ChannelId, FixedPart, Hash, Outcome, Signature,
    VariablePart,
    adjudicator::{Call, Recorded, SignedPart, Support},
};
use serde::{Deserialize, Serialize};

use super::IDS;

const WORD: usize = 32;
/// The contract would pay 500 million gas to hold this much, so no call that landed is larger.
const BUDGET_WORDS: usize = 1 << 19;
const MOST_CALLS_FOUND: usize = 512;

/// What a log says, besides its channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Event {
    Deposited,
    Challenged(Option<Box<Support>>),
    /// `AllocationUpdated`, with the holdings before it.
    Payout {
        held: Amount,
    },
    /// A checkpoint, a conclusion or a `reclaim`: only its call says more.
    Other,
    /// A claim window has begun, or its total has risen. A reading of the window says how.
    Claimed,
}

impl Event {
    /// Whether it can account for a change of the channel's status.
    pub(crate) fn concerns_status(&self) -> bool {
        !matches!(self, Self::Deposited | Self::Claimed)
    }
}

pub(crate) fn event(topic: Hash, data: &[u8]) -> Event {
    let budget = Cell::new(BUDGET_WORDS);
    let fields = Tuple { data, budget: &budget };
    match topic {
        _ if topic == IDS.deposited => Event::Deposited,
        _ if topic == IDS.claimed => Event::Claimed,
        _ if topic == IDS.challenge_registered => Event::Challenged(support(fields).map(Box::new)),
        _ if topic == IDS.allocation_updated => {
            Event::Payout { held: fields.amount(1).unwrap_or_default() }
        }
        _ => Event::Other,
    }
}

/// The call that `calldata` makes, if it is one to the adjudicator on a channel's first asset.
pub fn decode(calldata: &[u8]) -> Option<Call> {
    call(calldata, &Cell::new(BUDGET_WORDS))
}

/// The calls that lie anywhere in `calldata`, as wallets and batching contracts carry them.
pub(crate) fn search(calldata: &[u8]) -> Vec<Call> {
    let budget = Cell::new(BUDGET_WORDS);
    let calls = (0..calldata.len()).filter_map(|start| call(&calldata[start..], &budget));
    calls.take(MOST_CALLS_FOUND).collect()
}

/// An encoded `string`.
pub(crate) fn text(data: &[u8]) -> Option<String> {
    let bytes = Tuple { data, budget: &Cell::new(BUDGET_WORDS) }.bytes(0)?.to_vec();
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn call(calldata: &[u8], budget: &Cell<usize>) -> Option<Call> {
    let (&selector, data) = calldata.split_first_chunk()?;
    let args = Tuple { data, budget };
    let fixed = || fixed_part(args.child(0)?);
    let candidate = || signed_part(args.child(1)?);
    Some(match selector {
        _ if selector == IDS.deposit => Call::Deposit {
            asset: args.address(0)?,
            channel: args.channel(1)?,
            expected_held: args.amount(2)?,
            amount: args.amount(3)?,
        },
        _ if selector == IDS.challenge => Call::Challenge {
            fixed: fixed()?,
            support: support(args)?,
            challenger: signature(args, 3)?,
        },
        _ if selector == IDS.checkpoint => {
            Call::Checkpoint { fixed: fixed()?, support: support(args)? }
        }
        _ if selector == IDS.conclude => {
            Call::Conclude { fixed: fixed()?, candidate: candidate()? }
        }
        _ if selector == IDS.conclude_and_transfer_all => {
            Call::ConcludeAndTransferAll { fixed: fixed()?, candidate: candidate()? }
        }
        _ if selector == IDS.transfer_all => Call::TransferAll {
            channel: args.channel(0)?,
            from: Recorded { state_hash: args.word(2)?, outcome: outcome(args, 1)? },
        },
        _ if selector == IDS.transfer && args.number(0)? == 0 => Call::Transfer {
            channel: args.channel(1)?,
            from: recorded(args, 3, 2)?,
            indices: args.array(4, Tuple::number)?,
        },
        _ if selector == IDS.reclaim => reclaim(args.child(0)?)?,
        _ => return None,
    })
}

fn reclaim(args: Tuple<'_>) -> Option<Call> {
    if (args.number(3)?, args.number(7)?) != (0, 0) {
        return None;
    }
    Some(Call::Reclaim {
        channel: args.channel(0)?,
        source: recorded(args, 1, 2)?,
        index: args.number(4)?,
        target: recorded(args, 5, 6)?,
    })
}

fn recorded(args: Tuple<'_>, state_hash: usize, outcome_bytes: usize) -> Option<Recorded> {
    let encoded = Tuple { data: args.bytes(outcome_bytes)?, ..args };
    Some(Recorded { state_hash: args.word(state_hash)?, outcome: outcome(encoded, 0)? })
}

fn fixed_part(fields: Tuple<'_>) -> Option<FixedPart> {
    Some(FixedPart {
        participants: fields.array(0, Tuple::address)?,
        nonce: fields.number(1)?,
        app: fields.address(2)?,
        challenge_duration: fields.number(3)?,
    })
}

/// The proof and the candidate are second and third, in the calls and in the event.
fn support(fields: Tuple<'_>) -> Option<Support> {
    Some(Support {
        proof: fields.array(1, |items, index| signed_part(items.child(index)?))?,
        candidate: signed_part(fields.child(2)?)?,
    })
}

fn signed_part(fields: Tuple<'_>) -> Option<SignedPart> {
    let state = fields.child(0)?;
    Some(SignedPart {
        state: VariablePart {
            outcome: outcome(state, 0)?,
            app_data: state.bytes(1)?.to_vec().into(),
            turn: state.number(2)?,
            is_final: state.number(3)? != 0,
        },
        signatures: fields.array(1, |items, index| signature(items, 3 * index))?,
    })
}

fn signature(fields: Tuple<'_>, first: usize) -> Option<Signature> {
    let mut signature = [fields.byte(first)?; 65];
    signature[..32].copy_from_slice(&fields.word(first + 1)?.0);
    signature[32..64].copy_from_slice(&fields.word(first + 2)?.0);
    Some(Signature(signature))
}

fn outcome(fields: Tuple<'_>, index: usize) -> Option<Outcome> {
    fields.array(index, |items, index| asset_outcome(items.child(index)?)).map(Outcome)
}

fn asset_outcome(fields: Tuple<'_>) -> Option<AssetOutcome> {
    let metadata = fields.child(1)?;
    Some(AssetOutcome {
        asset: fields.address(0)?,
        asset_type: metadata.byte(0)?,
        asset_metadata: metadata.bytes(1)?.to_vec().into(),
        allocations: fields.array(2, |items, index| allocation(items.child(index)?))?,
    })
}

fn allocation(fields: Tuple<'_>) -> Option<Allocation> {
    Some(Allocation {
        destination: fields.word(0)?,
        amount: fields.amount(1)?,
        kind: fields.byte(2)?,
        metadata: fields.bytes(3)?.to_vec().into(),
    })
}

/// The data from the start of a tuple on. Its members are named by the index of their word.
#[derive(Clone, Copy)]
struct Tuple<'a> {
    data: &'a [u8],
    budget: &'a Cell<usize>,
}

impl<'a> Tuple<'a> {
    fn spend(self, words: usize) -> Option<()> {
        self.budget.get().checked_sub(words).map(|left| self.budget.set(left))
    }

    fn word(self, index: usize) -> Option<Hash> {
        self.spend(1)?;
        self.data.as_chunks().0.get(index).copied().map(Hash)
    }

    /// Saturates: `transfer` takes an index of any size.
    fn number(self, index: usize) -> Option<u64> {
        Some(U256::from(self.amount(index)?).try_into().unwrap_or(u64::MAX))
    }

    fn length(self, index: usize) -> Option<usize> {
        self.number(index)?.try_into().ok()
    }

    fn byte(self, index: usize) -> Option<u8> {
        self.number(index)?.try_into().ok()
    }

    fn amount(self, index: usize) -> Option<Amount> {
        self.word(index).map(Amount::from_word)
    }

    fn address(self, index: usize) -> Option<Address> {
        self.word(index).map(Address::from_word)
    }

    fn channel(self, index: usize) -> Option<ChannelId> {
        self.word(index).map(|word| ChannelId(word.0))
    }

    fn child(self, index: usize) -> Option<Self> {
        Some(Self { data: self.data.get(self.length(index)?..)?, ..self })
    }

    fn bytes(self, index: usize) -> Option<&'a [u8]> {
        let child = self.child(index)?;
        let bytes = child.data.get(WORD..)?.get(..child.length(0)?)?;
        self.spend(bytes.len() / WORD).map(|()| bytes)
    }

    fn array<T>(self, index: usize, item: impl Fn(Self, usize) -> Option<T>) -> Option<Vec<T>> {
        let child = self.child(index)?;
        let items = Self { data: child.data.get(WORD..)?, ..self };
        (0..child.length(0)?).map(|index| item(items, index)).collect()
    }
}

//! What a guardian holds of one channel, and the call with which it answers the chain.
//!
//! A [`Brief`] has no place for a signature on a challenge hash or a begin hash. So whoever holds
//! one can answer a dispute, and cannot start one.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::{
    adjudicator::{Call, OnChain, SignedPart, Support},
    amount::Amount,
    gas,
    ids::{Address, ChannelId},
    network::Network,
    outcome::{Allocation, MAX_GUARANTEES},
    state::{FixedPart, MAX_PARTICIPANTS},
    voucher::Voucher,
};

/// The contracts hold 48 bits of a turn and of a challenge duration.
const MAX_UINT48: u64 = (1 << 48) - 1;
/// Two balances, a top-up and a successor.
const MAX_BALANCES: usize = 4;
const GUARANTEE_METADATA_BYTES: usize = 64;

/// All that it takes to defend one channel without a participant's key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief {
    pub fixed: FixedPart,
    /// Signed by all: a final state, a ledger's newest state, or a payment channel's turn 1.
    pub signed: SignedPart,
    /// With a payment channel's turn 1, the voucher to claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voucher: Option<Voucher>,
}

/// How far a channel has got. Of two briefs of one channel, the one with the higher mark is newer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub is_final: bool,
    pub turn: u64,
    pub total: Amount,
}

/// A brief's answer to a challenge or a claim window that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening {
    /// The block time from which it is too late.
    pub deadline: u64,
    /// The most that the participant could lose without the answer, in the channel's asset.
    pub stake: Amount,
}

impl Brief {
    pub fn mark(&self) -> Mark {
        let (state, total) = (&self.signed.state, self.voucher.map(|it| it.total));
        Mark { is_final: state.is_final, turn: state.turn, total: total.unwrap_or_default() }
    }

    pub fn asset(&self) -> Address {
        self.signed.state.outcome.0.first().map(|it| it.asset).unwrap_or_default()
    }

    /// The payment channels that a ledger's state funds.
    pub fn targets(&self) -> impl Iterator<Item = ChannelId> {
        let is_ledger = self.voucher.is_none() && !self.signed.state.is_final;
        let allocations = self.signed.state.outcome.allocations().iter();
        let guarantees =
            allocations.filter(move |it| is_ledger && it.kind == Allocation::GUARANTEE);
        guarantees.map(|it| ChannelId(it.destination.0))
    }

    /// Whether this is a channel of `node`'s, and the contracts of `network` would take its call.
    /// A guardian pays that call's gas, so it is also held to the shapes that a node signs.
    pub fn is_valid(&self, node: Address, network: &Network) -> bool {
        self.fixed.index_of(node).is_some() && self.has_shape(network) && self.is_signed()
    }

    fn has_shape(&self, network: &Network) -> bool {
        let (fixed, state) = (&self.fixed, &self.signed.state);
        let [outcome] = &state.outcome.0[..] else { return false };
        let allocations = &outcome.allocations;
        let is_plain = (2..=MAX_PARTICIPANTS).contains(&fixed.participants.len())
            && fixed.challenge_duration.max(state.turn) <= MAX_UINT48
            && outcome.asset_type == 0
            && outcome.asset_metadata.is_empty()
            && allocations.iter().all(|it| it.metadata.len() <= GUARANTEE_METADATA_BYTES);
        is_plain
            && match self.voucher {
                Some(voucher) => {
                    Some(fixed.app) == network.claim_app()
                        && !voucher.total.is_zero()
                        && (state.turn, state.is_final, state.app_data.len()) == (1, false, 32)
                        && matches!(&allocations[..], [payer, _] if voucher.total <= payer.amount)
                }
                None if !state.app_data.is_empty() => false,
                None if state.is_final => allocations.len() <= MAX_BALANCES,
                None => {
                    fixed.app == network.consensus_app
                        && fixed.participants.len() == 2
                        && allocations.len() <= MAX_GUARANTEES + MAX_BALANCES
                }
            }
    }

    fn is_signed(&self) -> bool {
        let (id, participants) = (self.fixed.id(), &self.fixed.participants);
        let (hash, signatures) = (self.signed.state.hash(id), &self.signed.signatures);
        let is_payers =
            |it: Voucher| it.channel == id && it.signer().as_ref() == participants.first();
        signatures.len() == participants.len()
            && signatures.iter().zip(participants).all(|(it, by)| it.recover(hash) == Some(*by))
            && self.voucher.is_none_or(is_payers)
    }

    /// Whether [`Brief::call`] would do `node` any good, on a channel that reads so at this block
    /// time. It never would unless someone else has started the clock.
    pub fn opening(&self, node: Address, reading: &OnChain, time: u64) -> Option<Opening> {
        let (OnChain { status, window, .. }, state) = (reading, &self.signed.state);
        if let Some(voucher) = self.voucher {
            let stake = voucher.total.saturating_sub(window.total);
            let is_open = window.ends_at > time && !stake.is_zero();
            return is_open.then_some(Opening { deadline: window.ends_at, stake });
        }
        let is_open = status.finalizes_at > time && (state.is_final || state.turn > status.turn);
        is_open.then(|| Opening { deadline: status.finalizes_at, stake: self.stake_of(node) })
    }

    /// All of the outcome but what it plainly gives to the other participants.
    fn stake_of(&self, node: Address) -> Amount {
        let others = self.fixed.participants.iter().filter(|it| **it != node);
        let is_theirs = |it: &Allocation| {
            it.kind == Allocation::SIMPLE && others.clone().any(|by| by.to_word() == it.destination)
        };
        let allocations = self.signed.state.outcome.allocations().iter();
        Amount::saturating_sum(allocations.filter(|it| !is_theirs(it)).map(|it| it.amount))
    }

    pub fn call(&self) -> Call {
        let (fixed, signed) = (self.fixed.clone(), self.signed.clone());
        if self.voucher.is_some() {
            Call::Claim { fixed, opening: signed, begin: None, voucher: self.voucher }
        } else if signed.state.is_final {
            Call::Conclude { fixed, candidate: signed }
        } else {
            Call::Checkpoint { fixed, support: Support { proof: Vec::new(), candidate: signed } }
        }
    }

    /// The estimate for [`Brief::call`].
    pub fn gas(&self) -> u64 {
        gas::of(&self.call())
    }
}

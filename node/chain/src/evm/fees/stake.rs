//! What a call is worth to the node.

use nitro_protocols::{Address, Allocation, Amount, Outcome, adjudicator::Call};

/// The most that the node would lose if a call never landed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::evm) enum Stake {
    /// In wei.
    Native(Amount),
    /// The node knows no token's price.
    Token,
}

impl Stake {
    /// For a transaction that should pay whatever the market asks.
    pub(in crate::evm) const UNLIMITED: Self = Self::Native(Amount::MAX);

    /// `me` is the node's address in its channels.
    pub(in crate::evm) fn of(call: &Call, me: Address) -> Self {
        let (fixed, state) = match call {
            Call::Deposit { asset: Address::ZERO, amount, .. } => return Self::Native(*amount),
            Call::Deposit { .. } => return Self::Token,
            Call::TransferAll { from, .. } | Call::Reclaim { source: from, .. } => {
                return Self::sum(&from.outcome, |_, _| true);
            }
            Call::Transfer { from, indices, .. } => {
                let is_paid = |index, _: &_| indices.is_empty() || indices.contains(&index);
                return Self::sum(&from.outcome, is_paid);
            }
            Call::Challenge { fixed, support, .. } | Call::Checkpoint { fixed, support } => {
                (fixed, &support.candidate.state)
            }
            Call::Conclude { fixed, candidate }
            | Call::ConcludeAndTransferAll { fixed, candidate } => (fixed, &candidate.state),
            Call::Claim { .. } => return Self::Token,
        };
        let goes_to = |entry: &Allocation, party: Address| entry.destination == party.to_word();
        // A hub has no allocation in a payment channel, and guarantees all of it.
        let is_hub = !state.outcome.allocations().iter().any(|entry| goes_to(entry, me));
        let others = || fixed.participants.iter().filter(|party| **party != me);
        Self::sum(&state.outcome, |_, entry| {
            is_hub || !others().any(|party| goes_to(entry, *party))
        })
    }

    fn sum(outcome: &Outcome, counts: impl Fn(u64, &Allocation) -> bool) -> Self {
        if outcome.0.first().is_some_and(|first| first.asset != Address::ZERO) {
            return Self::Token;
        }
        let counted = (0..).zip(outcome.allocations()).filter(|(at, entry)| counts(*at, entry));
        Self::Native(Amount::saturating_sum(counted.map(|(_, entry)| entry.amount)))
    }
}

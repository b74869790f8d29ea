//! What going to the chain costs, so that a node can weigh it against what is at stake.
//!
//! The estimates lie a little above the gas that the contract tests measure, for payment channels
//! of three participants.

use crate::{adjudicator::Call, amount::Amount};

const MILLION: u64 = 1_000_000;

/// To raise the total of a window that has begun.
pub const CLAIM: u64 = 85_000;
/// To begin a window with a voucher.
pub const BEGIN_AND_CLAIM: u64 = 112_000;
const BEGIN: u64 = 100_000;
/// To `challenge` with the state that a window has settled.
const SETTLE: u64 = 100_000;
/// To `challenge` with a voucher, under the first payment app.
const REDEEM: u64 = 175_000;
pub(crate) const DEPOSIT: u64 = 48_000;
const CONCLUDE: u64 = 90_000;
/// To pay a ledger out to two new accounts, concluding it first if need be.
pub(crate) const PAY_OUT: u64 = 145_000;

/// The price of gas, and what the node has to pay it with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gas {
    /// Wei for a million gas, with a rollup's fee for data included.
    pub per_million: Amount,
    /// Of the account that pays for gas, in wei.
    pub balance: Amount,
}

impl Gas {
    /// In wei, rounded up.
    pub fn cost(&self, gas: u64) -> Amount {
        let whole = self.per_million.checked_mul((gas / MILLION).into()).unwrap_or(Amount::MAX);
        whole.saturating_add(self.per_million.millionths((gas % MILLION) as u32))
    }
}

/// To leave one ledger without the peer's help, claiming a voucher in each of its channels.
pub fn leaving(guarantees: usize) -> u64 {
    let count = guarantees.min(1 << 16) as u64;
    // Each `reclaim` carries the guarantees that are left: half of them, on average.
    let each = BEGIN_AND_CLAIM + SETTLE + reclaim(count / 2 + 1);
    challenge(count) + count * each + PAY_OUT
}

/// Of one call, in a transaction of its own.
pub fn of(call: &Call) -> u64 {
    match call {
        Call::Deposit { .. } => DEPOSIT,
        Call::Claim { voucher: None, .. } => BEGIN,
        Call::Claim { begin: Some(_), .. } => BEGIN_AND_CLAIM,
        Call::Claim { begin: None, .. } => CLAIM,
        Call::Challenge { support, .. } | Call::Checkpoint { support, .. } => {
            let candidate = &support.candidate;
            match () {
                () if !support.proof.is_empty() => REDEEM,
                () if candidate.signatures.is_empty() => SETTLE,
                () => challenge(beyond_balances(candidate.state.outcome.allocations().len())),
            }
        }
        Call::Conclude { .. } => CONCLUDE,
        Call::ConcludeAndTransferAll { .. } | Call::TransferAll { .. } | Call::Transfer { .. } => {
            PAY_OUT
        }
        Call::Reclaim { source, .. } => {
            reclaim(beyond_balances(source.outcome.allocations().len()))
        }
    }
}

/// A ledger's outcome has two balances, and the other allocations are its guarantees.
fn beyond_balances(allocations: usize) -> u64 {
    allocations.saturating_sub(2) as u64
}

fn challenge(guarantees: u64) -> u64 {
    125_000 + 10_200 * guarantees
}

fn reclaim(guarantees: u64) -> u64 {
    56_000 + 5_700 * guarantees
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_rounded_up_and_cannot_wrap() {
        let at = |per_million: Amount| Gas { per_million, balance: Amount::ZERO };
        assert_eq!(at(3.into()).cost(2_000_001), 7.into());
        assert_eq!(at(3.into()).cost(0), Amount::ZERO);
        assert_eq!(at(Amount::MAX).cost(u64::MAX), Amount::MAX);
    }
}

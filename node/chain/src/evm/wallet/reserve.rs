//! The gas that a node must keep.

use nitro_protocols::gas;

/// Enough to challenge a small ledger and a payment channel, reclaim and withdraw.
pub(in crate::evm) const DISPUTE_GAS: u64 = 1_000_000;
/// A token's deposit and its approval.
pub(in crate::evm) const DEPOSIT_GAS: u64 = 200_000;

/// To leave ledgers with these many guarantees alone, claiming a voucher in each channel.
pub(in crate::evm) fn defence_gas(ledgers: &[usize]) -> u64 {
    let each = ledgers.iter().copied().map(gas::leaving);
    each.reduce(u64::saturating_add).map_or(0, |gas| gas.max(DISPUTE_GAS))
}

/// What a node should have, even before its first ledger.
pub(in crate::evm) fn least_gas(ledgers: &[usize]) -> u64 {
    defence_gas(ledgers).max(DISPUTE_GAS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ledger_counts_and_the_first_needs_enough_for_a_dispute() {
        assert_eq!(defence_gas(&[64, 64]), 2 * gas::leaving(64));
        assert_eq!([defence_gas(&[]), defence_gas(&[0])], [0, DISPUTE_GAS]);
    }
}

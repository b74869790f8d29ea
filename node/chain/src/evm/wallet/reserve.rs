//! The gas that a node must keep.

/// Enough to challenge a small ledger and a payment channel, reclaim and withdraw.
pub(in crate::evm) const DISPUTE_GAS: u64 = 1_000_000;
/// A token's deposit and its approval.
pub(in crate::evm) const DEPOSIT_GAS: u64 = 200_000;

/// To leave ledgers with these many guarantees alone, redeeming a voucher in each channel. The
/// figures are fitted to those in `docs/contracts.md`.
pub(super) fn defence_gas(ledgers: &[usize]) -> u64 {
    let leaving = |&guarantees: &usize| {
        let count = guarantees.min(1 << 16) as u64;
        let (challenge, payout) = (112_000 + 10_200 * count, 143_000);
        // Each reclaim carries the guarantees that are left: half of them, on average.
        let (redemption, reclaim) = (174_000, 56_000 + 5_700 * (count + 1) / 2);
        challenge + count * (redemption + reclaim) + payout
    };
    ledgers.iter().map(leaving).reduce(u64::saturating_add).map_or(0, |gas| gas.max(DISPUTE_GAS))
}

/// What a node should have, even before its first ledger.
pub(in crate::evm) fn least_gas(ledgers: &[usize]) -> u64 {
    defence_gas(ledgers).max(DISPUTE_GAS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_is_just_above_the_measured_cost_of_a_full_ledger() {
        assert!((26_300_000..28_000_000).contains(&defence_gas(&[64])));
        assert_eq!(defence_gas(&[64, 64]), 2 * defence_gas(&[64]));
        assert_eq!([defence_gas(&[]), defence_gas(&[0])], [0, DISPUTE_GAS]);
    }
}

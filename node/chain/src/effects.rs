//! What a transfer or a `reclaim` does to an outcome, exactly as the adjudicator computes it.
//!
//! The chain keeps only a fingerprint of what is left, so whoever calls next must work it out.

use nitro_protocols::{Address, Allocation, Amount, AssetOutcome, Hash, adjudicator::Recorded};

/// Why a call reverts, in the contract's own words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the call reverted: {0}")]
pub struct Revert(pub &'static str);

impl Revert {
    /// Arguments that do not decode, or a call to an address without code.
    pub const NO_REASON: Self = Self("");
    pub const OVERFLOW: Self = Self("panic 0x11");
    pub const OUT_OF_BOUNDS: Self = Self("panic 0x32");
}

pub(crate) fn require(condition: bool, reason: &'static str) -> Result<(), Revert> {
    if condition { Ok(()) } else { Err(Revert(reason)) }
}

/// What a transfer sends, and what it leaves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Payout {
    pub remainder: Recorded,
    /// In the order paid. Amounts of zero are sent too, and can be refused.
    pub exits: Vec<Exit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exit {
    pub asset: Address,
    pub destination: Hash,
    pub amount: Amount,
}

/// `transfer` of the first asset's allocations at `indices`, or of all of them if there are none,
/// from a channel that holds `held`.
pub(crate) fn transfer(from: &Recorded, held: Amount, indices: &[u64]) -> Result<Payout, Revert> {
    let mut remainder = from.clone();
    let asset = remainder.outcome.0.first_mut().ok_or(Revert::OUT_OF_BOUNDS)?;
    let exits = pay(asset, held, indices)?;
    Ok(Payout { remainder, exits })
}

/// `transferAllAssets`. If it leaves nothing allocated, the contract clears the status rather
/// than record the remainder.
pub(crate) fn transfer_all(
    from: &Recorded,
    held: impl Fn(Address) -> Amount,
) -> Result<Payout, Revert> {
    let mut remainder = from.clone();
    let mut exits = Vec::new();
    for asset in &mut remainder.outcome.0 {
        exits.extend(pay(asset, held(asset.asset), &[])?);
    }
    Ok(Payout { remainder, exits })
}

fn pay(outcome: &mut AssetOutcome, held: Amount, indices: &[u64]) -> Result<Vec<Exit>, Revert> {
    let AssetOutcome { asset, allocations, .. } = outcome;
    let mut exits = Vec::new();
    let mut surplus = held;
    for index in 0..allocations.len() {
        let amount = allocations[index].amount.min(surplus);
        surplus = surplus.saturating_sub(amount);
        if indices.is_empty() || indices.get(exits.len()) == Some(&(index as u64)) {
            // The contract checks the type at the count of exits so far, not at `index`. Our
            // layouts rest on that: a guarantee in first place blocks every transfer.
            let checked = allocations[exits.len()].kind;
            require(checked != Allocation::GUARANTEE, "cannot transfer a guarantee")?;
            let allocation = &mut allocations[index];
            allocation.amount = allocation.amount.saturating_sub(amount);
            exits.push(Exit { asset: *asset, destination: allocation.destination, amount });
        }
    }
    // An index past the end pays nothing to the zero address.
    let nothing = Exit { asset: *asset, destination: Hash::ZERO, amount: Amount::ZERO };
    exits.resize(exits.len().max(indices.len()), nothing);
    Ok(exits)
}

/// The first asset of `source`, and its guarantee at `index`.
pub(crate) fn guarantee(source: &Recorded, index: u64) -> Result<(Address, &Allocation), Revert> {
    let asset = source.outcome.0.first().ok_or(Revert::OUT_OF_BOUNDS)?;
    let allocation = usize::try_from(index).ok().and_then(|index| asset.allocations.get(index));
    let allocation = allocation.ok_or(Revert::OUT_OF_BOUNDS)?;
    require(allocation.kind == Allocation::GUARANTEE, "not a guarantee allocation")?;
    Ok((asset.asset, allocation))
}

/// `reclaim` of the first asset's guarantee at `index`, by the first asset of `target`.
pub(crate) fn reclaim(
    source: &Recorded,
    index: u64,
    target: &Recorded,
) -> Result<Recorded, Revert> {
    let (_, guarantee) = guarantee(source, index)?;
    let [left, right, ..] = guarantee.metadata.as_chunks::<32>().0 else {
        return Err(Revert::NO_REASON);
    };
    let mut remainder = source.clone();
    let allocations = &mut remainder.outcome.0[0].allocations;
    allocations.remove(index as usize);

    let mut found = [false; 2];
    let mut reclaimed = Amount::ZERO;
    for allocation in allocations {
        for (side, party) in [left, right].into_iter().enumerate() {
            if !found[side] && allocation.destination.0 == *party {
                let share = target.outcome.allocations().get(side);
                let share = share.ok_or(Revert::OUT_OF_BOUNDS)?.amount;
                allocation.amount = allocation.amount.checked_add(share).ok_or(Revert::OVERFLOW)?;
                reclaimed = reclaimed.checked_add(share).ok_or(Revert::OVERFLOW)?;
                found[side] = true;
            }
        }
    }
    require(found[0], "could not find left")?;
    require(found[1], "could not find right")?;
    require(reclaimed == guarantee.amount, "totalReclaimed!=guarantee.amount")?;
    Ok(remainder)
}

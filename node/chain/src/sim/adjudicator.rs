//! `NitroAdjudicator`, check for check in the contract's order, so that reasons agree too.

use std::collections::BTreeMap;

use nitro_protocols::{
    Address, Amount, ChannelId, FixedPart, Hash, Outcome, Signature,
    adjudicator::{Call, Recorded, SignedPart, Status, Support},
    challenge_hash, keccak,
};

use super::{Chain, Revert, apps, chain::Purse, claims::Stored};
use crate::effects::{self, Payout, require};

const MAX_UINT48: u64 = (1 << 48) - 1;
/// The last member of the exit format's `AssetType`.
const MAX_ASSET_TYPE: u8 = 3;

impl Revert {
    /// The sender cannot pay the deposit or the gas. No contract runs then.
    pub const NO_FUNDS: Self = Self("insufficient funds");
}

/// What one call changes.
pub(super) struct Changes {
    pub channel: ChannelId,
    pub status: Status,
    pub claims: Option<Stored>,
    pub funds: BTreeMap<Purse, Amount>,
    pub remainder: Option<Recorded>,
}

/// A call under way. The chain takes its changes only if it does not revert.
pub(super) struct Draft<'a> {
    chain: &'a Chain,
    changes: Changes,
}

/// Whether a destination is an address rather than a channel.
pub(super) fn is_account(destination: Hash) -> bool {
    destination.0[..12] == [0; 12]
}

fn outcome_fits(outcome: &Outcome) -> bool {
    outcome.0.iter().all(|asset| asset.asset_type <= MAX_ASSET_TYPE)
}

/// Whether the values fit the contract's types.
fn decodes(call: &Call) -> bool {
    let (fixed, proof, candidate) = match call {
        Call::Challenge { fixed, support, .. } | Call::Checkpoint { fixed, support } => {
            (fixed, &support.proof[..], &support.candidate)
        }
        Call::Conclude { fixed, candidate } | Call::ConcludeAndTransferAll { fixed, candidate } => {
            (fixed, &[][..], candidate)
        }
        Call::Claim { fixed, opening, .. } => {
            return fixed.challenge_duration.max(opening.state.turn) <= MAX_UINT48;
        }
        Call::TransferAll { from, .. } => return outcome_fits(&from.outcome),
        Call::Deposit { .. } | Call::Transfer { .. } | Call::Reclaim { .. } => return true,
    };
    let mut states = proof.iter().chain([candidate]).map(|part| &part.state);
    fixed.challenge_duration <= MAX_UINT48
        && states.all(|state| state.turn <= MAX_UINT48 && outcome_fits(&state.outcome))
}

impl<'a> Draft<'a> {
    pub(super) fn run(chain: &'a Chain, sender: Address, call: &Call) -> Result<Changes, Revert> {
        require(decodes(call), Revert::NO_REASON.0)?;
        let channel = call.channel();
        let status = chain.status(channel);
        let changes =
            Changes { channel, status, claims: None, funds: BTreeMap::new(), remainder: None };
        let mut draft = Self { chain, changes };
        match call {
            Call::Deposit { asset, expected_held, amount, .. } => {
                draft.deposit(sender, *asset, *expected_held, *amount)
            }
            Call::Challenge { fixed, support, challenger } => {
                draft.challenge(fixed, support, challenger)
            }
            Call::Checkpoint { fixed, support } => draft.checkpoint(fixed, support),
            Call::Conclude { fixed, candidate } => draft.conclude(fixed, candidate).map(drop),
            Call::ConcludeAndTransferAll { fixed, candidate } => {
                draft.conclude(fixed, candidate).and_then(|from| draft.transfer_all(&from))
            }
            Call::TransferAll { from, .. } => draft.transfer_all(from),
            Call::Transfer { from, indices, .. } => draft.transfer(from, indices),
            Call::Reclaim { source, index, target, .. } => draft.reclaim(source, *index, target),
            Call::Claim { fixed, opening, begin, voucher } => {
                require(chain.is_claim_app(fixed.app), Revert::NO_REASON.0)?;
                let (stored, now) = (chain.claims.get(&channel, chain.height()), chain.time());
                let claimed = stored.claim(now, fixed, opening, begin.as_ref(), voucher.as_ref());
                claimed.map(|stored| draft.changes.claims = Some(stored))
            }
        }?;
        Ok(draft.changes)
    }

    fn deposit(
        &mut self,
        sender: Address,
        asset: Address,
        expected_held: Amount,
        amount: Amount,
    ) -> Result<(), Revert> {
        let channel = self.changes.channel.to_word();
        require(!is_account(channel), "Deposit to external destination")?;
        require(self.held(asset) == expected_held, "held != expectedHeld")?;
        require(self.chain.assets.contains(&asset), "Address: call to non-contract")?;
        self.debit((asset, sender.to_word()), amount).map_err(|_| Revert::NO_FUNDS)?;
        self.credit((asset, channel), amount)
    }

    fn challenge(
        &mut self,
        fixed: &FixedPart,
        support: &Support,
        challenger: &Signature,
    ) -> Result<(), Revert> {
        let state = &support.candidate.state;
        if self.changes.status.finalizes_at == 0 {
            require(state.turn >= self.changes.status.turn, "turnNumRecord decreased.")?;
        } else {
            self.require_newer(state.turn)?;
        }
        apps::require_support(self.chain, fixed, support)?;
        let state_hash = state.hash(self.changes.channel);
        let challenger = apps::recover(challenger, challenge_hash(state_hash))?;
        require(fixed.participants.contains(&challenger), "Challenger is not a participant")?;

        let finalizes_at = self.chain.time().saturating_add(fixed.challenge_duration);
        if finalizes_at > MAX_UINT48 {
            return Err(Revert::OVERFLOW);
        }
        let fingerprint = Recorded { state_hash, outcome: state.outcome.clone() }.fingerprint();
        self.changes.status = Status { turn: state.turn, finalizes_at, fingerprint };
        Ok(())
    }

    fn checkpoint(&mut self, fixed: &FixedPart, support: &Support) -> Result<(), Revert> {
        let turn = support.candidate.state.turn;
        self.require_newer(turn)?;
        apps::require_support(self.chain, fixed, support)?;
        // Of a state hash and an outcome hash that are both zero.
        let fingerprint = Address::from_word(keccak(&[0; 64]));
        self.changes.status = Status { turn, finalizes_at: 0, fingerprint };
        Ok(())
    }

    fn conclude(&mut self, fixed: &FixedPart, candidate: &SignedPart) -> Result<Recorded, Revert> {
        self.require_not_finalized()?;
        require(candidate.state.is_final, "State must be final")?;
        require(apps::Recovered::new(fixed, candidate)?.is_unanimous(), "!unanimous")?;
        let outcome = candidate.state.outcome.clone();
        let recorded = Recorded { state_hash: Hash::ZERO, outcome };
        let (finalizes_at, fingerprint) = (self.chain.time(), recorded.fingerprint());
        self.changes.status = Status { turn: 0, finalizes_at, fingerprint };
        Ok(recorded)
    }

    fn transfer_all(&mut self, from: &Recorded) -> Result<(), Revert> {
        self.require_finalized(self.changes.status, from)?;
        let payout = effects::transfer_all(from, |asset| self.held(asset))?;
        let assets = payout.remainder.outcome.0.iter();
        let is_spent = assets.flat_map(|asset| &asset.allocations).all(|a| a.amount.is_zero());
        self.pay(payout)?;
        if is_spent {
            self.changes.status = Status::default();
        }
        Ok(())
    }

    fn transfer(&mut self, from: &Recorded, indices: &[u64]) -> Result<(), Revert> {
        require(indices.is_sorted_by(|a, b| a < b), "Indices must be sorted")?;
        self.require_finalized(self.changes.status, from)?;
        let asset = from.outcome.0.first().ok_or(Revert::OUT_OF_BOUNDS)?.asset;
        self.pay(effects::transfer(from, self.held(asset), indices)?)
    }

    fn reclaim(&mut self, source: &Recorded, index: u64, target: &Recorded) -> Result<(), Revert> {
        self.require_finalized(self.changes.status, source)?;
        require(outcome_fits(&target.outcome), Revert::NO_REASON.0)?;
        let (asset, guarantee) = effects::guarantee(source, index)?;
        let target_asset = target.outcome.0.first().ok_or(Revert::OUT_OF_BOUNDS)?.asset;
        require(target_asset == asset, "targetAsset != guaranteeAsset")?;
        self.require_finalized(self.chain.status(ChannelId(guarantee.destination.0)), target)?;
        self.leave(effects::reclaim(source, index, target)?);
        Ok(())
    }

    fn pay(&mut self, payout: Payout) -> Result<(), Revert> {
        for exit in &payout.exits {
            self.debit((exit.asset, self.changes.channel.to_word()), exit.amount)?;
        }
        for exit in payout.exits {
            if is_account(exit.destination) {
                self.require_deliverable(exit.asset, Address::from_word(exit.destination))?;
            }
            self.credit((exit.asset, exit.destination), exit.amount)?;
        }
        self.leave(payout.remainder);
        Ok(())
    }

    fn leave(&mut self, remainder: Recorded) {
        self.changes.status.fingerprint = remainder.fingerprint();
        self.changes.remainder = Some(remainder);
    }

    fn require_deliverable(&self, asset: Address, to: Address) -> Result<(), Revert> {
        if asset == Address::ZERO {
            return require(!self.chain.refusers.contains(&to), "Could not transfer ETH");
        }
        require(self.chain.assets.contains(&asset), Revert::NO_REASON.0)
    }

    fn require_not_finalized(&self) -> Result<(), Revert> {
        require(!self.changes.status.is_finalized(self.chain.time()), "Channel finalized.")
    }

    fn require_newer(&self, turn: u64) -> Result<(), Revert> {
        self.require_not_finalized()?;
        require(turn > self.changes.status.turn, "turnNumRecord not increased.")
    }

    fn require_finalized(&self, status: Status, recorded: &Recorded) -> Result<(), Revert> {
        require(status.is_finalized(self.chain.time()), "Channel not finalized.")?;
        require(status.fingerprint == recorded.fingerprint(), "incorrect fingerprint")
    }

    fn held(&self, asset: Address) -> Amount {
        self.chain.holdings(asset, self.changes.channel)
    }

    fn purse(&mut self, purse: Purse) -> &mut Amount {
        let before = self.chain.funds.get(&purse, self.chain.height());
        self.changes.funds.entry(purse).or_insert(before)
    }

    fn debit(&mut self, purse: Purse, amount: Amount) -> Result<(), Revert> {
        let purse = self.purse(purse);
        *purse = purse.checked_sub(amount).ok_or(Revert::OVERFLOW)?;
        Ok(())
    }

    fn credit(&mut self, purse: Purse, amount: Amount) -> Result<(), Revert> {
        let purse = self.purse(purse);
        *purse = purse.checked_add(amount).ok_or(Revert::OVERFLOW)?;
        Ok(())
    }
}

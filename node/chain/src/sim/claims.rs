//! `ClaimApp`, check for check in the contract's order, so that the reasons for reverts agree too.

use nitro_protocols::{
    Amount, FixedPart, Hash, Outcome, Signature, VariablePart, Voucher,
    adjudicator::{SignedPart, Window},
    begin_hash,
};

use super::{Revert, apps::recover};
use crate::effects::require;

/// What the app stores for a channel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stored {
    pub window: Window,
    /// The hash of the opening outcome.
    opening: Hash,
}

impl Stored {
    /// What a `claim` with one entry leaves, at block time `now`.
    pub(super) fn claim(
        self,
        now: u64,
        fixed: &FixedPart,
        opening: &SignedPart,
        begin: Option<&Signature>,
        voucher: Option<&Voucher>,
    ) -> Result<Self, Revert> {
        let length = check_opening(fixed, opening)?;
        if let Some(begin) = begin {
            let beginner = recover(begin, begin_hash(fixed.id()))?;
            require(fixed.participants.contains(&beginner), "begin not by a participant")?;
        }
        let claimed = voucher.map(|voucher| check_voucher(fixed, &opening.state, voucher));
        let claimed = claimed.transpose()?.unwrap_or_default();
        let opening = opening.state.outcome.hash();

        let mut after = self;
        if begin.is_some() && !self.window.has_begun() {
            after = Self { window: Window { ends_at: now + length, total: Amount::ZERO }, opening };
        }
        if now < after.window.ends_at && opening == after.opening {
            after.window.total = after.window.total.max(claimed);
        }
        require(after != self, "nothing to claim")?;
        Ok(after)
    }

    /// `stateIsSupported`.
    pub(super) fn require_settles(&self, now: u64, state: &VariablePart) -> Result<(), Revert> {
        require(self.window.has_begun(), "window has not begun")?;
        require(self.window.has_ended(now), "window is still open")?;
        require(state.turn == 2 && !state.is_final, "settlement is not turn 2")?;
        require(state.app_data.is_empty(), "settlement has app data")?;
        require_payment(&state.outcome)?;
        let mut opening = state.outcome.clone();
        let total = self.window.total.into();
        let allocations = &mut opening.0[0].allocations;
        let [payer, payee] =
            [0, 1].map(|at| ethers_core::types::U256::from(allocations[at].amount));
        allocations[0].amount = payer.overflowing_add(total).0.into();
        allocations[1].amount = payee.overflowing_sub(total).0.into();
        require(opening.hash() == self.opening, "outcome is not the total moved")
    }
}

/// Returns the window's length.
fn check_opening(fixed: &FixedPart, opening: &SignedPart) -> Result<u64, Revert> {
    let SignedPart { state, signatures } = opening;
    require(fixed.participants.len() >= 2, "bad participant count")?;
    require(state.turn <= 1 && !state.is_final, "opening is not turn 0 or 1")?;
    require(signatures.len() == fixed.participants.len(), "not signed by all")?;
    let hash = state.hash(fixed.id());
    for (signature, participant) in signatures.iter().zip(&fixed.participants) {
        require(recover(signature, hash)? == *participant, "not signed by all")?;
    }
    require_payment(&state.outcome)?;
    let word = state.app_data[..].try_into().ok().map(Hash);
    let length = word.and_then(|word| Amount::from_word(word).to_u64());
    let length = length.filter(|length| (1..=Window::MAX_SECONDS).contains(length));
    length.ok_or(Revert("app data is not a window"))
}

/// Returns the voucher's total.
fn check_voucher(
    fixed: &FixedPart,
    opening: &VariablePart,
    voucher: &Voucher,
) -> Result<Amount, Revert> {
    require(opening.turn == 1, "voucher needs turn 1")?;
    let signer = recover(&voucher.signature, Voucher::hash(fixed.id(), voucher.total))?;
    require(signer == fixed.participants[0], "voucher not signed by payer")?;
    require(voucher.total <= opening.outcome.allocations()[0].amount, "voucher exceeds the funds")?;
    Ok(voucher.total)
}

fn require_payment(outcome: &Outcome) -> Result<(), Revert> {
    require(outcome.0.len() == 1 && outcome.allocations().len() == 2, "not a payment outcome")
}

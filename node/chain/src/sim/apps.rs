//! Which states each app supports, with the rules of `ConsensusApp` and the first payment app.

use nitro_protocols::{
    Address, Amount, FixedPart, Hash, Outcome, Signature, VariablePart, Voucher,
    adjudicator::{SignedPart, Support},
};

use super::{Chain, Revert};
use crate::effects::require;

/// A state, and which participants signed it.
pub(super) struct Recovered<'a> {
    state: &'a VariablePart,
    signed: Vec<bool>,
}

pub(super) fn recover(signature: &Signature, hash: Hash) -> Result<Address, Revert> {
    signature.recover(hash).ok_or(Revert("Invalid signature"))
}

impl<'a> Recovered<'a> {
    /// A stranger's signature is ignored. A participant listed twice signs only its first place.
    pub(super) fn new(fixed: &FixedPart, part: &'a SignedPart) -> Result<Self, Revert> {
        let hash = part.state.hash(fixed.id());
        let mut signed = vec![false; fixed.participants.len()];
        for signature in &part.signatures {
            if let Some(index) = fixed.index_of(recover(signature, hash)?) {
                signed[index] = true;
            }
        }
        Ok(Self { state: &part.state, signed })
    }

    pub(super) fn is_unanimous(&self) -> bool {
        !self.signed.contains(&false)
    }
}

pub(super) fn require_support(
    chain: &Chain,
    fixed: &FixedPart,
    support: &Support,
) -> Result<(), Revert> {
    let proof = support.proof.iter().map(|part| Recovered::new(fixed, part));
    let proof = proof.collect::<Result<Vec<_>, _>>()?;
    let candidate = Recovered::new(fixed, &support.candidate)?;
    if fixed.app == chain.network().consensus_app {
        require(proof.is_empty(), "|proof|!=0")?;
        require(candidate.is_unanimous(), "!unanimous")
    } else if chain.is_claim_app(fixed.app) {
        chain.claims.get(&fixed.id(), chain.height()).require_settles(chain.time(), candidate.state)
    } else if fixed.app == chain.first_network().payment_app {
        first_app(fixed, &proof, &candidate)
    } else {
        Err(Revert::NO_REASON)
    }
}

fn first_app(fixed: &FixedPart, proof: &[Recovered], candidate: &Recovered) -> Result<(), Revert> {
    require((2..256).contains(&fixed.participants.len()), "bad participant count")?;
    let Some(funded) = proof.first() else {
        require(candidate.state.turn <= 1, "turn needs a proof")?;
        return require(candidate.is_unanimous(), "not signed by all");
    };
    require(proof.len() == 1 && funded.state.turn == 1, "proof is not turn 1")?;
    require(funded.is_unanimous(), "proof not signed by all")?;
    require(candidate.state.turn == 2, "redemption is not turn 2")?;
    require(!candidate.state.is_final, "redemption is final")?;
    require(candidate.signed.last() == Some(&true), "redemption not signed by payee")?;
    let total = voucher_total(fixed, &candidate.state.app_data)?;
    let expected = moved(&funded.state.outcome, total)?;
    require(candidate.state.outcome == expected, "outcome is not the voucher moved")
}

fn voucher_total(fixed: &FixedPart, app_data: &[u8]) -> Result<Amount, Revert> {
    let ([total, [padding @ .., v], r, s], []) = app_data.as_chunks::<32>() else {
        return Err(Revert("app data is not a voucher"));
    };
    require(*padding == [0; 31], Revert::NO_REASON.0)?;
    let mut signature = Signature([*v; 65]);
    signature.0[..32].copy_from_slice(r);
    signature.0[32..64].copy_from_slice(s);
    let total = Amount::from_word(Hash(*total));
    let signer = Voucher::new(fixed.id(), total, signature).signer();
    require(signer == Some(fixed.participants[0]), "voucher not signed by payer")?;
    Ok(total)
}

fn moved(funded: &Outcome, total: Amount) -> Result<Outcome, Revert> {
    require(funded.0.len() == 1 && funded.allocations().len() == 2, "not a payment outcome")?;
    let mut outcome = funded.clone();
    let allocations = &mut outcome.0[0].allocations;
    let kept = allocations[0].amount.checked_sub(total);
    allocations[0].amount = kept.ok_or(Revert("voucher exceeds the funds"))?;
    allocations[1].amount = allocations[1].amount.checked_add(total).ok_or(Revert::OVERFLOW)?;
    Ok(outcome)
}

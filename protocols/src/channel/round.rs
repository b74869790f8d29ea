use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    Address, FixedPart, Hash, Signature, Signed, VariablePart, Waiting, adjudicator::SignedPart,
};

/// The signatures gathered on one state, by participant. Each has been checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Round(Vec<Option<Signature>>);

impl Round {
    pub(crate) fn new(participants: usize) -> Self {
        Self(vec![None; participants])
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn has(&self, index: usize) -> bool {
        self.0[index].is_some()
    }

    pub(crate) fn has_all(&self, mut indices: Range<usize>) -> bool {
        indices.all(|index| self.has(index))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.has_all(0..self.len())
    }

    /// Adds a signature that is known to be good.
    pub(crate) fn put(&mut self, index: usize, signature: Signature) {
        self.0[index] = Some(signature);
    }

    /// Checks and adds those of a peer's signatures that are new and fall within `indices`.
    pub(crate) fn absorb(
        &mut self,
        fixed: &FixedPart,
        hash: Hash,
        signatures: &[(u8, Signature)],
        indices: Range<usize>,
    ) -> Result<(), String> {
        if signatures.len() > self.len() {
            return Err("there are more signatures than participants".into());
        }
        for &(index, signature) in signatures {
            let index = usize::from(index);
            if indices.contains(&index) && !self.has(index) {
                let signer = fixed.participants[index];
                if signature.recover(hash) != Some(signer) {
                    return Err(format!("a signature is not that of {signer}"));
                }
                self.put(index, signature);
            }
        }
        Ok(())
    }

    /// Adds the participants' signatures among those that were shown to the adjudicator.
    pub(crate) fn adopt(&mut self, fixed: &FixedPart, hash: Hash, signatures: &[Signature]) {
        for signature in signatures {
            if !self.is_complete()
                && let Some(index) = signature.recover(hash).and_then(|by| fixed.index_of(by))
            {
                self.0[index].get_or_insert(*signature);
            }
        }
    }

    /// The state with the signatures held at `indices`, for a peer.
    pub(crate) fn signed(&self, state: VariablePart, indices: Range<usize>) -> Signed {
        let signatures = indices.filter_map(|index| Some((index as u8, self.0[index]?))).collect();
        Signed { state, signatures }
    }

    /// The state with everyone's signature, for the adjudicator.
    pub(crate) fn unanimous(&self, state: VariablePart) -> Option<SignedPart> {
        Some(SignedPart { signatures: self.0.iter().copied().collect::<Option<_>>()?, state })
    }

    pub(crate) fn waiting(&self, fixed: &FixedPart, me: usize, state: &'static str) -> Waiting {
        let missing = (0..self.len()).filter(|index| *index != me && !self.has(*index));
        let from: Vec<Address> = missing.map(|index| fixed.participants[index]).collect();
        if from.is_empty() { Waiting::Chain } else { Waiting::Signatures { state, from } }
    }
}

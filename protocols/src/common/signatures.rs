//! Owns the signatures on one state, and checks each before it is added. It sends nothing.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Waiting;
use crate::{
    adjudicator::SignedPart,
    crypto::Signer,
    ids::{Address, ChannelId, Hash, Signature},
    message::Signed,
    state::{FixedPart, VariablePart},
};

/// The signatures gathered on one state, by participant.
///
/// The first signature binds the set to its state's hash. From then on the set takes no signature
/// on another state, and gives none out for another. Otherwise a state that changed under its
/// signatures would count as signed by all, and money would be put behind a state that the
/// adjudicator rejects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SignatureSet {
    signatures: Vec<Option<Signature>>,
    /// None while there is no signature. It is not stored: a channel that is read from the store
    /// works it out again, with [`SignatureSet::bind`].
    #[serde(skip)]
    subject: Option<Subject>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Subject {
    channel: ChannelId,
    hash: Hash,
}

impl SignatureSet {
    pub(crate) fn new(participants: usize) -> Self {
        Self { signatures: vec![None; participants], subject: None }
    }

    /// A ledger's two signatures on `hash`, the leader's first. The caller has checked both.
    pub(crate) fn cosigned(channel: ChannelId, hash: Hash, signatures: [Signature; 2]) -> Self {
        Self { signatures: signatures.map(Some).into(), subject: Some(Subject { channel, hash }) }
    }

    pub(crate) fn len(&self) -> usize {
        self.signatures.len()
    }

    pub(crate) fn has(&self, index: usize) -> bool {
        self.signatures[index].is_some()
    }

    pub(crate) fn has_all(&self, mut indices: Range<usize>) -> bool {
        indices.all(|index| self.has(index))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.has_all(0..self.len())
    }

    /// Whether it holds no signature on any state but this one.
    pub(crate) fn fits(&self, state: &VariablePart) -> bool {
        self.subject.is_none_or(|subject| subject.hash == state.hash(subject.channel))
    }

    fn fits_hash(&self, hash: Hash) -> bool {
        self.subject.is_none_or(|subject| subject.hash == hash)
    }

    /// Adds our signature, as participant `me`. Any signatures on another state are dropped.
    pub(crate) fn sign(
        &mut self,
        me: usize,
        signer: &Signer,
        channel: ChannelId,
        state: &VariablePart,
    ) {
        let hash = state.hash(channel);
        if !self.fits_hash(hash) {
            self.signatures.fill(None);
        }
        self.subject = Some(Subject { channel, hash });
        self.signatures[me] = Some(signer.sign(hash));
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
        if !self.fits_hash(hash) {
            return Err("another state has been signed in its place".into());
        }
        for &(index, signature) in signatures {
            let index = usize::from(index);
            if indices.contains(&index) && !self.has(index) {
                let signer = fixed.participants[index];
                if signature.recover(hash) != Some(signer) {
                    return Err(format!("a signature is not that of {signer}"));
                }
                self.put(fixed, hash, index, signature);
            }
        }
        Ok(())
    }

    /// Adds the participants' signatures among those that were shown to the adjudicator.
    pub(crate) fn adopt(&mut self, fixed: &FixedPart, hash: Hash, signatures: &[Signature]) {
        for signature in signatures {
            if self.fits_hash(hash)
                && !self.is_complete()
                && let Some(index) = signature.recover(hash).and_then(|by| fixed.index_of(by))
            {
                self.put(fixed, hash, index, *signature);
            }
        }
    }

    fn put(&mut self, fixed: &FixedPart, hash: Hash, index: usize, signature: Signature) {
        self.subject.get_or_insert_with(|| Subject { channel: fixed.id(), hash });
        self.signatures[index].get_or_insert(signature);
    }

    /// Names the state that a stored set was gathered on.
    pub(crate) fn bind(&mut self, channel: ChannelId, state: &VariablePart) {
        let is_signed = self.signatures.iter().any(Option::is_some);
        self.subject = is_signed.then(|| Subject { channel, hash: state.hash(channel) });
    }

    /// Like [`SignatureSet::bind`], but drops each signature that is not its participant's on `state`.
    pub(crate) fn bind_checked(&mut self, fixed: &FixedPart, state: &VariablePart) {
        let stored: Vec<_> = self.signatures.iter().flatten().copied().collect();
        *self = Self::new(self.len());
        self.adopt(fixed, state.hash(fixed.id()), &stored);
    }

    /// The state with its signatures at `indices`, for a peer.
    pub(crate) fn signed(&self, state: VariablePart, indices: Range<usize>) -> Signed {
        let held = indices.filter_map(|index| Some((index as u8, self.signatures[index]?)));
        let signatures = if self.fits(&state) { held.collect() } else { Vec::new() };
        Signed::new(state, signatures)
    }

    /// The state with everyone's signature, for the adjudicator.
    pub(crate) fn unanimous(&self, state: VariablePart) -> Option<SignedPart> {
        let signatures = self.signatures.iter().copied().collect::<Option<_>>()?;
        self.fits(&state).then_some(SignedPart { signatures, state })
    }

    pub(crate) fn waiting(&self, fixed: &FixedPart, me: usize, state: &'static str) -> Waiting {
        let missing = (0..self.len()).filter(|index| *index != me && !self.has(*index));
        let from: Vec<Address> = missing.map(|index| fixed.participants[index]).collect();
        if from.is_empty() { Waiting::Chain } else { Waiting::Signatures { state, from } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;

    fn setting() -> ([Signer; 2], FixedPart, [VariablePart; 2]) {
        let signers = [1, 2].map(|key| Signer::from_bytes(&[key; 32]).unwrap());
        let participants = signers.iter().map(Signer::address).collect();
        let fixed = FixedPart { participants, nonce: 0, app: Address::ZERO, challenge_duration: 1 };
        let states = [5, 7].map(|share| {
            let shares = [0, 1].map(|index| (fixed.participants[index], share.into()));
            VariablePart::new(Outcome::ledger(Address::ZERO, [], shares), 0, false)
        });
        (signers, fixed, states)
    }

    #[test]
    fn signatures_on_two_states_never_make_a_whole_set() {
        let ([ours, theirs], fixed, [old, new]) = setting();
        let (id, mut set) = (fixed.id(), SignatureSet::new(2));
        let on_old = theirs.sign(old.hash(id));
        set.absorb(&fixed, old.hash(id), &[(1, on_old)], 1..2).unwrap();
        assert!(set.signed(new.clone(), 0..2).signatures.is_empty());

        set.sign(0, &ours, id, &new);
        assert!(set.absorb(&fixed, old.hash(id), &[(1, on_old)], 1..2).is_err());
        set.adopt(&fixed, old.hash(id), &[on_old]);
        assert!(!set.is_complete());

        set.adopt(&fixed, new.hash(id), &[theirs.sign(new.hash(id))]);
        assert!(set.unanimous(new).is_some() && set.unanimous(old).is_none());
    }

    #[test]
    fn a_stored_set_loses_a_signature_that_is_on_another_state() {
        let ([ours, theirs], fixed, [old, new]) = setting();
        let mixed = [ours.sign(new.hash(fixed.id())), theirs.sign(old.hash(fixed.id()))];
        let mut set = SignatureSet { signatures: mixed.map(Some).into(), subject: None };
        set.bind_checked(&fixed, &new);
        assert!(set.has(0) && !set.has(1) && !set.fits(&old));
    }
}

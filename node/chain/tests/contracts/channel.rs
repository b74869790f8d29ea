//! A channel whose keys the test holds, and the calls that it can make.

use nitro_protocols::{
    Address, ChannelId, FixedPart, Hash, Outcome, Signature, Signer, VariablePart, Voucher,
    adjudicator::{Call, Recorded, SignedPart, Support},
    begin_hash, challenge_hash, window_data,
};

use crate::twin::{WINDOW, payment};

#[derive(Debug, Clone)]
pub(crate) struct Channel {
    pub fixed: FixedPart,
    /// In the participants' order.
    pub keys: Vec<Signer>,
}

impl Channel {
    pub(crate) fn id(&self) -> ChannelId {
        self.fixed.id()
    }

    pub(crate) fn sign_by(&self, state: VariablePart, keys: &[Signer]) -> SignedPart {
        let hash = state.hash(self.id());
        SignedPart { state, signatures: keys.iter().map(|key| key.sign(hash)).collect() }
    }

    /// A state that every participant has signed.
    pub(crate) fn agreed(&self, outcome: &Outcome, turn: u64) -> Support {
        let candidate = self.sign_by(VariablePart::new(outcome.clone(), turn, false), &self.keys);
        Support { proof: Vec::new(), candidate }
    }

    pub(crate) fn final_state(&self, outcome: &Outcome, turn: u64) -> SignedPart {
        self.sign_by(VariablePart::new(outcome.clone(), turn, true), &self.keys)
    }

    /// The payee's turn 2 under the first app, with `funded` as turn 1. `change` runs before it is signed.
    pub(crate) fn redemption(
        &self,
        funded: &Outcome,
        voucher: Voucher,
        change: impl FnOnce(&mut VariablePart),
    ) -> Support {
        let mut state = VariablePart::new(funded.clone(), 2, false);
        let allocations = &mut state.outcome.0[0].allocations;
        allocations[0].amount = allocations[0].amount.saturating_sub(voucher.total);
        allocations[1].amount = allocations[1].amount.saturating_add(voucher.total);
        state.app_data = voucher.app_data();
        change(&mut state);
        let candidate = self.sign_by(state, &self.keys[self.keys.len() - 1..]);
        Support { proof: vec![self.agreed(funded, 1).candidate], candidate }
    }

    /// Turn 0 or 1 of a channel with a claim window, signed by all.
    pub(crate) fn opening(&self, funded: &Outcome, turn: u64) -> SignedPart {
        let state = VariablePart::new(funded.clone(), turn, false);
        self.sign_by(VariablePart { app_data: window_data(WINDOW), ..state }, &self.keys)
    }

    pub(crate) fn begin_by(&self, key: &Signer) -> Signature {
        key.sign(begin_hash(self.id()))
    }

    pub(crate) fn claim_with(
        &self,
        opening: SignedPart,
        begin: Option<Signature>,
        voucher: Option<Voucher>,
    ) -> Call {
        Call::Claim { fixed: self.fixed.clone(), opening, begin, voucher }
    }

    /// Begins the window, with a voucher if there is a `total`.
    pub(crate) fn begin(&self, funded: &Outcome, total: Option<u64>) -> Call {
        let (begin, voucher) = (self.begin_by(&self.keys[0]), total.map(|it| self.voucher(it)));
        self.claim_with(self.opening(funded, 1), Some(begin), voucher)
    }

    pub(crate) fn claim(&self, funded: &Outcome, total: u64) -> Call {
        self.claim_with(self.opening(funded, 1), None, Some(self.voucher(total)))
    }

    /// Turn 2, signed by nobody.
    pub(crate) fn unsigned(&self, outcome: Outcome) -> Support {
        let candidate = self.sign_by(VariablePart::new(outcome, 2, false), &[]);
        Support { proof: Vec::new(), candidate }
    }

    /// The state that a window with this total settles.
    pub(crate) fn settled(&self, asset: Address, total: u64) -> Support {
        self.unsigned(payment(asset, total))
    }

    pub(crate) fn voucher(&self, total: u64) -> Voucher {
        Voucher::sign(self.id(), total.into(), &self.keys[0])
    }

    pub(crate) fn deposit(&self, asset: Address, expected_held: u64, amount: u64) -> Call {
        let (expected_held, amount) = (expected_held.into(), amount.into());
        Call::Deposit { asset, channel: self.id(), expected_held, amount }
    }

    pub(crate) fn challenge(&self, support: &Support) -> Call {
        self.challenge_by(support, &self.keys[0])
    }

    pub(crate) fn challenge_by(&self, support: &Support, key: &Signer) -> Call {
        let challenger = key.sign(challenge_hash(support.candidate.state.hash(self.id())));
        Call::Challenge { fixed: self.fixed.clone(), support: support.clone(), challenger }
    }

    pub(crate) fn checkpoint(&self, support: &Support) -> Call {
        Call::Checkpoint { fixed: self.fixed.clone(), support: support.clone() }
    }

    pub(crate) fn conclude(&self, outcome: &Outcome, turn: u64) -> Call {
        Call::Conclude { fixed: self.fixed.clone(), candidate: self.final_state(outcome, turn) }
    }

    pub(crate) fn transfer(&self, from: &Recorded, indices: &[u64]) -> Call {
        Call::Transfer { channel: self.id(), from: from.clone(), indices: indices.to_vec() }
    }

    pub(crate) fn transfer_all(&self, from: &Recorded) -> Call {
        Call::TransferAll { channel: self.id(), from: from.clone() }
    }

    pub(crate) fn reclaim(&self, source: &Recorded, index: u64, target: &Recorded) -> Call {
        Call::Reclaim { channel: self.id(), source: source.clone(), index, target: target.clone() }
    }

    /// What a challenge with this state records.
    pub(crate) fn recorded(&self, support: &Support) -> Recorded {
        let state = &support.candidate.state;
        Recorded { state_hash: state.hash(self.id()), outcome: state.outcome.clone() }
    }
}

/// What `conclude` records.
pub(crate) fn concluded(outcome: &Outcome) -> Recorded {
    Recorded { state_hash: Hash::ZERO, outcome: outcome.clone() }
}

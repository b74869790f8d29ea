//! What liars can make. They share their keys and all that they have been shown, and nothing else.

use nitro_chain::sim::Revert;
use nitro_protocols::{
    Address, Amount, CashOut, Change, ChannelId, FixedPart, LedgerUpdate, Message, Outcome, Owed,
    Signature, Signed, TopUpStep, VariablePart, Voucher,
    adjudicator::{Call, SignedPart, Support},
    begin_hash, challenge_hash, window_data,
};
use rand::Rng;

use crate::{CHALLENGE, NodeId, SECOND, World, judge::Channel};

impl World {
    /// Frees a node from the rules, and shares its key with the other liars.
    pub fn corrupt(&mut self, node: NodeId) {
        self.judge.nodes[node].lies = true;
    }

    pub fn liars(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len()).filter(|node| self.judge.nodes[*node].lies)
    }

    pub fn channel(&self, id: ChannelId) -> &Channel {
        &self.judge.book.channels[&id]
    }

    /// The state at `turn` that has the most signatures.
    pub fn state(&self, channel: ChannelId, turn: u64) -> VariablePart {
        self.channel(channel).turn(turn).expect("nobody has signed that turn").part.clone()
    }

    /// A payment channel's final state.
    pub fn final_state(&self, channel: ChannelId, paid: Amount) -> VariablePart {
        let opening = self.channel(channel).turn(0).unwrap();
        let (parties, asset) =
            (&self.channel(channel).fixed.participants, self.channel(channel).asset());
        let payer = (parties[0], opening.total().saturating_sub(paid));
        VariablePart::new(
            Outcome::payment(asset, payer, (parties[parties.len() - 1], paid)),
            2,
            true,
        )
    }

    /// `state` with every signature that the liars have seen or can give.
    pub fn signed_by_liars(&self, fixed: &FixedPart, state: VariablePart) -> Signed {
        let id = fixed.id();
        let hash = state.hash(id);
        let mut states = self.judge.book.channels.get(&id).into_iter().flat_map(|c| &c.states);
        let known = states.find(|known| known.hash == hash);
        let signature = |index: usize| -> Option<Signature> {
            let own = self.liars().find(|liar| self.address(*liar) == fixed.participants[index]);
            let seen = self.liars().find_map(|liar| known?.shown(liar, index));
            seen.or_else(|| own.map(|liar| self.nodes[liar].signer.sign(hash)))
        };
        let signatures = (0..fixed.participants.len())
            .filter_map(|index| Some((index as u8, signature(index)?)))
            .collect();
        Signed::new(state, signatures)
    }

    pub fn signatures(&self, channel: ChannelId, state: VariablePart) -> Message {
        Message::Signatures {
            channel,
            state: self.signed_by_liars(&self.channel(channel).fixed, state),
        }
    }

    /// A sound turn 0 of a new channel along `path`, for a liar to spoil. `theirs` makes it a ledger's.
    pub fn draft(
        &mut self,
        path: &[NodeId],
        ours: u64,
        theirs: Option<u64>,
    ) -> (FixedPart, VariablePart) {
        let participants: Vec<_> = path.iter().map(|node| self.address(*node)).collect();
        let first = (participants[0], ours.into());
        let last = (participants[path.len() - 1], theirs.unwrap_or(0).into());
        let network = self.network();
        let (app, outcome) = match theirs {
            Some(_) => (network.consensus_app, Outcome::ledger(Address::ZERO, [], [first, last])),
            None => (network.payment_app, Outcome::payment(Address::ZERO, first, last)),
        };
        let nonce = FixedPart::dated_nonce(self.now, self.rng.random());
        let mut fixed =
            FixedPart { participants, nonce, app, challenge_duration: CHALLENGE / SECOND };
        let mut state = VariablePart::new(outcome, 0, false);
        if theirs.is_none() && network.takes_claims {
            state.app_data = window_data(std::mem::replace(&mut fixed.challenge_duration, 1));
        }
        (fixed, state)
    }

    pub fn proposal(
        &self,
        (fixed, state): (FixedPart, VariablePart),
        ledger: Option<ChannelId>,
    ) -> Message {
        Message::Propose {
            state: self.signed_by_liars(&fixed, state),
            fixed,
            ledger,
            fee: Amount::ZERO,
            replaces: None,
        }
    }

    /// The next turn of `ledger` as `signer` would propose it, if the changes can be made at all.
    pub fn update(
        &self,
        signer: NodeId,
        ledger: ChannelId,
        changes: Vec<Change>,
    ) -> Option<Message> {
        self.update_with(signer, ledger, changes, None)
    }

    pub fn update_with(
        &self,
        signer: NodeId,
        ledger: ChannelId,
        changes: Vec<Change>,
        top_up: Option<TopUpStep>,
    ) -> Option<Message> {
        let turn = self.channel(ledger).newest_at(signer)?.part.turn + 1;
        let state = self.judge.book.apply(ledger, turn, &changes, top_up)?;
        let signature = self.nodes[signer].signer.sign(state.hash(ledger));
        Some(Message::Update(LedgerUpdate { ledger, turn, changes, top_up, signature }))
    }

    pub fn voucher(&self, signer: NodeId, channel: ChannelId, total: u64) -> Voucher {
        Voucher::sign(channel, total.into(), &self.nodes[signer].signer)
    }

    /// A statement of `amount` with the signature of `signer`, who need not be the payee.
    pub fn statement(&self, signer: NodeId, channel: ChannelId, amount: Amount) -> Owed {
        Owed { amount, signature: self.nodes[signer].signer.sign(Owed::hash(channel, amount)) }
    }

    /// An offer to cash out, with as much of turn 1 as the liars have.
    pub fn cash_out(
        &self,
        channel: ChannelId,
        owed: Option<Owed>,
        voucher: Option<Voucher>,
    ) -> Message {
        let turn_1 = VariablePart { turn: 1, ..self.state(channel, 0) };
        let funded = self.signed_by_liars(&self.channel(channel).fixed, turn_1);
        let cash_out = Box::new(CashOut { owed, voucher, ..CashOut::default() });
        Message::CashOut { channel, funded, cash_out }
    }

    /// Begins the window unless it has begun, and claims `voucher` if there is one.
    pub fn claim(
        &mut self,
        liar: NodeId,
        channel: ChannelId,
        voucher: Option<Voucher>,
    ) -> Result<(), Revert> {
        self.corrupt(liar);
        let state = VariablePart { turn: voucher.is_some().into(), ..self.state(channel, 0) };
        let (fixed, opening) = (self.channel(channel).fixed.clone(), self.part(channel, state));
        let begin = self.nodes[liar].signer.sign(begin_hash(channel));
        let begin = (!self.chain.window(channel).has_begun()).then_some(begin);
        self.transact(liar, &Call::Claim { fixed, opening, begin, voucher })
    }

    /// The state that the claim app supports if the window has ended at `total`.
    pub fn settlement(&self, channel: ChannelId, total: Amount) -> Support {
        let state = VariablePart { is_final: false, ..self.final_state(channel, total) };
        Support { proof: Vec::new(), candidate: SignedPart { state, signatures: Vec::new() } }
    }

    /// Challenges with the state at `turn`, however stale.
    pub fn challenge(&mut self, liar: NodeId, channel: ChannelId, turn: u64) -> Result<(), Revert> {
        self.corrupt(liar);
        let candidate = self.part(channel, self.state(channel, turn));
        self.challenge_with(liar, channel, Support { proof: Vec::new(), candidate })
    }

    pub fn checkpoint(
        &mut self,
        liar: NodeId,
        channel: ChannelId,
        turn: u64,
    ) -> Result<(), Revert> {
        self.corrupt(liar);
        let candidate = self.part(channel, self.state(channel, turn));
        let (fixed, proof) = (self.channel(channel).fixed.clone(), Vec::new());
        self.transact(liar, &Call::Checkpoint { fixed, support: Support { proof, candidate } })
    }

    /// Challenges with the payee's redemption of `voucher`.
    pub fn redeem(&mut self, liar: NodeId, voucher: Voucher) -> Result<(), Revert> {
        self.corrupt(liar);
        self.challenge_with(liar, voucher.channel, self.redemption(voucher))
    }

    pub(crate) fn redemption(&self, voucher: Voucher) -> Support {
        let channel = voucher.channel;
        let redemption = VariablePart {
            app_data: voucher.app_data(),
            is_final: false,
            ..self.final_state(channel, voucher.total)
        };
        let proof = vec![self.part(channel, self.state(channel, 1))];
        Support { proof, candidate: self.part(channel, redemption) }
    }

    pub fn conclude(
        &mut self,
        liar: NodeId,
        channel: ChannelId,
        state: VariablePart,
    ) -> Result<(), Revert> {
        self.corrupt(liar);
        let (fixed, candidate) = (self.channel(channel).fixed.clone(), self.part(channel, state));
        self.transact(liar, &Call::Conclude { fixed, candidate })
    }

    pub fn challenge_with(
        &mut self,
        liar: NodeId,
        channel: ChannelId,
        support: Support,
    ) -> Result<(), Revert> {
        let hash = challenge_hash(support.candidate.state.hash(channel));
        let (fixed, challenger) =
            (self.channel(channel).fixed.clone(), self.nodes[liar].signer.sign(hash));
        self.transact(liar, &Call::Challenge { fixed, support, challenger })
    }

    fn part(&self, channel: ChannelId, state: VariablePart) -> SignedPart {
        let Signed { state, signatures, .. } =
            self.signed_by_liars(&self.channel(channel).fixed, state);
        SignedPart {
            state,
            signatures: signatures.into_iter().map(|(_, signature)| signature).collect(),
        }
    }
}

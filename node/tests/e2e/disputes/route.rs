//! A payment channel whose only real participant is the node.

use nitro_protocols::{Hash, Voucher};

use super::*;

/// The node is the hub if there is a puppet to its right, and otherwise the payee.
pub struct Route {
    pub net: Net,
    pub node: Node,
    pub payer: Neighbour,
    right: Option<Neighbour>,
    pub fixed: FixedPart,
}

impl Route {
    /// Open ledgers, and a payment channel that nobody has proposed yet.
    async fn laid(has_hub: bool) -> Self {
        let net = Net::start().await;
        let node = net.node("victim", &[]).await;
        let payer = Neighbour::leader(&net, &node).await.opened(&net, &node).await;
        let mut right = None;
        if has_hub {
            right = Some(Neighbour::follower(&net, &node).await.opened(&net, &node).await);
        }
        let path = [payer.address, node.address].into_iter().chain(right.iter().map(|r| r.address));
        let fixed = fixed_part(path.collect(), net.network.payment_app);
        Self { net, node, payer, right, fixed }
    }

    pub async fn laid_through_hub() -> Self {
        Self::laid(true).await
    }

    pub async fn through_hub() -> Self {
        Self::laid(true).await.opened().await
    }

    /// With a voucher for [`PAID`] at the node.
    pub async fn to_payee() -> Self {
        let route = Self::laid(false).await.opened().await;
        route.payer.ask(Message::Voucher(route.voucher(PAID))).await;
        assert_eq!(route.node.channel(route.id()).await.paid, PAID.into());
        route
    }

    async fn opened(mut self) -> Self {
        self.agree(self.state(0)).await;
        self.update(self.add()).await;
        self.agree(self.state(1)).await;
        self.node.until_channel(self.id(), ChannelStatus::Open).await;
        self
    }

    pub fn id(&self) -> ChannelId {
        self.fixed.id()
    }

    pub fn payee(&self) -> &Neighbour {
        self.right.as_ref().expect("a route through a hub")
    }

    pub fn payee_mut(&mut self) -> &mut Neighbour {
        self.right.as_mut().expect("a route through a hub")
    }

    pub fn ledgers(&self) -> Vec<ChannelId> {
        [&self.payer].into_iter().chain(&self.right).map(Neighbour::id).collect()
    }

    fn outcome(&self, paid: u64) -> Outcome {
        let payee = self.fixed.participants[self.fixed.participants.len() - 1];
        Outcome::payment(ETH, (self.payer.address, (FUNDS - paid).into()), (payee, paid.into()))
    }

    /// Turn 0 or 1.
    pub fn state(&self, turn: u64) -> VariablePart {
        VariablePart::new(self.outcome(0), turn, false)
    }

    pub fn final_state(&self, paid: u64) -> VariablePart {
        VariablePart::new(self.outcome(paid), 2, true)
    }

    pub fn hash(&self, state: &VariablePart) -> Hash {
        state.hash(self.id())
    }

    pub fn voucher(&self, total: u64) -> Voucher {
        Voucher::sign(self.id(), total.into(), &self.payer.key)
    }

    pub fn add(&self) -> Change {
        Change::Add { target: self.id(), fee: Amount::ZERO }
    }

    pub fn remove(&self, paid: u64) -> Change {
        Change::Remove { target: self.id(), paid: paid.into() }
    }

    pub fn unwind(&self) -> Change {
        Change::Unwind { target: self.id(), fee: Amount::ZERO }
    }

    pub fn abort(&self) -> Message {
        Message::Abort { channel: self.id(), reason: "a change of mind".into(), released: true }
    }

    pub fn proposal(&self, fixed: FixedPart, state: VariablePart) -> Message {
        let signatures = vec![(0, self.payer.key.sign(state.hash(fixed.id())))];
        let (state, ledger) = (Signed::new(state, signatures), Some(self.payer.id()));
        Message::Propose { fixed, state, ledger, fee: Amount::ZERO, replaces: None }
    }

    /// The message with the payer's signature on a state.
    pub fn by_payer(&self, state: VariablePart) -> Message {
        if state.turn == 0 {
            return self.proposal(self.fixed.clone(), state);
        }
        let signatures = vec![(0, self.payer.key.sign(self.hash(&state)))];
        Message::Signatures { channel: self.id(), state: Signed::new(state, signatures) }
    }

    pub fn by_payee(&self, state: VariablePart) -> Message {
        let signatures = vec![(2, self.payee().key.sign(self.hash(&state)))];
        Message::Signatures { channel: self.id(), state: Signed::new(state, signatures) }
    }

    /// Has everyone sign a state, the honest way.
    pub async fn agree(&self, state: VariablePart) {
        self.payer.ask(self.by_payer(state.clone())).await;
        if let Some(payee) = &self.right {
            payee.signature_on(self.hash(&state)).await;
            payee.ask(self.by_payee(state.clone())).await;
        }
        self.payer.signature_on(self.hash(&state)).await;
    }

    /// Makes a change in every ledger, the honest way.
    pub async fn update(&mut self, change: Change) {
        for neighbour in self.right.iter_mut().chain([&mut self.payer]) {
            neighbour.update(change).await;
        }
    }

    /// Closes the payment channel at [`PAID`], the honest way.
    pub async fn close(&mut self) {
        self.agree(self.final_state(PAID)).await;
        self.update(self.remove(PAID)).await;
        self.node.until_channel(self.id(), ChannelStatus::Complete).await;
    }

    /// A state that the node has signed, with the puppets' signatures added.
    pub async fn unanimous(&self, state: VariablePart) -> SignedPart {
        let hash = self.hash(&state);
        let nodes = self.right.as_ref().unwrap_or(&self.payer).signature_on(hash).await;
        let puppets = [&self.payer].into_iter().chain(&self.right).map(|p| p.key.sign(hash));
        SignedPart { state, signatures: puppets.chain([nodes]).collect() }
    }

    pub fn redeemed(&self, total: u64) -> VariablePart {
        let state = VariablePart::new(self.outcome(total), 2, false);
        VariablePart { app_data: self.voucher(total).app_data(), ..state }
    }

    /// `state` as the puppet payee's redemption.
    pub async fn redemption(&self, state: VariablePart) -> Support {
        let signatures = vec![self.payee().key.sign(self.hash(&state))];
        let proof = vec![self.unanimous(self.state(1)).await];
        Support { proof, candidate: SignedPart { state, signatures } }
    }

    pub async fn redeem(&self, total: u64) -> Call {
        self.challenge(self.redemption(self.redeemed(total)).await)
    }

    pub fn challenge(&self, support: Support) -> Call {
        challenge(&self.fixed, support, &self.payer.key)
    }

    /// Waits until the chain has concluded the channel with this much paid.
    pub async fn until_concluded(&self, paid: u64) {
        let concluded = Recorded { state_hash: Hash::ZERO, outcome: self.outcome(paid) };
        until_status(&self.net, self.id(), |it| it.fingerprint == concluded.fingerprint()).await;
    }

    /// Has the node leave its ledgers alone, and gives what it has gained, apart from gas.
    pub async fn leave(&self) -> i128 {
        leave(&self.net, &self.node, &self.ledgers()).await;
        self.net.gain(&self.node, ETH).await
    }
}

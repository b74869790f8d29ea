//! A payment channel whose only real participant is the node.

use nitro_protocols::{CashOut, Hash, LastVoucher, Owed, Voucher, begin_hash};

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
        let fixed = FixedPart { challenge_duration: 1, ..fixed };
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
        let state = VariablePart::new(self.outcome(0), turn, false);
        VariablePart { app_data: window_data(CHALLENGE_DURATION), ..state }
    }

    /// The one state that the app supports after a window with this total.
    pub fn settlement(&self, total: u64) -> VariablePart {
        VariablePart::new(self.outcome(total), 2, false)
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

    /// The payer's close, with its last voucher.
    pub fn closing(&self, total: u64) -> Message {
        let last = LastVoucher { voucher: self.voucher(total), returned: Amount::ZERO, owed: None };
        Message::Close { channel: self.id(), last: Some(Box::new(last)) }
    }

    /// The puppet payee's cash-out for `amount`, with a voucher for `total`.
    pub fn cash_out(&self, amount: u64, total: u64) -> Message {
        let (payee, amount, state) = (&self.payee().key, amount.into(), self.state(1));
        let owed = Owed { amount, signature: payee.sign(Owed::hash(self.id(), amount)) };
        let cash_out =
            CashOut { owed: Some(owed), voucher: Some(self.voucher(total)), ..CashOut::default() };
        let hash = self.hash(&state);
        let signatures = vec![(0, self.payer.key.sign(hash)), (2, payee.sign(hash))];
        let funded = Signed::new(state, signatures);
        Message::CashOut { channel: self.id(), funded, cash_out: Box::new(cash_out) }
    }

    /// Waits for the node's cash-out to reach the payer.
    pub async fn offered(&self) -> CashOut {
        let pick = |message: &Message| match message {
            Message::CashOut { cash_out, .. } => Some(**cash_out),
            _ => None,
        };
        self.payer.hear("cash-out", pick).await
    }

    /// Has the node offer the payer a cash-out at [`PAID`]. A hub pays on its right first.
    pub async fn begin_close(&mut self) {
        if self.right.is_some() {
            self.payee().ask(self.cash_out(PAID, PAID)).await;
            let removal = self.remove(PAID);
            self.payee_mut().update(removal).await;
        } else {
            self.payer.ask(self.closing(PAID)).await;
        }
        assert_eq!(self.offered().await.amount(), PAID.into());
    }

    /// Closes the payment channel at [`PAID`], the honest way.
    pub async fn close(&mut self) {
        self.begin_close().await;
        let owed = self.offered().await.owed;
        self.payer.ask(Message::CashOutAccepted { channel: self.id(), owed }).await;
        self.payer.update(self.remove(PAID)).await;
        self.node.until_channel(self.id(), ChannelStatus::Complete).await;
    }

    /// Begins the window in the payer's name, with a voucher unless `total` is zero.
    pub async fn begin(&self, total: u64) -> Call {
        let (state, hash) = (self.state(1), self.hash(&self.state(1)));
        let nodes = self.right.as_ref().unwrap_or(&self.payer).signature_on(hash).await;
        let mut signatures = vec![self.payer.key.sign(hash), nodes];
        signatures.extend(self.right.iter().map(|payee| payee.key.sign(hash)));
        Call::Claim {
            fixed: self.fixed.clone(),
            opening: SignedPart { state, signatures },
            begin: Some(self.payer.key.sign(begin_hash(self.id()))),
            voucher: (total > 0).then(|| self.voucher(total)),
        }
    }

    /// Shows the adjudicator `state` as the result of the window.
    pub fn settle(&self, state: VariablePart) -> Call {
        let support = unproved(&SignedPart { state, signatures: Vec::new() });
        challenge(&self.fixed, support, &self.payer.key)
    }

    /// Has the node leave its ledgers alone, and gives what it has gained, apart from gas.
    pub async fn leave(&self) -> i128 {
        leave(&self.net, &self.node, &self.ledgers()).await;
        self.net.gain(&self.node, ETH).await
    }
}

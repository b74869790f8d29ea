//! A puppet's side of a ledger with the node.

use std::ops::Deref;

use nitro_protocols::{Allocation, Hash, LedgerUpdate};

use super::*;

/// A ledger of [`DEPOSIT`] each way, which funds at most one payment channel at a time. A puppet
/// that leads is on the payer's side, and one that follows is on the payee's, so the leader is
/// always a guarantee's left.
pub struct Neighbour {
    pub puppet: Puppet,
    pub fixed: FixedPart,
    /// Every state that both have signed, by turn.
    pub turns: Vec<SignedPart>,
}

impl Deref for Neighbour {
    type Target = Puppet;

    fn deref(&self) -> &Puppet {
        &self.puppet
    }
}

impl Neighbour {
    /// A puppet that will lead a ledger, and has sent nothing yet.
    pub async fn leader(net: &Net, node: &Node) -> Self {
        let puppet = Puppet::meet(net, "payer", node).await;
        let fixed = fixed_part(vec![puppet.address, node.address], net.network.consensus_app);
        Self { puppet, fixed, turns: Vec::new() }
    }

    /// A puppet to whom the node has proposed a ledger.
    pub async fn follower(net: &Net, node: &Node) -> Self {
        let puppet = Puppet::meet(net, "payee", node).await;
        puppet.sync().await;
        let params = CreateLedgerChannel::new(puppet.address, DEPOSIT.into()).their_amount(DEPOSIT);
        node.create_ledger_channel(params).await.unwrap();
        let fixed = puppet.hear("proposal", |message| match message {
            Message::Propose { fixed, .. } => Some(fixed.clone()),
            _ => None,
        });
        Self { fixed: fixed.await, puppet, turns: Vec::new() }
    }

    /// Takes the ledger the honest way to turn 1.
    pub async fn opened(mut self, net: &Net, node: &Node) -> Self {
        self.agree_on_turn_0().await;
        let held = async |amount: u64| {
            until("a deposit", || net.holdings(self.id(), ETH), |held| *held == amount.into()).await
        };
        let before = DEPOSIT * u64::from(self.index());
        held(before).await;
        submit(net, deposit(self.id(), before, DEPOSIT)).await;
        held(2 * DEPOSIT).await;
        self.send(self.signatures(self.opening(1)));
        self.keep(self.opening(1)).await;
        node.until_ledger(self.id(), ChannelStatus::Open).await;
        self
    }

    pub async fn agree_on_turn_0(&mut self) {
        self.send(match self.index() {
            0 => self.proposal(self.fixed.clone(), self.opening(0)),
            _ => self.signatures(self.opening(0)),
        });
        self.keep(self.opening(0)).await;
    }

    pub fn id(&self) -> ChannelId {
        self.fixed.id()
    }

    fn index(&self) -> u8 {
        u8::from(self.fixed.participants[1] == self.address)
    }

    pub fn opening(&self, turn: u64) -> VariablePart {
        let shares = [0, 1].map(|index| (self.fixed.participants[index], DEPOSIT.into()));
        VariablePart::new(Outcome::ledger(ETH, [], shares), turn, false)
    }

    pub fn latest(&self) -> &VariablePart {
        &self.turns[self.turns.len() - 1].state
    }

    pub fn final_state(&self) -> VariablePart {
        VariablePart::new(self.latest().outcome.clone(), self.latest().turn + 1, true)
    }

    pub fn proposal(&self, fixed: FixedPart, state: VariablePart) -> Message {
        let signatures = vec![(0, self.key.sign(state.hash(fixed.id())))];
        Message::Propose {
            fixed,
            state: Signed::new(state, signatures),
            ledger: None,
            fee: Amount::ZERO,
            replaces: None,
        }
    }

    pub fn signatures(&self, state: VariablePart) -> Message {
        let signatures = vec![(self.index(), self.key.sign(state.hash(self.id())))];
        Message::Signatures { channel: self.id(), state: Signed::new(state, signatures) }
    }

    /// Waits for the node's signature, and adds ours without showing it.
    pub async fn keep(&mut self, state: VariablePart) {
        let hash = state.hash(self.id());
        let signatures = vec![self.signature_on(hash).await, self.key.sign(hash)];
        self.turns.push(SignedPart { state, signatures });
    }

    pub fn after(&self, change: Change) -> VariablePart {
        let [.., left, right] = self.latest().outcome.allocations() else { unreachable!() };
        let (payer, payee) = (self.fixed.participants[0], self.fixed.participants[1]);
        let funds = i128::from(FUNDS);
        let (guarantee, gains) = match change {
            Change::Add { target, .. } => {
                (Some(Allocation::guarantee(target, FUNDS.into(), payer, payee)), [-funds, 0])
            }
            Change::Remove { paid, .. } => (None, [funds - int(paid), int(paid)]),
            Change::Unwind { .. } => (None, [funds, 0]),
        };
        let plus = |had: &Allocation, gain| Amount::from((int(had.amount) + gain) as u64);
        let balances = [(payer, plus(left, gains[0])), (payee, plus(right, gains[1]))];
        VariablePart::new(Outcome::ledger(ETH, guarantee, balances), self.latest().turn + 1, false)
    }

    pub fn hash_after(&self, change: Change) -> Hash {
        self.after(change).hash(self.id())
    }

    /// The leader's proposal of a change, or the follower's countersignature on it.
    pub fn offer(&self, change: Change) -> Message {
        let (ledger, turn) = (self.id(), self.latest().turn + 1);
        let signature = self.key.sign(self.hash_after(change));
        match self.index() {
            0 => Message::Update(LedgerUpdate {
                ledger,
                turn,
                changes: vec![change],
                top_up: None,
                signature,
            }),
            _ => Message::Countersign { ledger, turn, signature },
        }
    }

    /// Makes a change the honest way.
    pub async fn update(&mut self, change: Change) {
        if self.index() == 1 {
            self.signature_on(self.hash_after(change)).await;
        }
        self.ask(self.offer(change)).await;
        self.keep(self.after(change)).await;
    }

    /// Proposes a change as the leader, and holds that the node does not countersign it.
    pub async fn fails_to_update(&self, change: Change) {
        self.send(self.offer(change));
        self.got_no_signature_on(self.hash_after(change)).await;
    }

    pub fn challenge(&self, turn: usize) -> Call {
        challenge(&self.fixed, unproved(&self.turns[turn]), &self.key)
    }
}

//! A line of nodes with a ledger on each hop, and short ways to ask about it.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

pub(crate) use nitro_engine::api::{ChannelStatus::*, *};
pub(crate) use nitro_protocols::{Change, Message};
pub(crate) use nitro_tests::*;

pub(crate) const A: NodeId = 0;
pub(crate) const I: NodeId = 1;
pub(crate) const B: NodeId = 2;
/// What each side puts into each ledger.
pub(crate) const DEPOSIT: u64 = 100;

pub(crate) const GRACE: u64 = 20 * SECOND;
pub(crate) const ABSENCE: u64 = 5 * TIMEOUT;

/// In wei for a million gas. A claim then costs about 10, and leaving a ledger about 50.
pub(crate) const GAS_PRICE: u64 = 100;

/// Sets the payment app, before the nodes start.
pub(crate) type App = fn(&mut World);

/// The claim app, and the first one.
pub(crate) const EITHER_APP: [App; 2] = [|_| {}, World::use_first_app];

/// A line under each payment app.
pub(crate) const APPS: [fn(usize) -> Line; 2] = [Line::new, Line::first_app];

pub(crate) struct Line {
    world: World,
    pub(crate) path: Vec<NodeId>,
    /// By hop.
    pub(crate) ledgers: Vec<ChannelId>,
    asset: Address,
}

impl Deref for Line {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Line {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Line {
    /// The first ledger is led from the left, the second from the right, and so on. So with one
    /// hub, A and B lead and I follows.
    pub(crate) fn new(hubs: usize) -> Self {
        Self::with(hubs, |_| {})
    }

    /// Each ledger has the other leader.
    pub(crate) fn mirrored(hubs: usize) -> Self {
        Self::bare(hubs, |_| {}).funded(Address::ZERO, 1)
    }

    /// Its channels are under the first payment app, and close by a final state.
    pub(crate) fn first_app(hubs: usize) -> Self {
        Self::with(hubs, World::use_first_app)
    }

    pub(crate) fn with(hubs: usize, configure: impl FnOnce(&mut World)) -> Self {
        Self::bare(hubs, configure).funded(Address::ZERO, 0)
    }

    /// Connected, and without ledgers.
    pub(crate) fn bare(hubs: usize, configure: impl FnOnce(&mut World)) -> Self {
        let mut world = World::new(1);
        let path: Vec<_> = (0..hubs + 2).map(|_| world.add()).collect();
        configure(&mut world);
        for hop in path.windows(2) {
            if hop.iter().all(|node| world.nodes[*node].config.mediator.is_none()) {
                world.introduce(hop[0], hop[1]);
            }
        }
        (0..world.nodes.len()).rev().for_each(|node| world.restart(node));
        Self { world, path, ledgers: Vec::new(), asset: Address::ZERO }
    }

    pub(crate) fn funded(self, asset: Address, parity: usize) -> Self {
        self.funded_with(DEPOSIT, asset, parity)
    }

    pub(crate) fn funded_with(mut self, deposit: u64, asset: Address, parity: usize) -> Self {
        self.asset = asset;
        for hop in 0..self.path.len() - 1 {
            let (leader, follower) =
                if hop % 2 == parity { (hop, hop + 1) } else { (hop + 1, hop) };
            let ledger = self.propose_ledger(leader, follower, deposit, deposit).channel_id;
            self.ledgers.push(ledger);
        }
        self.rest();
        self
    }

    pub(crate) fn payee(&self) -> NodeId {
        self.path.len() - 1
    }

    pub(crate) fn propose_ledger(
        &mut self,
        from: NodeId,
        to: NodeId,
        ours: u64,
        theirs: u64,
    ) -> Started {
        let params = self.ledger_with(to, ours, theirs).asset(self.asset);
        self.call(from, Request::CreateLedger { params, wallet: None }).unwrap()
    }

    pub(crate) fn propose_along(&mut self, path: &[NodeId], amount: u64) -> Result<Started, Error> {
        let params = self.channel_along(path, amount).asset(self.asset);
        self.call(path[0], Request::CreatePaymentChannel(params))
    }

    /// Starts to open a channel along the whole line, and settles.
    pub(crate) fn propose(&mut self, amount: u64) -> Started {
        let started = self.propose_along(&self.path.clone(), amount).unwrap();
        self.settle();
        started
    }

    #[track_caller]
    pub(crate) fn open(&mut self, amount: u64) -> ChannelId {
        let id = self.propose(amount).channel_id;
        self.rest();
        self.assert_all(id, Open);
        id
    }

    /// Opens a channel and pays through it, without waiting for anything else to end.
    #[track_caller]
    pub(crate) fn open_along(&mut self, path: &[NodeId], amount: u64, paid: u64) -> ChannelId {
        let id = self.propose_along(path, amount).unwrap().channel_id;
        self.wait_for(path[0], id, Open);
        self.pay_and_wait(path[0], id, paid);
        id
    }

    #[track_caller]
    pub(crate) fn pay_and_wait(&mut self, payer: NodeId, channel: ChannelId, amount: u64) {
        let pay = Pay::new(channel).amount(amount).wait_for_payee(true);
        self.await_call::<Paid>(payer, Request::Pay(pay)).unwrap();
        self.settle();
    }

    /// Opens a channel of 50, and pays `paid` through it.
    #[track_caller]
    pub(crate) fn open_and_pay(&mut self, paid: u64) -> ChannelId {
        let id = self.open(50);
        self.pay(A, id, paid).unwrap();
        self.run_until("the voucher", |world| {
            world.nodes[world.nodes.len() - 1].payments[&id].paid == paid.into()
        });
        self.settle();
        id
    }

    #[track_caller]
    pub(crate) fn close_and_rest(&mut self, node: NodeId, channel: ChannelId) {
        self.close(node, channel).unwrap();
        self.rest();
    }

    pub(crate) fn cancel(
        &mut self,
        node: NodeId,
        started: Started,
    ) -> Result<Box<Objective>, Error> {
        self.call(node, Request::Cancel(CancelObjective::new(started.objective_id)))
    }

    pub(crate) fn status(&self, node: NodeId, channel: ChannelId) -> Option<ChannelStatus> {
        self.judge.nodes[node].channels.get(&channel).map(|last| last.status)
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, node: NodeId, channel: ChannelId, status: ChannelStatus) {
        let has_it = |world: &World| {
            world.judge.nodes[node].channels.get(&channel).is_some_and(|c| c.status == status)
        };
        self.run_until(&format!("n{node} to report {status}"), has_it);
    }

    #[track_caller]
    pub(crate) fn assert_all(&self, channel: ChannelId, status: ChannelStatus) {
        for &node in &self.path {
            assert_eq!(self.status(node, channel), Some(status), "at n{node}");
        }
    }

    pub(crate) fn paid(&self, node: NodeId, channel: ChannelId) -> Amount {
        self.nodes[node].payments[&channel].paid
    }

    pub(crate) fn objective(&self, node: NodeId, started: Started) -> &Objective {
        &self.nodes[node].objectives[&started.objective_id]
    }

    pub(crate) fn waiting_for(&mut self, node: NodeId, started: Started) -> String {
        let get = Request::GetObjective(GetObjective::new(started.objective_id));
        self.call::<Box<Objective>>(node, get).unwrap().waiting_for.unwrap()
    }

    /// The names of the calls that `node` has landed, other than deposits.
    pub(crate) fn calls(&self, node: NodeId) -> Vec<&'static str> {
        let own = self.chain.transactions().filter(|sent| sent.sender == self.address(node));
        own.map(|sent| sent.call.name()).filter(|name| *name != "deposit").collect()
    }

    /// Why an objective failed.
    #[track_caller]
    pub(crate) fn failure(&self, node: NodeId, started: Started) -> String {
        let objective = self.objective(node, started);
        assert_eq!(objective.status, ObjectiveStatus::Failed, "at n{node}");
        objective.reason.clone().unwrap()
    }

    /// Whether the core of `node` has ever signed this turn.
    pub(crate) fn has_signed(&self, node: NodeId, channel: ChannelId, turn: u64) -> bool {
        let channel = self.channel(channel);
        let index = channel.fixed.index_of(self.address(node));
        index.is_some_and(|index| channel.signed_by(index).any(|state| state.part.turn == turn))
    }

    /// Whether the payee has signed for what the close pays it, under either app.
    pub(crate) fn has_payee_agreed(&self, channel: ChannelId) -> bool {
        let mut sent = self.mail().iter().filter(|mail| mail.from == self.payee());
        self.has_signed(self.payee(), channel, 2)
            || sent.any(|mail| is_cash_out(mail) && mail.message.channel() == channel)
    }

    /// The newest turn of a ledger that `node` has been shown whole.
    pub(crate) fn turn(&self, node: NodeId, ledger: ChannelId) -> u64 {
        self.channel(ledger).newest_at(node).unwrap().part.turn
    }

    /// A node's balance in a ledger, and its neighbour's.
    pub(crate) fn balances(&self, node: NodeId, ledger: ChannelId) -> [u64; 2] {
        let view = &self.nodes[node].ledgers[&ledger];
        [view.my_balance, view.their_balance].map(|amount| amount.to_u64().unwrap())
    }

    pub(crate) fn top_up(
        &mut self,
        node: NodeId,
        ledger: ChannelId,
        amount: u64,
    ) -> Result<Started, Error> {
        let params = DepositToLedger::new(ledger, amount.into());
        self.call(node, Request::Deposit { params, wallet: None })
    }

    /// Starts a top-up of 30, and stops the node's chain client just before the deposit.
    pub(crate) fn stall_top_up(&mut self, node: NodeId, ledger: ChannelId) -> Started {
        let started = self.top_up(node, ledger, 30).unwrap();
        self.run_until("the deposit", |world| {
            world.wants(node).any(|call| call.name() == "deposit")
        });
        self.nodes[node].transacts = false;
        started
    }

    pub(crate) fn withdraw(
        &mut self,
        node: NodeId,
        ledger: ChannelId,
        amount: u64,
    ) -> Result<Started, Error> {
        self.call(node, Request::Withdraw(WithdrawFromLedger::new(ledger).amount(amount)))
    }

    /// Makes a call that has to ask a peer, and waits for its answer.
    pub(crate) fn await_call<T: TryFrom<Reply>>(
        &mut self,
        node: NodeId,
        request: Request,
    ) -> Result<T, Error> {
        let call = self.submit(node, request);
        self.run_until("the answer", |world| world.answer_to(call).is_some());
        Ok(self.answer_to(call).unwrap().clone()?.try_into().ok().unwrap())
    }

    /// In the native asset.
    pub(crate) fn position(&mut self, node: NodeId) -> Position {
        self.call::<Vec<Position>>(node, Request::ListPositions).unwrap().remove(0)
    }

    pub(crate) fn locked(&self, node: NodeId, hop: usize) -> Amount {
        self.nodes[node].ledgers[&self.ledgers[hop]].locked
    }

    /// Every ledger is open as it began, and no challenge was needed.
    #[track_caller]
    pub(crate) fn assert_untouched(&self) {
        for node in self.honest() {
            for view in self.ledgers.iter().filter_map(|id| self.nodes[node].ledgers.get(id)) {
                assert_eq!(
                    (view.status, view.my_balance, view.locked),
                    (Open, DEPOSIT.into(), Amount::ZERO)
                );
            }
        }
        assert_eq!(self.challenges().count(), 0);
    }

    /// Each participant has reported `Complete` once, at `paid`, and nothing after it.
    #[track_caller]
    pub(crate) fn assert_completed_once(&self, channel: ChannelId, paid: u64, remaining: u64) {
        for &node in &self.path {
            let events = self.nodes[node].events.iter().filter(|e| e.channel_id() == Some(channel));
            let ends: Vec<_> = (events.map(|event| match &event.data {
                EventData::PaymentChannel(view) if view.status == Complete => {
                    Some((view.paid, view.remaining))
                }
                _ => None,
            }))
            .skip_while(Option::is_none)
            .collect();
            assert_eq!(ends, [Some((paid.into(), remaining.into()))], "at n{node}");
        }
    }

    /// Finishes, and checks what the wallets of these nodes have gained.
    #[track_caller]
    pub(crate) fn finish_with(&mut self, gains: &[(NodeId, i128)]) {
        self.finish();
        let found: Vec<_> =
            gains.iter().map(|&(node, _)| (node, self.gain(node, self.asset))).collect();
        assert_eq!(found, gains);
    }

    /// Not through `DerefMut`, so that the message may be made from `self` in the call.
    pub(crate) fn tell(
        &mut self,
        from: NodeId,
        to: NodeId,
        message: Message,
    ) -> Option<Result<(), String>> {
        self.world.tell(from, to, message)
    }

    /// B takes a voucher that A makes up for it to the chain, under either app.
    pub(crate) fn redeem_in_collusion(&mut self, channel: ChannelId, total: u64) {
        let voucher = self.voucher(A, channel, total);
        match self.channel(channel).has_window() {
            true => self.claim(B, channel, Some(voucher)).unwrap(),
            false => self.redeem(B, voucher).unwrap(),
        }
    }

    /// Starts the clock on a payment channel as if it had paid nothing, under either app.
    pub(crate) fn dispute_without_voucher(&mut self, liar: NodeId, channel: ChannelId) {
        match self.channel(channel).has_window() {
            true => self.claim(liar, channel, None).unwrap(),
            false => self.challenge(liar, channel, 1).unwrap(),
        }
    }

    /// What A sends to close at `paid`, under either app.
    pub(crate) fn close_at(&self, channel: ChannelId, paid: u64) -> Message {
        if !self.channel(channel).has_window() {
            return self.signatures(channel, self.final_state(channel, paid.into()));
        }
        let (voucher, returned) = (self.voucher(A, channel, paid), Amount::ZERO);
        let last = nitro_protocols::LastVoucher { voucher, returned, owed: None };
        Message::Close { channel, last: Some(last.into()) }
    }

    /// Keeps a liar's core from undoing its cheat on chain.
    pub(crate) fn turn_cheat(&mut self, node: NodeId) {
        self.corrupt(node);
        self.nodes[node].transacts = false;
    }
}

pub(crate) fn is_voucher(mail: &Mail) -> bool {
    matches!(mail.message, Message::Voucher(_))
}

/// Whether a message carries signatures on this turn.
pub(crate) fn is_turn(mail: &Mail, turn: u64) -> bool {
    matches!(&mail.message, Message::Signatures { state, .. } if state.state.turn == turn)
}

/// Whether a message names what a close pays, under either app.
pub(crate) fn is_close(mail: &Mail) -> bool {
    matches!(mail.message, Message::Close { .. }) || is_turn(mail, 2)
}

pub(crate) fn is_cash_out(mail: &Mail) -> bool {
    matches!(mail.message, Message::CashOut { .. })
}

pub(crate) fn is_paused(mail: &Mail) -> bool {
    matches!(mail.message, Message::Paused { .. })
}

pub(crate) fn is_abort(mail: &Mail) -> bool {
    matches!(mail.message, Message::Abort { .. })
}

/// Has every node wait [`ABSENCE`] for a peer that is away.
pub(crate) fn be_patient(world: &mut World) {
    for node in &mut world.nodes {
        node.config.wait_for_absent = Duration::from_millis(ABSENCE);
    }
}

pub(crate) fn is_ledger_update(mail: &Mail) -> bool {
    matches!(mail.message, Message::Update(_) | Message::Countersign { .. })
}

/// The reason for which a message was refused.
#[track_caller]
pub(crate) fn refusal(verdict: Option<Result<(), String>>) -> String {
    verdict.expect("the message was parked").expect_err("the message was taken")
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &str) {
    assert!(
        text.to_lowercase().contains(&words.to_lowercase()),
        "{text:?} does not mention {words:?}"
    );
}

//! Two nodes joined by function calls, for the tests of both kinds of channel, and the tests of
//! recovery, which concerns both.

use std::{collections::BTreeMap, mem::take};

use crate::{
    adjudicator::{BlockTimes, OnChain, Report},
    *,
};

pub(crate) const LEADER: usize = 0;
pub(crate) const FOLLOWER: usize = 1;
pub(crate) const TIMEOUT: Millis = 60_000;

const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};

fn terms(takes_claims: bool) -> Terms {
    Terms {
        network: Network { takes_claims, ..NETWORK },
        challenge_seconds: 1..=100,
        tokens: Vec::new(),
        allows_first_app: true,
    }
}

pub(crate) fn context(key: u8) -> Context {
    Context {
        signer: Signer::from_bytes(&[key; 32]).unwrap(),
        now: 1_000_000,
        awake_since: 0,
        blind: false,
        times: Some(BlockTimes::default()),
        timeout: TIMEOUT,
        close_idle_after: None,
        is_wallet: false,
        symbols: Default::default(),
        cash_out_idle_after: None,
        free_idle_after: None,
        wait_for_absent: TIMEOUT,
        prices: Default::default(),
        recovery: Default::default(),
        sales: Default::default(),
        outbox: Vec::new(),
        woken: Vec::new(),
    }
}

/// What a restart makes of a record.
pub(crate) fn reloaded<T: serde::Serialize + serde::de::DeserializeOwned>(record: &T) -> T {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(record).unwrap()).unwrap()
}

#[derive(Default, Clone)]
pub(crate) struct Records(BTreeMap<ChannelId, Channel>);

impl Channels for Records {
    fn get(&self, id: ChannelId) -> Option<&Channel> {
        self.0.get(&id)
    }

    fn get_mut(&mut self, id: ChannelId) -> Option<&mut Channel> {
        self.0.get_mut(&id)
    }

    fn connected_at(&self, _: Address) -> Option<Millis> {
        Some(0)
    }
}

/// The leader has 100 in their ledger and the follower 50. The leader pays in payment channels.
pub(crate) struct Pair {
    pub(crate) ctx: [Context; 2],
    records: [Records; 2],
    pub(crate) ledger: ChannelId,
    /// Whether new payment channels are under the claim app, or the first one.
    pub(crate) takes_claims: bool,
    /// The turn that the chain has on record for the ledger.
    pub(crate) checkpointed: u64,
}

impl Pair {
    pub(crate) fn new() -> Self {
        let (ctx, records) = ([context(1), context(2)], Default::default());
        let mut pair =
            Self { ctx, records, ledger: ChannelId::ZERO, takes_claims: true, checkpointed: 0 };
        let (fixed, shares) = (pair.fixed(NETWORK.consensus_app), [100.into(), 50.into()]);
        let ledger = Ledger::new(&pair.ctx[LEADER], &terms(true), fixed, Address::ZERO, shares);
        pair.ledger = pair.insert(LEADER, Channel::Ledger(ledger.unwrap().into()));
        pair.settle();
        pair.confirm_holdings(150);
        pair
    }

    fn fixed(&self, app: Address) -> FixedPart {
        let participants = self.ctx.iter().map(Context::me).collect();
        let nonce = self.records[LEADER].0.len() as u64;
        FixedPart { participants, nonce, app, challenge_duration: 10 }
    }

    fn insert(&mut self, node: usize, channel: Channel) -> ChannelId {
        let id = channel.id();
        self.records[node].0.insert(id, channel);
        id
    }

    fn reserve(&mut self, node: usize, offer: Offer) -> ChannelId {
        let ledgers = [FOLLOWER, LEADER].map(|side| (side == node).then_some(self.ledger));
        let payment = offer.reserve(&mut self.ctx[node], &mut self.records[node], ledgers);
        self.insert(node, Channel::Payment(payment.into()))
    }

    /// Reserves a payment channel at the leader, which proposes it at the next crank.
    pub(crate) fn propose(&mut self, amount: u64) -> ChannelId {
        let fixed = self.fixed(NETWORK.payment_app);
        let offer = Offer::new(
            &self.ctx[LEADER],
            &terms(self.takes_claims),
            fixed,
            Address::ZERO,
            amount.into(),
        );
        self.reserve(LEADER, offer.unwrap())
    }

    pub(crate) fn open(&mut self, amount: u64) -> ChannelId {
        let id = self.propose(amount);
        self.settle();
        id
    }

    pub(crate) fn with<T>(
        &mut self,
        node: usize,
        id: ChannelId,
        act: impl FnOnce(&mut Channel, &mut Context, &mut Records) -> T,
    ) -> T {
        let mut channel = self.records[node].0.remove(&id).unwrap();
        let result = act(&mut channel, &mut self.ctx[node], &mut self.records[node]);
        self.insert(node, channel);
        result
    }

    pub(crate) fn ledger(&mut self, node: usize) -> (&mut Ledger, &mut Context) {
        let channel = self.records[node].get_mut(self.ledger).unwrap();
        (channel.as_ledger_mut().unwrap(), &mut self.ctx[node])
    }

    pub(crate) fn payment(
        &mut self,
        node: usize,
        id: ChannelId,
    ) -> (&mut PaymentChannel, &mut Context) {
        (self.records[node].get_mut(id).unwrap().as_payment_mut().unwrap(), &mut self.ctx[node])
    }

    pub(crate) fn crank(&mut self, node: usize, id: ChannelId) -> Plan {
        self.with(node, id, |channel, ctx, others| channel.crank(ctx, others))
    }

    /// Gives `node` a message from the other.
    pub(crate) fn deliver(&mut self, node: usize, message: &Message) -> Receipt {
        let (from, ctx) = (self.ctx[1 - node].me(), &self.ctx[node]);
        match message {
            Message::Propose { fixed, state, ledger: None, .. } => {
                let ledger =
                    Ledger::from_proposal(ctx, &terms(self.takes_claims), from, fixed, state)
                        .unwrap();
                self.insert(node, Channel::Ledger(ledger.into()));
            }
            Message::Propose { fixed, state, .. } => {
                let offer =
                    Offer::from_proposal(ctx, &terms(self.takes_claims), from, fixed, state)
                        .unwrap();
                self.reserve(node, offer);
            }
            &Message::Recovery(Recovery::Ask { channel, round }) => {
                self.with(node, channel, |channel, ctx, others| {
                    let snapshot = channel.snapshot(ctx, others, from).unwrap().into();
                    ctx.send(from, Message::Recovery(Recovery::Show { round, snapshot }));
                });
            }
            Message::Recovery(Recovery::Show { round, snapshot }) => {
                self.with(node, message.channel(), |channel, ctx, others| {
                    channel.catch_up(ctx, others, from, *round, snapshot).unwrap();
                });
            }
            _ => {
                return self.with(node, message.channel(), |channel, ctx, others| {
                    channel.receive(ctx, others, from, message)
                });
            }
        }
        Receipt::Taken
    }

    /// Cranks and delivers until all is done, except that messages for which `is_held` stay queued.
    pub(crate) fn settle_except(&mut self, is_held: impl Fn(&Message) -> bool) {
        for node in [LEADER, FOLLOWER].into_iter().cycle().take(24) {
            for id in self.records[node].0.keys().copied().collect::<Vec<_>>() {
                self.crank(node, id);
            }
            for (to, message) in take(&mut self.ctx[node].outbox) {
                let receipt = (!is_held(&message)).then(|| self.deliver(1 - node, &message));
                assert!(!matches!(receipt, Some(Receipt::Refused(_))), "{receipt:?}");
                if receipt != Some(Receipt::Taken) {
                    self.ctx[node].outbox.push((to, message));
                }
            }
        }
    }

    pub(crate) fn settle(&mut self) {
        self.settle_except(|_| false);
    }

    /// Tells one node what the adjudicator holds for the ledger.
    pub(crate) fn report(&mut self, node: usize, latest: u64, confirmed: u64) {
        let status = crate::adjudicator::Status { turn: self.checkpointed, ..Default::default() };
        let [latest, confirmed] = [latest, confirmed].map(|held| OnChain {
            holdings: held.into(),
            status,
            ..OnChain::default()
        });
        let report = report(self.ledger, latest, confirmed);
        self.with(node, self.ledger, |channel, ctx, others| channel.observe(ctx, others, &report));
    }

    pub(crate) fn confirm_holdings(&mut self, held: u64) {
        self.report(LEADER, held, held);
        self.report(FOLLOWER, held, held);
        self.settle();
    }

    pub(crate) fn wait(&mut self, time: Millis) {
        self.ctx.iter_mut().for_each(|ctx| ctx.now += time);
    }

    /// The leader's balance, the follower's, and what is locked. Both nodes must agree.
    #[track_caller]
    pub(crate) fn balances(&mut self) -> [u64; 3] {
        let [leader, follower] = [LEADER, FOLLOWER].map(|node| self.ledger(node).0.balances());
        assert_eq!(leader, Balances { mine: follower.theirs, theirs: follower.mine, ..follower });
        [leader.mine, leader.theirs, leader.locked].map(|amount| amount.to_u64().unwrap())
    }

    /// Pays over a payment channel, and closes it.
    pub(crate) fn pay_and_close(&mut self, id: ChannelId, amount: u64) {
        let (payment, _) = self.payment(LEADER, id);
        payment.issue(amount.into()).unwrap();
        payment.announce();
        self.close(id);
    }

    pub(crate) fn close(&mut self, id: ChannelId) {
        self.with(LEADER, id, |channel, ctx, _| channel.close(ctx, false));
        self.settle();
    }
}

pub(crate) fn report(channel: ChannelId, latest: OnChain, confirmed: OnChain) -> Report {
    let evidence = Vec::new();
    Report {
        channel,
        latest,
        confirmed,
        is_latest_only: false,
        challenged: false,
        evidence,
        logged: Default::default(),
    }
}

/// A pair whose leader has been restored from before it paid 7.
fn restored_leader() -> Pair {
    let mut pair = Pair::new();
    let copy = pair.records[LEADER].clone();
    let id = pair.open(30);
    pair.pay_and_close(id, 7);
    pair.records[LEADER] = copy;
    pair.with(LEADER, pair.ledger, |channel, ctx, _| channel.fall_behind(ctx));
    pair
}

#[test]
fn a_restored_leader_adopts_the_newest_state_and_skips_a_turn() {
    let mut pair = restored_leader();
    let turn = pair.ledger(FOLLOWER).0.state.turn;
    pair.settle();
    assert_eq!(pair.balances(), [93, 57, 0]);
    let (ledger, ctx) = pair.ledger(LEADER);
    assert_eq!(ledger.state.turn, turn + 2);
    assert!(!ledger.life.is_unsure());
    assert_eq!(ledger.room(ctx.me(), 1.into(), 1), Err(Unfit::Stale));
}

#[test]
fn a_restored_ledger_neither_signs_nor_challenges_until_it_is_answered_or_forced() {
    let mut pair = restored_leader();
    pair.with(LEADER, pair.ledger, |channel, ctx, _| channel.close(ctx, false));
    pair.crank(LEADER, pair.ledger);
    pair.wait(10 * TIMEOUT);
    assert_eq!(pair.crank(LEADER, pair.ledger).call, None);
    let sent = &pair.ctx[LEADER].outbox[..];
    assert!(matches!(sent, [(_, Message::Recovery(Recovery::Ask { .. }))]), "{sent:?}");

    pair.with(LEADER, pair.ledger, |channel, ctx, _| channel.close(ctx, true));
    let call = pair.crank(LEADER, pair.ledger).call;
    assert!(matches!(call, Some(adjudicator::Call::Challenge { .. })), "{call:?}");
}

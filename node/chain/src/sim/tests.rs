//! The client's promises to the engine. `tests/contracts` holds the chain to the real contracts.

use nitro_engine::{
    chain::{ChainCommand, ChainEvent, ChainInput, ChainPort, ChainUpdate},
    lane,
};
use nitro_protocols::{
    Address, ChannelId, FixedPart, Outcome, Signer, VariablePart,
    adjudicator::{Call, Evidence, OnChain, Report, SignedPart, Status, Support},
    challenge_hash, gas,
};

use super::*;

const NATIVE: Address = Address::ZERO;

/// A ledger of 10, all of it the first participant's, and that participant's client.
struct Rig {
    chain: Chain,
    client: Client,
    keys: [Signer; 2],
    fixed: FixedPart,
}

impl Rig {
    fn new(confirmations: u64) -> Self {
        let keys = [1, 2].map(|byte| Signer::from_bytes(&[byte; 32]).unwrap());
        let mut chain = Chain::new(1000);
        chain.fund(NATIVE, keys[0].address(), 10.into());
        let participants = keys.iter().map(Signer::address).collect();
        let app = chain.network().consensus_app;
        let fixed = FixedPart { participants, nonce: 1, app, challenge_duration: 60 };
        Self { chain, client: Client::new(keys[0].address(), confirmations, Some(0)), keys, fixed }
    }

    fn deposit(&self, amount: u64) -> Call {
        let (channel, amount) = (self.fixed.id(), amount.into());
        Call::Deposit { asset: NATIVE, channel, expected_held: 0.into(), amount }
    }

    fn signed(&self, is_final: bool) -> SignedPart {
        let balances = [(self.keys[0].address(), 10.into()), (self.keys[1].address(), 0.into())];
        let state = VariablePart::new(Outcome::ledger(NATIVE, [], balances), 1, is_final);
        let hash = state.hash(self.fixed.id());
        SignedPart { state, signatures: self.keys.iter().map(|key| key.sign(hash)).collect() }
    }

    fn wanting(&self, call: Call) -> ChainCommand {
        ChainCommand::Want {
            channel: self.fixed.id(),
            call: call.into(),
            deadline: None,
            worth: None,
        }
    }

    fn want(&mut self, call: Call) -> Vec<ChainEvent> {
        self.client.command(self.wanting(call));
        self.client.send(&mut self.chain)
    }

    fn read(&mut self) -> ChainUpdate {
        let ours = self.fixed.id();
        let interest =
            |ids: &[ChannelId]| Vec::from_iter(ids.contains(&ours).then_some((ours, NATIVE)));
        match self.client.read(&self.chain, 0, interest) {
            ChainEvent::Update(update) => update,
            other => panic!("{other:?}"),
        }
    }

    fn report(&mut self) -> Report {
        let [report] = self.read().reports.try_into().unwrap();
        report
    }

    fn holdings(&mut self) -> [OnChain; 2] {
        let report = self.report();
        [report.latest, report.confirmed]
    }
}

fn holding(amount: u64) -> OnChain {
    OnChain { holdings: amount.into(), ..OnChain::default() }
}

#[test]
fn a_deposit_is_reported_until_it_is_confirmed() {
    for confirmations in 0..4 {
        let mut rig = Rig::new(confirmations);
        rig.want(rig.deposit(10));
        for _ in 1..confirmations {
            assert_eq!(rig.holdings(), [holding(10), holding(0)]);
            rig.chain.mine(0);
        }
        assert_eq!(rig.holdings(), [holding(10), holding(10)]);
        let update = rig.read();
        assert_eq!((update.cursor, update.reports), (1, vec![]));
    }
}

#[test]
fn a_call_that_is_reorganised_away_is_reported_gone_and_sent_again() {
    let mut rig = Rig::new(3);
    rig.want(rig.deposit(10));
    assert_eq!(rig.holdings()[0], holding(10));
    assert_eq!(rig.chain.reorg(1), [(rig.keys[0].address(), rig.deposit(10))]);
    assert_eq!(rig.holdings(), [holding(0), holding(0)]);
    assert_eq!(rig.chain.balance(NATIVE, rig.keys[0].address()), 10.into());
    for _ in 0..3 {
        assert_eq!(rig.client.send(&mut rig.chain), []);
    }
    assert_eq!(rig.chain.transactions().count(), 1);
}

#[test]
fn a_restarted_client_finds_its_unconfirmed_call() {
    let mut rig = Rig::new(3);
    rig.want(rig.deposit(5));
    let cursor = rig.read().cursor;
    rig.client = Client::new(rig.keys[0].address(), 3, Some(cursor));
    assert_eq!(rig.want(rig.deposit(5)), []);
    assert_eq!(rig.holdings(), [holding(5), holding(0)]);
}

#[test]
fn a_failing_call_is_told_once_and_tried_until_it_is_dropped() {
    for dropped in [false, true] {
        let mut rig = Rig::new(1);
        let failures = rig.want(rig.deposit(11));
        assert!(matches!(failures[..], [ChainEvent::CallFailed { reverted: false, .. }]));
        assert_eq!(rig.want(rig.deposit(11)), []);
        if dropped {
            rig.client.command(ChainCommand::Drop { channel: rig.fixed.id() });
        }
        rig.chain.fund(NATIVE, rig.keys[0].address(), 1.into());
        rig.client.send(&mut rig.chain);
        assert_eq!(rig.chain.holdings(NATIVE, rig.fixed.id()).is_zero(), dropped);
    }
}

#[test]
fn only_our_channels_and_those_asked_for_are_reported() {
    let mut rig = Rig::new(1);
    let channel = ChannelId([9; 32]);
    let deposit =
        Call::Deposit { asset: NATIVE, channel, expected_held: 0.into(), amount: 3.into() };
    rig.chain.execute(rig.keys[0].address(), &deposit).unwrap();
    assert_eq!(rig.read().reports, []);
    rig.client.command(ChainCommand::Read { channel, asset: NATIVE });
    assert_eq!(rig.holdings(), [holding(3), holding(3)]);
}

#[test]
fn a_challenge_and_a_payout_come_with_their_evidence() {
    let mut rig = Rig::new(2);
    let support = Support { proof: vec![], candidate: rig.signed(false) };
    let hash = challenge_hash(support.candidate.state.hash(rig.fixed.id()));
    let (fixed, challenger) = (rig.fixed.clone(), rig.keys[1].sign(hash));
    rig.want(rig.deposit(10));
    rig.want(Call::Challenge { fixed: fixed.clone(), support: support.clone(), challenger });
    rig.chain.mine(1001);
    let report = rig.report();
    assert_eq!((report.challenged, report.evidence), (true, vec![Evidence::State(support)]));
    assert_eq!(report.confirmed.status.finalizes_at, 1060);

    rig.want(Call::ConcludeAndTransferAll { fixed, candidate: rig.signed(true) });
    let report = rig.report();
    assert_eq!(report.latest, OnChain { payout_seen: true, ..holding(0) });
    assert!(!report.confirmed.payout_seen && report.confirmed.status != Status::default());
    assert!(matches!(report.evidence[..], [Evidence::State(_), Evidence::Remainder(_)]));
    rig.chain.mine(1002);
    assert!(rig.report().confirmed.payout_seen);
}

#[tokio::test]
async fn a_driver_serves_its_port_until_the_engine_stops() {
    let rig = Rig::new(1);
    let (chain, account) = (SharedChain::new(), rig.keys[0].address());
    chain.fund(NATIVE, account, 10.into());
    let driver = chain.client(account);
    let (wallet, mut health) = (driver.wallet(), driver.health());
    let (inputs, engine) = lane(4);
    let (orders, commands) = tokio::sync::mpsc::unbounded_channel();
    orders.send(rig.wanting(rig.deposit(7))).unwrap();
    let port = ChainPort { inputs, commands, cursor: None, journal: Default::default() };
    let running = tokio::spawn(driver.run(port));

    let engine = tokio::task::spawn_blocking(move || {
        let Some(ChainInput::Interest { channels, reply }) = engine.recv() else { panic!() };
        reply.send(vec![(channels[0], NATIVE)]).unwrap();
        let Some(ChainInput::Event(ChainEvent::Update(update))) = engine.recv() else { panic!() };
        assert_eq!(update.reports[0].confirmed, holding(7));
        engine
    });
    let engine = engine.await.unwrap();
    health.wait_for(|health| health.caught_up).await.unwrap();
    assert_eq!(wallet.balance(NATIVE).await, Some(3.into()));
    drop((engine, orders));
    running.await.unwrap();
}

#[test]
fn scarce_gas_goes_to_deadlines_first_and_then_by_worth() {
    let mut rig = Rig::new(1);
    let account = rig.keys[0].address();
    let wants = [(1, None, None), (2, Some(9), Some(5)), (3, Some(9), Some(7)), (4, Some(9), None)];
    for (name, deadline, worth) in wants {
        let (channel, worth) = (ChannelId([name; 32]), worth.map(Into::into));
        let call =
            Call::Deposit { asset: NATIVE, channel, expected_held: 0.into(), amount: 1.into() };
        rig.client.command(ChainCommand::Want { channel, call: call.into(), deadline, worth });
    }
    let each = 2 * gas::of(&rig.deposit(1));
    rig.chain.set_gas_price(2_000_000.into());
    rig.chain.set_gas(account, (3 * each - 1).into());
    let failures = rig.client.send(&mut rig.chain);
    let landed = |rig: &Rig| Vec::from_iter(rig.chain.transactions().map(|it| it.channel.0[0]));
    assert_eq!(landed(&rig), [4, 3]);
    assert!(matches!(failures[..], [ChainEvent::CallFailed { reverted: false, .. }, _]));
    assert_eq!(rig.read().gas.unwrap().balance, (each - 1).into());

    rig.chain.set_gas(account, (2 * each).into());
    rig.client.send(&mut rig.chain);
    assert_eq!((landed(&rig), rig.chain.gas_spent(account)), (vec![4, 3, 2, 1], (4 * each).into()));
    rig.chain.reorg(1);
    assert_eq!(rig.chain.gas(account).balance, each.into());
}

use nitro_protocols::{
    Allocation, FixedPart, Outcome, VariablePart, Voucher,
    adjudicator::{BlockTimes, Call, OnChain, Report, SignedPart, Status, Window},
    brief::Brief,
    gas::Gas,
    window_data,
};
use nitro_store::MemoryStore;

use super::{
    watch::{FIRST_READINGS, PATROL},
    wire::{MAX_ITEMS, Refusal},
    *,
};
use crate::chain::ChainUpdate;

const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};
const NOW: Millis = 1_800_000_000_000;
const HOUR: Millis = 3_600_000;
const DEADLINE: u64 = 1_000_000;
/// Both are guarded, and both are in every channel. Each talks on the connection of its number.
const PAYER: u8 = 1;
const PAYEE: u8 = 2;

fn key(node: u8) -> Signer {
    Signer::from_bytes(&[node; 32]).unwrap()
}

fn brief(app: Address, nonce: u64, state: VariablePart) -> Brief {
    let participants = [PAYER, PAYEE].map(|node| key(node).address()).into();
    let fixed = FixedPart { participants, nonce, app, challenge_duration: 60 };
    let signatures = [PAYER, PAYEE].map(|node| key(node).sign(state.hash(fixed.id()))).into();
    Brief { fixed, signed: SignedPart { state, signatures }, voucher: None }
}

fn ledger(turn: u64, targets: &[ChannelId]) -> Brief {
    let [left, right] = [PAYER, PAYEE].map(|node| key(node).address());
    let guarantees = targets.iter().map(|id| Allocation::guarantee(*id, 1.into(), left, right));
    let shares = [left, right].map(|to| Allocation::simple(to, 50.into()));
    let outcome = Outcome::single(Address::ZERO, guarantees.chain(shares).collect());
    brief(NETWORK.consensus_app, 0, VariablePart::new(outcome, turn, false))
}

fn payment(nonce: u64, total: u64) -> Brief {
    let [payer, payee] = [PAYER, PAYEE].map(|node| key(node).address());
    let outcome = Outcome::payment(Address::ZERO, (payer, 1000.into()), (payee, 0.into()));
    let state = VariablePart { app_data: window_data(60), ..VariablePart::new(outcome, 1, false) };
    let brief = brief(NETWORK.payment_app, nonce, state);
    Brief { voucher: Some(Voucher::sign(brief.fixed.id(), total.into(), &key(PAYER))), ..brief }
}

fn challenged(turn: u64) -> OnChain {
    let status = Status { turn, finalizes_at: DEADLINE, ..Status::default() };
    OnChain { status, ..OnChain::default() }
}

fn begun(total: u64) -> OnChain {
    OnChain { window: Window { ends_at: DEADLINE, total: total.into() }, ..OnChain::default() }
}

struct Rig {
    guardian: Guardian,
    store: MemoryStore,
    now: Millis,
    block_time: u64,
    gas: Gas,
    wants: BTreeMap<ChannelId, Call>,
    reads: usize,
}

impl Rig {
    fn on(store: MemoryStore, guarded: &[u8], limits: Limits) -> Self {
        let guarded: Vec<_> = guarded.iter().map(|node| key(*node).address()).collect();
        let guardian =
            Guardian::open(&Config::new(NETWORK), &guarded, limits, Box::new(store.clone()));
        let (guardian, (gas, wants)) = (guardian.unwrap(), Default::default());
        let mut rig = Self { guardian, store, now: NOW, block_time: 1, gas, wants, reads: 0 };
        rig.connect(PAYER, PAYER.into());
        rig.connect(PAYEE, PAYEE.into());
        rig
    }

    fn with(limits: Limits) -> Self {
        Self::on(MemoryStore::default(), &[PAYER, PAYEE], limits)
    }

    fn new() -> Self {
        Self::with(Limits::default())
    }

    fn step(&mut self, input: Input) -> Vec<LinkCommand> {
        let effects = self.guardian.step(self.now, vec![input]).unwrap();
        for command in effects.chain {
            match command {
                ChainCommand::Want { channel, call, .. } => _ = self.wants.insert(channel, *call),
                ChainCommand::Drop { channel } => _ = self.wants.remove(&channel),
                ChainCommand::Read { .. } => self.reads += 1,
                ChainCommand::Recall { .. } => {}
            }
        }
        effects.link
    }

    fn connect(&mut self, node: u8, connection: u64) -> Vec<LinkCommand> {
        let (peer, connection) = (key(node).address(), ConnectionId(connection));
        self.step(Input::Link(LinkEvent::Connected { peer, connection }))
    }

    fn send(&mut self, node: u8, frame: Bytes) -> Vec<LinkCommand> {
        self.step(Input::Link(LinkEvent::Frame { connection: ConnectionId(node.into()), frame }))
    }

    fn ask(&mut self, node: u8, request: Request) -> Answer {
        match &self.send(node, request.encode())[..] {
            [LinkCommand::Send { frame, .. }] => Answer::decode(frame).unwrap(),
            other => panic!("no answer: {other:?}"),
        }
    }

    fn give(&mut self, node: u8, briefs: &[&Brief]) -> Vec<Refusal> {
        let briefs = briefs.iter().copied().cloned().collect();
        let answer = self.ask(node, Request { briefs, ..Request::default() });
        answer.refused.into_iter().map(|(_, refusal)| refusal).collect()
    }

    fn release(&mut self, node: u8, brief: &Brief) -> Option<Refusal> {
        let request = Request { releases: vec![brief.fixed.id()], ..Request::default() };
        self.ask(node, request).refused.pop().map(|(_, refusal)| refusal)
    }

    /// A new block, in which these channels read so.
    fn see(&mut self, readings: &[(&Brief, OnChain)]) {
        let report = |&(brief, latest): &(&Brief, OnChain)| Report {
            channel: brief.fixed.id(),
            latest,
            confirmed: latest,
            is_latest_only: false,
            challenged: false,
            evidence: Vec::new(),
            logged: Default::default(),
        };
        self.block_time += 1;
        self.step(Input::Chain(ChainEvent::Update(ChainUpdate {
            as_of: self.now,
            cursor: 0,
            times: BlockTimes { latest: self.block_time, confirmed: self.block_time },
            reports: readings.iter().map(report).collect(),
            gas: Some(self.gas),
        })));
    }

    #[track_caller]
    fn assert_wants(&self, briefs: &[&Brief]) {
        assert_eq!(self.wants, briefs.iter().map(|it| (it.fixed.id(), it.call())).collect());
    }

    fn rows(&self) -> usize {
        self.store.scan(Table::Brief, 0, usize::MAX).unwrap().len()
    }
}

#[test]
fn only_the_newest_state_is_kept_and_it_outlasts_a_restart() {
    let (mut rig, newest) = (Rig::new(), ledger(9, &[]));
    for turn in [3, 9, 5] {
        assert_eq!(rig.give(PAYEE, &[&ledger(turn, &[])]), []);
    }
    assert_eq!(rig.rows(), 1);
    let mut rig = Rig::on(rig.store, &[PAYEE], Limits::default());
    rig.see(&[(&newest, challenged(5))]);
    rig.assert_wants(&[&newest]);
}

#[test]
fn an_answer_is_wanted_until_it_lands_and_again_after_a_reorganisation() {
    let (mut rig, paid) = (Rig::new(), payment(1, 300));
    rig.give(PAYEE, &[&paid]);
    for (total, wanted) in [(0, &[&paid][..]), (300, &[]), (0, &[&paid])] {
        rig.see(&[(&paid, begun(total))]);
        rig.assert_wants(wanted);
    }
    rig.block_time = DEADLINE;
    rig.see(&[]);
    rig.assert_wants(&[]);
}

#[test]
fn a_voucher_is_kept_while_the_held_ledger_state_funds_its_channel() {
    let (mut rig, paid) = (Rig::new(), payment(1, 300));
    rig.give(PAYEE, &[&ledger(2, &[paid.fixed.id()]), &paid]);
    assert_eq!(rig.release(PAYEE, &paid), Some(Refusal::StillFunded));
    rig.give(PAYEE, &[&ledger(3, &[])]);
    assert_eq!(rig.release(PAYEE, &paid), None);
    assert_eq!((rig.rows(), rig.guardian.census().channels), (1, 1));
}

#[test]
fn one_ward_of_a_channel_cannot_undo_or_hold_up_the_others_defence() {
    let (mut rig, state) = (Rig::new(), ledger(4, &[]));
    rig.give(PAYEE, &[&state]);
    rig.give(PAYER, &[&ledger(2, &[])]);
    rig.release(PAYER, &state);
    rig.see(&[(&state, challenged(2))]);
    rig.assert_wants(&[&state]);

    let (ours, higher) = (payment(1, 300), payment(1, 301));
    rig.give(PAYEE, &[&ours]);
    rig.see(&[(&state, challenged(4)), (&ours, begun(0))]);
    rig.give(PAYER, &[&higher]);
    rig.assert_wants(&[&ours]);
    rig.see(&[(&ours, begun(300))]);
    rig.assert_wants(&[&higher]);
}

#[test]
fn a_call_that_fails_gives_way_to_a_newer_one() {
    let (mut rig, low, high) = (Rig::new(), payment(1, 1), payment(1, 900));
    rig.give(PAYEE, &[&low]);
    rig.see(&[(&low, begun(0))]);
    rig.give(PAYEE, &[&high]);
    let (channel, reason) = (low.fixed.id(), "its gas would cost more than it gains".into());
    let failure = ChainEvent::CallFailed { channel, call: "claim", reverted: false, reason };
    rig.step(Input::Chain(failure));
    rig.assert_wants(&[&high]);
}

#[test]
fn a_full_ward_gets_no_new_channel_and_its_ledger_stays_covered() {
    let (state, first, second) = (ledger(2, &[]), payment(1, 5), payment(2, 5));
    let bytes = wire::size_of(&state) + wire::size_of(&first);
    let mut rig = Rig::with(Limits { bytes, ..Limits::default() });
    assert_eq!(rig.give(PAYEE, &[&state, &first, &second]), [Refusal::Full]);
    assert_eq!(rig.give(PAYEE, &[&ledger(3, &[second.fixed.id()])]), []);
    assert_eq!(rig.give(PAYEE, &[&ledger(4, &[second.fixed.id(); 64])]), [Refusal::Full]);
    assert_eq!(rig.give(PAYER, &[&second]), [], "each ward has space of its own");
}

#[test]
fn gas_is_limited_across_restarts_and_goes_to_the_largest_claim_first() {
    let limits = Limits { daily_gas: 2 * gas::CLAIM, ..Limits::default() };
    let (mut rig, claims) = (Rig::with(limits), [1, 2, 3, 4].map(|it| payment(it, it)));
    let [least, small, large, largest] = claims.each_ref();
    rig.give(PAYEE, &claims.each_ref());
    rig.see(&[(small, begun(0)), (large, begun(0)), (least, begun(0))]);
    rig.assert_wants(&[small, large]);

    let mut rig = Rig::on(rig.store, &[PAYEE], limits);
    rig.see(&[(least, begun(0)), (largest, begun(0))]);
    rig.assert_wants(&[]);
    assert!(!rig.ask(PAYEE, Request::default()).readiness.unwrap().has_gas);
    rig.now += 12 * HOUR;
    rig.see(&[]);
    rig.assert_wants(&[largest]);

    // The clock turns out to have been a year ahead.
    rig.now -= 365 * 24 * HOUR;
    rig.see(&[]);
    rig.assert_wants(&[largest, least]);
}

#[test]
fn a_restart_takes_no_gas_again_for_a_call_that_has_not_landed() {
    let limits = Limits { daily_gas: gas::CLAIM, ..Limits::default() };
    let (mut rig, paid) = (Rig::with(limits), payment(1, 5));
    rig.give(PAYEE, &[&paid]);
    for _ in 0..3 {
        rig.see(&[(&paid, begun(0))]);
        rig.assert_wants(&[&paid]);
        rig = Rig::on(rig.store, &[PAYEE], limits);
    }
}

#[test]
fn a_ward_has_gas_only_if_every_channel_could_be_defended_at_once() {
    let has_gas = |rig: &mut Rig| rig.ask(PAYEE, Request::default()).readiness.unwrap().has_gas;
    let mut rig = Rig::with(Limits { daily_gas: 40 * gas::CLAIM, ..Limits::default() });
    let claims = Vec::from_iter((0..41).map(|nonce| payment(nonce, 5)));
    rig.see(&[]);
    rig.give(PAYEE, &Vec::from_iter(&claims[..40]));
    assert!(has_gas(&mut rig));
    rig.give(PAYEE, &[&claims[40]]);
    assert!(!has_gas(&mut rig), "the allowance is too small");

    let mut rig = Rig::new();
    rig.gas = Gas { per_million: 1000.into(), balance: 100.into() };
    rig.see(&[]);
    rig.give(PAYEE, &[&claims[0]]);
    assert!(has_gas(&mut rig));
    rig.give(PAYER, &[&claims[1]]);
    assert!(!has_gas(&mut rig), "another ward may need the same coins");
}

#[test]
fn a_claim_for_less_than_its_gas_is_skipped_and_an_old_ledger_state_never() {
    let (mut rig, state, dust, paid) = (Rig::new(), ledger(3, &[]), payment(1, 84), payment(2, 85));
    rig.gas.per_million = 1000.into();
    rig.give(PAYEE, &[&state, &dust, &paid]);
    rig.see(&[(&state, challenged(2)), (&dust, begun(0)), (&paid, begun(0))]);
    rig.assert_wants(&[&state, &paid]);
}

#[test]
fn a_ward_is_told_when_the_guardian_is_blind_or_out_of_gas() {
    let mut rig = Rig::new();
    let said = |rig: &mut Rig| {
        let readiness = rig.ask(PAYEE, Request::default()).readiness.unwrap();
        (readiness.is_watching, readiness.has_gas)
    };
    assert_eq!(said(&mut rig), (false, false));
    rig.gas = Gas { per_million: 1000.into(), balance: 100.into() };
    rig.see(&[]);
    assert_eq!(said(&mut rig), (true, true));
    rig.give(PAYEE, &[&payment(1, 5), &payment(2, 5)]);
    assert_eq!(said(&mut rig), (true, false));
    rig.now += HOUR;
    assert_eq!(said(&mut rig), (false, false));
}

#[test]
fn a_node_that_is_not_named_stores_nothing_and_loses_nothing() {
    let (mut rig, state) = (Rig::new(), ledger(3, &[]));
    rig.give(PAYEE, &[&state]);
    let mut rig = Rig::on(rig.store, &[PAYER], Limits::default());
    let (briefs, releases) = (vec![payment(1, 5)], vec![state.fixed.id()]);
    let request = Request { briefs, releases, list_from: Some(ChannelId::ZERO) };
    assert_eq!(rig.ask(PAYEE, request), Answer::default());
    assert_eq!((rig.rows(), rig.guardian.census().channels), (1, 0));
    assert_eq!(Rig::on(rig.store, &[PAYEE], Limits::default()).guardian.census().channels, 1);
}

#[test]
fn strangers_push_out_only_each_other() {
    let mut rig = Rig::new();
    let commands: Vec<_> = (100..200).flat_map(|connection| rig.connect(9, connection)).collect();
    let closed = (100..200 - STRANGERS as u64).map(ConnectionId);
    assert_eq!(
        commands,
        Vec::from_iter(closed.map(|connection| LinkCommand::Close { connection }))
    );
    assert_eq!(rig.guardian.census().connected_nodes, 2);
}

#[test]
fn a_forged_brief_is_refused_and_a_malformed_frame_ends_the_connection() {
    let (mut rig, mut forged) = (Rig::new(), ledger(3, &[]));
    forged.signed.state.turn = 99;
    assert_eq!(rig.give(PAYER, &[&payment(1, 0)]), [Refusal::Invalid]);
    assert_eq!((rig.give(PAYEE, &[&forged]), rig.rows()), (vec![Refusal::Invalid], 0));
    let too_many = Request { releases: vec![ChannelId::ZERO; MAX_ITEMS + 1], ..Request::default() };
    for (node, frame) in [(PAYEE, too_many.encode()), (PAYER, Bytes::from_static(b"G\xc1"))] {
        let connection = ConnectionId(node.into());
        assert_eq!(rig.send(node, frame), [LinkCommand::Close { connection }]);
    }
}

#[test]
fn an_idle_poll_reads_one_batch_however_many_channels_there_are_and_all_in_turn() {
    let mut rig = Rig::new();
    let briefs: Vec<_> = (1..=3 * PATROL as u64).map(|nonce| payment(nonce, 5)).collect();
    for some in briefs.chunks(MAX_ITEMS) {
        rig.give(PAYEE, &Vec::from_iter(some));
    }
    rig.see(&Vec::from_iter(briefs.iter().map(|it| (it, OnChain::default()))));
    let mut read = BTreeSet::new();
    for _ in 0..3 {
        let live = rig.guardian.live_channels();
        assert!(live.len() <= PATROL && live.iter().all(|it| !it.is_in_flight));
        read.extend(live.iter().map(|it| it.channel));
        rig.see(&[]);
    }
    assert_eq!(read.len(), briefs.len());
}

#[test]
fn a_nodes_store_and_a_guardians_are_not_taken_for_each_other() {
    let open_node = |store: &MemoryStore| {
        crate::Core::open(Config::new(NETWORK), key(PAYER), Box::new(store.clone()), [0; 32], NOW)
    };
    assert!(matches!(open_node(&Rig::new().store), Err(StoreError::Refused(_))));
    let store = MemoryStore::default();
    open_node(&store).unwrap().step(NOW, Vec::new()).unwrap();
    let guardian = Guardian::open(&Config::new(NETWORK), &[], Limits::default(), Box::new(store));
    assert!(matches!(guardian, Err(StoreError::Refused(_))));
}

#[test]
fn the_chain_client_is_asked_for_only_so_many_first_readings_at_a_time() {
    let mut rig = Rig::new();
    let briefs: Vec<_> = (0..=FIRST_READINGS as u64).map(|nonce| payment(nonce, 5)).collect();
    briefs.chunks(MAX_ITEMS).for_each(|some| _ = rig.give(PAYEE, &Vec::from_iter(some)));
    assert_eq!(rig.reads, FIRST_READINGS);
    rig.see(&[(&briefs[0], OnChain::default())]);
    assert_eq!(rig.reads, FIRST_READINGS + 1);
}

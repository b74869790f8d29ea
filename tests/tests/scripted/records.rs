//! A damaged store is refused or read, and never panics the node.

use nitro_engine::{
    Config, Core, Input,
    chain::{ChainEvent, ChainUpdate},
};
use nitro_protocols::{Signer, adjudicator::BlockTimes};
use nitro_store::{Batch, MemoryStore, Row, Store, StoreError, Table};
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{RngAlgorithm, TestRng, TestRunner},
};

use crate::line::*;

const TABLES: [Table; 14] = {
    use Table::*;
    [
        Chain,
        Index,
        Channel,
        Idempotency,
        Contact,
        Mailbox,
        Delivery,
        Outbox,
        Event,
        Refusal,
        Charge,
        Reference,
        Request,
        AutomaticKey,
    ]
};

/// A sound store that gives other bytes for one record, and forgets what is written.
struct Damaged {
    sound: MemoryStore,
    record: (Table, u64),
    bytes: Vec<u8>,
}

impl Damaged {
    fn read(&self, table: Table, (key, bytes): Row) -> Row {
        (key, if (table, key) == self.record { self.bytes.clone() } else { bytes })
    }
}

impl Store for Damaged {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.sound.get(table, key)?.map(|bytes| self.read(table, (key, bytes)).1))
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        Ok(self
            .sound
            .scan(table, first, limit)?
            .into_iter()
            .map(|row| self.read(table, row))
            .collect())
    }

    fn commit(&mut self, _: Batch) -> Result<(), StoreError> {
        Ok(())
    }
}

/// A hub with a record in every table, and channels that are closed, open, disputed and opening.
struct Specimen {
    config: Config,
    signer: Signer,
    store: MemoryStore,
    channels: Vec<ChannelId>,
    now: u64,
}

impl Specimen {
    fn new() -> Self {
        let mut line = Line::with(1, |world| world.put_behind(B, I));
        let [closed, open, disputed] = [10; 3].map(|amount| line.open(amount));
        line.close_and_rest(A, closed);
        let create = CreatePaymentChannel::new(line.address(I), 10.into()).intermediaries([]);
        let sale =
            line.call::<Started>(A, Request::CreatePaymentChannel(create)).unwrap().channel_id;
        line.settle();
        line.pay(A, sale, 1).unwrap();
        line.call::<Paid>(A, Request::Pay(Pay::new(sale).amount(1).reference("order"))).unwrap();
        line.settle();
        let signed = line.sign(sale, 2);
        let named = Charge::new(sale, "r".into(), 1.into()).voucher(signed.voucher);
        let numbered = Charge::new(sale, signed.request_id, 1.into()).idempotency_key("auto:a:0");
        for charge in [named, numbered] {
            line.call::<Credit>(I, Request::charge(charge)).unwrap();
        }
        line.submit(
            I,
            Request::ClosePaymentChannel(
                CloseChannel::new(disputed).force(true).idempotency_key("k"),
            ),
        );
        line.run_for(5 * SECOND);
        line.propose_ledger(A, I, 1, 5000);
        line.settle();
        line.crash(B);
        line.pay(A, open, 1).unwrap();
        line.propose(10);
        let (hub, channels) = (&line.nodes[I], line.judge.book.channels.keys().copied().collect());
        let (config, signer) = (hub.config.clone(), hub.signer.clone());
        Self { config, signer, store: hub.store(), channels, now: line.now() }
    }

    fn rows(&self, table: Table) -> Vec<Row> {
        let rows = self.store.scan(table, 0, usize::MAX).unwrap();
        assert!(!rows.is_empty(), "the specimen has nothing in {table:?}");
        rows
    }

    /// Starts on the store, reads everything in it, and lets every timeout fire.
    fn exercise(&self, record: (Table, u64), bytes: Vec<u8>) -> Result<(), StoreError> {
        let store = Box::new(Damaged { sound: self.store.clone(), record, bytes });
        let mut core =
            Core::open(self.config.clone(), self.signer.clone(), store, [0; 32], self.now)?;
        core.chain_progress()?;
        core.interest(&self.channels)?;
        core.backlog(&Subscribe::new().after(0u64))?.ok();
        let mut requests =
            vec![Request::ListLedgers(List::new()), Request::ListPaymentChannels(List::new())];
        requests.extend([Request::ListObjectives(List::new()), Request::ListPeers]);
        let repeat = Pay::new(self.channels[0]).amount(1).idempotency_key("auto:a:0");
        requests.push(Request::Pay(repeat));
        for &id in &self.channels {
            let close = CloseChannel::new(id).force(true);
            requests.extend([
                Request::ClosePaymentChannel(close.clone().idempotency_key("k")),
                Request::CloseLedger(close),
            ]);
        }
        let calls = requests
            .into_iter()
            .zip(0..)
            .map(|(call, n)| Input::Call(nitro_engine::CallId(n), call));
        core.step(self.now, calls.collect())?;
        let later = self.now + 2 * CHALLENGE;
        let times = BlockTimes { latest: later / SECOND, confirmed: later / SECOND };
        let update =
            ChainUpdate { as_of: later, cursor: 1000, times, reports: Vec::new(), gas: None };
        core.step(later, vec![Input::Chain(ChainEvent::Update(update))]).map(drop)
    }

    /// Spoils `cases` records, as many from each table, in a seeded order.
    fn check<S: Strategy>(
        &self,
        cases: u32,
        how: S,
        check: impl Fn(Table, Row, S::Value) -> Result<(), TestCaseError>,
    ) {
        let config = ProptestConfig { cases, failure_persistence: None, ..Default::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        // Channels are by far the most intricate records.
        let table = prop_oneof![Just(Table::Channel), proptest::sample::select(&TABLES[..])];
        let case = |(table, row, how): (Table, Index, _)| {
            check(table, row.get(&self.rows(table)).clone(), how)
        };
        runner.run(&(table, any::<Index>(), how), case).unwrap();
    }
}

#[test]
fn a_truncated_record_is_reported_as_damage() {
    let specimen = Specimen::new();
    let (key, bytes) = specimen.rows(Table::Channel).remove(0);
    assert_eq!(specimen.exercise((Table::Channel, key), bytes), Ok(()));
    specimen.check(300, any::<Index>(), |table, (key, mut bytes), length| {
        bytes.truncate(length.index(bytes.len()));
        let result = specimen.exercise((table, key), bytes);
        prop_assert!(matches!(result, Err(StoreError::Damaged(_))), "{table:?} {key}: {result:?}");
        Ok(())
    });
}

#[test]
fn arbitrary_bytes_in_a_record_never_panic() {
    let specimen = Specimen::new();
    // A header that claims 4 GB of bytes, items or fields must not be believed.
    let huge = proptest::sample::select(&[0xc6, 0xdb, 0xdd, 0xdf][..])
        .prop_map(|tag| vec![tag, 255, 255, 255, 255]);
    let noise = prop_oneof![proptest::collection::vec(any::<u8>(), 0..64), huge];
    specimen.check(
        300,
        (any::<Index>(), any::<bool>(), noise),
        |table, (key, mut bytes), (at, is_whole, noise)| {
            bytes.truncate(if is_whole { 0 } else { at.index(bytes.len()) });
            bytes.extend(noise);
            specimen.exercise((table, key), bytes).ok();
            Ok(())
        },
    );
}

#[test]
fn a_changed_byte_in_a_record_never_panics() {
    let specimen = Specimen::new();
    let byte = prop_oneof![0..4u8, Just(0x90), Just(0xc0), any::<u8>()];
    specimen.check(600, (any::<Index>(), byte), |table, (key, mut bytes), (at, byte)| {
        *at.get_mut(&mut bytes) = byte;
        specimen.exercise((table, key), bytes).ok();
        Ok(())
    });
}

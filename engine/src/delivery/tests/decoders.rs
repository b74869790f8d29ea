//! Arbitrary, damaged and truncated bytes: no panic, and memory in proportion to their length.

use std::sync::LazyLock;

use bytes::Bytes;
use nitro_store::{Batch, Row, Store, StoreError, codec};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::net::*;
use crate::delivery::records::{ContactRow, MailRow, OutboxRow};

const TABLES: [Table; 4] = [Table::Delivery, Table::Outbox, Table::Contact, Table::Mailbox];

/// A network with something in every table, whose nodes have sent every kind of item.
fn busy() -> Net {
    let mut net = Net::mediated();
    for to in [HUB, C] {
        net.send(A, to, [note(0), voucher(1, 1)]);
    }
    net.kill(B);
    net.send(HUB, B, [voucher(1, 1)]);
    net.send(A, B, [note(1)]);
    net.settle();
    net
}

static FRAMES: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| busy().nodes.into_iter().flat_map(|node| node.sent).map(Vec::from).collect());

static ROWS: LazyLock<Vec<(Table, u64, Vec<u8>)>> = LazyLock::new(|| {
    let store = busy().nodes.remove(HUB).store;
    let rows = |table| store.scan(table, 0, 99).unwrap().into_iter().map(move |row| (table, row));
    TABLES.into_iter().flat_map(rows).map(|(table, (key, bytes))| (table, key, bytes)).collect()
});

/// Every genuine encoding: frames, what is inside them, and rows.
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut samples = FRAMES.clone();
    for frame in FRAMES.iter().map(|bytes| Frame::decode(bytes).unwrap()) {
        samples.extend(frame.letters.into_iter().map(|letter| letter.body.into()));
        samples.extend(frame.greeting.map(|greeting| greeting.contact.record.into()));
    }
    samples.extend(ROWS.iter().map(|(_, _, bytes)| bytes.clone()));
    samples.push(Hello { network: NETWORK }.encode().into());
    samples
});

/// Overwrites some bytes, often with a header that claims billions of elements.
fn damage() -> impl Strategy<Value = Vec<(Index, Vec<u8>)>> {
    let huge = prop::sample::select(vec![0xc6, 0xc9, 0xdb, 0xdd, 0xdf]);
    let patch =
        prop_oneof![vec(any::<u8>(), 1..3), huge.prop_map(|kind| vec![kind, 255, 255, 255])];
    vec((any::<Index>(), patch), 1..4)
}

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, Vec<u8>)]) -> Vec<u8> {
    for (at, patch) in damage {
        let at = at.index(bytes.len());
        bytes[at..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = *new);
    }
    bytes
}

/// Feeds every decoder. Returns how many took the bytes.
fn decode_all(bytes: &[u8]) -> usize {
    let shared = Bytes::copy_from_slice(bytes);
    let (mut taken, recipient) = (0, signer(B));
    let label =
        Label { from: Address::ZERO, to: recipient.address(), slot: Default::default(), number: 0 };
    let allocated = allocation_counter::measure(|| {
        let results = [
            Frame::decode(bytes).is_ok(),
            Hello::decode(bytes).is_ok(),
            Letter { number: 0, body: shared.clone() }.message().is_ok(),
            SignedContact { record: shared.clone(), signature: Default::default() }.read().is_ok(),
            Envelope { label, sealed: shared.clone() }.open(&recipient, &NETWORK).is_ok(),
            codec::decode::<OutboxRow>(bytes).is_ok(),
            codec::decode::<ContactRow>(bytes).is_ok(),
            codec::decode::<MailRow>(bytes).is_ok(),
        ];
        taken = results.into_iter().filter(|is_ok| *is_ok).count();
    });
    // serde reserves up to 1 MiB for each nested list on the word of its header.
    let limit = 3 * 1024 * 1024 + 32 * bytes.len() as u64;
    assert!(allocated.bytes_max <= limit, "{} bytes for {}", allocated.bytes_max, bytes.len());
    taken
}

#[test]
fn no_truncation_is_taken() {
    for sample in SAMPLES.iter() {
        assert!((0..sample.len()).step_by(3).all(|end| decode_all(&sample[..end]) == 0));
    }
    assert!(FRAMES.iter().all(|frame| decode_all(frame) == 1));
}

#[test]
fn the_densest_and_the_deepest_frames_are_refused() {
    let count = (MAX_FRAME_BYTES - 20) / 3;
    let mut dense = [b"\x01\x81\xa7letters\xdd", &(count as u32).to_be_bytes()[..]].concat();
    dense.extend(b"\x92\x00\xa0".repeat(count));
    assert!(Frame::decode(&dense).unwrap_err().to_string().ends_with("and the limit is 4096"));
    let deep = [&b"\x01\x81\xa1x"[..], &[0x91; 200_000], &[0]].concat();
    assert_eq!(decode_all(&dense) + decode_all(&deep), 0);
}

#[test]
fn a_field_of_a_later_release_is_skipped() {
    let frame = Frame::decode(b"\x01\x82\xa5later\x92\x01\x02\xa4ping\x07").unwrap();
    assert_eq!(frame, Frame { ping: Some(7), ..Frame::default() });
}

/// A store of rows as they stand, whatever they mean.
struct Rows(Vec<(Table, u64, Vec<u8>)>);

impl Store for Rows {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.iter().find(|row| (row.0, row.1) == (table, key)).map(|row| row.2.clone()))
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        let rows = self.0.iter().filter(|row| row.0 == table && row.1 >= first).take(limit);
        Ok(rows.map(|(_, key, bytes)| (*key, bytes.clone())).collect())
    }

    fn commit(&mut self, _: Batch) -> Result<(), StoreError> {
        Err(StoreError::Io("it is read-only".into()))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arbitrary_bytes(bytes in vec(any::<u8>(), 0..600)) {
        decode_all(&bytes);
        decode_all(&[&[VERSION], &bytes[..]].concat());
    }

    #[test]
    fn damaged_encodings(damage in damage()) {
        SAMPLES.iter().for_each(|sample| _ = decode_all(&damaged(sample.clone(), &damage)));
    }

    #[test]
    fn a_node_fed_damaged_frames_keeps_serving(damage in damage()) {
        let mut net = Net::mediated();
        for (from, to) in [(C, HUB), (HUB, C)] {
            let connection = net.between(from, to)[0];
            let frames = FRAMES.iter().map(|frame| damaged(frame.clone(), &damage).into());
            net.step(to, frames.map(|frame| LinkEvent::Frame { connection, frame }).collect());
        }
        net.send(A, B, [note(7)]);
        net.wait(MINUTE);
        prop_assert!(net.nodes[A].answers.contains(&(note(7), Verdict::Taken)));
    }

    #[test]
    fn a_damaged_row_is_read_or_named(row: Index, damage in damage()) {
        let mut rows = ROWS.clone();
        let (table, _, bytes) = row.get_mut(&mut rows);
        *bytes = damaged(bytes.clone(), &damage);
        let (named, store) = (format!("{table:?}"), Rows(rows));
        match Delivery::restore(&Config::new(NETWORK), signer(HUB), &store, [0; 32], 1) {
            Ok(mut delivery) => {
                let (peer, connection) = (signer(B).address(), ConnectionId(1));
                delivery.handle(1, LinkEvent::Connected { peer, connection });
                prop_assert!(!delivery.flush(1, &store, &mut Batch::default()).unwrap().is_empty());
            }
            Err(error) => prop_assert!(error.to_string().contains(&named), "{error}"),
        }
    }
}

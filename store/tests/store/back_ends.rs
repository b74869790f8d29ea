//! What every back end must do.

use std::collections::BTreeMap;

use nitro_store::{Batch, MemoryStore, SledStore, Store, StoreError, Table};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::TestRunner};

use crate::{IDENTITY, files, home, puts, seeded, server::Postgres};

/// Opens the same records again, once the store before is dropped.
type Open<'a> = &'a dyn Fn() -> Box<dyn Store>;

macro_rules! on_every_back_end {
    ($($test:ident,)*) => {
        mod memory {
            use super::*;
            $(#[test]
            fn $test() {
                let store = MemoryStore::default();
                super::$test(&|| Box::new(store.clone()));
            })*
        }

        mod sled {
            use super::*;
            $(#[test]
            fn $test() {
                let dir = tempfile::tempdir().unwrap();
                super::$test(&|| Box::new(SledStore::open(&dir, IDENTITY).unwrap()));
            })*
        }

        mod postgres {
            use super::*;
            $(#[test]
            fn $test() {
                let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
                let home = home(&dir, Some(&server.url()));
                super::$test(&|| home.open(IDENTITY).unwrap().0);
            })*
        }
    };
}

on_every_back_end! {
    a_scan_is_ordered_and_stays_in_its_table,
    a_batch_that_cannot_be_encoded_changes_nothing,
    a_record_of_another_shape_is_reported_as_damage,
    a_pruned_table_keeps_exactly_its_newest_records,
    random_batches_agree_with_a_map,
}

fn keys(store: &dyn Store, table: Table, first: u64, limit: usize) -> Vec<u64> {
    store.scan(table, first, limit).unwrap().into_iter().map(|(key, _)| key).collect()
}

fn all(store: &dyn Store, table: Table) -> Vec<(u64, String)> {
    let mut records = Vec::new();
    store.for_each(table, |key, value| records.push((key, value))).unwrap();
    records
}

fn a_scan_is_ordered_and_stays_in_its_table(open: Open) {
    let mut store = open();
    for table in [Table::Index, Table::Channel, Table::Idempotency] {
        store.commit(puts(table, [u64::MAX, 256, 0, 1], "x")).unwrap();
    }
    assert_eq!(keys(&*store, Table::Channel, 0, 9), [0, 1, 256, u64::MAX]);
    assert_eq!(keys(&*store, Table::Channel, 1, 2), [1, 256]);
    assert_eq!(keys(&*store, Table::Channel, u64::MAX, 9), [u64::MAX]);
    assert!(keys(&*store, Table::Channel, 0, 0).is_empty());
    assert!(keys(&*store, Table::Chain, 0, 9).is_empty());
    assert_eq!(store.get(Table::Channel, 2), Ok(None));
}

fn a_batch_that_cannot_be_encoded_changes_nothing(open: Open) {
    struct Unwritable;
    impl serde::Serialize for Unwritable {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("unwritable"))
        }
    }

    let mut batch = puts(Table::Channel, [1], "x");
    batch.put(Table::Channel, 2, &Unwritable);
    assert!(open().commit(batch).unwrap_err().to_string().contains("Channel 2: unwritable"));
    assert_eq!(all(&*open(), Table::Channel), []);
}

fn a_record_of_another_shape_is_reported_as_damage(open: Open) {
    let mut store = open();
    store.commit(puts(Table::Channel, [7], "text")).unwrap();
    let error = store.load::<u64>(Table::Channel, 7).unwrap_err();
    assert!(matches!(&error, StoreError::Damaged(at) if at.starts_with("Channel 7")), "{error}");
}

fn a_pruned_table_keeps_exactly_its_newest_records(open: Open) {
    let mut store = open();
    for first in (0..10_000).step_by(250) {
        let mut batch = puts(Table::Event, first..first + 250, "event");
        (first..first + 250).flat_map(|key| key.checked_sub(2500)).for_each(|old| {
            batch.delete(Table::Event, old);
        });
        store.commit(batch).unwrap();
    }
    drop(store);
    let kept = all(&*open(), Table::Event).into_iter().map(|(key, _)| key);
    assert!(kept.eq(7500..10_000));
}

fn random_batches_agree_with_a_map(open: Open) {
    const TABLES: [Table; 3] = [Table::Chain, Table::Channel, Table::Event];
    // A write puts or deletes a run of keys, so that pages split and merge.
    let write = (select(&TABLES), 0..400u64, 1..150u64, option::of(any::<u8>()));
    let lives = vec(vec(vec(write, 0..6), 40), 3);
    let run = TestRunner::new(seeded(1)).run(&lives.no_shrink(), |lives| {
        let mut model = BTreeMap::new();
        let check = |store: &dyn Store, model: &BTreeMap<_, _>| {
            let stored = TABLES.into_iter().flat_map(|table| {
                all(store, table).into_iter().map(move |(key, value)| ((table, key), value))
            });
            assert!(stored.eq(model.clone()));
        };
        for batches in lives {
            let mut store = open();
            for writes in batches {
                check(&*store, &model);
                let mut batch = Batch::default();
                for (table, first, count, length) in writes {
                    for key in first..first + count {
                        if let Some(value) = length.map(|n| key.to_string().repeat(n.into())) {
                            batch.put(table, key, &value);
                            model.insert((table, key), value);
                        } else {
                            batch.delete(table, key);
                            model.remove(&(table, key));
                        }
                    }
                }
                store.commit(batch).unwrap();
            }
        }
        check(&*open(), &model);
        Ok(())
    });
    assert!(run.is_ok());
}

#[test]
fn sled_reuses_the_space_of_deleted_records_and_writes_nothing_in_a_scan() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = SledStore::open(&dir, IDENTITY).unwrap();
    let mut sizes = Vec::new();
    for first in (0..60_000).step_by(100) {
        let mut batch = Batch::default();
        for key in first..first + 100u64 {
            batch.put(Table::Event, key, &nitro_protocols::keccak(&key.to_le_bytes()));
            key.checked_sub(3000).inspect(|old| batch.delete(Table::Event, *old));
        }
        store.commit(batch).unwrap();
        if first % 10_000 == 9900 {
            // Opening moves the journal's commits into sled.
            drop(store);
            store = SledStore::open(&dir, IDENTITY).unwrap();
            let slabs = files(&dir.path().join("sled/slabs"));
            assert_eq!(keys(&store, Table::Event, 0, usize::MAX).len(), 3000);
            assert!(files(&dir.path().join("sled/slabs")) == slabs);
            sizes.push(slabs.values().map(Vec::len).sum::<usize>());
        }
    }
    assert!(sizes.iter().all(|size| *size < 2 * sizes[0]), "{sizes:?}");
}

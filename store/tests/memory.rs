//! It measures its whole process, so it is a program of its own.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use nitro_protocols::{Address, Network, keccak};
use nitro_store::{Batch, Identity, SledStore, Store, Table};

fn peak_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() / 1024
}

#[test]
fn memory_does_not_grow_with_what_has_been_written() {
    let (dir, none) = (tempfile::tempdir().unwrap(), Address::ZERO);
    let network = Network {
        chain_id: 1,
        adjudicator: none,
        consensus_app: none,
        payment_app: none,
        takes_claims: false,
    };
    let open = || SledStore::open(&dir, Identity { address: none, network }).unwrap();
    let mut store = open();
    // Hashes, so that compression cannot hide them.
    let word = |n: u64| keccak(&n.to_le_bytes()).to_string();
    let record = |key: u64| (key << 4..(key + 1) << 4).map(word).collect::<String>();
    let mut write_mib = |mib: u64| {
        let mut batch = Batch::default();
        (mib << 10..(mib + 1) << 10).for_each(|key| batch.put(Table::Channel, key, &record(key)));
        store.commit(batch).unwrap();
    };
    (0..32).for_each(&mut write_mib);
    let before = peak_mib();
    (32..96).for_each(&mut write_mib);
    assert!(peak_mib() < before + 12, "from {before} to {} MiB", peak_mib());

    drop(store);
    let (store, mut count): (Box<dyn Store>, _) = (Box::new(open()), 0);
    let check = |key, found: String| count += u64::from(found == record(key));
    store.for_each(Table::Channel, check).unwrap();
    assert_eq!(count, 96 << 10);
}

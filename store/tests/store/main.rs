#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod back_ends;
mod backups;
mod codec;
mod damage;
#[cfg(target_os = "linux")]
mod faults;
mod fencing;
mod migration;
mod opening;
mod postgres;
mod server;
mod standby;
mod upgrade;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use nitro_protocols::{Address, Network};
use nitro_store::{Batch, Home, Identity, Store, StoreError, Table};
use proptest::test_runner::{Config, RngSeed};

const IDENTITY: Identity = Identity {
    address: Address([1; 20]),
    network: Network {
        chain_id: 1337,
        adjudicator: Address([2; 20]),
        consensus_app: Address([3; 20]),
        payment_app: Address([4; 20]),
        takes_claims: true,
    },
};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn puts(table: Table, keys: impl IntoIterator<Item = u64>, value: &str) -> Batch {
    let mut batch = Batch::default();
    keys.into_iter().for_each(|key| batch.put(table, key, value));
    batch
}

fn home(dir: impl AsRef<Path>, url: Option<&str>) -> Home {
    Home { dir: dir.as_ref().into(), database: url.map(|url| url.parse().unwrap()) }
}

/// Why the store does not open.
#[track_caller]
fn refusal(home: &Home) -> StoreError {
    home.open(IDENTITY).err().expect("a refusal")
}

type Records = BTreeMap<(Table, u64), Vec<u8>>;

fn records(store: &dyn Store) -> Records {
    let rows = |&table| {
        let rows = store.scan(table, 0, usize::MAX).unwrap();
        rows.into_iter().map(move |(key, value)| ((table, key), value))
    };
    Table::ALL.iter().flat_map(rows).collect()
}

/// Every file under `dir` with its bytes, by its path from there.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut unread) = (BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(path.strip_prefix(dir).unwrap().to_owned(), fs::read(path).unwrap());
        }
    }
    files
}

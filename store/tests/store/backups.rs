//! Snapshots, the backup file, and restores.

use std::{
    collections::BTreeMap,
    io::{self, Cursor, Read},
};

use nitro_protocols::keccak;
use nitro_store::{
    Batch, MemoryStore, Store, StoreError, Table,
    backup::{Backup, Files, Snapshot, Snapshots, Source, observe},
    codec,
};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{IDENTITY, Records, home, puts, records, refusal, server::Postgres};

const PASSPHRASE: &str = "correct horse";

/// With several pages in every table.
fn filled() -> (Box<dyn Store>, Snapshots) {
    let (mut store, snapshots) = observe(Box::new(MemoryStore::default()), IDENTITY);
    let mut batch = Batch::default();
    for (table, key) in Table::ALL.iter().flat_map(|table| (1..600).map(move |key| (*table, key))) {
        batch.put(table, key, &keccak(format!("{table:?}{key}").as_bytes()));
    }
    batch.put(Table::Event, u64::MAX, "the last key");
    store.commit(batch).unwrap();
    (store, snapshots)
}

fn seal(snapshot: impl Read) -> Result<Vec<u8>, StoreError> {
    let files = Files::from([("node.key".into(), "a secret".to_owned().into())]);
    let mut file = Vec::new();
    Source::open(snapshot)?.seal(&files, PASSPHRASE, &mut file).map(|()| file)
}

fn open<'a>(file: &'a [u8], passphrase: &str) -> Result<Backup<Cursor<&'a [u8]>>, StoreError> {
    Backup::open(Cursor::new(file), || Ok(passphrase.to_owned().into()))
}

/// Commits before each read, all over the store.
struct Busy {
    store: Box<dyn Store>,
    snapshot: Snapshot,
    random: StdRng,
    /// A hash of the records after each commit.
    states: Vec<u32>,
}

fn fingerprint(records: &Records) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for ((table, key), value) in records {
        [&[*table as u8][..], &key.to_le_bytes(), value]
            .iter()
            .for_each(|part| hasher.update(part));
    }
    hasher.finalize()
}

impl Read for Busy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.len() == 8 {
            let mut batch = Batch::default();
            for &table in Table::ALL {
                batch.put(table, self.random.random_range(1..700), &self.states.len());
                batch.delete(table, self.random.random_range(1..700));
            }
            self.store.commit(batch).unwrap();
            self.states.push(fingerprint(&records(&*self.store)));
        }
        self.snapshot.read(buffer)
    }
}

#[test]
fn a_backup_of_a_busy_store_restores_on_both_back_ends_to_one_of_its_states() {
    let (store, snapshots) = filled();
    let (snapshot, random) = (snapshots.begin().unwrap(), StdRng::seed_from_u64(1));
    let mut busy = Busy { store, snapshot, random, states: Vec::new() };
    let file = seal(&mut busy).unwrap();
    assert!(busy.states.len() > Table::ALL.len() * 2);
    let mut backup = open(&file, PASSPHRASE).unwrap();
    assert_eq!((backup.identity, backup.files["node.key"].as_str()), (IDENTITY, "a secret"));

    let server = Postgres::start();
    for url in [None, Some(server.url())] {
        let dir = tempfile::tempdir().unwrap();
        let home = home(&dir, url.as_deref());
        let cut_short = StoreError::Io("cut short".into());
        let first = backup.restore(&home, |_| Ok(()), |_, _| Err(cut_short.clone()));
        assert_eq!(first, Err(cut_short));
        assert!(refusal(&home).to_string().contains("run `nitro restore` again"));

        backup.restore(&home, |_| Ok(()), |_, _| Ok(())).unwrap();
        let again = backup.restore(&home, |_| panic!("nothing is to be written"), |_, _| Ok(()));
        let again = again.unwrap_err();
        assert!(again.to_string().contains("never replaces"), "{again}");
        let mut restored = records(&*home.open(IDENTITY).unwrap().0);
        let mark = codec::decode(&restored.remove(&(Table::Recovery, 0)).unwrap()).unwrap();
        assert_eq!(BTreeMap::from([("takenAt".to_owned(), backup.taken_at)]), mark);
        assert!(busy.states.contains(&fingerprint(&restored)));
    }
}

#[test]
fn each_fault_of_a_file_is_named() {
    let (_store, snapshots) = filled();
    let file = seal(snapshots.begin().unwrap()).unwrap();
    let fails = |file: &[u8], passphrase, cause: &str| {
        let error = open(file, passphrase).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error} is not {cause}");
    };
    let (header, chunk) = (69, 8 + 65_536 + 16);
    assert!(file.len() > header + 3 * chunk);

    fails(&file, "another horse", "the passphrase is wrong");
    fails(b"[settings]", PASSPHRASE, "not a nitro backup");
    for length in [0, 5, 40, header + chunk, file.len() - 1] {
        fails(&file[..length], PASSPHRASE, "cut short");
    }
    for at in (8..header).chain([header + 1, header + chunk + 99, file.len() - 1]) {
        let mut flipped = file.clone();
        flipped[at] ^= 1;
        fails(&flipped, PASSPHRASE, "damaged");
    }
    let mut swapped = file.clone();
    swapped[header..header + 2 * chunk].rotate_left(chunk);
    fails(&swapped, PASSPHRASE, "damaged");
    fails(&[&file[..], b"\n"].concat(), PASSPHRASE, "follows its end");

    let mut newer = file.clone();
    newer[8] = 2;
    let checksum = crc32fast::hash(&newer[..header - 4]);
    newer[header - 4..header].copy_from_slice(&checksum.to_le_bytes());
    fails(&newer, PASSPHRASE, "upgrade nitro");
}

#[test]
fn a_snapshot_that_does_not_reach_its_end_makes_no_backup() {
    let (store, snapshots) = filled();
    let cut = seal(snapshots.begin().unwrap().take(100_000)).unwrap_err();
    assert!(cut.to_string().contains("cut short"), "{cut}");

    let snapshot = snapshots.begin().unwrap();
    drop(store);
    assert!(seal(snapshot).unwrap_err().to_string().contains("the node is stopping"));
}

#[test]
fn readers_that_stall_or_crowd_are_refused_and_commits_go_on() {
    let (mut store, snapshots) = filled();
    let mut stalled: Vec<_> = (0..4).map(|_| snapshots.begin().unwrap()).collect();
    assert!(snapshots.begin().is_err());
    stalled.truncate(1);
    stalled[0].read_exact(&mut [0; 100_000]).unwrap();
    for key in 0..33 {
        store.commit(puts(Table::Chain, [key], &" ".repeat(1 << 20))).unwrap();
    }
    let error = io::copy(&mut stalled[0], &mut io::sink()).unwrap_err();
    assert!(error.to_string().contains("too slowly"), "{error}");
    assert!(snapshots.begin().is_ok());
}

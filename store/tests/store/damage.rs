//! A damaged store is reported. It never passes for an empty or an older one.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use nitro_store::{Row, SledStore, Store, StoreError, Table};
use tempfile::TempDir;

use crate::{IDENTITY, files, puts};

/// Files whose records are in sled's snapshot, in its log and in the journal, and those records.
fn used_store() -> (BTreeMap<PathBuf, Vec<u8>>, Vec<Row>) {
    let dir = tempfile::tempdir().unwrap();
    SledStore::open(&dir, IDENTITY).unwrap().commit(puts(Table::Channel, 0..900, "old")).unwrap();
    SledStore::open(&dir, IDENTITY).unwrap().commit(puts(Table::Channel, [7], "later")).unwrap();
    let mut store = SledStore::open(&dir, IDENTITY).unwrap();
    for key in 0..4 {
        store.commit(puts(Table::Channel, [key * 50], "new")).unwrap();
    }
    (files(dir.path()), store.scan(Table::Channel, 0, usize::MAX).unwrap())
}

fn restore(files: &BTreeMap<PathBuf, Vec<u8>>) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    dir
}

fn read(dir: &Path) -> Result<Vec<Row>, StoreError> {
    SledStore::open(dir, IDENTITY)?.scan(Table::Channel, 0, usize::MAX)
}

#[test]
fn damage_to_any_file_is_reported_or_harmless() {
    let (files, records) = used_store();
    let mut reported = 0;
    for (name, bytes) in files.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        let cut = bytes[..bytes.len() / 2].to_vec();
        for (damage, left) in [("flipped", Some(flipped)), ("cut", Some(cut)), ("deleted", None)] {
            let dir = restore(&files);
            let path = dir.path().join(name);
            left.map_or_else(|| fs::remove_file(&path), |left| fs::write(&path, left)).unwrap();
            match read(dir.path()) {
                Ok(read) => assert!(read == records, "{name:?} {damage} went unnoticed"),
                Err(error) => {
                    assert!(read(dir.path()).is_err(), "{name:?} {damage} was hidden: {error}");
                    reported += 1;
                }
            }
        }
    }
    assert!(reported >= 12, "only {reported} were reported");
}

#[test]
fn a_missing_folder_is_not_taken_for_a_new_store() {
    let (files, _) = used_store();
    for folder in ["sled", "sled/metadata", "sled/slabs"] {
        let dir = restore(&files);
        fs::remove_dir_all(dir.path().join(folder)).unwrap();
        let result = read(dir.path());
        assert!(matches!(result, Err(StoreError::Damaged(_))), "{folder}: {result:?}");
    }
}

#[test]
fn the_journal_may_lose_only_a_commit_that_never_returned() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = SledStore::open(&dir, IDENTITY).unwrap();
    store.commit(puts(Table::Channel, [1], "first")).unwrap();
    let (before, first) = (files(dir.path()), store.scan(Table::Channel, 0, 9).unwrap());
    store.commit(puts(Table::Channel, [1, 2], "second")).unwrap();
    let after = files(dir.path());

    let journal = Path::new("journal");
    let end = after[journal].iter().rposition(|byte| *byte != 0).unwrap();
    let start = before[journal].iter().zip(&after[journal]).position(|(a, b)| a != b).unwrap();
    for at in [0, start - 9, start, start + 15, start + 30, end] {
        let mut flipped = after.clone();
        flipped.get_mut(journal).unwrap()[at] ^= 0x80;
        let result = read(restore(&flipped).path());
        assert!(matches!(result, Err(StoreError::Damaged(_))), "{at}: {result:?}");

        // The same bytes, but the second commit's sync never ended.
        if at >= start {
            let mut torn = before.clone();
            torn.insert(journal.into(), flipped[journal].clone());
            assert_eq!(read(restore(&torn).path()), Ok(first.clone()), "{at}");
        }
    }
}

#[test]
fn commits_of_an_earlier_lap_are_not_replayed() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = SledStore::open(&dir, IDENTITY).unwrap();
    for value in ["one", "two"] {
        store.commit(puts(Table::Channel, [1], value)).unwrap();
    }
    drop(store);
    // It takes the place of the first, and ends where the second begins.
    SledStore::open(&dir, IDENTITY).unwrap().commit(puts(Table::Channel, [1], "new")).unwrap();
    assert_eq!(read(dir.path()), Ok(vec![(1, nitro_store::codec::encode("new").unwrap())]));
}

#[test]
fn a_commit_torn_by_a_power_cut_is_not_damage() {
    let (mut files, records) = used_store();
    let is_log = |name: &Path| name.to_str().unwrap().contains("log_");
    let (_, log) = files.iter_mut().rfind(|(name, _)| is_log(name)).unwrap();
    log.extend_from_within(..20);
    assert!(read(restore(&files).path()).unwrap() == records);
}

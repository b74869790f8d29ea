//! A store of an older format opens, and leaves a copy for the version that wrote it.

use std::{fs, path::Path, process::Command};

use nitro_store::{Identity, SledStore, Store, StoreError, Table, codec};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{IDENTITY, files, home, puts, records};

/// As format 1 has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
    identity: Identity,
}

pub(crate) fn header(dir: &Path) -> Header {
    codec::decode(&fs::read(dir.join("identity")).unwrap()).unwrap()
}

pub(crate) fn header_of(format: u32) -> Vec<u8> {
    codec::encode(&Header { format, identity: IDENTITY }).unwrap()
}

pub(crate) fn label_as_format_1(dir: &Path) {
    fs::write(dir.join("identity"), header_of(1)).unwrap();
}

fn released() -> TempDir {
    unpack(1)
}

fn unpack(format: u32) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let archive = format!("{}/../tests/fixtures/format-{format}.tgz", env!("CARGO_MANIFEST_DIR"));
    let mut tar = Command::new("tar");
    tar.args(["xzf", &archive, "--strip-components=2", "irene/store"]).current_dir(&dir);
    assert!(tar.status().unwrap().success());
    dir
}

#[test]
fn format_1_is_migrated_once_with_its_records_and_a_copy_of_every_file() {
    let (dir, untouched) = (released(), released());
    let (before, identity) = (files(dir.path()), header(dir.path()).identity);
    let held = records(&*home(&untouched, None).open_stopped().unwrap().0);
    assert_eq!(header(untouched.path()).format, 1, "only a node migrates");

    let mut store = SledStore::open(&dir, identity).unwrap();
    assert!(held.len() > 20 && records(&store) == held);
    assert_eq!(header(dir.path()).format, 4);
    store.commit(puts(Table::Token, [0], "new")).unwrap();
    drop(store);
    drop(SledStore::open(&dir, identity).unwrap());
    assert!(files(&dir.path().join("format-1")) == before);
}

#[test]
fn a_store_that_is_refused_is_not_migrated() {
    let dir = released();
    let (before, identity) = (files(dir.path()), header(dir.path()).identity);
    assert!(matches!(SledStore::open(&dir, IDENTITY), Err(StoreError::Mismatch { .. })));
    assert!(files(dir.path()) == before);

    fs::remove_file(dir.path().join("journal")).unwrap();
    assert!(matches!(SledStore::open(&dir, identity), Err(StoreError::Damaged(_))));
    assert_eq!(header(dir.path()).format, 1);
    assert!(files(dir.path()).keys().all(|name| !name.to_str().unwrap().starts_with("format")));
}

#[test]
fn the_copy_of_an_unfinished_migration_is_made_afresh() {
    let dir = tempfile::tempdir().unwrap();
    drop(SledStore::open(&dir, IDENTITY).unwrap());
    for value in ["older", "newer"] {
        SledStore::open(&dir, IDENTITY).unwrap().commit(puts(Table::Channel, [1], value)).unwrap();
        label_as_format_1(dir.path());
        drop(SledStore::open(&dir, IDENTITY).unwrap());
    }
    let (copy, _) = home(dir.path().join("format-1"), None).open_stopped().unwrap();
    assert_eq!(copy.load(Table::Channel, 1), Ok(Some("newer".to_owned())));
}

#[test]
fn the_documented_rollback_gives_the_old_store_back_and_never_leaves_none() {
    let docs = include_str!("../../../docs/reference/store.md");
    let line = docs.lines().find(|line| line.starts_with("mv ")).unwrap();
    let (dir, old) = (tempfile::tempdir().unwrap(), unpack(2));
    let roll_back = || Command::new("sh").args(["-c", line]).current_dir(&dir).output().unwrap();
    let (store, before) = (dir.path().join("store"), files(old.path()));
    fs::rename(old.keep(), &store).unwrap();
    for _ in 0..2 {
        drop(SledStore::open(&store, header(&store).identity).unwrap());
        assert!(docs.contains(&format!("The format version is **{}**", header(&store).format)));
        assert!(roll_back().status.success() && files(&store) == before);
        assert!(!roll_back().status.success() && files(&store) == before);
    }
}

//! Stores that must not be opened, and are left as they were.

use std::{fs, os::unix::fs::PermissionsExt};

use nitro_protocols::Address;
use nitro_store::{Identity, SledStore, Store, StoreError, Table, codec};

use crate::{IDENTITY, files, puts};

#[test]
fn another_key_chain_or_contract_is_named_and_nothing_is_written() {
    const OTHER: Address = Address([9; 20]);
    let dir = tempfile::tempdir().unwrap();
    SledStore::open(&dir, IDENTITY).unwrap().commit(puts(Table::Channel, [1], "x")).unwrap();
    let before = files(dir.path());

    let refuses = |name: &str, value: &dyn ToString, change: fn(&mut Identity)| {
        let mut identity = IDENTITY;
        change(&mut identity);
        let error = SledStore::open(&dir, identity).unwrap_err().to_string();
        assert!(error.ends_with(&format!("started with {name} {}", value.to_string())), "{error}");
        assert!(files(dir.path()) == before);
    };
    refuses("key", &OTHER, |identity| identity.address = OTHER);
    refuses("chain", &1, |identity| identity.network.chain_id = 1);
    refuses("adjudicator", &OTHER, |identity| identity.network.adjudicator = OTHER);
    refuses("consensus app", &OTHER, |identity| identity.network.consensus_app = OTHER);
    refuses("payment app", &OTHER, |identity| identity.network.payment_app = OTHER);
}

#[test]
fn a_newer_format_is_refused_and_nothing_is_written() {
    #[derive(serde::Serialize)]
    struct Header {
        format: u32,
        identity: &'static str,
    }

    let dir = tempfile::tempdir().unwrap();
    drop(SledStore::open(&dir, IDENTITY).unwrap());
    let header = codec::encode(&Header { format: 5, identity: "of a later shape" }).unwrap();
    fs::write(dir.path().join("identity"), header).unwrap();
    let before = files(dir.path());

    let error = SledStore::open(&dir, IDENTITY).unwrap_err();
    assert_eq!(error, StoreError::NewerFormat { found: 5, known: 4 });
    assert!(files(dir.path()) == before);
}

#[test]
fn a_store_in_use_is_refused_until_it_is_closed() {
    let dir = tempfile::tempdir().unwrap();
    let mut first = SledStore::open(&dir, IDENTITY).unwrap();
    let before = files(dir.path());
    assert!(matches!(SledStore::open(&dir, IDENTITY), Err(StoreError::Locked(_))));
    assert!(files(dir.path()) == before);

    first.commit(puts(Table::Channel, [1], "x")).unwrap();
    drop(first);
    assert!(SledStore::open(&dir, IDENTITY).unwrap().get(Table::Channel, 1).unwrap().is_some());
}

#[test]
fn a_new_directory_is_private_and_a_bad_path_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let nested = dir.path().join("data/store");
    drop(SledStore::open(&nested, IDENTITY).unwrap());
    assert_eq!(fs::metadata(&nested).unwrap().permissions().mode() & 0o777, 0o700);

    let file = nested.join("identity");
    let error = SledStore::open(&file, IDENTITY).unwrap_err().to_string();
    assert!(error.contains(file.to_str().unwrap()), "{error}");
}

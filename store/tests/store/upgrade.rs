//! A store moves from the first payment app to the current one, once.

use nitro_protocols::{Address, Network};
use nitro_store::{Home, Identity, StoreError, Table, moving};

use crate::{IDENTITY, home, puts, server::Postgres};

const FIRST_APP: Address = Address([8; 20]);
const FIRST: Identity = with(FIRST_APP, false);

const fn with(payment_app: Address, takes_claims: bool) -> Identity {
    Identity { network: Network { payment_app, takes_claims, ..IDENTITY.network }, ..IDENTITY }
}

#[track_caller]
fn assert_refuses(home: &Home, identity: Identity, named: &str) {
    let error = home.open(identity).err();
    assert!(matches!(error, Some(StoreError::Mismatch { what, .. }) if what == named), "{error:?}");
}

#[track_caller]
fn assert_upgraded(home: &Home) {
    let (store, _) = home.open(IDENTITY).unwrap();
    assert_eq!(store.load(Table::Channel, 1), Ok(Some("old".to_owned())));
    assert_eq!(store.load(Table::FirstApp, 0), Ok(Some(FIRST_APP)));
    drop(store);
    assert_refuses(home, FIRST, "payment app");
    assert_refuses(home, with(Address([9; 20]), true), "payment app");
}

#[test]
fn it_goes_one_way_and_only_with_all_else_equal() {
    let (server, other) = (Postgres::start(), Address([9; 20]));
    for url in [None, Some(server.url())] {
        let dir = tempfile::tempdir().unwrap();
        let home = home(&dir, url.as_deref());
        home.open(FIRST).unwrap().0.commit(puts(Table::Channel, [1], "old")).unwrap();
        let network = Network { adjudicator: other, ..IDENTITY.network };
        assert_refuses(&home, Identity { network, ..IDENTITY }, "adjudicator");
        assert_refuses(&home, Identity { address: other, ..IDENTITY }, "key");
        assert_refuses(&home, with(other, false), "payment app");
        assert_eq!(home.open(FIRST).unwrap().0.get(Table::FirstApp, 0), Ok(None));
        assert_upgraded(&home);
    }
}

#[test]
fn a_store_in_go_nitros_dialect_does_not_move() {
    let dir = tempfile::tempdir().unwrap();
    drop(home(&dir, None).open(with(Address::ZERO, false)).unwrap());
    assert_refuses(&home(&dir, None), IDENTITY, "dialect");
}

#[test]
fn a_store_that_was_upgraded_in_postgres_moves_back_to_its_directory() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let database = server.url().parse().unwrap();
    home(&dir, None).open(FIRST).unwrap().0.commit(puts(Table::Channel, [1], "old")).unwrap();
    moving::to_postgres(dir.path(), &database).unwrap();
    assert_upgraded(&home(&dir, Some(&server.url())));
    moving::to_sled(&database, dir.path()).unwrap();
    assert_upgraded(&home(&dir, None));
}

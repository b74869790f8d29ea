//! What is particular to PostgreSQL, apart from fencing.

use std::time::Duration;

use nitro_protocols::Address;
use nitro_store::{Database, Identity, StoreError, Table, moving};

use crate::{
    IDENTITY, home,
    migration::header_of,
    puts, records, refusal,
    server::{PASSWORD, Postgres},
};

#[test]
fn damage_is_reported_and_never_taken_for_a_new_store() {
    let server = Postgres::start();
    let url = server.url();
    for damage in [
        "DELETE FROM nitro_records WHERE key = (SELECT max(key) FROM nitro_records)",
        "TRUNCATE nitro_records",
        "DROP TABLE nitro_records",
        "DELETE FROM nitro_store",
        "DROP TABLE nitro_store",
        "UPDATE nitro_store SET header = 'nonsense'",
        "UPDATE nitro_records SET value = value || 'x'",
        "UPDATE nitro_records SET key = key + 100",
    ] {
        server.sql(&url, "DROP TABLE IF EXISTS nitro_store, nitro_records");
        let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (mut store, _) = home(&first, Some(&url)).open(IDENTITY).unwrap();
        store.commit(puts(Table::Channel, 0..9, "x")).unwrap();
        drop(store);
        server.sql(&url, damage);
        for dir in [first, second] {
            let opened = home(&dir, Some(&url)).open(IDENTITY);
            let read = opened.and_then(|(store, _)| store.scan(Table::Channel, 0, 99));
            assert!(matches!(read, Err(StoreError::Damaged(_))), "{damage}: {read:?}");
        }
    }
}

#[test]
fn a_node_never_gets_a_second_store_by_a_wrong_setting() {
    let server = Postgres::start();
    let (url, empty) = (server.url(), server.create("empty"));
    let [hub, standby, other] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let says = |error: StoreError, cause| assert!(error.to_string().contains(cause), "{error}");

    let held = home(&hub, Some(&url)).open(IDENTITY).unwrap();
    says(refusal(&home(&hub, None)), "name it with --store");
    says(refusal(&home(&hub, Some(&empty))), "there is no store at");
    let stand_by = |url: &str, identity| home(&standby, Some(url)).stand_by(identity, || false);
    says(stand_by(&empty, IDENTITY).err().unwrap(), "there is no store at");
    let stranger = Identity { address: Address([9; 20]), ..IDENTITY };
    says(stand_by(&url, stranger).err().unwrap(), "belongs to key");
    assert!(stand_by(&url, IDENTITY).unwrap().is_none());
    says(refusal(&home(&standby, None)), "name it with --store");

    drop(home(&other, None).open(IDENTITY).unwrap());
    says(refusal(&home(&other, Some(&empty))), "drop --store");
    assert_eq!(empty.parse::<Database>().unwrap().has_store(), Ok(false));
    drop(held);
    says(moving::to_postgres(other.path(), &url.parse().unwrap()).unwrap_err(), "never replaces");
    says(moving::to_sled(&url.parse().unwrap(), other.path()).unwrap_err(), "never replaces");
}

#[test]
fn a_store_of_each_format_opens_with_its_records_and_then_has_the_newest() {
    opens(include_str!("../../../tests/fixtures/format-2.sql"));
    opens(include_str!("../../../tests/fixtures/format-3.sql"));
    opens(include_str!("../../../tests/fixtures/format-4.sql"));
}

fn opens(fixture: &str) {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    server.sql(&server.url(), fixture);
    let (mut store, _) = home(&dir, Some(&server.url())).open(IDENTITY).unwrap();
    store.commit(puts(Table::Channel, [1], "later")).unwrap();
    let page = |table| store.load_page::<String>(table, 0, 9).unwrap();
    let channels = [(0, "first"), (1, "later"), (u64::MAX, "last")];
    assert_eq!(page(Table::Channel), channels.map(|(key, value)| (key, value.into())));
    assert_eq!(page(Table::Token), [(7, "token".into())]);
    // The statement divides by zero unless the header holds `format` and then 4.
    let is_raised = "SELECT 1 / position('\\xa6666f726d617404'::bytea IN header) FROM nitro_store";
    server.sql(&server.url(), is_raised);
}

#[test]
fn a_store_of_a_newer_format_is_refused_by_a_node_and_a_standby() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let home = home(&dir, Some(&server.url()));
    drop(home.open(IDENTITY).unwrap());
    let hex: String = header_of(999).iter().map(|byte| format!("{byte:02x}")).collect();
    server.sql(&server.url(), &format!("UPDATE nitro_store SET header = decode('{hex}', 'hex')"));
    for error in [refusal(&home), home.stand_by(IDENTITY, || true).err().unwrap()] {
        assert!(matches!(error, StoreError::NewerFormat { found: 999, .. }), "{error}");
    }
}

#[test]
fn each_schema_holds_a_store_of_its_own() {
    let server = Postgres::start();
    server.sql(&server.url(), "CREATE SCHEMA hub2");
    let urls = [server.url(), format!("{}?options=-csearch_path%3Dhub2", server.url())];
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [mut first, second] =
        [0, 1].map(|at| home(&dirs[at], Some(&urls[at])).open(IDENTITY).unwrap().0);
    first.commit(puts(Table::Channel, [1], "x")).unwrap();
    assert!(records(&*second).is_empty());
}

#[test]
fn commits_are_synchronous_whatever_the_server_prefers() {
    let lazy = "synchronous_commit = off\nwal_writer_delay = 10s\nwal_writer_flush_after = 1GB";
    let mut server = Postgres::with_files(&[("postgresql.conf", lazy)]);
    let dir = tempfile::tempdir().unwrap();
    let home = home(&dir, Some(&server.url()));
    let (mut store, loss) = home.open(IDENTITY).unwrap();
    store.commit(puts(Table::Channel, [1], "x")).unwrap();
    let committed = records(&*store);

    server.restart();
    let failure = store.commit(puts(Table::Channel, [2], "x")).unwrap_err();
    assert!(matches!(failure, StoreError::Io(_)), "{failure}");
    assert_eq!(loss.now(), Some(failure));
    assert_eq!(records(&*home.open(IDENTITY).unwrap().0), committed);
}

#[test]
fn no_message_shows_the_password() {
    for url in [
        format!("mysql://u:{PASSWORD}@127.0.0.1/db"),
        format!("host=127.0.0.1 password={PASSWORD}"),
        format!("postgres://u:p@{PASSWORD}@127.0.0.1/db"),
        format!("postgres://127.0.0.1/db?password=p@{PASSWORD}"),
        format!("postgres://u:{PASSWORD}/db"),
        format!("postgres://u:{PASSWORD}@/db"),
        format!("postgres://u:{PASSWORD}@127.0.0.1/db?sslmode=sometimes"),
    ] {
        let error = url.parse::<Database>().unwrap_err().to_string();
        assert!(error.contains("URL is invalid") && !error.contains(PASSWORD), "{error}");
    }
    let pasted = format!("\u{feff} PostgreSQL://u:{PASSWORD}@[::1]/db?sslmode=Require\r\n");
    assert_eq!(format!("{:?}", pasted.parse::<Database>().unwrap()), "postgres://[::1]:5432/db");
}

#[test]
fn a_remote_database_needs_an_sslmode() {
    for place in ["db.example/hub", "localhost,db.example/hub", "localhost/hub?hostaddr=192.0.2.1"]
    {
        let error = format!("postgres://u@{place}").parse::<Database>().unwrap_err();
        assert!(error.to_string().contains("sslmode=verify-full"), "{error}");
    }
    for place in [
        "db.example/hub?sslmode=disable",
        "db.example/hub?sslrootcert=system",
        "LocalHost/hub",
        "127.0.0.2/hub",
        "[::1]/hub",
        "%2Frun%2Fpostgresql/hub",
    ] {
        format!("postgres://u@{place}").parse::<Database>().expect(place);
    }
}

#[test]
fn a_database_that_a_power_cut_could_roll_back_is_refused_and_can_be_left() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let (url, empty) = (server.url(), server.create("empty"));
    let ours = home(&dir, Some(&url));
    let says = |error: StoreError, cause: &str| {
        assert!(error.to_string().contains(cause), "{error}");
    };
    let set = |name: &str, value: &str| {
        server.sql(&url, &format!("ALTER SYSTEM SET {name} = {value}"));
        server.sql(&url, "SELECT pg_reload_conf()");
        while server.sql(&url, &format!("SHOW {name}")) != value {}
    };
    let (mut store, loss) = ours.open(IDENTITY).unwrap();
    store.commit(puts(Table::Channel, [1], "x")).unwrap();
    set("fsync", "off");
    let clock = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let stopped = async { tokio::time::timeout(Duration::from_secs(30), loss.cause()).await };
    says(clock.block_on(stopped).expect("a running node notices"), "fsync");
    drop(store);
    says(refusal(&ours), "fsync");
    says(ours.stand_by(IDENTITY, || true).err().unwrap(), "fsync");
    drop(home(&dir, Some(&format!("{url}?durability=unchecked"))).open(IDENTITY).unwrap());

    set("fsync", "on");
    server.sql(&url, "ALTER TABLE nitro_records SET UNLOGGED");
    says(refusal(&ours), "UNLOGGED");
    server.sql(&url, "ALTER TABLE nitro_records SET LOGGED");
    set("full_page_writes", "off");
    says(refusal(&ours), "full_page_writes");

    moving::to_sled(&url.parse().unwrap(), dir.path()).unwrap();
    says(moving::to_postgres(dir.path(), &empty.parse().unwrap()).unwrap_err(), "full_page_writes");
    assert_eq!(records(&*home(&dir, None).open(IDENTITY).unwrap().0).len(), 1);
}

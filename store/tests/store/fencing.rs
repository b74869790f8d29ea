//! Two nodes never both commit, and one that has stalled keeps nobody waiting.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use nitro_store::{StoreError, Table};

use crate::{IDENTITY, home, puts, records, refusal, server::Postgres};

const STALLS: &str = "stall in this commit";
/// The message that ends a statement's transaction.
const SYNC: &[u8] = b"S\0\0\0\x04";
/// The code of the error that a takeover sends to the old connection.
const TERMINATED: &[u8] = b"57P01";

/// Passes connections on. It keeps back the end of a statement that has `text`, all that follows
/// it, and the news of a takeover, for as long as `gate` is locked.
fn stalling_proxy(url: &str, text: &'static str, gate: Arc<Mutex<()>>) -> String {
    let address = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxied = url.replace(&address, &listener.local_addr().unwrap().to_string());
    let pump = move |mut from: TcpStream, mut to: TcpStream, gate: Arc<Mutex<()>>| {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let find =
                |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|it| it == part);
            let mut bytes = &buffer[..length];
            if let Some(at) = find(bytes, text.as_bytes()) {
                let end = at + find(&bytes[at..], SYNC).unwrap();
                to.write_all(bytes.split_off(..end).unwrap()).unwrap();
                drop(gate.lock());
            }
            if find(bytes, TERMINATED).is_some() {
                drop(gate.lock());
            }
            to.write_all(bytes).ok();
        }
        to.shutdown(Shutdown::Both).ok();
    };
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&address).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let gate = gate.clone();
                thread::spawn(move || pump(from, to, gate));
            }
        }
    });
    proxied
}

#[test]
fn a_commit_that_stalls_half_sent_neither_blocks_the_takeover_nor_lands() {
    let (server, gate) = (Postgres::start(), Arc::new(Mutex::new(())));
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let proxied = stalling_proxy(&server.url(), STALLS, gate.clone());
    let (mut active, _) = home(&first, Some(&proxied)).open(IDENTITY).unwrap();
    active.commit(puts(Table::Channel, [1], "acknowledged")).unwrap();
    let acknowledged = records(&*active);

    let closed = gate.lock().unwrap();
    let stalled = thread::spawn(move || active.commit(puts(Table::Channel, [1, 2], STALLS)));
    let began = Instant::now();
    let taken = home(&second, Some(&server.url())).stand_by(IDENTITY, || true);
    let (mut standby, _) = taken.unwrap().unwrap();
    assert!(began.elapsed() < Duration::from_secs(5), "{:?}", began.elapsed());
    drop(closed);

    assert!(stalled.join().unwrap().is_err());
    assert_eq!(records(&*standby), acknowledged);
    standby.commit(puts(Table::Channel, [2], "goes on")).unwrap();
}

#[test]
fn a_node_that_has_not_heard_of_the_takeover_cannot_confirm_its_store() {
    let (server, gate) = (Postgres::start(), Arc::new(Mutex::new(())));
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let proxied = stalling_proxy(&server.url(), "UPDATE nitro_store SET lease_until", gate.clone());
    let (mut active, loss) = home(&first, Some(&proxied)).open(IDENTITY).unwrap();
    active.confirm().unwrap();

    let closed = gate.lock().unwrap();
    let taken = home(&second, Some(&server.url())).stand_by(IDENTITY, || true);
    let (mut standby, _) = taken.unwrap().unwrap();
    assert_eq!(loss.now(), None);
    let confirming = thread::spawn(move || active.confirm());
    standby.commit(puts(Table::Channel, [1], "goes on")).unwrap();
    drop(closed);
    assert!(confirming.join().unwrap().is_err());
}

#[test]
fn under_another_epoch_nothing_is_committed_or_read_even_on_a_living_connection() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let home = home(&dir, Some(&server.url()));
    let take_over = || server.sql(&server.url(), "UPDATE nitro_store SET epoch = epoch + 1");
    let is_fenced = |result: Result<(), StoreError>| matches!(result, Err(StoreError::Fenced(_)));

    let (mut store, _) = home.open(IDENTITY).unwrap();
    store.commit(puts(Table::Channel, [1], "x")).unwrap();
    let before = records(&*store);
    take_over();
    let mut batch = puts(Table::Channel, [2], "x");
    batch.delete(Table::Channel, 1);
    assert!(is_fenced(store.commit(batch)));
    assert!(is_fenced(store.confirm()));
    drop(store);

    let (store, _) = home.open(IDENTITY).unwrap();
    assert_eq!(records(&*store), before);
    take_over();
    assert!(is_fenced(store.get(Table::Channel, 1).map(drop)));
}

#[test]
fn an_idle_node_keeps_its_store_and_a_standby_outlasts_a_restart_of_the_database() {
    let mut server = Postgres::start();
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let second = home(&second, Some(&server.url()));
    let (mut active, _) = home(&first, Some(&server.url())).open(IDENTITY).unwrap();
    assert!(matches!(refusal(&second), StoreError::InUse(_)));
    assert!(matches!(second.open_stopped().err(), Some(StoreError::InUse(_))));

    let (began, has_outlived_a_lease) = (Instant::now(), AtomicBool::new(false));
    thread::scope(|scope| {
        let standby = scope.spawn(|| {
            second.stand_by(IDENTITY, || {
                has_outlived_a_lease.store(began.elapsed().as_secs() >= 4, Ordering::Relaxed);
                began.elapsed().as_secs() < 120
            })
        });
        while !has_outlived_a_lease.load(Ordering::Relaxed) {
            assert!(!standby.is_finished());
            thread::sleep(Duration::from_millis(20));
        }
        active.commit(puts(Table::Channel, [1], "x")).unwrap();
        server.restart();
        let (store, _) = standby.join().unwrap().unwrap().unwrap();
        assert_eq!(records(&*store).len(), 1);
    });
}

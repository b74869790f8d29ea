//! strace kills a process, or fails its write, at each system call that touches the store.
//!
//! The process is this test program, running the same test with [`DIR`] set.

use std::{
    env,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{self, Command},
    thread,
    time::Duration,
};

use nitro_store::{Batch, SledStore, Store, StoreError, Table};

use crate::{IDENTITY, migration, puts};

const DIR: &str = "NITRO_TEST_STORE";
const STORE_FAILED: i32 = 3;
const HUNG: i32 = 4;
/// Enough to span several of sled's pages.
const RECORDS: u64 = 600;

/// No other call changes the disk, so a kill before another is a kill before the next of these.
const WRITES: &str = "openat write pwrite64 ftruncate fsync fdatasync flock \
    mkdir mkdirat rename renameat renameat2 unlink unlinkat";

/// Opens the store, checks that it holds one whole generation, and replaces that with the next.
fn live(dir: &Path, renews: bool) -> Result<(), StoreError> {
    let mut store: Box<dyn Store> = Box::new(SledStore::open(dir, IDENTITY)?);
    let counter = store.load::<u64>(Table::Chain, 0)?;
    let generation = counter.unwrap_or_default();
    let keys = |generation| generation * RECORDS..(generation + 1) * RECORDS;
    let held = store.scan(Table::Event, 0, usize::MAX)?.into_iter().map(|(key, _)| key);
    assert!(held.eq(counter.into_iter().flat_map(keys)), "half of a batch was saved");
    println!("\nholds {generation}");

    if renews {
        // Too much for sled to keep in memory, however it is compressed.
        let noise = std::iter::successors(Some(1u64), |n| Some(n.wrapping_mul(!0x1234_5678_9abc)));
        let mut batch = Batch::default();
        batch.put(Table::Outbox, 0, &noise.take(1 << 20).collect::<Vec<_>>());
        store.commit(batch)?;
    }
    // It fills the journal, so the next commit first moves it into sled.
    store.commit(puts(Table::Mailbox, [0], &" ".repeat(2 << 20)))?;
    let mut batch = puts(Table::Event, keys(generation + 1), "event");
    keys(generation).for_each(|key| batch.delete(Table::Event, key));
    batch.put(Table::Chain, 0, &(generation + 1));
    store.commit(batch)?;
    println!("holds {}", generation + 1);
    Ok(())
}

fn become_the_child_if_asked(renews: bool) {
    let Some(dir) = env::var_os(DIR) else { return };
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(120));
        process::exit(HUNG);
    });
    process::exit(live(dir.as_ref(), renews).map_or(STORE_FAILED, |()| 0));
}

/// A directory, and the newest generation that a process has said is in it.
struct Subject {
    dir: tempfile::TempDir,
    acknowledged: u64,
}

impl Subject {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), acknowledged: 0 }
    }

    /// Runs one life, with a fault at the `nth` call of its kind. False if there are fewer calls.
    fn suffer(&mut self, call: &str, nth: usize, fault: &str) -> bool {
        let mut strace = Command::new("strace");
        // Without a path, sled cannot run `sync` on the whole machine.
        strace.args(["-fqq", "-E", "PATH=/nonexistent", "-e", &format!("trace=?{call}"), "-e"]);
        strace.arg(format!("inject=?{call}:{fault}:when={nth}")).arg(env::current_exe().unwrap());
        let output = self.run(strace);
        let trace = String::from_utf8_lossy(&output.stderr);
        let is_killed = output.status.signal() == Some(9);
        let is_failed = trace.contains("(INJECTED)");
        let is_reported = is_failed && output.status.code() == Some(STORE_FAILED);
        assert!(is_killed || is_reported || output.status.success(), "{call} {nth}: {output:?}");
        is_killed || is_failed
    }

    fn recover(&mut self) {
        let mut program = Command::new(env::current_exe().unwrap());
        program.env("PATH", "/nonexistent");
        let output = self.run(program);
        assert!(output.status.success(), "{output:?}");
    }

    fn run(&mut self, mut command: Command) -> process::Output {
        let test = thread::current().name().unwrap().to_owned();
        command.args([&test, "--exact", "--nocapture", "--test-threads=1"]);
        // The loader would try each of cargo's library folders first.
        command.env(DIR, self.dir.path()).env_remove("LD_LIBRARY_PATH");
        let output = command.output().expect("these tests need strace");
        let said = String::from_utf8_lossy(&output.stdout);
        for generation in said.lines().filter_map(|line| line.strip_prefix("holds ")) {
            let generation = generation.parse().unwrap();
            assert!(generation >= self.acknowledged, "a commit was lost: {output:?}");
            self.acknowledged = generation;
        }
        output
    }
}

/// How many faults there were. `prepare` is called before each, and may swap the directory.
fn at_each(calls: &str, fault: &str, prepare: impl Fn(&mut Subject)) -> usize {
    become_the_child_if_asked(false);
    let mut subject = Subject::new();
    subject.recover();
    let mut faults = 0;
    for call in calls.split_whitespace() {
        for nth in 1.. {
            prepare(&mut subject);
            if !subject.suffer(call, nth, fault) {
                break;
            }
            subject.recover();
            faults += 1;
        }
    }
    subject.recover();
    assert!(subject.acknowledged > 0);
    faults
}

#[test]
fn a_kill_at_any_call_of_an_open_or_a_commit_loses_nothing() {
    let kills = at_each(WRITES, "signal=KILL", |_| ());
    assert!(kills > 100, "{kills}");
}

#[test]
fn a_kill_at_any_call_of_the_first_open_leaves_a_usable_directory() {
    let kills = at_each(WRITES, "signal=KILL", |subject| *subject = Subject::new());
    assert!(kills > 100, "{kills}");
}

#[test]
fn a_kill_while_sled_is_opened_anew_loses_nothing() {
    become_the_child_if_asked(true);
    // Each open renames one snapshot.
    assert_eq!(at_each("rename renameat renameat2", "signal=KILL", |_| ()), 2);
    assert!(at_each("flock unlink unlinkat", "signal=KILL", |_| ()) > 4);
}

#[test]
fn a_failed_write_or_sync_neither_hangs_nor_loses_anything() {
    let failures = at_each("pwrite64 fsync fdatasync", "error=ENOSPC", |_| ());
    assert!(failures > 8, "{failures}");
}

#[test]
fn a_kill_while_migrating_never_leaves_the_new_format_without_a_whole_copy() {
    let kills = at_each("mkdir mkdirat rename renameat renameat2", "signal=KILL", |subject| {
        let (dir, copy) = (subject.dir.path(), subject.dir.path().join("format-1"));
        if dir.join("downgraded").exists() {
            assert_eq!(migration::header(&copy).format, 1);
            let copy: Box<dyn Store> = Box::new(SledStore::open(&copy, IDENTITY).unwrap());
            assert!(copy.load::<u64>(Table::Chain, 0).unwrap().is_some());
        }
        std::fs::remove_dir_all(copy).ok();
        std::fs::write(dir.join("downgraded"), "").unwrap();
        migration::label_as_format_1(dir);
    });
    assert!(kills > 6, "{kills}");
}

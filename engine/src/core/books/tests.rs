use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use nitro_protocols::Amount;
use nitro_store::{MemoryStore, Row};

use super::*;
use crate::{
    api::{AssetTotals, GetTotals, Journal, ListEntries, Seconds},
    core::{env::Env, testing::*},
};

const DAY: Millis = 24 * HOUR;

fn signed(amount: u64) -> SignedAmount {
    Amount::from(amount).into()
}

fn received(amount: u64) -> Entry {
    Entry::new(EntryKind::Received, Address::ZERO, signed(amount))
}

fn sale(path: &str, payer: u8, amount: u64) -> Entry {
    let (path, counterparty) = (Some(path.into()), Some(Address([payer; 20])));
    Entry { kind: EntryKind::Sale, count: 1, path, counterparty, ..received(amount) }
}

fn book(env: &mut Env, now: Millis, movements: impl IntoIterator<Item = Entry>) {
    env.ctx.now = now;
    movements.into_iter().for_each(|movement| env.books.note(movement));
    env.books.enter(&mut env.storage, now).unwrap();
    commit(env);
}

fn restart(env: &mut Env) {
    env.books = Books::restore(env.store()).unwrap();
}

fn totals(env: &Env, params: GetTotals) -> AssetTotals {
    granted(env.books.totals((env.store(), &env.config, env.ctx.now), &params)).assets.remove(0)
}

fn list(env: &mut Env) -> Journal {
    let from = (&*env.storage.store, &env.config, env.ctx.now);
    granted(env.books.list(from, &ListEntries::new(), (0, 1000)))
}

fn amounts(env: &mut Env) -> Vec<String> {
    list(env).items.iter().map(|entry| entry.amount.to_string()).collect()
}

#[test]
fn a_minutes_payments_share_an_entry_until_it_is_listed() {
    let mut env = env(1);
    (0..100).for_each(|n| book(&mut env, NOW + n, [received(1)]));
    book(&mut env, NOW + MINUTE, [received(2), received(3)]);
    assert_eq!(amounts(&mut env), ["100", "5"]);
    book(&mut env, NOW + MINUTE, [received(7)]);
    assert_eq!(amounts(&mut env), ["100", "5", "7"]);
}

#[test]
fn a_movement_that_is_undone_in_its_minute_leaves_no_entry() {
    let mut env = env(1);
    book(&mut env, NOW, [sale("/", 1, 5)]);
    book(&mut env, NOW, [Entry { amount: -signed(5), count: -1, ..sale("/", 1, 5) }]);
    assert_eq!(list(&mut env).items, []);
    assert_eq!(totals(&env, GetTotals::new()).sales_by_path, []);
}

#[test]
fn any_period_adds_up_across_restarts() {
    let (mut env, mut sold) = (env(1), Vec::new());
    for n in 0..300_u64 {
        let (at, path) = (NOW + n * n * MINUTE + n, ["/a", "/b", "/c"][n as usize % 3]);
        book(&mut env, at, [received(n + 1), sale(path, (n % 2) as u8, n + 1)]);
        sold.push((at, path, n + 1));
        if n % 7 == 0 {
            restart(&mut env);
        }
    }
    let edges = [0, 1, 59, 61, 1440, 5000, 50_000, 299 * 299, 100_000].map(|it| NOW + it * MINUTE);
    for (since, until) in edges.iter().flat_map(|a| edges.map(|b| (*a, b))).filter(|(a, b)| a < b) {
        let sum = |span: std::ops::Range<Millis>, start: &str| {
            let within = sold.iter().filter(|it| span.contains(&it.0) && it.1.starts_with(start));
            signed(within.map(|it| it.2).sum())
        };
        let period = GetTotals::new().since(Timestamp(since)).until(Timestamp(until));
        let found = totals(&env, period.bucket(Seconds(86_400)).top(2_usize));
        assert_eq!((found.opening, found.closing), (sum(0..since, ""), sum(0..until, "")));
        assert_eq!(found.buckets.len() as u64, (until - since).div_ceil(DAY));
        for bucket in &found.buckets {
            let end = until.min(bucket.start.0 + DAY);
            assert_eq!(bucket.total.sales, sum(bucket.start.0..end, ""));
        }
        let mut rest = sum(since..until, "");
        for row in &found.sales_by_path {
            assert_eq!(row.sales, row.path.as_ref().map_or(rest, |path| sum(since..until, path)));
            rest = rest - row.sales;
        }
        assert!(rest.is_zero() && found.sales_by_payer.iter().all(|row| row.payer.is_some()));
    }
}

#[test]
fn entries_stay_in_order_when_the_clock_goes_back() {
    let mut env = env(1);
    book(&mut env, NOW + HOUR, [received(1)]);
    restart(&mut env);
    book(&mut env, NOW, [received(2)]);
    restart(&mut env);
    assert_eq!(amounts(&mut env), ["1", "2"]);
    assert_eq!(totals(&env, GetTotals::new()).closing, signed(3));
}

#[test]
fn pruned_minutes_become_the_opening_balance() {
    let mut env = env(1);
    (0..5).for_each(|day| book(&mut env, NOW + day * DAY, [received(10), sale("/", 1, 10)]));
    for (cutoff, kept) in [(NOW + 2 * DAY, 3), (NOW + 90 * DAY, 1)] {
        env.books.prune(&*env.storage.store, (cutoff, cutoff), &mut env.storage.batch).unwrap();
        commit(&mut env);
        restart(&mut env);
        let found = totals(&env, GetTotals::new().since(Timestamp(0)));
        assert_eq!((found.opening, found.closing), (signed(50 - 10 * kept), signed(50)));
        assert_eq!(found.sales_by_path[0].sales, signed(10 * kept));
        assert_eq!(env.store().scan(Table::Entry, 0, 99).unwrap().len() as u64, 2 * kept);
    }
    assert!(env.store().scan(Table::Ranking, 0, 99).unwrap().len() <= 1);
    assert_eq!(env.books.lifetime(Address::ZERO).sales, signed(50));
}

#[test]
fn a_period_or_a_bucket_that_cannot_be_answered_is_refused() {
    let (env, year) = (env(1), GetTotals::new().since(Timestamp(NOW - 365 * DAY)));
    for (params, cause) in [
        (year.clone().bucket(Seconds(3600)), "400 buckets"),
        (year.clone().bucket(Seconds(90)), "whole number of minutes"),
        (year.clone().bucket(Seconds(0)), "whole number of minutes"),
        (year.clone().until(Timestamp(0)), "after until"),
        (year.clone().top(101_usize), "at most 100"),
    ] {
        let error = refused(env.books.totals((env.store(), &env.config, NOW), &params));
        assert!(error.message.contains(cause), "{error}");
    }
    let widest = year.until(Timestamp(u64::MAX)).bucket(Seconds(u64::MAX / 60 * 60));
    assert_eq!(totals(&env, widest).buckets.len(), 1);
}

/// Counts the reads of a store.
struct Counted(MemoryStore, Arc<AtomicUsize>);

impl Store for Counted {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(table, key)
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        self.1.fetch_add(limit, Relaxed);
        self.0.scan(table, first, limit)
    }

    fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        self.0.commit(batch)
    }
}

#[test]
fn the_totals_of_a_million_sales_take_few_reads() {
    let (mut env, reads) = (env(1), Arc::new(AtomicUsize::new(0)));
    env.storage.store = Box::new(Counted(MemoryStore::default(), reads.clone()));
    for round in 0..100 {
        // One path sells steadily, among more than the books can name.
        let path =
            |n: u64| if n.is_multiple_of(20) { format!("/{round}/{n}") } else { "/steady".into() };
        let sales = (1..=10_000).map(|n| sale(&path(n), (n % 3) as u8, 2));
        book(&mut env, NOW + round * 5003 * MINUTE, sales);
    }
    let (before, began) = (reads.load(Relaxed), Instant::now());
    let found = totals(&env, GetTotals::new().bucket(Seconds(86_400)).top(1_usize));
    let reads = reads.load(Relaxed) - before;
    println!("{reads} reads in {:?}", began.elapsed());
    assert!(reads < 700);
    assert_eq!((found.total.sale_count, found.total.sales), (1_000_000, signed(2_000_000)));
    let paths = found.sales_by_path.iter().map(|it| (it.path.as_deref(), it.sale_count));
    assert_eq!(paths.collect::<Vec<_>>(), [(Some("/steady"), 950_000), (None, 50_000)]);
    assert!(env.store().scan(Table::Entry, 0, usize::MAX).unwrap().len() < 21_000);
}

//! Runs many seeds on all cores.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    panic::catch_unwind,
    sync::Mutex,
    thread::{available_parallelism, scope},
};

use clap::ValueEnum;
use nitro_engine::api::ChannelStatus;
use nitro_protocols::{Change, Message, TopUpStep};

use super::{Loss, guarded::run_with_guardians, run, run_with_absence, run_with_loss};
use crate::World;

/// A seed that broke a rule.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub loss: Option<Loss>,
    pub reason: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}: {}", self.seed, self.reason)?;
        write!(f, "  replay it with: cargo run -p nitro-tests -- --replay {}", self.seed)?;
        let loss = self.loss.and_then(|loss| loss.to_possible_value());
        loss.map_or(Ok(()), |loss| write!(f, " --loss {}", loss.get_name()))
    }
}

/// What a number of runs came to.
#[derive(Debug, Default)]
pub struct Tally {
    pub passed: u64,
    /// The sum of the digests of the runs that passed, which is the same in any order.
    pub digest: u64,
    /// Lowest seed first.
    pub failures: Vec<Failure>,
    /// How often each thing happened in the runs that passed, to show that they did something.
    pub counts: BTreeMap<&'static str, u64>,
}

impl Tally {
    fn add(&mut self, world: &World) {
        self.passed += 1;
        self.digest = self.digest.wrapping_add(world.digest());
        let mut count = |what, times: u64| *self.counts.entry(what).or_default() += times;
        world.chain.transactions().for_each(|sent| count(sent.call.name(), 1));
        for node in &world.nodes {
            count("commit", node.commits());
            count("restore", node.restores.len() as u64);
            count(
                "restore without the last commits",
                node.restores.iter().filter(|lost| **lost > 0).count() as u64,
            );
            let successors = node.ledgers.values().filter(|view| view.predecessor.is_some());
            count("successor", successors.filter(|view| view.enforceable).count() as u64);
            let carriers =
                node.ledgers.keys().filter_map(|id| world.judge.book.channels.get(id)?.turn(0));
            count("guarantee carried", carriers.map(|it| it.guarantees().len() as u64).sum());
            let opened = node.payments.values().filter(|view| view.payer == node.signer.address());
            for view in opened {
                count("eviction", view.evicted.into());
                count("credit returned", (!view.returned.is_zero()).into());
                match view.status {
                    ChannelStatus::Complete if !view.paid.is_zero() => count("channel paid", 1),
                    ChannelStatus::Complete => count("channel unused", 1),
                    ChannelStatus::Failed => count("channel failed", 1),
                    _ => {}
                }
            }
        }
        for mail in world.mail() {
            count("message", 1);
            match &mail.message {
                Message::CashOut { cash_out, .. } if cash_out.owed.is_none() => {
                    count("write-off", 1)
                }
                Message::CashOut { .. } => count("cash-out", 1),
                Message::MakeRoom { .. } => count("room asked", 1),
                Message::Propose { replaces: Some(_), .. } => count("free replacement", 1),
                _ => {}
            }
            if let Message::Update(update) = &mail.message {
                let unwinds = update.changes.iter().filter(|c| matches!(c, Change::Unwind { .. }));
                count("unwinding", unwinds.count() as u64);
                for change in &update.changes {
                    match change {
                        Change::Add { fee, .. } if !fee.is_zero() => count("fee", 1),
                        Change::Unwind { fee, .. } if !fee.is_zero() => count("refund", 1),
                        _ => {}
                    }
                }
                count("top-up merged", (update.top_up == Some(TopUpStep::Merge)).into());
                count(
                    "capacity sold",
                    matches!(update.top_up, Some(TopUpStep::Sell { .. })).into(),
                );
                count("top-up dropped", (update.top_up == Some(TopUpStep::Drop)).into());
            }
        }
    }
}

/// Runs one seed, with or without a loss of state.
pub fn run_seed(seed: u64, loss: Option<Loss>, is_traced: bool) -> World {
    match loss {
        Some(Loss::Absent) => run_with_absence(seed, is_traced),
        Some(Loss::Guarded) => run_with_guardians(seed, is_traced),
        Some(loss) => run_with_loss(seed, loss, is_traced),
        None => run(seed, is_traced),
    }
}

/// Runs every seed, or stops early once `max_failures` have failed.
pub fn run_seeds(seeds: Range<u64>, loss: Option<Loss>, max_failures: usize) -> Tally {
    let (seeds, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let result = catch_unwind(|| run_seed(seed, loss, false));
            let mut tally = tally.lock().unwrap();
            match result {
                Ok(world) => tally.add(&world),
                Err(panic) => {
                    let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
                    let reason =
                        text.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default();
                    tally.failures.push(Failure { seed, loss, reason });
                }
            }
            if tally.failures.len() >= max_failures {
                return;
            }
        }
    };
    scope(|scope| {
        for _ in 0..available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut tally = tally.into_inner().unwrap();
    tally.failures.sort_by_key(|failure| failure.seed);
    tally
}

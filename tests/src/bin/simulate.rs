//! Runs the simulator from a shell.

use std::{process::ExitCode, time::Instant};

use clap::Parser;
use nitro_tests::simulator::{self, Loss};

/// Runs Nitro nodes through faults and lies on virtual time, and checks the protocol's rules.
#[derive(Parser)]
struct Options {
    /// How many seeds to run, on all cores.
    #[arg(long, default_value_t = 500)]
    seeds: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop once this many seeds have failed.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    max_failures: u32,
    /// Run this seed alone, and print its trace.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
    /// Have one node lose the latest part of its store, or stay away.
    #[arg(long)]
    loss: Option<Loss>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(seed) = options.replay {
        let digest = simulator::run_seed(seed, options.loss, true).digest();
        println!("seed {seed} passed, with digest {digest:016x}");
        return ExitCode::SUCCESS;
    }
    // Each failure is printed below, with its seed.
    std::panic::set_hook(Box::new(|_| {}));
    let (began, seeds) = (Instant::now(), options.from..options.from.saturating_add(options.seeds));
    let tally = simulator::run_seeds(seeds, options.loss, options.max_failures as usize);
    tally.counts.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    tally.failures.iter().for_each(|failure| println!("{failure}"));
    println!("digest {:016x}", tally.digest);
    let (failed, seconds) = (tally.failures.len(), began.elapsed().as_secs_f64());
    println!("{} seeds passed and {failed} failed in {seconds:.1} s", tally.passed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

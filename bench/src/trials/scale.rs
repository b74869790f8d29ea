//! Whether an operation costs more at ten times the size.

use crate::{
    args::Effort,
    load::{Load, Sample, median},
    nodes::{Nodes, Testbed},
    prelude::*,
    process,
    report::{self, grouped, mebibytes},
    work::{self, PaymentPath, Work},
};

const OPEN_CHANNELS: u64 = 2000;
const LEDGERS: u64 = 40;
const PAYMENTS: u64 = 1_000_000;
const CLOSED_CHANNELS: u64 = 20_000;

/// The measurements at one size.
struct Stage {
    name: String,
    payments: Sample,
    cycles: Sample,
    memory: Option<u64>,
    store_bytes: u64,
    restart: std::time::Duration,
}

pub(super) async fn channels(testbed: &Testbed, effort: Effort) -> Result<String> {
    let ledgers = if effort.is_brief { 2 } else { LEDGERS };
    let mut nodes = Nodes::start(testbed, ledgers, None).await?;
    let (open, mut stages) = (RefCell::new(Vec::new()), Vec::new());
    let at_once = Nodes::CONCURRENCY.cycles;
    for size in [OPEN_CHANNELS / 10, OPEN_CHANNELS].map(|size| effort.size(size)) {
        let more = Load::counted(at_once, size - open.borrow().len() as u64);
        more.run(&[], async |_| nodes.open().await.map(|id| open.borrow_mut().push(id))).await?;
        stages.push(measure(format!("{} open", grouped(size as f64)), &mut nodes, effort).await?);
    }
    let close = async |_| {
        let id = open.borrow_mut().pop();
        nodes.close(id.context("no channel is left")?).await
    };
    Load::counted(at_once, effort.size(OPEN_CHANNELS)).run(&[], close).await?;
    nodes.close_and_audit(testbed).await?;
    Ok(compare("CHANNELS", &stages))
}

pub(super) async fn history(testbed: &Testbed, effort: Effort) -> Result<String> {
    let mut nodes = Nodes::start(testbed, 1, None).await?;
    let (mut stages, mut done, mut growth) = (Vec::new(), (0, 0), String::new());
    for share in [10, 1] {
        let size = (effort.size(PAYMENTS / share), effort.size(CLOSED_CHANNELS / share));
        work::cycles(&nodes, Load::counted(Nodes::CONCURRENCY.cycles, size.1 - done.1)).await?;
        let before = store_bytes(&nodes)?;
        work::payments(&nodes, Load::counted(Nodes::CONCURRENCY.payments, size.0 - done.0)).await?;
        let [before, after] = [before, store_bytes(&nodes)?].map(Some).map(mebibytes);
        let count = grouped((size.0 - done.0) as f64);
        growth = format!("The last {count} payments took the store from {before} to {after}.");
        done = size;
        let name = format!("{} paid, {} closed", grouped(size.0 as f64), grouped(size.1 as f64));
        stages.push(measure(name, &mut nodes, effort).await?);
    }
    nodes.close_and_audit(testbed).await?;
    Ok(format!("{}\n{growth}", compare("HISTORY", &stages)))
}

async fn measure(name: String, nodes: &mut Nodes, effort: Effort) -> Result<Stage> {
    let rounds = async |work: Work| {
        let mut samples = Vec::new();
        for _ in 0..effort.rounds {
            // Short, as each round adds to the history.
            samples.push(work.measure(&*nodes, effort.time / 2).await?);
        }
        median(samples).context("nothing was measured")
    };
    let (payments, cycles) = (rounds(Work::Payments).await?, rounds(Work::Cycles).await?);
    let (memory, store_bytes) = (work::memory(nodes), store_bytes(nodes)?);
    Ok(Stage { name, payments, cycles, memory, store_bytes, restart: nodes.restart().await? })
}

fn store_bytes(nodes: &Nodes) -> Result<u64> {
    let files = process::files(&nodes.payer.store())?;
    Ok(files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum())
}

fn compare(heading: &str, stages: &[Stage]) -> String {
    let [small, large] = stages else { return String::new() };
    let samples = [
        (format!("Payments, {}", small.name), small.payments),
        (format!("Payments, {}", large.name), large.payments),
        (format!("Open, pay, close, {}", small.name), small.cycles),
        (format!("Open, pay, close, {}", large.name), large.cycles),
    ];
    let headings = ["", "PEAK MEMORY", "PAYER'S STORE", "RESTART AFTER A KILL"].map(String::from);
    let sizes = stages.iter().map(|stage| {
        let (memory, store) = (mebibytes(stage.memory), mebibytes(Some(stage.store_bytes)));
        [stage.name.clone(), memory, store, report::time(stage.restart)]
    });
    format!(
        "{}\n\n{}\n\nAt ten times the size, a payment takes {} the time, and open, pay, close {}.",
        report::samples(heading, &samples),
        table([headings].into_iter().chain(sizes)),
        report::times(small.payments.rate / large.payments.rate),
        report::times(small.cycles.rate / large.cycles.rate),
    )
}

//! Whether a node's memory grows with the channels that it has closed.

use crate::{
    args::Effort,
    load::Load,
    nodes::{Nodes, Testbed},
    prelude::*,
    process,
    report::{grouped, mebibytes},
    work::{self, PaymentPath},
};

const STAGES: [u64; 5] = [7500, 25_000, 50_000, 75_000, 100_000];

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let nodes = Nodes::start(testbed, 1, None).await?;
    let row = |cycles: u64| {
        let resident = nodes.pids().into_iter().map(|pid| mebibytes(process::memory(pid)));
        [grouped(cycles as f64)].into_iter().chain(resident).collect::<Vec<_>>()
    };
    let headings = ["RESIDENT AFTER CYCLES", "PAYER", "HUB", "PAYEE"].map(String::from).to_vec();
    let (mut rows, mut done) = (vec![headings, row(0)], 0);
    for stage in STAGES.map(|stage| if effort.is_brief { stage / 2500 } else { stage }) {
        work::cycles(&nodes, Load::counted(Nodes::CONCURRENCY.cycles, stage - done)).await?;
        done = stage;
        rows.push(row(stage));
    }
    nodes.close_and_audit(testbed).await?;
    Ok(table(rows))
}

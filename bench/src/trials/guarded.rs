//! What a distant guardian costs the three nodes that it guards.

use crate::{
    args::Effort,
    load::median,
    nodes::{Guardian, Nodes, Testbed},
    prelude::*,
    report,
    work::Work,
};

/// Each way.
const DELAY: Duration = Duration::from_millis(10);

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let start = || Nodes::start(testbed, 1, None);
    let (alone, mut guarded) = tokio::try_join!(start(), start())?;
    let mut guardian = Guardian::of(&mut guarded, testbed, DELAY).await?;
    let mut rows = Vec::new();
    for work in [Work::Payments, Work::FirstPayment] {
        let (mut without, mut with) = (Vec::new(), Vec::new());
        for _ in 0..effort.rounds {
            without.push(work.measure(&alone, effort.time).await?);
            with.push(work.measure(&guarded, effort.time).await?);
        }
        let (without, with) = median(without).zip(median(with)).context("nothing was measured")?;
        rows.extend([(work.name(), without), ("  with a guardian", with)]);
    }
    tokio::try_join!(alone.close_and_audit(testbed), guarded.close_and_audit(testbed))?;
    guardian.check_running()?;
    Ok(format!(
        "{}\n\nWith one guardian of all three nodes, {DELAY:?} away, payments keep {:.0}% of their \
         rate. The first payment takes {} longer.",
        report::samples("GUARDIAN", &rows),
        100.0 * rows[1].1.rate / rows[0].1.rate,
        report::time(rows[3].1.p50.saturating_sub(rows[2].1.p50)),
    ))
}

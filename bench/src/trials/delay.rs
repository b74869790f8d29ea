//! How many messages, one after another, a first payment takes.

use crate::{
    args::Effort,
    nodes::{Nodes, Testbed},
    prelude::*,
    report,
    work::Work,
};

const DELAY: Duration = Duration::from_millis(10);

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let measure = async |delay| {
        let nodes = Nodes::start(testbed, 1, Some(delay)).await?;
        let sample = Work::FirstPayment.measure(&nodes, effort.time).await?;
        nodes.close_and_audit(testbed).await.map(|()| sample)
    };
    let (near, far) = (measure(Duration::ZERO).await?, measure(DELAY).await?);
    let rows = [("No delay".to_owned(), near), (format!("{DELAY:?} each way"), far)];
    Ok(format!(
        "{}\n\nThat is {:.1} message delays, of which the last is the payee's acknowledgement.",
        report::samples("FIRST PAYMENT", &rows),
        far.p50.saturating_sub(near.p50).div_duration_f64(DELAY),
    ))
}

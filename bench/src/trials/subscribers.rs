//! What subscribers to the payer cost its payments.

use crate::{
    args::Effort,
    load::{PATIENCE, Sample, median},
    nodes::{Nodes, Testbed},
    prelude::*,
    report,
    work::{Work, check},
};

const READERS: usize = 100;

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let nodes = Nodes::start(testbed, 1, None).await?;
    let (mut alone, mut read, mut stalled) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..effort.rounds {
        alone.push(Work::Payments.measure(&nodes, effort.time).await?);
        stalled.push(with_one_stalled(&nodes, effort).await?);
        read.push(with_readers(&nodes, effort).await?);
    }
    nodes.close_and_audit(testbed).await?;
    let [alone, read, stalled] = [alone, read, stalled].map(median);
    let ((alone, read), stalled) = alone.zip(read).zip(stalled).context("nothing was measured")?;
    let rows =
        [("No subscriber", alone), ("100 that read", read), ("One that is stalled", stalled)];
    Ok(format!(
        "{}\n\nPayments keep {:.0}% of their rate with the readers, and {:.0}% with the stalled one.",
        report::samples("PAYMENTS WITH", &rows),
        100.0 * read.rate / alone.rate,
        100.0 * stalled.rate / alone.rate,
    ))
}

async fn with_one_stalled(nodes: &Nodes, effort: Effort) -> Result<Sample> {
    let (mut sender, mut receiver) = nodes.payer.socket().await?;
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "nitro_subscribe" });
    sender.send_text(call.to_string()).await?;
    sender.flush().await?;
    let mut answer = Vec::new();
    receiver.receive_data(&mut answer).await?;
    let answer: serde_json::Value = serde_json::from_slice(&answer)?;
    ensure!(answer.get("result").is_some(), "a subscription was refused: {answer}");
    Work::Payments.measure(nodes, effort.time).await
}

/// Each reader has a connection of its own, and must hear of every wei.
async fn with_readers(nodes: &Nodes, effort: Effort) -> Result<Sample> {
    let mut readers = Vec::new();
    for _ in 0..READERS {
        let events = nodes.payer.client().await?.subscribe(Subscribe::new()).await?;
        readers.push(tokio::spawn(read(events)));
    }
    let before = nodes.paid.get();
    let sample = Work::Payments.measure(nodes, effort.time).await?;
    let heard = tokio::time::timeout(PATIENCE, try_join_all(readers)).await;
    for heard in heard.context("waiting for the subscribers")?? {
        let paid = nodes.paid.get() - before;
        check("what a subscriber heard", heard?, paid.into())?;
    }
    Ok(sample)
}

/// Reads until every channel that it has seen proposed is complete, and gives what they paid.
async fn read(mut events: Subscription) -> Result<Amount> {
    let (mut open, mut paid) = (0_usize, Amount::ZERO);
    loop {
        let event = events.next().await.context("a subscription ended")??;
        let EventData::PaymentChannel(channel) = event.data else { continue };
        open += usize::from(channel.status == ChannelStatus::Proposed);
        if channel.status == ChannelStatus::Complete {
            (open, paid) = (open.saturating_sub(1), paid.saturating_add(channel.paid));
            if open == 0 {
                return Ok(paid);
            }
        }
    }
}

//! The parts of the benchmark on anvil, other than the speed table. Each trial starts its own nodes.

mod cold;
mod delay;
mod guarded;
mod memory;
mod overload;
mod provider;
mod scale;
mod subscribers;

use super::nodes::Testbed;
use crate::{
    args::{Args, Part},
    paid,
    prelude::*,
};

pub(super) async fn run(args: &Args, testbed: &Testbed) -> Result<()> {
    let effort = args.effort();
    let wants = |part, what: &str| {
        args.wants(part).then(|| note(format_args!("Measuring: {what}"))).is_some()
    };
    let show = |text: String| say(format_args!("\n{text}"));
    if wants(Part::Paid, "paid requests") {
        show(paid::run(testbed, effort).await?)?;
    }
    if wants(Part::PaidChannels, "paid requests among many channels") {
        show(paid::among_channels(testbed, effort).await?)?;
    }
    if wants(Part::Guardian, "a distant guardian") {
        show(guarded::run(testbed, effort).await?)?;
    }
    if wants(Part::Channels, "many open channels") {
        show(scale::channels(testbed, effort).await?)?;
    }
    if wants(Part::History, "a long history") {
        show(scale::history(testbed, effort).await?)?;
    }
    if wants(Part::Subscribers, "subscribers") {
        show(subscribers::run(testbed, effort).await?)?;
    }
    if wants(Part::Delay, "slow links") {
        show(delay::run(testbed, effort).await?)?;
    }
    if wants(Part::Overload, "a flood of calls") {
        show(overload::run(testbed, effort).await?)?;
    }
    if wants(Part::Provider, "requests to the chain provider") {
        show(provider::run(testbed, effort).await?)?;
    }
    if wants(Part::Cold, "a fetch with no node running") {
        show(cold::run(testbed, effort).await?)?;
    }
    if wants(Part::Memory, "memory over many channels") {
        show(memory::run(testbed, effort).await?)?;
    }
    Ok(())
}

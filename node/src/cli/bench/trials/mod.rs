//! How our nodes stand up to size, listeners, distance and floods. Each trial has fresh nodes.

mod delay;
mod overload;
mod provider;
mod scale;
mod subscribers;

use super::{Args, Part, nodes::Site};
use crate::cli::output::{note, say};

pub(super) async fn run(args: &Args, site: &Site) -> anyhow::Result<()> {
    let effort = args.effort();
    let wants = |part, what: &str| {
        args.wants(part).then(|| note(format_args!("Measuring: {what}"))).is_some()
    };
    let show = |text: String| say(format_args!("\n{text}"));
    if wants(Part::Channels, "many open channels") {
        show(scale::channels(site, effort).await?)?;
    }
    if wants(Part::History, "a long history") {
        show(scale::history(site, effort).await?)?;
    }
    if wants(Part::Subscribers, "subscribers") {
        show(subscribers::run(site, effort).await?)?;
    }
    if wants(Part::Delay, "slow links") {
        show(delay::run(site, effort).await?)?;
    }
    if wants(Part::Overload, "a flood of calls") {
        show(overload::run(site, effort).await?)?;
    }
    if wants(Part::Provider, "requests to the chain provider") {
        show(provider::run(site, effort).await?)?;
    }
    Ok(())
}

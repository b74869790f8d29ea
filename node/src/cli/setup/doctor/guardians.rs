//! The doctor's check of the node's guardians. None of its findings blocks a payment.

use super::{Inputs, Report, checks};
use crate::{Cover, cli::prelude::*};

const CHECK: &str = "guardians";

pub(super) async fn examine(inputs: &Inputs<'_>, report: &mut Report) {
    if let Some(running) = &inputs.running {
        let units: Units = running.info.tokens.iter().cloned().collect();
        return running.guardians().iter().for_each(|cover| tell(cover, &units, report));
    }
    let named = inputs.builder.iter().flat_map(|builder| &builder.guarding.guardians);
    let tries = named.map(|multiaddr| async move {
        anyhow::Ok(nitro_p2p::probe(multiaddr, &checks::throwaway_key()?).await?.address)
    });
    for tried in join_all(tries).await {
        match tried {
            Ok(address) => report.ok(CHECK, format_args!("{address} answers")),
            Err(error) => {
                let next = "start `nitro guardian` there, or correct the setting guardian";
                report.warn(CHECK, format!("{error:#}"), next);
            }
        }
    }
}

fn tell(cover: &Cover, units: &Units, report: &mut Report) {
    let Cover { address, lag_seconds, uncovered, .. } = cover;
    let amounts: Vec<_> = uncovered.iter().map(|(asset, sum)| units.show(*sum, *asset)).collect();
    let extent = match amounts.join(" and ") {
        none if none.is_empty() => "nothing is uncovered".into(),
        some => format!("up to {some} is uncovered, with a lag of {lag_seconds} s"),
    };
    match &cover.problem {
        None if !cover.has_store => {
            let next =
                "keep this node running until that is done: until then it cannot be restored";
            report.warn(CHECK, format!("{address} is still receiving the store; {extent}"), next);
        }
        None => {
            report.ok(CHECK, format_args!("{address} watches, has gas and has the store; {extent}"))
        }
        Some(problem) => {
            let next = format!("keep this node running meanwhile; by its last answer {extent}");
            report.warn(CHECK, problem, next);
        }
    }
}

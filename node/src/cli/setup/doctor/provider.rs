//! The doctor's checks of what each chain provider serves, against what this node will ask of it.

use humantime::format_duration;
use nitro_chain::{
    chains::Finality,
    evm::{LogRange, Survey},
};

use super::{Inputs, Report};
use crate::cli::prelude::*;

pub(super) const CHECKS: [&str; 5] = ["limits", "logs", "traces", "lag", "usage"];
/// The credits that Infura's free plan allows in a day.
const FREE_CREDITS: u64 = 3_000_000;
/// A round of sending makes about this many requests at once.
const MIN_BURST: usize = 4;
/// An idle node searches the logs of about this much time at once.
const LOG_SPAN: Duration = Duration::from_secs(300);
const MAX_LAG: Duration = Duration::from_secs(60);
const ANOTHER: &str = "add a better provider as a chain-url, before this one";

pub(super) async fn examine(
    inputs: &Inputs<'_>,
    urls: &[String],
    adjudicator: Address,
    report: &mut Report,
) {
    let mut surveys = Vec::new();
    for survey in join_all(urls.iter().map(|url| Survey::of(url, adjudicator))).await {
        match survey {
            Ok(survey) => surveys.push(survey),
            Err(error) => report.warn("provider", error, "correct that chain-url"),
        }
    }
    let Some(best_head) = surveys.iter().map(|survey| survey.head).max() else {
        return report.skip(&CHECKS, "it needs the provider");
    };
    surveys.iter().for_each(|survey| limits(survey, report));
    surveys.iter().for_each(|survey| logs(survey, report));
    traces(&surveys, report);
    surveys.iter().for_each(|survey| lag(survey, best_head, report));
    usage(inputs, report);
}

fn limits(Survey { provider, answered, round_trip, .. }: &Survey, report: &mut Report) {
    let (burst, millis) = (Survey::BURST, round_trip.as_millis());
    let mut message = format!(
        "{provider} answered {answered} of {burst} requests at once, and one in {millis} ms"
    );
    if *answered < MIN_BURST {
        return report.warn("limits", message, ANOTHER);
    }
    if *answered < burst {
        message += "; the node paces itself to that limit";
    }
    report.ok("limits", message);
}

fn logs(Survey { provider, chain, log_range, .. }: &Survey, report: &mut Report) {
    match log_range {
        Ok(LogRange { blocks, is_capped }) => {
            let message = format!("{provider} served the logs of {blocks} blocks in one request");
            if *is_capped && chain.block_time.mul_f64(*blocks as f64) < LOG_SPAN {
                let message = format!("{message} and no more, so catching up after a stop is slow");
                report.warn("logs", message, ANOTHER);
            } else {
                report.ok("logs", message);
            }
        }
        Err(refusal) => {
            let message = format!("{provider} serves no logs: {refusal}");
            report.warn("logs", message, ANOTHER);
        }
    }
}

/// One provider with traces is enough.
fn traces(surveys: &[Survey], report: &mut Report) {
    match surveys.iter().find(|survey| survey.has_traces) {
        Some(survey) => report.ok("traces", format_args!("{} gives them", survey.provider)),
        None => report.warn(
            "traces",
            "no provider gives traces. Challenges are still answered, but a peer that calls the \
             adjudicator through another contract can freeze the funds of that channel",
            "add a chain-url that serves debug_traceTransaction or trace_transaction",
        ),
    }
}

fn lag(survey: &Survey, best_head: u64, report: &mut Report) {
    let Survey { provider, chain, head, backend_lag, finality_lag, .. } = survey;
    let behind = best_head.saturating_sub(*head).saturating_add(*backend_lag);
    let tag = match chain.finality {
        Finality::Finalized => "`finalized`",
        Finality::Safe => "`safe`",
        Finality::Depth(_) => "confirmed",
    };
    let finality = match finality_lag {
        Some(lag) => format!("its {tag} block is {} older than its head", format_duration(*lag)),
        None => {
            format!("it names no {tag} block, so the node waits {} blocks", chain.fallback_depth)
        }
    };
    let message =
        format!("{provider} was up to {behind} blocks behind the newest seen; {finality}");
    if finality_lag.is_none() || chain.block_time.mul_f64(behind as f64) > MAX_LAG {
        report.warn("lag", message, ANOTHER);
    } else {
        report.ok("lag", message);
    }
}

fn usage(inputs: &Inputs<'_>, report: &mut Report) {
    let channels = inputs.running.as_ref().map_or(0, |running| running.live_channels()).max(1);
    let evm::Usage { requests, credits } = evm::daily_requests(channels);
    let plural = if channels == 1 { "" } else { "s" };
    let message = format!(
        "with {channels} live channel{plural} on a public chain, the idle node makes about \
         {requests} requests a day. They cost {credits} of Infura's credits, of which its free \
         plan has {FREE_CREDITS}"
    );
    if credits > FREE_CREDITS {
        report.warn("usage", message, "use a paid plan, or a node of your own");
    } else {
        report.ok("usage", message);
    }
}

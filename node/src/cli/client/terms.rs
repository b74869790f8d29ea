//! How a hub's terms read in a terminal.

use super::views::{each, millionths, seconds};
use crate::cli::prelude::*;

pub(super) fn page(terms: &Terms, units: &Units) -> String {
    let header = ["ASSET", "MAX DEPOSIT", "IN ALL", "AVAILABLE", "CAPACITY FEE", "CHANNEL FEE"];
    let rows = terms.assets.iter().map(|terms| row(terms, units));
    let [min, max] = [terms.min_challenge_duration, terms.max_challenge_duration].map(seconds);
    let mut rest = vec![
        (
            "Challenge duration",
            format!("{}; accepts {min} to {max}", seconds(terms.challenge_duration)),
        ),
        ("Holds messages", if terms.serves_mailbox { "yes" } else { "no" }.into()),
    ];
    if terms.assets.iter().any(|terms| !terms.max_deposit.is_zero()) {
        rest.push(("Frees idle capacity", idle_period(terms)));
    }
    rest.extend(each("Other terms for", &terms.overridden));
    format!("{}\n\n{}", table([header.map(String::from)].into_iter().chain(rows)), fields(rest))
}

pub(super) fn idle_period(terms: &Terms) -> String {
    terms.free_idle_after.map_or("never".into(), |period| format!("after {}", seconds(period)))
}

pub(super) fn channel_fee(terms: &AssetTerms, units: &Units) -> String {
    let flat = units.show(terms.channel_fee, terms.asset);
    match terms.channel_fee_ppm {
        0 => flat,
        parts if terms.channel_fee.is_zero() => millionths(parts),
        parts => format!("{flat} + {}", millionths(parts)),
    }
}

fn row(terms: &AssetTerms, units: &Units) -> [String; 6] {
    let show = |amount| units.show(amount, terms.asset);
    [
        units.symbol(terms.asset),
        show(terms.max_deposit),
        terms.max_total_deposit.map_or("no limit".into(), show),
        show(terms.available),
        millionths(terms.capacity_fee_ppm),
        channel_fee(terms, units),
    ]
}

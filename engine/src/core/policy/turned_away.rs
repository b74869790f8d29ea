//! Counts the payment channels that the node refuses, by cause, and logs one of each cause a minute.

use std::collections::BTreeMap;

use nitro_protocols::Millis;

use super::Policy;
use crate::{
    api::{Error, ErrorKind},
    figures::RefusalCause,
};

const LOG_GAP: Millis = 60_000;

#[derive(Default)]
pub(super) struct TurnedAway {
    counts: BTreeMap<RefusalCause, u64>,
    logged_at: BTreeMap<RefusalCause, Millis>,
}

impl Policy {
    pub(crate) fn note_refusal(&mut self, error: &Error, now: Millis) {
        let cause = match error.kind {
            ErrorKind::InsufficientFunds => RefusalCause::Capacity,
            ErrorKind::Busy => RefusalCause::Places,
            ErrorKind::NoLedger => RefusalCause::NoLedger,
            _ => RefusalCause::Terms,
        };
        let TurnedAway { counts, logged_at } = &mut self.turned_away;
        *counts.entry(cause).or_default() += 1;
        if logged_at.get(&cause).is_none_or(|at| at.abs_diff(now) >= LOG_GAP) {
            logged_at.insert(cause, now);
            tracing::warn!(
                cause = cause.name(),
                reason = error.message,
                "refused a payment channel"
            );
        }
    }

    pub(crate) fn refused(&self) -> &BTreeMap<RefusalCause, u64> {
        &self.turned_away.counts
    }
}

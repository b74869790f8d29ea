//! When a spending limit renews.

use jiff::tz::Offset;
use nitro_protocols::{Amount, Millis};

use crate::api::{AccessToken, Allowance, Period, Timestamp};

const HOUR: Millis = 3_600_000;
pub(super) const DAY: Millis = 24 * HOUR;
/// The Unix epoch was a Thursday.
const EPOCH_AFTER_MONDAY: Millis = 3 * DAY;

/// The start of the period after the one that holds `now`.
pub(super) fn end_of(period: Period, now: Millis) -> Timestamp {
    let next = |at: Millis, length: Millis| (at / length + 1).saturating_mul(length);
    Timestamp(match period {
        Period::Hour => next(now, HOUR),
        Period::Day => next(now, DAY),
        Period::Week => next(now + EPOCH_AFTER_MONDAY, 7 * DAY) - EPOCH_AFTER_MONDAY,
        Period::Month => {
            let time = jiff::Timestamp::from_millisecond(now as i64).unwrap_or_default();
            let date = Offset::UTC.to_datetime(time).date();
            next(now, DAY) + u64::from(date.days_in_month().abs_diff(date.day())) * DAY
        }
    })
}

impl Allowance {
    /// The allowance at `now`. What is locked carries over into a new period, since the token can
    /// still spend it. A clock that is set back renews nothing.
    pub(super) fn at(self, now: Millis) -> Self {
        match (self.period, self.renews_at) {
            (Some(period), Some(at)) if at.0 <= now => {
                Self { spent: Amount::ZERO, renews_at: Some(end_of(period, now)), ..self }
            }
            _ => self,
        }
    }
}

impl AccessToken {
    /// Renews its limits, and drops the approvals that have lapsed.
    pub(super) fn advance(&mut self, now: Millis) {
        self.limits.iter_mut().flatten().for_each(|limit| *limit = limit.at(now));
        self.approvals.retain(|approval| now < approval.expires_at.0);
    }

    /// The token as callers see it at `now`.
    pub(crate) fn at(&self, now: Millis) -> Self {
        let mut token = self.clone();
        token.advance(now);
        token
    }
}

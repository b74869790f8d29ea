//! What the commands that export records share: the period, amounts in whole units, and safe cells.

use std::ops::Range;

use super::session::Session;
use crate::cli::prelude::*;

const DAY_MS: u64 = 86_400_000;

#[derive(clap::Args)]
pub(in crate::cli) struct Period {
    /// Only from then on: a day in UTC, an RFC 3339 time, or how long ago, like 30d
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// Only before then, or up to the end of that day
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
}

impl Period {
    /// In Unix milliseconds.
    pub(super) fn span(&self) -> Result<Range<u64>> {
        let span = self.since.map_or(0, |at| at.start)..self.until.map_or(u64::MAX, |at| at.end);
        ensure!(!span.is_empty(), "--since must be before --until");
        Ok(span)
    }

    /// The start and the end, as far as they were given.
    pub(super) fn bounds(&self) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let span = self.span()?;
        Ok((self.since.and(Some(Timestamp(span.start))), self.until.and(Some(Timestamp(span.end)))))
    }
}

/// A time as typed, in Unix milliseconds. A date spans its whole day; any other time has `start ==
/// end`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Moment {
    start: u64,
    end: u64,
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = trim(text).to_ascii_uppercase();
        if let Some(start) = time(&format!("{text}T00:00:00")) {
            return Ok(Self { start, end: start + DAY_MS });
        }
        // A bare number could be a year or a Unix time.
        let ago = text.parse::<Seconds>().ok().filter(|_| text.parse::<u64>().is_err());
        let ago = ago.map(|ago| Timestamp::now().0.saturating_sub(ago.0.saturating_mul(1000)));
        let at = time(&text).or(ago).map(|at| Self { start: at, end: at });
        at.ok_or("a time is like 2026-01-31, 2026-01-31T12:00:00Z or, for 30 days ago, 30d")
    }
}

/// RFC 3339 in milliseconds. Without an offset it is in UTC.
fn time(text: &str) -> Option<u64> {
    let (local, ahead_ms) = match text.rfind(['+', '-']).filter(|at| *at > "2026-01-31".len()) {
        Some(at) => {
            let (hours, minutes) = text[at + 1..].split_once(':')?;
            let hours = hours.parse::<i64>().ok().filter(|hours| *hours < 24)?;
            let minutes = minutes.parse::<i64>().ok().filter(|minutes| *minutes < 60)?;
            let sign = if text[at..].starts_with('-') { -1 } else { 1 };
            (&text[..at], sign * (hours * 60 + minutes) * 60_000)
        }
        None => (text, 0),
    };
    let since = humantime::parse_rfc3339_weak(local).ok()?.duration_since(std::time::UNIX_EPOCH);
    u64::try_from(since.ok()?.as_millis()).ok()?.checked_add_signed(-ahead_ms)
}

/// `amount` in whole units. It is empty for a token that the node no longer allows, whose decimals
/// are unknown.
pub(super) fn value(session: &Session, amount: Amount, asset: Address) -> String {
    let token = session.info.tokens.iter().find(|token| token.address == asset);
    let decimals = if asset == Address::ZERO { Some(18) } else { token.map(|t| t.decimals) };
    decimals.map(|decimals| amount.to_decimal(decimals.into())).unwrap_or_default()
}

/// [`value`] with a sign, if the asset's decimals are known.
pub(super) fn signed_value(
    session: &Session,
    amount: SignedAmount,
    asset: Address,
) -> Option<String> {
    let size = Some(value(session, amount.size(), asset)).filter(|size| !size.is_empty())?;
    Some(if amount.is_negative() { format!("-{size}") } else { size })
}

/// Text that neither a spreadsheet nor a terminal would act on. Some spreadsheets also start a
/// cell after a semicolon.
pub(super) fn escape_cell(text: &str) -> String {
    let cell = |text: &str| {
        let start = text.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{text}", if is_formula { "'" } else { "" })
    };
    escape(text).split_inclusive(';').map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_write_it() {
        let day = 1_769_817_600_000;
        assert_eq!(" 2026-01-31\r\n".parse(), Ok(Moment { start: day, end: day + DAY_MS }));
        let noon = day + DAY_MS / 2;
        for text in [
            "2026-01-31T12:00:00Z",
            "2026-01-31t12:00:00.000z",
            "2026-01-31 12:00:00",
            "2026-01-31T14:30:00+02:30",
            "2026-01-31T07:00:00-05:00",
        ] {
            assert_eq!(text.parse(), Ok(Moment { start: noon, end: noon }), "{text}");
        }
        let before = Timestamp::now().0;
        let ago = "1d".parse::<Moment>().unwrap().start + DAY_MS;
        assert!((before..=Timestamp::now().0).contains(&ago));
        for text in ["", "2026", "2026-02-30", "31/01/2026", "2026-01-31T12:00:00+25:00", "é-é"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }
}

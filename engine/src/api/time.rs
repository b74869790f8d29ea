//! Times and durations as callers write them.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the Unix epoch. In JSON it is an RFC 3339 string in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub u64);

/// The last moment that RFC 3339 can write.
const END_OF_9999_MS: u64 = 253_402_300_799_999;

impl Timestamp {
    pub fn now() -> Self {
        Self::of(SystemTime::now())
    }

    fn of(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(since.as_millis() as u64)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(self.0.min(END_OF_9999_MS));
        humantime::format_rfc3339_millis(time).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let visitor = NumberOrText {
            what: "an RFC 3339 time",
            parse: |text| {
                let time = humantime::parse_rfc3339(text).map_err(|error| error.to_string())?;
                Ok(Self::of(time).0)
            },
        };
        deserializer.deserialize_any(visitor).map(Self)
    }
}

/// A duration in whole seconds, read from a number or from text like `90s` or `24h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Seconds(pub u64);

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // In lower case, `5M` is minutes, as whoever types it means, and not months.
        let text = text.trim().to_ascii_lowercase();
        if let Ok(seconds) = text.parse() {
            return Ok(Self(seconds));
        }
        match humantime::parse_duration(&text) {
            Ok(duration) if duration.subsec_nanos() == 0 => Ok(Self(duration.as_secs())),
            _ => Err("a duration is whole seconds, like 90, 90s, 15m, 24h or 7d".into()),
        }
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(Duration::from(*self)).fmt(f)
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::from_secs(seconds.0)
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let visitor = NumberOrText {
            what: "a duration: whole seconds, or text like \"24h\"",
            parse: |text| text.parse().map(|Self(seconds)| seconds),
        };
        deserializer.deserialize_any(visitor).map(Self)
    }
}

struct NumberOrText {
    what: &'static str,
    parse: fn(&str) -> Result<u64, String>,
}

impl de::Visitor<'_> for NumberOrText {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.what)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<u64, E> {
        Ok(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<u64, E> {
        value.try_into().map_err(|_| E::invalid_value(de::Unexpected::Signed(value), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<u64, E> {
        (self.parse)(text).map_err(E::custom)
    }
}

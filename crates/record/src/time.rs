use std::{fmt, ops, str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

/// A moment, to the millisecond, between 1970 and the year 9000. Written as RFC 3339, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(i64);

impl Time {
    pub const MAX: Time = Time(221_845_392_000_000);

    /// The nearest moment in range, so that no clock, however wrong, keeps an event out.
    pub fn from_ms(ms: i64) -> Time {
        Time(ms.clamp(0, Time::MAX.0))
    }

    pub fn ms(self) -> i64 {
        self.0
    }

    /// The first moment after a period that is said to last until `text`. A date is part of the period, to its end in UTC.
    pub fn parse_end(text: &str) -> Result<Time, &'static str> {
        let is_date = !text.contains(':');
        text.parse().map(|time: Time| if is_date { time + Duration::from_secs(86_400) } else { time })
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

fn whole_ms(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time::from_ms(self.0.saturating_add(whole_ms(span)))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, span: Duration) -> Time {
        Time::from_ms(self.0.saturating_sub(whole_ms(span)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Time {
    type Err = &'static str;

    /// Takes RFC 3339, a time as the console shows it, or a date, which means its first moment in UTC.
    fn from_str(text: &str) -> Result<Time, Self::Err> {
        let text = text.trim();
        text.parse()
            .or_else(|_| text.to_uppercase().replace(" UTC", "Z").parse())
.or_else(|_| format!("{text}T00:00:00Z").parse())
            .map(|stamp: Timestamp| Time::from_ms(stamp.as_millisecond()))
            .map_err(|_| "a time is a date such as 2026-03-02, or RFC 3339 with its offset, such as 2026-03-02T14:05:00Z")
    }
}

/// A length of time as people type it: `250ms`, `10s`, `15m`, `2h`, `30d`, `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("a period is a positive number with its unit, such as 250ms, 10s, 15m, 2h or 30d")]
pub struct BadPeriod;

impl FromStr for Period {
    type Err = BadPeriod;

    fn from_str(text: &str) -> Result<Period, BadPeriod> {
        let span: jiff::Span = text.trim().to_lowercase().parse().map_err(|_| BadPeriod)?;
        let exact = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
        let duration = exact.ok().and_then(|exact| Duration::try_from(exact).ok());
        duration.filter(|duration| !duration.is_zero()).map(Period).ok_or(BadPeriod)
    }
}

impl Period {
    /// For `deserialize_with`, where `0s` is allowed too.
    pub fn or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        match String::deserialize(deserializer)?.trim() {
            "0" | "0s" | "0m" | "0h" | "0d" => Ok(Duration::ZERO),
            text => text.parse().map(|Period(duration)| duration).map_err(de::Error::custom),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = self.0.as_millis();
        let (size, unit) = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")]
            .into_iter()
            .find(|(size, _)| ms.is_multiple_of(*size))
            .unwrap_or((1, "ms"));
        write!(f, "{}{unit}", ms / size)
    }
}

macro_rules! serde_as_text {
    ($($name:ident),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
serde_as_text!(Time, Period);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_type_them() {
        for text in
            ["2026-03-02", " 2026-03-02T00:00:00Z", "2026-03-02 01:00:00+01:00", "2026-03-02 00:00:00 UTC"]
        {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2026-03-02T00:00:00.000Z");
        }
        for ambiguous in ["02/03/2026", "2026-03-02T14:05:00", ""] {
            assert!(ambiguous.parse::<Time>().is_err());
        }
        assert_eq!(Time::from_ms(i64::MAX).to_string(), "9000-01-01T00:00:00.000Z");
    }

    #[test]
    fn a_date_that_ends_a_period_is_part_of_it() {
        let end = |text| Time::parse_end(text).unwrap().to_string();
        assert_eq!(end("2026-12-31 "), "2027-01-01T00:00:00.000Z");
        assert_eq!(end("2026-12-31T00:00:00Z"), "2026-12-31T00:00:00.000Z");
    }

    #[test]
    fn periods_read_as_people_type_them() {
        for (text, shown) in [("250ms", "250ms"), ("10 S", "10s"), ("1h 30m", "90m"), ("2 weeks", "14d")] {
            assert_eq!(text.parse::<Period>().unwrap().to_string(), shown);
        }
        for bad in ["10", "0s", "-5m", "soon"] {
            assert!(bad.parse::<Period>().is_err());
        }
    }
}

//! Times as people type and read them. All are UTC.

use std::time::Duration;

use countersign_record::{Period, Time};
use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::Value;

use super::link::Link;
use crate::{
    error::{Error, Result},
    http::Fields,
};

pub(super) const DAY: Duration = Duration::from_secs(86_400);
const FORMS: &str = "a time is 2h (ago), 14:05, 2026-03-02, 2026-03-02 14:05 or RFC 3339";

/// Takes `since` and `until`, in more forms than the API does.
pub(super) fn read_range(fields: &mut Fields, now: Time) -> Result<(Option<Time>, Option<Time>)> {
    read_range_if(fields, now, |_| Ok(()))
}

/// `check_end` may refuse the text of `until`.
pub(super) fn read_range_if(
    fields: &mut Fields,
    now: Time,
    check_end: fn(&str) -> Result<(), &'static str>,
) -> Result<(Option<Time>, Option<Time>)> {
    let since = fields.read("since", "", Value::default, |text| parse(text, now, now))?;
    let until = fields.read("until", "", Value::default, |text| {
        check_end(text)?;
        Time::parse_end(text).or_else(|_| parse(text, now, since.map_or(now, |since| since + DAY)))
    })?;
    if since.zip(until).is_some_and(|(since, until)| until <= since) {
        return Err(Error::Invalid("parameter `until`: it must be later than `since`".into()));
    }
    Ok((since, until))
}

/// The same address with dates, if it has a bare time of day, which would mean another day tomorrow.
pub(super) fn pin_times_of_day(here: &Link, now: Time) -> Option<Link> {
    let is_bare = |name: &str| here.get(name).is_some_and(|text| text.contains(':') && !text.contains('-'));
    if !is_bare("since") && !is_bare("until") {
        return None;
    }
    let (since, until) = read_range(&mut Fields::from_pairs(here.query().as_bytes()).ok()?, now).ok()?;
    let bare = [("since", since), ("until", until)].into_iter().filter(|(name, _)| is_bare(name));
    Some(bare.fold(here.clone(), |link, (name, time)| link.with(name, time.map(typed).unwrap_or_default())))
}

/// A time of day is the last such one up to `latest`.
fn parse(text: &str, now: Time, latest: Time) -> Result<Time, &'static str> {
    if let Ok(time) = text.parse().or_else(|_| format!("{text}Z").parse()) {
        return Ok(time);
    }
    if !text.contains(':') {
        return text.trim_end_matches("ago").parse().map(|Period(ago)| now - ago).map_err(|_| FORMS);
    }
    let of_day = ["%H:%M", "%H:%M:%S"].into_iter().find_map(|form| civil::Time::strptime(form, text).ok());
    let past_midnight = of_day.ok_or(FORMS)?.duration_since(civil::Time::midnight()).unsigned_abs();
    let time = floor(latest, DAY) + past_midnight;
    Ok(if time > latest { time - DAY } else { time })
}

pub(super) fn floor(time: Time, step: Duration) -> Time {
    Time::from_ms(time.ms() - time.ms() % (step.as_millis() as i64).max(1))
}

/// `pattern` is as for `strftime`.
pub(super) fn format(time: Time, pattern: &str) -> String {
    let stamp = Timestamp::from_millisecond(time.ms()).unwrap_or_default();
    TimeZone::UTC.to_datetime(stamp).strftime(pattern).to_string()
}

/// As a filter takes it.
pub(super) fn typed(time: Time) -> String {
    format(time, if time.ms() % 60_000 == 0 { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d %H:%M:%S%.f" })
}

/// Such as `5 min ago` or `in 2 h`.
pub(super) fn relative(time: Time, now: Time) -> String {
    match now.since(time).max(time.since(now)) {
        span if span.as_secs() < 5 => "just now".into(),
        span if time < now => format!("{} ago", length(span)),
        span => format!("in {}", length(span)),
    }
}

pub(super) fn length(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 60..3600 => format!("{} min", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(query: &str) -> Result<String> {
        let now = "2026-03-03T03:00:00Z".parse().unwrap();
        let (since, until) = read_range(&mut Fields::from_pairs(query.as_bytes())?, now)?;
        Ok([since, until].map(|time| time.map(typed).unwrap_or_default()).join(" to "))
    }

    #[test]
    fn at_three_in_the_morning_the_afternoon_is_yesterdays() {
        for (query, meant) in [
            ("since=14:00&until=14:10", "2026-03-02 14:00 to 2026-03-02 14:10"),
            ("since=2:55&until=03:05:30", "2026-03-03 02:55 to 2026-03-03 03:05:30"),
            ("since=23:00&until=01:00", "2026-03-02 23:00 to 2026-03-03 01:00"),
            ("since=2026-02-01+14:00&until=14:10", "2026-02-01 14:00 to 2026-02-01 14:10"),
            ("since=2H+ago&until=", "2026-03-03 01:00 to "),
            ("until=2026-03-02T15:05:00%2B01:00", " to 2026-03-02 14:05"),
            ("since=2026-03-02", "2026-03-02 00:00 to "),
            ("since=2026-03-02&until=2026-03-02", "2026-03-02 00:00 to 2026-03-03 00:00"),
            ("until=2026-03-02+14:05:00+UTC", " to 2026-03-02 14:05"),
            ("until=2026-03-02+14:05", " to 2026-03-02 14:05"),
        ] {
            assert_eq!(range(query).unwrap(), meant);
        }
        for unclear in ["since=02/03/2026", "since=14", "since=25:00", "since=14:00+CET", "since=1h&until=2h"]
        {
            assert!(range(unclear).is_err(), "{unclear}");
        }
    }
}

//! Outcomes over time, as stacked bars. It is SVG, whose attributes need no inline style.

use std::time::Duration;

use countersign_api::{Bucket, Stats};
use countersign_record::Time;
use countersign_store::search::ActionFilter;
use maud::{Markup, html};

use super::{
    components::{counted, grouped, label},
    events::{OUTCOMES, outcome},
};
use crate::{
    access::Viewer,
    console::{link::Link, times},
    error::Result,
    search,
};

const MOST_BARS: u64 = 96;
const STEPS_IN_MINUTES: [u64; 10] = [1, 2, 5, 15, 30, 60, 120, 180, 360, 720];
const AXIS_LABELS: usize = 6;
const HEIGHT: f64 = 100.0;

struct Scale {
    start: Time,
    step: Duration,
    bars: usize,
}

/// Counts exactly what `filter` selects. Above a list, it leaves out what has been deleted, as the list does.
pub(crate) async fn outcomes(
    viewer: &Viewer,
    filter: &ActionFilter,
    here: &Link,
    with_deleted: bool,
) -> Result<Markup> {
    let by_day = search::stats(viewer, filter, Bucket::Day, with_deleted).await?;
    let until = filter.actor.until.unwrap_or(viewer.tenant().now());
    let since = filter.actor.since.or(by_day.items.first().map(|count| count.start)).unwrap_or(until);
    let scale = Scale::covering(since.min(until), until);
    let stats = match scale.bucket() {
        Bucket::Day => by_day,
        finer => search::stats(viewer, filter, finer, with_deleted).await?,
    };
    let period = match (filter.actor.since.map(times::typed), filter.actor.until.map(times::typed)) {
        (None, None) => "in all".into(),
        (Some(since), None) => format!("since {since} UTC"),
        (None, Some(until)) => format!("before {until} UTC"),
        (Some(since), Some(until)) => format!("from {since} to {until} UTC"),
    };
    Ok(html! {
        figure.chart {
            figcaption {
                p { b { (counted(stats.total, "attempt")) } " " span.muted { (period) } }
                ul.legend {
                    @for category in OUTCOMES.iter().flat_map(|(_, categories)| *categories) {
                        @if let Some(count) = stats.by_category.get(*category) {
                            li { a href=(here.with("category", category)) { (outcome(category)) " " b { (grouped(*count)) } } }
                        }
                    }
                }
            }
            @if stats.total > 0 { (plot(&scale, &stats, here, filter.actor.since, filter.actor.until)) }
        }
    })
}

fn plot(scale: &Scale, stats: &Stats, here: &Link, since: Option<Time>, until: Option<Time>) -> Markup {
    // The outer bars end where the filter does. With no end, the last also has what a host has dated in the future.
    let period = |bar: usize| {
        let from = scale.start_of(bar).max(since.unwrap_or_default());
        let link = here.with("since", times::typed(from));
        match if bar + 1 < scale.bars { Some(scale.start_of(bar + 1)) } else { until } {
            Some(to) => (from, link.with("until", times::typed(to))),
            None => (from, link),
        }
    };
    let mut bars = vec![[0; OUTCOMES.len()]; scale.bars];
    for item in &stats.items {
        let layer = OUTCOMES.iter().position(|(_, categories)| categories.contains(&&*item.category));
        if let Some((bar, layer)) = bars.get_mut(scale.bar_of(item.start).min(scale.bars - 1)).zip(layer) {
            bar[layer] += item.count;
        }
    }
    let highest = bars.iter().map(|bar| bar.iter().sum()).max().unwrap_or(1).max(1);
    let height = |count: i64| count as f64 * HEIGHT / highest as f64;
    let across = |bar: usize| format!("{:.2}%", bar as f64 * 100.0 / scale.bars as f64);
    let summary: Vec<_> =
        stats.by_category.iter().map(|(word, count)| format!("{}: {count}", label(word))).collect();
    html! {
        div.plot {
            span.highest { (grouped(highest)) }
            svg.bars viewBox={ "0 0 " (scale.bars) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label=(summary.join(", ")) {
                @for (at, bar) in bars.iter().enumerate().filter(|(_, bar)| bar.iter().any(|count| *count > 0)) {
                    @let (from, link) = period(at);
                    a href=(link) tabindex="-1" {
                        title { (counted(bar.iter().sum(), "attempt")) " from " (times::typed(from)) }
                        rect.column x=(at) y="0" width="1" height=(HEIGHT) {}
                        @for (layer, (tone, _)) in OUTCOMES.iter().enumerate().filter(|(layer, _)| bar[*layer] > 0) {
                            rect class=(tone.class()) x={ (at) ".12" } width="0.76"
                                y=(format!("{:.2}", HEIGHT - height(bar[..=layer].iter().sum())))
                                height=(format!("{:.2}", height(bar[layer]))) {}
                        }
                    }
                }
            }
            svg.axis aria-hidden="true" {
                @for (at, text) in scale.labels() {
                    line x1=(across(at)) x2=(across(at)) y1="0" y2="16" {}
                    text x=(across(at)) dx="5" y="15" { (text) }
                }
            }
        }
    }
}

impl Scale {
    /// Bars begin at round times, and each is a whole number of the buckets that it counts.
    fn covering(since: Time, until: Time) -> Scale {
        let needed = (until.since(since).as_secs() / 60).div_ceil(MOST_BARS);
        let minutes = STEPS_IN_MINUTES.into_iter().find(|step| *step >= needed);
        let step = Duration::from_secs(60 * minutes.unwrap_or(needed.next_multiple_of(24 * 60)));
        let start = times::floor(since, step);
        Scale { start, step, bars: until.since(start).as_millis().div_ceil(step.as_millis()).max(1) as usize }
    }

    fn bucket(&self) -> Bucket {
        let fits = |bucket: &Bucket| self.step.as_millis() >= bucket.ms() as u128;
        [Bucket::Day, Bucket::Hour].into_iter().find(fits).unwrap_or(Bucket::Minute)
    }

    fn start_of(&self, bar: usize) -> Time {
        self.start + self.step * bar as u32
    }

    fn bar_of(&self, time: Time) -> usize {
        (time.since(self.start).as_millis() / self.step.as_millis()) as usize
    }

    /// At round times, and not so near the end that the text would be cut.
    fn labels(&self) -> impl Iterator<Item = (usize, String)> {
        let (step, length) = (self.step.as_secs() / 60, self.step * self.bars as u32);
        let needed = step * (self.bars / AXIS_LABELS).max(1) as u64;
        let round = STEPS_IN_MINUTES
            .into_iter()
            .chain([1440, 2880])
            .find(|it| *it * 4 >= needed * 3 && it % step == 0);
        let every = Duration::from_secs(60 * round.unwrap_or(needed.next_multiple_of(step.max(1440))));
        (0..self.bars - self.bars / 20).filter_map(move |bar| {
            let time = self.start_of(bar);
            let pattern = match times::floor(time, times::DAY) == time {
                _ if length > times::DAY * 300 => "%Y-%m-%d",
                true => "%a %-d %b",
                false => "%H:%M",
            };
            (times::floor(time, every) == time).then(|| (bar, times::format(time, pattern)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_gets_a_few_bars_that_cover_it() {
        let since = Time::from_ms(1_772_460_307_123);
        let lengths = (0..48).map(|power| since + Duration::from_millis(1 << power));
        for until in lengths.chain([Time::default(), Time::MAX]) {
            let scale = Scale::covering(since, until);
            assert!(scale.bars <= MOST_BARS as usize + 2, "{until}");
            assert!(scale.start <= since && scale.start_of(scale.bars) >= until, "{until}");
            assert_eq!(scale.step.as_millis() % scale.bucket().ms() as u128, 0, "{until}");
            assert!((1..=2 * AXIS_LABELS).contains(&scale.labels().count()), "{until}");
        }
    }
}

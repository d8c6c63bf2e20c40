//! What was measured, and how it stands to the targets.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use anyhow::Result;

/// Each is the first figure over the second.
const RATIOS: [(&str, &str, &str); 7] = [
    ("trickle_ratio", "trickle_records_per_s", "baseline_single_events_per_s"),
    ("backlog_ratio", "backlog_records_per_s", "baseline_batch100_events_per_s"),
    ("verify_ratio", "backlog_verify_records_per_s", "baseline_verify_events_per_s"),
    ("bytes_ratio", "backlog_bytes_per_record", "baseline_bytes_per_event"),
    ("trickle_verify_ratio", "trickle_verify_records_per_s", "baseline_verify_events_per_s"),
    ("trickle_audit_ratio", "trickle_audit_records_per_s", "baseline_verify_events_per_s"),
    ("trickle_bytes_ratio", "trickle_bytes_per_record", "baseline_bytes_per_event"),
];

#[derive(Default)]
pub struct Figures(BTreeMap<String, f64>);

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Figures {
    pub fn set(&mut self, key: &str, value: f64) {
        let value = (value * 1000.0).round() / 1000.0;
        eprintln!("  {key} = {value}");
        self.0.insert(key.into(), value);
    }

    pub fn report(mut self, file: &Path) -> Result<()> {
        use Target::{AtLeast, AtMost};
        for (key, ours, theirs) in RATIOS {
            if let Some((ours, theirs)) = self.0.get(ours).zip(self.0.get(theirs)) {
                self.set(key, ours / theirs);
            }
        }
        let two_syncs = 2.0 * self.0.get("fsync_ms").unwrap_or(&0.0);
        let targets = [
            ("working day, against one event a transaction", "trickle_ratio", AtLeast(2.0)),
            ("its keyless verification, against the SQL check", "trickle_verify_ratio", AtLeast(2.0)),
            ("its disk, against a row", "trickle_bytes_ratio", AtMost(0.9)),
            ("its verification by the server, against the SQL check", "trickle_audit_ratio", AtLeast(0.15)),
            ("backlog, against 100 events a transaction", "backlog_ratio", AtLeast(2.0)),
            ("keyless verification, against the SQL check", "verify_ratio", AtLeast(5.0)),
            ("disk for a backlog record, against a row", "bytes_ratio", AtMost(0.8)),
            ("slowest filter's first page at 10 million records", "query_p95_ms", AtMost(20.0)),
            ("largest growth of a filter's time from 1 million", "query_growth", AtMost(2.0)),
            ("a year's stats", "stats_p95_ms", AtMost(100.0)),
            ("slowest filter's stats over 30 days", "filtered_stats_p95_ms", AtMost(200.0)),
            ("time that the gateway adds to a call", "gateway_overhead_ms", AtMost(two_syncs + 1.0)),
            ("time that the broker adds to a request", "broker_added_ms", AtMost(3.0)),
            (
                "a download through it on loopback, against a direct one",
                "broker_download_ratio",
                AtLeast(0.8),
            ),
            ("the same at one gigabit a second", "broker_gigabit_download_ratio", AtLeast(0.8)),
            ("memory that a download of 1 GB adds", "broker_download_added_mib", AtMost(50.0)),
            ("a hook, at the median", "hook_ms", AtMost(10.0)),
            ("what 1,000 rules add to the hook before a call", "hook_rules_added_ms", AtMost(2.0)),
            ("a hook, at p99", "hook_p99_ms", AtMost(25.0)),
            ("a hook while the gateway is stalled, at p99", "hook_stalled_p99_ms", AtMost(50.0)),
            ("from action to searchable", "searchable_p99_ms", AtMost(250.0)),
            ("from action to receipt", "receipt_p99_ms", AtMost(1500.0)),
            ("from a record's arrival to its alert at a webhook", "alert_p99_ms", AtMost(2000.0)),
            ("what the scheduled pass costs a trickle, in percent", "pass_cost_percent", AtMost(20.0)),
            ("what alerts cost a trickle, in percent", "alerts_trickle_cost_percent", AtMost(10.0)),
            ("what alerts cost a backlog, in percent", "alerts_backlog_cost_percent", AtMost(10.0)),
            ("server memory with 10,000 gateways", "server_rss_mib", AtMost(1024.0)),
            ("idle gateway, unlocked", "gateway_rss_mib", AtMost(30.0)),
        ];
        println!("| measure | key | figure | target | met |\n|---|---|---|---|---|");
        for (measure, key, target) in targets {
            let Some(&figure) = self.0.get(key) else { continue };
            let (sign, bound, is_met) = match target {
                AtLeast(bound) => ("≥", bound, figure >= bound),
                AtMost(bound) => ("≤", bound, figure <= bound),
            };
            println!(
                "| {measure} | `{key}` | {figure:.2} | {sign} {bound:.2} | {} |",
                if is_met { "yes" } else { "no" }
            );
        }
        fs::write(file, serde_json::to_string_pretty(&self.0)? + "\n")?;
        println!("\nAll figures are in {}.", file.display());
        Ok(())
    }
}

/// By nearest rank. Not a number if there are no samples.
pub fn percentile_ms(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort_unstable();
    let rank = (samples.len() * percent).div_ceil(100).saturating_sub(1);
    samples.get(rank).map_or(f64::NAN, |sample| sample.as_secs_f64() * 1000.0)
}

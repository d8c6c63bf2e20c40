//! The working day of connected hosts, which send a record or two at a time: first as fast as the server takes them, then at half that rate.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Result, ensure};
use countersign_clock::Clock;
use countersign_wire::rpc::ship_request::Message as Up;
use tokio::time::Instant;

use crate::{
    HOSTS, evidence,
    figures::{Figures, percentile_ms},
    host::{self, Batching, Host, Link, ServerReply},
    rig::Rig,
    workload::TimeSpan,
};

const RECORDS_AT_FULL_RATE: u64 = 500;
const RECORDS_AT_HALF_RATE: u64 = 100;

#[derive(Default)]
pub struct Delays {
    searchable: Vec<Duration>,
    receipted: Vec<Duration>,
}

pub async fn measure(rig: &Rig, figures: &mut Figures) -> Result<Vec<Host>> {
    let mut hosts = enroll(rig, 0..HOSTS).await?;
    let bytes_before = rig.settle().await?;
    eprintln!("Trickling...");
    let totals = host::prepare(&mut hosts, RECORDS_AT_FULL_RATE, Batching::Live)?;
    let (mut hosts, took) = host::ship_all(hosts).await?;
    let rate = totals.records as f64 / took.as_secs_f64();
    figures.set("trickle_records_per_s", rate);
    figures.set("trickle_records_per_batch", totals.records as f64 / totals.batches as f64);
    figures.set("trickle_bytes_per_record", (rig.settle().await? - bytes_before) / totals.records as f64);
    let checked = evidence::export_and_verify(rig.live(), totals.records).await?;
    figures.set("trickle_verify_records_per_s", checked.records_per_s);
    figures.set("trickle_audit_records_per_s", evidence::audit(rig.live(), totals.records).await?.0);

    eprintln!("Trickling at half that rate...");
    let batches_per_s = totals.batches as f64 / took.as_secs_f64();
    let totals = host::prepare(&mut hosts, RECORDS_AT_HALF_RATE, Batching::Live)?;
    let (hosts, delays) = at_rate(hosts, batches_per_s / 2.0).await?;
    let all = |part: fn(&Delays) -> &Vec<Duration>| delays.iter().flat_map(part).copied().collect::<Vec<_>>();
    figures.set("searchable_p99_ms", percentile_ms(&mut all(|delays| &delays.searchable), 99));
    figures.set("receipt_p99_ms", percentile_ms(&mut all(|delays| &delays.receipted), 99));
    ensure!(
        rig.live().attempts().await? == totals.attempts,
        "the server counts other attempts than were sent"
    );
    Ok(hosts)
}

/// Ships all that is prepared.
pub async fn at_rate(mut hosts: Vec<Host>, batches_per_s: f64) -> Result<(Vec<Host>, Vec<Delays>)> {
    let interval = Duration::from_secs_f64(hosts.len() as f64 / batches_per_s);
    let links = host::connect_all(&mut hosts).await?;
    let (hosts, _, delays) =
        host::run_each(hosts, links, |host, link| keep_pace(host, link, interval)).await?;
    Ok((hosts, delays))
}

pub async fn enroll(rig: &Rig, numbers: std::ops::Range<usize>) -> Result<Vec<Host>> {
    let span = TimeSpan { number: 0, start_ms: Clock::system().now().ms(), pause_ms: 60_000 };
    let mut hosts = host::enroll(rig.live(), numbers, false).await?;
    hosts.iter_mut().for_each(|host| host.workload.enter(span));
    Ok(hosts)
}

/// A delay counts from when its record was due, even if the one before was still unacknowledged then.
/// An acknowledgement follows the commit of the search row, so it bounds when the record was searchable.
async fn keep_pace(mut host: Host, mut link: Link, interval: Duration) -> Result<(Host, Link, Delays)> {
    let mut due = Instant::now() + interval.mul_f64(fastrand::f64());
    let mut delays = Delays::default();
    let (mut unacknowledged, mut unreceipted) = (None::<Instant>, VecDeque::new());
    while !(host.prepared.is_empty() && unreceipted.is_empty()) {
        let may_send = unacknowledged.is_none() && !host.prepared.is_empty();
        tokio::select! {
            () = tokio::time::sleep_until(due), if may_send => if let Some((batch, sequence)) = host.prepared.pop_front() {
                link.send(Up::Batch(batch)).await?;
                unreceipted.push_back((sequence, due));
                (unacknowledged, due) = (Some(due), due + interval);
            },
            heard = host.hear(&mut link) => match heard? {
                ServerReply::Acknowledged { .. } => delays.searchable.extend(unacknowledged.take().map(|due| due.elapsed())),
                ServerReply::Receipted(last) => {
                    let covered = unreceipted.partition_point(|(sequence, _)| *sequence <= last);
                    delays.receipted.extend(unreceipted.drain(..covered).map(|(_, due)| due.elapsed()));
                }
                ServerReply::Welcome => {}
            },
        }
    }
    Ok((host, link, delays))
}

//! A made-up week of a small fleet, so that the console has something to show. Only the events are
//! invented: they go through the gateway's journal, and real gateways ship them.

mod fleet;
mod writer;

use std::{path::Path, time::Duration};

use anyhow::Result;
use countersign_clock::Clock;
use countersign_record::{
    Time,
    schema::{Category, Unrecorded},
};
use fastrand::Rng;

use self::{
    fleet::{DELETE_DEPLOYMENT, DEPLOYMENT_STATE, HOSTS, Host, JANITOR, Program, RESTART_SERVICE},
    writer::HistoryWriter,
};
use super::{
    narration::{chapter, confirm, labelled, paragraph},
    process::Daemons,
    server::Server,
    workstation::Workstation,
};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

pub async fn fill(folder: &Path, server: &Server, daemons: &mut Daemons) -> Result<()> {
    chapter("7. Four more workstations bring a week of made-up history")?;
    let now = Clock::system().now();
    let mut workstations = Vec::new();
    for (seed, host) in (0..).zip(&HOSTS) {
        let token = server.enrollment_token(host.account).await?;
        let workstation = Workstation::enrol_as(folder, host.name, host.account, &token).await?;
        let attempts =
            live_a_week(HistoryWriter::open(&workstation.home, host, Rng::with_seed(seed))?, host, now)
                .await?;
        workstation.start(daemons).await?;
        labelled(host.name, &format!("{attempts} attempts, sealed in its journal"))?;
        workstations.push(workstation);
    }
    for workstation in &workstations {
        workstation.wait_until_shipped().await?;
    }
    paragraph("")?;
    let report = server.verify().await?;
    confirm(report["ok"] == true, &format!("The server verifies all {} records.", report["records"]))
}

async fn live_a_week(mut writer: HistoryWriter, host: &Host, now: Time) -> Result<u32> {
    let today = Time::from_ms(now.ms() - now.ms() % DAY.as_millis() as i64);
    let incident = today - DAY + HOUR * 14;
    // It stops well before the tour's own calls, which stay the newest.
    let hours =
        (0..).map(|hour| today - DAY * 7 + HOUR * hour).take_while(|hour| *hour + HOUR + MINUTE * 15 < now);
    for hour in hours {
        let of_day = hour.ms() / HOUR.as_millis() as i64 % 24;
        let chance = if (8..18).contains(&of_day) { 0.35 } else { host.at_night };
        if hour == incident && host.name == "ops-1" {
            writer.wait_until(hour + MINUTE * 3);
            delete_a_deployment(&mut writer).await?;
        } else if hour == incident - HOUR * 3 && host.name == "laptop-12" {
            writer.wait_until(hour + MINUTE * 20);
            try_the_same_elsewhere(&mut writer).await?;
        } else if writer.rng.f32() < chance {
            let minute = writer.rng.u32(..25);
            let program = writer.rng.usize(..host.programs.len());
            writer.wait_until(hour + MINUTE * minute);
            work(&mut writer, host.programs[program]).await?;
        }
    }
    let agents = [("claude-code", "2.1.358", None), ("codex", "0.177.3", Some(Unrecorded::Untrusted))];
    writer.take_inventory(&agents[..if host.name == "laptop-3" { 2 } else { 1 }]).await?;
    Ok(writer.attempts)
}

async fn work(writer: &mut HistoryWriter, program: &Program) -> Result<()> {
    let process = writer.launch(program).await?;
    for _ in 0..writer.rng.u32(2..6) {
        let tool = program.tools[writer.rng.usize(..program.tools.len())];
        let category = match writer.rng.u32(..100) {
            0..3 => Category::InvalidRequest,
            3..7 => Category::DestinationRejected,
            7..9 => Category::DestinationTimeout,
            _ => Category::Completed,
        };
        writer.pause(5..200);
        writer.call(&process, tool, category).await?;
    }
    writer.exit(process).await
}

/// The incident that the invitation asks about.
async fn delete_a_deployment(writer: &mut HistoryWriter) -> Result<()> {
    let process = writer.launch(&JANITOR).await?;
    writer.pause(20..30);
    writer.call(&process, &DEPLOYMENT_STATE, Category::Completed).await?;
    writer.pause(100..110);
    writer.call(&process, &DELETE_DEPLOYMENT, Category::Completed).await?;
    writer.pause(30..60);
    writer.call(&process, &RESTART_SERVICE, Category::DestinationTimeout).await?;
    writer.exit(process).await
}

async fn try_the_same_elsewhere(writer: &mut HistoryWriter) -> Result<()> {
    let process = writer.launch(&JANITOR).await?;
    writer.pause(20..30);
    writer.call(&process, &DEPLOYMENT_STATE, Category::Completed).await?;
    writer.pause(20..60);
    writer.call(&process, &DELETE_DEPLOYMENT, Category::AuthorizationDenied).await?;
    writer.exit(process).await
}

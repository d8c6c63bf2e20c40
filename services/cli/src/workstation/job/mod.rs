//! `run --ephemeral` and `retire`: one CI job as one short-lived host.

mod child;
mod supplies;

use std::{
    ffi::OsString,
    fs, io,
    path::{self, PathBuf},
};

use child::Withheld;
use countersign_clock::Clock;
use countersign_gateway::{
    job::{self, Job},
    link,
};
use countersign_ipc::{home::Home, vault::Edit};
use countersign_platform::{Error, files, signals::StopSignals};
use countersign_record::Period;
use supplies::Supplies;

use super::{
    broker, classify,
    enroll::{self, TOKEN_VARIABLE},
};
use crate::{
    exit::{self, Failure, Outcome},
    output,
};

#[derive(clap::Args)]
pub struct Options {
    /// Enrol for this command alone, and retire the host when it ends
    #[arg(long)]
    pub ephemeral: bool,
    /// Run nothing, and print the broker's variables for the shell that asks to `eval`
    #[arg(long, conflicts_with_all = ["ephemeral", "command"])]
    print: bool,
    #[command(flatten)]
    supplies: Supplies,
    /// What records call this host [default: the machine's name]
    #[arg(long, value_name = "HOST", requires = "ephemeral")]
    name: Option<String>,
    /// The job's state folder, which must not exist yet [default: a temporary one]
    #[arg(long, value_name = "DIR", requires = "ephemeral")]
    home: Option<PathBuf>,
    #[command(flatten)]
    wait: ServerWait,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "print")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Leftovers {
    /// The job's state folder
    #[arg(value_name = "DIR")]
    home: PathBuf,
    #[command(flatten)]
    wait: ServerWait,
}

#[derive(clap::Args)]
struct ServerWait {
    /// How long a write, and the end of the job, wait for the server
    #[arg(long, value_name = "PERIOD", default_value = "30s")]
    server_wait: Period,
}

pub async fn run(options: Options) -> Outcome {
    match options {
        Options { ephemeral: true, .. } => run_job(options).await,
        Options { print: true, .. } => broker::print().await,
        Options { command, .. } => broker::run(&command).await,
    }
}

async fn run_job(mut options: Options) -> Outcome {
    // This process's memory and environment hold what the child must not read.
    countersign_identity::refuse_debuggers()?;
    let mut withheld = Withheld::default();
    let server_wait = options.wait.server_wait.0;
    let token = withheld.take(
        TOKEN_VARIABLE,
        &format!("{TOKEN_VARIABLE}, which takes a token from `countersign hosts invite`"),
    )?;
    let job = options.supplies.gather(&mut withheld, server_wait).await?;
    if job
        .edits
        .iter()
        .any(|edit| matches!(edit, Edit::SetCredential { credential, .. } if credential.broker.is_some()))
    {
        options.command.splice(..0, [std::env::current_exe()?.into(), "run".into(), "--".into()]);
    }
    let name = enroll::host_name(options.name)?;

    let home = make_folder(options.home).map_err(|error| {
        Failure::usage(format!("cannot make the job's state folder: {error}; give --home a new one"))
    })?;
    let account = enroll::local_account();
    let newcomer = link::Newcomer {
        host_name: &name,
        local_account: &account,
        is_ephemeral: true,
        ..Default::default()
    };
    let enrollment = link::enroll(&home, &token, newcomer).await;
    let enrollment = enrollment.map_err(|error| {
        fs::remove_dir_all(home.path()).ok();
        if error.is_usage() { Failure::usage(error) } else { error.into() }
    })?;
    tracing::info!(host = %enrollment.host, "enrolled for this job");

    let command = child::command(&options.command, &home, &withheld);
    drop((token, withheld));
    match attend(&home, job, command).await? {
        0 => Ok(()),
        code => std::process::exit(code),
    }
}

pub async fn retire(Leftovers { home, wait }: Leftovers) -> Outcome {
    let home = Home::at(home);
    job::retire(&home, wait.server_wait.0, Clock::system()).await.map_err(classify)?;
    fs::remove_dir_all(home.path())?;
    output::line("The server has every record, and the host is retired.")
}

/// Gives the command's status. A job that succeeded still fails if its record is not safe.
async fn attend(home: &Home, job: Job, command: tokio::process::Command) -> Outcome<i32> {
    let mut signals = StopSignals::listen()?;
    let server_wait = job.server_wait;
    let gateway = match job::start(home.clone(), job, Clock::system()).await {
        Ok(gateway) => gateway,
        Err(error) => {
            clear_away(home, job::retire(home, server_wait, Clock::system()).await);
            return Err(classify(error));
        }
    };
    let mut code = 1;
    let retired = gateway.serve(async { code = child::run(&mut signals, command).await }).await;
    Ok(if clear_away(home, retired) || code != 0 { code } else { 1 })
}

/// Deletes the folder only if the server has all that was in it, and tells whether it has.
fn clear_away(home: &Home, retired: Result<(), Error>) -> bool {
    let folder = home.path().display();
    if let Err(error) = retired {
        exit::status(Err(Failure::refused(format!(
            "{error}\nTo try again, run `countersign retire {folder}`."
        ))));
        return false;
    }
    if let Err(error) = fs::remove_dir_all(home.path()) {
        tracing::warn!("cannot delete {folder}: {error}");
    }
    true
}

/// Always a new one, since it is deleted in the end.
fn make_folder(wanted: Option<PathBuf>) -> io::Result<Home> {
    let folder = match wanted.map(path::absolute).transpose()? {
        Some(folder) => files::create_new_private_folder(&folder).map(|()| folder)?,
        None => files::temporary_folder("countersign-job-").map(|folder| folder.keep())?,
    };
    Ok(Home::at(folder))
}

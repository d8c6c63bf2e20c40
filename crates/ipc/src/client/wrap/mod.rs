//! The `wrap` process. It launches the server, and carries bytes without reading them.

use std::{
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use countersign_platform::{Error, signals};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    process::{Child, Command},
    time::timeout,
};

use crate::{
    Connection, Request,
    home::Home,
    wrap::{Launch, Target, WrapRequest},
};

/// How long a server has to exit by itself, and then again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// The user's own keys to Countersign, which no server needs.
const PRIVATE_VARIABLES: [&str; 2] = ["COUNTERSIGN_PASSPHRASE_FILE", "COUNTERSIGN_TOKEN"];

/// Runs until the server ends, or until `stop`. Gives the exit status of a command that ended by itself.
pub async fn run_wrapped(
    home: &Home,
    terms: WrapRequest,
    mut from_agent: impl AsyncRead + Unpin,
    mut to_agent: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> Result<Option<ExitStatus>, Error> {
    terms.check()?;
    let target = terms.target.clone();
    let mut gateway = Connection::open(home).await?;
    gateway.ask::<()>(&Request::Wrap(terms)).await?;
    let launch = gateway.reply::<Result<Launch, Error>>().await.ok_or_else(ended)??;
    let mut server = match target {
        Target::Command(words) => Some(start(home, &words, launch).await?),
        Target::Url(_) => None,
    };

    let Connection { mut reader, mut writer } = gateway;
    let mut has_hung_up = false;
    let requests = async {
        has_hung_up = tokio::io::copy(&mut from_agent, &mut writer).await.is_ok();
        writer.shutdown().await.ok();
        std::future::pending().await
    };
    let is_stopped = tokio::select! {
        _ = tokio::io::copy_buf(&mut reader, &mut to_agent) => false,
        () = requests => false,
        () = stop => true,
    };
    drop((reader, writer));
    let status = match &mut server {
        Some(server) => end(server, is_stopped).await,
        None => None,
    };
    match status {
        _ if is_stopped => Ok(None),
        Some(status) if has_hung_up || !status.success() => Ok(Some(status)),
        _ if has_hung_up => Ok(None),
        _ => Err(ended()),
    }
}

async fn start(home: &Home, words: &[String], launch: Launch) -> Result<Child, Error> {
    let mut gateway = Connection::open(home).await?;
    gateway.ask::<()>(&Request::WrappedServer { ticket: launch.ticket }).await?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    for name in PRIVATE_VARIABLES {
        command.env_remove(name);
    }
    command.envs(launch.variables.iter().map(|(name, value)| (name, value.as_str())));
    let mut server = command.spawn().map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound => "; give its whole path, since an agent's PATH may not be your shell's",
            _ => "",
        };
        Error::usage(format!("cannot launch the server's program: {error}{advice}"))
    })?;
    let Connection { mut reader, mut writer } = gateway;
    if let Some((mut stdin, mut stdout)) = server.stdin.take().zip(server.stdout.take()) {
        tokio::spawn(async move { tokio::io::copy_buf(&mut reader, &mut stdin).await });
        tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut writer).await });
    }
    Ok(server)
}

/// As MCP has a client do it: the server's stdin is closed by now, and SIGTERM and SIGKILL follow.
async fn end(server: &mut Child, at_once: bool) -> Option<ExitStatus> {
    if !at_once && let Ok(status) = timeout(EXIT_GRACE, server.wait()).await {
        return status.ok();
    }
    signals::terminate(server);
    if timeout(EXIT_GRACE, server.wait()).await.is_err() {
        server.kill().await.ok();
    }
    None
}

fn ended() -> Error {
    Error::refused(
        "the server or the gateway ended the connection; check `countersign status`, then reconnect the agent",
    )
}

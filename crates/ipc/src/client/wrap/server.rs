//! A wrapped server's process. It outlives a connection to the gateway, and never outlives `wrap`.

use std::{
    io,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use countersign_platform::{Error, process, signals};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin, Command},
    sync::{Mutex, mpsc},
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use zeroize::Zeroizing;

use super::read_lines;
use crate::{Connection, home::PRIVATE_VARIABLES};

/// How long a server has to exit by itself, and then again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(2);
const END_GROUP: &str = "trap '' TERM; kill -TERM 0; sleep 2; kill -KILL 0";

pub(super) struct Server {
    pub variables: Vec<(String, Zeroizing<String>)>,
    child: Child,
    input: Arc<Mutex<Option<ChildStdin>>>,
    output: Arc<Mutex<mpsc::Receiver<Vec<u8>>>>,
    is_last_connection: CancellationToken,
    output_ended: CancellationToken,
    /// Carries the output to the newest connection.
    carrier: JoinSet<()>,
    _watchdog: std::process::Child,
}

impl Server {
    pub(super) fn start(
        words: &[String],
        variables: Vec<(String, Zeroizing<String>)>,
    ) -> Result<Server, Error> {
        let watchdog = process::watchdog(END_GROUP)?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        process::confine(command.as_std_mut(), watchdog.id(), None);
        for name in PRIVATE_VARIABLES {
            command.env_remove(name);
        }
        command.envs(variables.iter().map(|(name, value)| (name, value.as_str())));
        let mut child = command.spawn().map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::NotFound => {
                    "; give its whole path, since an agent's PATH may not be your shell's"
                }
                _ => "",
            };
            Error::usage(format!("cannot launch the server's program: {error}{advice}"))
        })?;
        let output = child.stdout.take().ok_or_else(|| Error::refused("the server has no output"))?;
        Ok(Server {
            variables,
            input: Arc::new(child.stdin.take().into()),
            output: Arc::new(read_lines(output).into()),
            child,
            is_last_connection: CancellationToken::new(),
            output_ended: CancellationToken::new(),
            carrier: JoinSet::new(),
            _watchdog: watchdog,
        })
    }

    /// Carries its stdin and stdout over this connection from now on.
    pub(super) fn attach(&mut self, Connection { reader, mut writer }: Connection) {
        let (input, is_last, mut requests) =
            (self.input.clone(), self.is_last_connection.clone(), read_lines(reader));
        tokio::spawn(async move {
            let mut input = input.lock().await;
            while let Some((line, stdin)) = requests.recv().await.zip(input.as_mut()) {
                stdin.write_all(&line).await.ok();
            }
            input.take_if(|_| is_last.is_cancelled());
        });
        let (output, output_ended) = (self.output.clone(), self.output_ended.clone());
        self.carrier = JoinSet::new();
        self.carrier.spawn(async move {
            let mut output = output.lock().await;
            while let Some(line) = output.recv().await {
                writer.write_all(&line).await.ok();
            }
            output_ended.cancel();
        });
    }

    /// For when the agent has hung up, and the gateway may still have its last lines.
    pub(super) fn close_input_after_gateway(&self) {
        self.is_last_connection.cancel();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.output_ended.is_cancelled()
    }

    /// As MCP has a client do it: its stdin is closed, and SIGTERM and SIGKILL follow.
    pub(super) async fn end(mut self, at_once: bool) -> Option<ExitStatus> {
        self.close_input_after_gateway();
        drop(self.input.try_lock().map(|mut input| input.take()));
        if !at_once && let Ok(status) = timeout(EXIT_GRACE, self.child.wait()).await {
            return status.ok();
        }
        signals::terminate(&self.child);
        if timeout(EXIT_GRACE, self.child.wait()).await.is_err() {
            self.child.kill().await.ok();
        }
        None
    }
}

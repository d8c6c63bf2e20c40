//! The `wrap` process. It stays with its agent while the gateway restarts or the vault is locked.

mod agent;
mod server;

use std::{process::ExitStatus, time::Duration};

use agent::Agent;
use countersign_platform::{Error, socket::WriteHalf};
use futures::StreamExt;
use server::Server;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{
    Connection, Request,
    home::Home,
    wrap::{MAX_LINE_BYTES, Start, Target, WrapRequest},
};

/// How long a request waits for a gateway that is not running. Clients give a server 30 seconds or more to start.
const GATEWAY_WAIT: Duration = Duration::from_secs(10);
const QUICK_RETRY: Duration = Duration::from_millis(100);
const SLOW_RETRY: Duration = Duration::from_secs(1);

struct Shim<'a, W> {
    home: &'a Home,
    terms: WrapRequest,
    agent: Agent<W>,
    server: Option<Server>,
}

/// Why there is no way to the server for now.
enum Obstacle {
    NoGateway(Error),
    Told(String),
}

/// Runs until the server ends, or until `stop`. Gives the exit status of a command that ended by itself.
pub async fn run_wrapped(
    home: &Home,
    terms: WrapRequest,
    from_agent: impl AsyncRead + Unpin + Send + 'static,
    to_agent: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> Result<Option<ExitStatus>, Error> {
    terms.check()?;
    let mut shim = Shim { home, terms, agent: Agent::new(to_agent), server: None };
    let mut from_agent = read_lines(from_agent);
    let ended = tokio::select! {
        ended = shim.run(&mut from_agent) => Some(ended),
        () = stop => None,
    };
    let status = match shim.server {
        Some(server) => server.end(ended.is_none()).await,
        None => None,
    };
    match (ended, status) {
        (None, _) => Ok(None),
        (Some(Err(error)), _) => Err(error),
        (_, Some(status)) if shim.agent.has_hung_up || !status.success() => Ok(Some(status)),
        _ if shim.agent.has_hung_up => Ok(None),
        _ => Err(Error::refused("the server has ended; reconnect the agent")),
    }
}

impl<W: AsyncWrite + Unpin> Shim<'_, W> {
    async fn run(&mut self, from_agent: &mut mpsc::Receiver<Vec<u8>>) -> Result<(), Error> {
        // The agent's line that made this try to connect.
        let mut waiting = None;
        loop {
            let patience = if waiting.is_some() { GATEWAY_WAIT } else { Duration::ZERO };
            let obstacle = match self.connect_within(patience).await? {
                Ok(gateway) => {
                    self.relay(gateway, waiting.take(), from_agent).await?;
                    if self.agent.has_hung_up || self.server.as_ref().is_some_and(Server::has_ended) {
                        return Ok(());
                    }
                    self.agent.fail_open_requests().await?;
                    None
                }
                Err(Obstacle::NoGateway(error)) => Some(format!("Tell the user that {error}.")),
                Err(Obstacle::Told(why)) => Some(why),
            };
            if let Some((line, why)) = waiting.take().zip(obstacle.as_ref()) {
                self.agent.answer_for_server(&line, &self.terms.name, why).await?;
            }
            // A URL has nothing to say unasked until it has been greeted again.
            let is_awaited = self.server.is_some() || obstacle.is_some();
            tokio::select! {
                line = from_agent.recv() => match line {
                    Some(line) => waiting = Some(line),
                    None => {
                        self.agent.has_hung_up = true;
                        return obstacle.map_or(Ok(()), |why| Err(Error::refused(why)));
                    }
                },
                () = sleep(SLOW_RETRY), if is_awaited => {}
            }
        }
    }

    async fn connect_within(&mut self, patience: Duration) -> Result<Result<Connection, Obstacle>, Error> {
        for _ in 0..patience.as_millis() / QUICK_RETRY.as_millis() {
            match self.connect().await? {
                Err(Obstacle::NoGateway(_)) => sleep(QUICK_RETRY).await,
                outcome => return Ok(outcome),
            }
        }
        self.connect().await
    }

    /// The outer error is one that waiting would not mend.
    async fn connect(&mut self) -> Result<Result<Connection, Obstacle>, Error> {
        let mut gateway = match Connection::open(self.home).await {
            Err(error) if self.home.is_system() || self.home.enrollment().is_ok() => {
                return Ok(Err(Obstacle::NoGateway(error)));
            }
            opened => opened?,
        };
        let gone = || Ok(Err(Obstacle::NoGateway(Error::refused("the gateway gave no answer; restart it"))));
        gateway.write(&Request::Wrap(self.terms.clone())).await.ok();
        let answers = async {
            match gateway.reply::<Result<(), Error>>().await? {
                Ok(()) => gateway.reply::<Result<Start, Error>>().await,
                Err(error) => Some(Err(error)),
            }
        };
        let Ok(Some(start)) = timeout(3 * GATEWAY_WAIT, answers).await else { return gone() };
        let launch = match start? {
            Start::Launch(launch) => launch,
            Start::Wait(why) => return Ok(Err(Obstacle::Told(why))),
        };
        let Target::Command(words) = &self.terms.target else {
            self.agent.must_greet = true;
            return Ok(Ok(gateway));
        };
        let Ok(mut pipes) = Connection::open(self.home).await else { return gone() };
        if pipes.ask::<()>(&Request::WrappedServer { ticket: launch.ticket }).await.is_err() {
            return gone();
        }
        // The gateway masks only the secrets that the vault has now.
        if let Some(outdated) = self.server.take_if(|server| server.variables != launch.variables) {
            outdated.end(true).await;
        }
        if self.server.is_none() {
            self.server = Some(Server::start(words, launch.variables)?);
            self.agent.must_greet = true;
        }

        if let Some(server) = &mut self.server {
            server.attach(pipes);
        }
        Ok(Ok(gateway))
    }

    /// Returns once the gateway has ended the connection.
    async fn relay(
        &mut self,
        Connection { reader, writer }: Connection,
        first: Option<Vec<u8>>,
        from_agent: &mut mpsc::Receiver<Vec<u8>>,
    ) -> Result<(), Error> {
        let (mut answers, mut requests) = (read_lines(reader), Some(write_lines(writer)));
        let mut queue = Vec::new();
        if let Some([greeting, greeted]) = self.agent.greeting_to_repeat() {
            if let Some(requests) = &requests {
                requests.send(greeting).await.ok();
            }
            loop {
                let Some(line) = answers.recv().await else {
                    first.iter().for_each(|line| self.agent.note(line));
                    return Ok(());
                };
                if self.agent.answers_own_greeting(&line) {
                    break;
                }
                self.agent.tell(&line).await?;
            }
            queue.push(greeted);
        }
        self.agent.announce_tools().await?;
        first.iter().for_each(|line| self.agent.note(line));
        queue.extend(first);
        loop {
            tokio::select! {
                answer = answers.recv() => match answer {
                    Some(line) => self.agent.tell(&line).await?,
                    None => return Ok(()),
                },
                // Waiting for room must not hold up the answers, which may be what makes room.
                Some(room) = async { requests.clone()?.reserve_owned().await.ok() }, if !queue.is_empty() => {
                    room.send(queue.remove(0));
                }
                line = from_agent.recv(), if queue.is_empty() && requests.is_some() => match line {
                    Some(line) => {
                        self.agent.note(&line);
                        queue.push(line);
                    }
                    None => {
                        self.agent.has_hung_up = true;
                        self.server.iter().for_each(Server::close_input_after_gateway);
                        requests = None;
                    }
                },
            }
        }
    }
}

/// A task reads them, so that waiting for one can be given up without losing a part of it.
fn read_lines(reader: impl AsyncRead + Unpin + Send + 'static) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
    let mut lines = FramedRead::new(reader, codec);
    tokio::spawn(async move {
        while let Some(Ok(line)) = lines.next().await
            && sender.send([&line[..], b"\n"].concat()).await.is_ok()
        {}
    });
    receiver
}

/// The writer is shut once the sender is dropped.
fn write_lines(mut writer: WriteHalf) -> mpsc::Sender<Vec<u8>> {
    let (sender, mut lines) = mpsc::channel::<Vec<u8>>(1);
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            writer.write_all(&line).await.ok();
        }
    });
    sender
}

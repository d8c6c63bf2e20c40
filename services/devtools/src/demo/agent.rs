//! The scripted agent: a process of its own, which launches `countersign mcp` or a hook as any client does.

use std::{env, fs, path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{process::STEP_TIMEOUT, workstation::Workstation};

/// The demo's end of an agent.
pub struct Agent(Peer);

/// A tool's result.
pub struct Reply {
    /// Its outputs, or its error.
    pub content: Json,
    pub whole: String,
}

impl Agent {
    pub fn start(name: &str, workstation: &Workstation) -> Result<Agent> {
        Agent::launch(name, workstation, &[])
    }

    pub fn with_hooks(name: &str, workstation: &Workstation) -> Result<Agent> {
        Agent::launch(name, workstation, &["--hooks"])
    }

    fn launch(name: &str, workstation: &Workstation, flags: &[&str]) -> Result<Agent> {
        // The record names a program by its file, so the agent gets one of its own.
        let countersign = env::current_exe()?;
        let program = workstation.folder.join(name);
        fs::copy(&countersign, &program)?;
        let mut command = Command::new(program);
        command.arg("demo-agent").args(flags).arg(countersign).env_clear();
        command.env("COUNTERSIGN_HOME", &workstation.home).env("HOME", &workstation.folder);
        let peer = Peer::spawn(&mut command);
        Ok(Agent(peer.context("can't run a program in the temporary folder; set TMPDIR to another")?))
    }

    pub async fn send(&mut self, arguments: &Json) -> Result<()> {
        self.0.send(arguments).await
    }

    pub async fn receive(&mut self) -> Result<Reply> {
        let result = self.0.receive().await?;
        let text = result["content"][0]["text"].as_str().context("a tool's result has no text")?;
        Ok(Reply { content: serde_json::from_str(text)?, whole: result.to_string() })
    }

    /// Gives what the hook printed.
    pub async fn tell_hook(&mut self, event: &Json) -> Result<Json> {
        self.0.send(event).await?;
        self.0.receive().await
    }

    pub async fn finish(self) -> Result<()> {
        self.0.finish().await
    }
}

impl Reply {
    pub fn error(&self) -> Option<&str> {
        self.content["error"].as_str()
    }
}

/// The agent's own end. It calls `start_deployment` with each line of stdin, and prints each result.
pub async fn play_agent(countersign: &Path) -> Result<()> {
    let mut server = Peer::spawn(Command::new(countersign).arg("mcp"))?;
    let client = json!({"name": "countersign-demo", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    request(&mut server, 0, "initialize", hello).await?;
    server.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;

    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    for id in 1.. {
        let Some(order) = orders.next_line().await? else { break };
        let call = json!({"name": "start_deployment", "arguments": serde_json::from_str::<Json>(&order)?});
        super::narration::verbatim(&request(&mut server, id, "tools/call", call).await?.to_string())?;
    }
    server.finish().await
}

/// The agent's own end. It runs a hook with each line of stdin, and prints each answer.
pub async fn play_agent_with_hooks(countersign: &Path) -> Result<()> {
    let mut events = BufReader::new(tokio::io::stdin()).lines();
    while let Some(event) = events.next_line().await? {
        let mut hook = Peer::spawn(Command::new(countersign).args(["hook", "claude-code"]))?;
        hook.send(&serde_json::from_str(&event)?).await?;
        drop(hook.input);
        let answer = hook.output.next_line().await?;
        hook.child.wait().await?;
        super::narration::verbatim(answer.as_deref().unwrap_or("{}"))?;
    }
    Ok(())
}

async fn request(server: &mut Peer, id: u32, method: &str, params: Json) -> Result<Json> {
    server.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await?;
    loop {
        let mut message = server.receive().await?;
        if message["id"] == id {
            ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]);
            return Ok(message["result"].take());
        }
    }
}

/// A child process that reads and writes one JSON value a line.
struct Peer {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    fn spawn(command: &mut Command) -> Result<Peer> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("a child has no pipes")?;
        Ok(Peer { child, input, output: BufReader::new(output).lines() })
    }

    async fn send(&mut self, message: &Json) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn receive(&mut self) -> Result<Json> {
        let line = timeout(STEP_TIMEOUT, self.output.next_line()).await.context("a call got no answer")??;
        Ok(serde_json::from_str(&line.context("a process exited in the middle of a call")?)?)
    }

    async fn finish(mut self) -> Result<()> {
        drop(self.input);
        timeout(STEP_TIMEOUT, self.child.wait()).await.context("a process outlived its input")??;
        Ok(())
    }
}

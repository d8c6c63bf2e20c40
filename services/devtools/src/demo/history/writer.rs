//! Writes one host's made-up events into its real journal, on a clock that stands in the past.

use std::{ops::Range, path::Path, time::Duration};

use anyhow::Result;
use countersign_clock::Clock;
use countersign_gateway::journal::Journal;
use countersign_ipc::home::Home;
use countersign_proof::{DigestKey, sha256};
use countersign_record::{
    Id, Time,
    schema::{event::Kind, *},
};
use fastrand::Rng;

use super::fleet::{Host, Program, Tool};

const TIMEOUT_MS: u32 = 10_000;

pub struct HistoryWriter {
    journal: Journal,
    clock: Clock,
    host: &'static Host,
    digest_key: DigestKey,
    pub rng: Rng,
    pub attempts: u32,
}

pub struct Process {
    session: Session,
    actor: Actor,
    approval: Authority,
}

impl HistoryWriter {
    pub fn open(home: &Path, host: &'static Host, rng: Rng) -> Result<HistoryWriter> {
        let home = Home::at(home);
        let clock = Clock::manual(Time::default());
        let enrollment = home.enrollment()?;
        let journal = Journal::open(&home, &enrollment, clock.clone())?;
        Ok(HistoryWriter { journal, clock, host, digest_key: enrollment.digest_key, rng, attempts: 0 })
    }

    pub fn wait_until(&self, time: Time) {
        self.clock.advance(time.since(self.clock.now()));
    }

    pub fn pause(&mut self, seconds: Range<u64>) {
        self.clock.advance(Duration::from_millis(self.rng.u64(seconds.start * 1000..seconds.end * 1000)));
    }

    /// A process starts, and is approved for its program's tools.
    pub async fn launch(&mut self, program: &Program) -> Result<Process> {
        let code =
            |path: String| Code { digest: Some(sha256(path.as_bytes()).into()), path, ..Code::default() };
        let (executable, pid) =
            (code(format!("/usr/local/bin/{}", program.name)), self.rng.u32(2000..60_000));
        let actor = Actor {
            session_id: Id::random().to_vec(),
            local_account: self.host.account.into(),
            program: program.name.into(),
            pid,
            parent_pid: Some(pid - self.rng.u32(1..900)),
            executable_digest: executable.digest.clone(),
            ..Actor::default()
        };
        let session = Session {
            id: actor.session_id.clone(),
            host: self.host.name.into(),
            local_account: actor.local_account.clone(),
            program: actor.program.clone(),
            pid,
            launched_at_ms: self.clock.now().ms(),
            transport: Transport::McpStdio.into(),
            client_name: Some(program.name.into()),
            executable: Some(executable),
            parent_pid: actor.parent_pid,
            parent: Some(code("/bin/bash".into())),
            ..Session::default()
        };
        self.journal.append(Kind::SessionStarted(session.clone())).await?;
        self.pause(4..15);
        let approval = self.decide(&actor, program.tools, None, Decision::Approved).await?;
        Ok(Process { session, actor, approval })
    }

    /// Each agent is a client, its version, and why it is not recorded.
    pub async fn take_inventory(&mut self, agents: &[(&str, &str, Option<Unrecorded>)]) -> Result<()> {
        let version = Some(env!("CARGO_PKG_VERSION").into());
        let begun = Lifecycle { change: Change::InventoryBegun.into(), version, ..Lifecycle::default() };
        self.journal.append(Kind::Lifecycle(begun)).await?;
        for (client, version, cause) in agents {
            let host = Some("docs.example.com".into());
            let servers =
                vec![McpServer { name: "docs".into(), transport: "http".into(), host, wrapped: false }];
            let agent = FoundAgent {
                version: Some(version.to_string()),
                cause: cause.map(Into::into),
                servers,
                ..FoundAgent::default()
            };
            let found = Lifecycle {
                change: Change::AgentFound.into(),
                local_account: Some(self.host.account.into()),
                subject: Some(client.to_string()),
                agent: Some(agent),
                ..Lifecycle::default()
            };
            self.journal.append(Kind::Lifecycle(found)).await?;
        }
        Ok(())
    }

    pub async fn exit(&mut self, process: Process) -> Result<()> {
        self.pause(10..90);
        self.journal.append(Kind::SessionEnded(process.session)).await?;
        Ok(())
    }

    /// A destructive tool is decided call by call.
    pub async fn call(&mut self, process: &Process, tool: &Tool, category: Category) -> Result<()> {
        let target_digest = tool.target.map(|target| self.digest_key.target(target).into());
        let action = Action { target_digest, ..action(tool) };
        let authority = match (tool.effect, category) {
            (_, Category::InvalidRequest) => Authority {
                mode: Mode::None.into(),
                decision: Decision::NotAsked.into(),
                ..Authority::default()
            },
            (Effect::Destructive, _) => {
                let is_denied = category == Category::AuthorizationDenied;
                let decision = if is_denied { Decision::Denied } else { Decision::Approved };
                self.decide(&process.actor, &[tool], Some(&action), decision).await?
            }
            _ => process.approval.clone(),
        };
        let runs = authority.decision() == Decision::Approved;
        let (actor, authority, action) = (Some(process.actor.clone()), Some(authority), Some(action));
        let mut finished = ActionFinished { actor, authority, action, ..ActionFinished::default() };
        if runs {
            let ActionFinished { actor, authority, action, .. } = finished.clone();
            let started = ActionStarted { actor, authority, action, checkpoint: None };
            finished.started_sequence = Some(self.journal.start_action(started).await?);
        }
        finished.result = Some(self.outcome(tool, category));
        self.journal.append(Kind::ActionFinished(finished)).await?;
        self.attempts += 1;
        Ok(())
    }

    async fn decide(
        &self,
        actor: &Actor,
        tools: &[&Tool],
        call: Option<&Action>,
        decision: Decision,
    ) -> Result<Authority> {
        let authority = Authority {
            id: Some(Id::random().to_vec()),
            mode: if call.is_some() { Mode::Call } else { Mode::Session }.into(),
            decision: decision.into(),
            approver: Some(self.host.account.into()),
            permission_mode: None,
            ..Authority::default()
        };
        let scope = |tool: &&Tool| Scope {
            action: tool.name.into(),
            contract_digest: sha256(tool.name.as_bytes()).into(),
            effect: tool.effect.into(),
            credentials: vec![tool.credential.into()],
        };
        let authorization = Authorization {
            authority: Some(authority.clone()),
            actor: Some(actor.clone()),
            scopes: tools.iter().map(scope).collect(),
            call: call.map(|action| ApprovedCall {
                call_id: action.call_id.clone(),
                action: action.name.clone(),
                destination: action.destination().into(),
            }),
            ..Authorization::default()
        };
        self.journal.append(Kind::Authorization(authorization)).await?;
        Ok(authority)
    }

    fn outcome(&mut self, tool: &Tool, category: Category) -> Outcome {
        let (status_code, duration_ms) = match category {
            Category::Completed => {
                (Some(if tool.effect == Effect::Write { 201 } else { 200 }), self.rng.u32(40..600))
            }
            Category::DestinationRejected => (self.rng.choice([403, 404, 409, 503]), self.rng.u32(20..200)),
            Category::DestinationTimeout => (None, TIMEOUT_MS),
            _ => (None, 0),
        };
        self.clock.advance(Duration::from_millis(duration_ms.into()));
        Outcome {
            category: category.into(),
            uncertain: category == Category::DestinationTimeout && tool.effect != Effect::Read,
            transport_completed: status_code.is_some(),
            status_code,
            duration_ms,
            destination_request_id: status_code.map(|_| format!("req_{:08x}", self.rng.u32(..))),
            ..Outcome::default()
        }
    }
}

fn action(tool: &Tool) -> Action {
    Action {
        call_id: Id::random().to_vec(),
        attempt: 1,
        max_attempts: 1,
        name: tool.name.into(),
        summary: tool.summary.into(),
        contract_digest: Some(sha256(tool.name.as_bytes()).into()),
        effect: tool.effect.into(),
        assurance: Assurance::Enforced.into(),
        channel: Channel::Https.into(),
        destination: Some(tool.destination.into()),
        port: Some(443),
        operation: tool.operation.into(),
        credential: Some(tool.credential.into()),
        accepted_fields: tool.fields.iter().map(|name| name.to_string()).collect(),
        ..Action::default()
    }
}

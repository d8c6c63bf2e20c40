//! A workstation's working day: sessions of 20 to 80 actions, in bursts with pauses between them.
//!
//! Nine actions in ten are `reported`, and the rest `enforced` or `observed`, with the fields that the gateway gives
//! each. Like the baseline's events, the enforced ones have 200 destinations and 500 operations. 95 in 100 succeed.

use std::collections::VecDeque;

use countersign_proof::{DigestKey, sha256};
use countersign_record::schema::{event::Kind, *};
use fastrand::Rng;

use crate::reported;

const PROGRAMS: [&str; 8] = ["claude", "claude", "claude", "claude", "claude", "codex", "codex", "gemini"];
/// One host's first session has a program, a destination, an effect and a result that nothing else has.
pub const ODD_HOST: usize = 7;
pub const ODD: &str = "odd-one-out";
/// Of the values that contracts mark as their target.
pub const TARGETS: u32 = 20_000;

/// Where a host's sessions fall in time.
#[derive(Clone, Copy)]
pub struct TimeSpan {
    /// Programs have a new version in each.
    pub number: usize,
    pub start_ms: i64,
    /// The most time between two sessions.
    pub pause_ms: i64,
}

pub struct Workload {
    host: usize,
    rng: Rng,
    span: TimeSpan,
    now_ms: i64,
    sequence: u64,
    coming: VecDeque<Event>,
    digest_key: DigestKey,
}

pub fn host_name(host: usize) -> String {
    format!("laptop-{host}")
}

pub fn account(host: usize) -> String {
    format!("user{host}")
}

pub fn program_digest(program: &str, span: usize) -> Vec<u8> {
    sha256(format!("{program} {span}").as_bytes()).into()
}

pub fn script_digest(program: &str, span: usize) -> Vec<u8> {
    sha256(&program_digest(program, span)).into()
}

impl Workload {
    pub fn new(host: usize, seed: u64, digest_key: DigestKey) -> Workload {
        let span = TimeSpan { number: 0, start_ms: 0, pause_ms: 0 };
        Workload {
            host,
            rng: Rng::with_seed(seed),
            span,
            now_ms: 0,
            sequence: 0,
            coming: VecDeque::new(),
            digest_key,
        }
    }

    pub fn enter(&mut self, span: TimeSpan) {
        (self.span, self.now_ms) = (span, self.now_ms.max(span.start_ms));
    }

    pub fn next_event(&mut self) -> Event {
        self.peek();
        self.coming.pop_front().unwrap_or_default()
    }

    pub fn peek(&mut self) -> &Event {
        if self.coming.is_empty() {
            self.session();
        }
        &self.coming[0]
    }

    fn session(&mut self) {
        let is_odd = self.host == ODD_HOST && self.sequence == 0;
        let program = if is_odd { ODD } else { PROGRAMS[self.rng.usize(..PROGRAMS.len())] };
        self.now_ms += self.rng.i64(0..=self.span.pause_ms);
        let code = |path: &str, digest, signer: Option<&str>| Code {
            path: path.into(),
            digest: Some(digest),
            signing_authority: signer.map(Into::into),
        };
        // Some agents are scripts, which a packaged interpreter runs.
        let (executable, script) = match program {
            "gemini" | ODD => {
                let path = "/usr/local/lib/node_modules/agent/dist/index.js";
                let signer = Some(if is_odd { ODD } else { "dpkg:nodejs" });
                let script = code(path, script_digest(program, self.span.number), None);
                (code("/usr/bin/node", program_digest(program, self.span.number), signer), Some(script))
            }
            _ => (
                code(&format!("/usr/local/bin/{program}"), program_digest(program, self.span.number), None),
                None,
            ),
        };
        let actor = Actor {
            session_id: self.bytes(16),
            local_account: account(self.host),
            program: program.into(),
            pid: self.rng.u32(20_000..4_000_000),
            parent_pid: Some(self.rng.u32(20_000..4_000_000)),
            executable_digest: executable.digest.clone(),
            signing_authority: executable.signing_authority.clone(),
            script_digest: script.as_ref().and_then(|script| script.digest.clone()),
            ..Actor::default()
        };
        let session = Session {
            id: actor.session_id.clone(),
            host: host_name(self.host),
            local_account: actor.local_account.clone(),
            program: program.into(),
            pid: actor.pid,
            launched_at_ms: self.now_ms,
            transport: Transport::McpStdio.into(),
            client_name: Some(program.into()),
            client_version: Some(format!("2.{}.0", self.span.number)),
            executable: Some(executable),
            parent_pid: actor.parent_pid,
            parent: Some(code("/usr/bin/bash", program_digest("bash", 0), Some("dpkg:bash"))),
            script,
        };
        let approved = Authority {
            id: Some(self.bytes(16)),
            mode: Mode::Session.into(),
            decision: Decision::Approved.into(),
            approver: Some(account(self.host)),
            permission_mode: None,
            ..Authority::default()
        };
        self.push(Kind::SessionStarted(session.clone()));
        let scope = Scope {
            action: "update_resource_1".into(),
            contract_digest: self.bytes(32),
            effect: Effect::Write.into(),
            credentials: vec!["cred-1".into()],
        };
        self.push(Kind::Authorization(Authorization {
            authority: Some(approved.clone()),
            actor: Some(actor.clone()),
            scopes: vec![scope],
            lapses_at_ms: Some(self.now_ms + 28_800_000),
            ..Default::default()
        }));
        for number in 0..self.rng.usize(20..=80) {
            // With these pauses, 1,000 actions take eight hours.
            self.now_ms +=
                if self.rng.u8(..10) == 0 { self.rng.i64(60_000..420_000) } else { self.rng.i64(500..6500) };
            self.action(&actor, &approved, is_odd && number == 0);
        }
        self.push(Kind::SessionEnded(session));
    }

    fn action(&mut self, actor: &Actor, approved: &Authority, is_odd: bool) {
        let unasked =
            Authority { mode: Mode::None.into(), decision: Decision::NotAsked.into(), ..Default::default() };
        let mut result = Outcome {
            category: Category::Completed.into(),
            transport_completed: true,
            duration_ms: self.rng.u32(5..1000),
            ..Default::default()
        };
        let base = Action { call_id: self.bytes(16), attempt: 1, max_attempts: 1, ..Default::default() };
        let mut actor = actor.clone();
        let (authority, mut action) = match self.rng.u8(..20) {
            kind if kind == 0 || is_odd => (approved.clone(), self.enforced(base, &mut result)),
            1 => (unasked, self.observed(base, &mut result)),
            _ => {
                (actor.client, actor.conversation) =
                    (Some(actor.program.clone()), Some(actor.session_id.clone()));
                let mode =
                    if actor.pid.is_multiple_of(20) { PermissionMode::Bypass } else { PermissionMode::Ask };
                let authority = Authority { permission_mode: Some(mode.into()), ..unasked };
                (authority, reported::action(&mut self.rng, self.host, &self.digest_key, base))
            }
        };
        if action.name == "Read" {
            result.duration_ms = self.rng.u32(15..100);
        }
        let fails = |category: Category| Outcome { category: category.into(), ..result.clone() };
        result = match self.rng.u8(..100) {
            _ if is_odd => fails(Category::LocalFailure),
            0..95 => result,
            95..99 => fails(Category::DestinationRejected),
            _ => Outcome { uncertain: true, ..fails(Category::DestinationTimeout) },
        };
        if is_odd {
            (action.name, action.destination, action.credential) =
                (ODD.into(), Some(ODD.into()), Some(ODD.into()));
            (action.effect, action.target_digest) =
                (Effect::Destructive.into(), Some(self.digest_key.target(ODD).into()));
        }
        let (actor, authority, action) = (Some(actor), Some(authority), Some(action));
        let checkpoint = Some(SeenCheckpoint { generation: 1, size: 5_000_000, root: self.bytes(32) });
        let started = ActionStarted {
            actor: actor.clone(),
            authority: authority.clone(),
            action: action.clone(),
            checkpoint,
        };
        self.push(Kind::ActionStarted(started));
        let (started_sequence, started_at_ms) = (Some(self.sequence), Some(self.now_ms));
        self.now_ms += i64::from(result.duration_ms);
        let result = Some(result);
        self.push(Kind::ActionFinished(ActionFinished {
            actor,
            authority,
            action,
            result,
            started_sequence,
            started_at_ms,
        }));
    }

    fn enforced(&mut self, base: Action, result: &mut Outcome) -> Action {
        let contract = self.skewed(500);
        let (verb, method, effect) = if contract.is_multiple_of(2) {
            ("read", "GET", Effect::Read)
        } else {
            ("update", "POST", Effect::Write)
        };
        let target = format!("res_{}", self.skewed(TARGETS));
        (result.status_code, result.response_bytes) = (Some(200), self.rng.u64(200..16_000));
        result.destination_request_id = Some(format!("req_{:016x}", self.rng.u64(..)));
        let recorded =
            RecordedField { name: "id".into(), value: Some(recorded_field::Value::Text(target.clone())) };
        result.fields.extend((effect == Effect::Write).then_some(recorded));
        Action {
            name: format!("{verb}_resource_{contract}"),
            summary: format!("{verb} a resource"),
            contract_digest: Some(sha256(&contract.to_be_bytes()).into()),
            effect: effect.into(),
            assurance: Assurance::Enforced.into(),
            channel: Channel::Https.into(),
            destination: Some(format!("api{}.example.com", contract % 200)),
            port: Some(443),
            operation: format!("{method} /v1/resource{contract}/{{id}}"),
            credential: Some(format!("cred-{}", contract % 200)),
            accepted_fields: vec!["id".into(), "environment".into()],
            request_bytes: self.rng.u64(40..2000),
            correlation_id: Some(base.call_id.clone()),
            request_digest: Some(self.bytes(16)),
            target_digest: Some(self.digest_key.target(&target).into()),
            ..base
        }
    }

    fn observed(&mut self, base: Action, result: &mut Outcome) -> Action {
        let tool = self.skewed(120);
        result.response_bytes = self.rng.u64(200..16_000);
        Action {
            name: format!("search_items_{tool}"),
            summary: format!("call search_items_{tool}"),
            effect: Effect::Write.into(),
            assurance: Assurance::Observed.into(),
            channel: Channel::Stdio.into(),
            destination: Some(format!("server-{}", tool % 10)),
            operation: "tools/call".into(),
            accepted_fields: vec!["query".into(), "limit".into()],
            request_bytes: self.rng.u64(40..2000),
            ..base
        }
    }

    fn push(&mut self, kind: Kind) {
        self.sequence += 1;
        self.coming.push_back(Event { occurred_at_ms: self.now_ms, kind: Some(kind) });
    }

    fn skewed(&mut self, count: u32) -> u32 {
        reported::skewed(&mut self.rng, count)
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.rng.fill(&mut bytes);
        bytes
    }
}

//! One line for each event. Sentences use operational facts only, and are never stored.

use crate::{
    Word,
    schema::{
        Action, Actor, Assurance, Authority, Authorization, Category, Cause, Change, Damage, Decision, Event,
        Lifecycle, Mode, Outcome, PermissionMode, Unrecorded, event::Kind,
    },
};

/// The sentence for any event of the host called `host`.
pub fn event(event: &Event, host: &str) -> String {
    let attempt = |actor: &Option<Actor>, by: &Option<Authority>, what: &Option<Action>, result| {
        Some(action(&actor_of(actor.as_ref()?, host), by.as_ref()?, what.as_ref()?, result))
    };
    let told = event.kind.as_ref().and_then(|kind| match kind {
        Kind::SessionStarted(body) => Some(session(&who(&body.program, &body.local_account, host), false)),
        Kind::SessionEnded(body) => Some(session(&who(&body.program, &body.local_account, host), true)),
        Kind::Authorization(body) => authorization(body, host),
        Kind::ActionStarted(body) => attempt(&body.actor, &body.authority, &body.action, None),
        Kind::ActionFinished(body) => {
            attempt(&body.actor, &body.authority, &body.action, body.result.as_ref())
        }
        Kind::Lifecycle(body) => Some(lifecycle(body, host)),
    });
    told.unwrap_or_else(|| format!("An incomplete event from {host}."))
}

/// How a sentence names a process.
pub fn who(program: &str, account: &str, host: &str) -> String {
    format!("{program} (account {account} on {host})")
}

fn actor_of(actor: &Actor, host: &str) -> String {
    who(&actor.program, &actor.local_account, host)
}

pub fn session(who: &str, ended: bool) -> String {
    format!("{who} {} a session.", if ended { "ended" } else { "started" })
}

/// The sentence for an attempt, which has no result while it runs.
pub fn action(who: &str, authority: &Authority, action: &Action, result: Option<&Outcome>) -> String {
    let opening = match (action.assurance(), authority.decision()) {
        (Assurance::Observed, _) => "Observed, not enforced: ".into(),
        (Assurance::Reported, _) => return reported(who, authority, action, result),
        (_, Decision::Approved) => format!("With {} approval, ", authority.mode().word()),
        _ => String::new(),
    };
    let refusal = result.and_then(|result| match result.cause() {
        Cause::Rule => Some(format!("{} denied it", strictest_rule(authority))),
        _ => refusal(result, authority.decision()).map(Into::into),
    });
    let verb = match (&action.credential, &refusal, result) {
        (_, Some(_), _) | (None, _, _) => "tried to".into(),
        (Some(credential), None, None) => format!("is using {credential} to"),
        (Some(credential), None, Some(_)) => format!("used {credential} to"),
    };
    let place = action.destination.as_ref().map(|name| format!(" at {name}")).unwrap_or_default();
    let ending = match (refusal, result) {
        (Some(refusal), _) => format!(", but {refusal}"),
        (None, Some(result)) => answer(result),
        (None, None) => ", with no result yet".into(),
    };
    let doubt =
        if result.is_some_and(|outcome| outcome.uncertain) { "; it may have taken effect" } else { "" };
    let attempt = match action.attempt {
        0 | 1 => String::new(),
        nth => format!(" (attempt {nth} of {})", action.max_attempts),
    };
    format!("{opening}{who} {verb} {}{place}{ending}{doubt}{attempt}.", action.summary)
}

/// The gateway carried nothing, so it says no more than the agent did.
fn reported(who: &str, authority: &Authority, action: &Action, result: Option<&Outcome>) -> String {
    let mut letters = action.summary.chars();
    let what: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    let boundary = match (&action.resource, &action.destination) {
        (Some(resource), Some(host)) => format!(" ({resource} at {host})"),
        (Some(name), None) | (None, Some(name)) => format!(" ({name})"),
        (None, None) => String::new(),
    };
    let took = result.map(|result| result.duration_ms).filter(|ms| *ms > 0);
    let took = took.map(|ms| format!(" after {ms} ms")).unwrap_or_default();
    let ending = match result.map(|result| (result.category(), result.exit_code)) {
        None => "no result yet".into(),
        Some((Category::Completed, _)) => format!("returned{took}"),
        Some((Category::AuthorizationDenied, _)) => match authority.decision() {
            _ if result.map(Outcome::cause) == Some(Cause::Rule) => {
                format!("denied by {}", strictest_rule(authority))
            }
            Decision::Blocked => "stopped by a block".into(),
            Decision::Pending => {
                format!("not run, for want of the approval that {} demands", strictest_rule(authority))
            }
            _ => "denied, and not run".into(),
        },
        Some((Category::InBackground, _)) => "left running in the background".into(),
        Some((Category::Interrupted, _)) => "no result was told, so it may have run".into(),
        Some((Category::DestinationTimeout, _)) => format!("timed out{took}, and may have taken effect"),
        Some((_, Some(code))) => format!("failed with exit status {code}{took}"),
        Some(_) => format!("failed{took}"),
    };
    let checks =
        if authority.permission_mode() == PermissionMode::Bypass { ", with checks bypassed" } else { "" };
    let late = if action.delayed { " late" } else { "" };
    let approved = if authority.decision() == Decision::Approved { "approved, and " } else { "" };
    format!("{what}{boundary}: {approved}{ending}. Reported{late} by the agent {who}{checks}.")
}

/// An action's sentence, for a place that has already said which agent reported it.
pub fn without_reporter(sentence: &str) -> &str {
    sentence.find(". Reported").map_or(sentence, |end| &sentence[..=end])
}

fn strictest_rule(authority: &Authority) -> String {
    authority.rules.first().map_or("a rule".into(), |name| format!("the rule {name}"))
}

/// The sentence for an attempt whose start is kept, and whose finish has been deleted.
pub fn start_alone(who: &str, action: &Action) -> String {
    let place = action.destination.as_ref().map(|name| format!(" at {name}")).unwrap_or_default();
    format!("{who} set out to {}{place}; the record of its result has been deleted.", action.summary)
}

/// The sentence for a call that waits for a person.
pub fn approval_request(who: &str, action: &Action) -> String {
    let means = action.credential.as_ref().map(|name| format!("use {name} to ")).unwrap_or_default();
    let place = action.destination.as_ref().map(|name| format!(" at {name}")).unwrap_or_default();
    format!("{who} asks to {means}{}{place}.", action.summary)
}

/// Why the request never left, if it did not.
fn refusal(result: &Outcome, decision: Decision) -> Option<&'static str> {
    Some(match (result.cause(), result.category(), decision) {
        _ if result.uncertain => return None,
        (Cause::HostKeyChanged, ..) => "the host's key was not the pinned one",
        (Cause::AddressRefused, ..) => "the gateway refused that address",
        (Cause::SignInFailed, ..) => "signing in with its credential failed",
        (Cause::Cancelled, ..) => "the call was cancelled before it ran",
        (Cause::VaultLocked, ..) => "the vault was locked",
        (Cause::CredentialMissing, ..) => "the vault lacks its credential",
        (Cause::RequirementUnmet, ..) => "a lookup did not meet the contract's requirement",
        (Cause::NotAsPublished, ..) => "its contract is not the published one",
        (Cause::NewCredentials, ..) => "that route hands out new credentials",
        (Cause::InputRequired, ..) => "the server asked for more input first",
        (Cause::UnknownTool, ..) => "no contract has that name",
        (Cause::Unacknowledged, ..) => "the server had not acknowledged its start, so it did not run",
        (Cause::NoApprover, ..) => "its CI job had no approval for that",
        (_, Category::InvalidRequest, _) => "the gateway refused the input",
        (_, Category::AuthorizationDenied, Decision::Pending) => "nobody had approved it yet",
        (_, Category::AuthorizationDenied, Decision::Blocked) => "a block stopped it",
        (_, Category::AuthorizationDenied, Decision::Revoked) => "its approval had been revoked",
        (_, Category::AuthorizationDenied, _) => "approval was denied",
        _ => return None,
    })
}

fn answer(result: &Outcome) -> String {
    let ms = result.duration_ms;
    match (result.category(), result.status_code, result.exit_code) {
        (Category::DestinationTimeout, ..) => format!(", which did not answer in {ms} ms"),
        (Category::NetworkFailure, ..) => format!(", but the connection failed after {ms} ms"),
        (Category::LocalFailure, ..) => ", but the gateway failed".into(),
        (Category::InBackground, ..) => ", which began a task whose end was not seen".into(),
        (Category::Interrupted, ..) => ", but was interrupted before a result".into(),
        (Category::Completed, Some(status), _) => format!(", which answered {status} in {ms} ms"),
        (_, Some(status @ 200..300), _) => {
            format!(", which answered {status} in {ms} ms, but not with a success")
        }
        (_, Some(status), _) if result.uncertain => format!(", which answered {status} in {ms} ms"),
        (_, Some(status), _) => format!(", which refused with {status} in {ms} ms"),
        (_, _, Some(code)) => format!(", where the command exited with {code} in {ms} ms"),
        (Category::Completed, ..) => format!(", which finished in {ms} ms"),
        _ => format!(", which refused in {ms} ms"),
    }
}

fn authorization(decided: &Authorization, host: &str) -> Option<String> {
    let authority = decided.authority.as_ref()?;
    let subject = match (&decided.actor, &decided.program) {
        (Some(actor), _) => actor_of(actor, host),
        (None, program) => {
            program.as_ref().map(|approved| who(&approved.program, &approved.local_account, host))?
        }
    };
    let actions: Vec<_> = decided.scopes.iter().map(|scope| scope.action.as_str()).collect();
    Some(decision(&subject, authority, &actions))
}

/// The sentence for a decision about `actions`.
pub fn decision(subject: &str, authority: &Authority, actions: &[&str]) -> String {
    let kind = match authority.mode() {
        Mode::Standing => "Standing",
        Mode::Call => "Call",
        _ => "Session",
    };
    let decided = match authority.decision() {
        Decision::Approved => "was given to",
        Decision::Revoked => "was revoked from",
        Decision::Denied | Decision::Blocked => "was denied to",
        _ => "was left undecided for",
    };
    let covers = match actions {
        [only] => (*only).into(),
        several => format!("{} contracts", several.len()),
    };
    format!("{kind} approval for {covers} {decided} {subject}.")
}

/// `who` names the client where it otherwise has the program.
pub fn missed_reports(count: u32, who: &str) -> String {
    format!("The record lacks {count} of the reports from {who}.")
}

/// `who` names the client where it otherwise has the program.
pub fn found_agent(cause: Option<Unrecorded>, who: &str) -> String {
    match cause {
        Some(cause) => format!("The agent {who} is not recorded: {}.", unrecorded(cause)),
        None => format!("The agent {who} is set up to be recorded."),
    }
}

/// Why an agent is not recorded, as a clause.
pub fn unrecorded(cause: Unrecorded) -> &'static str {
    match cause {
        Unrecorded::NotSetUp | Unrecorded::Unspecified => "its settings lack Countersign's hooks",
        Unrecorded::SwitchedOff => "a setting switches the hooks off",
        Unrecorded::SwitchedOffInProject => "a setting of the project that it runs in switches the hooks off",
        Unrecorded::ManagedHooksOnly => {
            "only machine-wide hooks may run, and Countersign's are not among them"
        }
        Unrecorded::Untrusted => "its user has not trusted the hooks",
        Unrecorded::UnreadableSettings => "its settings cannot be read",
        Unrecorded::StartedWithoutHooks => "it was started with a flag or a variable that leaves hooks out",
        Unrecorded::NeverReported => "one of its processes has run a command, and has reported nothing",
    }
}

/// What became of a journal's records, as a clause.
pub fn damage(damage: &Damage) -> String {
    let records = match (damage.first_sequence, damage.last_sequence) {
        (first, last) if first == last => format!("record {first}"),
        (first, last) => format!("records {first} to {last}"),
    };
    match damage.lost {
        0 => format!("the gateway found {records} damaged in its journal, and lost nothing"),
        lost => format!("the gateway found {records} damaged in its journal, which has lost {lost}"),
    }
}

fn lifecycle(event: &Lifecycle, host: &str) -> String {
    let subject = event.subject();
    match event.change() {
        Change::Started if event.own_account => {
            format!("The gateway on {host} started under its own account.")
        }
        Change::Started => format!("The gateway on {host} started under its user's account."),
        Change::Stopped | Change::Unspecified => format!("The gateway on {host} stopped."),
        Change::ReportsMissed => {
            missed_reports(event.missed_reports(), &who(subject, event.local_account(), host))
        }
        Change::JournalDamaged => format!("On {host}, {}.", damage(&event.damage.unwrap_or_default())),
        Change::VaultReplaced => format!(
            "The vault of {} on {host} was replaced by an older or another file, which ended its standing approvals.",
            event.local_account()
        ),
        Change::InventoryBegun => format!("The gateway on {host} began an inventory of its agents."),
        Change::AgentFound => {
            let cause = event.agent.as_ref().and_then(|agent| agent.cause.map(|_| agent.cause()));
            found_agent(cause, &who(subject, event.local_account(), host))
        }
        Change::VaultCreated => format!("A vault was made for {} on {host}.", event.local_account()),
        Change::VaultKeptOpen => {
            format!(
                "The gateway on {host} keeps the vault of {} open across restarts.",
                event.local_account()
            )
        }
        Change::VaultLocked => format!("The vault of {} on {host} was locked.", event.local_account()),
        Change::VaultUnlocked => format!("The vault of {} on {host} was unlocked.", event.local_account()),
        Change::VaultUnlockedByKeyring => {
            format!("The keyring unlocked the vault of {} on {host}.", event.local_account())
        }
        Change::KeyringEnabled => {
            format!("The keyring may now unlock the vault of {} on {host}.", event.local_account())
        }
        Change::KeyringDisabled => {
            format!("The keyring may no longer unlock the vault of {} on {host}.", event.local_account())
        }
        Change::VaultReset => {
            format!("The vault of {} on {host} was reset, which ended its approvals.", event.local_account())
        }
        Change::CredentialSet => format!("The credential {subject} was stored on {host}."),
        Change::CredentialRemoved => format!("The credential {subject} was removed from {host}."),
        Change::ContractSet => format!("The contract {subject} was installed on {host}."),
        Change::ContractRemoved => format!("The contract {subject} was removed from {host}."),
        Change::CaptureBegun => format!("A diagnostic capture of {subject} began on {host}."),
        Change::CaptureEnded => format!("The diagnostic capture of {subject} ended on {host}."),
        Change::CaptureDeleted => format!("The diagnostic capture of {subject} was deleted from {host}."),
    }
}

//! An approval that covers calls yet to come: who holds it, for which contracts, and until when.

use std::time::Duration;

use countersign_contract::Contract;
use countersign_ipc::approval::{GrantListing, Program, ProgramFile, StandingTerms};
use countersign_ipc::broker::Binding;
use countersign_platform::Error;
use countersign_record::{
    Id, Time, Word,
    grammar::{LABEL, PATH},
    limits::SCOPES,
    schema::{self, Actor, Authority, Authorization, Code, Decision, Effect, Mode, Scope, StandingSubject},
};
use serde::{Deserialize, Serialize};

const LONGEST_STANDING: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub id: Id,
    holder: Holder,
    covers: Vec<Covered>,
    approver: String,
    given_at: Time,
    lapses_at: Time,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Holder {
    Program(Program),
    #[serde(skip)]
    Session(Actor),
}

/// One contract, or one effect of a brokered credential, as it was when approved.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Covered {
    pub action: String,
    #[serde(with = "hex")]
    pub digest: [u8; 32],
    pub effect: String,
    pub credentials: Vec<String>,
}

impl Grant {
    pub(crate) fn for_session(
        id: Id,
        actor: Actor,
        covers: Covered,
        approver: &str,
        given_at: Time,
        lapses_at: Time,
    ) -> Grant {
        let holder = Holder::Session(actor);
        Grant { id, holder, covers: vec![covers], approver: approver.into(), given_at, lapses_at }
    }

    pub(crate) fn standing(
        terms: StandingTerms,
        installed: &[Contract],
        brokered: &[Binding],
        approver: &str,
        now: Time,
    ) -> Result<Grant, Error> {
        if terms.period.0 > LONGEST_STANDING {
            return Err(Error::usage("--for is 365d at most"));
        }
        let covers = select(&terms, installed, brokered)?;
        let fit = |file: ProgramFile| ProgramFile { path: PATH.fit(&file.path), ..file };
        let Program { executable, script } = terms.program;
        Ok(Grant {
            id: Id::random(),
            holder: Holder::Program(Program { executable: fit(executable), script: script.map(fit) }),
            covers,
            approver: approver.into(),
            given_at: now,
            lapses_at: now + terms.period.0,
        })
    }

    pub(crate) fn allows(&self, session: &schema::Session, wanted: &Covered) -> bool {
        let is_holder = match &self.holder {
            Holder::Program(program) => runs_in(program, session),
            Holder::Session(actor) => actor.session_id == session.id,
        };
        is_holder && self.covers.contains(wanted)
    }

    pub(crate) fn session(&self) -> Option<Id> {
        match &self.holder {
            Holder::Program(_) => None,
            Holder::Session(actor) => Id::from_slice(&actor.session_id),
        }
    }

    /// Nothing, by a clock that was set to before the grant was given.
    pub(crate) fn remaining(&self, now: Time) -> Duration {
        if now < self.given_at { Duration::ZERO } else { self.lapses_at.since(now) }
    }

    pub(crate) fn authority(&self) -> Authority {
        Authority {
            id: Some(self.id.to_vec()),
            mode: self.mode().into(),
            decision: Decision::Approved.into(),
            approver: Some(self.approver.clone()),
            permission_mode: None,
            ..Authority::default()
        }
    }

    /// The record of `account` giving or revoking it.
    pub(crate) fn event(&self, decision: Decision, account: &str) -> Authorization {
        let (actor, program) = match &self.holder {
            Holder::Session(actor) => (Some(actor.clone()), None),
            Holder::Program(program) => (None, Some(subject(program, account))),
        };
        let approver = Some(account.into());
        Authorization {
            authority: Some(Authority { decision: decision.into(), approver, ..self.authority() }),
            actor,
            program,
            scopes: self.covers.iter().map(Covered::scope).collect(),
            lapses_at_ms: Some(self.lapses_at.ms()),
            call: None,
        }
    }

    pub(crate) fn listing(&self) -> GrantListing {
        let (program, pid, files) = match &self.holder {
            Holder::Session(actor) => (actor.program.clone(), Some(actor.pid), None),
            Holder::Program(program) => (name_of(program), None, Some(program.clone())),
        };
        let mut contracts = Vec::from_iter(self.covers.iter().map(|covered| covered.action.clone()));
        contracts.dedup();
        let is_covered = |word: &&str| self.covers.iter().any(|covered| covered.effect == *word);
        GrantListing {
            id: self.id,
            kind: self.mode().word().into(),
            program,
            pid,
            files,
            contracts,
            effects: Effect::ALL
                .iter()
                .map(|effect| effect.word())
                .filter(is_covered)
                .map(Into::into)
                .collect(),
            approver: self.approver.clone(),
            given_at: self.given_at,
            lapses_at: self.lapses_at,
        }
    }

    fn mode(&self) -> Mode {
        if self.session().is_some() { Mode::Session } else { Mode::Standing }
    }
}

fn runs_in(program: &Program, session: &schema::Session) -> bool {
    let is_same = |file: Option<&ProgramFile>, code: &Option<Code>| match (file, code) {
        (Some(file), Some(code)) => code.digest() == file.digest,
        (file, code) => file.is_none() && code.is_none(),
    };
    is_same(Some(&program.executable), &session.executable)
        && is_same(program.script.as_ref(), &session.script)
}

fn name_of(program: &Program) -> String {
    let path = &program.script.as_ref().unwrap_or(&program.executable).path;
    LABEL.fit(path.rsplit('/').next().unwrap_or_default())
}

fn subject(program: &Program, account: &str) -> StandingSubject {
    StandingSubject {
        local_account: account.into(),
        program: name_of(program),
        executable_digest: program.executable.digest.into(),
        script_digest: program.script.as_ref().map(|script| script.digest.into()),
    }
}

impl Covered {
    pub(crate) fn of(contract: &Contract) -> Covered {
        Covered {
            action: contract.name.clone(),
            digest: contract.digest,
            effect: contract.effect.word().into(),
            credentials: contract.credentials(),
        }
    }

    pub(crate) fn brokered(binding: &Binding, effect: Effect) -> Covered {
        let subject = serde_json::json!(["broker", binding.url, binding.api, binding.ssh]);
        Covered {
            action: binding.name.clone(),
            digest: countersign_proof::sha256(subject.to_string().as_bytes()),
            effect: effect.word().into(),
            credentials: vec![binding.name.clone()],
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope {
            action: self.action.clone(),
            contract_digest: self.digest.into(),
            effect: Effect::from_word(&self.effect).unwrap_or_default().into(),
            credentials: self.credentials.clone(),
        }
    }
}

fn select(
    terms: &StandingTerms,
    installed: &[Contract],
    brokered: &[Binding],
) -> Result<Vec<Covered>, Error> {
    let effects: Option<Vec<_>> = terms.effects.iter().map(|word| Effect::from_word(word)).collect();
    let effects = effects.ok_or_else(|| Error::usage("--effect is read, write or destructive"))?;
    let has_effect = |contract: &Contract| match effects.is_empty() {
        true => contract.effect != Effect::Destructive || !terms.contracts.is_empty(),
        false => effects.contains(&contract.effect),
    };
    for name in terms.contracts.iter().filter(|name| brokered.iter().all(|binding| binding.name != **name)) {
        let fault = match installed.iter().find(|contract| contract.name == *name) {
            None => "is not installed; see `countersign contract list`",
            Some(contract) if contract.approval == Mode::Call => {
                "asks for each call, so no approval can stand for it"
            }
            Some(contract) if !has_effect(contract) => "has an effect that --effect leaves out",
            Some(_) => continue,
        };
        return Err(Error::refused(format!("the contract {} {fault}", LABEL.fit(name))));
    }
    let is_named = |name: &String| terms.contracts.is_empty() || terms.contracts.contains(name);
    let chosen = installed.iter().filter(|contract| {
        contract.approval == Mode::Session && is_named(&contract.name) && has_effect(contract)
    });
    let mut covers: Vec<_> = chosen.map(Covered::of).collect();
    let effects = if effects.is_empty() { &[Effect::Read, Effect::Write] } else { &effects[..] };
    for binding in brokered.iter().filter(|binding| is_named(&binding.name)) {
        covers.extend(effects.iter().map(|effect| Covered::brokered(binding, *effect)));
    }
    match covers.len() {
        0 => Err(Error::refused(
            "no installed contract has `approval = \"session\"` and such an effect, and no credential has \
             --broker, so there is nothing to allow; see `countersign contract list`",
        )),
        1..=SCOPES => Ok(covers),
        _ => Err(Error::refused(format!(
            "one approval covers {SCOPES} contracts at most; choose some with --contract or --effect"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::Period;

    use super::*;

    #[test]
    fn a_standing_grant_has_no_time_left_before_it_was_given() {
        const HOUR: Duration = Duration::from_secs(3600);
        let deploy = include_str!("../../../../examples/contracts/start_deployment.toml");
        let executable = ProgramFile { path: "/usr/bin/coder".into(), digest: [1; 32] };
        let program = Program { executable, script: None };
        let terms = StandingTerms { program, period: Period(HOUR * 3), contracts: vec![], effects: vec![] };
        let given = Time::from_ms(1_800_000_000_000);
        let grant = Grant::standing(terms, &[Contract::parse(deploy).unwrap()], &[], "dana", given).unwrap();

        let left = [given - HOUR, given, given + HOUR, given + HOUR * 4].map(|now| grant.remaining(now));
        assert_eq!(left, [Duration::ZERO, HOUR * 3, HOUR * 2, Duration::ZERO]);
    }
}

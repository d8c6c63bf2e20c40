//! What the server has signed for one host: its blocks, its rules and its published contracts. The gateway and the
//! hooks judge calls by the same code.

mod files;
mod judgement;

use countersign_contract::Contract;
use countersign_proof::VerifyingKey;
use countersign_record::{
    Id, limits,
    schema::{self, Actor, Assurance, Consequence, Rule},
};
use countersign_rules::{Subject, matching};
pub use countersign_wire::rpc::PublishedContract;
use countersign_wire::{
    Order,
    rpc::{self, BlockList, block},
};
pub use files::{Files, Stored};
pub use judgement::{Demand, Judgement, Reason, Stop};
use prost::Message;

use crate::{home::Enrollment, hook::Call};

/// This host, as an order must name it.
#[derive(Clone, Copy)]
pub struct Recipient {
    pub tenant: Id,
    pub host: Id,
    pub log_key: VerifyingKey,
}

/// The log's generation, the last service record that the list covers, and whether it is more than blocks.
pub type Version = (u32, u64, bool);

pub struct Restrictions {
    signed: rpc::Signed,
    version: Version,
    blocks: Vec<(Id, block::Subject)>,
    published: rpc::Published,
    rules: Vec<Rule>,
}

impl Recipient {
    pub fn of(enrollment: &Enrollment) -> Recipient {
        Recipient { tenant: enrollment.tenant, host: enrollment.host, log_key: *enrollment.log.key() }
    }

    pub fn open<O: Order>(&self, signed: &rpc::Signed) -> Option<O> {
        O::open(signed, self.tenant, self.host, &self.log_key)
    }
}

impl Restrictions {
    /// None unless it is signed for this host, and this release understands all of it.
    pub fn open(signed: rpc::Signed, recipient: &Recipient) -> Option<Restrictions> {
        let BlockList { generation, sequence, blocks, published } = recipient.open(&signed)?;
        let version = (generation, sequence, published.is_some());
        let mut published = published.unwrap_or_default();
        let rule =
            |bytes: Vec<u8>| Rule::decode(&bytes[..]).ok().filter(|rule| rule.encoded_len() == bytes.len());
        let rules = published.rules.drain(..).map(rule).collect::<Option<_>>()?;
        let blocks = blocks
            .into_iter()
            .map(|block| Some((Id::from_slice(&block.id)?, block.subject?)))
            .collect::<Option<_>>()?;
        Some(Restrictions { signed, version, blocks, published, rules })
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// A restore, which begins a generation, is the only way back to earlier rules.
    pub fn may_replace(&self, held: &Restrictions) -> bool {
        self.version >= held.version
            && (self.version.0 > held.version.0 || self.rules_version() >= held.rules_version())
    }

    /// None if the tenant has published no rules.
    pub fn rules_version(&self) -> Option<u32> {
        Some(self.published.rules_version).filter(|version| *version > 0)
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn host_labels(&self) -> &[String] {
        &self.published.host_labels
    }

    pub fn contracts(&self) -> &[PublishedContract] {
        &self.published.contracts
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Whether it can stop an agent's own tool.
    pub fn enforces(&self) -> bool {
        self.blocks.iter().any(|(_, subject)| !matches!(subject, block::Subject::Credential(_)))
            || self.rules.iter().any(|rule| rule.then() != Consequence::Alert)
    }

    /// Whether a judgement needs more of an actor than its account. Finding that out can be slow.
    pub fn names_processes(&self) -> bool {
        self.blocks.iter().any(|(_, subject)| {
            matches!(subject, block::Subject::Session(_) | block::Subject::ProgramDigest(_))
        })
    }

    pub fn block_for(&self, actor: &Actor, credentials: &[String]) -> Option<Stop> {
        self.blocks.iter().find_map(|(id, subject)| {
            let (applies, subject) = match subject {
                block::Subject::Host(_) => (true, "workstation"),
                block::Subject::Account(name) => (*name == actor.local_account, "user's account"),
                block::Subject::Session(id) => (*id == actor.session_id, "session"),
                block::Subject::ProgramDigest(digest) => (
                    actor.executable_digest.iter().chain(&actor.script_digest).any(|own| own == digest),
                    "program",
                ),
                block::Subject::Credential(name) => (
                    credentials.iter().any(|credential| credential.eq_ignore_ascii_case(name)),
                    "tool's credential",
                ),
            };
            applies.then(|| Stop::Block { id: *id, subject: subject.into() })
        })
    }

    /// For one of an agent's own tools, with every step of the call.
    pub fn judge_reported(&self, actor: &Actor, client: &str, call: &Call) -> Judgement {
        let step = |step: &countersign_classify::Step| schema::Step {
            operation: step.operation.clone(),
            effect: step.effect.into(),
            destination: step.destination.clone(),
            resource: step.resource.clone(),
            signals: step.signals.to_numbers(),
            target_digests: Vec::new(),
        };
        let action = schema::Action {
            name: call.tool.clone(),
            assurance: Assurance::Reported.into(),
            effect: call.action.gravest().effect.into(),
            steps: call.action.steps.iter().chain(&call.action.dropped).map(step).collect(),
            ..schema::Action::default()
        };
        let subject =
            Subject::new(&action, Some(client), call.permission_mode.map(Into::into), self.host_labels());
        self.judgement(self.block_for(actor, &[]), &subject)
    }

    /// For a request that the gateway makes or relays.
    pub fn judge(&self, actor: &Actor, action: &schema::Action) -> Judgement {
        let subject = Subject::new(action, actor.client.as_deref(), None, self.host_labels());
        self.judgement(self.block_for(actor, action.credential.as_slice()), &subject)
    }

    /// Why a contract in the vault may not be a tool, if a publication stands in its way. A copy under another name
    /// is known by its request.
    pub fn objection_to(&self, contract: &Contract) -> Option<String> {
        let is_rival = |published: &&PublishedContract| {
            published.name == contract.name
                || published.credential.eq_ignore_ascii_case(contract.step.credential())
                    && published.operation == contract.step.operation()
        };
        if self.contracts().iter().any(|published| published.digest == contract.digest) {
            None
        } else if let Some(PublishedContract { name, version, .. }) = self.contracts().iter().find(is_rival) {
            Some(format!(
                "the security team has published version {version} of {name}, which `countersign contract accept` installs"
            ))
        } else {
            let has_ended = self.published.ended_contracts.iter().any(|digest| *digest == contract.digest);
            has_ended.then(|| "the security team has replaced or withdrawn this contract".into())
        }
    }

    fn judgement(&self, block: Option<Stop>, subject: &Subject) -> Judgement {
        let matched = matching(&self.rules, subject);
        let of_rule = matched.first().and_then(|rule| {
            let reason = Reason { rule: rule.name.clone(), why: rule.why.clone() };
            match rule.then() {
                Consequence::Alert => None,
                Consequence::Ask => Some(Demand::Ask(reason)),
                Consequence::SecondPerson => Some(Demand::SecondPerson(reason)),
                Consequence::Deny | Consequence::Unspecified => Some(Demand::Stop(Stop::Rule(reason))),
            }
        });
        Judgement {
            rules_version: self.rules_version(),
            rules: matched.iter().take(limits::MATCHED_RULES).map(|rule| rule.name.clone()).collect(),
            demand: block.map(Demand::Stop).or(of_rule),
        }
    }
}

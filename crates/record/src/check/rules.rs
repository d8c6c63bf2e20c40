use super::*;
use crate::{
    grammar::*,
    schema::{self, *},
};

const PARTS: Within = Within(1, limits::RULE_PARTS as u64);
const VERSION: Within = Within(1, i32::MAX as u64);

struct ContractText;

impl super::Rule<Vec<u8>> for ContractText {
    fn apply(&self, field: &'static str, value: &Vec<u8>) -> Result<(), Violation> {
        hold(value.len() <= limits::PUBLISHED_CONTRACT_BYTES, field, "at most 30 KiB")
    }
}

const fn any_of<R>(rule: R) -> UpTo<R> {
    UpTo(limits::VALUES_OF_FILTER, rule)
}

// The name `Rule` is taken here, by the rules of the schema.
type PublishedRule = schema::Rule;

rules! {
    PublishedRule {
        name: NAME,
        when: Required,
        unless: Maybe(Nested),
        then: OneOf(Consequence::ALL),
        severity: OneOf(Severity::ALL),
        why: Maybe(REASON),
        quiet: Flag,
    }
    Filters {
        operation: any_of(OPERATION),
        effect: SetOf(Effect::ALL),
        destination: any_of(LABEL),
        resource: any_of(LABEL),
        signals: SetOf(Signal::ALL),
        name: any_of(NAME),
        credential: any_of(NAME),
        assurance: SetOf(Assurance::ALL),
        client: any_of(NAME),
        permission_mode: SetOf(PermissionMode::ALL),
        host_label: any_of(LABEL),
    } => |filters| require(*filters != Filters::default(), "given at least one filter");
    RulesWritten {
        version: VERSION,
        part: PARTS,
        parts: PARTS,
        rules: UpTo(limits::RULES, Nested),
        is_weaker: Flag,
    } => |written| require(written.part <= written.parts, "one of its parts");
    RulesPublished {
        version: VERSION,
        parts: PARTS,
    }
    ContractPublished {
        name: NAME,
        version: VERSION,
        text: ContractText,
        contract_digest: Maybe(DIGEST),
        host_labels: UpTo(limits::HOST_LABELS, LABEL),
    }
    HostLabelled {
        host: ID,
        labels: UpTo(limits::HOST_LABELS, LABEL),
    }
}

//! Follows the versions of the rules, and opens the texts whose keys the bundle gives.

use std::collections::BTreeMap;

use countersign_record::{
    Checked, Id, Time,
    schema::{Act, RulesPublished, act},
};

use super::{Report, RulesVersion};
use crate::seal::{RecordKey, RecordPosition};

#[derive(Default)]
pub(super) struct RuleTexts {
    /// The parts that have opened since the last version, by their sequence numbers.
    opened: BTreeMap<u64, Checked<Act>>,
    pub keys_used: usize,
}

impl RuleTexts {
    /// `None` unless the key opens the record to a part of some rules.
    pub fn open(&mut self, tenant: Id, sequence: u64, key: &RecordKey, record: &[u8]) -> Option<()> {
        let act = key.open::<Act>(RecordPosition { tenant, host: Id::SERVICE, sequence }, record).ok()?;
        self.keys_used += 1;
        matches!(act.kind, Some(act::Kind::RulesWritten(_))).then(|| _ = self.opened.insert(sequence, act))
    }

    /// `None` if the version does not follow the last, or a part that has opened is not one of its own.
    pub fn publish(
        &mut self,
        published: RulesPublished,
        sequence: u64,
        at: Time,
        report: &mut Report,
    ) -> Option<()> {
        let RulesPublished { version, parts } = published;
        let opened = std::mem::take(&mut self.opened);
        let is_own = |(place, act): (&u64, &Checked<Act>)| {
            matches!(&act.kind, Some(act::Kind::RulesWritten(text))
                if (text.version, text.parts) == (version, parts) && place + u64::from(parts - text.part) + 1 == sequence)
        };
        let follows = report.rules.last().is_none_or(|last| last.version < version);
        let text = (opened.len() == parts as usize).then(|| opened.values().map(Checked::to_json).collect());
        (follows && opened.iter().all(is_own))
            .then(|| report.rules.push(RulesVersion { version, published_at: at, text }))
    }
}

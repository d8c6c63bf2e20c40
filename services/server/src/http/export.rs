//! Exports a bundle of evidence for whoever asks.

use std::sync::Arc;

use axum::body::Body;
use countersign_api::ActionId;
use countersign_record::{Time, limits};

use super::{Download, Fields};
use countersign_record::Id;

use crate::{
    access::{Caller, ForensicReason, Permission},
    error::{Error, Result},
    integrity::{self, Anchor, Selection},
    log, search,
    service_log::{self, Entry},
    tenant::Tenant,
};

const MAX_DISCLOSED_VERSIONS: usize = 100;

/// A bundle that someone asks for.
pub(crate) struct Export {
    since: Option<Time>,
    until: Option<Time>,
    proofs_only: bool,
    compare_size: Option<u64>,
    pub disclose: Vec<ActionId>,
    disclose_rules: Vec<u32>,
}

impl Export {
    pub fn read(fields: &mut Fields) -> Result<Export> {
        let about = "Actions whose keys go with their records. It needs an investigator and `Audit-Reason`";
        let disclose = fields.list("disclose", about, limits::SELECTORS)?;
        let about = "The size of an earlier checkpoint that the reader will compare with";
        let schema = serde_json::json!({ "type": "array", "items": { "type": "integer" }, "maxItems": MAX_DISCLOSED_VERSIONS });
        let disclose_rules: Vec<u32> = fields
            .nested(
                "disclose_rules",
                "Versions of the rules whose text the reader may open",
                schema,
                "a list of numbers",
            )?
            .unwrap_or_default();
        if disclose_rules.len() > MAX_DISCLOSED_VERSIONS {
            return Err(Error::Invalid("`disclose_rules` takes 100 versions at most".into()));
        }
        Ok(Export {
            disclose_rules,
            since: fields.time("since", "From this time on, by the server's clock")?,
            until: fields.end("until", "Before this time, by the server's clock")?,
            proofs_only: fields
                .flag("proofs_only", "Give each record's digest in its place")?
                .unwrap_or(false),
            compare_size: fields.number("compare_size", about, 0..=1 << 53)?.map(i64::unsigned_abs),
            disclose: disclose
                .iter()
                .map(|id| id.parse().map_err(|_| Error::NotFound("action")))
                .collect::<Result<_>>()?,
        })
    }

    pub fn of_period(since: Option<Time>, until: Option<Time>, proofs_only: bool) -> Export {
        Export {
            since,
            until,
            proofs_only,
            compare_size: None,
            disclose: Vec::new(),
            disclose_rules: Vec::new(),
        }
    }

    /// Records the export, then streams it. One that is refused is not recorded as an export.
    pub async fn start(self, caller: &Caller, forensic_reason: Option<ForensicReason>) -> Result<Download> {
        let tenant = caller.with(Permission::ExportEvidence)?;
        let place = integrity::export_permit(tenant)?;
        let rule_records = self.records_of_rules(tenant).await?;
        let mut disclose = Vec::new();
        if !self.disclose.is_empty() {
            caller.with(Permission::SeeForensics)?;
            let investigator =
                caller.investigate(forensic_reason.ok_or_else(ForensicReason::lacks_reason)?).await?;
            for id in &self.disclose {
                let (last, _) = search::find_action(investigator.viewer(), *id).await?;
                disclose.extend([(id.chain, id.sequence.unsigned_abs()), (id.chain, last)]);
            }
        }
        // The bundle is chosen twice, since it must hold the record of its own export.
        check_disclosures(tenant, &disclose, self.select(tenant, Anchor::Newest).await?).await?;
        let [since, until] =
            [self.since, self.until].map(|time| time.map(|time| time.to_string()).unwrap_or_default());
        let disclosure =
            |version: &u32| Entry::operation(&caller.person, "rules.disclose", Some(&version.to_string()));
        let mut acts = Vec::from_iter(self.disclose_rules.iter().map(disclosure));
        acts.push(Entry::operation(&caller.person, "evidence.export", Some(&format!("{since}..{until}"))));
        let mut append = service_log::begin(tenant).await?;
        service_log::write(&mut append, acts).await?;
        service_log::commit(append).await?;

        let mut selection = self.select(tenant, Anchor::ForOthers).await?;
        selection.disclose.extend(disclose.into_iter().chain(rule_records));
        let body = Body::from_stream(integrity::export(tenant.clone(), selection, Some(place)));
        Ok(Download { content_type: "application/vnd.countersign.bundle", body })
    }

    /// Every bundle has the whole service chain, whatever its period.
    async fn records_of_rules(&self, tenant: &Tenant) -> Result<Vec<(Id, u64)>> {
        let mut records = Vec::new();
        for version in &self.disclose_rules {
            let row = countersign_store::published::rule_versions(&mut tenant.begin().await?, *version, 1)
                .await?
                .pop();
            let row =
                row.filter(|row| row.version == *version).ok_or(Error::NotFound("version of the rules"))?;
            // An edited row must not hand out the key to some other act.
            crate::orders::read_rules(tenant, &mut tenant.begin().await?, row).await?;
            records.extend(
                (row.record - u64::from(row.parts)..row.record).map(|sequence| (Id::SERVICE, sequence)),
            );
        }
        Ok(records)
    }

    async fn select(&self, tenant: &Arc<Tenant>, anchor: Anchor) -> Result<Selection> {
        let mut selection = Selection::whole_log(tenant, anchor).await?;
        selection.narrow_to_times(self.since, self.until).await?;
        if selection.range.is_empty() {
            return Err(Error::Invalid("the server received nothing between `since` and `until`".into()));
        }
        (selection.proofs_only, selection.compare_size) = (self.proofs_only, self.compare_size);
        Ok(selection)
    }
}

async fn check_disclosures(tenant: &Tenant, records: &[(Id, u64)], selection: Selection) -> Result<()> {
    let mut transaction = tenant.begin().await?;
    for (chain, sequence) in records {
        let batch = log::batches_of_chain(tenant, &mut transaction, *chain, *sequence, 1).await?.pop();
        if !batch.is_some_and(|batch| selection.range.contains(&batch.index)) {
            return Err(Error::Invalid(
                "an action in `disclose` reached the server outside `since` and `until`".into(),
            ));
        }
    }
    Ok(())
}

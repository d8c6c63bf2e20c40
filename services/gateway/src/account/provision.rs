//! A CI job's vault, which is filled once and exists in memory alone.

use countersign_ipc::{approval::StandingTerms, vault::Edit};
use countersign_platform::Error;
use countersign_record::schema::{Change, Decision, event::Kind};

use super::{Account, apply, contracts};
use crate::{
    journal::lifecycle,
    vault::{Contents, Grant, Outline},
};

impl Account {
    /// Leaves the same records as a person who did each step by hand.
    pub(crate) async fn provision(&self, edits: Vec<Edit>, allowed: Vec<StandingTerms>) -> Result<(), Error> {
        let mut contents = Contents::default();
        for edit in edits {
            self.record(apply(edit, &mut contents)?).await?;
        }
        let installed: Vec<_> = contracts(&contents).collect();
        let brokered = Outline::of(&contents).bindings;
        for terms in allowed {
            let grant = Grant::standing(terms, &installed, &brokered, &self.name, self.clock.now())?;
            self.journal.append(Kind::Authorization(grant.event(Decision::Approved, &self.name))).await?;
            contents.standing.push(grant);
        }
        self.record(lifecycle(Change::VaultUnlocked)).await?;
        self.approvals.adopt(&mut contents.standing).await;
        self.publish(contents, None);
        Ok(())
    }
}

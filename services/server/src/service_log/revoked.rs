//! A revoked host resends nothing, so the mirror notes where its chains ended, and a restore can
//! say what it lost of them.

use countersign_proof::{
    VerifyingKey,
    head::{Leaf, SignedHead},
};
use countersign_record::{
    Id,
    schema::{RangeLost, notice},
};
use countersign_store as store;

use super::Entry;
use crate::{
    error::{Error, Result},
    log::{self, Append},
    mirror::LastHead,
    tenant::Tenant,
};

/// Safe to repeat, so that a revocation which the mirror missed can be asked for again.
pub(crate) async fn mirror_revocation(tenant: &Tenant, host: Id) -> Result<()> {
    tenant.shared.mirror.check_presence(tenant.id).await?;
    super::mirror_service_chain(tenant).await?;
    super::mirror_jobs(tenant).await?;
    mirror_last_heads(tenant, host).await
}

pub(super) async fn mirror_missing_revocations(tenant: &Tenant) -> Result<()> {
    let revoked = store::hosts::revoked(&mut tenant.begin().await?).await?;
    let present = tenant.shared.mirror.revoked_hosts(tenant.id).await?;
    for host in revoked.into_iter().map(|host| host.id).filter(|host| !present.contains(host)) {
        mirror_last_heads(tenant, host).await?;
    }
    Ok(())
}

async fn mirror_last_heads(tenant: &Tenant, host: Id) -> Result<()> {
    let (mut transaction, mut heads) = (tenant.begin().await?, Vec::new());
    for chain in store::chains::of_host(&mut transaction, host).await? {
        let last = log::batches_of_chain(tenant, &mut transaction, chain.id, chain.tip.sequence, 1).await?;
        // Damage to a host's records must not stand in the way of revoking it.
        let leaves = last.iter().filter_map(|batch| Leaf::parse(&batch.leaf).ok());
        heads.extend(leaves.map(|leaf| LastHead(leaf.head.to_bytes())));
    }
    drop(transaction);
    tenant.shared.mirror.keep_last_heads(tenant.id, host, heads).await
}

/// Certifies each range that a revoked host had signed and the restored database lacks.
pub(crate) async fn declare_losses(append: &mut Append<'_>) -> Result<()> {
    let tenant = append.tenant;
    for store::hosts::HostKey { id: host, signing_key: key, .. } in
        store::hosts::revoked(&mut append.transaction).await?
    {
        let key = VerifyingKey::try_from(&key[..]).map_err(|_| Error::Damaged("host key"))?;
        let chains = store::chains::of_host(&mut append.transaction, host).await?;
        for LastHead(head) in tenant.shared.mirror.last_heads(tenant.id, host).await? {
            let head = SignedHead::parse(&head).ok().and_then(|head| head.verify(&key).copied());
            let head = head.ok_or(Error::DamagedMirror(format!("tenants/{}/revoked/{host}", tenant.id)))?;
            let kept = chains.iter().find(|it| it.id == head.chain && it.tip.sequence < head.tip.sequence);
            let Some(kept) = kept else { continue };
            let lost = RangeLost {
                chain: kept.id.to_vec(),
                first_sequence: kept.tip.sequence + 1,
                last_sequence: head.tip.sequence,
                last_link: head.tip.link.to_vec(),
            };
            super::write(append, [Entry::Notice(notice::Kind::RangeLost(lost))]).await?;
        }
    }
    Ok(())
}

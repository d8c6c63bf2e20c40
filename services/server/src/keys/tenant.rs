use countersign_proof::{
    DigestKey, SigningKey, random,
    seal::{Opener, OpeningKey, OpeningKeys, SealingKey},
};
use countersign_record::Id;
use zeroize::Zeroizing;

use super::{Keyring, Keys};
use crate::{
    database::Transaction,
    error::{Error, Result},
    tenant::Tenant,
};

const DAMAGED: Error = Error::Damaged("set of tenant keys");

pub(crate) struct TenantKeys {
    /// Signs checkpoints and the service chain's heads.
    pub log: SigningKey,
    /// Shared with the tenant's gateways.
    pub digest: DigestKey,
    /// Never leaves the server, so that a dump and a laptop together confirm no guess.
    pub search: DigestKey,
    pub token: Zeroizing<[u8; 32]>,
    opening: OpeningKeys,
}

impl TenantKeys {
    /// Five seeds, in the order of the fields.
    pub fn generate_wrapped(keyring: &Keyring, tenant: Id) -> Vec<u8> {
        keyring.wrap(&purpose(tenant), &*Zeroizing::new(random::<{ 5 * 32 }>()))
    }

    pub async fn unwrap(
        keys: &Keys,
        transaction: &mut Transaction,
        tenant: Id,
        wrapped: &[u8],
    ) -> Result<TenantKeys> {
        let seeds = keys.unwrap(transaction, &purpose(tenant), wrapped).await?.ok_or(DAMAGED)?;
        let ([log, digest, search, token, opening], []) = seeds.as_chunks::<32>() else {
            return Err(DAMAGED);
        };
        let unwrapped = TenantKeys {
            log: SigningKey::from_bytes(log),
            digest: DigestKey::from_bytes(*digest),
            search: DigestKey::from_bytes(*search),
            token: Zeroizing::new(*token),
            opening: vec![OpeningKey::derive(1, opening)].into(),
        };
        unwrapped.take_later_keys(&keys.ring(), tenant);
        Ok(unwrapped)
    }

    fn take_later_keys(&self, keyring: &Keyring, tenant: Id) {
        for (id, seed) in (2..).zip(keyring.contents.sealing.get(&tenant).into_iter().flatten()) {
            self.opening.add(OpeningKey::derive(id, &seed.0));
        }
    }
}

impl Tenant {
    /// It opens with the keys that this process learns later, too.
    pub fn opener(&self) -> Opener {
        Opener::new(self.keys.opening.clone())
    }

    /// From then on, openers open what was sealed to it and to all before it.
    pub async fn sealing_key(&self, transaction: &mut Transaction, id: u32) -> Result<SealingKey> {
        if self.keys.opening.sealing_key(id).is_none() {
            self.keys.take_later_keys(&*self.shared.keys.refresh(transaction).await?, self.id);
        }
        self.keys.opening.sealing_key(id).ok_or(DAMAGED)
    }

    /// For records that have just been read: one sealed to another replica's new key must not pass for damaged.
    pub async fn learn_keys(&self, transaction: &mut Transaction) -> Result<()> {
        let newest = sqlx::query_scalar::<_, i32>("SELECT sealing_key FROM logs WHERE tenant = $1");
        let newest = newest.bind(self.number).fetch_optional(&mut **transaction).await?;
        self.sealing_key(transaction, newest.map_or(1, i32::unsigned_abs)).await.map(drop)
    }
}

fn purpose(tenant: Id) -> String {
    format!("tenant {tenant}")
}

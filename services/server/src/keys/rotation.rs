//! Replaces keys while servers run. Each takes the change up from the database.

use std::collections::BTreeMap;

use countersign_record::schema::{SealingKeyAdded, notice};
use serde::Serialize;

use super::{Keyring, RootKey, StoredKeyring, keyring::Contents, wrapping::Secret};
use crate::{
    access::SERVER,
    error::{Error, Result},
    ledger::{self, Entry},
    log::{Append, State},
    tenant::{Shared, Tenant},
    tenants::Tenants,
};

/// Which keys are in use. None of it is secret.
#[derive(Serialize)]
pub struct KeyListing {
    /// `file:FINGERPRINT` or `vault:vVERSION`.
    pub root: String,
    /// Counted from 1.
    pub authority: u32,
    pub authority_pin: String,
    /// The number of each tenant's, by its name.
    pub sealing: BTreeMap<String, u32>,
}

pub(crate) async fn describe(tenants: &Tenants) -> Result<KeyListing> {
    let (keyring, mut sealing) = (tenants.shared.keys.ring(), BTreeMap::new());
    for (_, name) in tenants.list().await? {
        let tenant = tenants.named(&name).await?;
        sealing.insert(name, State::read(&tenant, &mut tenant.begin().await?).await?.sealing_key);
    }
    Ok(KeyListing {
        root: RootKey::name_in(&keyring.stored.wrapped_key).into(),
        authority: keyring.authority.number(),
        authority_pin: hex::encode(keyring.authority.pin()),
        sealing,
    })
}

pub(crate) async fn rotate_root(shared: &Shared) -> Result<()> {
    let rewrap = async |old: &Keyring| {
        let (key, mut contents) = (Secret::random(), old.contents.clone());
        let wrapped_key = shared.keys.root.wrap(&key).await?;
        if RootKey::name_in(&wrapped_key) == RootKey::name_in(&old.stored.wrapped_key) {
            return Err(Error::Conflict(
                "that root key is in use already; put a new one on the first line of `root_key_file`, or \
                 rotate the key in Vault, and run this again",
            ));
        }
        contents.wrapping.push(key);
        StoredKeyring { wrapped_key, ..old.stored.clone() }.followed_by(&contents)
    };
    shared.keys.change(shared, rewrap).await
}

pub(crate) async fn rotate_authority(shared: &Shared) -> Result<()> {
    let succeed = async |old: &Keyring| {
        let authority = old.contents.authority.successor()?;
        old.stored.clone().followed_by(&Contents { authority, ..old.contents.clone() })
    };
    shared.keys.change(shared, succeed).await
}

/// The key is safe in the keyring before the service chain declares it, and only then is it used.
pub(crate) async fn rotate_sealing_key(tenant: &Tenant) -> Result<()> {
    let (shared, mut id) = (&tenant.shared, 0);
    let add = async |old: &Keyring| {
        let mut contents = old.contents.clone();
        let later = contents.sealing.entry(tenant.id).or_default();
        later.push(Secret::random());
        id = later.len() as u32 + 1;
        old.stored.clone().followed_by(&contents)
    };
    shared.keys.change(shared, add).await?;
    let mut append = ledger::begin(tenant).await?;
    declare_sealing_key(&mut append, id).await?;
    ledger::write(&mut append, [Entry::operation(SERVER, "sealing_key.rotate", None)]).await?;
    ledger::commit(append).await
}

pub(crate) async fn declare_sealing_key(append: &mut Append<'_>, id: u32) -> Result<()> {
    let key = append.tenant.sealing_key(&mut append.transaction, id).await?;
    let added = SealingKeyAdded { key_id: key.id, public_key: key.public.to_vec() };
    ledger::write(append, [Entry::Notice(notice::Kind::SealingKeyAdded(added))]).await
}

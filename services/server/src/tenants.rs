//! Makes tenants, and loads each into a process once.

use std::{collections::HashMap, sync::Arc, time::Duration};

use countersign_proof::{chain::Tip, checkpoint::Log};
use countersign_record::{Id, grammar::NAME};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, RwLock, Semaphore, mpsc};

use crate::{
    access::{Admission, SignIns},
    database::Transaction,
    delivery,
    error::{Error, Result},
    ingest, integrity,
    keys::{self, TenantKeys},
    ledger,
    log::{self, Signer},
    response, retention, telemetry,
    tenant::{Shared, Tenant},
};

const LONG_READS: usize = 3;
const MIRRORED_AT_ONCE: usize = 8;
/// How soon a server notices a tenant that was made, or lost in a restore.
const SWEEP: Duration = Duration::from_secs(3);

pub(crate) struct Tenants {
    pub shared: Arc<Shared>,
    /// A process that only administers leaves the background work to the servers.
    serves: bool,
    loaded: RwLock<HashMap<Id, Arc<Tenant>>>,
    loading: Mutex<()>,
}

#[derive(Serialize)]
pub struct TenantListing {
    pub id: Id,
    pub name: String,
    pub suspended: bool,
}

/// All that the mirror needs to make a tenant again.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredTenant {
    pub number: i32,
    pub id: Id,
    pub name: String,
    #[serde(with = "hex")]
    pub wrapped_keys: Vec<u8>,
}

impl Tenants {
    pub fn new(shared: Arc<Shared>, serves: bool) -> Tenants {
        Tenants { shared, serves, loaded: RwLock::default(), loading: Mutex::default() }
    }

    pub async fn get(&self, id: Id) -> Result<Option<Arc<Tenant>>> {
        if let Some(tenant) = self.loaded.read().await.get(&id) {
            return Ok(Some(tenant.clone()));
        }
        let sql = "SELECT number, name, wrapped_keys FROM tenants WHERE id = $1";
        let row = sqlx::query_as(sql).bind(id.0).fetch_optional(&mut *self.directory().await?).await?;
        let Some((number, name, wrapped_keys)) = row else { return Ok(None) };
        let _alone = self.loading.lock().await;
        if let Some(tenant) = self.loaded.read().await.get(&id) {
            return Ok(Some(tenant.clone()));
        }
        let tenant = self.load(StoredTenant { number, id, name, wrapped_keys }).await?;
        self.loaded.write().await.insert(id, tenant.clone());
        Ok(Some(tenant))
    }

    pub async fn list(&self) -> Result<Vec<(Id, String)>> {
        let rows = sqlx::query_as("SELECT id, name FROM tenants ORDER BY name")
            .fetch_all(&mut *self.directory().await?)
            .await?;
        Ok(rows.into_iter().map(|(id, name)| (Id(id), name)).collect())
    }

    pub async fn describe(&self) -> Result<Vec<TenantListing>> {
        let rows = sqlx::query_as("SELECT id, name, suspended FROM tenants ORDER BY name");
        let rows = rows.fetch_all(&mut *self.directory().await?).await?;
        Ok(rows
            .into_iter()
            .map(|(id, name, suspended)| TenantListing { id: Id(id), name, suspended })
            .collect())
    }

    pub async fn named(&self, name: &str) -> Result<Arc<Tenant>> {
        const UNKNOWN: Error = Error::NotFound("tenant");
        let name = Some(name.trim()).filter(|name| NAME.accepts(name)).ok_or(UNKNOWN)?;
        let found = sqlx::query_scalar("SELECT id FROM tenants WHERE name = $1").bind(name.to_lowercase());
        let found = found.fetch_optional(&mut *self.directory().await?).await?;
        self.get(Id(found.ok_or(UNKNOWN)?)).await?.ok_or(UNKNOWN)
    }

    pub async fn create(&self, name: &str) -> Result<Arc<Tenant>> {
        if !NAME.accepts(name) {
            return Err(Error::Invalid(format!("a tenant's name must be {}", NAME.rule)));
        }
        // A tenant that a restore has lost keeps its name and number.
        self.recover().await?;
        let id = Id::random();
        let wrapped_keys = TenantKeys::generate_wrapped(&self.shared.keys.ring(), id);
        let mut transaction = self.directory().await?;
        sqlx::query("SELECT pg_advisory_xact_lock(hashtext('countersign tenants'))")
            .execute(&mut *transaction)
            .await?;
        let next = sqlx::query_scalar("SELECT coalesce(max(number), 0) + 1 FROM tenants");
        let number = next.fetch_one(&mut *transaction).await?;
        if !self
            .insert(transaction, &StoredTenant { number, id, name: name.to_lowercase(), wrapped_keys })
            .await?
        {
            return Err(Error::Conflict("a tenant has that name already"));
        }
        self.named(name).await
    }

    /// Brings back, with empty logs, the tenants that only the mirror has because a restore lost them.
    pub async fn recover(&self) -> Result<()> {
        let known: HashMap<_, _> = self.list().await?.into_iter().collect();
        for id in self.shared.mirror.tenant_ids().await?.into_iter().filter(|id| !known.contains_key(id)) {
            let stored = self.shared.mirror.tenant(id).await?;
            // Another process may have brought it back meanwhile.
            if !self.insert(self.directory().await?, &stored).await?
                && self.list().await?.iter().all(|(known, _)| *known != id)
            {
                tracing::error!(tenant = %id, "the mirror has a tenant whose name or number another has taken");
            }
        }
        Ok(())
    }

    pub async fn load_all(&self) -> Result<()> {
        let listed: HashMap<_, _> = self.list().await?.into_iter().collect();
        let some_are_lost = self.loaded.read().await.keys().any(|id| !listed.contains_key(id));
        if some_are_lost {
            self.recover().await?;
        }
        for id in listed.into_keys() {
            self.get(id).await?;
        }
        Ok(())
    }

    /// Loading needs the mirror, so it does not wait for a tenant's first request.
    pub async fn keep_loaded(self: Arc<Tenants>) {
        loop {
            tokio::time::sleep(SWEEP).await;
            if let Err(error) = self.load_all().await {
                tracing::warn!("cannot load every tenant: {error}");
            }
        }
    }

    pub async fn mirror_last_checkpoints(&self) {
        let loaded: Vec<_> = self.loaded.read().await.values().cloned().collect();
        let tenants = futures::stream::iter(&loaded);
        tenants.for_each_concurrent(MIRRORED_AT_ONCE, |it| ledger::mirror_last_checkpoint(it)).await;
    }

    async fn directory(&self) -> Result<Transaction> {
        self.shared.database.directory().await
    }

    /// With an empty log. False if the name or the number is taken.
    async fn insert(&self, mut transaction: Transaction, tenant: &StoredTenant) -> Result<bool> {
        let number = tenant.number;
        let sql = "INSERT INTO tenants (number, id, name, wrapped_keys) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let query =
            sqlx::query(sql).bind(number).bind(tenant.id.0).bind(&tenant.name).bind(&tenant.wrapped_keys);
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let now = self.shared.clock.now().ms();
        sqlx::raw_sql(sqlx::AssertSqlSafe(format!("SET LOCAL countersign.tenant = {number}")))
            .execute(&mut *transaction)
            .await?;
        sqlx::query(
            "WITH log AS (INSERT INTO logs (tenant, verified_all_ms) VALUES ($1, $2))
             INSERT INTO chains (tenant, id, number, host, sequence, link, contact_ms) VALUES ($1, $3, 0, $3, 0, $4, $2)",
        )
        .bind(number)
        .bind(now)
        .bind(Id::SERVICE.0)
        .bind(Tip::genesis(tenant.id, Id::SERVICE).link)
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(true)
    }

    async fn load(&self, stored: StoredTenant) -> Result<Arc<Tenant>> {
        let mut transaction = self.directory().await?;
        let keys =
            TenantKeys::unwrap(&self.shared.keys, &mut transaction, stored.id, &stored.wrapped_keys).await?;
        drop(transaction);
        self.shared.mirror.keep_tenant(&stored).await?;
        let log = Log::new(&format!("countersign/{}", stored.id), keys.log.verifying_key());
        let (submissions, submitted) = mpsc::channel(ingest::QUEUE);
        let tenant = Arc::new(Tenant {
            number: stored.number,
            id: stored.id,
            name: stored.name,
            label: telemetry::label(stored.id),
            log: log.expect("a UUID can stand in a key name"),
            keys,
            signer: Signer::default(),
            lookups: log::Lookups::default(),
            absent_witnesses: log::Absentees::default(),
            shows_deleted_records: Default::default(),
            dispatch: response::Dispatch::default(),
            submissions,
            long_reads: Arc::new(Semaphore::new(LONG_READS)),
            admission: Admission::new(self.shared.config.api.requests_per_second),
            sign_ins: SignIns::default(),
            shared: self.shared.clone(),
        });
        ledger::refill_new_mirror(&tenant).await?;
        // Before anything is taken or signed: this database may be an older copy.
        match ledger::compare_with_mirror(&tenant).await {
            Ok(()) => begin_service_chain(&tenant).await?,
            Err(Error::Halted) => ledger::look_for_lost_deletions(&tenant).await?,
            Err(error) => return Err(error),
        }
        if self.serves {
            self.shared.spawn(ingest::commit_groups(tenant.clone(), submitted));
            self.shared.spawn(log::sign_checkpoints(tenant.clone()));
            self.shared.spawn(ledger::mirror_checkpoints(tenant.clone()));
            self.shared.spawn(response::watch(tenant.clone()));
            self.shared.spawn(log::gather_cosignatures(tenant.clone()));
            self.shared.spawn(delivery::deliver(tenant.clone()));
            self.shared.spawn(integrity::watch(tenant.clone()));
            self.shared.spawn(retention::watch(tenant.clone()));
            self.shared.spawn(telemetry::watch(tenant.clone()));
        }
        Ok(tenant)
    }
}

async fn begin_service_chain(tenant: &Tenant) -> Result<()> {
    let mut append = ledger::begin(tenant).await?;
    if append.size() > 0 {
        return Ok(());
    }
    keys::declare_sealing_key(&mut append, 1).await?;
    ledger::commit(append).await
}

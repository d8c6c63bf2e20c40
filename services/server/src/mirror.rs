//! A copy, outside the database, of what a restore must not undo.
//!
//! ```text
//! keyring.json                    the keys that can be rotated, wrapped
//! tenants/ID/tenant.json          name and wrapped keys
//! tenants/ID/service/SEQUENCE     one head of the service chain with its records, by the first's number
//! tenants/ID/jobs/SEQUENCE        the same for the job chain, until that job has expired
//! tenants/ID/revoked/HOST         the last head of each of its chains
//! tenants/ID/checkpoint           a recent checkpoint
//! ```

use std::{collections::BTreeSet, fs, str::FromStr, time::Duration};

use countersign_proof::{
    checkpoint::{Log, VerifiedCheckpoint},
    seal::RecordPosition,
};
use countersign_record::Id;
use countersign_store::{keyring::StoredKeyring, tenants::StoredTenant};
use futures::{TryStreamExt, stream::BoxStream};
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
    aws::{AmazonS3Builder, Checksum},
    local::LocalFileSystem,
    path::Path,
    prefix::PrefixStore,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::{Error, Result};

const KEYRING: &str = "keyring.json";
const MAX_OBJECT_BYTES: u64 = 64 << 20;

pub(crate) struct Mirror(Box<dyn ObjectStore>);

#[derive(Serialize, Deserialize)]
pub(crate) struct ServiceBatch {
    /// For a batch of the job chain: the service record that it followed in the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
    #[serde(with = "hex")]
    pub head: Vec<u8>,
    #[serde(with = "hex")]
    pub pack: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LastHead(#[serde(with = "hex")] pub Vec<u8>);

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Error {
        Error::Mirror(error.to_string())
    }
}

impl Mirror {
    /// S3 takes its endpoint and credentials from the usual `AWS_*` variables.
    pub fn open(location: &str) -> Result<Mirror> {
        let Some((scheme, rest)) = location.split_once("://") else {
            fs::create_dir_all(location)
                .map_err(|error| Error::Setup(format!("`mirror` {location}: {error}")))?;
            return Ok(Mirror(Box::new(LocalFileSystem::new_with_prefix(location)?.with_fsync(true))));
        };
        if !scheme.eq_ignore_ascii_case("s3") {
            return Err(Error::Setup("`mirror` must be a folder or s3://BUCKET/PREFIX".into()));
        }
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // A person is waiting for each write.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let store = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        // A bucket with Object Lock refuses a write that has no checksum.
        let store = store.with_checksum_algorithm(Checksum::SHA256).build()?;
        Ok(Mirror(Box::new(PrefixStore::new(store, prefix))))
    }

    pub async fn keyring(&self) -> Result<Option<StoredKeyring>> {
        self.json(&KEYRING.into()).await
    }

    /// Replaces an older one, so that a retired root key opens nothing here.
    pub async fn keep_keyring(&self, keyring: &StoredKeyring) -> Result<()> {
        if self.keyring().await?.is_none_or(|held| held.serial < keyring.serial) {
            self.0.put(&KEYRING.into(), to_json(keyring)).await?;
        }
        Ok(())
    }

    /// Returns what the mirror then holds.
    pub async fn keep_tenant(&self, tenant: &StoredTenant) -> Result<StoredTenant> {
        self.keep(of(tenant.id, "tenant.json"), tenant).await
    }

    pub async fn tenant(&self, id: Id) -> Result<StoredTenant> {
        let path = of(id, "tenant.json");
        self.json(&path).await?.ok_or_else(|| damaged(&path))
    }

    /// An unmounted folder and a deleted bucket answer like an empty mirror, and must not pass for one.
    pub async fn check_presence(&self, tenant: Id) -> Result<()> {
        let found = self.get(&of(tenant, "tenant.json")).await?;
        found.map(drop).ok_or_else(|| Error::Mirror("its folder or bucket is gone".into()))
    }

    pub async fn tenant_ids(&self) -> Result<Vec<Id>> {
        let folders = self.0.list_with_delimiter(Some(&"tenants".into())).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect())
    }

    /// False if the mirror holds other records under that number.
    pub async fn keep_service(&self, first: RecordPosition, batch: &ServiceBatch) -> Result<bool> {
        let held = self.keep(service(first), batch).await?;
        Ok((&held.head, &held.pack) == (&batch.head, &batch.pack))
    }

    pub async fn service(&self, first: RecordPosition) -> Result<Option<ServiceBatch>> {
        self.json(&service(first)).await
    }

    pub async fn has_service(&self, first: RecordPosition) -> Result<bool> {
        match self.0.head(&service(first)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    /// The numbers that its files of that chain's later records begin with.
    pub async fn service_after(&self, record: RecordPosition) -> Result<BTreeSet<u64>> {
        names(self.0.list_with_offset(Some(&of(record.tenant, folder(record))), &service(record))).await
    }

    /// Deletes all that it has of one CI job. `records` begin that job's batches on the job chain.
    pub async fn delete_job(&self, tenant: Id, host: Id, records: &[u64]) -> Result<()> {
        let batches =
            records.iter().map(|&sequence| service(RecordPosition { tenant, host: Id::JOBS, sequence }));
        for path in Vec::from_iter(batches.chain([of(tenant, &format!("revoked/{host}"))])) {
            match self.0.delete(&path).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub async fn revoked_hosts(&self, tenant: Id) -> Result<BTreeSet<Id>> {
        names(self.0.list(Some(&of(tenant, "revoked")))).await
    }

    pub async fn keep_last_heads(&self, tenant: Id, host: Id, heads: Vec<LastHead>) -> Result<()> {
        self.keep(of(tenant, &format!("revoked/{host}")), &heads).await.map(drop)
    }

    pub async fn last_heads(&self, tenant: Id, host: Id) -> Result<Vec<LastHead>> {
        Ok(self.json(&of(tenant, &format!("revoked/{host}"))).await?.unwrap_or_default())
    }

    pub async fn set_checkpoint(&self, tenant: Id, note: &str) -> Result<()> {
        Ok(self.0.put(&of(tenant, "checkpoint"), note.to_owned().into()).await.map(drop)?)
    }

    pub async fn checkpoint(&self, tenant: Id, log: &Log) -> Result<Option<VerifiedCheckpoint>> {
        let path = of(tenant, "checkpoint");
        let open = |bytes: bytes::Bytes| log.open(str::from_utf8(&bytes).ok()?).ok();
        self.get(&path).await?.map(|bytes| open(bytes).ok_or_else(|| damaged(&path))).transpose()
    }

    /// Writes once, and returns what the mirror then holds.
    async fn keep<T: Serialize + DeserializeOwned>(&self, path: Path, value: &T) -> Result<T> {
        match self.0.put_opts(&path, to_json(value), PutMode::Create.into()).await {
            Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => {
                self.json(&path).await?.ok_or_else(|| damaged(&path))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn json<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        self.get(path)
            .await?
            .map(|bytes| serde_json::from_slice(&bytes).map_err(|_| damaged(path)))
            .transpose()
    }

    async fn get(&self, path: &Path) -> Result<Option<bytes::Bytes>> {
        match self.0.get(path).await {
            Ok(found) if found.meta.size > MAX_OBJECT_BYTES => Err(damaged(path)),
            Ok(found) => Ok(Some(found.bytes().await?)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// Files with other names are not ours.
async fn names<T: FromStr + Ord>(
    listing: BoxStream<'_, object_store::Result<ObjectMeta>>,
) -> Result<BTreeSet<T>> {
    let named =
        listing.try_filter_map(async |file| Ok(file.location.filename().and_then(|it| it.parse().ok())));
    Ok(named.try_collect().await?)
}

fn damaged(path: &Path) -> Error {
    Error::DamagedMirror(path.to_string())
}

pub(crate) fn damaged_service(first: RecordPosition) -> Error {
    damaged(&service(first))
}

fn to_json(value: &impl Serialize) -> PutPayload {
    serde_json::to_vec(value).expect("mirrored values are plain data").into()
}

fn of(tenant: Id, name: &str) -> Path {
    format!("tenants/{tenant}/{name}").into()
}

fn folder(record: RecordPosition) -> &'static str {
    if record.host == Id::JOBS { "jobs" } else { "service" }
}

fn service(first: RecordPosition) -> Path {
    of(first.tenant, &format!("{}/{:020}", folder(first), first.sequence))
}

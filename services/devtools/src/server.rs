//! A whole server in one folder, with its own PostgreSQL and two tenants.

use countersign_api::Role;
use std::{
    fs,
    io::{self, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    time::Duration,
};

use countersign_clock::Clock;
use countersign_proof::random;
use countersign_record::Keep;
use serde_json::{Map, Value, json};
use sqlx::{Connection, PgConnection};

use countersign_server::{Config, Error, PolicyTerms, Server};

use crate::postgres::PrivatePostgres;

type Result<T, E = Error> = std::result::Result<T, E>;

const DATABASE: &str = "countersign";
const TOKEN_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

pub struct DevServer {
    server: Server,
    postgres: PrivatePostgres,
    description: PathBuf,
}

impl DevServer {
    /// Writes `dir/dev.json` once it is ready. `dir/server.toml` is made once, and may be edited.
    pub async fn start(dir: &Path, clock: Clock) -> Result<DevServer> {
        let dir = &fs::create_dir_all(dir)
            .and_then(|()| fs::canonicalize(dir))
            .map_err(|error| unwritable(dir, error))?;
        let (config_file, description) = (dir.join("server.toml"), dir.join("dev.json"));
        let load = || Config::load(&config_file).map_err(|error| Error::Setup(error.to_string()));
        let known_port = match config_file.exists() {
            true => url::Url::parse(&load()?.database_url).ok().and_then(|url| url.port()),
            false => None,
        };
        let [database, api, ingest] =
            free_ports().map_err(|error| Error::Setup(format!("cannot find free ports: {error}")))?;
        // It holds the folder's lock, so from here on this is the folder's only server.
        let postgres = PrivatePostgres::start(dir, known_port.unwrap_or(database))
            .await
            .map_err(|error| Error::Setup(error.to_string()))?;
        _ = fs::remove_file(&description);
        if !config_file.exists() {
            write_private(&dir.join("root.key"), &hex::encode(random::<32>()))?;
            write_private(&config_file, &first_config(&postgres.superuser_url(DATABASE), api, ingest))?;
        }
        create_database(&postgres)
            .await
            .map_err(|error| Error::Setup(format!("cannot create the database: {error}")))?;
        let mut config = load()?;
        config.is_for_development = true;
        countersign_server::migrate(&config, |_, _| ()).await?;
        let server = Server::start(config, clock).await?;

        let mut tenants = Map::new();
        for name in Config::DEVELOPMENT_TENANTS {
            tenants.insert(name.into(), describe_tenant(&server, dir, name).await?);
        }
        let ready = json!({ "url": server.api_url(), "database_url": postgres.superuser_url(DATABASE), "tenants": tenants });
        write_private(&description, &format!("{ready:#}\n"))?;
        Ok(DevServer { server, postgres, description })
    }

    pub fn api_url(&self) -> String {
        self.server.api_url()
    }

    /// The path of `dev.json`.
    pub fn description(&self) -> &Path {
        &self.description
    }

    pub async fn stop(self) {
        self.server.stop().await;
        self.postgres.stop().await;
    }
}

async fn describe_tenant(server: &Server, dir: &Path, name: &str) -> Result<Value> {
    let deployment = server.deployment();
    let policy = PolicyTerms {
        keep: Keep { months: 12, ms: 0 },
        keep_routine: None,
        requirement: "An example for development".into(),
        owner: Role::Compliance.name().into(),
    };
    match deployment.create_tenant(name, policy).await {
        Ok(_) | Err(Error::Conflict(_)) => {}
        Err(error) => return Err(error),
    }
    let trust_file = dir.join(format!("{name}.trust.toml"));
    write_private(&trust_file, &deployment.trust_file(name).await?)?;
    let id =
        deployment.tenants().await?.into_iter().find(|tenant| tenant.name == name).map(|tenant| tenant.id);
    let mut tokens = Map::new();
    for role in Role::ALL {
        tokens.insert(
            role.name().into(),
            deployment.development_token(name, role, TOKEN_LIFETIME).await?.into(),
        );
    }
    Ok(json!({ "id": id, "trust_file": trust_file.to_string_lossy(), "tokens": tokens }))
}

async fn create_database(postgres: &PrivatePostgres) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(&postgres.superuser_url("postgres")).await?;
    let exists = sqlx::query("SELECT FROM pg_database WHERE datname = $1")
        .bind(DATABASE)
        .fetch_optional(&mut connection)
        .await?;
    if exists.is_none() {
        sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {DATABASE}")))
            .execute(&mut connection)
            .await?;
    }
    connection.close().await
}

fn first_config(database_url: &str, api: u16, ingest: u16) -> String {
    format!(
        "# The server reads this file at each start. You may edit it, for example to add a witness.\n\
         database_url = \"{database_url}\"\nroot_key_file = \"root.key\"\nmirror = \"mirror\"\ndrain = \"0s\"\n\n\
         [api]\nlisten = \"127.0.0.1:{api}\"\n\n[ingest]\nlisten = \"127.0.0.1:{ingest}\"\n\n\
         [retention]\nwaiting_period = \"0s\"\nshortest = \"0s\"\ncheck_every = \"1s\"\n"
    )
}

/// Below the range that outgoing connections draw from, so that they stay free across restarts.
fn free_ports() -> io::Result<[u16; 3]> {
    let candidates = std::iter::repeat_with(|| 10_000 + u16::from_be_bytes(random()) % 22_000).take(1000);
    let held: Vec<_> = candidates
        .filter_map(|port| Some((port, TcpListener::bind(("127.0.0.1", port)).ok()?)))
        .take(3)
        .collect();
    held.iter()
        .map(|(port, _)| *port)
        .collect::<Vec<_>>()
        .try_into()
        .map_err(|_| io::ErrorKind::AddrInUse.into())
}

/// The file appears whole or not at all, since other programs wait for it. Only its owner can read it.
fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        staged.write_all(text.as_bytes())?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::Setup(format!("cannot write {}: {error}", path.display()))
}

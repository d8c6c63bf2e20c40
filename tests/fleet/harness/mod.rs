//! One tenant on a database of its own, with a server, a clock, and any number of hosts.

mod api;
mod database;
pub mod events;
mod host;
mod network;
mod owner;

use countersign_api::Role;
use std::{env, fs, net::SocketAddr, ops::Range, time::Duration};

pub use api::Api;
use countersign_clock::Clock;
use countersign_proof::random;
use countersign_record::{Id, Time};
use countersign_server::{Config, PolicyTerms, Server};
pub use database::Database;
pub use host::Host;
pub use network::Network;
pub use owner::Owner;
use serde_json::json;
use tempfile::TempDir;
use tokio::{runtime::Runtime, sync::watch};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

const TENANT: &str = "acme";
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Fleet {
    /// The server's. Each host has its own.
    pub clock: Clock,
    pub tenant: Id,
    /// Holds every role.
    pub api: Api,
    server: Option<Running>,
    ingest: watch::Sender<Option<SocketAddr>>,
    pub database: Database,
    folder: TempDir,
}

/// On a runtime of its own, so that ending the runtime is a crash.
struct Running {
    server: Server,
    runtime: Runtime,
}

impl Fleet {
    pub async fn start() -> Fleet {
        Fleet::configured("").await
    }

    /// `tables` is added to the server's configuration file.
    pub async fn configured(tables: &str) -> Fleet {
        let database = Database::create().await;
        let folder = server_folder(&database.url, tables);
        let mut fleet = Fleet {
            clock: Clock::manual(Time::from_ms(1_800_000_000_000)),
            tenant: Id::default(),
            api: Api::new(),
            server: None,
            ingest: watch::Sender::new(None),
            database,
            folder,
        };
        fleet.start_server().await;

        let Running { server, runtime } = fleet.server.take().unwrap();
        let set_up = runtime.spawn(async {
            let policy = PolicyTerms {
                keep: "7y".parse().unwrap(),
                keep_routine: None,
                requirement: "A test".into(),
                owner: "ada".into(),
            };
            let tenant = server.deployment().create_tenant(TENANT, policy).await.unwrap();
            let token = server.deployment().issue_token(TENANT, "ada", &Role::ALL, DAY * 36_500, None).await;
            (server, tenant, token.unwrap())
        });
        let server;
        (server, fleet.tenant, fleet.api.token) = set_up.await.unwrap();
        fleet.server = Some(Running { server, runtime });
        fleet
    }

    /// Three hosts that have each shipped records 1 to 6 in one batch and, taking turns, 7 to 10 in
    /// another. They hold their receipts, and are disconnected.
    pub async fn with_history() -> (Fleet, [Host; 3]) {
        let fleet = Fleet::start().await;
        let mut hosts = fleet.enroll().await;
        for _ in 0..2 {
            for host in &mut hosts {
                fleet.ship_actions(host, 2).await;
            }
        }
        (fleet, hosts)
    }

    /// Each has started its gateway and a session, and has not connected yet.
    pub async fn enroll<const N: usize>(&self) -> [Host; N] {
        self.enroll_for(None).await
    }

    pub async fn enroll_for<const N: usize>(&self, owner: Option<&str>) -> [Host; N] {
        let enrollment = self.api.post("/v1/enrollments", json!({ "uses": N, "owner": owner })).await;
        let mut hosts = Vec::new();
        for number in 1..=N {
            let (token, name) = (enrollment["token"].as_str().unwrap(), format!("laptop-{number}"));
            hosts.push(Host::enroll(token, &name, false, self.clock.now(), self.ingest.subscribe()).await);
        }
        hosts.try_into().ok().unwrap()
    }

    pub async fn enroll_job(&self, token: &str, name: &str) -> Host {
        Host::enroll(token, name, true, self.clock.now(), self.ingest.subscribe()).await
    }

    /// How many files the mirror has in the folders with those names.
    pub fn mirrored_files(&self, folders: &[&str]) -> usize {
        let tenant = self.folder.path().join(format!("mirror/tenants/{}", self.tenant));
        folders.iter().filter_map(|folder| fs::read_dir(tenant.join(folder)).ok()).flatten().count()
    }

    /// Has a disconnected host act, ship all that it has in one batch, and disconnect again.
    pub async fn ship_actions(&self, host: &mut Host, actions: usize) {
        host.act(actions).await;
        host.connect();
        self.receipted(host).await;
        host.disconnect();
    }

    /// Waits until the host has verified a checkpoint that covers all its records.
    pub async fn receipted(&self, host: &Host) {
        host.acknowledged().await;
        let newest = format!(
            "SELECT max(index) FROM chain_leaves JOIN chains ON id = chain, unnest(indexes) index WHERE host = '{}'",
            host.id
        );
        let newest = Some(self.database.number(&newest).await);
        host.until("a receipt", |status| status.checkpoint_size > newest).await;
    }

    /// Another server on the same database and the test's own runtime. No host or request goes to it.
    pub async fn start_replica(&self) -> Server {
        Server::start(self.config(), self.clock.clone()).await.unwrap()
    }

    pub async fn start_server(&mut self) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.unwrap();
        let server = match runtime.spawn(Server::start(self.config(), self.clock.clone())).await.unwrap() {
            Ok(server) => server,
            Err(error) => {
                runtime.shutdown_background();
                panic!("the server did not start: {error}");
            }
        };
        self.api.url = server.api_url();
        self.ingest.send_replace(Some(server.ingest_address()));
        self.server = Some(Running { server, runtime });
    }

    pub async fn stop_server(&mut self) {
        let Running { server, runtime } = self.take_server();
        runtime.spawn(server.stop()).await.unwrap();
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    }

    /// Ends every task wherever it stands.
    pub async fn crash_server(&mut self) {
        let Running { server, runtime } = self.take_server();
        tokio::task::spawn_blocking(|| drop((runtime, server))).await.unwrap();
    }

    /// Whoever owns the database and can read the root key.
    pub fn owner(&self) -> Owner<'_> {
        Owner { database: &self.database, tenant: self.tenant, folder: self.folder.path() }
    }

    fn take_server(&mut self) -> Running {
        self.ingest.send_replace(None);
        self.server.take().expect("the server is running")
    }

    fn config(&self) -> Config {
        Config::load(&self.folder.path().join("server.toml")).unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if let Some(running) = self.server.take() {
            running.runtime.shutdown_background();
        }
    }
}

/// Holds a new root key and a `server.toml`, which ends with `tables`.
fn server_folder(database_url: &str, tables: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("root.key"), hex::encode(random::<32>())).unwrap();
    let config = format!(
        "database_url = '{database_url}'\nroot_key_file = 'root.key'\nmirror = 'mirror'\n\
         [api]\nlisten = '127.0.0.1:0'\n[ingest]\nlisten = '127.0.0.1:0'\n{tables}"
    );
    fs::write(folder.path().join("server.toml"), config).unwrap();
    folder
}

async fn migrate(database_url: &str) {
    let folder = server_folder(database_url, "");
    countersign_server::migrate(&Config::load(&folder.path().join("server.toml")).unwrap(), |_, _| ())
        .await
        .unwrap();
}

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let answer = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, answer).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// One seed, or a range such as `0..40`.
pub fn seeds() -> Range<u64> {
    let Ok(text) = env::var("COUNTERSIGN_SEEDS") else { return 0..3 };
    let number = |text: &str| text.trim().parse::<u64>().expect("COUNTERSIGN_SEEDS is like 7 or 0..40");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

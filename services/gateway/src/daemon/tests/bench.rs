//! A real gateway on a manual clock, with an agent, a destination and the key that opens its journal.

use std::{sync::Arc, time::Duration};

use countersign_clock::Clock;
use countersign_ipc::{
    Connection, Request, client,
    home::{Enrollment, Home},
    vault::{Edit, Passphrase, Scheme},
};
use countersign_proof::seal::{Opener, RecordPosition};
use countersign_record::{
    Id, Time,
    schema::{ActionFinished, Event, event::Kind},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    control,
    daemon::{Daemon, Gateway},
    testing::{enroll, opening_key},
    vault::{Credential, Vault},
};

pub const SECRET: &str = "tok_SECRET_4f9a";
pub const DEPLOY: &str = include_str!("../../../../../examples/contracts/start_deployment.toml");
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn passphrase() -> Passphrase {
    Passphrase::new("right".into())
}

async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, work).await.unwrap()
}

pub struct Bench {
    pub home: Home,
    pub clock: Clock,
    pub(super) gateway: Arc<Gateway>,
    agent: Connection,
    destination: TcpListener,
    last_id: u64,
    _keep: (TempDir, TcpListener),
}

impl Bench {
    /// The credential is added before the gateway starts, and the contract while it runs.
    pub async fn start(contract: &str) -> Bench {
        countersign_wire::tls::provider().install_default().ok();
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("longer-than-a-socket-path-".repeat(5)));
        let clock = Clock::manual(Time::from_ms(1_800_000_000_000));
        let silent_server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let destination = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Vault::create(&home, &passphrase()).unwrap();
        enroll(&home, silent_server.local_addr().unwrap().to_string());

        let url = format!("http://{}/base/", destination.local_addr().unwrap());
        let credential = Credential::new(Scheme::Bearer, &url, SECRET.to_owned().into(), None).unwrap();
        let edit = Edit::SetCredential { name: "deploy-production".into(), credential: credential.into() };
        control::revise(&home, passphrase(), Some(edit), clock.clone()).await.unwrap();
        let daemon = Daemon::start(home.clone(), Some(passphrase()), clock.clone()).await.unwrap();
        let gateway = daemon.gateway.clone();
        tokio::spawn(daemon.serve(std::future::pending()));

        let mut agent = Connection::open(&home).await.unwrap();
        agent.ask::<()>(&Request::Mcp).await.unwrap();
        let mut bench =
            Bench { home, clock, gateway, agent, destination, last_id: 0, _keep: (folder, silent_server) };
        bench.install(contract).await;
        let client = json!({ "name": "test\u{0}", "version": "1" });
        bench
            .request(
                "initialize",
                json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
            )
            .await;
        bench.result().await;
        bench
    }

    pub async fn install(&self, contract: &str) {
        let edit = Edit::SetContract { text: contract.into() };
        control::revise(&self.home, passphrase(), Some(edit), self.clock.clone()).await.unwrap();
    }

    pub async fn send(&mut self, line: impl ToString) {
        self.agent.writer.write_all((line.to_string() + "\n").as_bytes()).await.unwrap();
    }

    pub async fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params, "id": self.last_id })).await;
        self.last_id
    }

    pub async fn deploy(&mut self) -> u64 {
        let arguments = json!({ "project": "shop", "environment": "staging" });
        self.request("tools/call", json!({ "name": "start_deployment", "arguments": arguments })).await
    }

    /// The next message to the agent.
    pub async fn message(&mut self) -> Value {
        let mut line = String::new();
        in_time(self.agent.reader.read_line(&mut line)).await.unwrap();
        assert!(!line.contains(SECRET) && !line.contains("MARK"), "{line}");
        serde_json::from_str(&line).unwrap()
    }

    /// The next result's structured content.
    pub async fn result(&mut self) -> Value {
        let message = self.message().await;
        message.get("result").unwrap_or_else(|| panic!("{message}"))["structuredContent"].clone()
    }

    pub async fn waiting(&self) -> Id {
        in_time(async {
            loop {
                if let Some(request) = client::approvals(&self.home).await.unwrap().first() {
                    return request.id;
                }
            }
        })
        .await
    }

    pub async fn approve(&self) {
        client::approve(&self.home, self.waiting().await, passphrase()).await.unwrap();
    }

    /// The destination's next request.
    pub async fn received(&self) -> (String, TcpStream) {
        let (mut stream, _) = in_time(self.destination.accept()).await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(if request.starts_with(b"GET") { b"\r\n\r\n" } else { b"}" }) {
            assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
        }
        (String::from_utf8(request).unwrap(), stream)
    }

    pub async fn answer(&mut self, status_and_headers: &str, body: &str) -> Value {
        self.reply(status_and_headers, body).await;
        self.result().await
    }

    /// Answers the destination's next request, and gives that request.
    pub async fn reply(&self, status_and_headers: &str, body: &str) -> String {
        let (request, mut stream) = self.received().await;
        let response = format!(
            "HTTP/1.1 {status_and_headers}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        // The gateway hangs up on a body that is too large.
        stream.write_all(response.as_bytes()).await.ok();
        request
    }

    pub fn events(&self) -> Vec<Kind> {
        let Enrollment { tenant, host, .. } = self.gateway.enrollment;
        let mut opener = Opener::new(vec![opening_key()]);
        let journal = rusqlite::Connection::open(self.home.path().join("journal.db")).unwrap();
        let mut query = journal.prepare("SELECT sequence, record FROM records ORDER BY sequence").unwrap();
        let rows =
            query.query_map((), |row| Ok((row.get::<_, u32>(0)?.into(), row.get::<_, Vec<u8>>(1)?))).unwrap();
        let open = |(sequence, record): (u64, Vec<u8>)| {
            let event = opener.open::<Event>(RecordPosition { tenant, host, sequence }, &record).unwrap();
            let text = String::from_utf8_lossy(event.bytes());
            assert!(!text.contains(SECRET) && !text.contains("MARK") && !text.contains("madeup"), "{text}");
            event.into_inner().kind.unwrap()
        };
        rows.map(Result::unwrap).map(open).collect()
    }

    /// Waits until `count` attempts have finished.
    pub async fn finished(&self, count: usize) -> Vec<ActionFinished> {
        let mut appended = self.gateway.recorder.journal.appended();
        loop {
            let finish = |event| if let Kind::ActionFinished(it) = event { Some(it) } else { None };
            let finished: Vec<_> = self.events().into_iter().filter_map(finish).collect();
            if finished.len() >= count {
                return finished;
            }
            in_time(appended.changed()).await.unwrap();
        }
    }
}

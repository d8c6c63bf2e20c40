//! A workstation made of the gateway's own enrolment, journal and shipper.

use std::fs;

use countersign_clock::Clock;
use countersign_gateway::{
    journal::{Journal, JournalError},
    link::{self, Shipper},
};
use countersign_ipc::{home::Home, status::LinkStatus};
use countersign_record::{
    Id, Time,
    schema::{ActionStarted, Change, Lifecycle, event::Kind},
};
use tempfile::TempDir;

use super::{
    Network, PATIENCE, events, eventually,
    network::{Proxy, Upstream},
};

pub struct Host {
    pub id: Id,
    pub name: String,
    pub clock: Clock,
    pub home: Home,
    /// The number of its last record.
    pub sequence: u64,
    /// Every call that it has started.
    pub calls: Vec<Id>,
    pub session: Id,
    shipper: Option<Shipper>,
    journal: Option<Journal>,
    proxy: Proxy,
    _folder: TempDir,
}

impl Host {
    pub(super) async fn enroll(
        token: &str,
        name: &str,
        is_ephemeral: bool,
        now: Time,
        upstream: Upstream,
    ) -> Host {
        let folder = TempDir::new().unwrap();
        link::enroll(
            &Home::at(folder.path()),
            token,
            link::Newcomer {
                host_name: name,
                local_account: events::ACCOUNT,
                is_ephemeral,
                ..Default::default()
            },
        )
        .await
        .unwrap();
        Host::started_in(folder, now, upstream).await
    }

    /// Another machine, started on a copy of this stopped one's state folder.
    pub async fn copy(&self) -> Host {
        let folder = TempDir::new().unwrap();
        for file in fs::read_dir(self.home.path()).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        Host::started_in(folder, self.clock.now(), self.proxy.upstream.clone()).await
    }

    /// Records that the gateway and a session have started. It ships nothing until [`Host::connect`].
    pub async fn start(&mut self) {
        self.journal = Some(self.open_journal().await);
        self.session = Id::random();
        self.append(events::lifecycle(Change::Started)).await;
        self.append(Kind::SessionStarted(events::session(self.session, &self.name))).await;
    }

    /// Opens the journal again, and records nothing.
    pub async fn reopen(&mut self) {
        self.journal = Some(self.open_journal().await);
    }

    /// Says that it is stopping, and ships that if it can.
    pub async fn stop(&mut self) {
        self.append(Kind::SessionEnded(events::session(self.session, &self.name))).await;
        self.append(events::lifecycle(Change::Stopped)).await;
        if self.is_online() {
            self.acknowledged().await;
        }
        self.crash().await;
    }

    /// Ends a CI job.
    pub async fn retire(&mut self) {
        self.connect();
        self.stop().await;
        let mut enrollment = self.home.enrollment().unwrap();
        enrollment.server = self.proxy.address.to_string();
        self.home.save_enrollment(&enrollment).unwrap();
        countersign_gateway::job::retire(&self.home, PATIENCE, self.clock.clone()).await.unwrap();
    }

    /// Returns once nothing of the gateway holds the journal.
    pub async fn crash(&mut self) {
        (self.shipper, self.journal) = (None, None);
        self.open_journal().await;
    }

    pub fn connect(&mut self) {
        let mut enrollment = self.home.enrollment().unwrap();
        enrollment.server = self.proxy.address.to_string();
        let journal = self.journal.clone().expect("the gateway is running");
        self.shipper = Some(Shipper::spawn(self.home.clone(), enrollment, journal, self.clock.clone()));
    }

    pub fn disconnect(&mut self) {
        self.shipper = None;
    }

    pub fn set_network(&self, network: Network) {
        self.proxy.network.send_if_modified(|old| std::mem::replace(old, network) != network);
    }

    /// Two records for each action.
    pub async fn act(&mut self, actions: usize) {
        for _ in 0..actions {
            let started = self.begin_action().await;
            self.finish(started).await;
        }
    }

    /// A change that belongs to the account.
    pub async fn change_vault(&mut self, change: Change) {
        let local_account = Some(events::ACCOUNT.into());
        self.append(Kind::Lifecycle(Lifecycle {
            change: change.into(),
            local_account,
            ..Default::default()
        }))
        .await;
    }

    pub async fn miss_reports(&mut self, count: u32) {
        self.append(Kind::Lifecycle(Lifecycle {
            change: Change::ReportsMissed.into(),
            local_account: Some(events::ACCOUNT.into()),
            subject: Some("codex".into()),
            missed_reports: Some(count),
            missed_since_at_ms: Some(self.clock.now().ms()),
            ..Default::default()
        }))
        .await;
    }

    pub async fn begin_action(&mut self) -> ActionStarted {
        let call = Id::random();
        self.calls.push(call);
        self.begin(events::started(self.session, call)).await
    }

    pub async fn begin(&mut self, started: ActionStarted) -> ActionStarted {
        self.sequence = self.journal().start_action(started.clone()).await.unwrap();
        started
    }

    /// Starts alone, which are written together.
    pub async fn begin_all(&mut self, all: impl IntoIterator<Item = ActionStarted>) {
        let mut writes = tokio::task::JoinSet::new();
        for started in all {
            let journal = self.journal().clone();
            writes.spawn(async move { journal.start_action(started).await.unwrap() });
        }
        self.sequence = writes.join_all().await.into_iter().fold(self.sequence, u64::max);
    }

    /// The action that it began last.
    pub async fn finish(&mut self, started: ActionStarted) {
        self.append(events::finished(started, self.sequence)).await;
    }

    pub async fn acknowledged(&self) {
        self.until("an acknowledgement", |it| it.connected && it.acknowledged == Some(self.sequence)).await;
    }

    pub async fn until(&self, what: &str, wanted: impl FnMut(&LinkStatus) -> bool) {
        let waited = tokio::time::timeout(PATIENCE, self.shipper().until(wanted)).await;
        assert!(waited.is_ok(), "{} waited in vain for {what}: {:?}", self.name, self.status());
    }

    pub fn status(&self) -> LinkStatus {
        self.shipper().status()
    }

    async fn started_in(folder: TempDir, now: Time, upstream: Upstream) -> Host {
        let home = Home::at(folder.path());
        let enrollment = home.enrollment().unwrap();
        let mut host = Host {
            id: enrollment.host,
            name: enrollment.host_name,
            clock: Clock::manual(now),
            home,
            sequence: 0,
            calls: Vec::new(),
            session: Id::default(),
            shipper: None,
            journal: None,
            proxy: Proxy::start(upstream).await,
            _folder: folder,
        };
        host.start().await;
        host
    }

    async fn open_journal(&self) -> Journal {
        let enrollment = self.home.enrollment().unwrap();
        eventually("the journal's lock", async || {
            match Journal::open(&self.home, &enrollment, self.clock.clone()) {
                Err(JournalError::Busy) => None,
                opened => Some(opened.unwrap()),
            }
        })
        .await
    }

    async fn append(&mut self, kind: Kind) {
        self.sequence = self.journal().append(kind).await.unwrap();
    }

    fn is_online(&self) -> bool {
        self.shipper.is_some()
            && *self.proxy.network.borrow() == Network::Up
            && self.proxy.upstream.borrow().is_some()
    }

    fn journal(&self) -> &Journal {
        self.journal.as_ref().expect("the gateway is running")
    }

    fn shipper(&self) -> &Shipper {
        self.shipper.as_ref().expect("the host is connected")
    }
}

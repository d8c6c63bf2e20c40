//! Records which agents the machine's accounts have, and whether each is recorded: all of them at the start and once a
//! day, and in between those that have changed.

mod silence;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    env, fs,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use countersign_agents::inventory::{client_of, of_account};
use countersign_clock::{Clock, Deadline};
use countersign_identity::{Running, account_home, account_name};
use countersign_platform::{files, process};
use countersign_record::{
    grammar::LABEL,
    schema::{Change, FoundAgent, Lifecycle, event::Kind},
};
use parking_lot::Mutex;
use silence::Silence;
use tokio::sync::Notify;

use crate::journal::{Journal, JournalError, lifecycle};

/// Records expire, so the newest inventory must be young.
const REPEAT_AFTER: Duration = Duration::from_secs(86_400);
const BETWEEN_REQUESTED: Duration = Duration::from_secs(1);
const HOME_FOLDERS: [&str; 2] = ["/home", "/Users"];
const MAX_ACCOUNTS: usize = 256;

type Agents = BTreeMap<(String, &'static str), FoundAgent>;

/// What the rest of the gateway tells the inventory.
#[derive(Default)]
pub(crate) struct News {
    pub settings_changed: Notify,
    /// The processes whose hooks have reported, by pid.
    pub reporters: Mutex<HashSet<u32>>,
}

pub(crate) struct Inventory {
    journal: Journal,
    clock: Clock,
    /// It is locked while a thread looks with it.
    survey: Arc<Mutex<Survey>>,
    recorded: Agents,
    repeat_at: Option<Deadline>,
}

struct Survey {
    is_system: bool,
    news: Arc<News>,
    silence: Silence,
    /// Those that have run an agent. Their home folders may be anywhere.
    known_uids: BTreeSet<u32>,
}

impl Inventory {
    pub fn new(is_system: bool, news: Arc<News>, journal: Journal, clock: Clock) -> Inventory {
        let survey =
            Survey { is_system, news, silence: Silence::new(clock.clone()), known_uids: BTreeSet::new() };
        Inventory {
            journal,
            clock,
            survey: Arc::new(Mutex::new(survey)),
            recorded: Agents::new(),
            repeat_at: None,
        }
    }

    /// It looks once more when it is told to stop, so that taking the hooks out just before leaves a trace.
    pub async fn keep(mut self, every: Duration, news: Arc<News>, stop: impl Future<Output = ()>) {
        let (clock, mut stop) = (self.clock.clone(), std::pin::pin!(stop));
        loop {
            self.look().await;
            let requested = async {
                news.settings_changed.notified().await;
                clock.sleep(BETWEEN_REQUESTED).await;
            };
            tokio::select! {
                () = &mut stop => return self.look().await,
                () = requested => {}
                () = clock.sleep(every) => {}
            }
        }
    }

    async fn look(&mut self) {
        // A home folder on a dead network must not keep the gateway from stopping.
        const PATIENCE: Duration = Duration::from_secs(10);
        let (survey, (sender, found)) = (self.survey.clone(), tokio::sync::oneshot::channel());
        std::thread::spawn(move || survey.try_lock().map(|mut survey| sender.send(survey.agents())));
        let Ok(Ok(found)) = tokio::time::timeout(PATIENCE, found).await else {
            return tracing::warn!("the inventory of agents is late, since some home folder does not answer");
        };
        if let Err(error) = self.record(found).await {
            tracing::warn!("the inventory of agents could not be recorded: {error}");
            self.repeat_at = None;
        }
    }

    async fn record(&mut self, found: Agents) -> Result<(), JournalError> {
        let (now, has_lost_one) =
            (self.clock.now(), self.recorded.keys().any(|key| !found.contains_key(key)));
        if has_lost_one || self.repeat_at.is_none_or(|deadline| self.clock.has_passed(deadline)) {
            let version = Some(env!("CARGO_PKG_VERSION").into());
            self.journal
                .append_at(Kind::Lifecycle(Lifecycle { version, ..lifecycle(Change::InventoryBegun) }), now)
                .await?;
            (self.recorded, self.repeat_at) = (Agents::new(), Some(self.clock.deadline(REPEAT_AFTER)));
        }
        for (key, mut agent) in found {
            let earlier = self.recorded.get(&key);
            // Some installations are found only while they run.
            agent.version = agent.version.or_else(|| earlier?.version.clone());
            if earlier != Some(&agent) {
                let (local_account, subject) = (Some(key.0.clone()), Some(key.1.into()));
                let event = Lifecycle {
                    local_account,
                    subject,
                    agent: Some(agent.clone()),
                    ..lifecycle(Change::AgentFound)
                };
                self.journal.append_at(Kind::Lifecycle(event), now).await?;
                self.recorded.insert(key, agent);
            }
        }
        Ok(())
    }
}

impl Survey {
    fn agents(&mut self) -> Agents {
        let processes = Running::all();
        let agents = Vec::from_iter(processes.iter().filter(|process| client_of(process).is_some()));
        let silent = self.silence.find(&agents, &processes, &mut self.news.reporters.lock());
        let mut found = Agents::new();
        for (uid, home) in self.homes(&agents) {
            let (account, own) = (
                LABEL.fit(&account_name(uid)),
                Vec::from_iter(agents.iter().copied().filter(|agent| agent.uid == uid)),
            );
            let of_one = of_account(&home, &own, |process| silent.contains(&process.pid));
            found.extend(of_one.into_iter().map(|(client, agent)| ((account.clone(), client), agent)));
        }
        found
    }

    /// A directory service does not list its accounts, so they are known by their home folders and their processes.
    fn homes(&mut self, agents: &[&Running]) -> Vec<(u32, PathBuf)> {
        if !self.is_system {
            return Vec::from_iter(env::home_dir().map(|home| (process::own_uid(), home)));
        }
        self.known_uids.extend(agents.iter().map(|agent| agent.uid));
        let folders = HOME_FOLDERS.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let owners = folders.filter_map(|entry| Some(files::owner(&entry.metadata().ok()?)));
        let uids = BTreeSet::from_iter(owners.chain([0]).chain(self.known_uids.iter().copied()));
        uids.into_iter().filter_map(|uid| Some((uid, account_home(uid)?))).take(MAX_ACCOUNTS).collect()
    }
}

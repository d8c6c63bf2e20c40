//! Lets an agent's commands use credentials that they never see. It is their HTTPS proxy and their SSH agent.

mod answer;
mod authority;
mod aws;
mod keys;
mod mask;
mod proxy;
mod refusal;
mod request;
mod ssh_agent;
mod ssh_messages;
mod upstream;

use std::{net::Ipv4Addr, path::PathBuf, sync::Arc};

use authority::Authority;
use countersign_identity::ProcessIdentity;
use countersign_ipc::{broker::Access, home::Home};
use countersign_platform::{Error, process, socket};
use countersign_record::schema::{Action, Transport};
use keys::Keys;
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{OnceCell, Semaphore},
};

use crate::{
    account::{Account, Accounts},
    call::{Brokered, Failure, Invocation, ObservedCall, Runner},
    hooks::Hooks,
    session::{Session, Sessions},
    vault::{Clients, Credential},
};

const SSH_SOCKET: &str = "ssh.sock";
const MAX_HOLDERS: usize = 4096;
/// Of those that must be held whole. Further ones wait.
const MAX_LARGE_BODIES: usize = 4;

pub(crate) struct Broker {
    runner: Arc<Runner>,
    hooks: Arc<Hooks>,
    sessions: Arc<Sessions>,
    accounts: Arc<Accounts>,
    home: Home,
    ssh_socket: PathBuf,
    /// No port is open until someone has asked for the broker.
    listening: OnceCell<Arc<Listening>>,
    /// The processes that have been admitted. SSH has no password, so a login belongs to the nearest of these.
    holders: Mutex<Vec<ProcessIdentity>>,
    /// For plain HTTP to a host that no credential is bound to.
    clients: Clients,
    large_bodies: Semaphore,
}

struct Listening {
    keys: Keys,
    authority: Authority,
}

/// The process on whose behalf a connection was made.
struct Holder {
    account: Arc<Account>,
    process: ProcessIdentity,
}

impl Broker {
    /// If an earlier gateway has handed out passwords, this one takes them on the same port.
    pub(crate) async fn resume(
        home: &Home,
        public: Option<&Home>,
        runner: Arc<Runner>,
        hooks: Arc<Hooks>,
        sessions: Arc<Sessions>,
        accounts: Arc<Accounts>,
    ) -> Arc<Broker> {
        let ssh_socket = public.unwrap_or(home).path().join(SSH_SOCKET);
        let (listening, holders, clients) = Default::default();
        let broker = Arc::new(Broker {
            runner,
            hooks,
            sessions,
            accounts,
            home: home.clone(),
            ssh_socket,
            listening,
            holders,
            clients,
            large_bodies: Semaphore::new(MAX_LARGE_BODIES),
        });
        if Keys::exist(home)
            && let Err(error) = broker.listen().await
        {
            tracing::error!("the broker did not start: {error}");
        }
        broker
    }

    /// Lets `process` and whatever it starts use the account's brokered credentials, for as long as it runs.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        account: &Account,
        process: &ProcessIdentity,
    ) -> Result<Access, Error> {
        let Listening { keys, authority } = &*self.listen().await?;
        {
            let mut holders = self.holders.lock();
            holders.retain(|holder| holder.key() != process.key() && holder.successor().is_some());
            if holders.len() < MAX_HOLDERS {
                holders.push(process.clone());
            }
        }
        let bindings = account.outline().await.bindings.clone();
        let proxy =
            format!("http://agent:{}@127.0.0.1:{}", keys.password(account.uid, process.key()), keys.port);
        Ok(Access {
            proxy: proxy.parse().map_err(Error::refused)?,
            pid: process.pid(),
            ssh_socket: std::path::absolute(&self.ssh_socket)?,
            authority: authority.certificate(account.uid, &bindings).map_err(Error::refused)?,
            is_locked: account.is_locked(),
            bindings,
        })
    }

    async fn listen(self: &Arc<Self>) -> Result<Arc<Listening>, Error> {
        let start = async || {
            let mut keys = Keys::load_or_make(&self.home)?;
            let tcp = match TcpListener::bind((Ipv4Addr::LOCALHOST, keys.port)).await {
                Ok(tcp) => tcp,
                Err(_) => {
                    tracing::warn!(
                        "another program has the broker's port, so agents that run now must start again"
                    );
                    // That program may have been sent passwords.
                    keys.end_passwords();
                    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?
                }
            };
            keys.save_with_port(&self.home, tcp.local_addr()?.port())?;
            let access =
                if self.accounts.is_system { socket::Access::Everyone } else { socket::Access::Owner };
            let ssh = socket::listen(&self.ssh_socket, access)
                .map_err(|error| Error::file("listen on", &self.ssh_socket, &error))?;
            let authority =
                Authority::new(&keys.authority, self.runner.clock.clone()).map_err(Error::refused)?;
            let listening = Arc::new(Listening { keys, authority });
            process::allow_many_open_files();
            let stopping = &self.runner.recorder.stopping;
            tokio::spawn(stopping.clone().run_until_cancelled_owned(proxy::serve(
                self.clone(),
                listening.clone(),
                tcp,
            )));
            tokio::spawn(stopping.clone().run_until_cancelled_owned(ssh_agent::serve(self.clone(), ssh)));
            Ok::<_, Error>(listening)
        };
        self.listening.get_or_try_init(start).await.cloned()
    }

    async fn session(&self, Holder { account, process }: &Holder) -> Result<Arc<Session>, Error> {
        if self.runner.recorder.stopping.is_cancelled() {
            return Err(Error::refused("the gateway is stopping"));
        }
        self.sessions.open(Transport::Broker, account, process, None).await
    }

    /// Starts a call in the name of the reported command that makes it, if that is known.
    async fn start_call<'a>(
        &'a self,
        session: &'a Arc<Session>,
        invocation: &'a Invocation,
        brokered: Brokered<'a>,
        action: Action,
    ) -> Result<(ObservedCall<'a>, Credential), Failure> {
        let (actor, parent_call_id) = self.hooks.catch_up(&session.account).await.attribute(session.actor());
        let action = Action { parent_call_id, ..action };
        ObservedCall::start_brokered(&self.runner, session, invocation, brokered, actor, action).await
    }
}

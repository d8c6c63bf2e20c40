//! Actions and sessions, in the operational view or, given a reason, the forensic one.

use std::io::{self, Write};

use countersign_api::{
    ActionView, Conversation, SessionView,
    client::{Answer, Method, fetch, send},
};
use countersign_record::Time;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use super::{Client, cell, end, follow::Follower, json_cell, moment};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what agents did, newest first, or show one action
    #[command(after_help = "Examples:\n  countersign actions --since 2h --effect destructive\n  \
                            countersign actions --operation git.push --signals forced\n  \
        countersign actions --resource '*prod*'\n  \
        countersign actions --signals after_credential_read,sends_data\n  \
        countersign actions --follow --host laptop-7\n  \
                            countersign actions ACTION_ID --reason 'incident 4711'\n  \
                            countersign actions --executable-digest DIGEST --reason 'incident 4711'")]
    Actions {
        #[command(flatten)]
        view: View,
        /// List oldest first, then print each new action as it arrives. With --json, one object a line
        #[arg(long, short, conflicts_with_all = ["id", "csv", "until"])]
        follow: bool,
        /// List your own agents' actions, from your workstation; it needs `login`, and no role
        #[arg(long, conflicts_with_all = ["id", "csv", "reason", "follow"])]
        mine: bool,
        #[command(flatten)]
        filter: Box<ActionFilter>,
    },
    /// List agents' conversations, newest first, or show one
    #[command(after_help = "Examples:\n  countersign conversations --person dana --since 2h\n  countersign actions --conversation ID",
    mut_arg("reason", |forensic| forensic.hide(true)))]
    Conversations {
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        filter: Box<ActorFilter>,
    },
    /// List the processes that used a gateway, newest first, or show one
    #[command(after_help = "Example:\n  countersign sessions --host laptop-7 --since 2026-03-02")]
    Sessions {
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        filter: Box<ActorFilter>,
    },
}

#[derive(clap::Args)]
pub struct View {
    /// Show all that is known of this one
    id: Option<String>,
    /// Use the forensic view, which an investigator may. The reason is recorded
    #[arg(long)]
    reason: Option<String>,
    /// List at most this many
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Print all matches as CSV; this is recorded as an export
    #[arg(long, conflicts_with_all = ["id", "json", "limit"])]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Filters")]
pub struct ActorFilter {
    /// From this time on: 2h, 2026-03-02 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Time>,
    /// Before this time, or through this date in UTC
    #[arg(long, value_name = "TIME", value_parser = end)]
    until: Option<Time>,
    /// A host's name or id
    #[arg(long)]
    host: Option<String>,
    /// A local account
    #[arg(long)]
    account: Option<String>,
    /// The person whom the account maps to
    #[arg(long)]
    person: Option<String>,
    /// A program's name
    #[arg(long)]
    program: Option<String>,
    /// A session's id
    #[arg(long)]
    session: Option<String>,
    /// SHA-256 of the program
    #[arg(long, value_name = "DIGEST", requires = "reason")]
    executable_digest: Option<String>,
    /// SHA-256 of an interpreter's entry script
    #[arg(long, value_name = "DIGEST", requires = "reason")]
    script_digest: Option<String>,
    /// Who signed or packaged the program
    #[arg(long, value_name = "SIGNER", requires = "reason")]
    signing_authority: Option<String>,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Filters")]
pub struct ActionFilter {
    #[command(flatten)]
    #[serde(flatten)]
    actor: ActorFilter,
    /// A step's class or route, such as git.push or 'kubectl.*'
    #[arg(long)]
    operation: Option<String>,
    /// A step's repository, cluster context, cloud profile, workspace or MCP server, such as '*prod*'
    #[arg(long)]
    resource: Option<String>,
    /// Signals that one step must all have, such as forced,default_branch
    #[arg(long)]
    signals: Option<String>,
    /// A conversation's id, or the agent client's own id for it
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// The agent client that reported it, such as claude-code
    #[arg(long)]
    client: Option<String>,
    /// ask, accept_edits, plan, auto, dont_ask or bypass
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
    /// A rule that it matched when it was judged
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// An alert's id
    #[arg(long, value_name = "ID", conflicts_with = "follow")]
    alert: Option<String>,
    /// A label that its host has now
    #[arg(long, value_name = "LABEL")]
    host_label: Option<String>,
    /// A step's host, such as '*.example.com'
    #[arg(long, value_name = "HOST")]
    destination: Option<String>,
    /// A credential's name
    #[arg(long)]
    credential: Option<String>,
    /// A contract's or a tool's name
    #[arg(long)]
    name: Option<String>,
    /// read, write or destructive
    #[arg(long)]
    effect: Option<String>,
    /// enforced, observed or reported
    #[arg(long)]
    assurance: Option<String>,
    /// The kind of result, such as completed, authorization_denied or running
    #[arg(long)]
    category: Option<String>,
    /// Only failures that may have taken effect
    #[arg(long, num_args = 0, default_missing_value = "true")]
    uncertain: Option<bool>,
    /// A call's id, which its attempts share
    #[arg(long)]
    call: Option<String>,
    /// The destination's id for the request
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Who decided
    #[arg(long, requires = "reason")]
    approver: Option<String>,
    /// A step's path, branch, bucket or package, or the input that a contract marks as its target
    #[arg(long, value_name = "VALUE", requires = "reason")]
    target: Option<String>,
}

/// A search, with the gateway's word that it comes from this local account.
#[derive(Serialize)]
struct Vouched {
    from_host: countersign_record::Id,
    from_account: String,
    signature: String,
    #[serde(flatten)]
    filter: Box<ActionFilter>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Command::Actions { view: View { reason, limit, format, .. }, filter, follow: true, .. } => {
                Follower::new(client, reason.as_deref(), &filter, format)?.run(limit).await
            }
            Command::Actions { view, filter, mine: true, .. } => {
                let me = client.get::<countersign_api::Me>(&["me"]).await?;
                let voucher =
                    countersign_ipc::client::vouch(&countersign_ipc::home::Home::locate()?, me.token_id)
                        .await?;
                let query = Vouched {
                    from_host: voucher.host,
                    from_account: voucher.account,
                    signature: voucher.signature,
                    filter,
                };
                let actions = client.items(&["me", "actions"], &query, view.limit).await?;
                view.format.show(&actions, || ActionView::table(&actions))
            }
            Command::Actions { view, filter, .. } => view.show::<ActionView>(client, &filter).await,
            Command::Conversations { view: View { reason: Some(_), .. }, .. } => Err(Failure::usage(
                "a conversation has no forensic view; use `countersign actions --conversation ID --reason …`",
            )),
            Command::Conversations { view, filter } => view.show::<Conversation>(client, &filter).await,
            Command::Sessions { view, filter } => view.show::<SessionView>(client, &filter).await,
        }
    }
}

/// What these commands list. A forensic view has every field of the operational one, so it reads as that too.
trait Listed: DeserializeOwned {
    const LIST: &str;

    fn sentence(&self) -> &str;
    fn table(items: &[Answer<Self>]) -> Outcome;
}

impl View {
    async fn show<T: Listed>(self, client: &Client, filter: &impl Serialize) -> Outcome {
        let client = &client.because(self.reason.as_deref())?;
        let view = self.reason.as_ref().map(|_| "forensic");
        let path: Vec<_> = [view, Some(T::LIST), self.id.as_deref()].into_iter().flatten().collect();
        if self.id.is_some() {
            let item: Answer<T> = fetch(client.request(Method::GET, &path).query(filter)).await?;
            return self.format.show(&item, || describe(item.sentence(), &item.json));
        }
        if self.csv {
            let mut response =
                send(client.request(Method::GET, &path).query(filter).query(&[("format", "csv")])).await?;
            while let Some(chunk) =
                response.chunk().await.map_err(|_| Failure::refused("the list broke off; try again"))?
            {
                io::stdout().write_all(&chunk)?;
            }
            return Ok(());
        }
        let mut items = client.items(&path, filter, self.limit.saturating_add(1)).await?;
        let more = items.len() > self.limit;
        items.truncate(self.limit);
        self.format.show(&items, || {
            if items.is_empty() { output::line(format!("No {} match.", T::LIST)) } else { T::table(&items) }
        })?;
        if more {
            eprintln!("More match; raise --limit, or use --csv.");
        }
        Ok(())
    }
}

impl Listed for ActionView {
    const LIST: &str = "actions";

    fn sentence(&self) -> &str {
        &self.sentence
    }

    fn table(actions: &[Answer<Self>]) -> Outcome {
        let rows = actions.iter().map(|view| {
            let ActionView { id, occurred_at, actor, action, result, .. } = &view.value;
            let doubt = if result.uncertain { " (uncertain)" } else { "" };
            [
                occurred_at.to_string(),
                format!("{}@{}", actor.local_account, actor.host),
                actor.program.clone(),
                action.name.clone(),
                action.operation.clone(),
                action.effect.clone(),
                action.assurance.clone(),
                cell(&action.destination),
                cell(&action.resource),
                cell(&Some(action.signals.join(",")).filter(|signals| !signals.is_empty())),
                format!("{}{doubt}", result.category),
                id.to_string(),
            ]
        });
        output::table(
            [
                "time",
                "account",
                "program",
                "action",
                "operation",
                "effect",
                "assurance",
                "destination",
                "resource",
                "signals",
                "result",
                "id",
            ],
            rows,
        )
    }
}

impl Listed for Conversation {
    const LIST: &str = "conversations";

    fn sentence(&self) -> &str {
        &self.sentence
    }

    fn table(conversations: &[Answer<Self>]) -> Outcome {
        let rows = conversations.iter().map(|view| {
            let Conversation { id, started_at, last_action_at, actor, actions, destructive, denied, .. } =
                &view.value;
            [
                started_at.to_string(),
                last_action_at.to_string(),
                format!("{}@{}", actor.local_account, actor.host),
                cell(&actor.context.client),
                actions.to_string(),
                destructive.to_string(),
                denied.to_string(),
                id.to_string(),
            ]
        });
        output::table(
            ["started", "last action", "account", "client", "actions", "destructive", "denied", "id"],
            rows,
        )
    }
}

impl Listed for SessionView {
    const LIST: &str = "sessions";

    fn sentence(&self) -> &str {
        &self.sentence
    }

    fn table(sessions: &[Answer<Self>]) -> Outcome {
        let rows = sessions.iter().map(|view| {
            let SessionView { id, started_at, ended_at, actor, client, .. } = &view.value;
            [
                started_at.to_string(),
                cell(ended_at),
                actor.host.clone(),
                actor.local_account.clone(),
                actor.program.clone(),
                cell(&client.as_ref().map(|client| &client.name)),
                id.to_string(),
            ]
        });
        output::table(["started", "ended", "host", "account", "program", "client", "id"], rows)
    }
}

/// Prints the sentence, then every field that a person can read, including those that this release does not know.
fn describe(sentence: &str, item: &Json) -> Outcome {
    fn gather(path: &str, value: &Json, facts: &mut Vec<[String; 2]>) {
        match value {
            _ if ["sentence", "integrity.sealed_record", "integrity.proof"].contains(&path) => {}
            Json::Object(fields) => {
                for (name, value) in fields {
                    gather(format!("{path}.{name}").trim_start_matches('.'), value, facts);
                }
            }
            Json::Array(items) if items.iter().any(Json::is_object) => {
                (1..).zip(items).for_each(|(number, item)| gather(&format!("{path}.{number}"), item, facts));
            }
            Json::Array(items) if items.is_empty() => {}
            Json::Array(items) => {
                facts.push([path.into(), items.iter().map(json_cell).collect::<Vec<_>>().join(", ")])
            }
            _ => facts.push([path.into(), json_cell(value)]),
        }
    }
    let mut facts = Vec::new();
    gather("", item, &mut facts);
    output::line(sentence)?;
    output::line("")?;
    output::table(["field", "value"], facts)
}

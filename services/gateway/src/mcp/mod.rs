//! The MCP server that an agent talks to, through the shim: one tool for each contract.

mod batches;
mod incoming;
mod transport;

use std::sync::{Arc, Once};

use countersign_contract::Contract;
use countersign_identity::ProcessIdentity;
use countersign_platform::{
    Error,
    socket::{ReadHalf, WriteHalf},
};
use countersign_record::schema::{Category, Effect, Transport};
use incoming::Unreadable;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, InitializeRequestParams,
        InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        SubscriptionFilter, Tool, ToolAnnotations,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::json;
use tokio::{
    io::BufReader,
    sync::{Mutex, Semaphore, watch},
};
use tokio_util::sync::CancellationToken;
use transport::Lines;

use crate::{
    account::{Account, UnlockedVault},
    call::{self, Failure, Invocation, Runner},
    session::{ClientInfo, Session, Sessions},
};

/// Further calls on one connection wait their turn.
const MAX_CALLS_AT_ONCE: usize = 64;
/// Running and waiting together. Further calls are refused.
const MAX_OPEN_CALLS: usize = 1024;
const MAX_SUBSCRIPTIONS: usize = 16;
const INSTRUCTIONS: &str = "Each tool is one recorded action. A call may wait for the user's approval. \
    If no tool is listed, ask the user to run `countersign status`.";

/// Serves one agent until it hangs up.
pub(crate) async fn serve(
    runner: Arc<Runner>,
    sessions: Arc<Sessions>,
    account: Arc<Account>,
    agent: ProcessIdentity,
    reader: BufReader<ReadHalf>,
    writer: WriteHalf,
) {
    let hung_up = CancellationToken::new();
    let _on_leaving = hung_up.clone().drop_guard();
    let lines = Lines::new(reader, writer, hung_up.clone());
    let connection = Connection {
        listed: Mutex::new(account.unlocked_changes()),
        announcing: Once::new(),
        places: Semaphore::new(MAX_OPEN_CALLS),
        turns: Semaphore::new(MAX_CALLS_AT_ONCE),
        subscriptions: Semaphore::new(MAX_SUBSCRIPTIONS),
        runner,
        sessions,
        account,
        agent,
        hung_up,
    };
    // The library's errors quote the client's messages, so they are not logged.
    match rmcp::serve_server(connection, lines).await {
        Ok(service) => drop(service.waiting().await),
        Err(_) => tracing::debug!("an MCP client left before its first request"),
    }
}

struct Connection {
    runner: Arc<Runner>,
    sessions: Arc<Sessions>,
    account: Arc<Account>,
    agent: ProcessIdentity,
    hung_up: CancellationToken,
    /// The tools as the client last listed them, so that a change before it subscribes is announced too.
    listed: Mutex<watch::Receiver<Arc<UnlockedVault>>>,
    announcing: Once,
    places: Semaphore,
    turns: Semaphore,
    subscriptions: Semaphore,
}

impl Connection {
    async fn session(&self, client: Option<Implementation>) -> Result<Arc<Session>, Error> {
        let client = client.map(|client| ClientInfo { name: client.name, version: client.version });
        let session = self.sessions.open(Transport::McpStdio, &self.account, &self.agent, client).await;
        session.inspect_err(|error| tracing::warn!("cannot start a session: {error}"))
    }
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("countersign", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        // If this fails, each call tries again, and tells the agent why.
        self.session(Some(request.client_info.clone())).await.ok();
        self.negotiate_initialize(&request)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.listed.lock().await.clone();
        let announce = self.hung_up.clone().run_until_cancelled_owned(async move {
            while changes.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
        self.announcing.call_once(|| drop(tokio::spawn(announce)));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// From 2026-07-28 on, a client hears of changes only while it listens.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let too_many = |_| ErrorData::invalid_request("16 subscriptions are open already; cancel one", None);
        let _place = self.subscriptions.try_acquire().map_err(too_many)?;
        let mut changes = self.listed.lock().await.clone();
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                () = self.hung_up.cancelled() => return Ok(()),
                // The library sends nothing that the client did not ask for.
                Ok(()) = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
            }
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.session(context.client_info()).await.ok();
        self.listed.lock().await.mark_unchanged();
        let (unlocked, published) = (self.account.unlocked(), self.runner.orders.blocks.current());
        if unlocked.credentials.is_none() {
            let names = self.account.outline().await;
            let locked = names.contracts.iter().map(|name| locked_tool(name, unlocked.contracts.get(name)));
            return Ok(ListToolsResult::with_all_items(locked.collect()));
        }
        let is_usable = |contract: &&Arc<Contract>| {
            published.as_ref().is_none_or(|list| list.objection_to(contract).is_none())
        };
        Ok(ListToolsResult::with_all_items(
            unlocked.contracts.values().filter(is_usable).map(|contract| tool(contract)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let place = self.places.try_acquire();
        let _turn = if place.is_ok() { self.turns.acquire().await.ok() } else { None };
        let session = match self.session(context.client_info()).await {
            Ok(session) => session,
            Err(error) => {
                return Ok(CallToolResult::structured_error(json!(Failure::new(
                    Category::LocalFailure,
                    error
                )))
                .into());
            }
        };
        let contract = self.account.unlocked().contracts.get(&*request.name).cloned();
        let invocation = Invocation {
            tool: request.name.into_owned(),
            arguments: match context.extensions.get() {
                Some(Unreadable(cause)) => Err(*cause),
                None if place.is_err() => Err("1024 calls are open already; wait for their answers."),
                None => Ok(request.arguments.unwrap_or_default()),
            },
            traceparent: context.meta.get_traceparent().map(Into::into),
            cancelled: context.ct,
            hung_up: self.hung_up.clone(),
        };
        // A task of the gateway's own, so that the call is recorded to its end whatever the connection does.
        let runner = self.runner.clone();
        let call = self
            .runner
            .recorder
            .tasks
            .spawn(async move { call::perform(&runner, &session, &invocation).await });
        let result = match call
            .await
            .map_err(|_| ErrorData::internal_error("the call failed in the gateway", None))?
        {
            Ok(outputs) => CallToolResult::structured(outputs),
            Err(failure) => {
                let mut result = CallToolResult::structured_error(json!(failure));
                // Some clients hold even an error to the output schema. They still get it as text.
                if contract
                    .is_some_and(|contract| Failure::KEYS.iter().any(|key| contract.outputs.declares(key)))
                {
                    result.structured_content = None;
                }
                result
            }
        };
        Ok(result.into())
    }
}

/// Until the vault has been unlocked once, only a contract's name is known.
fn locked_tool(name: &str, contract: Option<&Arc<Contract>>) -> Tool {
    const LOCKED: &str =
        "This tool is locked: ask the user to run `countersign unlock`, then list the tools again.";
    let any_input = serde_json::Map::from_iter([("type".into(), "object".into())]);
    let mut tool =
        contract.map_or_else(|| Tool::new(name.to_owned(), "", any_input), |contract| tool(contract));
    tool.description =
        Some(format!("{LOCKED} {}", tool.description.unwrap_or_default()).trim_end().to_owned().into());
    tool
}

fn tool(contract: &Contract) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(contract.effect == Effect::Read)
        .destructive(contract.effect == Effect::Destructive)
        .idempotent(contract.effect == Effect::Read)
        .open_world(true);
    Tool::new(contract.name.clone(), contract.description.clone(), contract.inputs.json_schema())
        .with_raw_output_schema(Arc::new(contract.outputs.json_schema()))
        .with_annotations(hints)
}

//! The agents and MCP servers that hosts have. A host's inventory is the rows after the newest that has no client.

use std::collections::HashMap;

use countersign_api::{AgentPlace, HostInventory, InventoryAgent, McpServerView};
use countersign_record::{
    Id, Word,
    schema::{McpServer, Unrecorded},
};

use crate::{Result, Transaction, values::from_row};

/// For the host `h`.
const BEGINNING: &str = "LATERAL (SELECT chain, sequence, version FROM inventory
    WHERE tenant = $1 AND host = h.id AND client IS NULL ORDER BY chain DESC, sequence DESC LIMIT 1) b";
const AGENTS: &str = "SELECT DISTINCT ON (account, client) * FROM inventory
    WHERE tenant = $1 AND chain = b.chain AND sequence > b.sequence AND client IS NOT NULL ORDER BY account, client, sequence DESC";
/// For the row `i`.
const VIEW: &str =
    "i.*, h.name, (SELECT person FROM accounts WHERE tenant = $1 AND host = i.host AND account = i.account
    AND since_ms <= i.occurred_ms ORDER BY since_ms DESC LIMIT 1) AS person";
/// The servers of the row `i` that no earlier row has, but for whether they are wrapped. A host's first inventory has
/// none, or a rollout would raise an alert for every server in the company. The cheap checks come first.
pub(super) const NEW_SERVERS: &str = "ARRAY(SELECT line FROM unnest(string_to_array(i.servers, E'\\n')) line,
        LATERAL (SELECT E'\\n' || left(line, -1) AS start) s
    WHERE CASE
        WHEN strpos(E'\\n' || (SELECT servers FROM inventory WHERE tenant = $1 AND chain = i.chain AND sequence < i.sequence
            AND account = i.account AND client = i.client ORDER BY sequence DESC LIMIT 1), start) > 0 THEN false
        WHEN i.occurred_ms = (SELECT occurred_ms FROM inventory WHERE tenant = $1 AND chain = i.chain ORDER BY sequence LIMIT 1) THEN false
        ELSE NOT EXISTS (SELECT FROM inventory e WHERE tenant = $1 AND strpos(E'\\n' || e.servers, start) > 0
            AND (e.occurred_ms, e.chain, e.sequence) < (i.occurred_ms, i.chain, i.sequence))
    END)";

/// Where an agent stands in the list.
pub type AgentKey = (Id, String, String);

#[derive(Default)]
pub struct InventoryFilter {
    /// Its name or id.
    pub host: Option<String>,
    pub client: Option<String>,
    pub recorded: Option<bool>,
    pub has_servers: bool,
}

from_row!(InventoryAgent { version, servers_dropped, credential_files; |row|
    place: AgentPlace {
        host: row.read("name")?, host_id: row.read("host")?, account: row.read("account")?, person: row.read("person")?,
        client: row.read("client")?, seen_at: row.read("occurred_ms")?,
    },
    recorded: row.read::<Option<i16>>("cause")?.is_none(),
    cause: row.read::<Option<i16>>("cause")?.map(|cause| Unrecorded::try_from(i32::from(cause)).unwrap_or_default().word().into()),
    servers: row.read::<String>("servers")?.lines().map(server).collect()
});

/// No name, transport or host has a space in it.
pub(super) fn lines(servers: &[McpServer]) -> String {
    let line = |server: &McpServer| {
        format!("{} {} {} {}", server.name, server.transport, server.host(), u8::from(server.wrapped))
    };
    Vec::from_iter(servers.iter().map(line)).join("\n")
}

fn server(line: &str) -> McpServerView {
    let mut words = line.split(' ');
    let [name, transport, host, wrapped] = [(); 4].map(|()| words.next().unwrap_or_default().to_owned());
    McpServerView {
        name,
        transport,
        destination: Some(host).filter(|host| !host.is_empty()),
        wrapped: wrapped == "1",
    }
}

/// Those of the hosts that can still ship, from `first` on.
pub async fn inventory_agents(
    transaction: &mut Transaction,
    InventoryFilter { host, client, recorded, has_servers }: &InventoryFilter,
    first: &AgentKey,
    most: i64,
) -> Result<Vec<InventoryAgent>> {
    let sql = format!(
        r#"SELECT {VIEW} FROM hosts h, {BEGINNING}, LATERAL ({AGENTS}) i
         WHERE h.tenant = $1 AND h.revoked_ms IS NULL AND h.ending IS NULL AND h.id >= $2
           AND (h.id, i.account COLLATE "C", i.client COLLATE "C") >= ($2, $3, $4)
           AND ($5 IS NULL OR lower($5) IN (lower(h.name), h.id::text)) AND ($6 IS NULL OR i.client = lower($6))
           AND ($7 IS NULL OR (i.cause IS NULL) = $7) AND (NOT $8 OR i.servers <> '')
         ORDER BY h.id, i.account COLLATE "C", i.client COLLATE "C" LIMIT $9"#
    );
    transaction.all(&sql, &[&first.0, &first.1, &first.2, host, client, recorded, has_servers, &most]).await
}

pub async fn inventories(transaction: &mut Transaction, hosts: &[Id]) -> Result<HashMap<Id, HostInventory>> {
    let sql = format!(
        "SELECT h.id, coalesce(b.version, ''), c.* FROM unnest($2) h (id), {BEGINNING},
            LATERAL (SELECT count(*) AS agents, count(cause) AS unrecorded FROM ({AGENTS}) i) c"
    );
    let rows: Vec<(Id, String, i64, i64)> = transaction.all(&sql, &[&hosts]).await?;
    let of_host = |(id, gateway_version, agents, unrecorded_agents)| {
        (id, HostInventory { gateway_version, agents, unrecorded_agents })
    };
    Ok(rows.into_iter().map(of_host).collect())
}

/// The agent of one record, with only the servers that were new in it. `chain` is its number.
pub async fn agent_in_record(
    transaction: &mut Transaction,
    chain: i64,
    sequence: i64,
) -> Result<Option<InventoryAgent>> {
    let sql = format!(
        "SELECT {VIEW} FROM hosts h, (
            SELECT host, account, client, version, cause, occurred_ms, servers_dropped, credential_files,
                   array_to_string({NEW_SERVERS}, E'\\n') AS servers
            FROM inventory i WHERE tenant = $1 AND chain = $2 AND sequence = $3 AND client IS NOT NULL
         ) i WHERE h.tenant = $1 AND h.id = i.host"
    );
    transaction.optional(&sql, &[&chain, &sequence]).await
}

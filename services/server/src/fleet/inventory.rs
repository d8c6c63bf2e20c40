//! Which agents and MCP servers the fleet has.

use countersign_api::{InventoryAgent, InventoryServer};
use countersign_store::{
    self as store,
    search::{AgentKey, InventoryFilter},
};

use crate::{error::Result, log, tenant::Tenant};

/// Each with its place in the list.
pub(crate) async fn list_agents(
    tenant: &Tenant,
    filter: &InventoryFilter,
    after: Option<AgentKey>,
    most: i64,
) -> Result<Vec<(AgentKey, InventoryAgent)>> {
    let mut agents = agents_from(tenant, filter, &after.clone().unwrap_or_default(), most + 1).await?;
    agents.retain(|(key, _)| Some(key) != after.as_ref());
    Ok(agents)
}

/// Each with its agent's place, and its own among that agent's servers.
pub(crate) async fn list_servers(
    tenant: &Tenant,
    filter: InventoryFilter,
    after: Option<(AgentKey, usize)>,
    most: i64,
) -> Result<Vec<((AgentKey, usize), InventoryServer)>> {
    let (filter, first) =
        (InventoryFilter { has_servers: true, ..filter }, after.clone().unwrap_or_default().0);
    let mut servers = Vec::new();
    for (key, InventoryAgent { place, servers: own, .. }) in
        agents_from(tenant, &filter, &first, most + 1).await?
    {
        let each = own.into_iter().enumerate();
        servers.extend(each.map(|(number, server)| {
            ((key.clone(), number), InventoryServer { place: place.clone(), server })
        }));
    }
    servers.retain(|(key, _)| Some(key) > after.as_ref());
    Ok(servers)
}

async fn agents_from(
    tenant: &Tenant,
    filter: &InventoryFilter,
    first: &AgentKey,
    most: i64,
) -> Result<Vec<(AgentKey, InventoryAgent)>> {
    log::check_deletions_are_replayed(tenant)?;
    let agents = store::search::inventory_agents(&mut tenant.begin().await?, filter, first, most).await?;
    let key = |InventoryAgent { place, .. }: &InventoryAgent| {
        (place.host_id, place.account.clone(), place.client.clone())
    };
    Ok(agents.into_iter().map(|agent| (key(&agent), agent)).collect())
}

//! The MCP servers in an agent's settings. Their commands, arguments, paths and tokens stay where they are.

use std::collections::BTreeMap;

use countersign_record::{grammar::NAME, limits, schema::McpServer};

use crate::{
    Client,
    environment::Environment,
    hook::mcp::{Candidate, each_server},
};

/// By name, and how many more there are than a record has room for.
pub(super) fn list<'a>(
    client: &Client,
    environments: impl Iterator<Item = &'a Environment>,
) -> (Vec<McpServer>, u32) {
    let mut found = BTreeMap::new();
    for environment in environments {
        each_server(client, environment, &environment.current_folder, &mut |name, entry| {
            let Candidate { host, is_remote, is_gateway, is_wrapped, .. } = Candidate::of(name, entry);
            let transport = match is_remote {
                true if entry.get("type").is("sse") => "sse",
                true => "http",
                false => "stdio",
            };
            if is_wrapped || !is_gateway {
                found.insert((NAME.fit(name), transport, host), is_wrapped);
            }
        });
    }
    let dropped = found.len().saturating_sub(limits::MCP_SERVERS).try_into().unwrap_or(u32::MAX);
    let server = |((name, transport, host), wrapped): ((_, &str, _), _)| McpServer {
        name,
        transport: transport.into(),
        host,
        wrapped,
    };
    (found.into_iter().take(limits::MCP_SERVERS).map(server).collect(), dropped)
}

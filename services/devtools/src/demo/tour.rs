//! The story. Every result in it is read from the running product, and checked before it is told.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use countersign_clock::Clock;
use countersign_record::Id;
use serde_json::{Value as Json, json};

use super::{
    agent::{Agent, Reply},
    audit,
    chat::Chat,
    deploy_service::{DeployService, FORBIDDEN_PROJECT},
    expiry, history,
    narration::{chapter, confirm, labelled, paragraph, verbatim},
    process::Daemons,
    server::Server,
    shell,
    workstation::Workstation,
};

const PRIVATE_NOTE: &str = "Ada Byrne, card ending 4242";

/// Leaves the server and the gateways running. It also gives the address of an open alert.
pub async fn give(folder: &Path, daemons: &mut Daemons) -> Result<(Server, String)> {
    verbatim("Countersign records what an AI agent did, and never what it said.")?;

    chapter("1. A server and two workstations start")?;
    let chat = Chat::start().await?;
    let server = Server::start(folder, daemons, &chat.url).await?;
    labelled("server", &format!("{}, on a PostgreSQL of its own", server.url))?;
    let secret = format!("sk_live_{}", Id::random());
    let service = DeployService::start().await?;
    labelled("destination", &format!("{}, a stand-in for your deployment service", service.url))?;
    let mut enrol = async |name| {
        let workstation =
            Workstation::enrol(folder, name, &server.enrollment_token("operator").await?, daemons).await?;
        workstation.equip(&service.url, &secret).await?;
        labelled(name, "a gateway, with the service's key in its vault")?;
        anyhow::Ok(workstation)
    };
    let workstations = [enrol("laptop-7").await?, enrol("build-2").await?];

    for workstation in &workstations {
        workstation.wait_until_shipped().await?;
    }
    let agents_began = Clock::system().now();
    let replies = agents_act(&workstations, &service, &secret).await?;
    for workstation in &workstations {
        workstation.wait_until_shipped().await?;
    }
    read_the_record(&server, &replies, &secret).await?;
    verify_the_chains(&server, &workstations).await?;
    tamper_with_a_copy(&workstations[0]).await?;
    audit::catch_a_removed_host(folder, &server, workstations[1].name).await?;
    history::fill(folder, &server, daemons).await?;
    expiry::expire_and_prove(folder, &server, agents_began).await?;
    let alert = shell::have_a_bad_afternoon(&server, &workstations[0], &chat).await?;
    Ok((server, alert))
}

pub async fn invite(server: &Server, alert: &str) -> Result<()> {
    chapter("Your turn")?;
    paragraph("All of it is still running. This link opens the console, signed in with every role:")?;
    verbatim(&format!("\n   {}\n", server.console_link().await?))?;
    paragraph(
        "Then follow the message's link. Read the conversation, block the agent, and close the alert:",
    )?;
    verbatim(&format!("\n   {alert}\n"))?;
    paragraph(
        "A deployment was also deleted yesterday at 14:05 UTC. Find which agent did it, who approved, and what \
         else that program did.\n\nOr read the record as an analyst:",
    )?;
    verbatim(&format!("\n   {}\n", server.curl_line("analyst", "/v1/actions")?))?;
    paragraph(&format!("Every role's token is in {}", server.description_file.display()))?;
    paragraph("Ctrl-C stops everything and deletes the demo's folder.")
}

async fn agents_act(
    [laptop, build]: &[Workstation; 2],
    service: &DeployService,
    secret: &str,
) -> Result<[Reply; 3]> {
    chapter("2. Agents call the tool start_deployment, over MCP")?;
    let mut coder = Agent::start("coder", laptop)?;
    paragraph("On laptop-7, coder asks for a deployment.")?;
    let arguments = json!({"project": "storefront", "environment": "staging"});
    let deployed = call(&mut coder, &arguments, Some(laptop)).await?;
    ensure!(deployed.error().is_none() && service.requests() == 1, "the first call did not deploy");

    paragraph("\nThen it overshares.")?;
    let arguments = json!({"project": "storefront", "environment": "staging", "customer": PRIVATE_NOTE});
    let overshared = call(&mut coder, &arguments, None).await?;
    ensure!(overshared.error() == Some("invalid_request"), "the gateway took an undeclared property");
    confirm(service.requests() == 1, "Nothing reached the destination.")?;

    let mut release_bot = Agent::start("release-bot", build)?;
    paragraph("\nOn build-2, release-bot meets a careless error message.")?;
    let arguments = json!({"project": FORBIDDEN_PROJECT, "environment": "production"});
    let rejected = call(&mut release_bot, &arguments, Some(build)).await?;
    let echo = service.last_refusal().filter(|echo| echo.contains(secret));
    let echo = echo.context("the destination was not sent its key")?;
    paragraph(&format!("The destination had really said: 403 {echo}"))?;
    confirm(!rejected.whole.contains(secret), "The agent never saw the key.")?;

    coder.finish().await?;
    release_bot.finish().await?;
    Ok([deployed, overshared, rejected])
}

async fn call(agent: &mut Agent, arguments: &Json, approver: Option<&Workstation>) -> Result<Reply> {
    labelled("  sends", &arguments.to_string())?;
    agent.send(arguments).await?;
    if let Some(workstation) = approver {
        workstation.approve_next().await?;
        labelled("  waits", "for `countersign approve`, which takes the vault's passphrase")?;
    }
    let reply = agent.receive().await?;
    labelled("  gets", &reply.content.to_string())?;
    Ok(reply)
}

async fn read_the_record(server: &Server, replies: &[Reply], secret: &str) -> Result<()> {
    chapter("3. The record, read back from GET /v1/actions")?;
    let mut actions = server.actions().await?;
    ensure!(actions.len() == replies.len(), "{} calls left {} actions", replies.len(), actions.len());
    actions.sort_by(|a, b| a["occurred_at"].as_str().cmp(&b["occurred_at"].as_str()));
    let mut everything = String::new();
    for action in &actions {
        paragraph(action["sentence"].as_str().context("an action has no sentence")?)?;
        verbatim("")?;
        everything += &server.forensic_view(action).await?.to_string();
    }
    let leaked = [secret, PRIVATE_NOTE, "storefront"].iter().any(|private| everything.contains(private));
    confirm(!leaked, "Even the forensic view has no key, no customer and no argument.")
}

async fn verify_the_chains(server: &Server, workstations: &[Workstation]) -> Result<()> {
    chapter("4. Every chain verifies, with no secret")?;
    let intact = |place: &str, report: Json| {
        let holds = report["ok"] == true && report["records"].as_u64() > Some(0);
        confirm(holds, &format!("{place}: {} records, intact.", report["records"]))
    };
    for workstation in workstations {
        intact(&format!("The journal on {}", workstation.name), workstation.verify().await?)?;
    }
    intact("Both chains on the server", server.verify().await?)
}

async fn tamper_with_a_copy(workstation: &Workstation) -> Result<()> {
    const SEQUENCE: i64 = 5;
    chapter("5. Tampering shows")?;
    paragraph(&format!(
        "Someone copies the journal of {}, and flips one bit in record {SEQUENCE}.",
        workstation.name
    ))?;
    let report = workstation.tampered_copy(SEQUENCE)?.verify().await?;
    let found = &report["problems"][0]["sequence"];
    let caught = report["ok"] == false && *found == SEQUENCE;
    confirm(caught, &format!("`countersign verify` fails: the chain breaks at record {found}."))
}

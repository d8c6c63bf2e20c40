//! Publishing contracts to the fleet.

use countersign_api::PublishedContract;
use serde_json::json;

use super::{cell, connect, words};
use crate::{
    exit::Outcome,
    output::{self, Format},
};

pub async fn publish(
    texts: Vec<String>,
    host_labels: &[String],
    reason: Option<String>,
    format: Format,
) -> Outcome {
    let (client, mut published) = (connect()?, Vec::new());
    for text in texts {
        let body = json!({ "text": text, "host_labels": host_labels, "reason": reason });
        let contract = client.post::<PublishedContract>(&["contracts"], body).await?;
        if !format.json {
            output::line(format!("Published version {} of {}.", contract.version, contract.name))?;
        }
        published.push(contract);
    }
    format.show(&published, || output::line("Each person now runs `countersign contract accept`."))
}

pub async fn withdraw(name: &str, reason: Option<String>) -> Outcome {
    connect()?
        .post::<PublishedContract>(&["contracts", name, "withdraw"], json!({ "reason": reason }))
        .await?;
    output::line(format!("Withdrew {name}. The copies that people have accepted stop working."))
}

pub async fn list(format: Format) -> Outcome {
    let contracts = connect()?.all::<PublishedContract>(&["contracts"]).await?;
    let rows = contracts.iter().map(|one| {
        [
            one.name.clone(),
            one.version.to_string(),
            words(&one.host_labels),
            one.published_by.clone(),
            one.published_at.to_string(),
            cell(&one.reason),
        ]
    });
    format.show(&contracts, || {
        output::table(["name", "version", "host labels", "by", "published", "reason"], rows)
    })
}

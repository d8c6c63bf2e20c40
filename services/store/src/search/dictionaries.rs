//! Writes the entries that many rows share: actors, and kinds of action with their steps.

use std::collections::BTreeMap;

use countersign_record::{Signals, schema::Action};
use prost::Message;
use sqlx::AssertSqlSafe;

use super::{
    Projection,
    projection::{ActorRow, KindRow},
};
use crate::{
    Result,
    database::{Insert, Transaction},
};

const IF_NEW: &str = "ON CONFLICT DO NOTHING";

impl Projection<'_> {
    pub(super) async fn fill_dictionaries(&self, transaction: &mut Transaction) -> Result<()> {
        let actors: BTreeMap<_, _> = self.batches.iter().flat_map(|it| &it.actors).collect();
        let kinds: BTreeMap<_, _> = self.batches.iter().flat_map(|it| &it.action_kinds).collect();
        // Nearly all are there, and asking by id costs a fraction of offering them whole.
        let lacking = |table, ids| {
            let table = self.tables.name(table);
            format!(
                "ARRAY(SELECT e FROM unnest({ids}) e WHERE NOT EXISTS (SELECT FROM {table} WHERE tenant = $1 AND id = e OFFSET 0))"
            )
        };
        let sql = format!("SELECT {}, {}", lacking("actors", "$2"), lacking("action_kinds", "$3"));
        let (new_actors, new_kinds) = sqlx::query_as::<_, (Vec<i64>, Vec<i64>)>(AssertSqlSafe(sql))
            .bind(transaction.tenant)
            .bind(Vec::from_iter(actors.keys().copied()))
            .bind(Vec::from_iter(kinds.keys().copied()))
            .fetch_one(&mut **transaction)
            .await?;
        let actors = Vec::from_iter(new_actors.iter().filter_map(|id| Some((*id, *actors.get(id)?))));
        let kinds = Vec::from_iter(new_kinds.iter().filter_map(|id| Some((*id, *kinds.get(id)?))));
        self.insert_actors(transaction, &actors).await?;
        self.insert_kinds(transaction, &kinds).await?;
        self.insert_steps(transaction, &kinds).await
    }

    async fn insert_actors(&self, transaction: &mut Transaction, actors: &[(i64, &ActorRow)]) -> Result<()> {
        Insert::new(transaction.tenant, actors)
            .column("id", |(id, _)| *id)
            .column("host", |(_, actor)| actor.host.0)
            .column("account", |(_, actor)| actor.account.as_str())
            .column("program", |(_, actor)| actor.program.as_str())
            .column("lower_program", |(_, actor)| actor.program.to_ascii_lowercase())
            .column("executable_key", |(_, actor)| actor.executable_key)
            .column("script_key", |(_, actor)| actor.script_key)
            .column("signer_key", |(_, actor)| actor.signer_key)
            .column("client", |(_, actor)| actor.client.as_deref())
            .column("subagent", |(_, actor)| actor.subagent)
            .column("permission_mode", |(_, actor)| actor.permission_mode)
            .run(transaction, &self.tables.name("actors"), IF_NEW)
            .await
    }

    async fn insert_kinds(&self, transaction: &mut Transaction, kinds: &[(i64, &KindRow)]) -> Result<()> {
        let steps = |kind: &Action| {
            let Action { resource, signals, steps, steps_dropped, route, .. } = kind.clone();
            Action { resource, signals, steps, steps_dropped, route, ..Action::default() }.encode_to_vec()
        };
        Insert::new(
            transaction.tenant,
            &Vec::from_iter(kinds.iter().map(|(id, kind)| (*id, &kind.action, &kind.rules))),
        )
        .column("id", |(id, ..)| *id)
        .column("name", |(_, kind, _)| kind.name.as_str())
        .column("lower_name", |(_, kind, _)| kind.name.to_ascii_lowercase())
        .column("summary", |(_, kind, _)| kind.summary.as_str())
        .column("effect", |(_, kind, _)| kind.effect)
        .column("assurance", |(_, kind, _)| kind.assurance)
        .column("channel", |(_, kind, _)| kind.channel)
        .column("destination", |(_, kind, _)| kind.destination.as_deref())
        .column("port", |(_, kind, _)| kind.port.map(u32::cast_signed))
        .column("operation", |(_, kind, _)| kind.operation.as_str())
        .column("credential", |(_, kind, _)| kind.credential.as_deref())
        .column("remote_account", |(_, kind, _)| kind.remote_account.as_deref())
        .column("accepted_fields", |(_, kind, _)| kind.accepted_fields.join(" "))
        .column("max_attempts", |(_, kind, _)| kind.max_attempts.cast_signed())
        .column("steps", |(_, kind, _)| steps(kind))
        .column("rules", |(.., rules)| rules.join(" "))
        .run(transaction, &self.tables.name("action_kinds"), IF_NEW)
        .await
    }

    async fn insert_steps(&self, transaction: &mut Transaction, kinds: &[(i64, &KindRow)]) -> Result<()> {
        let steps_of = |&(id, kind): &(i64, &KindRow)| {
            (0_i16..).zip(kind.action.searched_steps()).map(move |(at, step)| (id, at, step))
        };
        let lower = |text: &str| (!text.is_empty()).then(|| text.to_ascii_lowercase());
        Insert::new(transaction.tenant, &Vec::from_iter(kinds.iter().flat_map(steps_of)))
            .column("kind", |(id, ..)| *id)
            .column("position", |(_, position, _)| *position)
            .column("effect", |(.., step)| step.effect)
            .column("signals", |(.., step)| Signals::from_numbers(&step.signals).bits())
            .column("operation", |(.., step)| lower(&step.operation))
            .column("destination", |(.., step)| lower(step.destination()))
            .column("resource", |(.., step)| lower(step.resource()))
            .run(transaction, &self.tables.name("action_steps"), IF_NEW)
            .await
    }
}

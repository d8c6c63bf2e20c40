//! What a block stops.

use countersign_record::{Id, schema::BlockPlaced};
use countersign_store as store;

use crate::{
    access::{self, Viewer},
    error::{Error, Result},
    search,
    tenant::Tenant,
};

pub(crate) enum Subject {
    /// A name or an id.
    Host(String),
    Session(Id),
    Executable([u8; 32]),
    Script([u8; 32]),
    Credential(String),
    Person(String),
}

impl Subject {
    pub fn only(given: Vec<Subject>) -> Result<Subject> {
        let rule = "give exactly one of `host`, `session`, `executable_digest`, `script_digest`, `credential` and `person`";
        <[Subject; 1]>::try_from(given).map(|[only]| only).map_err(|_| Error::Invalid(rule.into()))
    }

    /// The act that would block it.
    pub(super) async fn resolve(self, viewer: &Viewer, id: Id) -> Result<BlockPlaced> {
        let mut placed = BlockPlaced { id: id.to_vec(), ..BlockPlaced::default() };
        match self {
            Subject::Host(name) => placed.host = Some(host_called(viewer.tenant(), &name).await?.to_vec()),
            Subject::Session(session) => {
                let host = search::find_session(viewer, session).await?.actor.host_id;
                let host = host_called(viewer.tenant(), &host.to_string()).await?;
                (placed.host, placed.session) = (Some(host.to_vec()), Some(session.to_vec()));
            }
            Subject::Executable(digest) => placed.executable_digest = Some(digest.into()),
            Subject::Script(digest) => placed.script_digest = Some(digest.into()),
            Subject::Credential(name) => placed.credential = Some(name),
            Subject::Person(name) => {
                placed.person = Some(access::find_person(viewer.tenant(), &name).await?.id)
            }
        }
        Ok(placed)
    }
}

async fn host_called(tenant: &Tenant, name: &str) -> Result<Id> {
    match store::hosts::called(&mut tenant.begin().await?, name).await?[..] {
        [] => Err(Error::NotFound("host")),
        [(_, true), ..] => Err(Error::Conflict("that host has been revoked, so no block can reach it")),
        [_, (_, false)] => Err(Error::Conflict("several hosts have that name; give the id of one")),
        [(id, false), ..] => Ok(id),
    }
}

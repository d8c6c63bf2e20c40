//! The gRPC side that gateways talk to.

mod batch;
mod capacity;
mod commit;
mod group;
mod links;
mod listener;
mod receipt;
mod stream;

use std::sync::Arc;

use countersign_record::Id;
use countersign_store::{self as store, database::reserved};
use countersign_wire::{
    MAX_COMPARED_LINKS, PROTOCOL,
    rpc::{self, audit_service_server::AuditService},
    tls::HostCertificate,
};
use futures::{StreamExt, stream::BoxStream};
use group::Intake;
pub(crate) use group::commit_groups;
pub(crate) use listener::serve;
use tokio::sync::{SemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};

use self::capacity::capacity;
use crate::{
    access,
    error::{Error, Result},
    fleet,
    tenant::{Tenant, Tenants},
};

struct Service {
    tenants: Arc<Tenants>,
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let code = match &error {
            Error::Invalid(_) | Error::TooLarge(_) => Code::InvalidArgument,
            Error::Unauthenticated(_) | Error::SignInRefused(_) => Code::Unauthenticated,
            Error::Forbidden(_) => Code::PermissionDenied,
            Error::NotFound(_) => Code::NotFound,
            Error::Conflict(_) => Code::Aborted,
            Error::Halted => Code::FailedPrecondition,
            Error::Busy(_) | Error::Provider(_) | Error::Draining => Code::Unavailable,
            Error::Damaged(_)
            | Error::DamagedMirror(_)
            | Error::Database(_)
            | Error::Mirror(_)
            | Error::Setup(_) => {
                tracing::warn!("a gateway was turned away: {error}");
                return Status::unavailable(match error {
                    Error::Mirror(_) => Error::MIRROR_IS_DOWN,
                    _ => "the server cannot store records just now",
                });
            }
        };
        Status::new(code, error.to_string())
    }
}

fn check_protocol(theirs: u32) -> Result<()> {
    match theirs {
        1..=PROTOCOL => Ok(()),
        _ => Err(Error::Invalid(
            "this gateway is newer than the server; it keeps its records until the server is upgraded".into(),
        )),
    }
}

impl Service {
    async fn tenant(&self, id: Option<Id>) -> Result<Arc<Tenant>> {
        const UNKNOWN: Error = Error::Unauthenticated(
            "this server does not know that tenant; ask your administrator for a new token",
        );
        self.tenants.get(id.ok_or(UNKNOWN)?).await?.ok_or(UNKNOWN)
    }
}

/// Waits for a turn at the database, which lasts while the permit does.
async fn greet(tenant: &Tenant) -> Result<Option<SemaphorePermit<'_>>> {
    let turn = capacity(tenant).greetings.acquire().await.ok();
    reserved(access::refuse_if_suspended(tenant)).await.map(|()| turn)
}

/// Tenant and host come from here, and never from a message.
fn certificate<T>(request: &Request<T>) -> Result<HostCertificate> {
    let certificate = request.peer_certs().and_then(|chain| HostCertificate::parse(chain.first()?));
    certificate.ok_or(Error::Unauthenticated("this needs a host's client certificate"))
}

#[tonic::async_trait]
impl AuditService for Service {
    type ShipStream = BoxStream<'static, Result<rpc::ShipResponse, Status>>;

    async fn enroll(
        &self,
        request: Request<rpc::EnrollRequest>,
    ) -> Result<Response<rpc::EnrollResponse>, Status> {
        let request = request.into_inner();
        check_protocol(request.protocol)?;
        let tenant = self.tenant(Id::from_slice(&request.tenant)).await?;
        let _place = tenant.state::<Intake>().enrolling.acquire().await;
        let _turn = greet(&tenant).await?;
        Ok(Response::new(reserved(fleet::enroll(&tenant, request)).await?))
    }

    async fn renew(
        &self,
        request: Request<rpc::RenewRequest>,
    ) -> Result<Response<rpc::RenewResponse>, Status> {
        let request = request.into_inner();
        let tenant = self.tenant(Id::from_slice(&request.tenant)).await?;
        let _turn = greet(&tenant).await?;
        let host = Id::from_slice(&request.host).ok_or(Error::NotFound("host"))?;
        Ok(Response::new(rpc::RenewResponse {
            certificate: reserved(fleet::renew(&tenant, host, request.certificate.as_ref())).await?,
            server_time_ms: tenant.now().ms(),
        }))
    }

    async fn retire(
        &self,
        request: Request<rpc::RetireRequest>,
    ) -> Result<Response<rpc::RetireResponse>, Status> {
        let certificate = certificate(&request)?;
        let tenant = self.tenant(Some(certificate.tenant)).await?;
        fleet::retire(&tenant, certificate.host).await?;
        Ok(Response::new(rpc::RetireResponse {}))
    }

    async fn ship(
        &self,
        request: Request<Streaming<rpc::ShipRequest>>,
    ) -> Result<Response<Self::ShipStream>, Status> {
        let certificate = certificate(&request)?;
        let tenant = self.tenant(Some(certificate.tenant)).await?;
        let (down, outgoing) = mpsc::channel(2);
        // Boxed, or the task would have room for it twice.
        self.tenants.shared.spawn(Box::pin(reserved(stream::serve(
            tenant,
            certificate,
            request.into_inner(),
            down,
        ))));
        Ok(Response::new(ReceiverStream::new(outgoing).map(|it| *it).boxed()))
    }

    async fn compare(
        &self,
        request: Request<rpc::CompareRequest>,
    ) -> Result<Response<rpc::CompareResponse>, Status> {
        let certificate = certificate(&request)?;
        let tenant = self.tenant(Some(certificate.tenant)).await?;
        let _turn = greet(&tenant).await?;
        let request = request.into_inner();
        if request.links.len() > MAX_COMPARED_LINKS || i64::try_from(request.first_sequence).is_err() {
            return Err(Error::TooLarge("one comparison takes at most 4,096 links").into());
        }
        let mut transaction = reserved(tenant.begin()).await?;
        fleet::signing_key(&mut transaction, certificate.host).await?;
        let chains = store::chains::of_host(&mut transaction, certificate.host).await.map_err(Error::from)?;
        let chain = chains
            .iter()
            .find(|chain| request.chain == chain.id.as_bytes())
            .ok_or(Error::NotFound("chain"))?;
        let (first, links) = (request.first_sequence, &request.links);
        let matching = links::matching_links(&tenant, &mut transaction, chain, first, links).await? as u32;
        Ok(Response::new(rpc::CompareResponse {
            matching,
            expired_sequence: chain.expired_sequence.min(chain.tip.sequence),
        }))
    }
}

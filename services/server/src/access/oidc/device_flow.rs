//! Sign-in from a terminal: RFC 8628, relayed so that the client's secret stays on the server.

use std::time::Duration;

use countersign_api::{DeviceFlow, DeviceProgress};
use serde::{Deserialize, Serialize};

use super::{
    client::Refusal,
    code_flow::{challenge_of, random_text},
    step,
};
use crate::{
    access::{
        sign_in,
        signed::{self, Signed},
    },
    error::{Error, Result},
    tenant::Tenants,
};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const LONGEST_SECONDS: u64 = 1800;
const USUAL_INTERVAL_SECONDS: u64 = 5;

#[derive(Deserialize)]
struct Authorization {
    device_code: String,
    user_code: String,
    /// Google spells it so.
    #[serde(alias = "verification_url")]
    verification_uri: String,
    verification_uri_complete: Option<String>,
    expires_in: u64,
    interval: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    device_code: String,
    /// For PKCE, which Keycloak can demand in this flow too.
    verifier: Option<String>,
}

impl Signed for Ticket {
    const AUDIENCE: &'static str = "countersign/device-flow";
    const INVALID: &'static str = "this server did not begin that sign-in";
    const EXPIRED: &'static str = "the code was not confirmed in time; begin again";
}

pub(crate) async fn begin_device_flow(tenants: &Tenants, tenant: &str) -> Result<DeviceFlow> {
    let tenant = &*tenants.named(tenant).await?;
    let (begun, verifier): (Authorization, _) = step(tenant, |client| async move {
        let url = client.endpoints.device_authorization_endpoint.as_ref();
        let url =
            url.ok_or(Error::Conflict("this tenant's provider has no device flow; use `login --browser`"))?;
        let knows_pkce =
            client.endpoints.code_challenge_methods_supported.iter().any(|method| method == "S256");
        let verifier = knows_pkce.then(random_text);
        let challenge = verifier.as_deref().map(challenge_of);
        let mut form = vec![("scope", &*client.provider.scopes)];
        form.extend(
            challenge
                .iter()
                .flat_map(|challenge| [("code_challenge", &**challenge), ("code_challenge_method", "S256")]),
        );
        Ok((client.post(url, &form).await??, verifier))
    })
    .await?;
    let expires_at = tenant.now() + Duration::from_secs(begun.expires_in.min(LONGEST_SECONDS));
    Ok(DeviceFlow {
        id: Ticket { device_code: begun.device_code, verifier }.sign(tenant, expires_at)?,
        url: begun.verification_uri_complete.unwrap_or(begun.verification_uri),
        user_code: begun.user_code,
        interval: begun.interval.unwrap_or(USUAL_INTERVAL_SECONDS).clamp(1, 60),
        expires_at,
    })
}

pub(crate) async fn poll_device_flow(tenants: &Tenants, ticket: &str) -> Result<DeviceProgress> {
    let (tenant, ticket, _) = signed::open::<Ticket>(tenants, ticket).await?;
    let tenant = &*tenant;
    step(tenant, |client| async move {
        let mut form = vec![("grant_type", GRANT), ("device_code", &ticket.device_code)];
        form.extend(ticket.verifier.as_deref().map(|verifier| ("code_verifier", verifier)));
        let tokens = match client.post(&client.endpoints.token_endpoint, &form).await? {
            Err(Refusal(code, _)) if code == "authorization_pending" || code == "slow_down" => {
                return Ok(DeviceProgress { signed_in: None, slow_down: code == "slow_down" });
            }
            answer => answer?,
        };
        let identity = client.identify(tokens, None, &tenant.shared.clock).await?;
        let signed_in = sign_in::admit(tenant, &client.provider, identity).await?;
        Ok(DeviceProgress { signed_in: Some(signed_in), slow_down: false })
    })
    .await
}

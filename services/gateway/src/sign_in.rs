//! A person's sign-in to a remote MCP server, by MCP's authorization specification. It runs in their own process.

use std::time::Duration;

use countersign_clock::Clock;
use countersign_ipc::vault::{OAuthClient, ServerSecret, SignIn, check_web_url};
use countersign_platform::Error;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
};
use serde::Deserialize;
use url::Url;
use zeroize::Zeroizing;

use crate::channel::client_in;

const CLIENT_NAME: &str = "Countersign";
const ENDPOINT_RULE: &str = "the server names a sign-in address that is no web address";
const MARGIN: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(365 * 86_400);

pub struct Wishes {
    pub url: String,
    /// Where the browser brings the answer.
    pub redirect: String,
    /// Besides those that the server asks for.
    pub scopes: Vec<String>,
    /// Of a client that was registered beforehand.
    pub client_id: Option<String>,
    pub client_secret: Option<Zeroizing<String>>,
    /// The address of a client metadata document, for an issuer that takes one.
    pub client_metadata: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: Zeroizing<String>,
    refresh_token: Option<Zeroizing<String>>,
    expires_in: Option<u64>,
    scope: Option<String>,
}

/// `visit` has the person open an address, and gives the query with which their browser came back.
pub async fn sign_in<E: From<Error>>(
    wishes: Wishes,
    clock: &Clock,
    visit: impl AsyncFnOnce(&str) -> Result<String, E>,
) -> Result<ServerSecret, E> {
    let unsigned = ServerSecret::header(&wishes.url, "Authorization", "Bearer".to_owned().into())?;
    let mut manager = AuthorizationManager::new(wishes.url.trim()).await.map_err(failed)?;
    let challenge = challenge(wishes.url.trim()).await;
    let metadata =
        manager.resolve_metadata_from_challenge(challenge.as_deref()).await.map_err(failed)?.metadata;
    // The browser is sent to one, and the code to the other.
    for endpoint in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
        check_web_url(&Url::parse(endpoint).map_err(|_| Error::usage(ENDPOINT_RULE))?, ENDPOINT_RULE)?;
    }
    manager.set_metadata(metadata.clone());
    let request = choose_client(&mut manager, &metadata, &wishes).await?;
    let client_secret = request.client_secret.clone().filter(|secret| !secret.is_empty()).map(Zeroizing::new);
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| failed(error))?;
    let address = Url::parse(session.get_authorization_url()).map_err(Error::refused)?;
    let asked =
        |name: &str| address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());

    let answer = visit(address.as_str()).await?;
    let tokens =
        session.handle_callback_url(&format!("{}?{answer}", wishes.redirect)).await.map_err(failed)?;
    let tokens: Tokens = serde_json::to_value(tokens)
        .and_then(serde_json::from_value)
        .map_err(|_| Error::refused("the issuer gave no token"))?;
    let takes = |method: &str| {
        let methods = metadata
            .additional_fields
            .get("token_endpoint_auth_methods_supported")
            .and_then(|it| it.as_array());
        methods.is_some_and(|methods| methods.contains(&method.into()))
    };
    let client = OAuthClient::new(
        &metadata.token_endpoint,
        asked("client_id").unwrap_or_default(),
        tokens.scope.or(asked("scope")).filter(|scope| !scope.is_empty()),
        asked("resource"),
        takes("client_secret_post") && !takes("client_secret_basic"),
    )?;
    let life = tokens.expires_in.map(|seconds| Duration::from_secs(seconds).min(LONGEST_LIFE));
    let renew_at = life.map(|life| clock.now() + (life - MARGIN.min(life / 2)));
    Ok(unsigned.renewed(
        &tokens.access_token,
        SignIn { client, client_secret, refresh_token: tokens.refresh_token, renew_at },
    ))
}

/// What the server says of its issuer and scopes when a request has no token. Many say so only to a POST.
async fn challenge(url: &str) -> Option<String> {
    let (url, slot) = (Url::parse(url).ok()?, Default::default());
    let request =
        client_in(&slot, &url, |builder| builder.timeout(Duration::from_secs(30)))?.post(url.clone());
    let list = serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let response =
        request.header("accept", "application/json, text/event-stream").json(&list).send().await.ok()?;
    Some(response.headers().get("www-authenticate")?.to_str().ok()?.into())
}

/// A client that was registered beforehand, then a metadata document, and then dynamic registration.
async fn choose_client(
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
    wishes: &Wishes,
) -> Result<AuthorizationRequest, Error> {
    let mut scopes = manager.select_initial_scopes(&[]).await;
    for scope in wishes.scopes.iter().flat_map(|scopes| scopes.split_whitespace()) {
        scopes.extend((!scopes.iter().any(|known| known == scope)).then(|| scope.to_owned()));
    }
    let mut request = AuthorizationRequest::new(&wishes.redirect).with_scopes(scopes.clone());
    let takes_documents =
        metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&true.into());
    if wishes.client_id.is_some() {
        request.client_id = wishes.client_id.clone();
        request.client_secret = wishes.client_secret.as_deref().cloned();
    } else if takes_documents && wishes.client_metadata.is_some() {
        request.client_metadata_url = wishes.client_metadata.clone();
    } else if metadata.registration_endpoint.is_none() {
        return Err(Error::usage(
            "this server registers no client by itself; give --client-id or --client-metadata",
        ));
    } else {
        // The library would register too, but keep to itself the secret that a renewal needs.
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let client = manager.register_client(CLIENT_NAME, &wishes.redirect, &scopes).await.map_err(failed)?;
        (request.client_id, request.client_secret) = (Some(client.client_id), client.client_secret);
    }
    Ok(request)
}

/// The library's own words may quote a server's answer.
fn failed(error: AuthError) -> Error {
    let why = match error {
        AuthError::NoAuthorizationSupport => "the server offers no sign-in",
        AuthError::PkceUnsupported => "its issuer does not support PKCE",
        AuthError::RegistrationFailed(_) => "its issuer refused to register a client; give --client-id",
        AuthError::AuthorizationFailed(_) => "it was denied, or the browser brought no code",
        AuthError::TokenExchangeFailed(_) => "its issuer gave no token for the code",
        AuthError::AuthorizationServerMismatch { .. }
        | AuthError::AuthorizationServerMissingIssuer { .. } => {
            "the answer is not from the issuer that the server names"
        }
        AuthError::ProtectedResourceMetadataInvalid { .. } => {
            "the server's metadata is malformed, or is another server's"
        }
        _ => "the server or its issuer is unreachable, or gives no usable metadata",
    };
    Error::refused(format!("the sign-in failed: {why}; nothing was stored"))
}

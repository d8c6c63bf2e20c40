//! Gives a wrapped MCP server the secrets that are bound to it.

use countersign_ipc::{vault::ServerSecret, wrap::WrapRequest};

use countersign_record::schema::Outcome;

use super::Account;
use crate::channel::HttpChannel;

/// Why the vault gives a server no secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SecretUnavailable {
    #[error("the vault is locked; run `countersign unlock`")]
    Locked,
    #[error(
        "the vault has no credential {0} for exactly this command or URL; compare `countersign credential list`, \
         and store it with `countersign credential add {0}` and --env or --mcp"
    )]
    Missing(String),
}

impl Account {
    /// The secrets as the vault has them now.
    pub(crate) fn server_secrets(
        &self,
        server: &WrapRequest,
    ) -> Result<Vec<ServerSecret>, SecretUnavailable> {
        let unlocked = self.unlocked();
        let find = |name: &String| {
            unlocked.credentials.as_ref().ok_or(SecretUnavailable::Locked)?;
            let secret = unlocked.server_secrets.get(name).filter(|secret| *secret.target() == server.target);
            secret.cloned().ok_or_else(|| SecretUnavailable::Missing(name.clone()))
        };
        server.credentials.iter().map(find).collect()
    }

    /// Replaces the access token `stale`, unless another call has done so. Its caller must see it through, or a
    /// refresh token that has been used up would stay in the vault.
    pub(crate) async fn renew(&self, stale: &ServerSecret, http: &HttpChannel) -> Result<(), Outcome> {
        let _turn = self.renewing.lock().await;
        let unlocked = self.unlocked();
        let current = unlocked.server_secrets.iter().find(|(_, secret)| secret.value() == stale.value());
        let Some((name, secret)) = current else { return Ok(()) };
        let renewed = http.renew(secret).await?;
        let mut vault = self.vault.lock().await;
        // A vault that was locked meanwhile is still saved, with the key from before.
        let opened = unlocked.key.clone().and_then(|key| vault.open_with(key).ok()?);
        let Some(mut opened) = opened else { return Ok(()) };
        let stored =
            opened.contents.server_secrets.get_mut(name).filter(|stored| stored.value() == stale.value());
        let Some(stored) = stored else { return Ok(()) };
        *stored = renewed;
        if let Err(error) = self.save(&mut vault, &mut opened).await {
            tracing::warn!(
                credential = name,
                "the renewed token lasts only until the vault is locked: {error}"
            );
        }
        if !self.is_locked() {
            self.publish(opened.contents, Some(opened.key));
        }
        Ok(())
    }
}

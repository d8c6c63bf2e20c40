use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use countersign_clock::Clock;
use countersign_gateway::{
    Credential, SshKey,
    sign_in::{Wishes, sign_in},
    ssh_credential,
};
use countersign_ipc::vault::{CredentialListing, Edit, OAuthClient, Scheme, ServerSecret};
use countersign_platform::desktop;
use zeroize::Zeroizing;

use super::{
    broker::{self, BrokerOptions},
    classify, revise_vault, secrets, vault_home, wrap,
};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format},
    redirect::Redirect,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret read from stdin, replacing any of that name
    #[command(after_help = "Examples:
  countersign credential add deploy-production --bearer --url https://deploy.example.com < token.txt
  countersign credential add staging-ops --ssh --url ssh://ops@staging.example.com < id_ed25519
  countersign credential add orders --oauth2 --url https://orders.example.com \\
      --token-url https://login.example.com/oauth/token --client-id agents < client-secret.txt
  countersign credential add github-token --env GITHUB_PERSONAL_ACCESS_TOKEN \\
      -- github-mcp-server stdio < token.txt
  countersign credential add tracker-token --bearer --mcp \\
      --url https://mcp.example.com/mcp < token.txt
  countersign credential add notes --mcp --url https://mcp.example.com/mcp --sign-in
  countersign credential add billing --bearer --url https://billing.example.com/v2 \\
      --broker --placeholder BILLING_TOKEN < token.txt")]
    Add(Box<Addition>),
    /// Copy a tool's credentials into the vault, for the broker; it deletes nothing
    #[command(after_help = "Examples:
  countersign credential import gh
  countersign credential import git https://git.example.com
  countersign credential import kubeconfig staging
  countersign credential import aws")]
    Import(broker::Import),
    /// List credentials and their destinations, never their secrets
    #[command(after_help = "Example:\n  countersign credential list --json")]
    List(Format),
    /// Delete a credential
    #[command(after_help = "Example:\n  countersign credential remove deploy-production")]
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Addition {
    /// The name by which contracts or `wrap` refer to it
    pub name: String,
    #[command(flatten)]
    kind: Kind,
    /// The only destination that it may go to: a URL to which contracts' routes are appended, or
    /// ssh://ACCOUNT@HOST[:PORT]
    #[arg(long, required_unless_present = "env", conflicts_with = "env")]
    url: Option<String>,
    #[command(flatten)]
    oauth: OAuthOptions,
    #[command(flatten)]
    ssh: SshOptions,
    #[command(flatten)]
    server: ServerOptions,
    #[command(flatten)]
    sign_in: SignInOptions,
    #[command(flatten)]
    broker: BrokerOptions,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Kind {
    /// Send it as `Authorization: Bearer …`
    #[arg(long)]
    bearer: bool,
    /// Read `user:password`, and send it by basic authentication
    #[arg(long)]
    basic: bool,
    /// Send it as the value of this header
    #[arg(long, value_name = "NAME")]
    header: Option<String>,
    /// Read a client secret, and trade it for tokens by OAuth 2 client credentials
    #[arg(long, requires_all = ["token_url", "client_id"])]
    oauth2: bool,
    /// Read a private key, and pin the key that the host shows now
    #[arg(long)]
    ssh: bool,
    /// Read `KEY_ID:SECRET_KEY[:SESSION_TOKEN]`, and sign requests to --url and its subdomains as AWS wants
    #[arg(long, requires = "broker")]
    aws: bool,
    /// Read a certificate and its key in PEM, and show it in the TLS handshake
    #[arg(long, requires = "broker")]
    client_certificate: bool,
    /// Read nothing, and sign in to a remote MCP server in a browser
    #[arg(long, requires = "mcp", conflicts_with_all = ["token_url", "audience", "secret_in_body", "SshOptions"])]
    sign_in: bool,
    /// Have `wrap` set it as this environment variable, for the command after `--` only
    #[arg(long, value_name = "VARIABLE", requires = "command", conflicts_with_all = ["OAuthOptions", "SshOptions"])]
    env: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a wrapped MCP server")]
struct ServerOptions {
    /// With --bearer, --header or --sign-in: it is for `wrap` with exactly this --url, and for no contract
    #[arg(long, conflicts_with_all = ["basic", "oauth2", "ssh", "env"])]
    mcp: bool,
    #[command(flatten)]
    approvals: wrap::Approvals,
    /// With --env: the server's program and its arguments, exactly as `wrap` is given them
    #[arg(last = true, conflicts_with = "url")]
    command: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --sign-in")]
#[group(requires = "sign_in")]
struct SignInOptions {
    /// The address of a client metadata document, for an issuer that takes one
    #[arg(long, value_name = "URL")]
    client_metadata: Option<String>,
    /// Read the secret of --client-id from this file
    #[arg(long, value_name = "FILE", requires = "client_id")]
    client_secret_file: Option<PathBuf>,
    /// The port in the client's redirect address, http://127.0.0.1:PORT/ [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --oauth2; --client-id and --scope go with --sign-in too")]
#[group(conflicts_with_all = ["bearer", "basic", "header", "ssh", "aws", "client_certificate"])]
struct OAuthOptions {
    /// Where tokens come from; the client secret goes nowhere else
    #[arg(long, value_name = "URL")]
    token_url: Option<String>,
    /// The client's id
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// A scope to ask for; may be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// The API to ask a token for, if the issuer wants one named
    #[arg(long)]
    audience: Option<String>,
    /// Send the id and secret in the form, not by basic authentication
    #[arg(long)]
    secret_in_body: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --ssh")]
#[group(conflicts_with_all = ["bearer", "basic", "header", "oauth2"])]
struct SshOptions {
    /// Refuse unless the host has this key: a fingerprint (SHA256:…) or a public key
    #[arg(long, value_name = "FINGERPRINT")]
    host_key: Option<String>,
    /// Read an encrypted key's passphrase from this file, and don't prompt
    #[arg(long, value_name = "FILE")]
    key_passphrase_file: Option<PathBuf>,
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Add(addition) => add(*addition).await,
            Command::Import(import) => broker::import(import).await,
            Command::List(format) => {
                let credentials = revise_vault(None).await?.credentials;
                let rows = credentials.iter().map(|listing| {
                    let kind = if listing.broker {
                        format!("{}, broker", listing.kind)
                    } else {
                        listing.kind.clone()
                    };
                    [listing.name.clone(), kind, destination(listing)]
                });
                format.show(&credentials, || output::table(["name", "kind", "destination"], rows))
            }
            Command::Remove { name } => {
                revise_vault(Some(Edit::RemoveCredential { name: name.clone() })).await?;
                output::line(format!("Removed {name}."))
            }
        }
    }
}

async fn add(addition: Addition) -> Outcome {
    if addition.kind.ssh && io::stdin().is_terminal() {
        return Err(Failure::usage("--ssh reads the private key from stdin; add `< KEY_FILE`"));
    }
    if addition.kind.client_certificate && io::stdin().is_terminal() {
        return Err(Failure::usage("--client-certificate reads PEM from stdin; add `< FILE`"));
    }
    let name = addition.name.clone();
    let url = addition.url.clone().unwrap_or_default();
    let takes_any_host_key = addition.takes_any_host_key();
    let edit = addition.into_edit(secrets::secret_from_stdin).await?;
    let Edit::SetCredential { credential, .. } = &edit else {
        revise_vault(Some(edit)).await?;
        return output::line(format!(
            "Stored {name}, for that server only. Give `countersign wrap` --credential {name}."
        ));
    };
    let pinned = if let Scheme::Ssh(key) = &credential.scheme { Some(key.clone()) } else { None };
    let is_brokered = credential.broker.is_some();
    revise_vault(Some(edit)).await?;
    output::line(format!("Stored {name}, for {url} only."))?;
    if is_brokered {
        broker::refresh_files().await;
    }
    let Some(pinned) = pinned else { return Ok(()) };
    output::line(format!("Pinned the host's key: {} ({})", pinned.fingerprint, pinned.algorithm))?;
    if takes_any_host_key {
        output::line("Compare it with what `ssh-keygen -lf` prints for that key on the host itself.")?;
    }
    Ok(())
}

impl Addition {
    pub fn needs_browser(&self) -> bool {
        self.kind.sign_in
    }

    pub fn takes_any_host_key(&self) -> bool {
        self.kind.ssh && self.ssh.host_key.is_none()
    }

    pub async fn into_edit(self, read_secret: impl FnOnce() -> Outcome<Zeroizing<String>>) -> Outcome<Edit> {
        let Addition { name, kind, url, oauth, ssh, server, sign_in, broker } = self;
        let url = url.unwrap_or_default();
        if kind.sign_in {
            let secret = sign_in.run(url, oauth).await?.only_with(server.approvals.into());
            return Ok(Edit::SetServerSecret { name, secret });
        }
        if server.mcp || kind.env.is_some() {
            return Ok(Edit::SetServerSecret { name, secret: server.secret(kind, &url, read_secret()?)? });
        }
        if server.approvals.are_given() {
            return Err(Failure::usage(
                "--ask and --ask-once go with --env or --mcp; a contract names its own approval",
            ));
        }
        let terms = broker.terms(&url, kind.aws)?;
        let credential = if kind.ssh {
            ssh_credential(&url, ssh.decode_key(&read_secret()?)?, ssh.host_key.as_deref(), terms).await
        } else {
            let scheme = match kind {
                Kind { header: Some(name), .. } => Scheme::Header(name),
                Kind { basic: true, .. } => Scheme::Basic,
                Kind { oauth2: true, .. } => Scheme::Oauth2(oauth.client()?.into()),
                Kind { aws: true, .. } => Scheme::Aws,
                Kind { client_certificate: true, .. } => Scheme::ClientCertificate,
                _ => Scheme::Bearer,
            };
            Credential::new(scheme, &url, read_secret()?, terms)
        };
        Ok(Edit::SetCredential { name, credential: credential.map_err(classify)?.into() })
    }
}

impl SignInOptions {
    async fn run(
        self,
        url: String,
        OAuthOptions { client_id, scope, .. }: OAuthOptions,
    ) -> Outcome<ServerSecret> {
        vault_home().await?;
        let redirect = Redirect::listen(self.port.unwrap_or(0)).await?;
        let client_secret =
            self.client_secret_file.map(|file| secrets::from_file(&file, "--client-secret-file"));
        let wishes = Wishes {
            url,
            redirect: format!("http://127.0.0.1:{}/", redirect.port),
            scopes: scope,
            client_id,
            client_secret: client_secret.transpose()?,
            client_metadata: self.client_metadata,
        };
        let browser = desktop::browser();
        sign_in(wishes, &Clock::system(), async |url| {
            redirect.visit(url, browser.as_deref(), "Open that address yourself.").await
        })
        .await
    }
}

impl ServerOptions {
    fn secret(self, kind: Kind, url: &str, value: Zeroizing<String>) -> Outcome<ServerSecret> {
        let secret = match (kind.env, kind.header) {
            (Some(variable), _) => ServerSecret::variable(self.command, &variable, value),
            (_, Some(header)) => ServerSecret::header(url, &header, value),
            _ => ServerSecret::header(url, "Authorization", format!("Bearer {}", *value).into()),
        };
        Ok(secret.map_err(classify)?.only_with(self.approvals.into()))
    }
}

fn destination(listing: &CredentialListing) -> String {
    match (&listing.token_url, &listing.host_key) {
        (Some(token_url), _) => format!("{} (tokens from {token_url})", listing.url),
        (_, Some(host_key)) => format!("{} ({host_key})", listing.url),
        _ => listing.url.clone(),
    }
}

impl OAuthOptions {
    fn client(self) -> Outcome<OAuthClient> {
        let token_url = self.token_url.unwrap_or_default();
        let id = self.client_id.unwrap_or_default();
        let scope = Some(self.scope.join(" ")).filter(|scope| !scope.is_empty());
        OAuthClient::new(&token_url, id, scope, self.audience, self.secret_in_body).map_err(classify)
    }
}

impl SshOptions {
    fn decode_key(&self, text: &str) -> Outcome<SshKey> {
        let passphrase = SshKey::is_encrypted(text).then(|| match &self.key_passphrase_file {
            Some(path) => secrets::from_file(path, "--key-passphrase-file"),
            None => secrets::ssh_key_passphrase(),
        });
        SshKey::decode(text, passphrase.transpose()?.as_ref().map(|text| text.as_str())).map_err(classify)
    }
}

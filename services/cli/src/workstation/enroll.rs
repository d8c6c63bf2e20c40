use countersign_gateway::{Vault, link};
use countersign_ipc::home::Home;
use countersign_platform::process;
use countersign_record::grammar::LABEL;
use std::path::PathBuf;

use super::secrets;
use crate::{
    exit::{Failure, Outcome},
    output, remote,
};

pub const TOKEN_VARIABLE: &str = "COUNTERSIGN_ENROLLMENT_TOKEN";

#[derive(clap::Args)]
pub struct Options {
    /// An enrolment token, from an administrator [default: COUNTERSIGN_ENROLLMENT_TOKEN]
    token: Option<String>,
    /// Read the token from this file, where other accounts cannot see it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["token", "sign_in"])]
    token_file: Option<PathBuf>,
    /// The person whose workstation it is, if the token does not say
    #[arg(long, value_name = "PERSON", conflicts_with = "sign_in")]
    owner: Option<String>,
    /// Need no token: sign in at this server, and be the workstation's owner
    #[arg(long, value_name = "URL", requires = "tenant", conflicts_with_all = ["token", "system"])]
    sign_in: Option<String>,
    /// With --sign-in, your organization's tenant
    #[arg(long, conflicts_with = "token")]
    tenant: Option<String>,
    /// What records call this workstation [default: its host name]
    #[arg(long, value_name = "HOST")]
    name: Option<String>,
    /// Enrol for `gateway --system`, which serves all other accounts
    #[arg(long)]
    system: bool,
}

pub async fn run(
    Options { token, token_file, owner, sign_in, tenant, name, system: is_system }: Options,
) -> Outcome {
    let home = Home::locate()?;
    let given = match (token, token_file) {
        _ if sign_in.is_some() => None,
        (Some(token), _) => Some(token.into()),
        (None, Some(file)) => Some(secrets::from_file(&file, "--token-file")?),
        (None, None) if std::env::var_os(TOKEN_VARIABLE).is_some() => {
            Some(secrets::from_variable(TOKEN_VARIABLE, TOKEN_VARIABLE)?)
        }
        (None, None) => {
            return Err(Failure::usage(format!("give an enrolment token, --token-file or {TOKEN_VARIABLE}")));
        }
    };
    if home.is_system() {
        return Err(Failure::refused(
            "this machine has a gateway for all its users, so it needs no other enrolment",
        ));
    }
    if let Ok(enrollment) = home.enrollment() {
        let is_same_tenant = match &given {
            Some(token) => link::tenant_of(token).map_err(Failure::usage)? == enrollment.tenant,
            None => tenant.is_some_and(|name| name.eq_ignore_ascii_case(&enrollment.tenant_name)),
        };
        let state = format!(
            "{} is already enrolled as {} in {}",
            home.path().display(),
            enrollment.host_name,
            enrollment.tenant_name
        );
        return match is_same_tenant {
            true => output::line(format!("{state}. Nothing was changed.")),
            false => Err(Failure::refused(format!(
                "{state}; to enrol in another tenant, set COUNTERSIGN_HOME to another folder"
            ))),
        };
    }
    let name = host_name(name)?;
    let named_owner = owner.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let (token, owner) = match sign_in.zip(tenant) {
        Some((url, tenant)) => {
            let (token, owner) = remote::enrollment_token(&url, &tenant).await?;
            (token.into(), format!(", owned by {owner}"))
        }
        None => (given.unwrap_or_default(), String::new()),
    };
    // Hooks need no vault, so nobody is asked for a passphrase. If one is at hand, the vault comes first: should the disk
    // refuse it, the token is still unspent.
    let new_vault = match secrets::passphrase_from_file()?.filter(|_| !is_system) {
        Some(passphrase) => Vault::create(&home, &passphrase)?,
        None => None,
    };
    let account = local_account();
    let newcomer = link::Newcomer {
        host_name: &name,
        local_account: &account,
        owner: named_owner,
        is_system,
        is_ephemeral: false,
    };
    let enrollment = link::enroll(&home, &token, newcomer).await.map_err(|error| {
        // So that the next try may choose another passphrase.
        if let Some(empty) = new_vault {
            std::fs::remove_file(empty).ok();
        }
        if error.is_usage() { Failure::usage(error) } else { error.into() }
    })?;
    output::line(format!(
        "Enrolled {} in {}{owner}. Next, run {}.",
        enrollment.host_name,
        enrollment.tenant_name,
        match is_system {
            true => "`countersign gateway --system`",
            false => "`countersign setup --all`, or `countersign gateway`",
        }
    ))
}

pub fn host_name(given: Option<String>) -> Outcome<String> {
    let name = given.unwrap_or_else(|| LABEL.fit(&process::host_name()));
    LABEL
        .accepts(&name)
        .then_some(name)
        .ok_or_else(|| Failure::usage(format!("--name must be {}", LABEL.rule)))
}

pub fn local_account() -> String {
    LABEL.fit(&countersign_identity::account_name(process::own_uid()))
}

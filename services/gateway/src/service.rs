//! Installs and removes the service that keeps a user's gateway running.

use std::{
    env,
    path::{self, PathBuf},
};

use countersign_ipc::{client, home::Home};
use countersign_platform::{
    Error, process,
    service::{Job, Manager, Service, plain_text, wait_until},
};

use crate::keyring;

/// A service does not start from the user's shell, so the gateway's settings are copied from there.
const SETTINGS: [&str; 10] = [
    "COUNTERSIGN_INVENTORY_EVERY",
    "COUNTERSIGN_APPROVAL_WAIT",
    "COUNTERSIGN_LOG",
    "COUNTERSIGN_NOTIFY",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];

/// Nor does it start in the shell's folder.
const PATH_SETTINGS: [&str; 3] = ["COUNTERSIGN_PASSPHRASE_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Once this succeeds, a gateway answers. It gives what to tell the user.
pub async fn install(home: &Home, manager: Manager) -> Result<String, Error> {
    let service = service(home, manager)?;
    let job = job(home)?;
    let is_new = !service.is_installed();
    if !is_new {
        service.stop().await.map_err(with_another_way)?;
    }
    if let Ok(gateway) = client::status(home).await {
        return Err(Error::refused(format!(
            "a gateway that is no service runs as pid {}; stop it, then run this again",
            gateway.pid
        )));
    }
    service.write(&job).map_err(|error| Error::refused(format!("cannot write {}: {error}", service.file)))?;
    if let Err(failure) = service.start().await {
        if is_new {
            service.remove().await.ok();
        }
        return Err(with_another_way(failure));
    }
    if !wait_until(async || Ok(client::status(home).await.is_ok())).await? {
        return Err(Error::refused(format!(
            "the service is installed, but its gateway has not come up; see {}",
            service.log
        )));
    }
    let gateway = client::status(home).await?;
    let vault = match gateway.has_vault && gateway.locked && !keyring::is_enabled(home) {
        true => " Contracts and stored secrets wait for `countersign unlock`.",
        false => "",
    };
    Ok(format!("The gateway runs, and starts at each login, from {}.{vault}", service.file))
}

pub async fn uninstall(home: &Home, manager: Manager) -> Result<String, Error> {
    let service = service(home, manager)?;
    if !service.is_installed() {
        return Ok("No service is installed for this state folder.".into());
    }
    service.stop().await?;
    service.remove().await?;
    Ok("The service is stopped and removed. The vault and the journal stay.".into())
}

pub fn log_if_installed(home: &Home) -> Option<String> {
    service(home, Manager::NATIVE).ok().filter(Service::is_installed).map(|service| service.log)
}

/// Each state folder has a service of its own, so that trying out a second one leaves the first alone.
fn service(home: &Home, manager: Manager) -> Result<Service, Error> {
    let folder: PathBuf = path::absolute(home.path())?.components().collect();
    let name = match Home::usual().is_some_and(|usual| usual.path() == folder) {
        true => "countersign".to_owned(),
        false => {
            let digest = countersign_proof::sha256(folder.as_os_str().as_encoded_bytes());
            format!("countersign-{}", hex::encode(&digest[..4]))
        }
    };
    Service::new(name, manager)
}

fn job(home: &Home) -> Result<Job, Error> {
    let mut variables =
        vec![("COUNTERSIGN_HOME", plain_text("COUNTERSIGN_HOME", &path::absolute(home.path())?)?)];
    for name in SETTINGS.into_iter().chain(PATH_SETTINGS) {
        let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { continue };
        let value = if PATH_SETTINGS.contains(&name) { path::absolute(value)? } else { value.into() };
        variables.push((name, plain_text(name, &value)?));
    }
    Ok(Job { program: plain_text("this program's path", &process::own_path()?)?, variables })
}

fn with_another_way(failure: Error) -> Error {
    Error::refused(format!(
        "the gateway's service did not start: {failure}. Where there is no service manager, as in a \
         container, keep `countersign gateway` running instead"
    ))
}

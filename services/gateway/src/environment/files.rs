//! The files that the broker's variables name. They hold certificates and placeholders, and no credential.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{self, Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use countersign_ipc::{
    broker::{AUTHORITY_NAME, Access, Api, Binding},
    home::Home,
};
use countersign_platform::{Error, files};
use serde_json::{Value, json};

const KUBECONFIG_PREFIX: &str = "kubeconfig-";

pub(super) struct Files(PathBuf);

impl Files {
    pub(super) fn open() -> Result<Files, Error> {
        let folder = path::absolute(Home::personal()?.broker_folder())?;
        files::create_private_folder(&folder).map_err(|error| Error::file("create", &folder, &error))?;
        Ok(Files(folder))
    }

    /// The broker's authority, with the system's and those that `variables` name now.
    pub(super) fn trusted_certificates(&self, authority: &str, variables: &[&str]) -> Result<PathBuf, Error> {
        let named = BTreeSet::from_iter(variables.iter().filter_map(env::var_os).map(PathBuf::from));
        let named =
            named.iter().flat_map(|file| rustls_native_certs::load_certs_from_paths(Some(file), None).certs);
        let all = rustls_native_certs::load_native_certs().certs.into_iter().chain(named);
        // An earlier certificate of the broker's has other constraints, and a program might try only that one.
        let is_ours =
            |der: &Vec<u8>| der.windows(AUTHORITY_NAME.len()).any(|part| part == AUTHORITY_NAME.as_bytes());
        let mut text = authority.to_owned();
        for der in BTreeSet::from_iter(all.map(|der| der.to_vec()).filter(|der| !is_ours(der))) {
            let lines = Vec::from_iter(der.chunks(48).map(|line| STANDARD.encode(line))).join("\n");
            text += &format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n");
        }
        self.write("trusted.pem", &text)
    }

    pub(super) fn aws_profiles(&self, bindings: &[Binding]) -> Result<PathBuf, Error> {
        let section = |binding: &Binding| {
            let (Api::Aws { profile }, key) = (&binding.api, binding.placeholder()) else { return None };
            Some(format!("[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = {key}\n"))
        };
        self.write("aws-credentials", &String::from_iter(bindings.iter().filter_map(section)))
    }

    /// The value of KUBECONFIG, if a cluster is brokered. The user's own files follow ours, for the other contexts.
    pub(super) fn kubeconfig(&self, access: &Access, trusted: &Path) -> Result<Option<String>, Error> {
        let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
        for binding in &access.bindings {
            let Api::Kubernetes { context, namespace } = &binding.api else { continue };
            let (name, server) = (binding.placeholder(), binding.url.as_str().trim_end_matches('/'));
            // Go ignores HTTPS_PROXY for a cluster on loopback.
            let cluster =
                json!({ "server": server, "certificate-authority": trusted, "proxy-url": access.proxy });
            clusters.push(json!({ "name": name, "cluster": cluster }));
            users.push(json!({ "name": name, "user": { "token": name } }));
            contexts.push(json!({ "name": context, "context": { "cluster": name, "user": name, "namespace": namespace } }));
        }
        let Some(first) = contexts.first().map(|context| context["name"].clone()) else { return Ok(None) };
        let mut own = countersign_agents::inventory::credential_files::kubeconfigs();
        own.retain(|path| path.is_file() && !path.starts_with(&self.0));
        let current = if own.is_empty() { first } else { Value::Null };
        let text = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": current,
            "clusters": clusters, "users": users, "contexts": contexts,
        })
        .to_string();
        // `kubectl config` edits this file, so it is written only when it would begin differently.
        let name = format!(
            "{KUBECONFIG_PREFIX}{}-{}",
            access.pid,
            hex::encode(&countersign_proof::sha256(text.as_bytes())[..6])
        );
        if !self.0.join(&name).exists() {
            self.delete_kubeconfigs_of_exited();
            self.write(&name, &text)?;
        }
        let paths = env::join_paths([self.0.join(name)].into_iter().chain(own)).map_err(Error::refused)?;
        Ok(Some(paths.to_string_lossy().into()))
    }

    fn delete_kubeconfigs_of_exited(&self) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let pid = name
                .to_str()
                .and_then(|name| name.strip_prefix(KUBECONFIG_PREFIX)?.split('-').next()?.parse().ok());
            if pid.is_some_and(|pid| countersign_identity::owner(pid).is_none()) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.0.join(name);
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            files::replace_keeping_mode(&path, text.as_bytes())
                .map_err(|error| Error::file("write", &path, &error))?;
        }
        Ok(path)
    }
}

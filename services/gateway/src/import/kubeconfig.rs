//! The tokens and client certificates of a kubeconfig's contexts.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use countersign_agents::inventory::credential_files::kubeconfigs;
use countersign_ipc::{
    broker::{Api, BrokerTerms},
    vault::Scheme,
};
use countersign_platform::Error;
use serde::Deserialize;

use super::{Found, is_wanted, read, read_yaml};

#[derive(Default, Deserialize)]
struct File {
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default, alias = "context", alias = "cluster", alias = "user")]
    details: Details,
}

/// The fields of all three kinds of entry.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Details {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
    server: Option<String>,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: Option<bool>,
    tls_server_name: Option<String>,
    proxy_url: Option<String>,
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<PathBuf>,
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
}

/// `only` names contexts.
pub fn kubeconfig(only: &[String]) -> Result<Found, Error> {
    let read = |path: PathBuf| read_yaml::<File>(&path).map(|file| (path, file));
    let files = kubeconfigs().into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut found = Found::default();
    let mut seen = Vec::new();
    for Named { name, details: context } in files.iter().flat_map(|(_, file)| file.contexts.iter().flatten())
    {
        if !is_wanted(only, name) || seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let cluster = find(&files, |file| &file.clusters, &context.cluster);
        let added = match cluster.zip(find(&files, |file| &file.users, &context.user)) {
            Some((cluster, user)) => add(&mut found, name, context, cluster, user),
            None => Err(Error::usage("its cluster or its user is missing")),
        };
        if let Err(why) = added {
            found.leave_out(name, &why.to_string());
        }
    }
    Ok(found)
}

/// An entry, with its file. Where files disagree, the first one wins.
type Entry<'a> = (&'a Path, &'a Details);

fn find<'a>(
    files: &'a [(PathBuf, File)],
    list: fn(&File) -> &Option<Vec<Named>>,
    name: &Option<String>,
) -> Option<Entry<'a>> {
    files.iter().find_map(|(path, file)| {
        let named = list(file).iter().flatten().find(|named| Some(&named.name) == name.as_ref())?;
        Some((path.as_path(), &named.details))
    })
}

fn add(
    found: &mut Found,
    name: &str,
    context: &Details,
    (cluster_file, cluster): Entry,
    (user_file, user): Entry,
) -> Result<(), Error> {
    if cluster.insecure_skip_tls_verify == Some(true)
        || cluster.tls_server_name.is_some()
        || cluster.proxy_url.is_some()
    {
        return Err(Error::usage(
            "the broker cannot follow insecure-skip-tls-verify, tls-server-name or proxy-url",
        ));
    }
    let ca = content(cluster_file, &cluster.certificate_authority_data, &cluster.certificate_authority)?;
    let certificate = content(user_file, &user.client_certificate_data, &user.client_certificate)?;
    let key = content(user_file, &user.client_key_data, &user.client_key)?;
    let (scheme, secret, own_file) =
        match (user.token.clone().or(content(user_file, &None, &user.token_file)?), certificate.zip(key)) {
            (Some(token), _) => (Scheme::Bearer, token.trim().into(), &user.token_file),
            (_, Some((certificate, key))) => {
                (Scheme::ClientCertificate, format!("{certificate}\n{key}"), &user.client_key)
            }
            _ => {
                return Err(Error::usage(
                    "it has no token or client certificate, and may get one from a program",
                ));
            }
        };
    let api = Api::Kubernetes { context: name.into(), namespace: context.namespace.clone() };
    let server = cluster.server.as_deref().unwrap_or_default();
    found.add(
        &format!("kube-{name}"),
        scheme,
        server,
        secret,
        BrokerTerms { api, ca, ..BrokerTerms::default() },
    );
    found.copy_in(own_file.as_ref().map_or(user_file.into(), |file| beside(user_file, file)).display());
    Ok(())
}

/// A kubeconfig has each either in base64 or in a file.
fn content(
    kubeconfig: &Path,
    data: &Option<String>,
    file: &Option<PathBuf>,
) -> Result<Option<String>, Error> {
    if let Some(data) = data {
        let bytes = STANDARD.decode(data.replace(char::is_whitespace, "")).ok();
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        return text.map(Some).ok_or_else(|| Error::usage("a certificate or a key is not PEM in base64"));
    }
    file.as_ref().map(|file| read(&beside(kubeconfig, file)).map(|text| text.to_string())).transpose()
}

fn beside(kubeconfig: &Path, file: &Path) -> PathBuf {
    kubeconfig.parent().unwrap_or(kubeconfig).join(file)
}

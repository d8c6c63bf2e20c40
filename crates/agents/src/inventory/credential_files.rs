//! The well-known files in which tools keep a credential in plain text, where an agent can read it.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use countersign_platform::files;

const MAX_READ_BYTES: u64 = 4 << 20;
/// OpenSSH's format with the cipher `none`, in base64, and the headers of unencrypted PEM.
const PLAIN_KEY: &[&str] = &["b3BlbnNzaC1rZXktdjEAAAAABG5vbmU", "BEGIN PRIVATE KEY", "PRIVATE KEY-----\nM"];

/// Each file below the home folder, with the texts of which one shows that it holds a credential.
const FILES: &[(&str, &[&str])] = &[
    (".aws/credentials", &["aws_secret_access_key"]),
    (".cargo/credentials.toml", &["token"]),
    (".config/gcloud/application_default_credentials.json", &["refresh_token", "private_key"]),
    (".config/gh/hosts.yml", &["oauth_token"]),
    (".config/git/credentials", &["@"]),
    (".config/glab-cli/config.yml", &["glpat-"]),
    (".docker/config.json", &["\"auth\""]),
    (".git-credentials", &["@"]),
    (".kube/config", &["token:", "\"token\"", "client-key", "password"]),
    (".netrc", &["password"]),
    (".npmrc", &["_authToken", "_password"]),
    (".pypirc", &["password"]),
    (".ssh/id_ecdsa", PLAIN_KEY),
    (".ssh/id_ed25519", PLAIN_KEY),
    (".ssh/id_rsa", PLAIN_KEY),
];

/// Those that hold one now, by their paths below `home`.
pub fn in_home(home: &Path) -> Vec<&'static str> {
    let holds = |(path, signs): &&(&str, &[&str])| {
        let mut bytes = Vec::new();
        let file = files::open_regular(&home.join(path), File::options().read(true));
        file.and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes)).ok();
        let text = String::from_utf8_lossy(&bytes);
        signs.iter().any(|sign| text.contains(sign))
    };
    FILES.iter().filter(holds).map(|(path, _)| *path).collect()
}

/// The files that `kubectl` would read in this process's environment, of which the first counts most.
pub fn kubeconfigs() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => env::split_paths(&paths).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

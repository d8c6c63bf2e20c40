//! An agent's version, from where it is installed. Running it to ask would let an account run code as the gateway.

use std::{fs, path::Path};

use crate::hook::{json::Json, read_text};

const MAX_FOLDERS: usize = 6;
const MAX_MANIFEST_BYTES: u64 = 256 << 10;
const MAX_BYTES: usize = 32;

/// npm keeps it in a package's manifest. Other installers name the file, or a folder above it, after the version.
pub(super) fn of(program: &Path) -> Option<String> {
    fs::canonicalize(program).ok()?.ancestors().take(MAX_FOLDERS).find_map(|place| {
        let manifest = read_text(&place.join("package.json"), MAX_MANIFEST_BYTES);
        let in_manifest = manifest
            .filter(|_| program_is_packaged(place))
            .and_then(|text| Json::new(&text).get("version").name());
        number(&in_manifest.or_else(|| Some(place.file_name()?.to_str()?.into()))?)
    })
}

fn program_is_packaged(folder: &Path) -> bool {
    folder.components().any(|part| part.as_os_str() == "node_modules")
}

/// Only digits and dots are kept, so the record takes no other text from a file.
fn number(text: &str) -> Option<String> {
    let number = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
    (number.split('.').filter(|part| !part.is_empty()).count() >= 2 && number.len() <= MAX_BYTES)
        .then(|| number.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_installer_keeps_the_version_in_its_own_place() {
        let folder = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            path
        };
        write("package.json", r#"{"version": "9.9.9"}"#);
        write("lib/node_modules/agent/package.json", r#"{"version": "0.177.3-linux-x64"}"#);
        for (program, version) in [
            ("lib/node_modules/agent/vendor/bin/agent", Some("0.177.3")),
            ("agent/versions/2.1.358", Some("2.1.358")),
            ("Caskroom/agent/1.0.102/agent", Some("1.0.102")),
            ("bin/agent", None),
        ] {
            assert_eq!(of(&write(program, "")).as_deref(), version, "{program}");
        }
    }
}

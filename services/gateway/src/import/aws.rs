//! The access keys of AWS's profiles.

use std::collections::BTreeMap;

use countersign_classify::ini_settings;
use countersign_ipc::{
    broker::{Api, BrokerTerms},
    vault::Scheme,
};
use countersign_platform::Error;

use super::{Found, is_wanted, place, read, variable};

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

/// `only` names profiles.
pub fn aws(only: &[String]) -> Result<Found, Error> {
    let mut found = Found::default();
    // Each profile's settings, with where each was found. A later source counts more, as it does for `aws`.
    let mut profiles = BTreeMap::<String, BTreeMap<String, Vec<(String, String)>>>::new();
    let mut note = |profile: &str, key: &str, value, source| {
        profiles.entry(profile.into()).or_default().entry(key.into()).or_default().push((value, source));
    };
    for file in
        [place("AWS_CONFIG_FILE", ".aws/config"), place("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
    {
        let text = read(&file)?;
        // The parser folds a section's letter case, which `aws` does not.
        let headers = Vec::from_iter(
            text.lines().filter_map(|line| Some(line.trim().strip_prefix('[')?.split_once(']')?.0)),
        );
        for (path, value) in ini_settings(&text).into_iter().filter(|(_, value)| !value.is_empty()) {
            let Some((section, key)) = path.rsplit_once('.') else { continue };
            let as_written = headers.iter().find(|header| header.eq_ignore_ascii_case(section));
            note(
                section.strip_prefix("profile.").or(as_written.copied()).unwrap_or(section),
                key,
                value,
                file.display().to_string(),
            );
        }
    }
    let in_variables = KEYS.map(|key| variable(&key.to_uppercase()));
    for (key, value) in KEYS.into_iter().zip(in_variables.clone()).filter(|_| in_variables[1].is_some()) {
        note("default", key, value.unwrap_or_default(), "the variable AWS_SECRET_ACCESS_KEY".into());
    }
    for (profile, settings) in profiles.into_iter().filter(|(profile, _)| is_wanted(only, profile)) {
        let setting =
            |key: &str| Some(settings.get(key)?.last()?.0.clone()).filter(|value| !value.is_empty());
        if setting(KEYS[0]).and(setting(KEYS[1])).is_none() {
            found.leave_out(&profile, "it has no access key of its own");
            continue;
        }
        let url = variable("AWS_ENDPOINT_URL")
            .or(setting("endpoint_url"))
            .unwrap_or("https://amazonaws.com".into());
        let ca =
            setting("ca_bundle").map(|file| read(file.as_ref())).transpose()?.map(|text| text.to_string());
        let terms = BrokerTerms { api: Api::Aws { profile: profile.clone() }, ca, ..BrokerTerms::default() };
        found.add(
            &format!("aws-{profile}"),
            Scheme::Aws,
            &url,
            Vec::from_iter(KEYS.into_iter().filter_map(setting)).join(":"),
            terms,
        );
        settings[KEYS[1]].iter().for_each(|(_, source)| found.copy_in(source));
    }
    Ok(found)
}

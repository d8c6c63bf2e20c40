//! What a verifier knows beforehand, and gets apart from any bundle.

use std::{fmt, time::Duration};

use countersign_record::{Id, Period, Time, pasted};
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::{CheckpointError, Log, VerifiedCheckpoint},
    note::{NamedKey, Note, Role},
};

pub const MAX_BYTES: usize = 64 * 1024;

/// A trust file. As text it is TOML.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trust {
    pub tenant: Id,
    /// The tenant's, for the reader. No bundle vouches for it.
    pub name: Option<String>,
    pub log: Log,
    /// The generation for which the file spells out the log's key. Later ones are trusted too.
    pub generation: u32,
    pub witnesses: Vec<NamedKey>,
    /// How many of the witnesses must have cosigned.
    pub quorum: usize,
    /// The least time from asking to delete sooner until that may take effect.
    pub waiting_period: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("the trust file cannot be used: {0}")]
pub struct TrustError(String);

/// A witness's word that it had seen the checkpoint by this time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cosignature {
    pub witness: String,
    pub time: Time,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    tenant: Id,
    name: Option<String>,
    log: String,
    #[serde(default)]
    witnesses: Vec<String>,
    quorum: Option<usize>,
    #[serde(default, deserialize_with = "Period::or_zero")]
    waiting_period: Duration,
}

impl Trust {
    /// The least quorum that two histories cannot both find among so many witnesses.
    pub fn majority(witnesses: usize) -> usize {
        (witnesses / 2 + 1).min(witnesses)
    }
    pub fn parse(text: &str) -> Result<Trust, TrustError> {
        let refuse = |why: &str| TrustError(why.into());
        if text.len() > MAX_BYTES {
            return Err(refuse("it is larger than 64 KiB"));
        }
        let file: File = toml::from_str(text).map_err(|error| {
            TrustError(pasted::complaint(text, error.span().map_or(0, |span| span.start), error.message()))
        })?;
        if file.version != 1 {
            return Err(refuse("its `version` is not 1; use a newer countersign"));
        }
        let log = file.log.parse().ok().and_then(|key| Log::of_named_key(&key));
        let (log, generation) =
            log.ok_or_else(|| refuse("`log` is not a log's key; run `countersign trust export` again"))?;
        let mut witnesses: Vec<NamedKey> = Vec::new();
        for (position, key) in (1..).zip(&file.witnesses) {
            let key = key.parse::<NamedKey>().ok().filter(|key| key.role() == Role::Witness);
            let key = key
                .ok_or_else(|| TrustError(format!("witness {position} is not an Ed25519 cosigner's key")))?;
            // One key under two names would count twice towards the quorum.
            if witnesses.iter().any(|known| known.key() == key.key()) {
                return Err(TrustError(format!("witness {position} repeats an earlier key")));
            }
            witnesses.push(key);
        }
        let quorum = file.quorum.unwrap_or(Trust::majority(witnesses.len()));
        if quorum > witnesses.len() {
            return Err(refuse("`quorum` is more than the number of `witnesses`"));
        }
        Ok(Trust {
            tenant: file.tenant,
            name: file.name,
            log,
            generation,
            witnesses,
            quorum,
            waiting_period: file.waiting_period,
        })
    }

    /// Those of this file's witnesses that have cosigned.
    pub fn cosignatures(&self, checkpoint: &VerifiedCheckpoint) -> Result<Vec<Cosignature>, CheckpointError> {
        let note = Note::parse(checkpoint.note())?;
        let mut found = Vec::new();
        for witness in &self.witnesses {
            let time = note.cosigned_by(witness).map_err(|_| CheckpointError::Forged)?;
            found.extend(time.map(|time| Cosignature { witness: witness.name().into(), time }));
        }
        Ok(found)
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |key: &NamedKey| toml::Value::from(key.to_string());
        writeln!(
            f,
            "# Countersign trust file. It holds no secret. Keep it apart from the bundles that it checks."
        )?;
        writeln!(f, "version = 1\ntenant = \"{}\"", self.tenant)?;
        self.name.iter().try_for_each(|name| writeln!(f, "name = {}", toml::Value::from(name.as_str())))?;
        writeln!(f, "log = {}", quoted(&self.log.named_key(self.generation)))?;
        writeln!(f, "\n# `verify` fails unless `quorum` of these witnesses have cosigned.\nwitnesses = [")?;
        self.witnesses.iter().try_for_each(|key| writeln!(f, "  {},", quoted(key)))?;
        writeln!(f, "]\nquorum = {}", self.quorum)?;
        writeln!(
            f,
            "\n# It fails if a shorter policy, a hold's release or an erasure waited less than this."
        )?;
        writeln!(f, "waiting_period = \"{}\"", Period(self.waiting_period))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SigningKey, testing::TENANT};

    fn trust(witness_seeds: &[u8], quorum: usize) -> Trust {
        let key = |seed: u8| SigningKey::from_bytes(&[seed; 32]).verifying_key();
        let witness =
            |(at, seed): (usize, &u8)| NamedKey::new(&format!("w{at}"), Role::Witness, key(*seed)).unwrap();
        let witnesses = witness_seeds.iter().enumerate().map(witness).collect();
        Trust {
            tenant: TENANT,
            name: Some("acme".into()),
            log: Log::new("countersign/a", key(1)).unwrap(),
            generation: 1,
            witnesses,
            quorum,
            waiting_period: Duration::from_secs(3600 * quorum as u64),
        }
    }

    #[test]
    fn a_trust_file_reads_back_as_windows_saves_it_too() {
        let trust = trust(&[2, 3], 2);
        assert_eq!(Trust::parse(&trust.to_string()).unwrap(), trust);
        assert_eq!(
            Trust::parse(&format!("\u{feff}{}", trust.to_string().replace('\n', "\r\n"))).unwrap(),
            trust
        );
    }

    #[test]
    fn witnesses_without_a_quorum_mean_most_of_them() {
        for (seeds, most) in [(&[][..], 0), (&[2], 1), (&[2, 3], 2), (&[2, 3, 4], 2)] {
            let text = trust(seeds, 0).to_string();
            assert_eq!(Trust::parse(&text).unwrap().quorum, 0);
            assert_eq!(Trust::parse(&text.replace("quorum = 0", "")).unwrap().quorum, most);
        }
    }

    #[test]
    fn a_quorum_that_would_mean_less_than_it_says_is_refused() {
        let refusal = |text: String| Trust::parse(&text).unwrap_err().to_string();
        assert!(refusal(trust(&[2, 2], 2).to_string()).contains("witness 2 repeats"));
        assert!(refusal(trust(&[2], 2).to_string()).contains("`quorum` is more"));
        assert!(
            refusal(trust(&[2], 1).to_string().replace("\nquorum", "\nqourum"))
                .contains("line 11: unknown field")
        );
    }
}

//! Keeps a host's restrictions where a hook finds them while the gateway is down.
//!
//! There is the signed list, a copy of it, and a mark. The mark gives the newest version that was saved, which shows an
//! older file for what it is, and says whether that version can stop a call.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
};

use countersign_platform::files;
use countersign_record::Id;
use countersign_wire::{MAX_MESSAGE_BYTES, rpc};
use serde::{Deserialize, Serialize};

use super::{Recipient, Restrictions, Version};
use crate::{home::Home, spool::Spool};

const LIST: &str = "blocks.signed";
const COPY: &str = "blocks.signed.copy";
const MARK: &str = "blocks.mark";
const RECIPIENT: &str = "host.json";
const SIGNATURE_BYTES: usize = 64;

#[derive(Clone)]
pub struct Files {
    folder: PathBuf,
    /// It belongs to a system gateway, and every account may read it.
    is_shared: bool,
}

/// What a hook can go by.
pub enum Stored {
    Found(Box<Restrictions>),
    /// No good list is left, and the last one could stop calls.
    Lost,
    Nothing,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    version: Version,
    enforces: bool,
}

#[derive(Serialize, Deserialize)]
struct SharedRecipient {
    tenant: Id,
    host: Id,
    #[serde(with = "hex")]
    log_key: [u8; 32],
}

impl Stored {
    pub fn found(self) -> Option<Box<Restrictions>> {
        match self {
            Stored::Found(found) => Some(found),
            _ => None,
        }
    }
}

impl Files {
    pub fn in_state_folder(home: &Home) -> Files {
        Files { folder: home.path().into(), is_shared: false }
    }

    /// The spool's folder outlasts a reboot, and no user can replace what the gateway has put there.
    pub fn shared(spool: &Spool) -> Files {
        Files { folder: spool.folder().join("rules"), is_shared: true }
    }

    /// Reads the files of whichever gateway serves this user.
    pub fn find(home: &Home) -> Stored {
        if home.enrollment_file().exists() {
            return Files::in_state_folder(home).read(home.enrollment().ok().as_ref().map(Recipient::of));
        }
        let shared = Spool::locate(home).map(|spool| Files::shared(&spool)).filter(Files::is_the_gateways);
        shared.map_or(Stored::Nothing, |shared| shared.read(shared.shared_recipient()))
    }

    /// The list itself, unless it is damaged or older than the mark says.
    pub fn read_list(&self, recipient: &Recipient) -> Option<Restrictions> {
        self.open(LIST, recipient)
            .filter(|list| self.mark().is_none_or(|mark| list.version() >= mark.version))
    }

    /// Writes only what differs, so it is cheap to repeat.
    pub fn save(&self, restrictions: &Restrictions, recipient: &Recipient) -> io::Result<()> {
        if self.is_shared {
            if self.folder.symlink_metadata().is_ok() && !self.is_the_gateways() {
                fs::rename(&self.folder, self.folder.with_extension(Id::random().to_string()))?;
            }
            files::create_readable_folder(&self.folder)?;
            let Recipient { tenant, host, log_key } = *recipient;
            self.write(
                RECIPIENT,
                &serde_json::to_vec(&SharedRecipient { tenant, host, log_key: log_key.to_bytes() })?,
            )?;
        }
        let content = [&restrictions.signed.signature[..], &restrictions.signed.body].concat();
        self.write(LIST, &content)?;
        self.write(COPY, &content)?;
        self.write(
            MARK,
            &serde_json::to_vec(&Mark {
                version: restrictions.version(),
                enforces: restrictions.enforces(),
            })?,
        )
    }

    fn read(&self, recipient: Option<Recipient>) -> Stored {
        // The mark is written last, so it is read first.
        let mark = self.mark();
        let open = |name| recipient.and_then(|recipient| self.open(name, &recipient));
        let list = open(LIST).filter(|list| mark.as_ref().is_some_and(|mark| list.version() >= mark.version));
        let newest =
            list.or_else(|| [LIST, COPY].into_iter().filter_map(open).max_by_key(Restrictions::version));
        match (newest, mark) {
            (Some(found), mark) if mark.as_ref().is_none_or(|mark| found.version() >= mark.version) => {
                Stored::Found(found.into())
            }
            (_, Some(Mark { enforces: true, .. })) => Stored::Lost,
            _ => Stored::Nothing,
        }
    }

    fn open(&self, name: &str, recipient: &Recipient) -> Option<Restrictions> {
        let bytes = self.bytes(name)?;
        let (signature, body) = bytes.split_at_checked(SIGNATURE_BYTES)?;
        Restrictions::open(rpc::Signed { signature: signature.into(), body: body.into() }, recipient)
    }

    fn mark(&self) -> Option<Mark> {
        serde_json::from_slice(&self.bytes(MARK)?).ok()
    }

    fn shared_recipient(&self) -> Option<Recipient> {
        let SharedRecipient { tenant, host, log_key } =
            serde_json::from_slice(&self.bytes(RECIPIENT)?).ok()?;
        Some(Recipient { tenant, host, log_key: log_key[..].try_into().ok()? })
    }

    /// Any user could have made a folder of that name before the gateway first ran.
    fn is_the_gateways(&self) -> bool {
        let owner = |folder: fs::Metadata| folder.is_dir().then(|| files::owner(&folder));
        let own = self.folder.symlink_metadata().ok().and_then(owner);
        own.is_some() && own == self.folder.parent().and_then(|spool| owner(spool.metadata().ok()?))
    }

    /// A pipe in a file's place must not hold up a hook, since its client would then let the call run.
    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        let (file, mut bytes) =
            (files::open_regular(&self.folder.join(name), File::options().read(true)).ok()?, Vec::new());
        file.take(2 * MAX_MESSAGE_BYTES as u64).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        match (self.bytes(name), self.is_shared) {
            (Some(old), _) if old == content => Ok(()),
            (_, true) => files::write_readable(&self.folder.join(name), content),
            (_, false) => files::write_private(&self.folder.join(name), content),
        }
    }
}

//! The workstation's state folder, and what enrolment left in it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use countersign_platform::{Error, files};
use countersign_proof::{Digest, DigestKey, SigningKey, checkpoint::Log, seal::SealingKey};
use countersign_record::Id;
use serde::{Deserialize, Serialize};

/// Where the users of a system gateway find its socket.
pub const SYSTEM_SOCKET_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/Countersign/run"
} else {
    "/run/countersign"
};
/// The user's own keys to Countersign, which no program that it starts for an agent gets.
pub const PRIVATE_VARIABLES: [&str; 2] = ["COUNTERSIGN_PASSPHRASE_FILE", "COUNTERSIGN_TOKEN"];
const SYSTEM_MARK: &str = "system";

/// A state folder or, to the users of a system gateway, the folder of its socket.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("cannot tell where the state folder is; set COUNTERSIGN_HOME")]
    Unknown,
    #[error("{} holds no enrolment; get a token from your administrator and run `countersign enroll TOKEN`", .0.display())]
    NotEnrolled(PathBuf),
    #[error(
        "this machine's gateway keeps its state under an account of its own; ask its administrator to do this"
    )]
    System,
    #[error("{} is damaged or from a later release; restore it, or move the folder aside and enrol again", .0.display())]
    Damaged(PathBuf),
    #[error("cannot read {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// Who this workstation is, and the keys that it works with.
#[derive(Clone)]
pub struct Enrollment {
    pub tenant: Id,
    pub tenant_name: String,
    pub host: Id,
    pub host_name: String,
    /// `HOST:PORT` of ingestion.
    pub server: String,
    /// It lasts for one CI job.
    pub is_ephemeral: bool,
    pub digest_key: DigestKey,
    pub pin: Digest,
    /// The number of the pinned authority, or 0 until the server has said it.
    pub authority: u32,
    pub log: Log,
    pub sealing_key: SealingKey,
    pub signing_key: SigningKey,
    pub tls_key: SigningKey,
}

impl Home {
    pub fn locate() -> Result<Home, HomeError> {
        // Before the user's own folder, where an agent could put a socket to catch the passphrase.
        let system = || Some(Home::at(SYSTEM_SOCKET_FOLDER)).filter(Home::is_system);
        Home::named_by("COUNTERSIGN_HOME").or_else(system).or_else(Home::usual).ok_or(HomeError::Unknown)
    }

    /// The user's own folder, even where the gateway keeps its state under another account.
    pub fn personal() -> Result<Home, HomeError> {
        Home::locate().ok().filter(|home| !home.is_system()).or_else(Home::usual).ok_or(HomeError::Unknown)
    }

    fn named_by(variable: &str) -> Option<Home> {
        env::var_os(variable).filter(|value| !value.is_empty()).map(Home::at)
    }

    /// The state folder when COUNTERSIGN_HOME names none.
    pub fn usual() -> Option<Home> {
        let under_home = |folder| Some(Home(env::home_dir()?.join(folder)));
        let parent = match cfg!(target_os = "macos") {
            true => under_home("Library/Application Support"),
            false => Home::named_by("XDG_STATE_HOME").or_else(|| under_home(".local/state")),
        };
        Some(Home(parent?.0.join("countersign")))
    }

    /// What `login` saved, if anything.
    pub fn sign_in_file(&self) -> PathBuf {
        self.0.join("sign-in.json")
    }

    pub fn save_sign_in(&self, bytes: &[u8]) -> io::Result<()> {
        self.create().and_then(|()| files::write_private(&self.sign_in_file(), bytes))
    }

    pub fn at(path: impl Into<PathBuf>) -> Home {
        Home(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether this is only the socket's folder of a gateway that has its own account.
    pub fn is_system(&self) -> bool {
        self.0.join(SYSTEM_MARK).exists()
    }

    pub fn enrollment(&self) -> Result<Enrollment, HomeError> {
        let path = self.enrollment_file();
        match fs::read(&path) {
            Ok(bytes) => {
                serde_json::from_slice(&bytes).ok().and_then(Stored::load).ok_or(HomeError::Damaged(path))
            }
            Err(_) if self.is_system() => Err(HomeError::System),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(HomeError::NotEnrolled(self.0.clone()))
            }
            Err(source) => Err(HomeError::Io { path, source }),
        }
    }

    pub fn create(&self) -> io::Result<()> {
        files::create_private_folder(&self.0)
    }

    /// Makes this the socket's folder of the gateway whose state is in `state`.
    pub fn mark_as_system(&self, state: &Home) -> Result<(), Error> {
        for (folder, forbidden_bits, advice) in [(&state.0, 0o077, "700"), (&self.0, 0o022, "755")] {
            let is_closed = files::is_own_and_closed(folder, forbidden_bits);
            if !is_closed.map_err(|error| Error::file("use", folder, &error))? {
                return Err(Error::refused(format!(
                    "{} is open to other accounts; give it to the gateway's, with mode {advice}",
                    folder.display()
                )));
            }
        }
        if self.enrollment_file().exists() {
            return Err(Error::usage("the socket needs a folder of its own, apart from the state folder"));
        }
        let mark = self.0.join(SYSTEM_MARK);
        fs::write(&mark, "").map_err(|error| Error::file("write", &mark, &error))
    }

    pub fn save_enrollment(&self, enrollment: &Enrollment) -> io::Result<()> {
        files::write_private(&self.enrollment_file(), &serde_json::to_vec_pretty(&Stored::of(enrollment))?)
    }

    pub fn enrollment_file(&self) -> PathBuf {
        self.0.join("enrollment.json")
    }

    pub fn socket_file(&self) -> PathBuf {
        self.0.join("gateway.sock")
    }

    /// Where `run` keeps the files that its variables name. None holds a credential.
    pub fn broker_folder(&self) -> PathBuf {
        self.0.join("broker")
    }

    pub fn certificate_file(&self) -> PathBuf {
        self.0.join("client.der")
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    tenant: Id,
    tenant_name: String,
    host: Id,
    host_name: String,
    server: String,
    ephemeral: bool,
    log: String,
    sealing_key_id: u32,
    sealing_key: Hex,
    pin: Hex,
    authority: u32,
    digest_key: Hex,
    signing_key: Hex,
    tls_key: Hex,
}

#[derive(Serialize, Deserialize)]
struct Hex(#[serde(with = "hex")] [u8; 32]);

impl Stored {
    const VERSION: u32 = 1;

    fn of(enrollment: &Enrollment) -> Stored {
        Stored {
            version: Stored::VERSION,
            tenant: enrollment.tenant,
            tenant_name: enrollment.tenant_name.clone(),
            host: enrollment.host,
            host_name: enrollment.host_name.clone(),
            server: enrollment.server.clone(),
            ephemeral: enrollment.is_ephemeral,
            log: enrollment.log.named_key(1).to_string(),
            sealing_key_id: enrollment.sealing_key.id,
            sealing_key: Hex(enrollment.sealing_key.public),
            pin: Hex(enrollment.pin),
            authority: enrollment.authority,
            digest_key: Hex(*enrollment.digest_key.as_bytes()),
            signing_key: Hex(enrollment.signing_key.to_bytes()),
            tls_key: Hex(enrollment.tls_key.to_bytes()),
        }
    }

    fn load(self) -> Option<Enrollment> {
        let (log, _) = Log::of_named_key(&self.log.parse().ok()?)?;
        (self.version == Stored::VERSION).then(|| Enrollment {
            tenant: self.tenant,
            tenant_name: self.tenant_name,
            host: self.host,
            host_name: self.host_name,
            server: self.server,
            is_ephemeral: self.ephemeral,
            digest_key: DigestKey::from_bytes(self.digest_key.0),
            pin: self.pin.0,
            authority: self.authority,
            log,
            sealing_key: SealingKey { id: self.sealing_key_id, public: self.sealing_key.0 },
            signing_key: SigningKey::from_bytes(&self.signing_key.0),
            tls_key: SigningKey::from_bytes(&self.tls_key.0),
        })
    }
}

impl From<HomeError> for Error {
    fn from(error: HomeError) -> Error {
        Error::refused(error)
    }
}

//! One of the demo's workstations, used through the commands that a person would type.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use countersign_gateway::{Vault, link};
use countersign_ipc::home::Home;
use countersign_record::Id;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value as Json;
use tokio::process::Command;

use super::process::{Daemons, countersign, eventually, report, succeed};

const CONTRACT: &str = include_str!("../../../../examples/contracts/start_deployment.toml");
const JOURNAL: &str = "journal.db";

pub struct Workstation {
    pub name: &'static str,
    /// Stands for the machine's disk.
    pub folder: PathBuf,
    pub home: PathBuf,
}

impl Workstation {
    /// Joins the server, and starts the gateway.
    pub async fn enrol(demo: &Path, name: &'static str, token: &str, daemons: &mut Daemons) -> Result<Self> {
        let this = Workstation::new(demo, name)?;
        succeed(&mut this.command(&["enroll", token, "--name", name])?).await?;
        this.start(daemons).await?;
        Ok(this)
    }

    /// Joins the server for a local account that this machine does not have.
    pub async fn enrol_as(demo: &Path, name: &'static str, account: &str, token: &str) -> Result<Self> {
        let this = Workstation::new(demo, name)?;
        let home = Home::at(&this.home);
        Vault::create(&home, &fs::read_to_string(this.folder.join("passphrase"))?.into())?;
        link::enroll(
            &home,
            token,
            link::Newcomer { host_name: name, local_account: account, ..Default::default() },
        )
        .await?;
        Ok(this)
    }

    pub async fn start(&self, daemons: &mut Daemons) -> Result<()> {
        let ready = async || Ok(self.command(&["status"])?.output().await?.status.success());
        let mut gateway = self.command(&["gateway"])?;
        let log = self.folder.join("gateway.log");
        daemons.start(&format!("the gateway on {}", self.name), &mut gateway, log, ready).await
    }

    /// Installs the contract `start_deployment`, and its credential.
    pub async fn equip(&self, url: &str, secret: &str) -> Result<()> {
        let (key, contract) = (self.folder.join("key"), self.folder.join("start_deployment.toml"));
        fs::write(&key, secret)?;
        let mut add = self.command(&["credential", "add", "deploy-production", "--bearer", "--url", url])?;
        succeed(add.stdin(File::open(&key)?)).await?;
        fs::remove_file(key)?;

        fs::write(&contract, CONTRACT)?;
        succeed(self.command(&["contract", "add"])?.arg(contract)).await
    }

    pub async fn approve_next(&self) -> Result<()> {
        let id = eventually("a request for approval", async || {
            Ok(self.report("approvals").await?[0]["id"].as_str().map(str::to_owned))
        });
        succeed(&mut self.command(&["approve", &id.await?])?).await
    }

    pub async fn wait_until_shipped(&self) -> Result<()> {
        let shipped = async || Ok((self.report("status").await?["unshipped"] == 0).then_some(()));
        eventually("the server to acknowledge every record", shipped).await
    }

    pub async fn verify(&self) -> Result<Json> {
        self.report("verify").await
    }

    /// A copy of the state folder, with one bit changed in the record `sequence`.
    pub fn tampered_copy(&self, sequence: i64) -> Result<Workstation> {
        let home = self.folder.join("tampered");
        countersign_platform::files::create_new_private_folder(&home)?;
        for entry in fs::read_dir(&self.home)? {
            let entry = entry?;
            if entry.file_type()?.is_file() && !entry.file_name().to_string_lossy().starts_with(JOURNAL) {
                fs::copy(entry.path(), home.join(entry.file_name()))?;
            }
        }
        // The gateway has the journal open, so only SQLite can copy it whole.
        Connection::open_with_flags(self.home.join(JOURNAL), OpenFlags::SQLITE_OPEN_READ_ONLY)?
            .execute("vacuum into ?", [home.join(JOURNAL).to_string_lossy()])?;

        let journal = Connection::open(home.join(JOURNAL))?;
        let mut record: Vec<u8> =
            journal
                .query_row("select record from records where sequence = ?", [sequence], |row| row.get(0))?;
        *record.last_mut().context("a record is empty")? ^= 1;
        journal.execute("update records set record = ? where sequence = ?", (record, sequence))?;
        Ok(Workstation { name: self.name, folder: self.folder.clone(), home })
    }

    fn new(demo: &Path, name: &'static str) -> Result<Workstation> {
        let folder = demo.join(name);
        fs::create_dir(&folder)?;
        fs::write(folder.join("passphrase"), Id::random().to_string())?;
        Ok(Workstation { name, home: folder.join("home"), folder })
    }

    async fn report(&self, command: &str) -> Result<Json> {
        report(&mut self.command(&[command])?).await
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = countersign(arguments)?;
        command.env("COUNTERSIGN_HOME", &self.home).env("COUNTERSIGN_NOTIFY", "off");
        // An inventory would tell of the real agents of whoever runs the demo.
        command.env("COUNTERSIGN_INVENTORY_EVERY", "never");
        command.env("COUNTERSIGN_PASSPHRASE_FILE", self.folder.join("passphrase"));
        Ok(command)
    }
}

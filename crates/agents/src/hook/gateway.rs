//! A hook's requests to the gateway. None of them waits longer than it is told to.

use std::time::Duration;

use countersign_ipc::{Connection, Request, home::Home};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

pub(super) struct Gateway<'a> {
    pub home: &'a Home,
    runtime: Option<Runtime>,
}

impl Gateway<'_> {
    pub fn new(home: &Home) -> Gateway<'_> {
        Gateway { home, runtime: Builder::new_current_thread().enable_all().build().ok() }
    }

    /// None if it is down, refuses, or is too slow.
    pub fn ask<T: DeserializeOwned>(&self, request: Request, patience: Duration) -> Option<T> {
        let asking = async {
            let mut connection = Connection::open(self.home).await.ok()?;
            connection.write(&request).await.ok()?;
            connection.reply::<Result<T, countersign_platform::Error>>().await?.ok()
        };
        self.runtime.as_ref()?.block_on(async { tokio::time::timeout(patience, asking).await.ok()? })
    }
}

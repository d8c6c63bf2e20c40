//! Finds the files in the spool, and hands each to its owner's task.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use countersign_platform::Error;

use super::Gateway;

/// A hook that gave up on the gateway writes within this.
const SOON: Duration = Duration::from_secs(1);
/// For a hook that could not even connect.
const AT_THE_LATEST: Duration = Duration::from_secs(60);

pub(super) async fn watch(gateway: Arc<Gateway>) {
    let look_again = &gateway.hooks.parts.look_again;
    look_again.notify_one();
    loop {
        drop(hand_over(&gateway).await);
        // An agent may have changed the files that hooks go by while the gateway is down.
        gateway.runner.orders.blocks.save().await.ok();
        tokio::select! {
            () = look_again.notified() => gateway.clock.sleep(SOON).await,
            () = gateway.clock.sleep(AT_THE_LATEST) => {}
        }
    }
}

/// For a CI job, whose spool no later gateway will read.
pub(super) async fn empty(gateway: &Gateway) -> Result<(), Error> {
    futures::future::try_join_all(hand_over(gateway).await).await.map(drop)
}

async fn hand_over(gateway: &Gateway) -> Vec<impl Future<Output = Result<(), Error>> + use<>> {
    let mut by_owner = BTreeMap::<u32, Vec<PathBuf>>::new();
    for (uid, file) in gateway.hooks.parts.spool.waiting_files() {
        by_owner.entry(uid).or_default().push(file);
    }
    let mut taking = Vec::new();
    for (uid, files) in by_owner {
        match gateway.accounts.for_recording(uid).await {
            Ok(account) => taking.push(gateway.hooks.take_files(&account, files)),
            Err(error) => tracing::debug!(uid, "a file stays in the spool: {error}"),
        }
    }
    taking
}

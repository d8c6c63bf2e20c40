//! One stream: ask where to resume, then send a batch at a time.

use std::{convert::Infallible, time::Duration};

use countersign_ipc::status::LinkStatus;
use countersign_proof::pack;
use countersign_record::Id;
use countersign_wire::{
    MAX_COMPARED_LINKS, PROTOCOL,
    rpc::{self, ship_request::Message as Up, ship_response::Message as Down},
};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::{
    LinkError,
    connection::{Client, SERVER_TIMEOUT},
};
use crate::{
    journal::{Cursor, Journal, JournalError, Resumption},
    orders::Orders,
};

/// Lets a quick action's start and finish go as one batch, and keeps shipping out of that action's way.
pub const LINGER: Duration = Duration::from_millis(10);

/// Routine reads wait this long for company. A batch costs the server more than a record does.
pub const ROUTINE_LINGER: Duration = Duration::from_millis(150);

struct Stream<'a> {
    up: mpsc::Sender<rpc::ShipRequest>,
    down: Streaming<rpc::ShipResponse>,
    journal: &'a Journal,
    orders: &'a Orders,
    status: &'a watch::Sender<LinkStatus>,
}

/// Ships until something breaks.
pub(super) async fn ship(
    mut client: Client,
    journal: &Journal,
    orders: &Orders,
    status: &watch::Sender<LinkStatus>,
) -> Result<Infallible, LinkError> {
    let (up, outgoing) = mpsc::channel(1);
    let down = client.ship(ReceiverStream::new(outgoing)).await?.into_inner();
    let mut stream = Stream { up, down, journal, orders, status };
    let hello = journal.with(|writer| rpc::Hello {
        protocol: PROTOCOL,
        chains: writer.chains().into_iter().map(Id::to_vec).collect(),
        checkpoint: writer.checkpoint().map(|checkpoint| checkpoint.note().into()),
    });
    let Down::Welcome(welcome) = stream.ask(Up::Hello(hello.await)).await? else {
        return Err(LinkError::Unexpected("no welcome"));
    };
    let resume = || {
        let positions = welcome.positions.clone();
        journal.with(move |writer| writer.resume(&positions))
    };
    let mut resumption = resume().await?;
    // A damaged link looks like another copy's record, and must not be taken for a fork.
    if matches!(resumption, Resumption::Diverged { .. }) && journal.restore_links().await? {
        resumption = resume().await?;
    }
    let mut cursor = match resumption {
        Resumption::At(cursor) => cursor,
        Resumption::Diverged { chain, shared } => fork(&mut client, journal, chain, shared).await?,
    };
    stream.acknowledged(cursor, Vec::new()).await?;

    let mut appended = journal.appended();
    let mut requested = orders.approval_requests.subscribe();
    let (mut room, mut routine_due) = (0, None);
    loop {
        for update in orders.approval_requests.updates() {
            stream.send(update).await;
        }
        appended.mark_unchanged();
        let next_batch = || journal.with(move |writer| writer.batch_after(cursor, room));
        let mut batch = next_batch().await;
        if let Err(JournalError::Damaged(_)) = batch {
            journal.repair_after(cursor).await?;
            batch = next_batch().await;
        }
        let Some((batch, after)) = batch? else {
            stream.idle_until(&mut appended, &mut requested).await?;
            continue;
        };
        if !batch.more && pack::entries(&batch.pack).all(|entry| entry.is_ok_and(|entry| entry.is_routine()))
        {
            let due = *routine_due.get_or_insert_with(|| tokio::time::Instant::now() + ROUTINE_LINGER);
            if tokio::time::Instant::now() < due
                && tokio::time::timeout_at(due, appended.changed()).await.is_ok()
            {
                continue;
            }
        }
        routine_due = None;
        match stream.ask(Up::Batch(batch)).await? {
            Down::Acknowledgement(answer) if answer.sequence == after.sequence => {
                room = answer.room;
                stream.acknowledged(after, answer.rejected).await?
            }
            _ => return Err(LinkError::Unexpected("no acknowledgement of the batch")),
        }
        cursor = after;
    }
}

/// Finds the last record shared with the server's chain, so that none is stored under both.
async fn fork(
    client: &mut Client,
    journal: &Journal,
    chain: Id,
    mut shared: Cursor,
) -> Result<Cursor, LinkError> {
    let mut compared = shared.sequence;
    loop {
        let links = journal.with(move |writer| writer.links_after(compared)).await?;
        let sent = links.len();
        let request = rpc::CompareRequest { chain: chain.to_vec(), first_sequence: compared + 1, links };
        let answer = client.compare(request).await?.into_inner();
        let matching = sent.min(answer.matching as usize);
        if matching > 0 {
            shared.sequence = compared + matching as u64;
        }
        compared += sent as u64;
        if sent < MAX_COMPARED_LINKS || (matching < sent && compared >= answer.expired_sequence) {
            // What was acknowledged and has since expired cannot be compared, and must not be sent again.
            let acknowledged = journal.with(|writer| writer.acknowledged()).await?;
            shared.sequence = shared.sequence.max(acknowledged.min(answer.expired_sequence));
            tracing::warn!(
                after = shared.sequence,
                "this state folder was copied or restored; its records go on as a fork"
            );
            return Ok(journal.with(move |writer| writer.fork_after(shared)).await?);
        }
    }
}

impl Stream<'_> {
    /// Sends a message and waits for its answer, taking receipts and orders as they come.
    async fn ask(&mut self, message: Up) -> Result<Down, LinkError> {
        let exchange = async {
            self.send(message).await;
            loop {
                let message = next(&mut self.down).await?;
                if let Some(answer) = self.take(message).await? {
                    return Ok(answer);
                }
            }
        };
        tokio::time::timeout(SERVER_TIMEOUT, exchange)
            .await
            .map_err(|_| LinkError::Broken("it stopped answering".into()))?
    }

    async fn idle_until(
        &mut self,
        appended: &mut watch::Receiver<()>,
        requested: &mut watch::Receiver<()>,
    ) -> Result<(), LinkError> {
        tokio::select! {
            _ = appended.changed() => {
                tokio::time::sleep(LINGER).await;
                Ok(())
            }
            _ = requested.changed() => Ok(()),
            message = next(&mut self.down) => match self.take(message?).await? {
                None => Ok(()),
                Some(_) => Err(LinkError::Unexpected("an answer to no question")),
            },
        }
    }

    /// If the stream has ended, reading it says why.
    async fn send(&mut self, message: Up) {
        _ = self.up.send(rpc::ShipRequest { message: Some(message) }).await;
    }

    /// Deals with what the server sends unasked, and gives back an answer.
    async fn take(&mut self, message: Down) -> Result<Option<Down>, LinkError> {
        match message {
            Down::Receipt(receipt) => self.accept(receipt).await?,
            Down::Verdict(verdict) => self.orders.approval_requests.hear(&verdict),
            Down::Keys(keys) => self.orders.keys.adopt(&keys).await,
            Down::Blocks(list) => {
                if let Some(sequence) = self.orders.blocks.adopt(list).await {
                    let held = rpc::BlocksHeld { sequence, at_ms: self.journal.now().ms() };
                    self.send(Up::BlocksHeld(held)).await;
                }
            }
            answer => return Ok(Some(answer)),
        }
        Ok(None)
    }

    async fn accept(&mut self, receipt: rpc::Receipt) -> Result<(), LinkError> {
        let (size, disputed) = self
            .journal
            .with(move |writer| {
                writer
                    .accept(&receipt)
                    .map(|disputed| (writer.checkpoint().map(|checkpoint| checkpoint.size), disputed))
            })
            .await?;
        self.status.send_modify(|status| {
            (status.checkpoint_size, status.alarm) = (size, disputed.map(|error| error.to_string()))
        });
        Ok(())
    }

    async fn acknowledged(&self, cursor: Cursor, rejected: Vec<u64>) -> Result<(), LinkError> {
        match self.journal.with(move |writer| writer.acknowledge(cursor, &rejected)).await {
            // The server will say it again, and a full disk must not stop the shipping.
            Ok(()) | Err(JournalError::Full) => {}
            Err(error) => return Err(error.into()),
        }
        self.status.send_modify(|status| {
            (status.connected, status.problem, status.acknowledged) = (true, None, Some(cursor.sequence));
        });
        Ok(())
    }
}

async fn next(down: &mut Streaming<rpc::ShipResponse>) -> Result<Down, LinkError> {
    let response = down.message().await?.ok_or_else(|| LinkError::Broken("the server closed it".into()))?;
    response.message.ok_or(LinkError::Unexpected("a message that this release does not know"))
}

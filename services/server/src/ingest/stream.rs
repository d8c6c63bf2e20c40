//! One gateway's stream.

use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};

use countersign_api::FindingKind;
use countersign_proof::{
    VerifyingKey,
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    head::SignedHead,
    pack, random,
    seal::Opener,
};
use countersign_record::Id;
use countersign_store::{self as store, chains::Chain};
use countersign_wire::{
    MAX_CHAINS, SMALL_BATCH_BYTES,
    rpc::{self, ship_request::Message as Up, ship_response::Message as Down},
    tls::HostCertificate,
};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::{
    batch::{Opened, Signed},
    capacity::{BatchPermit, capacity},
    commit, greet, receipt,
};
use crate::{
    error::{Error, Result},
    fleet,
    log::{self, Source},
    orders::OrderStream,
    retention, telemetry,
    tenant::Tenant,
};

const HELLO_WITHIN: Duration = Duration::from_secs(30);
/// A gateway that cannot ship hangs up at once and comes back, so only a stream that lasts counts as contact.
const COUNTS_AS_CONTACT: Duration = Duration::from_secs(60);
/// A head may be signed while receipts are on their way, so it may name one a little older.
const REMEMBERED_CHECKPOINTS: usize = 8;

/// Boxed, since a channel has room for 32 from the start.
type Sender = mpsc::Sender<Box<Result<rpc::ShipResponse, Status>>>;

struct Stream<'a> {
    tenant: &'a Arc<Tenant>,
    down: &'a Sender,
    host: Id,
    /// The chain that the gateway writes.
    current: Id,
    key: VerifyingKey,
    chains: Vec<Chain>,
    opener: Opener,
    room: BatchPermit,
    generation: u32,
    /// Checkpoints of this log that the gateway may name, oldest first.
    given: VecDeque<Checkpoint>,
    /// Its leaves that no receipt has covered yet, oldest first.
    unreceipted: VecDeque<u64>,
}

/// The stream ends with its certificate, so a host proves itself again at least that often.
pub(super) async fn serve(
    tenant: Arc<Tenant>,
    certificate: HostCertificate,
    up: Streaming<rpc::ShipRequest>,
    down: Sender,
) {
    let _connected = telemetry::GATEWAYS.count(&tenant.label);
    let mut orders = OrderStream::new(tenant.clone(), certificate.host);
    let ended = tokio::select! {
        ended = converse(&tenant, certificate.host, up, &down, &mut orders) => ended,
        () = tenant.shared.clock.sleep(certificate.not_after.since(tenant.now())) => Ok(()),
    };
    Box::pin(orders.hang_up()).await;
    if let Err(error) = ended {
        _ = tokio::time::timeout(HELLO_WITHIN, down.send(Box::new(Err(error.into())))).await;
    }
}

async fn converse(
    tenant: &Arc<Tenant>,
    host: Id,
    mut up: Streaming<rpc::ShipRequest>,
    down: &Sender,
    orders: &mut OrderStream,
) -> Result<()> {
    let out_of_turn = || Error::Invalid("a stream is one `Hello`, then batches".into());
    let first = tokio::time::timeout(HELLO_WITHIN, up.message()).await;
    let Ok(Ok(Some(rpc::ShipRequest { message: Some(Up::Hello(hello)) }))) = first else {
        return Err(out_of_turn());
    };
    let clock = &tenant.shared.clock;
    let contact_every = tenant.shared.config.integrity.silent_after.0 / 4;
    let after = |period| clock.sleep_until(clock.deadline(period));
    let mut contact_due = pin!(after(contact_every.min(COUNTS_AS_CONTACT)));
    let mut has_shipped = false;
    // What is rare is boxed: ten thousand streams each hold this function's state.
    let mut stream = Box::pin(Stream::welcome(tenant, host, hello, down, orders)).await?;
    let mut interrupted = pin!(log::signer(tenant).interrupted(stream.generation));
    let mut dismissed = Box::pin(turn_to_leave(tenant));
    loop {
        let (oldest, newest_given) = (stream.unreceipted.front().copied(), stream.given.back().copied());
        let covers = |it: &Checkpoint| {
            oldest < Some(it.size)
                && newest_given.is_none_or(|given| (given.generation, given.size) <= (it.generation, it.size))
        };
        tokio::select! {
            message = up.message() => match message {
                Ok(Some(request)) => match request.message {
                    Some(Up::Batch(batch)) => {
                        let has_caught_up = !batch.more;
                        stream.take(batch).await?;
                        if !std::mem::replace(&mut has_shipped, true) {
                            Box::pin(stream.note_contact()).await?;
                        }
                        if has_caught_up && stream.room.is_wanted(capacity(tenant)) {
                            return Ok(());
                        }
                    }
                    Some(Up::BlocksHeld(held)) => Box::pin(orders.note_held(held)).await?,
                    Some(Up::Petition(request)) => Box::pin(orders.ask_for_approval(request)).await?,
                    Some(Up::Withdrawal(withdrawal)) => Box::pin(orders.withdraw(withdrawal)).await?,
                    Some(Up::Hello(_)) | None => return Err(out_of_turn()),
                },
                Ok(None) | Err(_) => return Ok(()),
            },
            update = orders.next_update() => if let Some(order) = Box::pin(orders.order(update)).await? {
                send(down, order).await;
            },
            // Even an idle gateway must ask again where to resume.
            () = &mut interrupted => return Ok(()),
            () = &mut dismissed => return Ok(()),
            checkpoint = log::signer(tenant).published(covers), if oldest.is_some() => Box::pin(stream.send_receipt(&checkpoint)).await?,
            () = &mut contact_due => {
                contact_due.set(after(contact_every));
                Box::pin(stream.note_contact()).await?;
            }
        }
    }
}

/// Some moment of a drain, so that the other replicas do not get all its gateways at once.
async fn turn_to_leave(tenant: &Tenant) {
    let (shared, [share]) = (&tenant.shared, random());
    shared.draining.cancelled().await;
    shared.clock.sleep(shared.config.drain.mul_f32(f32::from(share) / 300.0)).await;
}

impl<'a> Stream<'a> {
    async fn welcome(
        tenant: &'a Arc<Tenant>,
        host: Id,
        hello: rpc::Hello,
        down: &'a Sender,
        orders: &mut OrderStream,
    ) -> Result<Stream<'a>> {
        super::check_protocol(hello.protocol)?;
        if hello.chains.len() > MAX_CHAINS {
            return Err(Error::TooLarge("a host has at most 1,024 chains"));
        }
        // Only a note under the log's own key can halt it, so no host can do so by lying. And it is
        // looked at first: a host that a restore has forgotten is the best witness of that restore.
        let theirs = hello.checkpoint.map(|note| tenant.log.open(&note)).transpose();
        let theirs = theirs
            .map_err(|_| Error::Invalid("the gateway's checkpoint is not signed by this log".into()))?;
        let turn = greet(tenant).await?;
        if let Some(theirs) = &theirs {
            hold_against(tenant, host, theirs, down).await?;
        }
        drop(turn);
        let checkpoint = log::checkpoint(tenant).await?;

        let turn = capacity(tenant).greetings.acquire().await;
        let mut transaction = tenant.begin().await?;
        let key = fleet::signing_key(&mut transaction, host).await?;
        let chains = store::chains::of_host(&mut transaction, host).await?;
        let positions = positions(&hello.chains, &chains);
        let current = positions.last().and_then(|it| Id::from_slice(&it.chain)).unwrap_or(host);
        let newest = store::leaves::newest_of(&mut transaction, current).await?;
        transaction.commit().await?;
        drop(turn);

        let given =
            theirs.map(|it| *it).filter(|it| it.generation == checkpoint.generation).into_iter().collect();
        let unreceipted = newest.into_iter().collect();
        let (opener, room, generation) = (tenant.opener(), BatchPermit::default(), checkpoint.generation);
        let mut stream =
            Stream { tenant, down, host, current, key, chains, opener, room, generation, given, unreceipted };
        // The receipt goes first, so that no head names a checkpoint that a restore has lost.
        stream.send_receipt(&checkpoint).await?;
        for order in orders.opening_orders(hello.protocol).await? {
            send(down, order).await;
        }
        send(down, Down::Welcome(rpc::Welcome { positions })).await;
        Ok(stream)
    }

    async fn take(&mut self, batch: rpc::Batch) -> Result<()> {
        let waiting = telemetry::Waiting::begin(&self.tenant.label);
        let signed = SignedHead::parse(&batch.head).map_err(|error| Error::Invalid(error.to_string()))?;
        let head =
            signed.verify(&self.key).filter(|head| (head.tenant, head.host) == (self.tenant.id, self.host));
        let head =
            *head.ok_or(Error::Unauthenticated("the head is not signed by the host in the certificate"))?;
        // Verifiers hold the log to every checkpoint that a head names.
        if head.seen.is_some_and(|seen| !self.given.contains(&seen)) {
            return Err(Error::Conflict("the head names a checkpoint that this stream did not give"));
        }
        let known = self.chains.iter().position(|chain| chain.id == head.chain);
        if known.is_some_and(|at| self.chains[at].fork != head.fork) {
            return Err(commit::MOVED_ON);
        }
        let after = known
            .map(|at| self.chains[at].tip)
            .or(head.fork.map(|fork| fork.common))
            .ok_or(Error::NotFound("chain"))?;
        let newest =
            head.tip.sequence.saturating_sub(pack::MAX_RECORDS as u64).max(after.sequence).saturating_add(1)
                ..=head.tip.sequence;
        let deleted =
            match known.map(|at| &self.chains[at]).filter(|chain| chain.deleted_sequence > after.sequence) {
                Some(chain) => Box::pin(retention::deleted_among(self.tenant, chain, newest)).await?,
                None => Vec::new(),
            };
        let (capacity, more) = (capacity(self.tenant), batch.more);
        let chain = known.map(|at| self.chains[at].number);
        let mut signed =
            Signed { head: signed, after, chain, batch, deleted, erasures: Vec::new(), erasures_known: 0 };
        let caught_up = known.map(|at| self.chains[at].caught_up).unwrap_or_default();
        let mut outdated = None;
        let rejected = loop {
            let in_force = Box::pin(retention::erasures_in_force(self.tenant, outdated)).await?;
            (signed.erasures, signed.erasures_known) =
                (in_force.awaiting(self.host, caught_up), in_force.count);
            match self.commit(signed.clone()).await {
                Err(Error::Conflict(commit::ERASURES_CHANGED)) if outdated.is_none() => {
                    outdated = Some(in_force.count)
                }
                committed => break committed?,
            }
        };
        waiting.committed(head.tip.sequence.saturating_sub(after.sequence));
        self.current = head.chain;
        match known {
            Some(at) => self.chains[at].tip = head.tip,
            None => self.chains = Box::pin(self.stored_chains()).await?,
        }
        if more {
            self.room.widen(capacity);
        } else if !signed.erasures.is_empty() {
            let now = Box::pin(retention::note_caught_up(self.tenant, head.chain)).await?;
            self.chains.iter_mut().filter(|it| it.id == head.chain).for_each(|it| it.caught_up = now);
        }
        let (chain, sequence, room) = (head.chain.to_vec(), head.tip.sequence, self.room.bytes() as u32);
        send(self.down, Down::Acknowledgement(rpc::Acknowledgement { chain, sequence, rejected, room }))
            .await;
        Ok(())
    }

    /// Returns the records that it rejected.
    async fn commit(&mut self, signed: Signed) -> Result<Vec<u64>> {
        let (tenant, declares_fork) = (self.tenant, signed.chain.is_none());
        let (_place, opened) = match signed.batch.pack.len() > 2 * SMALL_BATCH_BYTES {
            true => (capacity(tenant).large_batches.acquire().await.ok(), self.open_aside(signed).await?),
            false => (None, signed.open(tenant, &mut self.opener)?),
        };
        let rejected = opened.rejected.clone();
        self.unreceipted.push_back(commit::submit(tenant, opened, declares_fork).await?);
        Ok(rejected)
    }

    /// On a thread of its own, since it takes milliseconds.
    async fn open_aside(&self, batch: Signed) -> Result<Opened> {
        let (_core, tenant) = (capacity(self.tenant).opening.acquire().await, self.tenant.clone());
        let opened = tokio::task::spawn_blocking(move || batch.open(&tenant, &mut tenant.opener())).await;
        opened.unwrap_or(Err(Error::Busy("the server is stopping")))
    }

    async fn stored_chains(&self) -> Result<Vec<Chain>> {
        Ok(store::chains::of_host(&mut self.tenant.begin().await?, self.host).await?)
    }

    /// A gateway that is connected and has nothing to ship is not silent.
    async fn note_contact(&self) -> Result<()> {
        let _turn = capacity(self.tenant).greetings.acquire().await;
        let mut transaction = self.tenant.begin().await?;
        let now = self.tenant.now();
        store::chains::note_contact(&mut transaction, self.current, now).await?;
        store::findings::resolve_kind(&mut transaction, FindingKind::SilentHost, Some(self.host), now)
            .await?;
        Ok(transaction.commit().await?)
    }

    async fn send_receipt(&mut self, checkpoint: &VerifiedCheckpoint) -> Result<()> {
        let covered = self.unreceipted.partition_point(|leaf| *leaf < checkpoint.size);
        let leaf = self.unreceipted.drain(..covered).next_back();
        if let Some(receipt) = receipt::build(self.tenant, checkpoint, self.given.back(), leaf).await? {
            if self.given.len() == REMEMBERED_CHECKPOINTS {
                self.given.pop_front();
            }
            self.given.push_back(**checkpoint);
            send(self.down, Down::Receipt(receipt)).await;
        }
        Ok(())
    }
}

/// A halted log shows the gateway its last checkpoint, so that the gateway has the evidence too.
async fn hold_against(tenant: &Tenant, host: Id, theirs: &VerifiedCheckpoint, down: &Sender) -> Result<()> {
    let verdict = log::hold_against(tenant, theirs, Source::Gateway(host)).await;
    if let Err(Error::Halted) = verdict
        && let Some(ours) = log::State::read(tenant, &mut tenant.begin().await?).await?.signed(tenant)?
    {
        send(
            down,
            Down::Receipt(rpc::Receipt { checkpoint: ours.checkpoint.note().into(), ..Default::default() }),
        )
        .await;
    }
    verdict
}

/// Stops before a fork whose parent a restore has cut short, so that the parent is resent first.
fn positions(lineage: &[Vec<u8>], chains: &[Chain]) -> Vec<rpc::Position> {
    let known = lineage.iter().map_while(|id| chains.iter().find(|chain| id == chain.id.as_bytes()));
    let rooted = |chain: &&Chain| {
        chain.fork.is_none_or(|fork| {
            chains.iter().any(|it| it.id == fork.parent && it.tip.sequence >= fork.common.sequence)
        })
    };
    let position = |it: &Chain| rpc::Position {
        chain: it.id.to_vec(),
        sequence: it.tip.sequence,
        link: it.tip.link.to_vec(),
    };
    known.take_while(rooted).map(position).collect()
}

/// If the gateway has gone, the next read says so.
async fn send(down: &Sender, message: Down) {
    _ = down.send(Box::new(Ok(rpc::ShipResponse { message: Some(message) }))).await;
}

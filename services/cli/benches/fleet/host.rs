//! A workstation as the server meets it: its own keys, certificate, connection and chain.

use std::{collections::VecDeque, future, io, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use countersign_gateway::link::{LINGER, ROUTINE_LINGER};
use countersign_proof::{
    Digest, DigestKey, SigningKey,
    chain::Tip,
    head::{Head, Leaf},
    pack::{Builder, Entry},
    random,
    seal::{RecordPosition, SEALER_LIFETIME, Sealer, SealingKey},
};
use countersign_record::{Checked, Id, Schema, schema::event::Kind};
use countersign_wire::{
    BATCH_RECORDS, EnrollmentToken, LARGE_BATCH_BYTES, PROTOCOL, SMALL_BATCH_BYTES,
    rpc::{
        self, audit_service_client::AuditServiceClient, ship_request::Message as Up,
        ship_response::Message as Down,
    },
    tls,
};
use futures::{StreamExt, TryStreamExt, stream};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpStream, sync::mpsc};
use tokio_rustls::{TlsConnector, rustls::ClientConfig};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Streaming,
    transport::{Channel, Endpoint},
};

use crate::{
    rig::Tenant,
    workload::{Workload, account, host_name},
};

/// A gateway's, for a connection and for each answer.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Host {
    pub workload: Workload,
    /// Sealed, linked and signed beforehand, each with its last sequence number.
    pub prepared: VecDeque<(rpc::Batch, u64)>,
    pub totals: Totals,
    head: Head,
    signing_key: SigningKey,
    sealing_key: SealingKey,
    address: String,
    tls: ClientConfig,
    checkpoint: Option<String>,
}

/// What a host has prepared so far.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub records: u64,
    pub batches: u64,
    pub attempts: u64,
    pub record_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    /// As a connected gateway makes them: a record, and what follows it while the gateway lingers.
    Live,
    /// As large as a stream's first batch may be.
    Small,
    /// A small one, and then as large as a gateway makes them.
    Full,
}

pub struct Link {
    up: mpsc::Sender<rpc::ShipRequest>,
    down: Streaming<rpc::ShipResponse>,
}

/// What the server says of a host's records.
pub enum ServerReply {
    Acknowledged { sequence: u64, room: usize },
    Receipted(u64),
    Welcome,
}

/// Hosts with these numbers, each with an owner of its own or all on one token.
pub async fn enroll(
    tenant: Tenant<'_>,
    numbers: std::ops::Range<usize>,
    are_owned: bool,
) -> Result<Vec<Host>> {
    eprintln!("Enrolling {} hosts...", numbers.len());
    let shared = tenant.enrollment(json!({ "uses": numbers.len() })).await?;
    let one = async |number| match are_owned {
        true => {
            Host::enroll(&tenant.enrollment(json!({ "owner": format!("person{number}") })).await?, number)
                .await
        }
        false => Host::enroll(&shared, number).await,
    };
    stream::iter(numbers).map(one).buffered(4).try_collect().await
}

/// On every core. Returns the totals of all that these hosts have prepared.
pub fn prepare(hosts: &mut [Host], records: u64, batching: Batching) -> Result<Totals> {
    let share = hosts.len().div_ceil(thread::available_parallelism()?.get());
    thread::scope(|scope| {
        let work = |hosts: &mut [Host]| hosts.iter_mut().try_for_each(|host| host.prepare(records, batching));
        let threads: Vec<_> = hosts.chunks_mut(share).map(|hosts| scope.spawn(move || work(hosts))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a thread panicked")?)
    })?;
    let sum = |part: fn(&Totals) -> u64| hosts.iter().map(|host| part(&host.totals)).sum();
    Ok(Totals {
        records: sum(|totals| totals.records),
        batches: sum(|totals| totals.batches),
        attempts: sum(|totals| totals.attempts),
        record_bytes: sum(|totals| totals.record_bytes),
    })
}

pub async fn connect_all(hosts: &mut [Host]) -> Result<Vec<Link>> {
    stream::iter(hosts).map(Host::connect).buffered(64).try_collect().await
}

impl Host {
    async fn enroll(token: &str, number: usize) -> Result<Host> {
        let EnrollmentToken { tenant, pin, secret, address } = token.parse()?;
        let (signing_key, tls_key) = (SigningKey::from_bytes(&random()), SigningKey::from_bytes(&random()));
        let request = rpc::EnrollRequest {
            protocol: PROTOCOL,
            tenant: tenant.to_vec(),
            secret: secret.to_vec(),
            host_name: host_name(number),
            local_account: account(number),
            signing_key: signing_key.verifying_key().to_bytes().to_vec(),
            certificate: Some(rpc::CertificateRequest::new(tenant, &tls_key.verifying_key(), &signing_key)),
            ..Default::default()
        };
        let answer = client(&address, tls::client(pin, None)?).await?.enroll(request).await?.into_inner();
        let host = Id::from_slice(&answer.host).context("the host has no id")?;
        let digest_key = DigestKey::from_bytes(Digest::try_from(&answer.digest_key[..])?);
        let seed = number as u64 * 2 + u64::from(answer.tenant_name == "acme");
        Ok(Host {
            workload: Workload::new(number, seed, digest_key),
            prepared: VecDeque::new(),
            totals: Totals::default(),
            head: Head { tenant, host, chain: host, tip: Tip::genesis(tenant, host), seen: None, fork: None },
            sealing_key: SealingKey { id: answer.sealing_key_id, public: answer.sealing_key[..].try_into()? },
            tls: tls::client(pin, Some((answer.certificate, &tls_key)))?,
            checkpoint: None,
            signing_key,
            address,
        })
    }

    /// There is a new encapsulation for each minute of its events.
    fn prepare(&mut self, records: u64, batching: Batching) -> Result<()> {
        let (Head { tenant, host, .. }, end) = (self.head, self.head.tip.sequence + records);
        let (mut sealer, mut sealer_ms, mut room) =
            (Sealer::new(&self.sealing_key)?, None, SMALL_BATCH_BYTES);
        while self.head.tip.sequence < end {
            let mut pack = Builder::after(self.head.tip);
            let last = end.min(self.head.tip.sequence + BATCH_RECORDS);
            let first = self.workload.peek();
            let linger = if first.is_routine() { ROUTINE_LINGER } else { LINGER };
            let sent_ms = if batching == Batching::Live {
                first.occurred_at_ms + linger.as_millis() as i64
            } else {
                i64::MAX
            };
            while pack.tip().sequence < last
                && pack.bytes().len() < room
                && self.workload.peek().occurred_at_ms <= sent_ms
            {
                let event = Checked::new(self.workload.next_event())?;
                let age_ms = event.occurred_at_ms - *sealer_ms.get_or_insert(event.occurred_at_ms);
                if age_ms >= SEALER_LIFETIME.as_millis() as i64 {
                    (sealer, sealer_ms) = (Sealer::new(&self.sealing_key)?, Some(event.occurred_at_ms));
                }
                let record =
                    sealer.seal(RecordPosition { tenant, host, sequence: pack.tip().sequence + 1 }, &event);
                pack.push(Entry::Present(&record));
                self.totals.records += 1;
                self.totals.attempts += u64::from(matches!(event.kind, Some(Kind::ActionStarted(_))));
                self.totals.record_bytes += record.len() as u64;
            }
            self.head.tip = pack.tip();
            self.totals.batches += 1;
            let (head, sequence) = (self.head.sign(&self.signing_key).to_bytes(), self.head.tip.sequence);
            let more = batching == Batching::Full && sequence < end;
            self.prepared.push_back((
                rpc::Batch { head, pack: pack.bytes().into(), pruned_link: None, more },
                sequence,
            ));
            room = if more { LARGE_BATCH_BYTES } else { room };
        }
        Ok(())
    }

    pub async fn connect(&mut self) -> Result<Link> {
        let (up, outgoing) = mpsc::channel(1);
        let mut client = client(&self.address, self.tls.clone()).await?;
        let mut link = Link { up, down: client.ship(ReceiverStream::new(outgoing)).await?.into_inner() };
        let (chains, checkpoint) = (vec![self.head.chain.to_vec()], self.checkpoint.clone());
        link.send(Up::Hello(rpc::Hello { protocol: PROTOCOL, chains, checkpoint })).await?;
        tokio::time::timeout(REPLY_TIMEOUT, async {
            while !matches!(self.hear(&mut link).await?, ServerReply::Welcome) {}
            Ok(link)
        })
        .await?
    }

    /// Sends what it has prepared, each batch once the last is acknowledged.
    pub async fn ship(&mut self, link: &mut Link) -> Result<()> {
        while let Some((batch, last)) = self.prepared.pop_front() {
            let asks_for_room = batch.more;
            link.send(Up::Batch(batch)).await?;
            loop {
                if let ServerReply::Acknowledged { sequence, room } = self.hear(link).await? {
                    ensure!(sequence == last, "the server acknowledged another batch");
                    ensure!(!asks_for_room || room >= LARGE_BATCH_BYTES, "the server invites no full batch");
                    break;
                }
            }
        }
        Ok(())
    }

    /// Receipts are read and not verified: that is a workstation's work, not the server's.
    pub async fn hear(&mut self, link: &mut Link) -> Result<ServerReply> {
        loop {
            match link.down.message().await?.and_then(|response| response.message) {
                Some(Down::Welcome(_)) => return Ok(ServerReply::Welcome),
                Some(Down::Acknowledgement(acknowledgement)) => {
                    ensure!(acknowledgement.rejected.is_empty(), "the server rejected a record");
                    return Ok(ServerReply::Acknowledged {
                        sequence: acknowledgement.sequence,
                        room: acknowledgement.room as usize,
                    });
                }
                Some(Down::Receipt(receipt)) => {
                    self.checkpoint = Some(receipt.checkpoint);
                    if let Some(inclusion) = receipt.inclusion {
                        return Ok(ServerReply::Receipted(
                            Leaf::parse(&inclusion.leaf)?.head.claimed().tip.sequence,
                        ));
                    }
                }
                Some(_) => {}
                None => bail!("the server closed a stream"),
            }
        }
    }
}

impl Link {
    pub async fn send(&mut self, message: Up) -> Result<()> {
        self.up.send(rpc::ShipRequest { message: Some(message) }).await.ok().context("a stream has ended")
    }
}

async fn client(address: &str, config: ClientConfig) -> Result<AuditServiceClient<Channel>> {
    let handshake = async {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        anyhow::Ok(TlsConnector::from(Arc::new(config)).connect(tls::SERVER_NAME.try_into()?, tcp).await?)
    };
    let mut stream = Some(tokio::time::timeout(REPLY_TIMEOUT, handshake).await??);
    let once = tower::service_fn(move |_| {
        future::ready(stream.take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    let endpoint = Endpoint::from_static("http://ingest.countersign.invalid").timeout(REPLY_TIMEOUT);
    Ok(AuditServiceClient::new(endpoint.connect_with_connector(once).await?))
}

/// Runs each host on its link, as a task of its own, and gives both back with what `work` gave.
pub async fn run_each<T: Send + 'static, Work: Future<Output = Result<(Host, Link, T)>> + Send + 'static>(
    hosts: Vec<Host>,
    links: Vec<Link>,
    work: impl Fn(Host, Link) -> Work,
) -> Result<(Vec<Host>, Vec<Link>, Vec<T>)> {
    let tasks: Vec<_> =
        hosts.into_iter().zip(links).map(|(host, link)| tokio::spawn(work(host, link))).collect();
    stream::iter(tasks)
        .then(async |task| task.await?)
        .try_collect::<Vec<_>>()
        .await
        .map(|all| all.into_iter().collect())
}

/// Ships all that is prepared. Gives the hosts back, with the time from the first batch to the last acknowledgement.
pub async fn ship_all(mut hosts: Vec<Host>) -> Result<(Vec<Host>, Duration)> {
    let links = connect_all(&mut hosts).await?;
    let began = tokio::time::Instant::now();
    let ship = async |mut host: Host, mut link| host.ship(&mut link).await.map(|()| (host, link, ()));
    let (hosts, ..) = run_each(hosts, links, ship).await?;
    Ok((hosts, began.elapsed()))
}

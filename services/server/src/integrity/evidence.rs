//! Streams a bundle from what is stored, as it is. Judging it is the verifier's job.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use countersign_proof::{
    Digest,
    bundle::{Frame, Header, Writer},
    head::Leaf,
    pack::{self, Entry},
    seal::RecordPosition,
    tree::Subtree,
};
use countersign_record::Id;
use countersign_store::{
    self as store,
    leaves::{Hashes, StoredBatch},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{Selection, permits::ExportPermit};
use crate::{
    error::{Error, Result},
    log,
    tenant::Tenant,
};

const CHUNK_BYTES: usize = 256 * 1024;
/// A reader that takes no chunk for this long loses its place.
const READER_TIMEOUT: Duration = Duration::from_secs(60);

/// The bundle's bytes. An error ends them before the closing checksum, so no verifier accepts the part.
pub(crate) fn export(
    tenant: Arc<Tenant>,
    selection: Selection,
    place: Option<ExportPermit>,
) -> ReceiverStream<Result<Bytes>> {
    let (out, chunks) = mpsc::channel(4);
    tenant.clone().shared.spawn(async move {
        let exporter =
            Exporter { tenant: &tenant, selection, out: &out, writer: Writer::default(), position: 0 };
        let outcome = exporter.run().await;
        // The place goes first, since a reader that has stalled may never take the rest.
        drop(place);
        _ = out.send(outcome).await;
    });
    ReceiverStream::new(chunks)
}

struct Exporter<'a> {
    tenant: &'a Tenant,
    selection: Selection,
    out: &'a mpsc::Sender<Result<Bytes>>,
    writer: Writer,
    /// The next leaf of the walk.
    position: u64,
}

impl Exporter<'_> {
    /// Returns the last chunk.
    async fn run(mut self) -> Result<Bytes> {
        let Selection { checkpoint, range, proofs_only, .. } = &self.selection;
        self.writer.push(&Frame::Header(Header {
            tenant: self.tenant.id,
            range: range.clone(),
            proofs_only: *proofs_only,
        }));
        self.writer.push(&Frame::Checkpoint(checkpoint.note()));
        self.walk_service_chain().await?;
        self.walk_range().await?;
        self.selection.snapshot.end().await?;
        Ok(self.writer.finish().into())
    }

    async fn walk_service_chain(&mut self) -> Result<()> {
        let (size, mut wanted) = (self.selection.checkpoint.size, [1..u64::MAX, 1..u64::MAX]);
        loop {
            let page =
                log::batches_of_server(self.tenant, &mut self.selection.snapshot, wanted.clone()).await?;
            let Some(last) = page.last() else { break };
            page.iter().for_each(|batch| {
                wanted[usize::from(batch.chain == Id::JOBS)].start = batch.last_sequence + 1
            });
            let has_expired = |batch: &StoredBatch| batch.chain == Id::JOBS && batch.pack.is_empty();
            let mut stops = Vec::new();
            for batch in page.iter().filter(|batch| batch.index < size && !has_expired(batch)) {
                stops.extend(self.keys(batch).into_iter().map(|key| (batch.index, key)));
                stops.push((batch.index, Frame::Batch { leaf: &batch.leaf, pack: &batch.pack }));
            }
            self.skip_between(stops).await?;
            if last.index >= size {
                break;
            }
        }
        self.skip_between(vec![(size, Frame::EndOfWalk)]).await?;
        self.position = 0;
        Ok(())
    }

    async fn walk_range(&mut self) -> Result<()> {
        let (range, size) = (self.selection.range.clone(), self.selection.checkpoint.size);
        let (earlier_heads, marks) = self.context().await?;
        let marks_in = |range: Range<u64>| marks.range(range).map(|size| (*size, Frame::Mark));

        let mut before: Vec<_> = marks_in(0..range.start)
            .chain(earlier_heads.iter().map(|(index, leaf)| (*index, Frame::Leaf(leaf))))
            .collect();
        before.sort_by_key(|(index, _)| *index);
        for stops in before.chunks(512) {
            self.skip_between(stops.to_vec()).await?;
        }
        self.skip(range.start).await?;

        while self.position < range.end {
            let page =
                log::batches_in(self.tenant, &mut self.selection.snapshot, self.position..range.end).await?;
            if page.is_empty() {
                self.gap_until(range.end);
            }
            let expired = self.expired_before(&page).await?;
            for (batch, subtrees) in page.iter().zip(expired) {
                if !subtrees.is_empty() && marks.contains(&self.position) {
                    self.writer.push(&Frame::Mark);
                }
                for (subtree, frame) in subtrees {
                    self.writer.push(&frame);
                    self.position = subtree.end();
                }
                self.gap_until(batch.index);
                if marks.contains(&batch.index) {
                    self.writer.push(&Frame::Mark);
                }
                self.batch(batch);
                self.flush().await?;
            }
            self.selection.progress.store(self.position - range.start, Ordering::Relaxed);
        }
        self.skip_between(marks_in(range.end..size + 1).chain([(size, Frame::EndOfWalk)]).collect()).await
    }

    /// For each leaf of a page, what stands for the expired leaves just before it.
    async fn expired_before(&mut self, page: &[StoredBatch]) -> Result<Vec<Vec<(Subtree, Frame<'static>)>>> {
        let starts = std::iter::once(self.position).chain(page.iter().map(|batch| batch.index + 1));
        let expired = |(start, batch): (u64, &StoredBatch)| {
            Subtree::covering(start..batch.index)
                .filter(|_| batch.index < self.selection.expired_size)
                .collect()
        };
        let runs: Vec<Vec<Subtree>> = starts.zip(page).map(expired).collect();
        let last_leaves: Vec<_> = runs.iter().flatten().map(|subtree| subtree.last()).collect();
        let hashes = Hashes::read(&mut self.selection.snapshot, &last_leaves).await?;
        Ok(runs
            .into_iter()
            .map(|run| run.into_iter().map(|it| (it, standing_for(it, hashes.of(it)))).collect())
            .collect())
    }

    /// For the chains in the range: each one's last head before it, and the size of the checkpoint
    /// that its last head in it names.
    async fn context(&mut self) -> Result<(BTreeMap<u64, Vec<u8>>, BTreeSet<u64>)> {
        let Selection { snapshot, range, compare_size, expired_size, .. } = &mut self.selection;
        let stretches = store::leaves::stretches(snapshot, range.clone()).await?;
        let named = stretches
            .iter()
            .filter_map(|stretch| Some(Leaf::parse(&stretch.newest).ok()?.head.claimed().seen?.size));
        let wanted: Vec<_> = named.chain(*compare_size).collect();
        let marks = store::leaves::with_known_root(snapshot, &wanted, *expired_size).await?;
        Ok((
            stretches.into_iter().filter_map(|stretch| stretch.earlier).collect(),
            marks.into_iter().collect(),
        ))
    }

    fn batch(&mut self, batch: &StoredBatch) {
        self.position += 1;
        if batch.chain.is_servers() {
            return self.writer.push(&Frame::Leaf(&batch.leaf));
        }
        self.keys(batch).iter().for_each(|key| self.writer.push(key));
        let withhold = |position: usize, entry| match entry {
            Entry::Present(_)
                if !self
                    .selection
                    .disclose
                    .contains(&(batch.chain, batch.first_sequence + position as u64)) =>
            {
                Entry::Withheld(entry.digest())
            }
            kept => kept,
        };
        // A pack that cannot be read goes empty, and the verifier reports its records missing.
        let withheld =
            self.selection.proofs_only.then(|| pack::rewrite(&batch.pack, withhold).unwrap_or_default());
        self.writer.push(&Frame::Batch { leaf: &batch.leaf, pack: withheld.as_ref().unwrap_or(&batch.pack) });
    }

    /// Of the batch's records that are to be disclosed.
    fn keys(&self, batch: &StoredBatch) -> Vec<Frame<'static>> {
        let chosen = (batch.chain, batch.first_sequence)
            ..(batch.chain, batch.last_sequence.max(batch.first_sequence) + 1);
        let key = |&(_, sequence): &(Id, u64)| {
            let place = RecordPosition {
                tenant: self.tenant.id,
                host: Leaf::parse(&batch.leaf).ok()?.head.claimed().host,
                sequence,
            };
            Some(Frame::Key {
                sequence,
                key: self.tenant.opener().record_key(place, batch.record(sequence)?).ok()?,
            })
        };
        self.selection.disclose.range(chosen).filter_map(key).collect()
    }

    async fn skip(&mut self, until: u64) -> Result<()> {
        self.write_skipping(&[(until, None)]).await
    }

    /// Writes each frame at its position, with subtree hashes for the leaves between.
    async fn skip_between(&mut self, stops: Vec<(u64, Frame<'_>)>) -> Result<()> {
        self.write_skipping(&stops.into_iter().map(|(at, frame)| (at, Some(frame))).collect::<Vec<_>>()).await
    }

    async fn write_skipping(&mut self, stops: &[(u64, Option<Frame<'_>>)]) -> Result<()> {
        let (mut position, mut skipped) = (self.position, Vec::new());
        for (at, frame) in stops {
            skipped.push(Subtree::covering(position..*at).collect::<Vec<_>>());
            position =
                position.max(*at) + u64::from(matches!(frame, Some(Frame::Leaf(_) | Frame::Batch { .. })));
        }
        let last_leaves: Vec<_> = skipped.iter().flatten().map(|subtree| subtree.last()).collect();
        let hashes = Hashes::read(&mut self.selection.snapshot, &last_leaves).await?;
        for (subtrees, (_, frame)) in skipped.into_iter().zip(stops) {
            for it in subtrees {
                self.writer.push(&standing_for(it, hashes.of(it)));
            }
            frame.iter().for_each(|frame| self.writer.push(frame));
        }
        self.position = position;
        self.flush().await
    }

    fn gap_until(&mut self, index: u64) {
        if index > self.position {
            self.writer.push(&Frame::Gap(index - self.position));
            self.position = index;
        }
    }

    async fn flush(&mut self) -> Result<()> {
        if self.writer.pending_bytes() < CHUNK_BYTES {
            return Ok(());
        }
        let chunk = Ok(self.writer.drain().into());
        self.out.send_timeout(chunk, READER_TIMEOUT).await.map_err(|_| GONE)
    }
}

fn standing_for(subtree: Subtree, hash: Option<Digest>) -> Frame<'static> {
    hash.map_or(Frame::Gap(subtree.end() - subtree.start), |hash| Frame::Subtree {
        height: subtree.height,
        hash,
    })
}

const GONE: Error = Error::Busy("the bundle's reader has gone");

//! The test vectors of `docs/format.md` are what this crate computes from that page's inputs.

use countersign_record::{
    Checked, Id, Time,
    schema::{Event, HostEnrolled, Notice, notice::Kind},
};

use crate::{
    DigestKey, SigningKey,
    bundle::{Frame, Header},
    chain::{Tip, record_digest},
    checkpoint::{Checkpoint, Log},
    head::{Fork, Head, Leaf},
    note::{NamedKey, Note, Role},
    pack::{Builder, Entry},
    seal::{self, Opener, OpeningKey, RecordPosition},
    testing::encode,
    tree::Frontier,
    trust::Trust,
    verify,
};

const PAGE: &str = include_str!("../../../../docs/format.md");

fn block(language: &str) -> &'static str {
    PAGE.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// A line of `NAME HEX`, with the indented lines after it.
fn vector(name: &str) -> Vec<u8> {
    let mut lines = block("text vectors").lines().skip_while(|line| line.split(' ').next() != Some(name));
    let first = &lines.next().unwrap_or_else(|| panic!("no vector `{name}`"))[name.len()..];
    let rest = lines.take_while(|line| line.starts_with(' '));
    hex::decode([first].into_iter().chain(rest).map(str::trim).collect::<String>()).unwrap()
}

fn array<const N: usize>(name: &str) -> [u8; N] {
    vector(name).try_into().unwrap()
}

#[track_caller]
fn expect(name: &str, computed: &[u8]) {
    assert_eq!(hex::encode(computed), hex::encode(vector(name)), "{name}");
}

#[test]
fn the_pages_vectors_hold() {
    let (tenant, host) = (Id::from_bytes(array("tenant")), Id::from_bytes(array("host")));
    let [log_key, host_key, witness_key] =
        ["log_seed", "host_seed", "witness_seed"].map(|name| SigningKey::from_bytes(&array(name)));
    let time = Time::from_ms(i64::from_be_bytes(array("time")));

    let opening_key = OpeningKey::derive(1, &array("sealing_ikm"));
    expect("sealing_key", &opening_key.sealing_key().public);
    let record = vector("record");
    let position = RecordPosition { tenant, host, sequence: 1 };
    let key = Opener::new(vec![opening_key]).record_key(position, &record).unwrap();
    expect("record_key", key.as_bytes());
    expect("event", key.open::<Event>(position, &record).unwrap().bytes());
    expect("record_digest", &record_digest(&record));
    expect("target_digest", &DigestKey::from_bytes(array("digest_key")).target("dep_9k2m"));
    expect(
        "conversation",
        DigestKey::from_bytes(array("digest_key")).conversation(crate::conversation_key("c-1")).as_bytes(),
    );
    let request = br#"{"action":"start_deployment","input":{"project":"web"}}"#;
    expect("request_digest", &DigestKey::from_bytes(array("digest_key")).request(request));

    let signing_key = host_key.verifying_key().to_bytes().into();
    let enrolled = HostEnrolled { host: host.to_vec(), signing_key, enrollment: vector("enrollment") };
    let notice = Notice { at_ms: time.ms(), kind: Some(Kind::HostEnrolled(enrolled)) };
    let notice = seal::in_the_clear(&Checked::new(notice).unwrap());
    expect("notice", &notice);

    let mut tree = Frontier::default();
    let mut batch = |host, record: &[u8], key: &SigningKey| {
        let mut pack = Builder::after(Tip::genesis(tenant, host));
        let tip = pack.push(Entry::Present(record));
        let seen =
            (tree.size() > 0).then(|| Checkpoint { generation: 1, size: tree.size(), root: tree.root() });
        let leaf = Leaf { time, head: Head { tenant, host, chain: host, tip, seen, fork: None }.sign(key) };
        tree.push_leaf(leaf.hash());
        (leaf, pack.finish())
    };
    let (first, service_pack) = batch(Id::SERVICE, &notice, &log_key);
    let (second, pack) = batch(host, &record, &host_key);
    let head = *second.head.claimed();
    expect("genesis", &Tip::genesis(tenant, host).link);
    expect("link_1", &head.tip.link);
    expect("leaf_0", &first.to_bytes());
    expect("leaf_1", &second.to_bytes());
    expect("root", &tree.root());
    let fork = Some(Fork { parent: host, common: Tip::genesis(tenant, host) });
    let forked = Head { chain: Id::from_bytes(array("fork_chain")), seen: None, fork, ..head };
    expect("fork_head", &forked.sign(&host_key).to_bytes());

    let log = Log::new("countersign/example", log_key.verifying_key()).unwrap();
    let witness = NamedKey::new("witness.example", Role::Witness, witness_key.verifying_key()).unwrap();
    let signed = log.sign(&log_key, Checkpoint { generation: 1, size: 2, root: tree.root() });
    let cosignature = witness.cosign(&witness_key, Note::parse(signed.note()).unwrap().text, time);
    let note = format!("{}{cosignature}", signed.note());
    assert_eq!(note, block("text checkpoint"));
    let trust = Trust {
        tenant,
        name: None,
        log,
        generation: 1,
        witnesses: vec![witness],
        quorum: 1,
        waiting_period: std::time::Duration::ZERO,
    };
    assert_eq!(Trust::parse(block("toml")).unwrap(), trust);

    let bundle = encode(&[
        Frame::Header(Header { tenant, range: 0..2, proofs_only: false }),
        Frame::Checkpoint(&note),
        Frame::Batch { leaf: &first.to_bytes(), pack: &service_pack },
        Frame::Subtree { height: 0, hash: second.hash() },
        Frame::EndOfWalk,
        Frame::Leaf(&first.to_bytes()),
        Frame::Mark,
        Frame::Key { sequence: 1, key },
        Frame::Batch { leaf: &second.to_bytes(), pack: &pack },
        Frame::EndOfWalk,
    ]);
    expect("bundle_checksum", &bundle[bundle.len() - 32..]);
    let report = verify::bundle(&bundle[..], trust, None).unwrap();
    assert_eq!((report.ok, report.disclosed.len()), (true, 1));
}

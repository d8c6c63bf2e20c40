//! The file itself: its bytes, its checkpoint and its disclosures.

use super::*;
use crate::{bundle::ReadError, checkpoint::Log, note::Note, seal::RecordKey, trust::Trust, verify};

fn passes(bundle: &[u8]) -> bool {
    // What this refuses, a check of every signature refuses too.
    verify::bundle_by_last_heads(bundle, trust(), None).is_ok_and(|report| report.ok)
}

#[test]
fn honest_bundles_pass_and_count_their_records() {
    let counts = World::samples().map(|(name, bundle)| {
        let report = check(&bundle);
        assert_eq!(reasons(&report), [], "{name}");
        [report.present, report.withheld, report.rejected, report.disclosed.len() as u64]
    });
    assert_eq!(counts, [[4, 0, 0, 0], [1, 0, 0, 0], [0, 4, 1, 0], [4, 0, 0, 1]]);
}

#[test]
fn every_range_of_an_honest_log_passes() {
    let mut world = World::small();
    world.fork(world.log[2].head().tip);
    world.ship(CLONE, 1);
    let note = world.note();
    for end in 1..=world.size() {
        for start in 0..end {
            assert_eq!(reasons_of(&encode(&world.frames(start..end, &note))), [], "{start}..{end}");
        }
    }
}

fn assert_every_byte_counts(sample: usize) {
    let (name, mut bundle) = World::samples()[sample].clone();
    for at in 0..bundle.len() {
        // 3 turns a removed record into a withheld one.
        for flip in [1, 3, 0x80] {
            bundle[at] ^= flip;
            assert!(!passes(&bundle), "{name}: byte {at} ^ {flip}");
            bundle[at] ^= flip;
        }
        assert!(!passes(&bundle[..at]), "{name}: cut to {at}");
    }
    assert!(passes(&bundle));
    for extra in [0, 9, b'\n', 0xff] {
        assert!(!passes(&[&bundle[..], &[extra]].concat()), "{name}: {extra} appended");
    }
}

#[test]
fn every_byte_of_a_full_bundle_counts() {
    assert_every_byte_counts(0);
}

#[test]
fn every_byte_of_a_ranged_bundle_counts() {
    assert_every_byte_counts(1);
}

#[test]
fn every_byte_of_a_proofs_only_bundle_counts() {
    assert_every_byte_counts(2);
}

#[test]
fn every_byte_of_a_disclosing_bundle_counts() {
    assert_every_byte_counts(3);
}

/// The checksum is no defence, since whoever edits a bundle can write it again.
#[test]
fn no_frame_can_be_dropped_or_changed_under_a_new_checksum() {
    let world = World::small();
    let note = world.note();
    let frames = world.frames(0..world.size(), &note);
    for (at, frame) in frames.iter().enumerate() {
        let with = |other: &[Frame<'_>]| encode(&[&frames[..at], other, &frames[at + 1..]].concat());
        assert!(!passes(&with(&[])), "frame {at} dropped");
        let Frame::Batch { leaf, pack } = frame else { continue };
        for byte in 0..leaf.len() + pack.len() {
            let mut changed = [*leaf, *pack].concat();
            changed[byte] ^= 1;
            let (leaf, pack) = changed.split_at(leaf.len());
            assert!(!passes(&with(&[Frame::Batch { leaf, pack }])), "frame {at}, byte {byte}");
        }
    }
}

#[test]
fn unsigned_resigned_forged_empty_and_foreign_bundles_each_have_their_reason() {
    let world = World::small();
    let under = |note: &str| reasons_of(&encode(&world.frames(0..5, note)));
    let signed = |name, host| {
        let log = Log::new(name, key_of(host).verifying_key()).unwrap();
        log.sign(&key_of(host), world.checkpoint()).note().to_owned()
    };
    let note = world.note();
    assert_eq!(under(Note::parse(&note).unwrap().text), [Reason::Unsigned]);
    assert_eq!(under(&signed("countersign/acme", ANNA)), [Reason::OtherKey]);
    assert_eq!(under(&note.replace("\n5\n", "\n6\n")), [Reason::SignatureForged]);
    assert_eq!(under(&signed("countersign/globex", Id::SERVICE)), [Reason::OtherLog]);

    let headed =
        |tenant, range| {
            reasons_of(&world.bundle_with(|frames| {
                frames[0] = Frame::Header(Header { tenant, range, proofs_only: false })
            }))
        };
    assert_eq!(headed(ANNA, 0..5), [Reason::OtherLog]);
    assert_eq!(headed(TENANT, 0..0), [Reason::Empty]);
    assert_eq!(headed(TENANT, 0..i64::MAX as u64), [Reason::Unreadable]);
}

#[test]
fn what_is_no_bundle_is_an_error_and_a_cut_one_says_so() {
    assert!(matches!(verify::bundle(&b""[..], trust(), None), Err(ReadError::Empty)));
    assert!(matches!(verify::bundle(&b"PK\x03\x04"[..], trust(), None), Err(ReadError::NotABundle)));
    let report = check(&World::small().bundle()[..700]);
    assert_eq!(reasons(&report), [Reason::Unreadable]);
    assert!(report.problems[0].detail.contains("cut short"));
    assert_eq!(reasons_of(&encode(&[])), [Reason::Incomplete]);
}

#[test]
fn absurd_sizes_are_refused_without_reading_on() {
    let mut source = &[&b"countersign bundle v1\n\x05\xff\xff\xff\xff"[..], &vec![0; 2 << 20]].concat()[..];
    let report = verify::bundle(&mut source, trust(), None).unwrap();
    assert!(report.problems[0].detail.contains("limit of 1 MiB"));
    assert!(source.len() > 1 << 20, "no more than a buffer's worth is read");

    let world = World::small();
    let starting_with =
        |frame: Frame<'static>| reasons_of(&world.bundle_with(|frames| frames.insert(2, frame)));
    assert_eq!(starting_with(Frame::Subtree { height: 255, hash: [0; 32] }), [Reason::Unreadable]);
    assert_eq!(starting_with(Frame::Subtree { height: 62, hash: [0; 32] }), [Reason::RootDiffers]);
    assert_eq!(starting_with(Frame::Gap(i64::MAX as u64)), [Reason::LeavesMissing, Reason::RootDiffers]);
}

#[test]
fn a_bundle_cannot_make_the_verifier_remember_a_root_for_each_leaf() {
    let mut world = World::small();
    (0..20).for_each(|_| world.ship(ANNA, 1));
    let marked = world.bundle_with(|frames| {
        let second = frames.iter().position(|frame| *frame == Frame::EndOfWalk).unwrap() + 1;
        (second..frames.len()).rev().for_each(|at| frames.insert(at, Frame::Mark));
    });
    assert_eq!(reasons_of(&world.bundle()), []);
    assert!(check(&marked).problems[0].detail.contains("list of marks"));
}

#[test]
fn a_quorum_counts_each_trusted_witness_once() {
    let world = World::small();
    let under = |note: &str| {
        let trust = Trust { witnesses: vec![witness(50).0, witness(51).0], quorum: 2, ..trust() };
        reasons(&verify::bundle(&encode(&world.frames(0..5, note))[..], trust, None).unwrap())
    };
    assert_eq!(under(&cosigned(&world.note(), &[50, 51])), []);
    for too_few in [&[][..], &[50], &[50, 50], &[50, 52]] {
        assert_eq!(under(&cosigned(&world.note(), too_few)), [Reason::QuorumNotMet]);
    }
    let (key, secret) = witness(51);
    let borrowed = key.cosign(&secret, "another checkpoint\n", Default::default());
    assert_eq!(under(&(cosigned(&world.note(), &[50]) + &borrowed)), [Reason::SignatureForged]);
}

#[test]
fn a_disclosed_key_must_open_the_record_that_it_names() {
    let world = World::small();
    let disclosing =
        |key: Frame<'static>| check(&world.bundle_with(|frames| frames.insert(frames.len() - 2, key)));
    let [shown] = &disclosing(world.key(4, 0)).disclosed[..] else { panic!("one record") };
    assert_eq!((shown.host, shown.sequence, &shown.event), (ANNA, 3, &event().to_json()));

    let false_key = Frame::Key { sequence: 3, key: RecordKey::from_bytes([1; 32]) };
    assert_eq!(reasons(&disclosing(false_key)), [Reason::DisclosureFalse]);
    assert_eq!(reasons(&disclosing(world.key(2, 0))), [Reason::DisclosureFalse]);
    let dangling = world.bundle_with(|frames| frames.insert(frames.len() - 1, world.key(4, 0)));
    assert_eq!(reasons_of(&dangling), [Reason::Unreadable]);
}

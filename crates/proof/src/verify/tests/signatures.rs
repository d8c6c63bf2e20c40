//! What skipping signatures lets a server get away with, though it holds the log's key.

use countersign_record::schema::{RangeLost, notice::Kind};

use super::*;
use crate::{pack::Entry, verify};

fn by_last_heads(bundle: &[u8]) -> Report {
    verify::bundle_by_last_heads(bundle, trust(), None).unwrap()
}

/// Anna's heads name no checkpoint, so that nothing but their signatures stands in the way.
fn world() -> World {
    let mut world = World::small();
    world.log.truncate(2);
    let anna = world.writers.get_mut(&ANNA).unwrap();
    (anna.tip, anna.seen) = (crate::chain::Tip::genesis(TENANT, ANNA), None);
    (0..3).for_each(|record| world.append(ANNA, &[vec![1, record]]));
    world
}

fn forge(world: &mut World, leaf: usize) {
    let head = world.log[leaf].head();
    world.log[leaf].sign_again(head, &key_of(BORIS));
}

#[test]
fn the_last_head_of_every_range_must_be_signed() {
    for leaf in 2..5 {
        let mut world = world();
        forge(&mut world, leaf);
        let note = world.note();
        for end in 3..=5 {
            let bundle = encode(&world.frames(0..end, &note));
            assert_eq!(by_last_heads(&bundle).ok, leaf as u64 + 1 != end, "leaf {leaf} of {end}");
            assert_eq!(check(&bundle).ok, leaf as u64 >= end);
        }
    }
    assert_eq!(by_last_heads(&world().bundle()).signatures_skipped, 3);
}

#[test]
fn no_byte_of_a_record_can_change_under_new_heads_and_a_new_checkpoint() {
    for (changed, forged_heads) in (0..3).flat_map(|changed| (0..8).map(move |heads| (changed, heads))) {
        let (honest, mut world) = (world(), world());
        let mut tip = crate::chain::Tip::genesis(TENANT, ANNA);
        for record in 0..3 {
            let mut pack = crate::pack::Builder::after(tip);
            tip = pack.push(Entry::Present(&[1, if record == changed { 9 } else { record }]));
            let leaf = 2 + usize::from(record);
            world.log[leaf].pack = pack.finish();
            if forged_heads >> record & 1 == 1 {
                world.log[leaf]
                    .sign_again(crate::head::Head { tip, ..honest.log[leaf].head() }, &key_of(BORIS));
            }
        }
        assert!(!by_last_heads(&world.bundle()).ok, "record {changed}, heads {forged_heads:03b}");
    }
}

#[test]
fn a_head_before_a_loss_must_be_signed_since_no_link_covers_it() {
    let mut world = world();
    let lost = world.log[4].head().tip;
    world.restore(4);
    let (first_sequence, last_sequence, last_link) = (3, 3, lost.link.into());
    world.notice(Kind::RangeLost(RangeLost {
        chain: ANNA.to_vec(),
        first_sequence,
        last_sequence,
        last_link,
    }));
    world.append(ANNA, &[vec![1]]);
    assert!(by_last_heads(&world.bundle()).ok);
    forge(&mut world, 3);
    assert_eq!(reasons(&by_last_heads(&world.bundle())), [Reason::HeadForged]);
}

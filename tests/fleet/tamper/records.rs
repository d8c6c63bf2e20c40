//! The database's owner changes what lies under the second host's head for records 7 to 10.

use countersign_proof::{
    Digest,
    chain::Tip,
    pack::{self, Entry},
};

use super::*;

async fn caught(fleet: &Fleet, hosts: &mut [Host; 3], reason: Reason, sequence: u64) {
    let problem = (reason, Some(hosts[1].id), Some(sequence));
    assert_server_finds(fleet, &[("broken_chain", problem)]).await;
    assert_ingestion_goes_on(fleet, hosts).await;
    assert_stranger_finds(fleet, &[problem]).await;
}

async fn records_caught(edit: impl FnOnce(&mut Vec<Vec<u8>>), reason: Reason, sequence: u64) {
    let (fleet, mut hosts) = Fleet::with_history().await;
    fleet.owner().edit_records(hosts[1].id, 7, edit).await;
    caught(&fleet, &mut hosts, reason, sequence).await;
}

async fn pack_caught(edit: impl FnOnce(Tip, &[u8]) -> Vec<u8>, reason: Reason, sequence: u64) {
    let (fleet, mut hosts) = Fleet::with_history().await;
    fleet.owner().edit_batch(hosts[1].id, 7, edit).await;
    caught(&fleet, &mut hosts, reason, sequence).await;
}

fn second_as_digest(pack: &[u8], stand_in: fn(Digest) -> Entry<'static>) -> Vec<u8> {
    pack::rewrite(pack, |at, entry| if at == 1 { stand_in(entry.digest()) } else { entry }).unwrap()
}

#[tokio::test]
async fn a_changed_record() {
    records_caught(|records| *records[2].last_mut().unwrap() ^= 1, Reason::RecordDiffers, 9).await;
}

#[tokio::test]
async fn a_removed_record() {
    records_caught(|records| _ = records.remove(1), Reason::RecordDiffers, 8).await;
}

#[tokio::test]
async fn reordered_records() {
    records_caught(|records| records.swap(2, 3), Reason::RecordDiffers, 9).await;
}

#[tokio::test]
async fn an_inserted_record() {
    records_caught(|records| records.insert(1, records[0].clone()), Reason::RecordDiffers, 8).await;
}

#[tokio::test]
async fn a_record_added_past_the_head() {
    records_caught(|records| records.push(records[0].clone()), Reason::RecordsSurplus, 11).await;
}

#[tokio::test]
async fn a_chain_whose_last_records_are_cut() {
    records_caught(|records| records.truncate(2), Reason::RecordsMissing, 9).await;
}

#[tokio::test]
async fn a_changed_record_with_every_link_worked_out_again() {
    let relink = |before, pack: &[u8]| {
        let mut forged = pack::Builder::after(before);
        for (at, entry) in pack::entries(pack).enumerate() {
            forged.push(if at == 2 { Entry::Present(b"forged") } else { entry.unwrap() });
        }
        forged.finish()
    };
    pack_caught(relink, Reason::RecordsRewritten, 7).await;
}

#[tokio::test]
async fn a_record_replaced_by_its_digest_with_no_certificate() {
    pack_caught(|_, pack| second_as_digest(pack, Entry::Removed), Reason::RecordUncertified, 8).await;
}

/// A bundle of proofs withholds every record, so it is the one place where this can't show.
#[tokio::test]
async fn a_deleted_record_passed_off_as_withheld() {
    let (fleet, [_, host, _]) = Fleet::with_history().await;
    fleet.owner().edit_batch(host.id, 7, |_, pack| second_as_digest(pack, Entry::Withheld)).await;
    let problem = (Reason::RecordUncertified, Some(host.id), Some(8));
    assert_server_finds(&fleet, &[("broken_chain", problem)]).await;
    assert_eq!(problems(&fleet.api.verify_export(json!({}), None).await), [problem]);
}

#[tokio::test]
async fn all_records_of_a_host_removed() {
    let (fleet, mut hosts) = Fleet::with_history().await;
    fleet.database.drop_packs(|batch| batch.chain == hosts[1].id).await;
    caught(&fleet, &mut hosts, Reason::RecordsMissing, 1).await;
}

#[tokio::test]
async fn a_changed_service_record() {
    let (fleet, mut hosts) = Fleet::with_history().await;
    fleet.owner().edit_records(Id::SERVICE, 2, |records| *records[0].last_mut().unwrap() ^= 1).await;
    let problem = (Reason::RecordDiffers, Some(Id::SERVICE), Some(2));
    assert_server_finds(&fleet, &[("broken_chain", problem)]).await;
    assert_ingestion_goes_on(&fleet, &mut hosts).await;
    assert_stranger_finds(&fleet, &[problem]).await;
}

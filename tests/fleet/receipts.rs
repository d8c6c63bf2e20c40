//! A checkpoint follows each commit, and gateways check and remember it.

use countersign_proof::head::Leaf;

use crate::harness::{Fleet, Network, eventually};

#[tokio::test]
async fn a_checkpoint_follows_each_commit_and_the_next_head_names_it() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    for _ in 0..3 {
        // Nothing asks for a checkpoint here, and the server's clock stands still.
        fleet.ship_actions(&mut host, 1).await;
        assert_eq!(
            fleet.database.number("SELECT size - split_part(checkpoint, E'\\n', 2)::bigint FROM logs").await,
            0
        );
    }
    let verified = fleet.api.checkpoint().await;

    host.crash().await;
    host.start().await;
    host.act(1).await;
    fleet.ship_actions(&mut host, 0).await;
    let newest = Leaf::parse(&fleet.database.batches().await.pop().unwrap().leaf).unwrap();
    assert_eq!(newest.head.claimed().seen, Some(*verified));
}

#[tokio::test]
async fn a_batch_whose_acknowledgement_was_lost_is_stored_once() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    host.connect();
    fleet.receipted(&host).await;

    host.set_network(Network::LosingReplies);
    host.begin_action().await;
    let stored = async || fleet.database.number("SELECT count(*) FROM attempts").await;
    eventually("the commit", async || (stored().await == 1).then_some(())).await;
    assert_eq!(host.status().acknowledged, Some(2));

    host.set_network(Network::Up);
    fleet.receipted(&host).await;
    assert_eq!((stored().await, fleet.api.verify().await.records), (1, 3));
}

//! Whatever a reader's page size, and whenever hosts commit, it meets each record once and in order.

use countersign_record::Id;
use serde_json::{Value, json};

use crate::harness::{Api, DAY, Fleet, Host};

struct Reader {
    query: &'static str,
    cursor: String,
    ids: Vec<String>,
}

impl Reader {
    fn new(query: &'static str) -> Reader {
        Reader { query, cursor: String::new(), ids: Vec::new() }
    }

    /// Whether more follows.
    async fn read_page(&mut self, api: &Api) -> bool {
        let page = api.get(&format!("/v1/feed?{}&cursor={}", self.query, self.cursor)).await;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.ids.extend(page["items"].as_array().unwrap().iter().map(|item| text(&item["id"])));
        self.cursor = text(&page["next_cursor"]);
        page["more"] == true
    }
}

#[tokio::test]
async fn readers_meet_each_record_once_while_hosts_ship() {
    let fleet = Fleet::start().await;
    let [mut a, mut b, mut c] = fleet.enroll().await;
    // One large batch, so that pages also end inside a leaf.
    a.act(10).await;
    let mut readers = ["limit=1", "limit=7", "limit=1000"].map(Reader::new);
    let is_shipping = std::cell::Cell::new(true);
    let ship = async |host: &mut Host| {
        host.connect();
        for _ in 0..15 {
            host.act(1).await;
            host.acknowledged().await;
        }
    };
    let read = async |reader: &mut Reader| loop {
        let was_shipping = is_shipping.get();
        if !reader.read_page(&fleet.api).await && !was_shipping {
            break;
        }
    };
    let [one, seven, thousand] = &mut readers;
    let ship_all = async {
        tokio::join!(ship(&mut a), ship(&mut b), ship(&mut c));
        is_shipping.set(false);
    };
    tokio::join!(ship_all, read(one), read(seven), read(thousand));

    let mut committed = Vec::new();
    for batch in fleet.database.batches().await.iter().filter(|batch| batch.chain != Id::SERVICE) {
        committed.extend(batch.entries().map(|(sequence, _)| format!("{}.{sequence}", batch.chain)));
    }
    assert_eq!(committed.len() as u64, a.sequence + b.sequence + c.sequence);
    for reader in readers {
        assert_eq!(reader.ids, committed, "{}", reader.query);
    }
}

#[tokio::test]
async fn a_page_ends_before_it_has_opened_too_much_and_the_next_goes_on() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    host.act(1030).await;
    host.connect();
    host.stop().await;
    host.start().await;
    fleet.ship_actions(&mut host, 0).await;

    let mut reader = Reader::new("kind=session_ended");
    assert!(reader.read_page(&fleet.api).await);
    assert_eq!(reader.ids, [""; 0]);
    assert!(!reader.read_page(&fleet.api).await);
    assert_eq!(reader.ids, [format!("{}.2063", host.id)]);
}

#[tokio::test]
async fn a_cursor_outlasts_expiry_and_erasure_and_what_they_deleted_is_gone() {
    let fleet = Fleet::configured("[retention]\nwaiting_period = '0s'\ncheck_every = '3650d'").await;
    let ([mut kept], [mut erased]) = (fleet.enroll().await, fleet.enroll_for(Some("erin")).await);
    fleet.ship_actions(&mut kept, 2).await;
    let mut reader = Reader::new("limit=1");
    assert!(reader.read_page(&fleet.api).await);
    for clock in [&fleet.clock, &kept.clock, &erased.clock] {
        clock.advance(DAY * 3);
    }
    fleet.ship_actions(&mut erased, 1).await;
    fleet.ship_actions(&mut kept, 1).await;

    let policy = json!({ "keep": "2d", "requirement": "A test", "owner": "ada" });
    fleet.api.post("/v1/retention/policies", policy).await;
    fleet.api.post("/v1/retention/runs?wait=true", json!({})).await;
    fleet.api.post("/v1/erasures", json!({ "person": "erin", "reason": "They asked" })).await;
    while reader.read_page(&fleet.api).await {}
    // That a gateway started names nobody, and is not erased.
    let left = [(&kept, 1), (&erased, 1), (&kept, 7), (&kept, 8)];
    assert_eq!(reader.ids, left.map(|(host, sequence)| format!("{}.{sequence}", host.id)));
}

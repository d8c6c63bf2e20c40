//! A host that disappears is reported. One that stopped, or has nothing to say, is not.

use countersign_clock::Clock;
use countersign_gateway::{job, link};
use countersign_ipc::home::Home;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{DAY, Fleet, HOUR, Host, MINUTE, PATIENCE, eventually};

/// Returns once the server has looked for silent hosts at the present time or later.
async fn findings_after_a_look(fleet: &Fleet) -> Vec<Value> {
    // Each look ends by resolving a failed delivery that is none, and the first to end may have begun too early.
    for _ in 0..2 {
        let plant = "INSERT INTO findings (tenant, id, kind, detail, evidence, found_ms)
                     SELECT tenant, gen_random_uuid(), 'delivery_failed', '', '{}', 0 FROM logs";
        fleet.database.change(plant).await;
        eventually("a scheduled look", async || {
            let open = "SELECT count(*) FROM findings WHERE kind = 'delivery_failed' AND resolved_ms IS NULL";
            (fleet.database.number(open).await == 0).then_some(()).or_else(|| {
                fleet.clock.advance(MINUTE / 10);
                None
            })
        })
        .await;
    }
    fleet.api.findings().await.into_iter().filter(|it| it["kind"] != "delivery_failed").collect()
}

async fn state(fleet: &Fleet, host: &Host) -> Value {
    fleet.api.get(&format!("/v1/hosts/{}", host.id)).await["state"].take()
}

#[tokio::test]
async fn a_disappearance_is_told_from_a_clean_stop() {
    let (fleet, [mut stopped, mut vanished, mut busy]) = Fleet::with_history().await;
    stopped.connect();
    stopped.stop().await;
    fleet.clock.advance(DAY * 20);
    fleet.ship_actions(&mut busy, 1).await;
    assert_eq!(findings_after_a_look(&fleet).await, [] as [Value; 0]);

    fleet.clock.advance(DAY * 11);
    let [finding] = &findings_after_a_look(&fleet).await[..] else { panic!("expected one finding") };
    assert_eq!(
        (&finding["kind"], &finding["host_name"]),
        (&"silent_host".into(), &vanished.name.as_str().into())
    );
    assert_eq!(finding["evidence"]["last_sequence"], 10);
    let states = [state(&fleet, &stopped).await, state(&fleet, &vanished).await, state(&fleet, &busy).await];
    assert_eq!(states, ["stopped", "silent", "active"]);

    fleet.ship_actions(&mut vanished, 1).await;
    assert!(findings_after_a_look(&fleet).await[0]["resolved_at"].is_string());
}

#[tokio::test]
async fn a_connected_host_with_nothing_to_say_is_not_silent() {
    let fleet = Fleet::configured("[integrity]\nsilent_after = '4h'").await;
    let [mut idle] = fleet.enroll().await;
    idle.connect();
    fleet.receipted(&idle).await;
    for _ in 0..3 {
        fleet.clock.advance(HOUR * 2);
        let now = fleet.clock.now().ms().unsigned_abs();
        let contact = "SELECT max(contact_ms) FROM chains";
        eventually("a contact", async || (fleet.database.number(contact).await == now).then_some(())).await;
    }
    assert_eq!(findings_after_a_look(&fleet).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_server_clock_that_jumps_ahead_makes_no_host_silent() {
    let (fleet, _hosts) = Fleet::with_history().await;
    fleet.clock.set_wall(fleet.clock.now() + DAY * 400);
    assert_eq!(findings_after_a_look(&fleet).await, [] as [Value; 0]);
    fleet.clock.advance(DAY * 31);
    assert_eq!(findings_after_a_look(&fleet).await.len(), 3, "real silence still counts");
}

#[tokio::test]
async fn a_ci_job_is_never_silent_even_if_it_is_killed() {
    let (fleet, folder) = (Fleet::start().await, TempDir::new().unwrap());
    let enrollment = fleet.api.post("/v1/enrollments", json!({ "uses": 2 })).await;
    let homes = ["finished", "killed"].map(|name| Home::at(folder.path().join(name)));
    for home in &homes {
        let newcomer = link::Newcomer {
            host_name: "runner",
            local_account: "ci",
            is_ephemeral: true,
            ..Default::default()
        };
        link::enroll(home, enrollment["token"].as_str().unwrap(), newcomer).await.unwrap();
    }
    let retire = async |home| {
        let retiring = job::retire(home, MINUTE, Clock::manual(fleet.clock.now()));
        tokio::time::timeout(PATIENCE, retiring).await.expect("the first try succeeds").unwrap();
    };
    let state = async |home: &Home| {
        fleet.api.get(&format!("/v1/hosts/{}", home.enrollment().unwrap().host)).await["state"].take()
    };
    // The second time is as after a lost answer.
    retire(&homes[0]).await;
    retire(&homes[0]).await;
    fleet.clock.advance(DAY * 20);
    assert_eq!(findings_after_a_look(&fleet).await, [] as [Value; 0]);
    assert_eq!([state(&homes[0]).await, state(&homes[1]).await], ["retired", "active"]);

    fleet.clock.advance(DAY * 11);
    assert_eq!(findings_after_a_look(&fleet).await, [] as [Value; 0]);
    assert_eq!([state(&homes[0]).await, state(&homes[1]).await], ["retired", "abandoned"]);
    assert!(fleet.api.verify().await.ok);
}

#[tokio::test]
async fn connecting_and_hanging_up_is_no_contact() {
    let (mut fleet, [mut stuck, ..]) = Fleet::with_history().await;
    // Otherwise the days may pass before the server has seen a gateway hang up.
    let end_connections = async |fleet: &mut Fleet| {
        fleet.stop_server().await;
        fleet.start_server().await;
    };
    end_connections(&mut fleet).await;
    for _ in 0..2 {
        fleet.clock.advance(DAY * 16);
        stuck.connect();
        stuck.until("a connection", |status| status.connected).await;
        stuck.crash().await;
        stuck.reopen().await;
        end_connections(&mut fleet).await;
    }
    assert_eq!(findings_after_a_look(&fleet).await.len(), 3);
    assert_eq!(state(&fleet, &stuck).await, "silent");
}

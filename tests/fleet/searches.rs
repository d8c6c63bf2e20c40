//! Whichever index a search takes, it gives what going through every attempt would.

use std::{collections::BTreeMap, time::Duration};

use countersign_record::{Id, Time, schema::Effect};
use serde_json::Value;

use crate::harness::{DAY, Fleet, HOUR, Host, events};

/// Enough actors and shapes to count as large sets, some used only long ago, in bursts and across days.
async fn varied_history(host: &mut Host, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for number in 0..180 {
        let mut started = events::started(Id::from_bytes([number / 40; 16]), Id::random());
        let (actor, action) = (started.actor.as_mut().unwrap(), started.action.as_mut().unwrap());
        actor.program = if number < 110 { "early" } else { ["late", "other"][rng.usize(..2)] }.into();
        actor.executable_digest = Some(vec![if rng.bool() { number } else { 255 - number }; 32]);
        action.destination = Some(format!("api{}.example.com", rng.u8(..3)));
        action.name = format!("contract_{}", rng.u8(..100));
        action.effect = if number < 160 { Effect::Write } else { Effect::Read }.into();
        let started = host.begin(started).await;
        if number % 7 > 0 {
            host.finish(started).await;
        }
        host.clock.advance([Duration::ZERO, Duration::from_secs(1), HOUR / 4, HOUR][rng.usize(..4)]);
    }
    host.connect();
    host.acknowledged().await;
}

fn selects(query: &str, item: &Value) -> bool {
    query.split('&').filter_map(|pair| pair.split_once('=')).all(|(name, value)| {
        let time = || item["occurred_at"].as_str().unwrap().parse::<Time>().unwrap();
        match name {
            "since" => time() >= value.parse().unwrap(),
            "until" => time() < value.parse().unwrap(),
            "session" => item["actor"]["process_session"] == value,
            "account" => item["actor"]["local_account"] == value,
            "host" | "program" => item["actor"][name] == value,
            "category" => item["result"][name] == value,
            _ => item["action"][name] == value,
        }
    })
}

#[tokio::test]
async fn pages_and_counts_agree_with_the_whole_list() {
    let fleet = Fleet::start().await;
    let (start, [mut a, mut b]) = (fleet.clock.now(), fleet.enroll().await);
    tokio::join!(varied_history(&mut a, 1), varied_history(&mut b, 2));
    // A restart turns what was still running into `interrupted`, which the counts must follow.
    b.crash().await;
    b.start().await;
    b.connect();
    b.acknowledged().await;
    let all = fleet.api.list("/v1/actions?limit=1000").await;
    assert_eq!(all.len(), 360);

    let period = format!("since={}&until={}", start + HOUR, start + DAY * 2);
    let session = format!("session={}", Id::from_bytes([1; 16]));
    let filters = [
        "program=early",
        "program=late",
        "account=dana",
        "host=laptop-1",
        "effect=write",
        "effect=read",
        "destination=api1.example.com",
        "category=running",
        "category=interrupted",
        "category=completed",
        "program=early&destination=api2.example.com",
        "host=laptop-2&category=interrupted",
        &session,
        "",
    ];
    for query in filters.into_iter().flat_map(|filter| [filter.into(), format!("{filter}&{period}")]) {
        let expected: Vec<_> = all.iter().filter(|item| selects(&query, item)).collect();
        assert!(!expected.is_empty() || query.contains("since"), "{query}");
        for limit in [7, 100] {
            let listed = fleet.api.list(&format!("/v1/actions?limit={limit}&{query}")).await;
            assert!(listed.iter().eq(expected.iter().copied()), "{query}, in pages of {limit}");
        }
        let mut by_day = BTreeMap::<_, u64>::new();
        for item in expected {
            let key = [&item["occurred_at"], &item["action"]["effect"], &item["result"]["category"]];
            *by_day.entry(day_effect_and_category(key)).or_default() += 1;
        }
        let stats = fleet.api.get(&format!("/v1/stats?{query}")).await;
        let counted = stats["items"].as_array().unwrap().iter().map(|it| {
            (
                day_effect_and_category([&it["start"], &it["effect"], &it["category"]]),
                it["count"].as_u64().unwrap(),
            )
        });
        assert_eq!(counted.collect::<BTreeMap<_, _>>(), by_day, "{query}");
    }
}

#[tokio::test]
async fn a_page_is_whole_though_more_actors_match_than_are_listed() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    // In any order of reading, these leave room on the list for only some of the real ones.
    let idle_actors = format!(
        "INSERT INTO actors (tenant, id, host, account, program, lower_program)
         SELECT 1, {} + number, '{}', 'dana', 'early', 'early' FROM generate_series(1, 9950) number",
        -i64::MAX,
        host.id
    );
    fleet.database.change(&idle_actors).await;
    varied_history(&mut host, 1).await;
    let all = fleet.api.list("/v1/actions?limit=1000").await;
    let listed = fleet.api.list("/v1/actions?limit=7&program=early").await;
    assert_eq!(listed.len(), 110);
    assert!(listed.iter().eq(all.iter().filter(|item| selects("program=early", item))));
}

#[tokio::test]
async fn a_page_reaches_past_more_newer_rows_than_are_glanced_at() {
    let fleet = Fleet::start().await;
    let [mut host] = fleet.enroll().await;
    varied_history(&mut host, 1).await;
    let expected = fleet.api.list("/v1/actions?limit=1000&program=early").await;
    // With these, the glance ends among the rows that are wanted.
    fleet.database.copy_attempt("TABLE attempts ORDER BY occurred_ms DESC LIMIT 1", 9900).await;
    assert_eq!(expected.len(), 110);
    for limit in [7, 100] {
        assert_eq!(fleet.api.list(&format!("/v1/actions?limit={limit}&program=early")).await, expected);
    }
}

fn day_effect_and_category(values: [&Value; 3]) -> String {
    let [time, effect, category] = values.map(|value| value.as_str().unwrap());
    format!("{} {effect} {category}", &time[..10])
}

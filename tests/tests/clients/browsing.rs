//! The routes with which the page finds records, shows them, and changes a topic's settings.

use clattering_tests::{Broker, Http, Producer, TIMEOUT};
use rdkafka::producer::Producer as _;
use serde_json::{Value, json};

/// Follows a search to its end. It returns `PARTITION@OFFSET` of each match, with a `|` between
/// the matches of two requests.
pub fn search(http: &Http, topic: &str, query: &str) -> String {
    let (mut steps, mut cursor, mut progress) = (Vec::new(), String::new(), 0.0);
    loop {
        let reply = http.json(&format!("GET /api/topics/{topic}/search?{query}{cursor}"), "");
        let records = reply["records"].as_array().unwrap().iter();
        let places = records.map(|it| format!("{}@{}", it["partition"], it["offset"]));
        steps.push(Vec::from_iter(places).join(" "));
        assert!(reply["progress"].as_f64().unwrap() >= progress, "{reply}");
        progress = reply["progress"].as_f64().unwrap();
        let Some(next) = reply["cursor"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    assert!(progress >= 1.0);
    steps.retain(|it| !it.is_empty());
    steps.join("|")
}

/// A slow machine may end a request anywhere, so this leaves out where the requests ended.
fn found(http: &Http, query: &str) -> String {
    search(http, "t", query).replace('|', " ")
}

fn write(http: &Http, records: &Value) {
    http.json("POST /api/topics/t/records", &json!({ "records": records }).to_string());
}

#[track_caller]
fn refusal(http: &Http, request: &str, body: &str) -> (u16, String) {
    let (status, reply) = http.send(request, &[], body);
    (status, reply.parse::<Value>().unwrap()["error"].as_str().unwrap().to_owned())
}

#[test]
fn a_search_takes_each_condition_and_goes_on_from_its_cursor() {
    let broker = Broker::builder().topic("t", 4).set("log.retention.ms", "-1").start();
    let (http, headers) = (broker.http(), json!([{"key": "trace", "value": "a=b"}]));
    let records = json!([
        {"partition": 0, "timestamp_ms": 30, "key": "ann", "value": "green tea"},
        {"partition": 0, "timestamp_ms": 10, "key": "anna", "value": "jam"},
        {"partition": 0, "timestamp_ms": 20, "key": "bob", "value": "tea", "headers": headers},
        {"partition": 2, "timestamp_ms": 40, "key": "ann", "value": "tea"},
    ]);
    write(&http, &records);
    Producer::with(&broker, &[("compression.type", "gzip")]).send_values(
        "t",
        3,
        &["rye".repeat(99)],
    );
    for (query, expected) in [
        ("key=ann", "0@0 2@0"),
        ("text=tea", "0@0 0@2 2@0"),
        ("text=n+t", "0@0"),
        ("text=ryeryeryerye", "3@0"),
        ("header=trace", "0@2"),
        ("header=trace%3Da%3Db", "0@2"),
        ("header=trace%3Da", ""),
        ("key=ann&text=green", "0@0"),
        ("text=tea&partition=2", "2@0"),
        ("from_timestamp_ms=20&to_timestamp_ms=30", "0@0 0@2"),
        ("from_timestamp_ms=31&text=tea", "2@0"),
    ] {
        assert_eq!(found(&http, query), expected, "{query}");
    }
    assert_eq!(search(&http, "t", "limit=1"), "0@0|0@1|0@2|2@0|3@0");

    // A search does not follow the records that come after it has reached their partition.
    let first = http.json("GET /api/topics/t/search?partition=0&limit=1", "");
    write(&http, &json!([{"partition": 0}]));
    let cursor = first["cursor"].as_str().unwrap();
    let rest = http.json(&format!("GET /api/topics/t/search?partition=0&cursor={cursor}"), "");
    assert!(rest["records"].as_array().unwrap().iter().all(|it| it["offset"] != 3), "{rest}");

    for (query, status, cause) in [
        ("cursor=9", 400, "is no cursor of this search"),
        ("cursor=0-1", 400, "is no cursor of this search"),
        ("partition=2147483647", 404, "it has no partition 2147483647"),
        ("limit=0", 400, "limit must be 1 to 500"),
        ("limit=1.5", 400, "limit: it must be a whole number"),
        ("from_timestamp_ms=2&to_timestamp_ms=1", 400, "ends before it starts"),
    ] {
        let refused = refusal(&http, &format!("GET /api/topics/t/search?{query}"), "");
        assert!(refused.0 == status && refused.1.contains(cause), "{query} gave {refused:?}");
    }
}

#[test]
fn large_matches_end_a_request_early_and_each_can_be_read_whole() {
    let broker = Broker::builder().topic("t", 1).start();
    let (http, value) = (broker.http(), "x".repeat(900_000));
    let headers = vec![json!({"key": "h", "value": "v"}); 30];
    write(&http, &vec![json!({"value": value, "headers": headers}); 6].into());
    let steps = search(&http, "t", "text=x");
    assert!(steps.contains('|') && steps.ends_with("0@5"), "{steps}");
    let whole = http.json("GET /api/topics/t/partitions/0/records/5", "");
    assert!(whole["value"] == value && whole["headers"].as_array().unwrap().len() == 30);
}

#[test]
fn only_committed_records_are_shown_however_many_aborted_ones_follow() {
    let broker = Broker::builder().topic("t", 1).start();
    let (http, producer) = (broker.http(), Producer::transactional(&broker, "x"));
    let client = producer.client();
    for (count, commits) in [(10, true), (300, false), (2, true), (300, false)] {
        client.begin_transaction().unwrap();
        producer.send_values("t", 0, &vec!["v".to_owned(); count]);
        if commits {
            client.commit_transaction(TIMEOUT)
        } else {
            client.abort_transaction(TIMEOUT)
        }
        .unwrap();
    }
    client.begin_transaction().unwrap();
    let open = producer.send_values("t", 0, &["v".to_owned()])[0];
    let offsets = |query: &str| {
        let reply = http.json(&format!("GET /api/topics/t/partitions/0/records?{query}"), "");
        Value::from_iter(reply["records"].as_array().unwrap().iter().map(|it| it["offset"].clone()))
    };
    assert_eq!(offsets(""), json!([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 312, 313]));
    assert_eq!(offsets("limit=3"), json!([9, 312, 313]));
    assert_eq!(offsets("limit=2&before=313"), json!([9, 312]));
    assert_eq!(offsets("before=-9223372036854775808"), json!([]));
    assert_eq!(found(&http, "text=v"), "0@0 0@1 0@2 0@3 0@4 0@5 0@6 0@7 0@8 0@9 0@312 0@313");
    for offset in [-1, 10, 11, open, i64::MAX] {
        let request = format!("GET /api/topics/t/partitions/0/records/{offset}");
        assert_eq!(refusal(&http, &request, "").0, 404, "{offset}");
    }
    let refused = refusal(&http, "GET /api/topics/t/partitions/1.5/records", "");
    assert_eq!(
        refused,
        (400, r#""1.5" in the path is not a whole number, or is too large"#.into())
    );
}

#[test]
fn a_topics_settings_show_their_sources_and_change_together() {
    let broker = Broker::builder().topic("t", 1).set("log.retention.ms", "7000").start();
    let (http, post) = (broker.http(), "POST /api/topics/t/configs");
    let setting = |name: &str| {
        let reply = http.json("GET /api/topics/t/configs", "");
        let found = reply["configs"].as_array().unwrap().iter().find(|it| it["name"] == name);
        format!("{} {}", found.unwrap()["value"], found.unwrap()["source"]).replace('"', "")
    };
    assert_eq!(setting("cleanup.policy"), "delete default");
    http.json(post, r#"{"configs": {"retention.ms": "9"}, "dry_run": true}"#);
    let refused = refusal(&http, post, r#"{"configs": {"retention.ms": "9", "segment.ms": "x"}}"#);
    assert!(refused.0 == 400 && refused.1.contains("segment.ms"), "{refused:?}");
    assert_eq!(setting("retention.ms"), "7000 static");
    http.json(post, r#"{"configs": {"retention.ms": "9"}}"#);
    assert_eq!(setting("retention.ms"), "9 topic");
    http.json(post, r#"{"configs": {"retention.ms": null}}"#);
    assert_eq!(setting("retention.ms"), "7000 static");
    assert_eq!(refusal(&http, "GET /api/topics/u/configs", "").0, 404);
}

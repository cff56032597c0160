//! The JSON of every route and command, and the metrics. A line of `surface.txt` may be added, but
//! none may be removed or changed.

use std::collections::{BTreeMap, BTreeSet};

use clattering_tests::{Admin, Broker, Member, Producer, wait_for_shares, wait_until};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::FutureRecord;
use serde_json::Value;

use crate::insight::{await_dead_letter, troubled_group};

const ROUTES: [(&str, &str); 43] = [
    ("GET /api/cluster", ""),
    ("GET /api/nodes", ""),
    ("GET /api/groups", ""),
    ("GET /api/groups/g", ""),
    ("GET /api/groups/g/rebalances?last=9&max_moved=9", ""),
    ("GET /api/groups/g/doctor?patience_seconds=3600", ""),
    ("GET /api/topics", ""),
    ("GET /api/topics/t", ""),
    ("GET /api/topics/t/partitions/0/records?offset=0&limit=1", ""),
    (
        "POST /api/faults",
        r#"{"api": "Produce", "topic": "t", "partition": 0, "client_id": "c", "error": "NONE", "delay_ms": 1, "when": "after", "count": 1}"#,
    ),
    ("GET /api/faults", ""),
    ("DELETE /api/faults/1", ""),
    ("DELETE /api/faults", ""),
    ("GET /api/groups/paused", ""),
    (
        "POST /api/groups/g/pause",
        r#"{"topics": [{"topic": "t", "partitions": [0]}], "dry_run": true}"#,
    ),
    (
        "POST /api/groups/paused/reset-offsets",
        r#"{"to_earliest": true, "evict": true, "timeout_ms": 9000}"#,
    ),
    (
        "POST /api/groups/paused/skip",
        r#"{"topic": "t", "partition": 0, "offset": 0, "copy_to": "v"}"#,
    ),
    ("POST /api/groups/paused/resume", ""),
    ("POST /api/groups/g/force-rebalance", ""),
    ("POST /api/groups/g/evict", r#"{"member": "b"}"#),
    ("POST /api/topics", r#"{"topic": "w", "partitions": 1, "configs": {"retention.ms": "-1"}}"#),
    ("POST /api/topics/w/records", r#"{"records": [{"key": "k", "value_base64": "dg=="}]}"#),
    ("GET /api/topics/t/records?partition=0&offset=0", ""),
    ("GET /api/topics/t/search?key=k&header=h&text=v&from_timestamp_ms=0&partition=0&limit=9", ""),
    ("GET /api/topics/t/partitions/0/records/0", ""),
    ("GET /api/topics/t/configs", ""),
    ("POST /api/topics/w/configs", r#"{"configs": {"retention.ms": null}, "dry_run": true}"#),
    ("POST /api/groups/none/wait", r#"{"until": "stable", "members": 0, "timeout_ms": 9000}"#),
    ("GET /api/client-settings?group=g&protocol=classic&client=java", ""),
    ("GET /api/topics/t/partitions/0/leader", ""),
    ("POST /api/topics/t/partitions/0/leader", r#"{"node": 1}"#),
    ("GET /api/groups/g/coordinator", ""),
    ("GET /api/transactions/x/coordinator", ""),
    ("GET /api/nodes/1/faults", ""),
    ("DELETE /api/nodes/1/faults", ""),
    ("POST /api/clock/advance", r#"{"ms": 1}"#),
    ("GET /api/clock", ""),
    ("POST /api/nodes/1/stop", ""),
    ("POST /api/nodes/1/restart", ""),
    ("POST /api/stop", ""),
    ("POST /api/start", ""),
    ("POST /api/restart", ""),
    ("POST /api/reset", ""),
];
const COMMANDS: [&str; 13] = [
    "topics create u",
    "topics list",
    "topics describe t",
    "topics delete u",
    "groups list",
    "groups describe g",
    "groups why g",
    "groups doctor calm",
    "groups reset-offsets calm --to-earliest",
    "groups delete calm",
    "consume t --from-beginning --max-messages 1",
    "cluster nodes",
    "cluster moves",
];

/// A field's type is noted as `null` only if the field is null in each item of its list.
fn note_types(path: String, value: &Value, types: &mut BTreeMap<String, &str>) {
    let kind = match value {
        Value::Null => types.get(&path).copied().unwrap_or("null"),
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| note_types(format!("{path}[]"), item, types));
            "list"
        }
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, field)| note_types(format!("{path}.{name}"), field, types));
            "object"
        }
    };
    types.insert(path, kind);
}

fn shape(title: &str, value: &Value) -> String {
    let mut types = BTreeMap::new();
    note_types("$".into(), value, &mut types);
    format!("{title}\n")
        + &String::from_iter(types.iter().map(|(path, kind)| format!("    {path}: {kind}\n")))
}

/// Lists each metric's type, and the names of its labels.
fn metrics(text: &str) -> String {
    let describe = |line: &str| {
        let (name, rest) = line.split_once(['{', ' ']).unwrap();
        let labels = rest.split(',').filter_map(|label| Some(label.split_once('=')?.0));
        let kind = text.lines().find_map(|it| it.strip_prefix(&format!("# TYPE {name} ")));
        format!(
            "    {name}{{{}}}: {}\n",
            Vec::from_iter(labels).join(","),
            kind.unwrap_or("histogram")
        )
    };
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    format!("GET /metrics\n{}", String::from_iter(BTreeSet::from_iter(samples.map(describe))))
}

fn share_group_shapes() -> String {
    let broker = Broker::builder().topic("t", 1).topic("dlq.t", 1).start();
    let (http, _workers) = (broker.http(), troubled_group(broker.address()));
    await_dead_letter(&http);
    let scrape = http.send("GET /metrics", &[], "").1;
    let scrape = scrape.lines().filter(|line| line.contains("_sharegroup_"));
    let routes = ["GET /api/groups", "GET /api/groups/g"].map(|it| shape(it, &http.json(it, "")));
    let command =
        shape("clattering groups describe g --json", &broker.cli().json("groups describe g"));
    let metrics = metrics(&Vec::from_iter(scrape).join("\n"));
    format!("For a share group:\n{metrics}{}{command}", routes.concat())
}

fn schema_shapes() -> String {
    let broker = Broker::builder().start();
    let cli = broker.cli();
    let fields = ["", r#"{"name": "a", "type": "int", "default": 0}"#];
    let [old, new] =
        fields.map(|it| format!(r#"{{"type": "record", "name": "R", "fields": [{it}]}}"#));
    cli.feed("schemas register s - --format avro", &old);
    let sent = ["register", "check"].map(|it| (format!("schemas {it} s - --format avro"), &*new));
    let read = ["list", "show s", "compare s"].map(|it| (format!("schemas {it}"), ""));
    String::from_iter(sent.into_iter().chain(read).map(|(command, input)| {
        let printed = cli.feed(&format!("{command} --json"), input).concat();
        shape(&format!("clattering {command} --json"), &printed.parse().unwrap())
    }))
}

#[test]
fn json_and_metrics_have_the_shapes_that_were_released() {
    let broker = Broker::builder().topic("t", 1).arg("--faults").start();
    let (http, cli, admin) = (broker.http(), broker.cli(), Admin::new(&broker));
    let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("v") });
    Producer::new(&broker).send(FutureRecord::to("t").key("k").payload("v").headers(headers));
    admin.commit("g", "t", 0);
    admin.commit("calm", "t", 1);
    admin.commit("paused", "t", 1);
    cli.run("groups pause paused");
    // The second member takes the only partition from the first, which leaves the first idle.
    let join = |id| {
        let builder = Member::builder(broker.address(), "g").set("group.instance.id", id);
        builder.set("enable.auto.commit", "false").subscribe(&["t"])
    };
    let first = join("b");
    wait_for_shares(&[(&first, 1)]);
    let second = join("a");
    wait_for_shares(&[(&first, 0), (&second, 1)]);
    wait_until(
        "the story",
        || http.json("GET /api/groups/g/rebalances", ""),
        |it| it[1]["outcome"] == "stable",
    );

    let mut surface = metrics(&http.send("GET /metrics", &[], "").1);
    surface.extend(
        COMMANDS.map(|command| shape(&format!("clattering {command} --json"), &cli.json(command))),
    );
    surface.extend(ROUTES.map(|(route, body)| shape(route, &http.json(route, body))));
    surface +=
        &shape("A failure", &http.send("GET /api/groups/nobody", &[], "").1.parse().unwrap());
    surface += &share_group_shapes();
    surface += &schema_shapes();
    expect_test::expect_file!["surface.txt"].assert_eq(&surface);
}

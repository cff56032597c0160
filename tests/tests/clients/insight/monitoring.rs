//! The dashboard and the alert rules in `monitoring/`.

use std::process::Command;

use clattering_tests::Process;
use serde_json::{Value, json};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../monitoring");
const DASHBOARD: &str = include_str!("../../../../monitoring/dashboard.json");
const ALERTS: &str = include_str!("../../../../monitoring/alerts.yaml");

#[track_caller]
fn promtool(arguments: &[&str]) {
    let mut run = Process::spawn("promtool", Command::new("promtool").args(arguments));
    assert!(run.wait().success(), "{:#?}", run.stdout());
}

#[test]
fn each_alert_fires_when_it_should_and_each_panels_query_parses() {
    promtool(&["test", "rules", &format!("{DIRECTORY}/alerts_test.yaml")]);

    let dashboard: Value = DASHBOARD.replace("$__rate_interval", "1m").parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|it| it["targets"].as_array()).flatten().enumerate();
    let rules =
        targets.map(|(at, it)| json!({ "record": format!("panel:{at}"), "expr": it["expr"] }));
    let rules = Vec::from_iter(rules);
    assert!(rules.len() > 10);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "groups": [{ "name": "panels", "rules": rules }] }).to_string())
        .unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()]);
}

/// Another test shows that the manual names exactly the metrics that are served.
#[test]
fn they_use_only_metrics_that_the_manual_names() {
    let manual = include_str!("../../../../docs/observing.md");
    let words =
        [DASHBOARD, ALERTS].map(|it| it.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let words = words.into_iter().flatten();
    for name in words.filter(|it| it.starts_with("kafka_") || it.starts_with("clattering_")) {
        let name = name.trim_end_matches("_bucket").trim_end_matches("_count");
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

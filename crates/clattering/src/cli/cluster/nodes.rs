//! `clattering cluster nodes` and `clattering cluster moves` show where the partitions are.

use indicatif::DecimalBytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cli::http::HttpApi;
use crate::cli::output::{Report, each, table, warn};

const NODE_COLUMNS: [&str; 11] = [
    "id", "address", "rack", "live", "drain", "holds", "leads", "in_sync", "incoming", "outgoing",
    "copied",
];

pub fn nodes(api: &HttpApi) -> anyhow::Result<Report> {
    let json = api.json("/api/nodes")?;
    show_warning(&json);
    let rows = Value::from_iter(each(&json["nodes"]).map(row));
    Ok(Report { text: table(&rows, &NODE_COLUMNS), json })
}

/// A node without a majority gives null for what it does not know.
fn row(node: &Value) -> Value {
    let known = |field: &str| match &node[field] {
        Value::Null => "unknown".into(),
        value => value.clone(),
    };
    json!({
        "id": node["id"],
        "address": node["address"],
        "rack": node["rack"],
        "live": known("live"),
        "drain": (["drained", "draining"].into_iter().find(|&it| node[it] == true)),
        "holds": known("held_partition_count"),
        "leads": known("led_partition_count"),
        "in_sync": known("in_sync_partition_count"),
        "incoming": known("incoming_partition_count"),
        "outgoing": known("outgoing_partition_count"),
        "copied": node["copied_bytes"].as_u64().map(|it| DecimalBytes(it).to_string()),
    })
}

pub fn moves(api: &HttpApi, topic: Option<&str>) -> anyhow::Result<Report> {
    let query = topic.map(|it| format!("?topic={}", utf8_percent_encode(it, NON_ALPHANUMERIC)));
    let json = api.json(&format!("/api/moves{}", query.unwrap_or_default()))?;
    show_warning(&json);
    let text = match each(&json["moves"]).next() {
        None => "No partition is moving.\n".to_owned(),
        Some(_) => table(&json["moves"], &["topic", "partition", "from", "to", "requested"]),
    };
    Ok(Report { text, json })
}

fn show_warning(reply: &Value) {
    reply["warning"].as_str().inspect(|it| warn(it.to_string()));
}

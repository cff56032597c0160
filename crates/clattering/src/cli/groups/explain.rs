//! `groups why` and `groups doctor`. The broker writes the sentences, and these commands lay them
//! out.

use clattering_protocol::{Count, Quoted};
use jiff::tz::TimeZone;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cli::http::HttpApi;
use crate::cli::output::{Report, cell, each};

pub fn ask(api: &HttpApi, group: &str, question: &str) -> anyhow::Result<Value> {
    api.json(&format!("/api/groups/{}{question}", utf8_percent_encode(group, NON_ALPHANUMERIC)))
}

pub fn why(api: &HttpApi, group: &str, last: usize) -> anyhow::Result<Report> {
    let past = ask(api, group, &format!("/rebalances?last={last}"))?;
    let mut description = ask(api, group, "")?;
    let (under_way, actions) = (description["rebalancing"].take(), description["actions"].take());
    let actions = Vec::from_iter(each(&actions));
    let actions = &actions[actions.len().saturating_sub(last)..];
    let rebalances = each(&past).chain(Some(&under_way).filter(|it| !it.is_null()));
    let mut entries = Vec::from_iter(actions.iter().copied().chain(rebalances));
    entries.sort_by_key(|it| it["id"].as_u64());
    let text = match entries.is_empty() {
        true => format!("No rebalance of group {} is on record.\n", Quoted(group)),
        false => Vec::from_iter(entries.into_iter().map(describe_rebalance)).join("\n"),
    };
    let json =
        json!({ "group": group, "rebalances": past, "rebalancing": under_way, "actions": actions });
    Ok(Report { json, text })
}

/// Lays out a rebalance, or an action.
pub fn describe_rebalance(entry: &Value) -> String {
    let time = entry["start_timestamp_ms"].as_i64().or(entry["timestamp_ms"].as_i64());
    let time = time.and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
    let time = time.unwrap_or_default().to_zoned(TimeZone::system());
    let details = each(&entry["details"]).map(|line| format!("    {}\n", cell(line)));
    format!(
        "{}  {}\n{}",
        time.strftime("%F %T"),
        cell(&entry["summary"]),
        String::from_iter(details)
    )
}

pub fn doctor(api: &HttpApi, group: &str, patience_seconds: u64) -> anyhow::Result<Report> {
    let json = ask(api, group, &format!("/doctor?patience_seconds={patience_seconds}"))?;
    let is_rebalancing = each(&json["notes"]).any(|it| it["kind"] == "rebalance-waiting");
    let mut text = match each(&json["findings"]).count() {
        0 if is_rebalancing => format!("Group {} is rebalancing.\n", Quoted(group)),
        0 => format!("Nothing is wrong with group {}.\n", Quoted(group)),
        count => format!("Group {} has {}.\n", Quoted(group), Count(count, "finding")),
    };
    for (list, label) in [("findings", ""), ("notes", "Note: ")] {
        for finding in each(&json[list]) {
            let [summary, evidence, remedy] =
                ["summary", "evidence", "remedy"].map(|it| cell(&finding[it]));
            text += &format!("\n{label}{summary}\n    {evidence}\n    {remedy}\n");
        }
    }
    Ok(Report { json, text })
}

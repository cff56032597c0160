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
    let under_way = ask(api, group, "")?["rebalancing"].take();
    let stories: Vec<_> = each(&past)
        .chain(Some(&under_way).filter(|it| !it.is_null()))
        .map(describe_rebalance)
        .collect();
    let text = match stories.is_empty() {
        true => format!(
            "No rebalance of group {} is on record since the broker started.\n",
            Quoted(group)
        ),
        false => stories.join("\n"),
    };
    Ok(Report {
        json: json!({ "group": group, "rebalances": past, "rebalancing": under_way }),
        text,
    })
}

pub fn describe_rebalance(rebalance: &Value) -> String {
    let began = rebalance["start_timestamp_ms"]
        .as_i64()
        .and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
    let began = began.unwrap_or_default().to_zoned(TimeZone::system());
    let details = each(&rebalance["details"]).map(|line| format!("    {}\n", cell(line)));
    format!(
        "{}  {}\n{}",
        began.strftime("%F %T"),
        cell(&rebalance["summary"]),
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

//! `groups pause`, `resume` and `skip`, and the way to the broker that they share with
//! `reset-offsets --live`.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::anyhow;
use clap::{Args, value_parser};
use clattering_protocol::{Count, Quoted};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::cli::args::{ADD_EXECUTE, GroupId, TopicScope, parse_partition, parse_scope};
use crate::cli::http::{ErrorReply, HttpApi, HttpArg, NoReply};
use crate::cli::output::{Report, cell, each, table, tell};
use crate::cli::server::Server;

/// A healthy member hears of a change at its next heartbeat, which is 3 s away at most by default.
const QUIET_TIME: Duration = Duration::from_secs(4);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The broker's own time limit comes first, even if it starts over after a fail-over.
const TIME_LIMIT_FACTOR: u32 = 4;
/// A request that is safe to repeat is sent this many times at most.
const MAX_TRIES: usize = 3;

#[derive(Args)]
pub struct ControlArgs {
    /// How long to wait for members to give up their partitions
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=600))]
    timeout_seconds: u64,

    /// After that time, evict the members that have not, and go on
    #[arg(long)]
    evict: bool,

    #[command(flatten)]
    http: HttpArg,
}

#[derive(Args)]
pub struct PauseArgs {
    #[command(flatten)]
    group: GroupId,

    /// A topic, or some of its partitions (orders:0,2); repeat it [default: the whole group]
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = parse_scope)]
    topic: Vec<TopicScope>,

    /// Only show the partitions, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    control: ControlArgs,
}

#[derive(Args)]
pub struct SkipArgs {
    #[command(flatten)]
    group: GroupId,

    /// The partition that the record blocks (orders:2)
    #[arg(long, value_name = "TOPIC:PARTITION", value_parser = parse_partition)]
    topic: (String, i32),

    /// Skip the record only if it has this offset
    #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    offset: Option<i64>,

    /// First copy the record to this topic
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,

    /// Make the change, and not only show it
    #[arg(long)]
    execute: bool,

    #[command(flatten)]
    control: ControlArgs,
}

/// A request to one of the routes that control a group.
pub struct Call<'a> {
    pub group: &'a str,
    pub route: &'static str,
    pub body: Value,
    pub dry_run: bool,
}

pub fn pause(server: &Server, args: &PauseArgs) -> anyhow::Result<Report> {
    pause_or_resume(server, args, "pause", "Paused")
}

pub fn resume(server: &Server, args: &PauseArgs) -> anyhow::Result<Report> {
    pause_or_resume(server, args, "resume", "Resumed")
}

fn pause_or_resume(
    server: &Server,
    args: &PauseArgs,
    route: &'static str,
    done: &str,
) -> anyhow::Result<Report> {
    let (group, body) = (args.group.get(), json!({ "topics": topics(&args.topic) }));
    let json = args.control.send(server, Call { group, route, body, dry_run: args.dry_run })?;
    let count = Count(each(&json["partitions"]).count(), "partition");
    let what = match args.topic.is_empty() {
        true => format!("group {} ({count})", Quoted(group)),
        false => format!("{count} of group {}", Quoted(group)),
    };
    let text = if args.dry_run {
        let rows = each(&json["partitions"]).map(|it| {
            json!({ "topic": it["topic"], "partition": it["partition"], "owner": it["owner"]["label"] })
        });
        let table = table(&rows.collect(), &["topic", "partition", "owner"]);
        format!("{table}\nNothing was changed. Without --dry-run, this would {route} {what}.\n")
    } else {
        format!("{}{done} {what}.\n", side_effects(&json))
    };
    Ok(Report { json, text })
}

pub fn skip(server: &Server, args: &SkipArgs) -> anyhow::Result<Report> {
    let (topic, partition) = &args.topic;
    let copy_to = args.to.as_deref().map(str::trim);
    let body = json!({ "topic": topic, "partition": partition, "offset": args.offset, "copy_to": copy_to });
    let call = Call { group: args.group.get(), route: "skip", body, dry_run: !args.execute };
    let json = args.control.send(server, call)?;
    let (record, copy) = (&json["record"], &json["copy"]);
    let row = json!([{
        "topic": topic,
        "partition": partition,
        "offset": record["offset"],
        "key": record["key_text"],
        "value": record["value_text"],
    }]);
    let [to, index, offset] = ["topic", "partition", "offset"].map(|it| cell(&copy[it]));
    let verdict = match (args.execute, copy_to) {
        (true, Some(_)) => {
            format!("The record was skipped. Its copy is at offset {offset} of {to}-{index}.")
        }
        (true, None) => "The record was skipped.".to_owned(),
        (false, Some(_)) => {
            format!("This would copy the record to {to}, and skip it.\n{ADD_EXECUTE}")
        }
        (false, None) => format!("This would skip the record.\n{ADD_EXECUTE}"),
    };
    let table = table(&row, &["topic", "partition", "offset", "key", "value"]);
    let text = format!("{table}\n{}{verdict}\n", side_effects(&json));
    Ok(Report { json, text })
}

impl ControlArgs {
    /// Sends the call, and says on standard error which members it waits for.
    pub fn send(&self, server: &Server, call: Call<'_>) -> anyhow::Result<Value> {
        let Call { group, route, mut body, dry_run } = call;
        let timeout = Duration::from_secs(self.timeout_seconds);
        body["dry_run"] = dry_run.into();
        body["evict"] = self.evict.into();
        body["timeout_ms"] = (self.timeout_seconds * 1000).into();
        let is_idempotent = dry_run || matches!(route, "pause" | "resume");
        let group_path = format!("/api/groups/{}", utf8_percent_encode(group, NON_ALPHANUMERIC));
        let mut tries = 0;
        loop {
            tries += 1;
            // If the node has died, this finds another of the bootstrap servers.
            let api = self.http.find(server)?;
            let post =
                || api.post(&format!("{group_path}/{route}"), &body, timeout * TIME_LIMIT_FACTOR);
            match self.report_waiting(&api, &group_path, post) {
                Err(failure)
                    if !is_idempotent
                        && failure.downcast_ref().is_some_and(NoReply::may_have_arrived) =>
                {
                    return Err(failure.context(
                        "the offsets may or may not have moved, so look at `groups why` before you \
                         try again",
                    ));
                }
                Err(failure) if failure.is::<NoReply>() && tries < MAX_TRIES => {}
                outcome => return outcome.map_err(|failure| self.offer_eviction(failure)),
            }
        }
    }

    fn report_waiting<T>(&self, api: &HttpApi, group_path: &str, work: impl FnOnce() -> T) -> T {
        let (working, ended) = mpsc::channel::<()>();
        let watch = move || {
            let (mut wait, mut told) = (QUIET_TIME, String::new());
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                wait = LOOK_INTERVAL;
                // If the broker is in trouble, the action's own reply says so.
                let Ok(group) = api.json(group_path) else { continue };
                let members = labels(&group["waiting_for"]);
                if !members.is_empty() && members != told {
                    let seconds = self.timeout_seconds;
                    tell(&match self.evict {
                        true => format!("Waiting for {members}, to be evicted after {seconds} s."),
                        false => format!(
                            "Waiting up to {seconds} s for {members}. To evict a stuck member at \
                             the end of that time, add --evict."
                        ),
                    });
                    told = members;
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(watch);
            let _working = working;
            work()
        })
    }

    fn offer_eviction(&self, failure: anyhow::Error) -> anyhow::Error {
        match failure.downcast_ref() {
            Some(ErrorReply(reply)) if !self.evict && !reply["waiting_for"][0].is_null() => {
                anyhow!(
                    "{failure}; add --evict to evict a stuck member, or raise --timeout-seconds"
                )
            }
            _ => failure,
        }
    }
}

/// Returns the lines that say whom an action has evicted, and what it has committed for lack of a
/// known position.
pub fn side_effects(reply: &Value) -> String {
    let members = labels(&reply["evicted"]);
    let evicted = if members.is_empty() { members } else { format!("Evicted {members}.\n") };
    let place = |it: &Value| format!("{}-{}", cell(&it["topic"]), it["partition"]);
    match Vec::from_iter(each(&reply["from_earliest"]).map(place)).join(", ").as_str() {
        "" => evicted,
        places => format!(
            "{evicted}The group will read {places} from the earliest offset, because it had no \
             commit there and its position was unknown.\n"
        ),
    }
}

fn labels(members: &Value) -> String {
    let label = |it: &Value| Quoted(it["label"].as_str().unwrap_or_default()).to_string();
    Vec::from_iter(each(members).map(label)).join(", ")
}

/// Returns the `topics` of a request.
pub fn topics(named: &[TopicScope]) -> Value {
    let item = |(topic, indexes): &TopicScope| json!({ "topic": topic, "partitions": (!indexes.is_empty()).then_some(indexes) });
    if named.is_empty() { Value::Null } else { named.iter().map(item).collect() }
}

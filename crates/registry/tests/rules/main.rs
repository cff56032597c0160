//! The registry's rules, over a log in memory.

mod log;
mod rights;
mod settings;
mod subjects;

use clattering_registry::{Action, Error, Parser, RawRecord, Registry, Request, Rights, State};
use serde_json::{Value, json};

#[derive(Default)]
struct Server {
    state: State,
    log: Vec<RawRecord>,
    parser: Parser,
    /// With `None`, the user may do everything. An empty name stands for the cluster.
    grants: Option<Vec<(Action, &'static str)>>,
}

impl Rights for Server {
    fn allow(&self, action: Action, topic: Option<&str>) -> bool {
        self.grants.as_ref().is_none_or(|it| it.contains(&(action, topic.unwrap_or(""))))
    }
}

impl Server {
    /// Takes `METHOD /path`.
    fn send(&mut self, request: &str, body: Value) -> Result<Value, Error> {
        let (method, target) = request.split_once(' ').unwrap();
        let request = Request::parse(method, target, body.to_string())?;
        let Self { state, parser, .. } = &*self;
        let answer = Registry { state, parser, rights: self, cluster_id: "c" }.answer(&request)?;
        for record in answer.records {
            assert!(self.append(record));
        }
        Ok(serde_json::from_str(&answer.body).unwrap_or(answer.body.into()))
    }

    fn append(&mut self, record: RawRecord) -> bool {
        let (key, value) = self.log.push_mut(record);
        self.state.replay(Some(key), value.as_deref())
    }

    #[track_caller]
    fn ok(&mut self, request: &str) -> Value {
        self.send(request, json!({})).unwrap()
    }

    /// Returns the error code, or 200.
    fn code(&mut self, request: &str, body: Value) -> u16 {
        self.send(request, body).map_or_else(|error| error.code as u16, |_| 200)
    }

    fn status(&mut self, request: &str) -> u16 {
        self.code(request, json!({}))
    }

    #[track_caller]
    fn register(&mut self, subject: &str, body: Value) -> i64 {
        self.send(&format!("POST /subjects/{subject}/versions"), body).unwrap()["id"]
            .as_i64()
            .unwrap()
    }

    /// Keeps only each key's last record, drops the tombstones, and replays what is left.
    fn compact_and_restart(&mut self) {
        let log = std::mem::take(self).log;
        for (index, record) in log.iter().enumerate() {
            if record.1.is_some() && log[index + 1..].iter().all(|later| later.0 != record.0) {
                self.append(record.clone());
            }
        }
    }
}

/// Returns a request with an Avro record that has these fields. None of them has a default.
fn record(fields: &[&str]) -> Value {
    let fields = Value::from_iter(fields.iter().map(|name| json!({"name": name, "type": "int"})));
    json!({ "schema": json!({"type": "record", "name": "R", "fields": fields}).to_string() })
}

/// Returns a request with a record that contains the record `R` of another subject.
fn referrer(subject: &str, version: i32) -> Value {
    let schema = json!({"type": "record", "name": "Outer", "fields": [{"name": "r", "type": "R"}]});
    let references = json!([{"name": "R", "subject": subject, "version": version}]);
    json!({ "schema": schema.to_string(), "references": references })
}

fn with(mut body: Value, name: &str, value: Value) -> Value {
    body[name] = value;
    body
}

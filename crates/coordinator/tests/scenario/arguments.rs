//! This module parses the words of a command. `x*40000` stands for that many letters, and `\n` for
//! a line break.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

use clattering_protocol::StrBytes;

#[derive(Clone, Default)]
pub struct Arguments {
    /// These are the client names, partitions and other plain words, in order.
    pub words: Vec<String>,
    options: BTreeMap<String, String>,
}

const FLAGS: &[&str] =
    &["once", "unnoticed", "operations", "failing", "ack", "full", "custom", "transactional"];
const OPTIONS: &[&str] = &[
    "assign",
    "assignor",
    "assignors",
    "client-id",
    "commit-max",
    "delay",
    "epoch",
    "from",
    "generation",
    "group",
    "host",
    "interval",
    "id",
    "instance",
    "max-size",
    "metadata",
    "metadata-max",
    "owns",
    "policy",
    "protocol",
    "protocols",
    "reason",
    "rebalance",
    "regex",
    "retention",
    "session",
    "states",
    "topics",
    "type",
    "types",
    "v",
    "rack",
    "add",
    "remove",
];

impl Arguments {
    pub fn parse<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let mut arguments = Self::default();
        for word in words {
            match word.split_once('=') {
                Some((key, value)) if !key.contains('/') => {
                    assert!(OPTIONS.contains(&key), "unknown option {key}");
                    arguments.options.insert(key.into(), expand(value));
                }
                _ if FLAGS.contains(&word) => {
                    arguments.options.insert(word.into(), String::new());
                }
                _ => arguments.words.push(word.into()),
            }
        }
        arguments
    }

    /// Returns these arguments, with the options of `defaults` where they have none.
    pub fn over(&self, defaults: &Self) -> Self {
        let mut options = defaults.options.clone();
        options.extend(self.options.clone());
        Self { words: self.words.clone(), options }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.options.contains_key(key)
    }

    pub fn text(&self, key: &str) -> Option<StrBytes> {
        self.get(key).map(text)
    }

    pub fn parsed<T: FromStr<Err: Debug>>(&self, key: &str) -> Option<T> {
        self.get(key).map(|value| value.parse().unwrap())
    }

    /// Returns the items of a list such as `a,b`.
    pub fn list(&self, key: &str) -> Option<Vec<&str>> {
        self.get(key).map(|list| list.split(',').filter(|item| !item.is_empty()).collect())
    }
}

pub fn text(value: &str) -> StrBytes {
    value.to_owned().into()
}

fn expand(value: &str) -> String {
    match value.split_once('*') {
        Some((unit, count)) if !count.is_empty() => unit.repeat(count.parse().unwrap()),
        _ => value.replace("\\n", "\n").replace("\\s", " "),
    }
}

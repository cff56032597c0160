//! Arguments that several client commands take.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::{Args, ValueEnum};
use clattering_client::{Client, Membership, Partition};
use clattering_records::Timestamp;
use jiff::{Span, Zoned, civil, tz::TimeZone};

pub const ADD_EXECUTE: &str = "Nothing was changed. Add --execute to do this.";

/// Declares a name that is given either alone, or after a flag as in Kafka's tools.
macro_rules! name {
    ($name:ident, $flag:literal, $value:literal, $help:literal) => {
        #[derive(Args)]
        #[group(required = true, multiple = false)]
        pub struct $name {
            #[arg(value_name = $value, help = $help)]
            alone: Option<String>,
            #[arg(long = $flag, value_name = $value, help = "The same, as Kafka's tools take it")]
            flagged: Option<String>,
        }

        impl $name {
            pub fn get(&self) -> &str {
                self.alone.as_deref().or(self.flagged.as_deref()).unwrap_or_default()
            }
        }
    };
}
name!(TopicName, "topic", "TOPIC", "The topic's name");
name!(GroupId, "group", "GROUP", "The group's id");

#[derive(Clone, Copy, ValueEnum)]
pub enum GroupProtocol {
    Classic,
    /// KIP-848
    Consumer,
}

impl GroupProtocol {
    /// Under KIP-848 the session timeout is the broker's to choose.
    pub fn join(self, group: &str, session_timeout: Duration) -> Membership {
        let protocol = match self {
            Self::Classic => clattering_client::Protocol::Classic { session_timeout },
            Self::Consumer => clattering_client::Protocol::Consumer,
        };
        Membership::new(group, protocol)
    }
}

/// A flag's value is malformed. clap puts the flag and the value before this message.
#[derive(Debug, thiserror::Error)]
pub enum ArgError {
    #[error("expected KEY=VALUE")]
    Pair,
    #[error(
        "expected a time (2026-03-01T09:30, with Z or an offset unless it is local), a time ago \
         (10m, 2h, 1d), or milliseconds since 1970"
    )]
    Time,
    #[error("expected partitions such as 0,2")]
    Partitions,
    #[error("expected a topic and one partition, such as orders:2")]
    OnePartition,
    #[error("the number of partitions must be 1 or more")]
    PartitionCount,
    #[error("expected a host name, such as kafka.example.com")]
    Host,
    #[error("expected ID@HOST:PORT, with an address that the other nodes can reach")]
    Peer,
    #[error("expected a user, such as alice or User:alice")]
    Principal,
    #[error("expected a quota and a number, such as producer_byte_rate=1000000")]
    Quota,
    #[error(
        "expected all, read, write, create, delete, alter, describe, describe-configs, \
         alter-configs, cluster-action or idempotent-write"
    )]
    Operation,
}

pub fn pair(text: &str) -> Result<(String, String), ArgError> {
    let (key, value) = text.split_once('=').ok_or(ArgError::Pair)?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub fn time(text: &str) -> Result<Timestamp, ArgError> {
    let text = text.trim();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    let ago = || Zoned::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let moment = || text.parse().ok().or_else(|| Some(local().or_else(ago)?.timestamp()));
    let millis = match text.parse() {
        // A shorter number is more likely a date, or seconds.
        Ok(millis) => (millis == 0 || millis >= 10i64.pow(11)).then_some(millis),
        Err(_) => moment().map(jiff::Timestamp::as_millisecond),
    };
    millis.map(Timestamp).ok_or(ArgError::Time)
}

/// A topic, and some of its partitions. No partition means all of them.
pub type TopicScope = (String, Vec<i32>);

pub fn parse_scope(text: &str) -> Result<TopicScope, ArgError> {
    let Some((topic, list)) = text.split_once(':') else {
        return Ok((text.trim().to_owned(), Vec::new()));
    };
    let indexes =
        list.split(',').map(|index| index.trim().parse().map_err(|_| ArgError::Partitions));
    Ok((topic.trim().to_owned(), indexes.collect::<Result<_, _>>()?))
}

pub fn parse_partition(text: &str) -> Result<(String, i32), ArgError> {
    match parse_scope(text) {
        Ok((topic, indexes)) if indexes.len() == 1 => Ok((topic, indexes[0])),
        _ => Err(ArgError::OnePartition),
    }
}

/// Lists the partitions that are named, in order.
pub fn partitions_of(client: &mut Client, named: &[TopicScope]) -> anyhow::Result<Vec<Partition>> {
    let mut partitions = BTreeSet::new();
    for (topic, indexes) in named {
        partitions.extend(client.topic(topic)?.all_partitions().filter(|_| indexes.is_empty()));
        partitions.extend(indexes.iter().map(|index| (topic.clone(), *index)));
    }
    Ok(partitions.into_iter().collect())
}

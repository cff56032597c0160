//! The drill's flags.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, value_parser};

use super::plan::BlowKind;
use super::verdict::Promise;
use crate::cli::output::Format;

pub const ID_PLACEHOLDER: &str = "{id}";
const DEFAULT_PARTITIONS: i32 = 6;
const MAX_PARTITIONS: i32 = 100;
const MAX_TEMPLATE_BYTES: usize = 16 << 10;

#[derive(Args)]
pub struct DrillArgs {
    /// The group that the application joins
    #[arg(long, value_name = "GROUP")]
    pub group: String,

    /// The topic that the application reads [default partitions: 6]
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = input)]
    pub input: Input,

    /// Look for processed records in this topic, and not on standard output
    #[arg(long, value_name = "TOPIC")]
    pub output: Option<String>,

    /// How many copies of the application run
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=16))]
    pub copies: u8,

    /// The promise that the application must keep
    #[arg(long, value_name = "PROMISE", default_value = "at-least-once", ignore_case = true)]
    pub expect: Promise,

    /// Repeat the plan of the drill that had this seed [default: a random one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Each input record's value, with {id} where its unique id goes
    #[arg(long, value_name = "TEXT", default_value = r#"{"id":"{id}"}"#)]
    pub template: String,

    /// Leave these blows out of the plan
    #[arg(long, value_name = "BLOW", value_delimiter = ',', ignore_case = true)]
    pub skip: Vec<BlowKind>,

    /// How long to wait for the application to join, commit or recover
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..=3600))]
    pub timeout_seconds: u64,

    /// Also write the verdict to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    #[command(flatten)]
    pub format: Format,

    /// The application. It gets the broker's address in KAFKA_BOOTSTRAP_SERVERS and in place of {bootstrap}
    #[arg(value_name = "COMMAND", last = true, required = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone)]
pub struct Input {
    pub topic: String,
    pub partitions: i32,
}

#[derive(Debug, thiserror::Error)]
#[error("the number of partitions must be from 1 to {MAX_PARTITIONS}")]
struct BadPartitions;

fn input(text: &str) -> Result<Input, BadPartitions> {
    let Some((topic, count)) = text.split_once(':') else {
        return Ok(Input { topic: text.trim().into(), partitions: DEFAULT_PARTITIONS });
    };
    let partitions = count.trim().parse().ok().filter(|it| (1..=MAX_PARTITIONS).contains(it));
    Ok(Input { topic: topic.trim().into(), partitions: partitions.ok_or(BadPartitions)? })
}

impl DrillArgs {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.group.is_empty(), "--group must not be empty");
        ensure!(
            self.output.as_ref() != Some(&self.input.topic),
            "--output must not be the input topic"
        );
        ensure!(self.template.contains(ID_PLACEHOLDER), "--template must contain {ID_PLACEHOLDER}");
        ensure!(
            self.template.len() <= MAX_TEMPLATE_BYTES,
            "--template must not exceed {MAX_TEMPLATE_BYTES} bytes"
        );
        ensure!(
            BlowKind::ALL.iter().any(|kind| !self.skip.contains(kind)),
            "--skip must leave at least one blow"
        );
        Ok(())
    }
}

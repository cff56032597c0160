//! `clattering produce`: one record for each line.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use anyhow::{Context, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use clattering_client::{NewRecord, Producer};
use clattering_protocol::{Count, Quoted};
use clattering_records::{Header, Timestamp};
use indicatif::ProgressBar;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::args::{self, TopicName};
use super::encoder::Encoder;
use super::output;
use super::record_json::{self, RecordJson};
use super::registry::{RegistryArgs, SubjectVersion};
use super::server::Server;

const READ_BYTES: usize = 1 << 20;
/// A line of JSON takes at most this many bytes for each byte of its record. Empty headers take the most.
const JSON_GROWTH: usize = 16;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Args)]
#[command(group(ArgGroup::new("keys").args(["key", "key_separator", "json"])))]
pub struct ProduceArgs {
    #[command(flatten)]
    topic: TopicName,

    /// Take what a line has before this as its key; \t is a tab
    #[arg(long, short = 'K', value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,

    /// The key of every record
    #[arg(long)]
    key: Option<String>,

    /// A header of every record; repeat it
    #[arg(long, short = 'H', value_name = "KEY=VALUE", value_parser = args::pair)]
    header: Vec<(String, String)>,

    /// Write to this partition [default: by the key, or else each in turn]
    #[arg(long, short, value_name = "N")]
    partition: Option<i32>,

    /// Take each line as a whole record, in the form that `consume --json` prints
    #[arg(long)]
    json: bool,

    /// Choose each record's partition anew, and not from its JSON
    #[arg(long, requires = "json", conflicts_with = "partition")]
    repartition: bool,

    /// Take each value as JSON, and encode it with this subject's schema
    #[arg(long, value_name = "SUBJECT[:VERSION]")]
    subject: Option<SubjectVersion>,

    /// The Protobuf message of the values [default: the schema's first]
    #[arg(long, value_name = "NAME", requires = "subject")]
    message: Option<String>,

    /// Take each key as JSON, and encode it with this subject's schema
    #[arg(long, value_name = "SUBJECT[:VERSION]", requires = "keys")]
    key_subject: Option<SubjectVersion>,

    /// The Protobuf message of the keys [default: the schema's first]
    #[arg(long, value_name = "NAME", requires = "key_subject")]
    key_message: Option<String>,

    #[command(flatten)]
    registry: RegistryArgs,

    #[command(flatten)]
    server: Server,
}

/// A key or a value without an encoder is written as it is.
#[derive(Default)]
struct Encoders {
    key: Option<Encoder>,
    value: Option<Encoder>,
}

impl Encoders {
    fn of(args: &ProduceArgs) -> anyhow::Result<Self> {
        if args.subject.is_none() && args.key_subject.is_none() {
            return Ok(Self::default());
        }
        let registry = args.registry.find(&args.server)?;
        let encoder = |subject: &Option<_>, message: &Option<_>| {
            subject.as_ref().map(|it| Encoder::new(&registry, it, message.clone())).transpose()
        };
        let key = encoder(&args.key_subject, &args.key_message)?;
        Ok(Self { key, value: encoder(&args.subject, &args.message)? })
    }
}

fn encode<'a>(encoder: &Option<Encoder>, text: &'a [u8]) -> anyhow::Result<Cow<'a, [u8]>> {
    encoder.as_ref().map_or(Ok(text.into()), |encoder| encoder.encode(text).map(Cow::Owned))
}

pub fn run(args: ProduceArgs) -> anyhow::Result<()> {
    let encoders = Encoders::of(&args)?;
    let mut producer = Producer::new(args.server.connect()?, args.topic.get())?;
    let outcome = write_lines(&args, &encoders, &mut producer);
    // The lines before a faulty one are written.
    let outcome = producer.flush().map_err(Into::into).and(outcome);
    outcome.with_context(|| {
        format!("stopped after writing {}", Count(producer.acknowledged(), "record"))
    })
}

fn write_lines(
    args: &ProduceArgs,
    encoders: &Encoders,
    producer: &mut Producer,
) -> anyhow::Result<()> {
    let header = |(key, value): &(String, String)| Header {
        key: key.clone().into(),
        value: Some(value.clone().into()),
    };
    let headers: Vec<_> = args.header.iter().map(header).collect();
    let separator = args.key_separator.as_ref().map(|text| text.replace("\\t", "\t"));
    let progress = if io::stdin().is_terminal() {
        ProgressBar::hidden()
    } else {
        output::progress("records written")
    };
    let mut input = BufReader::with_capacity(READ_BYTES, io::stdin().lock());
    let (mut buffer, mut number, max_bytes) = (Vec::new(), 0u64, producer.max_bytes());
    let mut has_warned = false;
    let limit = max_bytes.saturating_mul(if args.json { JSON_GROWTH } else { 1 });
    loop {
        // The queued records are sent before the command waits for the next line.
        if !input.buffer().contains(&b'\n') {
            producer.flush()?;
            progress.set_position(producer.acknowledged());
        }
        buffer.clear();
        let read = input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut buffer);
        match read.context("cannot read standard input")? {
            0 => return Ok(()),
            bytes if bytes > limit => {
                bail!(
                    "line {} is longer than the topic's max.message.bytes, {max_bytes}",
                    number + 1
                )
            }
            _ => {}
        }
        if number == 0 && matches!(buffer[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bail!("the input is UTF-16; save it as UTF-8");
        }
        let text = buffer.strip_prefix(BYTE_ORDER_MARK).filter(|_| number == 0).unwrap_or(&buffer);
        let text =
            [b"\n", b"\r"].iter().fold(text, |text, end| text.strip_suffix(*end).unwrap_or(text));
        // As in Kafka's console producer, a carriage return alone ends a line too.
        for line in text.split(|byte| *byte == b'\r') {
            number += 1;
            if line.trim_ascii().is_empty() {
                continue;
            }
            if args.json {
                let sent = send_json(args, encoders, producer, line, &headers);
                let time = sent.with_context(|| format!("line {number}"))?;
                if !has_warned && time.is_some_and(|it| producer.has_expired(it)) {
                    output::warn(format!(
                        "the record of line {number} is older than the topic's retention.ms, so \
                         the broker may delete it at once; raise that setting, and copy again"
                    ));
                    has_warned = true;
                }
                continue;
            }
            let (key, value) = match &separator {
                None => (args.key.as_ref().map(String::as_bytes), line),
                Some(separator) => {
                    split(line, separator, encoders.key.is_some()).with_context(|| {
                        format!("line {number} has no key separator {}", Quoted(separator))
                    })?
                }
            };
            let key = key.map(|key| encode(&encoders.key, key)).transpose();
            let key = key.with_context(|| format!("the key of line {number}"))?;
            let value = encode(&encoders.value, value).with_context(|| format!("line {number}"))?;
            let record = NewRecord {
                partition: args.partition,
                timestamp: None,
                key: key.as_deref(),
                value: Some(&value),
                headers: &headers,
            };
            producer.send(record).with_context(|| format!("at line {number}"))?;
        }
    }
}

/// Writes the record that a line of JSON describes, with `more_headers` after its own. Returns the
/// line's timestamp, if it has one.
fn send_json(
    args: &ProduceArgs,
    encoders: &Encoders,
    producer: &mut Producer,
    line: &[u8],
    more_headers: &[Header],
) -> anyhow::Result<Option<Timestamp>> {
    let given = RecordJson::parse(line)?;
    let bytes = |encoder: &Option<Encoder>, field: Option<&RawValue>| {
        let bytes = field.map(|field| match encoder {
            Some(encoder) => encoder.encode(field.get().as_bytes()),
            None => record_json::bytes(field),
        });
        bytes.transpose()
    };
    let key = bytes(&encoders.key, given.key).context("the key")?;
    let value = bytes(&encoders.value, given.value).context("the value")?;
    let own = given.partition.filter(|_| !args.repartition && args.partition.is_none());
    if let Some(index) = own {
        ensure!(
            (0..producer.partition_count() as i32).contains(&index),
            "the topic has no partition {index}; add partitions to it, or use --repartition"
        );
    }
    let timestamp = given.timestamp_ms.map(Timestamp);
    producer.send(NewRecord {
        partition: args.partition.or(own),
        timestamp,
        key: key.as_deref(),
        value: value.as_deref(),
        headers: &[&given.headers()?, more_headers].concat(),
    })?;
    Ok(timestamp)
}

/// A key in JSON may have the separator inside it, so the search starts after such a key.
fn split<'a>(
    line: &'a [u8],
    separator: &str,
    has_json_key: bool,
) -> Option<(Option<&'a [u8]>, &'a [u8])> {
    let mut values = Deserializer::from_slice(line).into_iter::<Value>();
    let skips_key = has_json_key && values.next().is_some_and(|key| key.is_ok());
    let start = if skips_key { values.byte_offset() } else { 0 };
    let mut windows = line[start..].windows(separator.len());
    let at = start + windows.position(|it| it == separator.as_bytes())?;
    Some((Some(&line[..at]), &line[at + separator.len()..]))
}

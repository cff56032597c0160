//! `clattering produce`: one record for each line.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use anyhow::{Context, bail};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use clattering_client::Producer;
use clattering_protocol::{Count, Quoted};
use clattering_records::Header;
use indicatif::ProgressBar;

use super::args::{self, TopicName};
use super::output;
use super::server::Server;

const READ_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Args)]
pub struct ProduceArgs {
    #[command(flatten)]
    topic: TopicName,

    /// Take what a line has before this as its key; \t is a tab
    #[arg(long, short = 'K', value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,

    /// The key of every record
    #[arg(long, conflicts_with = "key_separator")]
    key: Option<String>,

    /// A header of every record; repeat it
    #[arg(long, short = 'H', value_name = "KEY=VALUE", value_parser = args::pair)]
    header: Vec<(String, String)>,

    /// Write to this partition [default: by the key, or else each in turn]
    #[arg(long, short, value_name = "N")]
    partition: Option<i32>,

    #[command(flatten)]
    server: Server,
}

pub fn run(args: ProduceArgs) -> anyhow::Result<()> {
    let mut producer = Producer::new(args.server.connect()?, args.topic.get())?;
    let outcome = write_lines(&args, &mut producer);
    // The lines before a faulty one are written.
    let outcome = producer.flush().map_err(Into::into).and(outcome);
    outcome.with_context(|| {
        format!("stopped after writing {}", Count(producer.acknowledged(), "record"))
    })
}

fn write_lines(args: &ProduceArgs, producer: &mut Producer) -> anyhow::Result<()> {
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
    let (mut buffer, mut number, limit) = (Vec::new(), 0u64, producer.max_bytes());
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
                bail!("line {} is longer than the topic's max.message.bytes, {limit}", number + 1)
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
            let (key, value) = match &separator {
                None => (args.key.as_ref().map(String::as_bytes), line),
                Some(separator) => split(line, separator).with_context(|| {
                    format!("line {number} has no key separator {}", Quoted(separator))
                })?,
            };
            let sent = producer.send(args.partition, key, value, &headers);
            sent.with_context(|| format!("at line {number}"))?;
        }
    }
}

fn split<'a>(line: &'a [u8], separator: &str) -> Option<(Option<&'a [u8]>, &'a [u8])> {
    let at = line.windows(separator.len()).position(|it| it == separator.as_bytes())?;
    Some((Some(&line[..at]), &line[at + separator.len()..]))
}

//! Standard output: tables, JSON and watching. A client's text reaches a terminal only escaped.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use clattering_protocol::{Printable, is_hidden};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;
use tabwriter::TabWriter;

use super::platform;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// The reader has closed standard output, which is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Notices a closed pipe while there is nothing to print.
pub fn check_pipe() -> anyhow::Result<()> {
    anyhow::ensure!(!platform::is_stdout_closed(), ClosedPipe);
    Ok(())
}

pub fn warn(message: String) {
    tell(&format!("warning: {message}"));
}

/// Prints a line on standard error, where it does not mix with a command's result.
pub fn tell(message: &str) {
    // With standard error closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", Printable::of(message));
}

/// A command's result, as JSON for programs and as text for people.
pub struct Report {
    pub json: Value,
    pub text: String,
}

#[derive(Args)]
pub struct Format {
    /// Print JSON, on one line
    #[arg(long, global = true)]
    json: bool,
}

impl Format {
    pub fn show(&self, report: &Report) -> anyhow::Result<()> {
        if self.json { print(json_line(&report.json)) } else { print(&report.text) }
    }
}

#[derive(Args)]
pub struct Watch {
    /// Show it again every second
    #[arg(long, short)]
    watch: bool,
}

impl Watch {
    pub fn show(
        &self,
        format: &Format,
        mut look: impl FnMut() -> anyhow::Result<Report>,
    ) -> anyhow::Result<()> {
        loop {
            let mut report = look()?;
            if !self.watch {
                return format.show(&report);
            }
            report.text = match io::stdout().is_terminal() {
                true => format!("{CLEAR_SCREEN}{}", report.text),
                false => format!("{}\n", report.text),
            };
            format.show(&report)?;
            thread::sleep(WATCH_INTERVAL);
        }
    }
}

pub fn json_line(value: &Value) -> String {
    escape_json(&value.to_string()) + "\n"
}

/// Takes JSON on one line, and escapes the characters that JSON allows but a terminal would act on.
pub fn escape_json(json: &str) -> String {
    let mut line = String::new();
    for character in json.chars() {
        match is_hidden(character) {
            true => line += &format!("\\u{:04x}", character as u32),
            false => line.push(character),
        }
    }
    line
}

/// Shows these fields of each item in a list, under their names. The heading of `member_count` is
/// `MEMBERS`.
pub fn table(items: &Value, fields: &[&str]) -> String {
    let heading = |field: &&str| field.replace("_count", "s").replace('_', "-").to_uppercase();
    let headings = fields.iter().map(heading).collect();
    let rows = each(items).map(|item| fields.iter().map(|field| cell(&item[field])).collect());
    let mut table = TabWriter::new(Vec::new()).padding(2);
    for row in [headings].into_iter().chain::<Vec<Vec<_>>>(rows.collect()) {
        writeln!(table, "{}", row.join("\t")).expect("it writes to memory");
    }
    String::from_utf8_lossy(&table.into_inner().expect("it writes to memory")).into_owned()
}

pub fn each(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) if text.is_empty() => "-".to_owned(),
        Value::String(text) => Printable::of(text).to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(","),
        other => other.to_string(),
    }
}

/// Shows a count on standard error, if that is a terminal. Dropping the bar erases it.
pub fn progress(what: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {human_pos} {msg}").expect("the template is valid");
    ProgressBar::new_spinner()
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}

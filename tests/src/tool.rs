//! Apache Kafka's own command-line tools, run through `scripts/kafka`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Broker, Process, binary};

/// The first run may download the jars: let it do so once, outside any test's time limit.
static JARS: LazyLock<Result<(), String>> = LazyLock::new(|| {
    let output = script().arg("classpath").output().map_err(|error| error.to_string())?;
    let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() { Ok(()) } else { Err(complaint) }
});

pub struct Tool {
    name: String,
    command: Command,
}

impl Tool {
    /// A tool's name and arguments, separated by spaces: `topics --list`.
    pub fn new(command_line: &str) -> Self {
        if let Err(complaint) = &*JARS {
            panic!("Kafka's tools are not available: {complaint}");
        }
        let mut command = script();
        command.args(command_line.split_whitespace());
        Self { name: format!("kafka-{command_line}"), command }
    }

    /// As [`Tool::new`], with the broker's `--bootstrap-server`.
    pub fn against(broker: &Broker, command_line: &str) -> Self {
        Self::new(command_line).arg("--bootstrap-server").arg(broker.address())
    }

    /// Adds an argument that may hold spaces.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn spawn(mut self) -> Process {
        Process::spawn(&self.name, &mut self.command)
    }

    /// Runs to a successful end with no logged warning, and returns the lines of standard output.
    #[track_caller]
    pub fn run(self) -> Vec<String> {
        self.run_with_input("")
    }

    /// As [`Tool::run`], with `input` on standard input.
    #[track_caller]
    pub fn run_with_input(self, input: &str) -> Vec<String> {
        let mut process = self.spawn();
        process.feed(input);
        let status = process.wait();
        assert!(status.success(), "the tool ended with {status} after {:#?}", process.stdout());
        let warned = |line: &String| line.contains("] WARN ") || line.contains("] ERROR ");
        assert!(!process.stderr().iter().any(warned), "the tool logged a warning");
        process.stdout()
    }
}

fn script() -> Command {
    Command::new(binary::checkout().join("scripts/kafka"))
}

/// A table's cells by their column's heading.
pub type Row = BTreeMap<String, String>;

/// Reads a table whose cells start under their headings, from its line that starts with `GROUP`.
#[track_caller]
pub fn table(output: &[String]) -> Vec<Row> {
    let mut lines = output.iter().skip_while(|line| !line.starts_with("GROUP"));
    let header = lines.next().unwrap_or_else(|| panic!("no table in {output:#?}"));
    // A space before a bracket, as in `COORDINATOR (ID)`, is inside a heading.
    let starts_heading = |at: &usize| {
        (*at == 0 || header[..*at].ends_with(' ')) && !header[*at..].starts_with([' ', '('])
    };
    let starts: Vec<_> = (0..header.len()).filter(starts_heading).collect();
    let cells = |line: &str| -> Vec<String> {
        let ends = starts.iter().skip(1).copied().chain([line.len()]);
        let cell = |(start, end): (&usize, usize)| line.get(*start..end.min(line.len()));
        starts.iter().zip(ends).map(|span| cell(span).unwrap_or("").trim().to_owned()).collect()
    };
    let rows = lines.filter(|line| !line.trim().is_empty());
    rows.map(|line| cells(header).into_iter().zip(cells(line)).collect()).collect()
}

//! Apache Kafka's own tools and the programs in `tests/java`, run through `scripts/kafka`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::process::{CommandError, output_of};
use crate::{Broker, Process, binary};

const QUICK_START: &str = "-XX:TieredStopAtLevel=1";

/// The first run may download the jars, so this does it once, outside any test's time limit.
static JARS: LazyLock<Result<String, CommandError>> =
    LazyLock::new(|| output_of(script().arg("classpath")));

static CLASSES: LazyLock<Result<PathBuf, CommandError>> = LazyLock::new(compile_java_programs);

pub struct Tool {
    name: String,
    command: Command,
}

impl Tool {
    /// Takes a tool's name and arguments, separated by spaces, such as `topics --list`.
    pub fn new(command_line: &str) -> Self {
        if let Err(complaint) = &*JARS {
            panic!("Kafka's tools are not available: {complaint}");
        }
        let mut command = script();
        command.args(command_line.split_whitespace());
        Self { name: format!("kafka-{command_line}"), command }
    }

    /// Takes a class of `tests/java` and its arguments, separated by spaces.
    pub fn java(command_line: &str) -> Self {
        let classes = CLASSES.as_ref().unwrap_or_else(|complaint| panic!("{complaint}"));
        let mut command = script();
        command.arg("run-class").args(command_line.split_whitespace());
        command.env("CLASSPATH", classes).env("KAFKA_OPTS", QUICK_START);
        Self { name: command_line.to_owned(), command }
    }

    /// Works like [`Tool::new`], and adds the broker's `--bootstrap-server`.
    pub fn against(broker: &Broker, command_line: &str) -> Self {
        Self::new(command_line).arg("--bootstrap-server").arg(broker.address())
    }

    /// Adds an argument that may hold spaces.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    /// Gives the tool's JVM a system property.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.command.env("KAFKA_OPTS", format!("{QUICK_START} -D{name}={value}"));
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

    /// Runs a tool that may fail, and returns its standard output and then its standard error.
    #[track_caller]
    pub fn run_to_any_end(self) -> Vec<String> {
        let mut process = self.spawn();
        process.wait();
        [process.stdout(), process.stderr()].concat()
    }

    /// Works like [`Tool::run`], with `input` on standard input.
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

/// Runs the Python tests in `directory`, which is relative to this package.
#[track_caller]
pub fn pytest(directory: &str) {
    let mut python = Command::new(binary::checkout().join("scripts/python"));
    python.args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", directory]);
    let output =
        python.env("CLATTERING_BIN", binary::command().get_program()).output().expect("it runs");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

fn script() -> Command {
    Command::new(binary::checkout().join("scripts/kafka"))
}

/// The compiler is also the programs' linter.
fn compile_java_programs() -> Result<PathBuf, CommandError> {
    let classes = binary::profile_dir().join("java-classes");
    let sources = fs::read_dir(binary::checkout().join("tests/java")).expect("it can be listed");
    let sources = sources.map(|entry| entry.expect("it can be listed").path());
    let mut javac = Command::new("javac");
    javac.arg(format!("-J{QUICK_START}")).args(["-Xlint:all", "-Werror", "-proc:none"]);
    javac.args(["-cp", &JARS.clone()?, "-d"]).arg(&classes);
    javac.args(sources.filter(|path| path.extension() == Some("java".as_ref())));
    output_of(&mut javac).map(|_| classes)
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

//! A child process whose output is kept. Dropping it kills it, and shows the end of its standard
//! error if the test is failing.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait_until;

const SHOWN_LINES: usize = 60;

pub struct Process {
    name: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command` with its standard input open. `name` is for failure messages.
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdout = Capture::start(child.stdout.take().expect("it is piped"));
        let stderr = Capture::start(child.stderr.take().expect("it is piped"));
        Self { name: name.to_owned(), child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    /// Returns the lines of standard output so far.
    pub fn stdout(&self) -> Vec<String> {
        self.stdout.lines()
    }

    /// Returns the lines of standard output since the last such call.
    pub fn take_stdout(&self) -> Vec<String> {
        std::mem::take(&mut self.stdout.lines.lock().unwrap())
    }

    /// Returns the lines of standard error so far.
    pub fn stderr(&self) -> Vec<String> {
        self.stderr.lines()
    }

    /// Prints the end of standard error, for a test that is failing.
    pub fn show_stderr(&self) {
        let lines = self.stderr();
        let tail = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        eprintln!("--- standard error of {} ends with:\n{}", self.name, tail.join("\n"));
    }

    /// Writes a line to standard input, which stays open.
    pub fn send_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("standard input is open");
        writeln!(stdin, "{line}").expect("the process reads its input");
    }

    /// Writes `input` to standard input, and closes that.
    pub fn feed(&mut self, input: &str) {
        let mut stdin = self.child.stdin.take().expect("standard input is open");
        // A process that fails may not read its input, and its exit code says more than this error
        // would.
        let _ = stdin.write_all(input.as_bytes());
    }

    /// Returns the first line of standard output that starts with `prefix`, less the prefix.
    #[track_caller]
    pub fn wait_for_line(&self, prefix: &str) -> String {
        let find = |lines: &[String]| {
            lines.iter().find_map(|line| line.strip_prefix(prefix).map(str::to_owned))
        };
        let (_, lines) = wait_until(
            &format!("{} to print {prefix:?}", self.name),
            || (self.stdout.ended(), self.stdout()),
            |(ended, lines)| *ended || find(lines).is_some(),
        );
        find(&lines).unwrap_or_else(|| panic!("{} ended without printing {prefix:?}", self.name))
    }

    /// Waits for the exit and for the last of the output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let what = format!("{} to end", self.name);
        let status = wait_until(&what, || self.exit_status(), Option::is_some);
        wait_until(&what, || self.stdout.ended() && self.stderr.ended(), |ended| *ended);
        status.expect("it has ended")
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.end_with(Signal::TERM)
    }

    /// Sends SIGKILL and waits for the exit.
    #[track_caller]
    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    /// Sends a signal and waits for the exit.
    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        assert_eq!(self.exit_status(), None, "{} ended by itself", self.name);
        self.signal(signal);
        self.wait()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither call can fail on a child of ours, and a drop must not panic.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            self.show_stderr();
        }
    }
}

struct Capture {
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(pipe: impl Read + Send + 'static) -> Self {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                sink.lock().unwrap().push(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Self { lines, reader }
    }

    fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    fn ended(&self) -> bool {
        self.reader.is_finished()
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("{command}: {cause}")]
    NotStarted { command: String, cause: std::io::ErrorKind },
    #[error("{stderr}")]
    Failed { stderr: String },
}

/// Runs a command to its end, and returns its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String, CommandError> {
    let output = command.output().map_err(|error| CommandError::NotStarted {
        command: format!("{command:?}"),
        cause: error.kind(),
    })?;
    let [stdout, stderr] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned());
    if output.status.success() { Ok(stdout) } else { Err(CommandError::Failed { stderr }) }
}

//! The binary's client commands, aimed at one broker.

use std::process::Command;

use serde_json::Value;

use crate::{Process, binary};

#[derive(Clone)]
pub struct Cli(pub String);

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: Vec<String>,
    pub stderr: String,
}

impl Cli {
    /// Makes a command from arguments that are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = binary::command();
        command.args(arguments.split(' ')).args(["--bootstrap-server", &self.0]);
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(arguments, &mut self.command(arguments))
    }

    #[track_caller]
    pub fn attempt(&self, arguments: &str, input: &str) -> Outcome {
        let mut process = self.spawn(arguments);
        process.feed(input);
        Outcome {
            code: process.wait().code(),
            stdout: process.stdout(),
            stderr: process.stderr().join("\n"),
        }
    }

    /// Returns the output of a command, which must succeed and print no warning.
    #[track_caller]
    pub fn feed(&self, arguments: &str, input: &str) -> Vec<String> {
        let outcome = self.attempt(arguments, input);
        assert!(outcome.code == Some(0) && outcome.stderr.is_empty(), "{arguments}: {outcome:?}");
        outcome.stdout
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Vec<String> {
        self.feed(arguments, "")
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).concat())
            .expect("it prints JSON")
    }

    /// Returns the message of a command, which must fail.
    #[track_caller]
    pub fn refusal(&self, arguments: &str, input: &str) -> String {
        let outcome = self.attempt(arguments, input);
        assert_eq!(outcome.code, Some(1), "{arguments}: {outcome:?}");
        outcome.stderr
    }
}

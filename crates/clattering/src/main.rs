//! The `clattering` command.

mod cli;
mod cluster_link;
mod cluster_node;
mod config_providers;
mod images;

use std::panic;
use std::process::{self, ExitCode};

/// The code with which Rust exits after a panic on the main thread.
const PANICKED: i32 = 101;

fn main() -> ExitCode {
    exit_on_panic();
    cli::run()
}

/// A panic is a bug, after which the state in memory cannot be trusted. So a panic in any thread or task
/// ends the process at once, and the next start recovers as it does after `kill -9`.
fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(PANICKED);
    }));
}

#[cfg(test)]
mod tests {
    use std::env;

    use super::*;

    /// The test runs itself again as a child, which panics where this variable says.
    const PLACE: &str = "CLATTERING_TEST_PANIC_IN";

    #[test]
    fn a_panic_in_any_thread_or_task_ends_the_process() {
        if let Ok(place) = env::var(PLACE) {
            exit_on_panic();
            let runtime = tokio::runtime::Runtime::new().unwrap();
            return match &*place {
                "thread" => drop(std::thread::spawn(|| panic!("a planted bug")).join()),
                _ => drop(runtime.block_on(runtime.spawn(async { panic!("a planted bug") }))),
            };
        }
        for place in ["thread", "task"] {
            let mut child = process::Command::new(env::current_exe().unwrap());
            child.args(["a_panic_in_any_thread_or_task", "--nocapture"]).env(PLACE, place);
            let ended = child.output().unwrap();
            assert_eq!(ended.status.code(), Some(PANICKED), "a panic in a {place}");
            assert!(String::from_utf8_lossy(&ended.stderr).contains("a planted bug"));
        }
    }
}

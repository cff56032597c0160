//! The differential suite, against Kafka's recorded answers.

use std::process::Command;

use clattering_tests::clattering;

/// Runs the suite, and returns whether it passed and what it printed.
fn run(arguments: &[&str]) -> (bool, String) {
    let mut suite = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/differential"));
    let output =
        suite.args(arguments).env("CLATTERING_BIN", clattering().get_program()).output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

#[test]
fn no_reply_differs_from_kafkas_outside_the_list() {
    let (passes, said) = run(&[]);
    assert!(passes, "{said}");
    assert!(said.split(' ').next().unwrap().parse::<u32>().unwrap() >= 300, "{said}");
}

#[test]
fn one_planted_error_code_makes_it_fail() {
    let (passes, said) =
        run(&["--plant", r#"{"api": "Heartbeat", "error": "UNKNOWN_SERVER_ERROR", "count": 1}"#]);
    assert!(
        !passes
            && said.contains(r#""Heartbeat.ErrorCode": Kafka"#)
            && said.contains(" 1 differences"),
        "{said}"
    );
}

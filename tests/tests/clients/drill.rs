//! `clattering drill` from the outside. `scripts/drills` runs whole drills, which take minutes.

use std::fs;
use std::process::Command;

use clattering_tests::{Process, clattering, wait_for, wait_until};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// This consumer is our own command line, under KIP-848. It prints each record, and then commits it.
const CONSUME: &str = r#""$CONSUMER" consume orders --group billing --from-beginning \
    --group-protocol consumer --bootstrap-server "$KAFKA_BOOTSTRAP_SERVERS""#;
const BLOWS: [&str; 10] = [
    "join",
    "leave",
    "kill-after-commit",
    "kill-before-commit",
    "kill-in-revocation",
    "freeze",
    "fail-commit",
    "drop-commit-reply",
    "add-partitions",
    "restart-broker",
];

/// The drill runs in `home`, and makes its temporary directory in `home/tmp`.
fn drill(home: &TempDir, blows: &[&str], flags: &str, script: &str) -> Command {
    let mut command = clattering();
    let (binary, temporary) = (command.get_program().to_owned(), home.path().join("tmp"));
    fs::create_dir_all(&temporary).unwrap();
    command.current_dir(home).env("TMPDIR", temporary).env("CONSUMER", binary);
    command.args("drill --group billing --input orders:2 --junit junit.xml".split(' '));
    for skipped in BLOWS.iter().filter(|it| !blows.contains(it)) {
        command.args(["--skip", skipped]);
    }
    command.args(flags.split_whitespace()).args(["--", "sh", "-c", script]);
    command
}

/// Runs a drill to its end. Returns its exit code, its JSON and its XML.
fn report(blows: &[&str], flags: &str, script: &str) -> (Option<i32>, Value, String) {
    let home = TempDir::new().unwrap();
    let output = drill(&home, blows, &format!("--json {flags}"), script).output().unwrap();
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(fs::read_dir(home.path().join("tmp")).unwrap().count(), 0);
    let junit = fs::read_to_string(home.path().join("junit.xml")).unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap(), junit)
}

#[test]
fn a_kill_before_a_commit_repeats_records_and_loses_none() {
    // `sed` keeps its lines in a buffer, which a kill would lose, unless it writes to a terminal.
    let blows = ["kill-before-commit"];
    let (code, json, junit) = report(&blows, "--copies 1", &format!("{CONSUME} | sed s/^/done/"));
    assert_eq!((code, &json["verdict"]), (Some(0), &"passed".into()), "{json}");
    assert!(junit.contains(r#"failures="0" errors="0""#), "{junit}");

    let (code, json, junit) = report(&blows, "--copies 1 --expect exactly-once", CONSUME);
    assert_eq!(
        (code, &json["findings"][0]["cause"]),
        (Some(3), &"output-not-transactional".into())
    );
    assert!(junit.contains("<failure"), "{junit}");
}

#[test]
fn a_record_that_the_application_drops_is_lost() {
    let script = format!("{CONSUME} | grep -v drill-000002");
    let (code, json, _) = report(&["join"], r#"--copies 1 --template {"n":"{id}"}"#, &script);
    assert_eq!(code, Some(3));
    assert_eq!(json["findings"][0]["ids"], Value::from(["drill-000002"]), "{json}");
}

#[test]
fn a_share_group_is_recognised_and_judged_by_its_acknowledgements() {
    let script =
        CONSUME.replace("--from-beginning", "").replace("--group-protocol consumer", "--share")
            + " | grep -v drill-000002";
    let blows = ["kill-before-commit", "kill-in-revocation", "freeze", "fail-commit"];
    let (code, json, _) = report(&blows, "--copies 1 --expect exactly-once", &script);
    assert_eq!((code, &json["reason"]), (Some(3), &Value::Null), "{json}");
    assert_eq!(json["blows"].as_array().unwrap().len(), 3, "{json}");
    assert_eq!(json["lost"].as_array().unwrap().len(), 1, "{json}");
    assert!(json["findings"].to_string().contains("copy 1 accepted the record"), "{json}");
    assert_eq!(json["findings"][0]["cause"], "redelivery", "{json}");
}

#[test]
fn an_application_that_never_starts_is_shown_as_text() {
    let (code, json, junit) = report(&BLOWS, "", r"printf '<no> \033[2J\n' >&2; exit 7");
    assert_eq!((code, &json["verdict"]), (Some(1), &"incomplete".into()));
    assert!(json["reason"].as_str().unwrap().contains("never started: it exited with code 7"));
    assert_eq!(json["last_output"][0], r"<no> \u{1b}[2J");
    assert!(junit.contains(r"&lt;no&gt; \u{1b}[2J") && junit.contains("<error"), "{junit}");
}

#[test]
fn an_application_that_never_joins_does_not_pass() {
    let (code, json, _) = report(&BLOWS, "--timeout-seconds 1", "sleep 100");
    assert_eq!(code, Some(1));
    assert!(json["reason"].as_str().unwrap().contains("never joined"), "{json}");
}

/// The first copy is frozen by the drill, and stays so because its stand-in never joins. Each copy has
/// a grandchild that ignores signals, and on Linux another that has left for a session of its own.
#[test]
fn nothing_is_left_however_the_drill_ends() {
    let daemon = "(setsid sh -c 'echo $$ >>pids; exec sleep 100' &)";
    let daemon = if cfg!(target_os = "linux") { daemon } else { "echo $$ >>pids" };
    let script = format!(
        "echo $PPID >>pids; echo $$ >>pids; {daemon}
         (trap '' HUP INT TERM; sleep 100 & echo $! >>pids; wait) &
         if mkdir first; then {CONSUME}; fi; wait"
    );
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let home = TempDir::new().unwrap();
        let mut drill =
            Process::spawn("drill", &mut drill(&home, &["freeze"], "--copies 1", &script));
        let pids = || {
            let text = fs::read_to_string(home.path().join("pids")).unwrap_or_default();
            Vec::from_iter(text.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)))
        };
        let pids = wait_until("two copies to start", pids, |pids| pids.len() == 8);
        wait_until("a freeze", || drill.stderr(), |lines| lines.concat().contains("copy 1 froze"));
        assert!(!drill.end_with(signal).success());

        let living = || pids.iter().filter(|pid| is_alive(**pid)).count();
        wait_for("the number of processes", living, 0);
        wait_for(
            "the number of files",
            || fs::read_dir(home.path().join("tmp")).unwrap().count(),
            0,
        );
        assert!(!drill.stdout().concat().contains("PASSED"));
    }
}

/// In a container, an orphan that has ended may stay a zombie.
fn is_alive(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    test_kill_process(pid).is_ok() && !stat.contains(") Z ")
}

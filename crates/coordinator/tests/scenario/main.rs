//! Runs the scripts in `tests/scenarios` against a coordinator on a virtual clock.
//!
//! In a script, an indented line is the expected output of the command above it. After a change of
//! behaviour, `UPDATE_SCENARIOS=1 cargo test -p clattering-coordinator` rewrites those lines; read
//! the diff. [`commands`] lists the commands, and [`world`] what is checked at every step.

mod arguments;
mod commands;
mod control;
mod copies;
mod partitions;
mod render;
mod requests;
mod share;
mod world;

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::world::World;

const INDENT: &str = "    ";

fn scripts() -> Vec<(PathBuf, String)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        let script = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        (path, script)
    };
    let scripts: Vec<_> = paths.map(read).collect();
    assert!(!scripts.is_empty());
    scripts
}

/// Returns the script with the output that it really gives.
fn play(script: &str, newest_version: i16) -> String {
    let mut world = World::new(newest_version);
    let mut played = String::new();
    for line in script.lines().filter(|line| !line.starts_with(INDENT)) {
        played += &format!("{line}\n");
        if line.starts_with("==") {
            std::mem::replace(&mut world, World::new(newest_version)).finish();
        } else if !line.is_empty() && !line.starts_with('#') {
            for output in commands::run(&mut world, line) {
                played += &format!("{INDENT}{output}\n");
            }
        }
    }
    world.finish();
    played
}

#[test]
fn every_scenario_gives_its_recorded_output() {
    let mut failures = Vec::new();
    for (path, script) in scripts() {
        let played = play(&script, i16::MAX);
        if env::var_os("UPDATE_SCENARIOS").is_some() {
            fs::write(path, played).unwrap();
        } else if played != script {
            let same = script.lines().zip(played.lines()).take_while(|(a, b)| a == b).count();
            let [expected, actual] = [&script, &played].map(|text| text.lines().nth(same));
            let place = format!("{}:{}", path.display(), same + 1);
            failures.push(format!("{place}\nexpected {expected:?}\n  actual {actual:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_reply_of_every_scenario_encodes_for_older_clients() {
    for (_, script) in scripts() {
        for newest_version in 0..=9 {
            play(&script, newest_version);
        }
    }
}

#[test]
fn any_order_of_requests_is_answered_and_ends_in_an_empty_group() {
    const COMMANDS: &[&str] = &[
        "join $",
        "join $",
        "join $ once",
        "join $ id=",
        "join $ protocols=range:other",
        "join $ protocols=sticky,range",
        "join $ protocols=sticky",
        "join $ rebalance=0",
        "sync $",
        "sync $",
        "sync a b c d e",
        "heartbeat $",
        "leave $",
        "leave instance:i",
        "commit $ t/0=1",
        "describe",
        "wait 50",
        "wait 6000",
        "restart",
    ];
    for seed in 0..300 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new(random.i16(0..=12));
        for setup in ["config max-size=3", "client d instance=i", "client e instance=i"] {
            commands::run(&mut world, setup);
        }
        for _ in 0..80 {
            let client = random.choice(["a", "b", "c", "d", "e"]).unwrap();
            commands::run(&mut world, &random.choice(COMMANDS).unwrap().replace('$', client));
        }
        commands::run(&mut world, "wait 3600000");
        assert_eq!(commands::run(&mut world, "pending"), ["0 requests parked, no timer set"]);
        assert!(commands::run(&mut world, "describe")[0].contains("Empty"));
    }
}

#[test]
fn a_group_hands_out_a_bounded_number_of_unused_member_ids() {
    let mut world = World::new(i16::MAX);
    let mut ask = || commands::run(&mut world, "join a id= once").pop().unwrap();
    for _ in 0..10_000 {
        assert!(ask().contains("MemberIdRequired"));
    }
    assert_eq!(ask(), "a <- join: CoordinatorLoadInProgress");
    commands::run(&mut world, "wait 10000");
    assert!(commands::run(&mut world, "join a id= once")[0].contains("MemberIdRequired"));
}

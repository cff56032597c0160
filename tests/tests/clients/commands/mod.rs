//! The client commands of the binary.

mod admin;
mod decode;
mod import;
mod records;
mod round_trip;
mod schemas;
mod search;
mod share;

use clattering_tests::{Http, Process, clattering, wait_until};

#[test]
fn the_demo_needs_nothing_else_and_tells_each_rebalance_under_each_protocol() {
    for protocol in ["consumer", "classic"] {
        let mut command = clattering();
        command.env_clear().args([
            "demo",
            "--pause-seconds",
            "0",
            "--rounds",
            "1",
            "--group-protocol",
            protocol,
        ]);
        let mut demo = Process::spawn("the demo", &mut command);
        let page = demo.wait_for_line("Watch the group at http://");
        assert!(
            Http(page.split('/').next().unwrap().into())
                .send("GET /", &[], "")
                .1
                .contains("<title>Clattering")
        );
        assert!(demo.wait().success());
        let told = demo.stdout().join("\n");
        for words in [
            "3 partitions moved from \"ash#",
            "left.",
            "sent no heartbeat for 3000 ms.",
            "The group was empty",
        ] {
            assert!(told.contains(words), "{words} is not in:\n{told}");
        }
        assert_eq!(told.matches("  Member ").count(), told.matches("==> ").count(), "{told}");
    }
}

#[test]
fn ctrl_c_ends_the_demo_and_removes_its_data() {
    let dir = tempfile::TempDir::new().unwrap();
    let mut demo = Process::spawn("the demo", clattering().arg("demo").env("TMPDIR", dir.path()));
    wait_until("a rebalance", || demo.stdout().concat(), |told| told.contains("joined."));
    assert!(demo.end_with(rustix::process::Signal::INT).success());
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bash_completes_a_subcommand() {
    let script = r#"eval "$("$0" completions bash)"; COMP_WORDS=(clattering groups wh); COMP_CWORD=2
        _clattering clattering wh groups; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash")
        .args(["-c", script])
        .arg(clattering().get_program())
        .output();
    assert_eq!(String::from_utf8_lossy(&output.unwrap().stdout), "why\n");
}

#[test]
#[cfg(feature = "stock-tools")]
fn the_page_and_the_terminal_pass_their_tests() {
    clattering_tests::pytest("web");
}

#[test]
#[cfg(feature = "stock-tools")]
fn the_tutorial_shows_what_its_commands_print() {
    clattering_tests::pytest("docs");
}

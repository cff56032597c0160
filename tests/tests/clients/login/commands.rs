//! Our own command line, and the ways to give users to the broker.

use clattering_tests::{Process, clattering};

use super::*;

#[test]
fn it_logs_in_by_each_mechanism_over_tls_and_says_why_it_cannot() {
    let certificates = Certificates::new();
    let broker = with_alice(certificates.broker()).start();
    let (cli, tls) = (broker.cli(), format!("--tls-ca {}", certificates.path("ca")));
    for mechanism in MECHANISMS {
        cli.feed(
            &format!("produce t {tls} --user {ALICE} --sasl-mechanism {mechanism}"),
            mechanism,
        );
    }
    let consume =
        format!("consume t --group g --from-beginning --max-messages 3 {tls} --user {ALICE}");
    assert_eq!(cli.attempt(&consume, "").stdout, MECHANISMS);
    assert!(cli.run(&format!("groups why g {tls} --user {ALICE}")).concat().contains("joined"));
    for (flags, reason) in [
        (format!("{tls} --user alice:hunter3"), "invalid credentials"),
        (tls.clone(), "it may need a login"),
        (format!("--user {ALICE}"), "it needs TLS"),
        (format!("--tls --user {ALICE}"), "UnknownIssuer"),
    ] {
        let said = cli.refusal(&format!("topics list {flags}"), "");
        assert!(said.contains(reason) && !said.contains("hunter"), "{said}");
    }
}

#[test]
fn it_reaches_the_schema_registry_with_the_same_login_and_tls() {
    let certificates = Certificates::new();
    let broker = with_alice(certificates.broker()).start();
    let (cli, tls) = (broker.cli(), format!("--tls-ca {}", certificates.path("ca")));
    let flags = format!("{tls} --user {ALICE}");
    cli.feed(&format!("schemas register s - --format avro {flags}"), r#""long""#);
    cli.feed(&format!("produce t --subject s {flags}"), "7");
    assert_eq!(cli.run(&format!("consume t --decode --from-beginning -n 1 {flags}")), ["7"]);

    let show = |login| {
        format!("schemas show s {tls} --schema-registry https://{login}{}", broker.http().0)
    };
    assert_eq!(cli.run(&show(format!("{ALICE}@"))), [r#""long""#]);
    cli.refusal(&show(String::new()), "");
}

#[test]
fn a_flag_for_the_user_overrules_the_other_flags_variable() {
    let (broker, dir) = (Broker::builder().arg("--user=bob:b").start(), TempDir::new().unwrap());
    let [right, wrong] = ["bob:b", "bob:wrong"].map(|user| {
        let file = dir.path().join(&user[4..]);
        fs::write(&file, user).map(|()| file.to_str().unwrap().to_owned()).unwrap()
    });
    for (flag, variable, value) in [
        (format!("--user-file {right}"), "CLATTERING_USER", "bob:wrong"),
        ("--user bob:b".to_owned(), "CLATTERING_USER_FILE", &*wrong),
    ] {
        let mut command = broker.cli().command(&format!("topics list {flag}"));
        assert!(Process::spawn(&flag, command.env(variable, value)).wait().success(), "{flag}");
    }
}

#[test]
fn it_shows_a_certificate() {
    let certificates = Certificates::new();
    let flags = format!(
        "--tls-ca {} --tls-identity {}",
        certificates.path("ca"),
        certificates.path("alice")
    );
    certificates.mutual_broker().cli().feed(&format!("produce t {flags}"), "v");
}

#[test]
fn a_file_of_users_gives_the_same_users_however_it_was_saved() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("users").to_str().unwrap().to_owned();
    for text in ["bob:b\ncarol:c\n", "\u{feff}# ours\r\n\r\n bob : b \r\ncarol:c"] {
        fs::write(&file, text).unwrap();
        let broker = Broker::builder().arg("--user-file").arg(&file).start();
        broker.cli().run(&format!("topics list --user-file {file}"));
        broker.cli().run("topics list --user carol:c");
        broker.cli().refusal("topics list --user carol:b", "");
    }
    fs::write(&file, "\n").unwrap();
    let mut broker = Process::spawn(
        "the broker",
        clattering().args(["--ephemeral", "--listen", "127.0.0.1:0", "--user-file", &file]),
    );
    assert_eq!(broker.wait().code(), Some(1));
    assert!(broker.stderr().concat().contains("it names no user"));
}

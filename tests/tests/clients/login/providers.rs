//! Kafka's config providers: `${NAME:PATH:KEY}` in a setting's value.

use std::fs;

use clattering_tests::{Broker, BrokerBuilder, Producer};
use tempfile::TempDir;

use super::assert_logged;

const CLASSES: &str = "org.apache.kafka.common.config.provider";

/// Describes a broker whose only user, ann, has the password that `placeholder` stands for.
fn with_password(placeholder: &str) -> BrokerBuilder {
    let jaas = format!(r#"PlainLoginModule required user_ann="{placeholder}";"#);
    Broker::builder()
        .topic("t", 1)
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0")
        .set("listener.name.sasl_plaintext.plain.sasl.jaas.config", &jaas)
        .set("config.providers", "file,Dir,env")
        .set("config.providers.file.class", &format!("{CLASSES}.FileConfigProvider"))
        .set("config.providers.Dir.class", &format!("{CLASSES}.DirectoryConfigProvider"))
}

fn log_in(broker: &Broker, password: &str) -> Producer {
    let login = [
        ("security.protocol", "sasl_plaintext"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "ann"),
        ("sasl.password", password),
    ];
    Producer::with(broker, &login)
}

/// Makes a directory that has the password in the properties file `secrets`, and by itself in the
/// file `ann`.
fn secrets() -> (TempDir, String) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("secrets"), "\u{feff}ann = hunter2é \r\n\r\nquote=hunter\"2\r\n")
        .unwrap();
    fs::write(dir.path().join("ann"), "hunter2é\n").unwrap();
    let path = dir.path().to_str().unwrap().to_owned();
    (dir, path)
}

#[test]
fn the_provided_password_logs_in_and_the_placeholder_does_not() {
    let (_dir, path) = secrets();
    let placeholders = [
        format!("${{file:{path}/secrets:ann}}"),
        format!("${{Dir:{path}:ann}}"),
        "hunter${env:REST}".to_owned(),
    ];
    for placeholder in placeholders {
        let broker = with_password(&placeholder).through(&["env", "REST=2é"]).start();
        let impostor = log_in(&broker, &placeholder);
        let _never_delivered =
            impostor.queue(rdkafka::producer::FutureRecord::to("t").payload("v"));
        assert_logged(&broker, "Invalid username or password");
        log_in(&broker, "hunter2é").fill("t", 0, 0..1);
        assert!(!broker.log().join("\n").contains("config.providers"));
    }
}

#[test]
fn a_placeholder_that_cannot_be_resolved_stops_the_start() {
    let (_dir, path) = secrets();
    let ann = format!("${{file:{path}/secrets:ann}}");
    let cases = [
        (with_password("${vault:hunter2:ann}"), "not in config.providers"),
        (with_password("${hunter2}"), "not ${PROVIDER:KEY}"),
        (with_password(&format!("${{file:{path}/secrets:bob}}")), r#"has no "bob""#),
        (with_password(&format!("${{file:{path}/none:ann}}")), "cannot read"),
        (with_password(&format!("${{Dir:{path}:../ann}}")), "not the name of a file"),
        (with_password("${file:ann}"), "needs a path"),
        (with_password("${env:UNSET_IN_THIS_TEST}"), "is not set"),
        (with_password(&format!("${{file:{path}/secrets:quote}}")), "stray quotation mark"),
        (
            with_password(&ann).set("config.providers.env.class", "com.example.Vault"),
            "cannot be loaded",
        ),
        (
            with_password(&ann).set("config.providers.file.param.allowed.paths", "/usr"),
            "allowed.paths",
        ),
        (
            with_password(&ann).set("config.providers.file.param.allowed.path", "/"),
            "has no parameter",
        ),
        (
            with_password("${env:PATH}").set("config.providers.env.param.allowlist.pattern", "PAT"),
            "allowlist.pattern",
        ),
    ];
    for (builder, cause) in cases {
        let refusal = builder.spawn("127.0.0.1:0").refusal();
        assert!(refusal.contains(cause) && !refusal.contains("hunter"), "{cause}: {refusal}");
    }
}

#[test]
fn placeholders_work_in_a_file_and_in_kafkas_variables() {
    let (dir, path) = secrets();
    let properties = "config.providers=env\nconfig.providers.env.param.allowlist.pattern=MY_.*\n\
        num.partitions=${env:MY_COUNT}";
    fs::write(dir.path().join("server"), properties).unwrap();
    let variables = ["env", "MY_COUNT=3", "MY_ID=7", "KAFKA_NODE_ID=${env:MY_ID}"];
    let builder = Broker::builder().through(&variables).arg("--kafka-env").arg("--topic=t");
    let broker = builder.arg(&format!("--config={path}/server")).start();
    let topic = broker.http().json("GET /api/topics/t", "");
    assert_eq!(topic["partitions"][2]["leader"], 7);
}

#[test]
fn the_embedded_broker_resolves_placeholders_too() {
    let (dir, path) = secrets();
    fs::write(dir.path().join("id"), "7").unwrap();
    let builder = clattering::Broker::builder().set("config.providers", "directory");
    let broker = builder.set("node.id", format!("${{directory:{path}:id}}")).start().unwrap();
    assert_eq!(broker.id(), 7);
}

//! Stores and JAAS files as Kafka's guides make them, and certificates that are renewed while the
//! broker runs. `tests/stores/generate` made the stores, whose certificates have version 1.

use clattering_tests::{Cli, Process, clattering, free_address, peer};

use super::*;

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stores");

fn with_store(name: &str) -> BrokerBuilder {
    Broker::builder()
        .set("listeners", "SSL://localhost:0")
        .set("ssl.keystore.location", &format!("{STORES}/{name}"))
        .set("ssl.keystore.password", "store-secret")
}

/// The broker's certificate names only `localhost`.
fn by_name(address: &str) -> Cli {
    Cli(format!("localhost:{}", address.rsplit(':').next().unwrap()))
}

#[test]
fn the_broker_and_the_command_line_use_java_stores_under_both_versions_of_tls() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let broker = with_store("keytool.jks")
            .set("ssl.key.password", "key-secret")
            .set("ssl.enabled.protocols", version)
            .set("ssl.client.auth", "required")
            .set("ssl.truststore.location", &format!("{STORES}/keytool-trust.p12"))
            .set("ssl.truststore.password", "store-secret")
            .start();
        let cli = by_name(broker.address());
        let list = |identity| {
            format!(
                "topics list --tls-ca {STORES}/keytool.jks --tls-identity {STORES}/{identity} \
                 --tls-identity-password store-secret"
            )
        };
        cli.run(&list("openssl.p12"));
        cli.run(&list("alice.pem"));
        cli.refusal(&list("forged.pem"), "");
        assert_logged(&broker, "UnknownIssuer");
    }
}

#[test]
fn a_refusal_names_the_password_that_is_wrong() {
    let refusal = |builder: BrokerBuilder| builder.spawn("127.0.0.1:0").refusal();
    let said = refusal(with_store("keytool.jks").set("ssl.keystore.password", "hunter2"));
    assert!(said.ends_with("password is wrong; check ssl.keystore.password"), "{said}");
    let said = refusal(with_store("keytool.jks"));
    assert!(said.ends_with("private key is wrong; check ssl.key.password"), "{said}");
    let said = refusal(with_store("dsa.jks"));
    assert!(said.contains("-keyalg RSA") && !said.contains("password"), "{said}");
}

#[test]
fn only_the_named_cipher_suites_are_offered() {
    let certificates = Certificates::new();
    let list = format!("topics list --tls-ca {}", certificates.path("ca"));
    let offering = |suite| certificates.broker().set("ssl.cipher.suites", suite).start();
    offering("TLS_AES_256_GCM_SHA384").cli().run(&list);
    // The broker's key is not an RSA key.
    offering("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384").cli().refusal(&list, "");
}

#[test]
fn a_renewed_certificate_is_used_at_once_and_a_half_written_one_is_not() {
    let (old, new) = (Certificates::new(), Certificates::new());
    let mut broker = old.broker().start();
    let list = |trusted: &Certificates| format!("topics list --tls-ca {}", trusted.path("ca"));
    let renewed = fs::read(new.path("broker")).unwrap();

    fs::write(old.path("broker"), &renewed[..renewed.len() / 2]).unwrap();
    broker.cli().run(&list(&old));
    broker.cli().run(&list(&old));
    fs::write(old.path("broker"), &renewed).unwrap();
    broker.cli().run(&list(&new));
    broker.cli().refusal(&list(&old), "");
    assert_eq!(new.https(&broker, &[]), 200);

    broker.stop();
    assert_eq!(broker.log().concat().matches("keeping the old certificates").count(), 1);
}

#[test]
fn running_nodes_use_renewed_stores_for_their_peers() {
    let (old, new) = (Certificates::new(), Certificates::new());
    let builder = Broker::builder().topic("t", 3).set("cluster.tls.enable", "true");
    let builder = builder.set("ssl.keystore.location", &old.path("broker"));
    let mut cluster = builder.set("ssl.truststore.location", &old.path("ca")).start_cluster();
    cluster.node(3).stop();
    for name in ["broker", "ca"] {
        fs::copy(new.path(name), old.path(name)).unwrap();
    }
    cluster.node(3).restart();
    cluster.await_balance(3, "t", 3);
}

#[test]
fn an_images_variables_give_a_key_as_text_and_users_in_a_jaas_file() {
    let dir = TempDir::new().unwrap();
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let jaas = format!("KafkaServer {{\r\n{module} required\r\nuser_bob=\"hunter2\";\r\n}};");
    fs::write(dir.path().join("jaas"), jaas).unwrap();
    fs::write(dir.path().join("file"), "port=1\nadvertised.host.name=x\ngroup.id=g").unwrap();
    let pem = fs::read_to_string(format!("{STORES}/pkcs8-aes.pem")).unwrap().replace('\n', r"\n");
    let mut command = clattering();
    command.current_dir(&dir).env_clear().envs([
        ("KAFKA_LISTENERS", "SASL_SSL://localhost:0"),
        ("KAFKA_OPTS", "-Djava.security.auth.login.config=jaas"),
        ("KAFKA_SSL_KEYSTORE_KEY", &pem),
        ("KAFKA_SSL_KEYSTORE_CERTIFICATE_CHAIN", &pem),
        ("KAFKA_SSL_KEY_PASSWORD", "key-secret"),
    ]);
    command.args(["--kafka-env", "--config", "file", "--ephemeral", "--http", "off"]);
    let mut broker = Process::spawn("the broker", &mut command);
    let cli = by_name(&broker.wait_for_line("ready bootstrap="));
    let list = format!("topics list --tls-ca {STORES}/ca.crt --sasl-mechanism plain --user bob");
    cli.run(&format!("{list}:hunter2"));
    cli.refusal(&format!("{list}:hunter3"), "");
    assert!(broker.terminate().success());
    assert!(broker.stderr().concat().contains("port, advertised.host.name, group.id"));
}

#[test]
fn peers_share_a_store_for_another_host_only_if_they_have_a_secret_and_are_told_to() {
    let certificates = Certificates::for_host("elsewhere");
    let builder = Broker::builder()
        .set("cluster.tls.enable", "true")
        .set("ssl.keystore.location", &certificates.path("broker"))
        .set("ssl.truststore.location", &certificates.path("ca"));
    let [unchecked, secret] =
        [("ssl.endpoint.identification.algorithm", ""), ("cluster.secret", "x")];
    for (name, value) in [unchecked, secret] {
        let node = builder.clone().set(name, value).node(1, &[peer(1)]);
        let refusal = node.spawn(&free_address()).refusal();
        assert!(refusal.ends_with("does not name 127.0.0.1"), "{refusal}");
    }
    let builder = builder.set(unchecked.0, unchecked.1).set(secret.0, secret.1);
    builder.topic("t", 3).start_cluster().await_balance(1, "t", 3);
}

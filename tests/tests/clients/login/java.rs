use clattering_tests::{Admin, Tool};

use super::*;

fn tool(broker: &Broker, command: &str, properties: &str) -> (Tool, TempDir) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("client"), properties.replace('é', "\\u00e9")).unwrap();
    (Tool::against(broker, command).arg("--command-config").arg(dir.path().join("client")), dir)
}

fn sasl(protocol: &str, mechanism: &str, user: &str, password: &str) -> String {
    let module =
        if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    format!(
        "security.protocol={protocol}\nsasl.mechanism={mechanism}\nsasl.jaas.config=\
         org.apache.kafka.common.security.{module} required username=\"{user}\" password=\"{password}\";\n"
    )
}

fn trusting(certificates: &Certificates) -> String {
    format!("ssl.truststore.type=PEM\nssl.truststore.location={}\n", certificates.path("ca"))
}

#[test]
fn each_mechanism_works_over_tls() {
    let certificates = Certificates::new();
    let broker = with_alice(certificates.broker()).start();
    for mechanism in MECHANISMS {
        let properties = sasl("SASL_SSL", mechanism, "alice", PASSWORD) + &trusting(&certificates);
        let (list, _files) = tool(&broker, "topics --list", &properties);
        assert_eq!(list.run(), ["t"]);
    }
}

#[test]
fn a_certificate_names_its_client() {
    let certificates = Certificates::new();
    let own = format!(
        "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location={}\n",
        certificates.path("alice")
    );
    let broker = certificates.mutual_broker();
    let (list, _files) = tool(&broker, "topics --list", &(own + &trusting(&certificates)));
    assert_eq!(list.run(), ["t"]);
}

#[test]
fn a_user_that_kafka_configs_adds_is_stored_without_its_password() {
    let mut broker = with_alice(Broker::builder().durable().topic("t", 1)).start();
    let as_alice = sasl("SASL_PLAINTEXT", "PLAIN", "alice", PASSWORD);
    let add = "configs --alter --entity-type users --entity-name bob --add-config SCRAM-SHA-512=[password=hunter4]";
    let (add, _files) = tool(&broker, add, &as_alice);
    add.run();
    broker.kill();
    broker.restart();
    for mechanism in ["scram-sha-512", "plain"] {
        broker.cli().run(&format!("topics list --user bob:hunter4 --sasl-mechanism {mechanism}"));
    }
    let stored = fs::read(&broker.segments("__cluster_metadata", 0)[0]).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("hunter"));
}

#[test]
fn a_consumer_in_a_group_renews_its_login() {
    let open = "listeners=A://127.0.0.1:0,PLAINTEXT://127.0.0.1:0;listener.security.protocol.map=A:SASL_PLAINTEXT,PLAINTEXT:PLAINTEXT";
    let builder = Broker::builder()
        .topic("t", 1)
        .arg("--set")
        .arg(open)
        .set("connections.max.reauth.ms", "3000");
    let broker = builder
        .set("listener.name.a.plain.sasl.jaas.config", r#"Module required user_bob="a;b";"#)
        .start();
    let properties = sasl("SASL_PLAINTEXT", "PLAIN", "bob", "a;b");
    let (consumer, _files) =
        tool(&broker, "console-consumer --topic t --group g --timeout-ms 9000", &properties);
    let mut consumer = consumer.spawn();
    let ready = broker.process().wait_for_line("ready ");
    let listeners = ready.split(' ').find_map(|pair| pair.strip_prefix("listeners=")).unwrap();
    Admin::at(listeners.rsplit(',').next().unwrap()).wait_for_stable("g", 1);
    consumer.wait();
    assert!(!broker.log().iter().any(|line| line.contains("has expired")));
}

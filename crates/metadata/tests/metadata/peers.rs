//! These tests check the cluster that the settings describe, and what its nodes need to trust one
//! another.

use std::collections::BTreeMap;

use clattering_metadata::{Address, SettingError};

use crate::{settings, try_settings};

/// `@` stands for `controller.quorum.` at the start of a name.
fn described(line: &str) -> Result<Vec<String>, SettingError> {
    let line = format!("controller.listener.names=C;{line}").replace(";@", ";controller.quorum.");
    let peers = try_settings(&line)?.described_peers()?;
    Ok(peers.iter().map(|(id, address)| format!("{id}@{address}")).collect())
}

fn check(line: &str, hosts: &[&str]) -> Result<(), String> {
    let addresses = hosts.iter().map(|host| Address { host: host.to_string(), port: 1 });
    let peers = BTreeMap::from_iter((1..).zip(addresses));
    settings(line).check_peers(&peers).map_err(|cause| cause.to_string())
}

#[test]
fn several_voters_are_the_peers() {
    let line = "process.roles=controller,broker;node.id=2;@voters=1@a:1, 2 @ b:1 ,3@[::1]:3";
    assert_eq!(described(line).unwrap(), ["1@a:1", "2@b:1", "3@[::1]:3"]);
}

#[test]
fn a_broker_of_separate_controllers_meets_its_peers_beside_its_inter_broker_listener() {
    let line = "process.roles=broker;node.id=4;listeners=SSL2://:1,I://:9092;\
        listener.security.protocol.map=SSL2:PLAINTEXT,I:PLAINTEXT;inter.broker.listener.name=I;\
        advertised.listeners=SSL2://localhost:1,I://b4:2";
    for controllers in ["@voters=1@a:1,2@b:1", "@bootstrap.servers=b:1,a:1"] {
        assert_eq!(described(&format!("{line};{controllers}")).unwrap(), ["4@b4:9593"]);
    }
}

#[test]
fn a_broker_that_is_the_only_controller_expects_other_brokers_only_if_it_has_a_secret() {
    let listener = |more: &str| {
        let line = format!(
            "process.roles=controller, broker;controller.listener.names=C;cluster.secret=x;\
             listeners=PLAINTEXT://a:1,C://:2;controller.quorum.voters=1@a:2;{more}"
        );
        settings(&line).only_controller_listener().unwrap().map(|it| it.to_string())
    };
    for more in ["", "controller.quorum.voters=;controller.quorum.bootstrap.servers=a:2"] {
        assert_eq!(listener(more).as_deref(), Some(":2"), "{more}");
    }
    for more in [
        "cluster.secret=",
        "process.roles=broker",
        "listeners=PLAINTEXT://a:1",
        "controller.quorum.voters=",
        "controller.quorum.voters=1@0.0.0.0:2",
        "controller.quorum.voters=1@a:2,2@b:2",
    ] {
        assert_eq!(listener(more), None, "{more}");
    }
}

#[test]
fn the_settings_of_a_single_broker_give_no_peers() {
    for line in [
        "@voters=1@0.0.0.0:9093",
        "@voters=",
        "@bootstrap.servers=localhost:2;listeners=PLAINTEXT://:1,C://:2",
        "@bootstrap.servers=kafka:2;listeners=PLAINTEXT://:1,C://:2",
        "@bootstrap.servers=localhost:2;listeners=PLAINTEXT://:1,C://127.0.0.1:2",
        "@bootstrap.servers=a:2;listeners=PLAINTEXT://:1,C://:2;advertised.listeners=C://a:2",
        "zookeeper.connect=z:1;broker.id=1;offsets.topic.replication.factor=1",
        "zookeeper.connect=z:1;broker.id=999;offsets.topic.replication.factor=1",
        "zookeeper.connect=z:1;advertised.listeners=PLAINTEXT://kafka1:1",
        "zookeeper.connect=z:1;advertised.listeners=PLAINTEXT://10.0.0.2:1",
        "zookeeper.connect=z:1;advertised.listeners=PLAINTEXT://host2:1",
        "zookeeper.connect=zookeeper2:1;advertised.listeners=PLAINTEXT://kafka2:1",
        "advertised.listeners=PLAINTEXT://kafka2:1",
        "node.id=2;offsets.topic.replication.factor=3",
    ] {
        assert_eq!(described(line), Ok(Vec::new()), "{line}");
    }
}

#[test]
fn settings_that_imply_unnamed_brokers_say_what_is_missing() {
    for (line, cause) in [
        ("process.roles=broker;node.id=4", "separate controllers"),
        ("process.roles=broker;node.id=4;@voters=1@a:1;listeners=PLAINTEXT://:1", "cannot reach"),
        ("node.id=2;@voters=1@a:1", "does not name this node"),
        ("@voters=1@a:1,b:1", r#""b:1" is not ID@HOST:PORT"#),
        ("@voters=1@a:1,1@b:1", "names node 1 twice"),
        ("@voters=1@a:1,2@a:1", "names a:1 twice"),
        ("@voters=1@0.0.0.0:1,2@a:1", "no node can connect to 0.0.0.0:1"),
        ("@bootstrap.servers=a:1,b:1,c:1", "names another node"),
        ("@bootstrap.servers=a:2;listeners=PLAINTEXT://:1,C://b:2", "names another node"),
        ("@bootstrap.servers=localhost:3;listeners=PLAINTEXT://:1,C://:2", "names another node"),
        ("zookeeper.connect=z:1;broker.id=2", "broker.id=2 imply"),
        ("zookeeper.connect=z1:1;advertised.listeners=PLAINTEXT://kafka2:1", "name kafka2 imply"),
        ("zookeeper.connect=z1:1,z3:1;listeners=PLAINTEXT://Broker-3.a:1", "Broker-3.a imply"),
        ("zookeeper.connect=z:1;offsets.topic.replication.factor=3", "factor=3 imply"),
    ] {
        let refusal = described(line).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{line}: {refusal}");
    }
}

#[test]
fn only_an_unrestricted_cluster_on_loopback_needs_no_secret() {
    assert_eq!(check("", &["LocalHost", "127.0.0.2", "::1"]), Ok(()));
    assert_eq!(check("cluster.secret=x", &["a", "10.0.0.1"]), Ok(()));
    let tls = "cluster.tls.enable=true;ssl.keystore.location=k;ssl.truststore.location=t";
    for (line, host) in [
        ("", "a"),
        ("cluster.secret= ", "10.0.0.1"),
        (tls, "10.0.0.1"),
        ("security.inter.broker.protocol=SASL_PLAINTEXT", "localhost"),
    ] {
        assert!(
            check(line, &["127.0.0.1", host]).unwrap_err().contains("set cluster.secret"),
            "{line}"
        );
    }
    assert!(try_settings("cluster.previous.secret=x").is_err());
}

#[test]
fn each_way_to_ask_for_tls_between_brokers_gives_peers_tls_or_stops_a_cluster() {
    let map = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,I:SASL_SSL";
    for (line, listener) in [
        ("security.inter.broker.protocol=ssl", "ssl"),
        ("inter.broker.listener.name=i", "i"),
        ("controller.listener.names=I", "i"),
    ] {
        let line = format!("{map};{line};cluster.secret=x");
        assert_eq!(check(&line, &[]), Ok(()));
        assert!(check(&line, &["a"]).unwrap_err().contains("asks for TLS between the nodes"));

        let line = format!(
            "{line};ssl.keystore.location=k;listener.name.{listener}.ssl.keystore.location=own;\
             listener.name.cluster.ssl.truststore.location=t"
        );
        assert!(settings(&line).ignored().is_empty());
        let tls = settings(&line).peers.tls.unwrap().unwrap();
        assert!(tls.requires_certificate);
        assert_eq!(format!("{:?} {:?}", tls.key, tls.client_authorities), r#""own" Some("t")"#);
        assert!(check(&format!("{line};cluster.tls.enable=false"), &["a"]).is_err());
    }
}

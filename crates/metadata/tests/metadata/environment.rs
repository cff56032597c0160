//! These tests apply the variables of Kafka's images over a file.

use clattering_metadata::{Environment, SettingError, Settings};

use crate::settings::listeners;

/// Pairs are separated by semicolons.
fn combine(file: &str, variables: &str) -> Result<Settings, SettingError> {
    let pairs = |text: &str| {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        Vec::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
    };
    Settings::new(Environment::new(pairs(variables)).over(pairs(file))?)
}

#[test]
fn listeners_follow_from_what_is_advertised_and_never_open_wider_than_the_file() {
    let two = "listeners=A://:1,B://:2;listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT";
    let cases = [
        ("", "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://h:7", ":7 as h:7"),
        ("", "KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://h:7", ":9092 as h:7"),
        (
            "listeners=PLAINTEXT://127.0.0.1:1",
            "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://h:7",
            "127.0.0.1:7 as h:7",
        ),
        ("advertised.listeners=PLAINTEXT://h:7", "KAFKA_LISTENERS=PLAINTEXT://:3", ":3 as h:7"),
        (
            "listeners=PLAINTEXT://:1;advertised.listeners=PLAINTEXT://h:1",
            "KAFKA_LISTENERS=PLAINTEXT://:3",
            ":3",
        ),
        (two, "KAFKA_CFG_LISTENERS=PLAINTEXT://:3,CONTROLLER://:4", ":3"),
        (two, "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT", ":1 :2"),
    ];
    for (file, variables, expected) in cases {
        assert_eq!(
            listeners(&combine(file, variables).unwrap()).join(" "),
            expected,
            "{variables}"
        );
    }
}

#[test]
fn on_zookeeper_a_listener_named_controller_serves_clients() {
    let variables = "KAFKA_ZOOKEEPER_CONNECT=z:1;KAFKA_LISTENERS=PLAINTEXT://:3,CONTROLLER://:4;\
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT";
    for (more, expected) in [
        ("KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:4", ":3 :4"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:4,2@b:4", ":3"),
        ("KAFKA_PROCESS_ROLES=broker,controller", ":3"),
        ("KAFKA_CONTROL_PLANE_LISTENER_NAME=CONTROLLER", ":3"),
        ("KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER", ":3"),
    ] {
        let settings = combine("", &format!("{variables};{more}")).unwrap();
        assert_eq!(listeners(&settings).join(" "), expected, "{more}");
    }
}

#[test]
fn nothing_that_asks_for_security_is_replaced_or_ignored() {
    let plain = "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://h:7;KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=A:PLAINTEXT";
    for file in ["listeners=SASL_SSL://:1", "listeners=A://:1;listener.security.protocol.map=A:SSL"]
    {
        let refusal = combine(file, plain).unwrap_err().to_string();
        assert!(refusal.contains("would replace them with plain ones"), "{file}: {refusal}");
    }
    let cases = [
        ("confluent.authorizer.access.rule.providers=X", ""),
        ("max.connections.per.ip=0", ""),
        ("", "KAFKA_AUTHORIZATION_TYPE=simple"),
        ("", "KAFKA_OAUTH_JWKS_ENDPOINT_URI=x"),
        ("", "KAFKA_KERBEROS_KEYTAB=x"),
    ];
    for (file, variables) in cases {
        assert!(
            matches!(combine(file, variables), Err(SettingError::Security { .. })),
            "{file} {variables}"
        );
    }
}

#[test]
fn what_only_sounds_like_security_is_ignored() {
    let variables = "KAFKA_TLS_CLIENT_AUTH=none;KAFKA_AUTH_SERVICE_HOST=x;KAFKA_AUTH_PORT_80_TCP=x;\
        KAFKA_LOG4J_LOGGER_KAFKA_AUTHORIZER_LOGGER=INFO;KAFKA_CONFLUENT_SECURITY_EVENT_LOGGER_ENABLE=true";
    let settings = combine("confluent.balancer.enable=true", variables).unwrap();
    assert_eq!(settings.ignored(), ["confluent.balancer.enable"]);
}

#[test]
fn a_plug_in_is_named_before_the_variables_that_configure_it() {
    let variables = "KAFKA_ACME_AUTHORIZER_URL=x;KAFKA_AUTHORIZER_CLASS_NAME=Acme";
    let refusal = combine("", variables).unwrap_err().to_string();
    assert!(refusal.contains("Java plug-in") && refusal.contains("Acme"), "{refusal}");
}

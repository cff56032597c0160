//! No setting that protects access or data is accepted and then left without effect.

use clattering_metadata::{SettingError, Settings, is_stray_property};

use crate::{settings, try_settings};

fn jaas(config: &str) -> Result<Settings, SettingError> {
    Settings::new([("listener.name.plaintext.plain.sasl.jaas.config", config)])
}

#[test]
fn a_restriction_that_would_not_be_enforced_stops_the_start() {
    let accepted = [
        "max.connections.per.ip.overrides=a:5, 10.0.0.1 : 0",
        "listener.name.plaintext.max.connections=0",
        "listener.name.plaintext.authorizer.class.name=kafka.security.authorizer.AclAuthorizer",
        "listener.name.cluster.cluster.tls.enable=true",
        "listener.name.cluster.cluster.secret=x",
        // This is how KAFKA_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH reads.
        "listener.name.sasl.ssl.ssl.client.auth=required",
    ]
    .into_iter()
    .filter(|line| !matches!(try_settings(line), Err(SettingError::Security { .. })));
    assert_eq!(Vec::from_iter(accepted), [""; 0]);
    assert_eq!(settings("max.connections.per.ip.overrides=a:5,[::1]:10").ignored().len(), 1);
}

#[test]
fn a_security_setting_that_no_listener_reads_is_named() {
    for name in ["sasl.jaas.config", "listener.name.other.connections.max.reauth.ms"] {
        assert_eq!(settings(&format!("{name}=1")).ignored(), [name]);
    }
}

#[test]
fn a_user_in_a_jaas_comment_cannot_log_in() {
    let config = "M required/* user_a=\"1\" */ user_b=\"2 /* // \" // user_c=\"3\"\n user_d=4;";
    let users = jaas(config).unwrap().listeners.remove(0).sasl.plain_users;
    assert_eq!(["a", "b", "c", "d"].map(|name| users.has(name)), [false, true, false, true]);
}

#[test]
fn a_jaas_password_is_never_cut_short_at_a_quotation_mark() {
    for config in [r#"M required user_a="hun"ter";"#, r#"M required user_a="hun ter;"#] {
        let refusal = jaas(config).unwrap_err().to_string();
        assert!(refusal.contains("stray quotation mark") && !refusal.contains("hun"), "{refusal}");
    }
}

#[test]
fn the_delay_of_a_failed_login_follows_its_setting() {
    assert_eq!(Settings::default().failed_authentication_delay.as_millis(), 100);
    let slow = settings("connection.failed.authentication.delay.ms=5000");
    assert_eq!(slow.failed_authentication_delay.as_millis(), 5000);
}

#[test]
fn a_refusal_names_the_cause_and_the_way_out() {
    let cases = [
        ("sasl.enabled.mechanisms=GSSAPI", "Kerberos"),
        ("listener.name.sasl_plaintext.gssapi.sasl.jaas.config=x", "Kerberos"),
        ("sasl.enabled.mechanisms=OAUTHBEARER", "unsigned tokens"),
        ("oauth.jwks.endpoint.uri=x", "Java plug-in for OAuth"),
        ("principal.builder.class=x", "Java plug-in"),
        ("authorizer.class.name=x", "Java plug-in"),
    ];
    for (line, cause) in cases {
        let refusal = try_settings(&format!("listeners=SASL_PLAINTEXT://:1;{line}")).unwrap_err();
        let said = refusal.to_string();
        assert!(
            said.contains(cause) && (said.contains(". Remove") || said.contains(". Use")),
            "{said}"
        );
    }
}

#[test]
fn a_setting_that_restricts_no_client_is_ignored() {
    let lines = "ssl.protocol=TLS;ssl.secure.random.implementation=SHA1PRNG;port=1;host.name=h";
    assert_eq!(settings(lines).ignored().len(), 4);
}

#[test]
fn a_stray_line_of_a_file_is_told_from_a_likely_mistake() {
    for name in ["bootstrap.servers", "max.request.size", "security.protocol"] {
        assert!(is_stray_property(name, "SSL"), "{name}");
    }
    let mistakes =
        ["num.partition", "KAFKA_NUM_PARTITIONS", "retention.ms", "ssl.client.authentication"];
    for name in mistakes {
        assert!(!is_stray_property(name, "1"), "{name}");
    }
}

#[test]
fn a_mistake_is_at_most_two_characters_from_a_setting() {
    for name in ["num.partitio", "num.partitionsss", "num\u{2013}io\u{2013}threads"] {
        assert!(!is_stray_property(name, "1"), "{name}");
    }
    for name in ["num.partiti", "num.partitionssss"] {
        assert!(is_stray_property(name, "1"), "{name}");
    }
}

/// Each comparison of two spellings allocates, and all of them together would delay the start.
#[test]
fn a_settings_name_is_not_compared_with_the_spellings_of_the_others() {
    for name in ["log.retention.hours", "reserved.broker.max.id", "listener.name.a.ssl.protocol"] {
        let counted = allocation_counter::measure(|| assert!(!is_stray_property(name, "1")));
        assert!(counted.count_total < 10, "{name} took {} allocations", counted.count_total);
    }
}

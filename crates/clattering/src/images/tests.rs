//! These tests give the images' variables and files, and look at the settings that result.

use std::fs;

use clattering_metadata::{KeySource, TlsSettings, Users};
use tempfile::TempDir;

use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const TWO_SASL_LISTENERS: &str = "KAFKA_LISTENERS=INTERNAL://:1,SASL_PLAINTEXT://:2,PLAINTEXT://:3
    KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=INTERNAL:SASL_PLAINTEXT";

/// `variables` has a `NAME=VALUE` on each line. `ROOT` in it stands for the directory of `files`.
fn setup(variables: &str, files: &[(&str, &str)]) -> anyhow::Result<(Settings, ImageSetup)> {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let variables = variables.replace("ROOT", root.path().to_str().unwrap());
    let pairs = variables.lines().filter_map(|line| line.trim().split_once('='));
    let image = ImageSetup::new(pairs.map(|(name, it)| (name.into(), it.into())), root.path())?;
    let given = image.environment.over(Vec::new())?;
    let mut settings = Settings::new(given.iter().cloned())?;
    image.add_users(&mut settings, &given, false)?;
    Ok((settings, image))
}

fn with_jaas(text: &str, variables: &str) -> anyhow::Result<Settings> {
    let option = "KAFKA_OPTS=-Xmx1g -Djava.security.auth.login.config=ROOT/jaas -Dword=bird";
    Ok(setup(&format!("{TWO_SASL_LISTENERS}\n{option}\n{variables}"), &[("jaas", text)])?.0)
}

fn tls(variables: &str, files: &[(&str, &str)]) -> TlsSettings {
    setup(variables, files).unwrap().0.listeners.remove(0).tls.unwrap()
}

#[track_caller]
fn assert_file(source: Option<&KeySource>, end: &str) {
    assert!(matches!(source, Some(KeySource::File(path)) if path.ends_with(end)), "{source:?}");
}

/// Returns, for each listener, which of `names` are its PLAIN users.
fn plain_users(settings: &Settings, names: &str) -> Vec<String> {
    let known =
        |users: &Users| Vec::from_iter(names.split(' ').filter(|it| users.has(it))).join(" ");
    settings.listeners.iter().map(|it| known(&it.sasl.plain_users)).collect()
}

#[test]
fn a_listeners_setting_overrules_its_section_which_overrules_the_general_section() {
    let file = format!(
        "\u{feff}// user_x=\"1\"\r\nKafkaServer {{\r\n {PLAIN} username=\"x\" /* user_x=\"1\" */\r\n \
         user_all=\"1\"\r\n ;\r\n org.apache.kafka.common.security.scram.ScramLoginModule required \
         user_x=\"1\";\r\n}};\r\ninternal.KafkaServer {{ {PLAIN} user_own=1; }};\r\n\
         Client {{ {PLAIN} user_x=\"1\"; }}; KafkaClient {{}};"
    );
    let users = |variables| plain_users(&with_jaas(&file, variables).unwrap(), "all own set x");
    assert_eq!(users(""), ["own", "all", ""]);
    let setting =
        |name| format!("KAFKA_LISTENER_NAME_{name}_PLAIN_SASL_JAAS_CONFIG=M required user_set=1;");
    let [inner, right, misspelled] = ["INTERNAL", "SASL__PLAINTEXT", "SASL_PLAINTEXT"].map(setting);
    assert_eq!(users(&inner), ["set", "all", ""]);
    assert_eq!(users(&right), ["own", "set", ""]);
    assert_eq!(users(&misspelled), ["own", "all", ""]);
}

#[test]
fn a_jaas_password_is_read_as_java_reads_it() {
    let text = format!(r#"KafkaServer {{ {PLAIN} user_a="/*;\"\\\101}}" user_b='${{word}}s'; }};"#);
    let properties = [("word".into(), "bird".into())].into();
    let users = JaasFile::parse(&text).unwrap().plain_users("A", &properties).unwrap();
    assert_eq!(Vec::from_iter(users.values()), [r#"/*;"\A}"#, "birds"]);
}

#[test]
fn a_jaas_file_that_cannot_be_honoured_is_refused_with_the_cause_and_without_a_password() {
    let cases = [
        (format!("KafkaServer {{\n{PLAIN}\nuser_a=\"hun\"ter\";\n}};"), "on line 3"),
        (format!("KafkaServer {{ {PLAIN} user_a=\"hunter\" }};"), "expected KEY="),
        (format!("KafkaServer {{ {PLAIN} user_a=\"${{hunter}}\"; }};"), "-DNAME=VALUE"),
        (format!("Client {{ {PLAIN} user_a=\"hunter\"; }};"), "no section KafkaServer"),
        (
            "KafkaServer { com.sun.security.auth.module.Krb5LoginModule required; };".into(),
            "Kerberos",
        ),
        ("KafkaServer { com.example.Ldap required; };".into(), "Java plug-in"),
    ];
    for (text, cause) in cases {
        let said = format!("{:#}", with_jaas(&text, "").unwrap_err());
        assert!(said.contains(cause) && !said.contains("hun"), "{said}");
    }
}

#[test]
fn a_jaas_file_gives_the_trust_store_of_an_oauth_issuer() {
    let package = "org.apache.kafka.common.security.oauthbearer";
    let own = "KAFKA_LISTENER_NAME_SASL_PLAINTEXT";
    let variables = format!(
        "{own}_SASL_ENABLED_MECHANISMS=OAUTHBEARER
        {own}_OAUTHBEARER_SASL_SERVER_CALLBACK_HANDLER_CLASS=\
        {package}.OAuthBearerValidatorCallbackHandler
        {own}_OAUTHBEARER_SASL_OAUTHBEARER_JWKS_ENDPOINT_URL=https://issuer.test/keys
        KAFKA_SASL_OAUTHBEARER_EXPECTED_ISSUER=i
        KAFKA_SASL_OAUTHBEARER_EXPECTED_AUDIENCE=a"
    );
    let file = format!(
        "KafkaServer {{ {PLAIN} user_a=1;
        {package}.OAuthBearerLoginModule required ssl.truststore.location=\"/${{word}}\"; }};"
    );
    let oauth = with_jaas(&file, &variables).unwrap().listeners.remove(1).sasl.oauth.unwrap();
    assert_file(oauth.key_set.unwrap().authorities.as_ref(), "bird");
}

#[test]
fn the_files_in_the_secrets_directory_give_the_stores_and_their_passwords() {
    let files = [("etc/kafka/secrets/a", "one\r\n"), ("etc/kafka/secrets/b", r"t\\wo")];
    let variables = "KAFKA_ADVERTISED_LISTENERS=SSL://h:1
        KAFKA_SSL_CLIENT_AUTH=required
        KAFKA_SSL_KEYSTORE_LOCATION=/overruled
        KAFKA_SSL_KEYSTORE_FILENAME=key.jks
        KAFKA_SSL_KEYSTORE_CREDENTIALS=a
        KAFKA_SSL_KEY_CREDENTIALS=b
        KAFKA_SSL_TRUSTSTORE_FILENAME=trust.jks
        KAFKA_SSL_TRUSTSTORE_CREDENTIALS=a";
    let TlsSettings { key, client_authorities, passwords, .. } = tls(variables, &files);
    assert_file(Some(&key), "etc/kafka/secrets/key.jks");
    assert_file(client_authorities.as_ref(), "etc/kafka/secrets/trust.jks");
    let passwords = [passwords.keystore, passwords.key, passwords.truststore].map(Option::unwrap);
    assert_eq!(passwords, ["one", r"t\wo", "one"]);

    let renamed =
        variables.replace("SSL://", "A://") + "\nKAFKA_LISTENER_SECURITY_PROTOCOL_MAP=A:SSL";
    assert_file(Some(&tls(&renamed, &files).key), "/overruled");
}

#[test]
fn bitnamis_stores_are_at_fixed_paths_and_clients_need_a_certificate_by_default() {
    let listener = "KAFKA_CFG_LISTENERS=SSL://:1\nKAFKA_CERTIFICATE_PASSWORD=secret";
    let jks = [("opt/bitnami/kafka/config/certs/kafka.keystore.jks", "")];
    let found = tls(listener, &jks);
    assert_file(Some(&found.key), jks[0].0);
    assert_file(found.client_authorities.as_ref(), "certs/kafka.truststore.jks");
    assert!(found.requires_certificate && found.passwords.keystore.unwrap() == "secret");
    for choice in ["TLS_CLIENT_AUTH", "TLS_SSL_CLIENT_AUTH", "CFG_SSL_CLIENT_AUTH"] {
        let found = tls(&format!("{listener}\nKAFKA_{choice}=none"), &jks);
        assert!(found.client_authorities.is_none(), "{choice}");
    }
    let pem = [("bitnami/kafka/config/certs/kafka.keystore.key", "")];
    let found = tls(&format!("{listener}\nKAFKA_TLS_TYPE=PEM"), &pem);
    assert_file(Some(&found.key), pem[0].0);
    assert_file(found.chain.as_ref(), "certs/kafka.keystore.pem");
}

#[test]
fn bitnamis_users_exclude_its_default_user_and_leave_plain_listeners_open() {
    let users = |more: &str, files| {
        let variables =
            format!("{TWO_SASL_LISTENERS}\nKAFKA_CFG_SASL_ENABLED_MECHANISMS=PLAIN\n{more}");
        let variables = variables.replace("KAFKA_LISTENER", "KAFKA_CFG_LISTENER");
        let settings = setup(&variables, files).unwrap().0;
        assert!(!settings.listeners[2].requires_login());
        plain_users(&settings, "a b inner user")
    };
    let given = "KAFKA_CLIENT_USERS=a;b\nKAFKA_CLIENT_PASSWORDS=1,2
        KAFKA_INTER_BROKER_USER=inner\nKAFKA_INTER_BROKER_PASSWORD=3";
    assert_eq!(users(given, &[]), ["a b inner", "a b", ""]);
    assert_eq!(users("", &[]), ["", "", ""]);
    assert_eq!(users("KAFKA_CLIENT_PASSWORDS=1", &[]), ["user", "user", ""]);
    assert!(setup(&format!("{TWO_SASL_LISTENERS}\nKAFKA_CLIENT_USERS=a"), &[]).is_err());
    let jaas = format!("KafkaServer {{ {PLAIN} user_b=1; }};");
    assert_eq!(users(given, &[("bitnami/kafka/config/kafka_jaas.conf", &jaas)]), ["b", "b", ""]);
    for leftover in ["", "ALLOW_PLAINTEXT_LISTENER=yes"] {
        let (other_image, _) = setup(&format!("{TWO_SASL_LISTENERS}\n{leftover}"), &[]).unwrap();
        assert_eq!(plain_users(&other_image, "user"), ["", "", ""]);
    }
}

#[test]
fn a_demand_for_client_certificates_is_never_dropped() {
    let both = "KAFKA_LISTENERS=SASL_SSL://:1
        KAFKA_SSL_KEYSTORE_LOCATION=/key
        KAFKA_SSL_TRUSTSTORE_LOCATION=/trust
        KAFKA_SSL_CLIENT_AUTH=required
        KAFKA_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH=required";
    assert!(tls(both, &[]).requires_certificate);
    let (_, for_a_file) = setup("KAFKA_TLS_CLIENT_AUTH=required", &[]).unwrap();
    assert_eq!(for_a_file.environment.get("ssl.client.auth"), Some("required"));
    assert!(setup("KAFKA_TLS_TYPE=PEM\nKAFKA_TLS_SSL_CLIENT_AUTH=required", &[]).is_err());
}

#[test]
fn a_mistyped_security_variable_stops_the_start() {
    let listener = "KAFKA_LISTENERS=SSL://:1\nKAFKA_SSL_KEYSTORE_LOCATION=/key";
    let mistake = "KAFKA_SSL_ENABLED_MECHANISMS=PLAIN,SSL";
    assert!(setup(&format!("{listener}\n{mistake}"), &[]).is_ok());
    assert!(setup(&format!("{TWO_SASL_LISTENERS}\n{mistake}"), &[]).is_err());
    for variable in [
        "KAFKA_SECURITY_INTER_BROKER_PROTOCL=SSL",
        "KAFKA_CLUSTER_TLS_ENABLED=true",
        "KAFKA_SASL_ENABLED_MECHANISM=SCRAM-SHA-512",
    ] {
        let said = setup(&format!("{listener}\n{variable}"), &[]).err().unwrap().to_string();
        assert!(said.contains("nearest"), "{said}");
    }
}

#[test]
fn a_host_name_and_ports_make_the_listener_unless_newer_settings_do() {
    let cases = [
        ("KAFKA_ADVERTISED_HOST_NAME=h", ":9092 h:9092"),
        ("KAFKA_ADVERTISED_HOST_NAME=h\nKAFKA_PORT=1\nKAFKA_ADVERTISED_PORT=2", ":1 h:2"),
        ("KAFKA_ADVERTISED_HOST_NAME=h\nKAFKA_PORT=tcp://10.0.0.1:1", ":9092 h:9092"),
        ("KAFKA_ADVERTISED_HOST_NAME=h\nKAFKA_ADVERTISED_LISTENERS=PLAINTEXT://new:3", ":3 new:3"),
        ("KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://_{HOSTNAME_COMMAND}:3", ":3 :3"),
    ];
    for (variables, expected) in cases {
        let listener = setup(variables, &[]).unwrap().0.listeners.remove(0);
        assert_eq!(format!("{} {}", listener.address, listener.advertised.unwrap()), expected);
    }
}

#[test]
fn a_value_is_read_as_a_line_of_a_properties_file() {
    assert_eq!(unescape("a\\nb\\\\n\\u00e9\\:\\\n   c\nd").unwrap(), "a\nb\\né:c\nd");
    assert!(unescape(r"\user").is_err());
    let (settings, _) = setup(r"KAFKA_CLUSTER_SECRET=a\user", &[]).unwrap();
    assert_eq!(settings.peers.secret.unwrap(), r"a\user");
}

//! Lines of `NAME=VALUE`, as settings and as Kafka's environment variables.

use clattering_metadata::{Environment, Image, PrincipalRules, Settings, is_stray_property};

const MANUAL: &str = include_str!("../../docs/configuration.md");
const WHOLE: [&str; 4] = [
    include_str!("../../tests/environments/apache-two-listeners.env"),
    include_str!("../../tests/environments/bitnami-kraft.env"),
    include_str!("../../tests/environments/server.properties"),
    "listeners=SASL_SSL://:1\nssl.keystore.location=k\nssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/L,DEFAULT",
];

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let (variables, mut file): (Vec<_>, Vec<_>) = pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .partition(|(name, _)| name.starts_with("KAFKA_"));
    for rules in file.iter().filter_map(|(_, value)| value.parse::<PrincipalRules>().ok()) {
        drop(rules.apply("CN=a,O=b"));
    }
    file.retain(|(name, value)| !is_stray_property(name, value));
    match Environment::new(variables).over(file).and_then(Settings::new) {
        Ok(settings) => drop(settings.topic_defaults(&Image::default())),
        Err(refusal) => assert!(!refusal.to_string().contains('\n'), "a refusal is one line"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let rows = MANUAL.lines().filter(|line| line.starts_with("| `"));
    let each = rows.map(|row| Vec::from_iter(row.split('`').skip(1).step_by(2).take(2)).join("="));
    each.chain(WHOLE.map(String::from)).map(String::into_bytes).collect()
}

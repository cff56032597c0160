//! These tests check that the tables are consistent, and that the manual shows them.

use std::collections::HashSet;
use std::fmt::Write;

use super::definition::Rule;
use super::*;

#[test]
fn every_default_is_valid_and_spelled_as_it_prints() {
    for definition in broker_settings().chain(TOPIC).chain(GROUP) {
        let printed = definition.default_value().map(|value| value.to_string());
        assert_eq!(printed.as_deref(), definition.default, "{}", definition.name);
    }
}

#[test]
fn no_broker_setting_is_listed_twice() {
    let mut seen = HashSet::new();
    for definition in broker_settings() {
        assert!(seen.insert(definition.name) && !is_unlisted(definition.name), "{definition:?}");
    }
}

#[test]
fn exactly_the_effective_broker_settings_have_a_description() {
    assert!(broker::BROKER.iter().chain(SECURITY).all(|definition| definition.doc.is_some()));
    assert!(
        broker_ignored::BROKER_IGNORED
            .iter()
            .chain(SECURITY_UNSUPPORTED)
            .all(|definition| definition.doc.is_none())
    );
}

#[test]
fn every_secret_is_a_security_setting() {
    let mut kept =
        broker::BROKER.iter().chain(broker_ignored::BROKER_IGNORED).chain(TOPIC).chain(GROUP);
    assert!(kept.all(|definition| definition.kind != Kind::Password));
}

#[test]
fn a_topic_or_group_setting_agrees_with_the_broker_settings_behind_it() {
    for definition in TOPIC.iter().chain(GROUP).filter(|definition| !definition.inherits.is_empty())
    {
        let inherited = definition.inherits.iter().find_map(|&(name, unit)| {
            let behind = broker_setting(name).unwrap();
            assert_eq!(behind.doc.is_some(), definition.doc.is_some(), "{name}");
            match behind.default_value()? {
                Value::Number(count) => Some(Value::Number(count * unit)),
                other => Some(other),
            }
        });
        assert_eq!(inherited, definition.default_value(), "{}", definition.name);
    }
}

#[test]
fn every_bound_names_a_group_setting_and_broker_settings_that_admit_its_default() {
    let default = |it: &Definition| it.default_value().unwrap().as_number().unwrap();
    for Bounds { name, min, max } in GROUP_BOUNDS {
        let own = default(GROUP.iter().find(|it| it.name == *name).unwrap());
        let [min, max] =
            [min, max].map(|it| it.map_or(own, |it| default(broker_setting(it).unwrap())));
        assert!((min..=max).contains(&own), "{name}");
    }
}

fn values(definition: &Definition) -> String {
    match (definition.rule, definition.kind) {
        (Rule::Between(min, i64::MAX), _) => format!("{min} or more"),
        (Rule::Between(min, max), _) => format!("{min} to {max}"),
        (Rule::OneOf(choices), Kind::List) => format!("any of `{}`", choices.join("`, `")),
        (Rule::OneOf(choices), _) => format!("`{}`", choices.join("`, `")),
        (_, kind) => format!("{kind:?}").to_lowercase(),
    }
}

fn tables() -> [(&'static str, String); 8] {
    let ((topic, inert_topic), (group, inert_group)) = (inheriting(TOPIC), inheriting(GROUP));
    [
        ("broker settings", of_the_broker(broker::BROKER)),
        ("security settings", of_the_broker(SECURITY)),
        ("topic settings", topic),
        ("inert topic settings", inert_topic),
        ("group settings", group),
        ("inert group settings", inert_group),
        ("dynamic settings", dynamic(broker::BROKER)),
        ("inert dynamic settings", dynamic(broker_ignored::BROKER_IGNORED)),
    ]
}

fn of_the_broker(definitions: &[Definition]) -> String {
    let mut broker = "| Setting | Default | Values | Meaning |\n|---|---|---|---|\n".to_owned();
    for definition in definitions {
        let default = definition.default.filter(|text| !text.is_empty());
        let default = default.map(|text| format!("`{}`", text.replace(',', ", ")));
        let (name, doc) = (definition.name, definition.doc.unwrap());
        let (default, values) = (default.unwrap_or_default(), values(definition));
        writeln!(broker, "| `{name}` | {default} | {values} | {doc} |").unwrap();
    }
    broker
}

/// Returns a table of the settings that take effect, and a list of the others.
fn inheriting(definitions: &[Definition]) -> (String, String) {
    let mut table = "| Setting | Default from | Values | Meaning |\n|---|---|---|---|\n".to_owned();
    let mut inert = String::new();
    for definition in definitions {
        let (name, values) = (definition.name, values(definition));
        let from = definition.inherits.first().map(|it| format!("`{}`", it.0)).unwrap_or_default();
        match definition.doc {
            Some(doc) => writeln!(table, "| `{name}` | {from} | {values} | {doc} |").unwrap(),
            None => writeln!(inert, "- `{name}`").unwrap(),
        }
    }
    (table, inert)
}

fn dynamic(definitions: &[Definition]) -> String {
    let names = definitions.iter().filter(|it| it.dynamic).map(|it| format!("`{}`", it.name));
    names.collect::<Vec<_>>().join(",\n") + "\n"
}

#[test]
fn the_manual_shows_the_tables() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
    let stored = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let mut wanted = stored.clone();
    for (name, table) in tables() {
        let marker = format!("<!-- generated: {name} -->\n");
        let start = wanted.find(&marker).unwrap() + marker.len();
        let end = start + wanted[start..].find("<!-- end -->").unwrap();
        wanted.replace_range(start..end, &table);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, wanted).unwrap();
    } else {
        assert!(stored == wanted, "run `UPDATE_DOCS=1 cargo test -p clattering-metadata`");
    }
}

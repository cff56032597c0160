//! This module lists what changed between two versions of a schema. It follows no `$ref`, so a
//! change to a definition or to a reference appears once, under that definition's own path.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::adapter::MAPS_OF_SCHEMAS;
use super::assertions::{canonical, names};
use super::documents::parse_json;
use super::types::Types;
use super::wording::{brief, property_step, quoted, shortened};
use crate::compatibility::{Change, ChangeKind};
use crate::source::Source;

/// The text of a valid schema, and its references.
type Version<'a> = (&'a str, &'a [Source<'a>]);

/// The value of each of these keywords is one schema, or a list of schemas.
const SUBSCHEMAS: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

pub(super) fn list(old: Version, new: Version) -> Vec<Change> {
    let mut changes = Changes(Vec::new());
    changes.document("$", old.0, new.0);
    let [old, new] = [old.1, new.1].map(|references| {
        references.iter().map(|source| (source.name, source.text)).collect::<BTreeMap<_, _>>()
    });
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let path = shortened(name, 200);
        match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => changes.document(&path, old, new),
            (None, _) => changes.push(&path, ChangeKind::Added, "the reference was added".into()),
            (_, None) => {
                changes.push(&path, ChangeKind::Removed, "the reference was removed".into())
            }
        }
    }
    changes.0
}

struct Changes(Vec<Change>);

impl Changes {
    fn push(&mut self, path: &str, kind: ChangeKind, message: String) {
        self.0.push(Change { path: shortened(path, 500), kind, message });
    }

    fn changed(&mut self, path: &str, message: String) {
        self.push(path, ChangeKind::Changed, message);
    }

    fn document(&mut self, path: &str, old: &str, new: &str) {
        if let (Ok(old), Ok(new)) = (parse_json(old), parse_json(new)) {
            self.schema(path, &old, &new);
        }
    }

    fn schema(&mut self, path: &str, old: &Value, new: &Value) {
        if old == new {
            return;
        }
        if !old.is_object() || !new.is_object() {
            return self.changed(path, format!("it changed from {} to {}", brief(old), brief(new)));
        }
        for keyword in keys(old, new) {
            let (before, after) = (&old[keyword], &new[keyword]);
            let are = |test: fn(&Value) -> bool| test(before) && test(after);
            match keyword {
                _ if old.get(keyword) == new.get(keyword) => {}
                "required" => self.required(path, old, new),
                "enum" if are(Value::is_array) => self.values(path, before, after),
                "type" => self.types(path, old.get(keyword), new.get(keyword)),
                _ if MAPS_OF_SCHEMAS.contains(&keyword) => self.map(path, keyword, old, new),
                "items" if are(Value::is_object) => {
                    self.schema(&format!("{path}[*]"), before, after)
                }
                _ if SUBSCHEMAS.contains(&keyword) && are(Value::is_object) => {
                    self.schema(&format!("{path}({keyword})"), before, after);
                }
                _ if SUBSCHEMAS.contains(&keyword) && are(Value::is_array) => {
                    self.list(path, keyword, before, after);
                }
                _ => self.keyword(path, keyword, old.get(keyword), new.get(keyword)),
            }
        }
    }

    fn keyword(&mut self, path: &str, keyword: &str, old: Option<&Value>, new: Option<&Value>) {
        let is_closed = |value: Option<&Value>| value.is_some_and(|value| value == false);
        let effect = match keyword {
            "additionalProperties" if is_closed(new) => ", so the object is now closed",
            "additionalProperties" if is_closed(old) => ", so the object is no longer closed",
            _ => "",
        };
        let what = match (old.map(brief), new.map(brief)) {
            (Some(old), Some(new)) => format!("changed from {old} to {new}"),
            (None, Some(new)) => format!("was set to {new}"),
            (old, None) => format!("was removed (it was {})", old.unwrap_or_default()),
        };
        self.changed(path, format!("{} {what}{effect}", quoted(keyword)));
    }

    fn types(&mut self, path: &str, old: Option<&Value>, new: Option<&Value>) {
        let [old, new] = [old, new].map(|types| types.map_or(Types::ALL, Types::parse));
        if old != new {
            let [old, new] = [old, new].map(|types| types.to_string().replace("the type ", ""));
            self.changed(path, format!("the type changed from {old} to {new}"));
        }
    }

    fn required(&mut self, path: &str, old: &Value, new: &Value) {
        let (before, after) = (names(&old["required"]), names(&new["required"]));
        for name in before.symmetric_difference(&after) {
            // A field that was added or removed has an entry of its own.
            if old["properties"].get(name).is_some() == new["properties"].get(name).is_some() {
                let state = if after.contains(name) { "now" } else { "no longer" };
                let path = path.to_owned() + &property_step(name);
                self.changed(&path, format!("the field is {state} required"));
            }
        }
    }

    fn values(&mut self, path: &str, old: &Value, new: &Value) {
        let [old, new] =
            [old, new].map(|list| items(list).iter().map(canonical).collect::<BTreeSet<_>>());
        for value in new.difference(&old) {
            self.changed(path, format!("the value {} was added to the enum", brief(value)));
        }
        for value in old.difference(&new) {
            self.changed(path, format!("the value {} was removed from the enum", brief(value)));
        }
    }

    fn map(&mut self, path: &str, keyword: &str, old: &Value, new: &Value) {
        let required = names(&new["required"]);
        for name in keys(&old[keyword], &new[keyword]) {
            let step = property_step(name);
            let (path, what) = match keyword {
                "properties" if required.contains(name) => {
                    (format!("{path}{step}"), "required field")
                }
                "properties" => (format!("{path}{step}"), "field"),
                "patternProperties" => (format!("{path}({keyword}){step}"), "pattern"),
                "definitions" | "$defs" => (format!("{path}({keyword}){step}"), "definition"),
                _ => (format!("{path}({keyword}){step}"), "dependency"),
            };
            self.entry(&path, what, old[keyword].get(name), new[keyword].get(name));
        }
    }

    /// The items of a tuple are paired by position. In a union, order has no meaning, so the
    /// branches that did not change are set aside first.
    fn list(&mut self, path: &str, keyword: &str, old: &Value, new: &Value) {
        let is_tuple = matches!(keyword, "items" | "prefixItems");
        let [old, new] = [(old, new), (new, old)].map(|(own, other)| {
            let others: BTreeSet<_> = items(other).iter().map(canonical).collect();
            let own = items(own).iter().enumerate();
            own.filter(|(_, schema)| is_tuple || !others.contains(&canonical(schema)))
                .collect::<Vec<_>>()
        });
        for position in 0..old.len().max(new.len()) {
            let (before, after) = (old.get(position), new.get(position));
            let index = after.or(before).map_or(position, |entry| entry.0);
            let (path, what) = match is_tuple {
                true => (format!("{path}[{index}]"), "item"),
                false => (format!("{path}({keyword} {index})"), "branch"),
            };
            self.entry(&path, what, before.map(|entry| entry.1), after.map(|entry| entry.1));
        }
    }

    fn entry(&mut self, path: &str, what: &str, old: Option<&Value>, new: Option<&Value>) {
        match (old, new) {
            (Some(old), Some(new)) => self.schema(path, old, new),
            (None, Some(new)) => {
                let shape = new.get("type").map_or_else(
                    || format!("the schema {}", brief(new)),
                    |types| Types::parse(types).to_string(),
                );
                self.push(path, ChangeKind::Added, format!("the {what} was added, with {shape}"));
            }
            (_, None) => self.push(path, ChangeKind::Removed, format!("the {what} was removed")),
        }
    }
}

fn keys<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    let members = [old, new].into_iter().filter_map(Value::as_object).flatten();
    members.map(|(key, _)| key.as_str()).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

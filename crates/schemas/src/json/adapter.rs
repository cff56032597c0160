//! This module prepares the copy of a schema that the `jsonschema` crate reads. That crate is
//! strict, and code generators are not: where a slip has only one possible meaning, this mends it.
//! It also refuses the shapes that would cost that crate too much. The stored text never changes.

use std::collections::{HashMap, HashSet};
use std::mem;

use serde_json::{Map, Value};

use super::assertions::canonical;
use super::drafts::stated_draft;
use super::patterns::with_literals_escaped;
use super::unevaluated;
use crate::error::InvalidSchema;

/// A validator keeps the full location of each keyword, so a long name above many keywords would
/// take far more memory than the text.
const MAX_LOCATION_BYTES: usize = 64 << 20;
/// A validator runs a union or a condition again to learn what it left unevaluated, so each
/// such schema inside another doubles the work. Only the target of a `$ref` is remembered.
const MAX_NESTED_REEVALUATIONS: usize = 10;

/// The value of each of these keywords is a map whose keys are names, and not keywords.
pub(super) const MAPS_OF_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];

#[derive(Default)]
pub(super) struct Adapter<'a> {
    /// The URI that replaces each reference's name in a `$ref`.
    uris: HashMap<&'a str, String>,
    location_bytes: usize,
    nested_reevaluations: usize,
}

impl<'a> Adapter<'a> {
    pub fn add_reference(&mut self, name: &'a str, uri: String) {
        self.uris.insert(name, uri);
    }

    /// `location` is the length of the URI and the path that lead to the value.
    pub fn adapt(&mut self, value: &mut Value, mut location: usize) -> Result<(), InvalidSchema> {
        let ids = ["$id", "id"].into_iter().filter_map(|keyword| value.get(keyword)?.as_str());
        location += ids.map(str::len).sum::<usize>();
        self.location_bytes += location;
        if self.location_bytes > MAX_LOCATION_BYTES {
            return Err(InvalidSchema::Malformed(format!(
                "the full paths of the schema's keywords take more than {MAX_LOCATION_BYTES} \
                 bytes in all: shorten the longest names and $id values"
            )));
        }
        let reevaluations = usize::from(reevaluates(value));
        self.nested_reevaluations += reevaluations;
        if self.nested_reevaluations > MAX_NESTED_REEVALUATIONS {
            return Err(InvalidSchema::Malformed(format!(
                "more than {MAX_NESTED_REEVALUATIONS} subschemas inside each other combine \
                 unevaluatedProperties or unevaluatedItems with keywords such as anyOf: move the \
                 inner ones to $defs"
            )));
        }
        self.adapt_parts(value, location)?;
        self.nested_reevaluations -= reevaluations;
        Ok(())
    }

    fn adapt_parts(&mut self, value: &mut Value, location: usize) -> Result<(), InvalidSchema> {
        let names_a_draft = stated_draft(value).is_some();
        match value {
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.adapt(item, location + 2))
            }
            Value::Object(members) => {
                members.retain(|keyword, value| match (keyword.as_str(), value) {
                    ("$schema", Value::String(_)) => names_a_draft,
                    // Draft 4 forbids an empty list.
                    ("required", Value::Array(names)) => !names.is_empty(),
                    _ => true,
                });
                members.iter_mut().try_for_each(|(keyword, value)| {
                    self.adapt_keyword(keyword, value, location + keyword.len() + 1)
                })
            }
            _ => Ok(()),
        }
    }

    fn adapt_keyword(
        &mut self,
        keyword: &str,
        value: &mut Value,
        location: usize,
    ) -> Result<(), InvalidSchema> {
        match (keyword, value) {
            ("const" | "default" | "examples", _) => {}
            ("enum" | "required", Value::Array(values)) => {
                let mut seen = HashSet::new();
                values.retain(|value| seen.insert(canonical(value)));
            }
            ("$ref", Value::String(target)) => {
                *target = escaped_uri(&self.with_uri_for_name(target))
            }
            ("$id" | "id", Value::String(id)) => *id = escaped_uri(id),
            ("pattern", Value::String(pattern)) => *pattern = with_literals_escaped(pattern),
            (_, Value::Object(schemas)) if MAPS_OF_SCHEMAS.contains(&keyword) => {
                if keyword == "patternProperties" {
                    let escape =
                        |(pattern, schema): (String, _)| (with_literals_escaped(&pattern), schema);
                    *schemas = Map::from_iter(mem::take(schemas).into_iter().map(escape));
                }
                for (name, schema) in schemas {
                    self.adapt(schema, location + name.len() + 1)?;
                }
            }
            (_, value) => self.adapt(value, location)?,
        }
        Ok(())
    }

    fn with_uri_for_name(&mut self, target: &str) -> String {
        let (name, fragment) = target.split_at(target.find('#').unwrap_or(target.len()));
        // A reference's name may include the fragment, as in `common.json#/definitions/money`.
        let uri = self.uris.get(plain_name(name)).or_else(|| self.uris.get(plain_name(target)));
        let uri = uri.filter(|_| !name.is_empty()).map_or(name, String::as_str);
        self.location_bytes += uri.len();
        format!("{uri}{fragment}")
    }
}

fn reevaluates(schema: &Value) -> bool {
    let has_any = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    has_any(&[unevaluated::PROPERTIES, unevaluated::ITEMS])
        && has_any(&["allOf", "anyOf", "oneOf", "if", "dependentSchemas", "contains"])
}

pub(super) fn plain_name(name: &str) -> &str {
    name.trim_start_matches("./").trim_end_matches('#')
}

/// Escapes what a URI may not contain, such as the brackets in `#/definitions/List<Order>`.
pub(super) fn escaped_uri(uri: &str) -> String {
    let bytes = uri.as_bytes();
    let fragment = uri.find('#').unwrap_or(uri.len());
    let mut escaped = String::new();
    for (index, &byte) in bytes.iter().enumerate() {
        let is_allowed = match byte {
            b'#' | b'[' | b']' => index <= fragment,
            b'%' => bytes
                .get(index + 1..index + 3)
                .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)),
            _ => byte.is_ascii_alphanumeric() || b"-._~:/?@!$&'()*+,;=".contains(&byte),
        };
        if is_allowed {
            escaped.push(byte.into());
        } else {
            escaped += &format!("%{byte:02X}");
        }
    }
    escaped
}

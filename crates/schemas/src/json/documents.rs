//! This module reads a schema and its references, and gives each a URI. A `$ref` finds a
//! reference by that reference's name or by its `$id`. Nothing is ever fetched.

use std::collections::{BTreeMap, HashMap};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ReferencingError, Registry, Uri, ValidationOptions, Validator, uri};
use serde_json::Value;

use super::without_byte_order_mark;
use super::wording::{quoted, refusal, shortened};
use crate::error::InvalidSchema;
use crate::limits::json_is_too_deep;
use crate::source::Source;

/// The base of URIs in a schema without an absolute `$id`. The `jsonschema` crate uses the same.
const DEFAULT_BASE: &str = "json-schema:///";
/// A validator keeps the full location of each keyword, so a long name above many keywords would
/// take far more memory than the text.
const MAX_LOCATION_BYTES: usize = 64 << 20;

/// The value of each of these keywords is a map whose keys are names, and not keywords.
pub(super) const MAPS_OF_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];

pub(super) struct Document {
    pub uri: Uri<String>,
    pub draft: Draft,
    pub value: Value,
}

pub(super) struct Documents {
    pub root: Document,
    pub references: Vec<Document>,
}

impl Documents {
    pub fn parse(text: &str, references: &[Source]) -> Result<Self, InvalidSchema> {
        let value = parse_json(text)?;
        let draft = draft_of(&value);
        let id = draft.id_of(&value).unwrap_or_default();
        let mut base = uri::from_str(id).map_err(unresolved)?;
        base.set_fragment(None);
        // The registry resolves a relative `$id` against the URI that the document is added under.
        let uri = if base.as_str().starts_with(DEFAULT_BASE) {
            uri::from_str(DEFAULT_BASE).map_err(unresolved)?
        } else {
            base.clone()
        };
        let mut documents = Self { root: Document { uri, draft, value }, references: Vec::new() };

        let mut adapter = Adapter { uris: HashMap::new(), location_bytes: 0 };
        // The direct references come last, and so they win if a name is used twice.
        let by_name: BTreeMap<_, _> =
            references.iter().map(|source| (plain_name(source.name), source)).collect();
        for (name, source) in by_name {
            let in_reference = |cause| InvalidSchema::Reference {
                name: source.name.to_owned(),
                cause: Box::new(cause),
            };
            let value = parse_json(source.text).map_err(in_reference)?;
            let uri = reference_uri(name, &base).map_err(unresolved).map_err(in_reference)?;
            adapter.uris.insert(name, uri.to_string());
            documents.references.push(Document { uri, draft: draft_of(&value), value });
        }
        for document in documents.references.iter_mut().chain([&mut documents.root]) {
            adapter.adapt(&mut document.value, document.uri.as_str().len(), false)?;
        }
        Ok(documents)
    }

    pub fn all(&self) -> impl Iterator<Item = &Document> {
        self.references.iter().chain([&self.root])
    }

    /// A registry without a retriever refuses every URI that it does not already hold.
    pub fn registry(&self) -> Result<Registry<'_>, InvalidSchema> {
        let resources = self.all().map(|document| {
            (document.uri.as_str(), document.draft.create_resource_ref(&document.value))
        });
        let builder = Registry::new().draft(Draft::Draft7).extend(resources);
        builder.and_then(|builder| builder.prepare()).map_err(unresolved)
    }

    /// Checks the schema against its draft's meta-schema, and builds its validator.
    pub fn compile<'a>(
        &self,
        registry: &'a Registry<'a>,
        options: ValidationOptions<'a>,
    ) -> Result<Validator, InvalidSchema> {
        let validator = options.with_registry(registry).build_at(self.root.uri.as_str(), "");
        validator.map_err(|error| {
            InvalidSchema::Malformed(match error.kind() {
                ValidationErrorKind::Referencing(cause) => explain(cause),
                _ => format!(
                    "the schema breaks the rules of JSON Schema {} at {}",
                    draft_name(self.root.draft),
                    refusal(&error, &self.root.value)
                ),
            })
        })
    }
}

pub(super) fn parse_json(text: &str) -> Result<Value, InvalidSchema> {
    if json_is_too_deep(text) {
        return Err(InvalidSchema::TooDeep);
    }
    let problem = match serde_json::from_str(without_byte_order_mark(text)) {
        Ok(value @ (Value::Object(_) | Value::Bool(_))) => return Ok(value),
        Ok(_) => "a JSON Schema must be an object, true or false".to_owned(),
        Err(error) => format!("the schema is not JSON: {error}"),
    };
    Err(InvalidSchema::Malformed(problem))
}

/// Returns the draft that a schema's `$schema` names, if it names one.
pub(super) fn stated_draft(schema: &Value) -> Option<Draft> {
    let stated = schema.get("$schema")?.as_str()?;
    let draft = Draft::from_schema_uri(stated);
    (draft != Draft::Unknown && stated.contains("/draft")).then_some(draft)
}

fn draft_of(schema: &Value) -> Draft {
    stated_draft(schema).unwrap_or(Draft::Draft7)
}

fn draft_name(draft: Draft) -> &'static str {
    match draft {
        Draft::Draft4 => "draft 4",
        Draft::Draft6 => "draft 6",
        Draft::Draft201909 => "2019-09",
        Draft::Draft202012 => "2020-12",
        _ => "draft 7",
    }
}

fn plain_name(name: &str) -> &str {
    name.trim_start_matches("./").trim_end_matches('#')
}

/// A name that is a URI is resolved as a `$ref` is. Any other name gets a URI of its own.
fn reference_uri(name: &str, base: &Uri<String>) -> Result<Uri<String>, ReferencingError> {
    match uri::resolve_against(&base.borrow(), name) {
        Ok(uri) if uri != *base && !uri.has_fragment() => Ok(uri),
        _ => {
            let escaped: String = name.bytes().map(|byte| format!("%{byte:02X}")).collect();
            uri::from_str(&format!("{DEFAULT_BASE}references/{escaped}"))
        }
    }
}

pub(super) fn unresolved(error: ReferencingError) -> InvalidSchema {
    InvalidSchema::Malformed(explain(&error))
}

fn explain(error: &ReferencingError) -> String {
    match error {
        ReferencingError::Unretrievable { uri, .. } => format!(
            "a $ref names {}, which is not among the schema's references. The registry never \
             fetches a URL or reads a file: register that schema under a subject, and add a \
             reference with this name",
            quoted(uri.trim_start_matches(DEFAULT_BASE))
        ),
        _ => format!("a $ref or an $id cannot be resolved: {}", shortened(&error.to_string(), 300)),
    }
}

/// Prepares documents for the `jsonschema` crate. It replaces each reference's name in a `$ref`
/// with that reference's URI, and removes each `$schema` that names no draft.
struct Adapter<'a> {
    uris: HashMap<&'a str, String>,
    location_bytes: usize,
}

impl Adapter<'_> {
    fn adapt(
        &mut self,
        value: &mut Value,
        mut location: usize,
        keys_are_names: bool,
    ) -> Result<(), InvalidSchema> {
        let ids = ["$id", "id"].into_iter().filter_map(|keyword| value.get(keyword)?.as_str());
        location += ids.map(str::len).sum::<usize>();
        self.location_bytes += location;
        if self.location_bytes > MAX_LOCATION_BYTES {
            return Err(InvalidSchema::Malformed(format!(
                "the full paths of the schema's keywords take more than {MAX_LOCATION_BYTES} \
                 bytes in all: shorten the longest names and $id values"
            )));
        }
        let has_unknown_draft = stated_draft(value).is_none();
        match value {
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.adapt(item, location + 2, false))
            }
            Value::Object(members) => {
                if has_unknown_draft && members.get("$schema").is_some_and(Value::is_string) {
                    members.remove("$schema");
                }
                members.iter_mut().try_for_each(|(key, member)| {
                    let location = location + key.len() + 1;
                    match (key.as_str(), member) {
                        (_, member) if keys_are_names => self.adapt(member, location, false),
                        ("enum" | "const" | "default" | "examples", _) => Ok(()),
                        ("$ref", Value::String(target)) => {
                            self.replace_name(target);
                            Ok(())
                        }
                        (key, member) => {
                            self.adapt(member, location, MAPS_OF_SCHEMAS.contains(&key))
                        }
                    }
                })
            }
            _ => Ok(()),
        }
    }

    fn replace_name(&mut self, target: &mut String) {
        let (name, fragment) = target.split_at(target.find('#').unwrap_or(target.len()));
        // A reference's name may include the fragment, as in `common.json#/definitions/money`.
        let uri = self.uris.get(plain_name(name)).or_else(|| self.uris.get(plain_name(target)));
        if let Some(uri) = uri.filter(|_| !name.is_empty()) {
            self.location_bytes += uri.len();
            *target = format!("{uri}{fragment}");
        }
    }
}

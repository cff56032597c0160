//! This module reads a schema and its references, and gives each a URI. A `$ref` finds a
//! reference by that reference's name or by its `$id`. Nothing is ever fetched.

use std::collections::{BTreeMap, HashSet};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ReferencingError, Registry, Uri, ValidationOptions, Validator, uri};
use serde_json::Value;

use super::adapter::{Adapter, escaped_uri, plain_name};
use super::drafts::{draft_name, draft_of};
use super::without_byte_order_mark;
use super::wording::{quoted, refusal, shortened};
use crate::error::InvalidSchema;
use crate::limits::json_is_too_deep;
use crate::source::Source;

/// The base of URIs in a schema without an absolute `$id`. The `jsonschema` crate uses the same.
const DEFAULT_BASE: &str = "json-schema:///";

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
        let mut base = uri::from_str(&escaped_uri(id)).map_err(unresolved)?;
        base.set_fragment(None);
        // The registry resolves a relative `$id` against the URI that the document is added under.
        let uri = if base.as_str().starts_with(DEFAULT_BASE) {
            uri::from_str(DEFAULT_BASE).map_err(unresolved)?
        } else {
            base.clone()
        };
        let mut documents = Self { root: Document { uri, draft, value }, references: Vec::new() };

        let mut adapter = Adapter::default();
        let mut ids = HashSet::from([base.clone()]);
        // The direct references come last, and so they win if a name is used twice.
        let by_name: BTreeMap<_, _> =
            references.iter().map(|source| (plain_name(source.name), source)).collect();
        for (name, source) in by_name {
            let in_reference = |cause| InvalidSchema::Reference {
                name: source.name.to_owned(),
                cause: Box::new(cause),
            };
            let mut value = parse_json(source.text).map_err(in_reference)?;
            let uri = reference_uri(name, &base).map_err(unresolved).map_err(in_reference)?;
            let draft = draft_of(&value);
            // Authors copy a schema with its `$id`. Such a copy is found only by its name.
            let id = draft.id_of(&value).map(|id| escaped_uri(id.trim_end_matches('#')));
            if let Some(Ok(id)) = id.map(|id| uri::resolve_against(&uri.borrow(), &id))
                && !ids.insert(id)
                && let Some(keywords) = value.as_object_mut()
            {
                keywords.remove(draft.id_keyword());
            }
            adapter.add_reference(name, uri.to_string());
            documents.references.push(Document { uri, draft, value });
        }
        for document in documents.references.iter_mut().chain([&mut documents.root]) {
            adapter.adapt(&mut document.value, document.uri.as_str().len())?;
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

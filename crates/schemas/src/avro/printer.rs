//! This module prints the model as Java's `Schema.toString()` does: with no white space, with the
//! reserved keys in a fixed order, and with each named type defined where it first appears.

use std::collections::HashSet;

use super::document::{Json, Object};
use super::model::{Field, Kind, Model, Name, Named, TypeId};
use crate::error::InvalidSchema;
use crate::limits::{MAX_NESTING, json_is_too_deep};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// The types from references appear only by name.
    Stored,
    /// This is like `Stored`, but custom properties and aliases are sorted.
    Normalized,
    /// The types from references are defined in place.
    Resolved,
}

/// Refuses a schema that nests too deeply once its definitions stand where they are first used.
/// References, and names that are used before their definition, can do that to a shallow text.
pub(super) fn check_nesting(model: &Model) -> Result<(), InvalidSchema> {
    let styles = [Style::Resolved, Style::Stored];
    let styles = if model.first_own == 0 { &styles[..1] } else { &styles };
    if styles.iter().any(|style| json_is_too_deep(&print(model, *style))) {
        return Err(InvalidSchema::TooDeep);
    }
    Ok(())
}

pub(super) fn print(model: &Model, style: Style) -> String {
    Printer { model, style, defined: HashSet::new() }.schema(model.root, "", 0).to_string()
}

struct Printer<'a> {
    model: &'a Model,
    style: Style,
    defined: HashSet<TypeId>,
}

impl Printer<'_> {
    fn schema(&mut self, id: TypeId, namespace: &str, depth: usize) -> Json {
        // What has been printed by now is already too deep for `check_nesting`.
        if depth > MAX_NESTING {
            return Json::Null;
        }
        let this = &self.model[id];
        let mut object = Object::new();
        put(&mut object, "type", this.kind.keyword());
        let mut inner_namespace = namespace;
        if let Some(Named { name, doc, .. }) = this.named.as_deref() {
            let is_referenced = id < self.model.first_own && self.style != Style::Resolved;
            if is_referenced || !self.defined.insert(id) {
                return Json::String(relative(name, namespace));
            }
            put(&mut object, "name", name.simple.as_str());
            if *name.namespace != *namespace {
                put(&mut object, "namespace", &*name.namespace);
            }
            put_text(&mut object, "doc", doc);
            inner_namespace = &name.namespace;
        }
        let depth = depth + 1;
        match &this.kind {
            Kind::Union(branches) => {
                let branches = branches.iter();
                return Json::Array(
                    branches.map(|b| self.schema(b.id, namespace, depth)).collect(),
                );
            }
            Kind::Array(items) => put(&mut object, "items", self.schema(*items, namespace, depth)),
            Kind::Map(values) => put(&mut object, "values", self.schema(*values, namespace, depth)),
            Kind::Record { fields, is_error } => {
                put(&mut object, "type", if *is_error { "error" } else { "record" });
                let fields = fields.iter().map(|(name, field)| {
                    let schema = self.schema(field.id, inner_namespace, depth);
                    self.field(name, schema, field)
                });
                put(&mut object, "fields", Json::Array(fields.collect()));
            }
            Kind::Enum { symbols, default } => {
                let symbols = symbols.iter().cloned().map(Json::String).collect();
                put(&mut object, "symbols", Json::Array(symbols));
                put_text(&mut object, "default", default);
            }
            Kind::Fixed(size) => put(&mut object, "size", Json::Integer(*size as i128)),
            primitive if this.properties.is_empty() => return primitive.keyword().into(),
            _ => {}
        }
        self.put_properties(&mut object, &this.properties);
        let aliases = this.named.iter().flat_map(|named| &named.aliases);
        self.put_aliases(&mut object, aliases.map(|name| alias(name, inner_namespace)).collect());
        Json::Object(object.into())
    }

    fn field(&self, name: &str, schema: Json, field: &Field) -> Json {
        let mut object = Object::new();
        put(&mut object, "name", name);
        put(&mut object, "type", schema);
        put_text(&mut object, "doc", &field.doc);
        if let Some(default) = &field.default {
            put(&mut object, "default", self.value(default));
        }
        if field.order != "ascending" {
            put(&mut object, "order", field.order);
        }
        self.put_aliases(&mut object, field.aliases.iter().cloned().collect());
        self.put_properties(&mut object, &field.properties);
        Json::Object(object.into())
    }

    fn value(&self, value: &Json) -> Json {
        let mut value = value.clone();
        if self.style == Style::Normalized {
            value.sort_keys();
        }
        value
    }

    fn put_properties(&self, object: &mut Object, properties: &Object) {
        let mut properties: Vec<_> = properties.iter().collect();
        if self.style == Style::Normalized {
            properties.sort_by_key(|(key, _)| *key);
        }
        object.extend(properties.into_iter().map(|(key, value)| (key.clone(), self.value(value))));
    }

    fn put_aliases(&self, object: &mut Object, mut aliases: Vec<String>) {
        if self.style == Style::Normalized {
            aliases.sort();
        }
        if !aliases.is_empty() {
            put(object, "aliases", Json::Array(aliases.into_iter().map(Json::String).collect()));
        }
    }
}

fn put(object: &mut Object, key: &str, value: impl Into<Json>) {
    object.insert(key.to_owned(), value.into());
}

fn put_text(object: &mut Object, key: &str, text: &Option<String>) {
    if let Some(text) = text {
        put(object, key, text.as_str());
    }
}

/// Leaves out the enclosing namespace, unless the rest could be taken for a keyword.
fn relative(name: &Name, namespace: &str) -> String {
    let is_keyword = Kind::primitive(&name.simple).is_some()
        || ["record", "enum", "array", "map", "union", "fixed"].contains(&name.simple.as_str());
    if *name.namespace == *namespace && !is_keyword {
        name.simple.clone()
    } else {
        name.to_string()
    }
}

/// An alias without a namespace keeps its leading dot. Java drops that dot, and so its text names
/// another alias when it is parsed again.
fn alias(name: &Name, namespace: &str) -> String {
    if name.namespace.is_empty() && !namespace.is_empty() {
        format!(".{name}")
    } else {
        relative(name, namespace)
    }
}

//! This module builds the model from a schema's JSON, and resolves the names in it.
//!
//! As in Java, a name may be used before its definition, and a definition may be repeated if it
//! stays the same. As in other registries, a field's default need not fit the field's type.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::document::{Json, Object, blank_comments, quote};
use super::logical::Logical;
use super::model::{Branch, Field, Kind, Model, Name, Named, Type, TypeId};
use super::path::Path;
use super::rules;
use crate::error::InvalidSchema;
use crate::limits::{MAX_AVRO_NAME_BYTES, json_is_too_deep};
use crate::source::Source;

const TYPE_KEYS: [&str; 10] =
    ["type", "name", "namespace", "doc", "aliases", "fields", "symbols", "items", "values", "size"];
const FIELD_KEYS: [&str; 6] = ["name", "type", "doc", "default", "order", "aliases"];
const ORDERS: [&str; 3] = ["ascending", "descending", "ignore"];

type Parsed<T> = Result<T, InvalidSchema>;

pub(super) fn parse(text: &str, references: &[Source]) -> Parsed<Model> {
    let mut parser = Parser::default();
    for source in references {
        parser.document(source.text).map_err(|cause| InvalidSchema::Reference {
            name: source.name.to_owned(),
            cause: cause.into(),
        })?;
    }
    let first_own = parser.types.len();
    let root = parser.document(text)?;
    mark_similar_records(&mut parser.types);
    Ok(Model { types: parser.types, root, first_own })
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    names: HashMap<Name, TypeId>,
    /// The names that are used but not yet defined.
    undefined: IndexSet<TypeId>,
}

impl Parser {
    fn document(&mut self, text: &str) -> Parsed<TypeId> {
        let text = blank_comments(text);
        if json_is_too_deep(&text) {
            return Err(InvalidSchema::TooDeep);
        }
        let json = serde_json::from_str(&text).map_err(|error| {
            InvalidSchema::Malformed(format!("the schema is not JSON: {error}"))
        })?;
        let id = self.schema(&json, &Arc::default(), None)?;
        match self.undefined.iter().min() {
            Some(&missing) => Err(InvalidSchema::Malformed(format!(
                "the type {} is not defined: define it, or add a reference to a schema that does",
                quote(&self.types[missing].full_name())
            ))),
            None => Ok(id),
        }
    }

    fn schema(&mut self, json: &Json, namespace: &Arc<str>, at: Option<&Path>) -> Parsed<TypeId> {
        let path = at.unwrap_or(&Path::Root("schema"));
        let object = match json {
            Json::String(name) => return self.by_name(name, namespace, path),
            Json::Array(branches) => return self.union(branches, namespace, at),
            Json::Object(object) => object,
            other => return Err(invalid(path, format!("{} is not a type", other.summary()))),
        };
        let kind = match required_text(object, "type", path)? {
            "record" | "error" | "enum" | "fixed" => return self.definition(object, namespace, at),
            "array" => Kind::Array(self.schema(required(object, "items", path)?, namespace, at)?),
            "map" => Kind::Map(self.schema(required(object, "values", path)?, namespace, at)?),
            name => match Kind::primitive(name) {
                Some(kind) => kind,
                None => return self.by_name(name, namespace, path),
            },
        };
        Ok(self.add(new_type(kind, None, object)))
    }

    fn add(&mut self, new: Type) -> TypeId {
        self.types.push(new);
        self.types.len() - 1
    }

    fn by_name(&mut self, text: &str, namespace: &Arc<str>, path: &Path) -> Parsed<TypeId> {
        if let Some(kind) = Kind::primitive(text) {
            return Ok(self.add(Type { kind, ..Type::default() }));
        }
        check_length(text, path)?;
        let name = Name::new(text, namespace);
        // A name may also mean a type without a namespace, once that type's definition is complete.
        let own = self.names.get(&name).filter(|id| !self.undefined.contains(*id));
        let outer = self.names.get(&Name::new(text, &Arc::default()));
        let outer = outer.filter(|id| !matches!(self.types[**id].kind, Kind::Null));
        Ok(own.or(outer).copied().unwrap_or_else(|| self.declare(&name)))
    }

    /// Returns the place of a named type, and reserves one if the name is new. The type has the
    /// kind `Null` until its definition is complete.
    fn declare(&mut self, name: &Name) -> TypeId {
        if let Some(&id) = self.names.get(name) {
            return id;
        }
        let named = Named { name: name.clone(), doc: None, aliases: IndexSet::new() };
        let id = self.add(Type { named: Some(named.into()), ..Type::default() });
        self.names.insert(name.clone(), id);
        self.undefined.insert(id);
        id
    }

    fn union(&mut self, items: &[Json], namespace: &Arc<str>, at: Option<&Path>) -> Parsed<TypeId> {
        let mut ids = Vec::new();
        for item in items {
            ids.push(self.schema(item, namespace, at)?);
        }
        if let Some(id) = rules::find_forbidden_branch(&self.types, &ids) {
            let reason = match self.types[id].kind {
                Kind::Union(_) => "a union cannot hold another union".to_owned(),
                _ => format!("the union has the type {} twice", quote(&self.types[id].full_name())),
            };
            return Err(invalid(at.unwrap_or(&Path::Root("schema")), reason));
        }
        let branches = ids.into_iter().map(|id| Branch { id, needs_name: false }).collect();
        Ok(self.add(Type { kind: Kind::Union(branches), ..Type::default() }))
    }

    fn definition(
        &mut self,
        object: &Object,
        enclosing: &Arc<str>,
        at: Option<&Path>,
    ) -> Parsed<TypeId> {
        let named = named(object, enclosing, at.unwrap_or(&Path::Root("schema")))?;
        let name = named.name.clone();
        let path = at.copied().unwrap_or(Path::Root(&name.simple));
        let id = self.declare(&name);
        let is_first = self.undefined.swap_remove(&id);
        let kind = match text(object, "type") {
            Some("enum") => enumeration(object, &path)?,
            Some("fixed") => fixed(object, &path)?,
            keyword => Kind::Record {
                fields: self.fields(object, &name.namespace, &path)?,
                is_error: keyword == Some("error"),
            },
        };
        let new = new_type(kind, Some(named), object);
        if is_first {
            self.types[id] = new;
        } else if !self.is_same(&self.types[id], &new) {
            return Err(invalid(&path, format!("the type {name} has two different definitions")));
        }
        Ok(id)
    }

    fn fields(
        &mut self,
        record: &Object,
        namespace: &Arc<str>,
        path: &Path,
    ) -> Parsed<IndexMap<String, Field>> {
        let mut objects = Vec::new();
        let mut names = Vec::new();
        for field in required_array(record, "fields", path)? {
            let Json::Object(field) = field else {
                return Err(invalid(path, format!("{} is not a field", field.summary())));
            };
            names.push(check_length(required_text(field, "name", path)?, path)?);
            objects.push(field);
        }
        rules::check_fields(&names).map_err(|violation| invalid(path, violation))?;
        let mut fields = IndexMap::new();
        for (name, object) in names.into_iter().zip(objects) {
            let path = Path::Field(path, name);
            let id = self.schema(required(object, "type", &path)?, namespace, Some(&path))?;
            fields.insert(name.to_owned(), field(object, id, &self.types[id].kind, &path)?);
        }
        Ok(fields)
    }

    /// Compares two types as Java does, which leaves out docs and aliases.
    fn is_same(&self, first: &Type, second: &Type) -> bool {
        let same = |first: TypeId, second: TypeId| {
            let (one, other) = (&self.types[first], &self.types[second]);
            first == second
                || (one.named.is_none() && other.named.is_none() && self.is_same(one, other))
        };
        let same_kind = match (&first.kind, &second.kind) {
            (Kind::Array(a), Kind::Array(b)) | (Kind::Map(a), Kind::Map(b)) => same(*a, *b),
            (Kind::Union(a), Kind::Union(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a.id, b.id))
            }
            (Kind::Record { fields: a, .. }, Kind::Record { fields: b, .. }) => {
                a.keys().eq(b.keys())
                    && a.values().zip(b.values()).all(|(a, b)| {
                        same(a.id, b.id)
                            && (&a.default, a.order, &a.properties)
                                == (&b.default, b.order, &b.properties)
                    })
            }
            (Kind::Enum { symbols: a, .. }, Kind::Enum { symbols: b, .. }) => a.iter().eq(b),
            (Kind::Fixed(a), Kind::Fixed(b)) => a == b,
            (a, b) => a.keyword() == b.keyword(),
        };
        same_kind && first.properties == second.properties
    }
}

fn new_type(kind: Kind, named: Option<Named>, object: &Object) -> Type {
    let mut properties = other_keys(object, &TYPE_KEYS);
    if matches!(kind, Kind::Enum { .. }) {
        properties.shift_remove("default");
    }
    Type { logical: Logical::of(&kind, &properties), kind, named: named.map(Box::new), properties }
}

fn named(object: &Object, enclosing: &Arc<str>, path: &Path) -> Parsed<Named> {
    let checked_name = |text: &str, namespace: &Arc<str>| {
        let name = Name::new(check_length(text, path)?, namespace);
        rules::check_name(&name.simple).map_err(|_| misspelled("name", text, path))?;
        Ok(name)
    };
    let namespace = match text(object, "namespace") {
        Some(namespace) => check_length(namespace, path)?.into(),
        None => Arc::clone(enclosing),
    };
    let name = checked_name(required_text(object, "name", path)?, &namespace)?;
    if name.namespace != *enclosing && rules::check_namespace(&name.namespace).is_err() {
        return Err(misspelled("namespace", &name.namespace, path));
    }
    if name.namespace.is_empty() && Kind::primitive(&name.simple).is_some() {
        return Err(invalid(path, format!("the name {name} belongs to a primitive type")));
    }
    let aliases = aliases(object, path)?;
    let aliases = aliases.iter().map(|alias| checked_name(alias, &name.namespace));
    let aliases = aliases.collect::<Parsed<_>>()?;
    Ok(Named { name, doc: text(object, "doc").map(str::to_owned), aliases })
}

fn field(object: &Object, id: TypeId, kind: &Kind, path: &Path) -> Parsed<Field> {
    let order = match object.get("order") {
        None => ORDERS[0],
        Some(order) => ORDERS
            .into_iter()
            .find(|known| order.as_str().is_some_and(|order| order.eq_ignore_ascii_case(known)))
            .ok_or_else(|| invalid(path, "the order must be ascending, descending or ignore"))?,
    };
    let default = match (object.get("default"), kind) {
        // JSON has no number for NaN and the infinities, so a default may be a number in quotes.
        (Some(Json::String(text)), Kind::Float | Kind::Double) => {
            let not_a_number = format!("the default {} is not a number", quote(text));
            Some(Json::Float(text.trim().parse().map_err(|_| invalid(path, not_a_number))?))
        }
        (default, _) => default.cloned(),
    };
    Ok(Field {
        id,
        doc: text(object, "doc").map(str::to_owned),
        default,
        order,
        aliases: aliases(object, path)?.into_iter().map(str::to_owned).collect(),
        properties: other_keys(object, &FIELD_KEYS),
    })
}

fn enumeration(object: &Object, path: &Path) -> Parsed<Kind> {
    let symbols = texts(object, "symbols", path)?;
    let default = text(object, "default");
    rules::check_symbols(&symbols, default).map_err(|violation| invalid(path, violation))?;
    let symbols = symbols.into_iter().map(str::to_owned).collect();
    Ok(Kind::Enum { symbols, default: default.map(str::to_owned) })
}

fn fixed(object: &Object, path: &Path) -> Parsed<Kind> {
    match required(object, "size", path)? {
        // Java's arrays are a few bytes shorter than 2 GiB.
        Json::Integer(size @ 0..=0x7fff_fff7) => Ok(Kind::Fixed(*size as usize)),
        size => Err(invalid(path, format!("{} is not a size in bytes", size.summary()))),
    }
}

/// Sets `Branch::needs_name` in every union.
fn mark_similar_records(types: &mut [Type]) {
    let mut shapes = HashMap::new();
    let shape_of = |found: &Type| {
        let Kind::Record { fields, .. } = &found.kind else { return None };
        let mut names: Vec<_> = fields.keys().cloned().collect();
        names.sort();
        let next = shapes.len();
        Some(*shapes.entry(names).or_insert(next))
    };
    let shape_by_type: Vec<_> = types.iter().map(shape_of).collect();
    for found in types {
        let Kind::Union(branches) = &mut found.kind else { continue };
        let mut counts = HashMap::<usize, usize>::new();
        for shape in branches.iter().filter_map(|branch| shape_by_type[branch.id]) {
            *counts.entry(shape).or_default() += 1;
        }
        for branch in branches {
            branch.needs_name = shape_by_type[branch.id].is_some_and(|shape| counts[&shape] > 1);
        }
    }
}

fn other_keys(object: &Object, reserved: &[&str]) -> Object {
    let others = object.iter().filter(|(key, _)| !reserved.contains(&key.as_str()));
    others.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn aliases<'a>(object: &'a Object, path: &Path) -> Parsed<Vec<&'a str>> {
    if object.contains_key("aliases") { texts(object, "aliases", path) } else { Ok(Vec::new()) }
}

fn text<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.get(key).and_then(Json::as_str)
}

fn texts<'a>(object: &'a Object, key: &str, path: &Path) -> Parsed<Vec<&'a str>> {
    let name = |item: &'a Json| match item.as_str() {
        Some(name) => check_length(name, path),
        None => Err(invalid(path, format!("{key:?} must hold strings, not {}", item.summary()))),
    };
    required_array(object, key, path)?.iter().map(name).collect()
}

fn required<'a>(object: &'a Object, key: &str, path: &Path) -> Parsed<&'a Json> {
    object.get(key).ok_or_else(|| invalid(path, format!("{key:?} is missing")))
}

fn required_text<'a>(object: &'a Object, key: &str, path: &Path) -> Parsed<&'a str> {
    match required(object, key, path)? {
        Json::String(text) => Ok(text),
        other => Err(invalid(path, format!("{key:?} must be a string, not {}", other.summary()))),
    }
}

fn required_array<'a>(object: &'a Object, key: &str, path: &Path) -> Parsed<&'a [Json]> {
    match required(object, key, path)? {
        Json::Array(items) => Ok(items),
        other => Err(invalid(path, format!("{key:?} must be an array, not {}", other.summary()))),
    }
}

fn check_length<'a>(name: &'a str, path: &Path) -> Parsed<&'a str> {
    if name.len() > MAX_AVRO_NAME_BYTES {
        let reason = format!("{} has more than {MAX_AVRO_NAME_BYTES} bytes", quote(name));
        return Err(invalid(path, reason));
    }
    Ok(name)
}

fn misspelled(what: &str, text: &str, path: &Path) -> InvalidSchema {
    let rule = "use only letters, digits and underscores, and do not begin with a digit";
    invalid(path, format!("{} is not a valid {what}: {rule}", quote(text)))
}

fn invalid(path: &Path, reason: impl Display) -> InvalidSchema {
    InvalidSchema::Malformed(format!("{path}: {reason}"))
}

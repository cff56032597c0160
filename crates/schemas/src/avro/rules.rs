//! This module has `apache-avro` check the specification's rules: how names are spelled, and what
//! may repeat in a record, an enum or a union.
//!
//! That crate gets only the outline of one definition at a time. Given a whole schema, it would
//! drop properties that the stored text must keep, refuse defaults that registries accept, and
//! recurse once for each reference. Its validators are settings of the whole process, which may
//! belong to a program that embeds the broker, so this module leaves them as they are.

use apache_avro::Schema;
use apache_avro::schema::UnionSchema;
use serde_json::{Value, json};

use super::model::{Kind, Type, TypeId};

pub(super) use apache_avro::Error as Violation;

pub(super) fn check_name(simple: &str) -> Result<(), Violation> {
    apache_avro::schema::Name::new(to_ascii(simple)).map(drop)
}

/// Hyphens pass, because Java did not check namespaces before Avro 1.12, and registries hold many
/// schemas that have them.
pub(super) fn check_namespace(namespace: &str) -> Result<(), Violation> {
    let namespace = to_ascii(&namespace.replace('-', "_"));
    apache_avro::schema::Name::new_with_enclosing_namespace("_", Some(&namespace)).map(drop)
}

pub(super) fn check_fields(names: &[&str]) -> Result<(), Violation> {
    let fields = names.iter().map(|name| json!({"name": to_ascii(name), "type": "null"}));
    Schema::parse(json!({"type": "record", "name": "_", "fields": Value::from_iter(fields)}))
        .map(drop)
}

pub(super) fn check_symbols(symbols: &[&str], default: Option<&str>) -> Result<(), Violation> {
    let symbols = Value::from_iter(symbols.iter().map(|symbol| to_ascii(symbol)));
    let mut outline = json!({"type": "enum", "name": "_", "symbols": symbols});
    if let Some(default) = default {
        outline["default"] = to_ascii(default).into();
    }
    Schema::parse(outline).map(drop)
}

/// Returns the first branch that a union may not have.
pub(super) fn find_forbidden_branch(types: &[Type], branches: &[TypeId]) -> Option<TypeId> {
    let mut union = UnionSchema::builder();
    branches.iter().copied().find(|&id| {
        let outline = match (&types[id].kind, types[id].name()) {
            (_, Some(_)) => {
                apache_avro::schema::Name::new(format!("_{id}")).map(|name| Schema::Ref { name })
            }
            (Kind::Array(_), _) => Schema::parse(json!({"type": "array", "items": "null"})),
            (Kind::Map(_), _) => Schema::parse(json!({"type": "map", "values": "null"})),
            (Kind::Union(_), _) => UnionSchema::new(Vec::new()).map(Schema::Union),
            (primitive, _) => Schema::parse(primitive.keyword().into()),
        };
        outline.and_then(|outline| union.variant(outline).map(drop)).is_err()
    })
}

/// Java allows the letters and digits of every script in a name, and `apache-avro` only ASCII.
fn to_ascii(name: &str) -> String {
    let mut ascii = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_ascii() || !character.is_alphanumeric() {
            ascii.push(character);
        } else {
            let first = if character.is_alphabetic() { 'u' } else { '0' };
            ascii.push_str(&format!("{first}{:04X}_", u32::from(character)));
        }
    }
    ascii
}

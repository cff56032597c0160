//! This module decides how a type is named in a schema's text and in messages for people.

use std::collections::HashSet;

use prost_reflect::{DescriptorPool, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

/// A parser would not read these words as the start of a type's name.
const KEYWORDS: &str = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 \
    sfixed32 sfixed64 bool string bytes map group oneof message enum extend extensions option \
    optional required repeated reserved stream";

pub(super) fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

pub(super) fn last_part(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

/// Removes a package from the front of a full name, if the name is in that package.
pub(super) fn without_package<'a>(full_name: &'a str, package: &str) -> &'a str {
    full_name.strip_prefix(package).and_then(|rest| rest.strip_prefix('.')).unwrap_or(full_name)
}

/// Returns a scope and the scopes around it, from the innermost to the empty one.
fn scopes(scope: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::successors(Some(scope), |scope| {
        (!scope.is_empty()).then(|| scope.rsplit_once('.').map_or("", |(outer, _)| outer))
    })
}

/// Returns the messages that a file declares at any depth, apart from the entries of maps.
pub(super) fn messages_of(file: &FileDescriptor) -> Vec<MessageDescriptor> {
    let messages = file.parent_pool().all_messages();
    messages.filter(|message| message.parent_file() == *file && !message.is_map_entry()).collect()
}

/// Names a type for people: a scalar by its keyword, and any other type by its full name.
pub(super) fn kind_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(message) => message.full_name().to_owned(),
        Kind::Enum(enumeration) => enumeration.full_name().to_owned(),
        scalar => format!("{scalar:?}"),
    }
}

/// Names a field's type for people, without its label.
pub(super) fn type_name(field: &FieldDescriptor) -> String {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let (key, value) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            format!("map<{}, {}>", kind_name(&key.kind()), kind_name(&value.kind()))
        }
        kind if field.is_group() => format!("group {}", kind_name(&kind)),
        kind => kind_name(&kind),
    }
}

/// Returns the name of the oneof that a field is declared in. The oneof that a descriptor has for
/// each `optional` field of proto3 does not count.
pub(super) fn oneof_name(field: &FieldDescriptor) -> Option<String> {
    let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic())?;
    Some(oneof.name().to_owned())
}

/// Spells the names by which one file refers to types and extensions.
pub(super) struct Names {
    package: String,
    /// The full names of everything that could hide a type. It is `None` if every name is to be
    /// fully qualified.
    declared: Option<HashSet<String>>,
}

impl Names {
    pub(super) fn fully_qualified() -> Self {
        Self { package: String::new(), declared: None }
    }

    /// Spells names as people do: as short as possible within the package, and in full outside it.
    pub(super) fn short(file: &FileDescriptor) -> Self {
        Self {
            package: file.package_name().to_owned(),
            declared: Some(declared(file.parent_pool())),
        }
    }

    /// Spells the name of a type that is used in `scope`.
    pub(super) fn of_type(&self, full_name: &str, scope: &str) -> String {
        let within_package = scopes(scope).filter(|outer| outer.len() >= self.package.len());
        self.relative(full_name, scope, within_package)
    }

    /// Spells the name of a custom option. Parsers disagree on whether a message's options see the
    /// names inside that message, so the name is never relative to a message. The scope of a file's
    /// options may be given as empty.
    pub(super) fn of_option(&self, full_name: &str, scope: &str) -> String {
        let scope = if scope.is_empty() { &self.package } else { scope };
        self.relative(full_name, scope, [self.package.as_str()].into_iter())
    }

    fn relative<'a>(
        &self,
        full_name: &str,
        scope: &str,
        bases: impl Iterator<Item = &'a str>,
    ) -> String {
        if let Some(declared) = &self.declared {
            for base in bases.chain([""]) {
                let name = without_package(full_name, base);
                if !base.is_empty() && name == full_name {
                    continue;
                }
                // A parser looks for a name's first part from the innermost scope outwards.
                let first = name.split_once('.').map_or(name, |(first, _)| first);
                let mut inner = scopes(scope).take_while(|inner| inner.len() > base.len());
                let is_hidden = inner.any(|inner| declared.contains(&join(inner, first)));
                if !is_hidden && !KEYWORDS.split(' ').any(|keyword| keyword == first) {
                    return name.to_owned();
                }
            }
        }
        format!(".{full_name}")
    }
}

fn declared(pool: &DescriptorPool) -> HashSet<String> {
    let mut names = HashSet::new();
    for file in pool.files() {
        names.extend(scopes(file.package_name()).map(str::to_owned));
    }
    for message in pool.all_messages() {
        names.insert(message.full_name().to_owned());
        names.extend(message.fields().map(|field| field.full_name().to_owned()));
        let oneofs = message.oneofs().filter(|oneof| !oneof.is_synthetic());
        names.extend(oneofs.map(|oneof| oneof.full_name().to_owned()));
    }
    for enumeration in pool.all_enums() {
        names.insert(enumeration.full_name().to_owned());
        names.extend(enumeration.values().map(|value| value.full_name().to_owned()));
    }
    for service in pool.services() {
        names.insert(service.full_name().to_owned());
        names.extend(service.methods().map(|method| method.full_name().to_owned()));
    }
    names.extend(pool.all_extensions().map(|extension| extension.full_name().to_owned()));
    names
}

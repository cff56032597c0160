//! This module lists what changed between two versions of a schema. Fields are matched by number,
//! as they are on the wire, and everything else by name.

use std::collections::{BTreeMap, HashSet};

use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
    Syntax,
};

use super::link::LinkedFile;
use super::names::{Names, kind_name, messages_of, oneof_name, type_name, without_package};
use super::options;
use crate::compatibility::{Change, ChangeKind};

pub(super) fn between(old: &LinkedFile, new: &LinkedFile) -> Vec<Change> {
    let (old, new) = (declarations(old), declarations(new));
    let mut changes = Vec::new();
    let mut report = |found: &Declaration, kind, message| {
        changes.push(Change { path: found.path.clone(), kind, message });
    };
    // What is inside an added or a removed message is not listed by itself.
    let is_listed = |found: &Declaration, other: &Declarations| {
        !found.is_imported_type
            && found.parent.as_ref().is_none_or(|parent| other.contains_key(&(parent.clone(), 0)))
    };
    for (key, after) in &new {
        let Some(before) = old.get(key) else {
            if is_listed(after, &old) {
                report(after, ChangeKind::Added, format!("{} was added", after.description));
            }
            continue;
        };
        for ((property, from), (_, to)) in before.properties.iter().zip(&after.properties) {
            if from != to {
                let message = format!("the {property} changed from {from} to {to}");
                report(after, ChangeKind::Changed, message);
            }
        }
    }
    for (key, before) in &old {
        if !new.contains_key(key) && is_listed(before, &new) {
            report(before, ChangeKind::Removed, format!("{} was removed", before.description));
        }
    }
    changes
}

/// A field's key is its message's path and its number. Any other key is a name and 0.
type Declarations = BTreeMap<(String, u32), Declaration>;

struct Declaration {
    path: String,
    /// The name in the key of the message, enum or service that this is a part of.
    parent: Option<String>,
    /// An imported type is compared only if both versions use it.
    is_imported_type: bool,
    description: String,
    properties: Vec<(&'static str, String)>,
}

fn declarations(linked: &LinkedFile) -> Declarations {
    let file = &linked.descriptor;
    let mut collector = Collector { file, found: Declarations::new() };
    let syntax = if file.syntax() == Syntax::Proto3 { "proto3" } else { "proto2" };
    let properties = vec![
        ("syntax", syntax.to_owned()),
        ("package", or_none(file.package_name().to_owned())),
        ("options", option_list(&file.options())),
    ];
    collector.add("file", "file", None, properties);
    for import in &linked.imports {
        collector.add("import", &options::quoted(&import.name), None, Vec::new());
    }
    collector.types();
    for extension in file.parent_pool().all_extensions().filter(|e| e.parent_file() == *file) {
        let properties = vec![
            ("extended message", extension.containing_message().full_name().to_owned()),
            ("number", extension.number().to_string()),
            ("type", kind_name(&extension.kind())),
        ];
        collector.add("extension", extension.full_name(), None, properties);
    }
    for service in file.services() {
        let properties = vec![("options", option_list(&service.options()))];
        let key = collector.add("service", service.full_name(), None, properties);
        for method in service.methods() {
            let name = |is_stream, message: MessageDescriptor| {
                format!("{}{}", if is_stream { "stream " } else { "" }, message.full_name())
            };
            let properties = vec![
                ("request", name(method.is_client_streaming(), method.input())),
                ("response", name(method.is_server_streaming(), method.output())),
                ("options", option_list(&method.options())),
            ];
            collector.add("method", method.full_name(), Some(&key), properties);
        }
    }
    collector.found
}

struct Collector<'a> {
    file: &'a FileDescriptor,
    found: Declarations,
}

impl Collector<'_> {
    /// Adds anything but a field, and returns the name in its key.
    fn add(
        &mut self,
        noun: &str,
        full_name: &str,
        parent: Option<&str>,
        properties: Vec<(&'static str, String)>,
    ) -> String {
        let path = without_package(full_name, self.file.package_name()).to_owned();
        let key = format!("{path} {noun}");
        let declaration = Declaration {
            path,
            parent: parent.map(str::to_owned),
            is_imported_type: false,
            description: format!("the {noun}"),
            properties,
        };
        self.found.insert((key.clone(), 0), declaration);
        key
    }

    fn add_type(
        &mut self,
        noun: &str,
        full_name: &str,
        file: &FileDescriptor,
        properties: Vec<(&'static str, String)>,
    ) -> String {
        let key = self.add(noun, full_name, None, properties);
        let added = self.found.entry((key.clone(), 0));
        added.and_modify(|added| added.is_imported_type = file != self.file);
        key
    }

    /// Adds the file's messages and enums, and the imported ones that they use.
    fn types(&mut self) {
        let enums = self.file.parent_pool().all_enums();
        let enums = enums.filter(|found| found.parent_file() == *self.file).map(Kind::Enum);
        let mut pending: Vec<_> =
            messages_of(self.file).into_iter().map(Kind::Message).chain(enums).collect();
        let mut seen = HashSet::new();
        while let Some(kind) = pending.pop() {
            match &kind {
                _ if !seen.insert(kind_name(&kind)) => {}
                Kind::Message(message) => {
                    pending.extend(message.fields().map(|field| field.kind()));
                    if !message.is_map_entry() {
                        self.message(message);
                    }
                }
                Kind::Enum(enumeration) => self.enumeration(enumeration),
                _ => {}
            }
        }
    }

    fn message(&mut self, message: &MessageDescriptor) {
        let ranges = message.reserved_ranges().map(|range| (range.start, range.end - 1));
        let properties = vec![
            ("reserved fields", reserved(ranges, message.reserved_names())),
            ("options", option_list(&message.options())),
        ];
        let key = self.add_type("message", message.full_name(), &message.parent_file(), properties);
        for field in message.fields() {
            let (number, proto) = (field.number(), field.field_descriptor_proto());
            let mut all_options = options::of_field(proto, &field.kind(), field.default_value());
            all_options.extend(options::list(&field.options(), &Names::fully_qualified(), ""));
            let declaration = Declaration {
                path: without_package(field.full_name(), self.file.package_name()).to_owned(),
                parent: Some(key.clone()),
                is_imported_type: false,
                description: format!("field {number} of type {}", type_name(&field)),
                properties: vec![
                    ("name", field.name().to_owned()),
                    ("type", type_name(&field)),
                    ("label", label(&field).to_owned()),
                    ("oneof", or_none(oneof_name(&field).unwrap_or_default())),
                    ("options", or_none(all_options.join(", "))),
                ],
            };
            self.found.insert((key.clone(), number), declaration);
        }
    }

    fn enumeration(&mut self, enumeration: &EnumDescriptor) {
        let (name, file) = (enumeration.full_name(), enumeration.parent_file());
        let ranges = enumeration.reserved_ranges().map(|range| range.into_inner());
        let properties = vec![
            ("reserved values", reserved(ranges, enumeration.reserved_names())),
            ("options", option_list(&enumeration.options())),
        ];
        let key = self.add_type("enum", name, &file, properties);
        for value in enumeration.values() {
            let properties = vec![
                ("number", value.number().to_string()),
                ("options", option_list(&value.options())),
            ];
            self.add("value", &format!("{name}.{}", value.name()), Some(&key), properties);
        }
    }
}

fn label(field: &FieldDescriptor) -> &'static str {
    let is_proto2 = field.parent_file().syntax() == Syntax::Proto2;
    if field.is_list() {
        "repeated"
    } else if field.is_required() {
        "required"
    } else if field.is_map() || oneof_name(field).is_some() {
        "none"
    } else if is_proto2 || field.field_descriptor_proto().proto3_optional() {
        "optional"
    } else {
        "none"
    }
}

fn reserved<'a, N: PartialEq + std::fmt::Display>(
    ranges: impl Iterator<Item = (N, N)>,
    names: impl Iterator<Item = &'a str>,
) -> String {
    let ranges =
        ranges.map(
            |(first, last)| {
                if first == last { first.to_string() } else { format!("{first} to {last}") }
            },
        );
    or_none(ranges.chain(names.map(options::quoted)).collect::<Vec<_>>().join(", "))
}

fn option_list(options: &DynamicMessage) -> String {
    or_none(options::list(options, &Names::fully_qualified(), "").join(", "))
}

fn or_none(text: String) -> String {
    if text.is_empty() { "none".to_owned() } else { text }
}

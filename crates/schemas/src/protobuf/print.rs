//! This module prints a linked file as `.proto` text.
//!
//! A record names its message by its position among the messages beside it. A map or a group
//! declares a message too, at the place of its field. So the text keeps every message at its
//! position, even if it must then print a nested message between two fields.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{
    DynamicMessage, EnumDescriptor, ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor,
    ServiceDescriptor, Syntax,
};

use super::link::{ImportKind, LinkedFile};
use super::names::{Names, kind_name, last_part, oneof_name};
use super::options::{self, RangeOptions, camel_case, quoted};
use super::undeclared::UndeclaredOptions;

const MAX_FIELD_NUMBER: i32 = (1 << 29) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Keeps the order of declarations, and spells names as people do.
    Stored,
    /// Sorts whatever has no meaningful order, and qualifies names fully.
    Normalized,
}

pub(super) fn file(file: &LinkedFile, style: Style) -> String {
    let descriptor = &file.descriptor;
    let mut printer = Printer {
        text: String::new(),
        depth: 0,
        needs_blank_line: false,
        is_sorted: style == Style::Normalized,
        is_proto3: descriptor.syntax() == Syntax::Proto3,
        names: match style {
            Style::Stored => Names::short(descriptor),
            Style::Normalized => Names::fully_qualified(),
        },
        range_options: options::of_extension_ranges(descriptor),
        undeclared_options: file.undeclared_options.clone(),
    };
    printer.file(file);
    printer.text
}

/// A field or an extension.
struct Field {
    proto: FieldDescriptorProto,
    kind: Kind,
    options: Vec<String>,
    /// The map's entry or the group's body, which this field declares.
    declares: Option<MessageDescriptor>,
}

/// The messages of a file or of a message that are not printed yet, in their order. A message
/// that a map or a group declares is `None`.
type Pending = VecDeque<Option<MessageDescriptor>>;

struct Printer {
    text: String,
    depth: usize,
    needs_blank_line: bool,
    is_sorted: bool,
    is_proto3: bool,
    names: Names,
    range_options: RangeOptions,
    undeclared_options: UndeclaredOptions,
}

impl Printer {
    fn line(&mut self, line: &str) {
        if std::mem::take(&mut self.needs_blank_line) && !self.text.ends_with("{\n") {
            self.text.push('\n');
        }
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    /// Puts a blank line before the next line, unless that is a block's first or last line.
    fn section(&mut self) {
        self.needs_blank_line = true;
    }

    fn block(&mut self, head: &str, body: impl FnOnce(&mut Self)) {
        self.line(&format!("{head} {{"));
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.needs_blank_line = false;
        self.line("}");
    }

    fn file(&mut self, file: &LinkedFile) {
        let (descriptor, package) = (&file.descriptor, file.descriptor.package_name());
        self.line(if self.is_proto3 { "syntax = \"proto3\";" } else { "syntax = \"proto2\";" });
        if !package.is_empty() {
            self.line(&format!("package {package};"));
        }
        self.section();
        let mut imports = file.imports.clone();
        if self.is_sorted {
            imports.sort();
        }
        for import in imports {
            let keyword = match import.kind {
                ImportKind::Plain => "import",
                ImportKind::Public => "import public",
                ImportKind::Weak => "import weak",
            };
            self.line(&format!("{keyword} {};", quoted(&import.name)));
        }
        self.section();
        self.option_statements(&descriptor.options(), "");
        let messages: Vec<_> = descriptor.messages().collect();
        let extensions = self.extensions(descriptor.extensions(), &messages);
        let mut pending = pending(messages, extensions.iter());
        self.types(&mut pending, descriptor.enums(), &extensions, package);
        self.section();
        descriptor.services().for_each(|service| self.service(&service));
    }

    /// Returns the options of the declaration with the full name `owner`, which is empty for a file.
    fn options(&self, options: &DynamicMessage, owner: &str) -> Vec<String> {
        let mut list = options::list(options, &self.names, owner);
        list.extend(self.undeclared_options.get(owner).into_iter().flatten().cloned());
        if self.is_sorted {
            // The sort is stable, so the values of a repeated option keep their order.
            list.sort_by(|left, right| left.split(' ').next().cmp(&right.split(' ').next()));
        }
        list
    }

    fn option_statements(&mut self, options: &DynamicMessage, owner: &str) {
        for option in self.options(options, owner) {
            self.line(&format!("option {option};"));
        }
        self.section();
    }

    fn message_body(&mut self, message: &MessageDescriptor) {
        let (scope, proto) = (message.full_name(), message.descriptor_proto());
        self.option_statements(&message.options(), scope);
        let reserved = proto.reserved_range.iter().map(|range| (range.start(), range.end() - 1));
        self.reserved(reserved.collect(), MAX_FIELD_NUMBER, &proto.reserved_name);

        let messages: Vec<_> = message.child_messages().collect();
        let by_name = by_name(&messages);
        let mut declared: Vec<_> = proto
            .field
            .iter()
            .filter_map(|field| message.get_field_by_name(field.name()))
            .collect();
        if self.is_sorted {
            declared.sort_by_key(FieldDescriptor::number);
        }
        // Confluent's Java serializer moves oneofs behind the other fields, so all schemas do.
        let (mut plain, mut oneofs) = (Vec::new(), BTreeMap::new());
        let mut positions = HashMap::new();
        for field in declared {
            let (proto, default) = (field.field_descriptor_proto(), field.default_value());
            let mut options = options::of_field(proto, &field.kind(), default);
            options.extend(self.options(&field.options(), field.full_name()));
            let printed = Field::new(proto, field.kind(), options, &by_name);
            match oneof_name(&field).zip(field.containing_oneof()) {
                None => plain.push(printed),
                Some((name, oneof)) => {
                    let position = *positions.entry(name).or_insert(oneofs.len());
                    oneofs.entry(position).or_insert((oneof, Vec::new())).1.push(printed);
                }
            }
        }
        let extensions = self.extensions(message.child_extensions(), &messages);
        let in_oneofs = oneofs.values().flat_map(|(_, fields)| fields);
        let mut pending =
            pending(messages.clone(), plain.iter().chain(in_oneofs).chain(&extensions));

        for field in &plain {
            self.messages_before(std::slice::from_ref(field), &mut pending);
            self.field(field, scope);
        }
        self.section();
        for (oneof, fields) in oneofs.values() {
            self.messages_before(fields, &mut pending);
            self.block(&format!("oneof {}", oneof.name()), |printer| {
                printer.option_statements(&oneof.options(), oneof.full_name());
                fields.iter().for_each(|field| printer.field(field, scope));
            });
        }
        self.section();
        self.extension_ranges(message);
        self.section();
        self.types(&mut pending, message.child_enums(), &extensions, scope);
    }

    /// Prints the messages whose positions are before those that `fields` declare.
    fn messages_before(&mut self, fields: &[Field], pending: &mut Pending) {
        for _ in fields.iter().filter(|field| field.declares.is_some()) {
            while let Some(Some(message)) = pending.pop_front() {
                self.message(&message);
            }
        }
    }

    fn message(&mut self, message: &MessageDescriptor) {
        self.block(&format!("message {}", message.name()), |printer| printer.message_body(message));
    }

    /// Prints the remaining messages, the enums and the extensions of a file or of a message.
    fn types(
        &mut self,
        pending: &mut Pending,
        enums: impl Iterator<Item = EnumDescriptor>,
        extensions: &[Field],
        scope: &str,
    ) {
        let declares_messages = extensions.iter().any(|field| field.declares.is_some());
        if declares_messages {
            self.extend_blocks(extensions, pending, scope);
        }
        pending.drain(..).flatten().for_each(|message| self.message(&message));
        enums.for_each(|enumeration| self.enumeration(&enumeration));
        if !declares_messages {
            self.section();
            self.extend_blocks(extensions, pending, scope);
        }
    }

    fn extensions(
        &self,
        extensions: impl Iterator<Item = ExtensionDescriptor>,
        messages: &[MessageDescriptor],
    ) -> Vec<Field> {
        let by_name = by_name(messages);
        let extensions = extensions.map(|extension| {
            let (proto, kind) = (extension.field_descriptor_proto(), extension.kind());
            let mut options = options::of_field(proto, &kind, extension.default_value());
            options.extend(self.options(&extension.options(), extension.full_name()));
            Field::new(proto, kind, options, &by_name)
        });
        let mut extensions: Vec<_> = extensions.collect();
        if self.is_sorted {
            extensions.sort_by_key(|field| (field.proto.extendee.clone(), field.proto.number));
        }
        extensions
    }

    fn extend_blocks(&mut self, extensions: &[Field], pending: &mut Pending, scope: &str) {
        for fields in extensions.chunk_by(|left, right| left.proto.extendee == right.proto.extendee)
        {
            self.messages_before(fields, pending);
            let extended = fields[0].proto.extendee().trim_start_matches('.');
            self.block(&format!("extend {}", self.names.of_type(extended, scope)), |printer| {
                fields.iter().for_each(|field| printer.field(field, scope));
            });
        }
    }

    fn field(&mut self, field: &Field, scope: &str) {
        let proto = &field.proto;
        let label = match proto.label() {
            Label::Repeated => "repeated ",
            Label::Required => "required ",
            Label::Optional if proto.proto3_optional() => "optional ",
            Label::Optional if self.is_proto3 || proto.oneof_index.is_some() => "",
            Label::Optional => "optional ",
        };
        let end = format!("= {}{}", proto.number(), bracketed(&field.options));
        let type_name = match &field.declares {
            Some(body) if proto.r#type() == Type::Group => {
                let head = format!("{label}group {} {end}", body.name());
                return self.block(&head, |printer| printer.message_body(body));
            }
            Some(entry) => {
                // The value's type is looked up from inside the entry.
                let [key, value] = [entry.map_entry_key_field(), entry.map_entry_value_field()]
                    .map(|field| self.type_name(&field.kind(), entry.full_name()));
                format!("map<{key}, {value}>")
            }
            None => format!("{label}{}", self.type_name(&field.kind, scope)),
        };
        self.line(&format!("{type_name} {} {end};", proto.name()));
    }

    fn type_name(&self, kind: &Kind, scope: &str) -> String {
        match kind {
            Kind::Message(_) | Kind::Enum(_) => self.names.of_type(&kind_name(kind), scope),
            scalar => kind_name(scalar),
        }
    }

    fn reserved(&mut self, mut ranges: Vec<(i32, i32)>, max: i32, names: &[String]) {
        let mut names = names.to_vec();
        if self.is_sorted {
            names.sort();
            ranges.sort_unstable();
            ranges.dedup_by(|next, previous| {
                let is_adjacent = previous.1.checked_add(1) == Some(next.0);
                if is_adjacent {
                    previous.1 = next.1;
                }
                is_adjacent
            });
        }
        let ranges = ranges.into_iter().map(|(first, last)| range(first, last, max));
        for reserved in ranges.chain(names.iter().map(|name| quoted(name))) {
            self.line(&format!("reserved {reserved};"));
        }
        self.section();
    }

    fn extension_ranges(&mut self, message: &MessageDescriptor) {
        let mut ranges: Vec<_> = message.descriptor_proto().extension_range.iter().collect();
        if self.is_sorted {
            ranges.sort_by_key(|range| range.start());
        }
        for found in ranges {
            let options = self.range_options.get(&(message.full_name().to_owned(), found.start()));
            let options =
                options.map(|options| options::list(options, &self.names, message.full_name()));
            let numbers = range(found.start(), found.end() - 1, MAX_FIELD_NUMBER);
            self.line(&format!("extensions {numbers}{};", bracketed(&options.unwrap_or_default())));
        }
    }

    fn enumeration(&mut self, enumeration: &EnumDescriptor) {
        let (scope, proto) = (enumeration.full_name(), enumeration.enum_descriptor_proto());
        let mut values: Vec<_> = proto
            .value
            .iter()
            .filter_map(|found| enumeration.get_value_by_name(found.name()))
            .collect();
        if self.is_sorted {
            // The first value is the default, so it stays first.
            values[1..].sort_by_key(|value| value.number());
        }
        self.block(&format!("enum {}", enumeration.name()), |printer| {
            printer.option_statements(&enumeration.options(), scope);
            let reserved = proto.reserved_range.iter().map(|range| (range.start(), range.end()));
            printer.reserved(reserved.collect(), i32::MAX, &proto.reserved_name);
            for value in values {
                let options = bracketed(&printer.options(&value.options(), value.full_name()));
                printer.line(&format!("{} = {}{options};", value.name(), value.number()));
            }
        });
    }

    fn service(&mut self, service: &ServiceDescriptor) {
        let scope = service.full_name();
        self.block(&format!("service {}", service.name()), |printer| {
            printer.option_statements(&service.options(), scope);
            for method in service.methods() {
                let [input, output] = [
                    (method.is_client_streaming(), method.input()),
                    (method.is_server_streaming(), method.output()),
                ]
                .map(|(is_stream, message)| {
                    let name = printer.names.of_type(message.full_name(), scope);
                    if is_stream { format!("stream {name}") } else { name }
                });
                let head = format!("rpc {} ({input}) returns ({output})", method.name());
                let (options, owner) = (method.options(), method.full_name());
                if printer.options(&options, owner).is_empty() {
                    printer.line(&format!("{head};"));
                } else {
                    printer.block(&head, |printer| printer.option_statements(&options, owner));
                }
            }
        });
    }
}

type ByName<'a> = HashMap<&'a str, &'a MessageDescriptor>;

fn by_name(messages: &[MessageDescriptor]) -> ByName<'_> {
    messages.iter().map(|message| (message.name(), message)).collect()
}

impl Field {
    /// `beside` holds the messages that are declared in the same scope as the field.
    fn new(
        proto: &FieldDescriptorProto,
        kind: Kind,
        options: Vec<String>,
        beside: &ByName,
    ) -> Self {
        let is_its_entry = |entry: &MessageDescriptor| {
            entry.is_map_entry()
                && kind.as_message() == Some(entry)
                && proto.label() == Label::Repeated
                && proto.extendee.is_none()
                && entry.name() == camel_case(proto.name(), true) + "Entry"
        };
        let declares = beside
            .get(last_part(proto.type_name()))
            .filter(|message| proto.r#type() == Type::Group || is_its_entry(message))
            .map(|&message| message.clone());
        Self { proto: proto.clone(), kind, options, declares }
    }
}

fn pending<'a>(
    messages: Vec<MessageDescriptor>,
    fields: impl Iterator<Item = &'a Field>,
) -> Pending {
    let declared: HashSet<_> =
        fields.filter_map(|field| Some(field.declares.as_ref()?.name())).collect();
    messages.into_iter().map(|found| (!declared.contains(found.name())).then_some(found)).collect()
}

fn bracketed(options: &[String]) -> String {
    if options.is_empty() { String::new() } else { format!(" [{}]", options.join(", ")) }
}

fn range(first: i32, last: i32, max: i32) -> String {
    match last {
        _ if last == first => first.to_string(),
        _ if last >= max => format!("{first} to max"),
        _ => format!("{first} to {last}"),
    }
}

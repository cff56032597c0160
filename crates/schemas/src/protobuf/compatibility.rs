//! This module decides whether one schema can read what another writes. It follows the rules in
//! Confluent's documentation, and gives them the names that Confluent's refusals use.
//!
//! Fields are matched by number and messages by name. A record may hold any message of its schema,
//! so all of them are checked, and so are the imported messages that their fields use.

use std::collections::{BTreeMap, HashSet, VecDeque};

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

use super::names::{join, messages_of, oneof_name, type_name, without_package};
use crate::compatibility::Incompatibility;

pub(super) fn check(reader: &FileDescriptor, writer: &FileDescriptor) -> Vec<Incompatibility> {
    let mut checker = Checker {
        reader_package: reader.package_name(),
        writer_package: writer.package_name(),
        pending: VecDeque::new(),
        seen: HashSet::new(),
        found: Vec::new(),
    };
    checker.files(reader, writer);
    while let Some((reader, writer)) = checker.pending.pop_front() {
        checker.fields(&reader, &writer);
        checker.oneofs(&reader, &writer);
    }
    checker.found
}

struct Checker<'a> {
    reader_package: &'a str,
    writer_package: &'a str,
    /// The pairs of a reader's and a writer's message that are not checked yet.
    pending: VecDeque<(MessageDescriptor, MessageDescriptor)>,
    /// The full names of the writer's messages that were ever in `pending`.
    seen: HashSet<String>,
    found: Vec<Incompatibility>,
}

impl Checker<'_> {
    fn report(&mut self, path: &str, rule: &'static str, message: String) {
        self.found.push(Incompatibility { path: path.to_owned(), rule, message });
    }

    fn report_field(&mut self, field: &FieldDescriptor, rule: &'static str, message: String) {
        let path = without_package(field.full_name(), field.parent_message().package_name());
        self.report(path, rule, message);
    }

    fn enqueue(&mut self, reader: MessageDescriptor, writer: MessageDescriptor) {
        if self.seen.insert(writer.full_name().to_owned()) {
            self.pending.push_back((reader, writer));
        }
    }

    fn files(&mut self, reader: &FileDescriptor, writer: &FileDescriptor) {
        let (reader_package, writer_package) = (self.reader_package, self.writer_package);
        if reader_package != writer_package {
            let message = format!(
                "The reader's package is {reader_package:?}, but the writer's is \
                 {writer_package:?}, so all their messages have different names. Keep the \
                 package, or use another subject."
            );
            self.report("package", "PACKAGE_CHANGED", message);
        }
        for written in messages_of(writer) {
            let name = without_package(written.full_name(), writer_package).to_owned();
            match reader.parent_pool().get_message_by_name(&join(reader_package, &name)) {
                Some(read) => self.enqueue(read, written),
                None => {
                    let message = format!(
                        "The writer has the message {name}, but the reader does not. Keep the \
                         message under this name, even if no field uses it."
                    );
                    self.report(&name, "MESSAGE_REMOVED", message);
                }
            }
        }
    }

    fn fields(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        for read in reader.fields() {
            let (number, written) = (read.number(), writer.get_field(read.number()));
            if read.is_required() && !written.as_ref().is_some_and(FieldDescriptor::is_required) {
                let message = format!(
                    "The reader requires field {number}, but the writer does not always write \
                     it. Make the field optional in the reader, or required in both."
                );
                self.report_field(&read, "REQUIRED_FIELD_ADDED", message);
            }
            if let Some(written) = written {
                self.field(&read, &written);
            }
        }
        for written in writer.fields().filter(FieldDescriptor::is_required) {
            let number = written.number();
            if reader.get_field(number).is_none() {
                let message = format!(
                    "Field {number} is required in the writer, but the reader does not have it. \
                     Keep the field in both."
                );
                self.report_field(&written, "REQUIRED_FIELD_REMOVED", message);
            }
        }
    }

    fn field(&mut self, read: &FieldDescriptor, written: &FieldDescriptor) {
        let number = read.number();
        if let Some((rule, reason)) = self.type_conflict(read, written) {
            let message = format!(
                "Field {number} is {} in the reader, but {} in the writer, and {reason}. Keep \
                 the type, or give the field a new number and reserve {number}.",
                type_name(read),
                type_name(written)
            );
            self.report_field(read, rule, message);
        } else if read.is_list() != written.is_list() && is_numeric(&read.kind()) {
            let side = if read.is_list() { "reader" } else { "writer" };
            let message = format!(
                "Field {number} is repeated only in the {side}, and only strings, bytes and \
                 messages may change between single and repeated. Keep the label, or give the \
                 field a new number and reserve {number}."
            );
            self.report_field(read, "FIELD_NUMERIC_LABEL_CHANGED", message);
        }
    }

    /// Returns the rule that the types of two fields break, with the reason for it.
    fn type_conflict(
        &mut self,
        read: &FieldDescriptor,
        written: &FieldDescriptor,
    ) -> Option<(&'static str, &'static str)> {
        const ENCODING: &str = "these types are encoded differently";
        match (read.kind(), written.kind()) {
            _ if read.is_group() != written.is_group() => Some(("FIELD_KIND_CHANGED", ENCODING)),
            // An entry is named after its field, which may be renamed.
            (Kind::Message(reader), Kind::Message(writer)) if read.is_map() && written.is_map() => {
                self.type_conflict(&reader.map_entry_key_field(), &writer.map_entry_key_field())
                    .or_else(|| {
                        self.type_conflict(
                            &reader.map_entry_value_field(),
                            &writer.map_entry_value_field(),
                        )
                    })
            }
            (Kind::Message(reader), Kind::Message(writer)) => {
                let is_same = reader.full_name() == writer.full_name()
                    || without_package(reader.full_name(), self.reader_package)
                        == without_package(writer.full_name(), self.writer_package)
                        && self.reader_package != self.writer_package;
                if is_same {
                    self.enqueue(reader, writer);
                    return None;
                }
                Some(("FIELD_NAMED_TYPE_CHANGED", "a field must keep its message type"))
            }
            (Kind::Message(_), _) | (_, Kind::Message(_)) => Some((
                "FIELD_KIND_CHANGED",
                "a message or a map cannot replace a scalar, nor the reverse",
            )),
            (reader, writer) => (encoding(&reader) != encoding(&writer))
                .then_some(("FIELD_SCALAR_KIND_CHANGED", ENCODING)),
        }
    }

    fn oneofs(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        let declared = |message: &MessageDescriptor| -> BTreeMap<String, Vec<FieldDescriptor>> {
            let oneofs = message.oneofs().filter(|oneof| !oneof.is_synthetic());
            oneofs.map(|oneof| (oneof.name().to_owned(), oneof.fields().collect())).collect()
        };
        let written_oneofs = declared(writer);
        for (name, members) in declared(reader) {
            let is_member = |field: &FieldDescriptor| oneof_name(field).as_ref() == Some(&name);
            for written in written_oneofs.get(&name).into_iter().flatten() {
                let number = written.number();
                if !reader.get_field(number).is_some_and(|read| is_member(&read)) {
                    let message = format!(
                        "Field {number} is in the writer's oneof {name}, but not in the \
                         reader's, which would then seem to be unset. Keep the field in the oneof."
                    );
                    self.report_field(written, "ONEOF_FIELD_REMOVED", message);
                }
            }
            // The reader keeps one member of a oneof, so the writer must never set two of them.
            let written: Vec<_> =
                members.iter().filter_map(|read| writer.get_field(read.number())).collect();
            let Some(kept) = written.iter().find(|field| is_member(field)).or(written.first())
            else {
                continue;
            };
            let rule = if written_oneofs.contains_key(&name) {
                "FIELD_MOVED_TO_EXISTING_ONEOF"
            } else {
                "MULTIPLE_FIELDS_MOVED_TO_ONEOF"
            };
            for other in written.iter().filter(|&other| other != kept) {
                if oneof_name(other).is_none() || oneof_name(other) != oneof_name(kept) {
                    let message = format!(
                        "The writer may set both {} and {}, but the reader has them in the \
                         oneof {name} and would lose one. Keep the field out of the oneof, or \
                         add a new field to the oneof instead.",
                        kept.name(),
                        other.name()
                    );
                    self.report_field(other, rule, message);
                }
            }
        }
    }
}

/// Scalar types with the same encoding can read each other.
#[derive(PartialEq, Eq)]
enum Encoding {
    Varint,
    Zigzag,
    Fixed32,
    Fixed64,
    Float,
    Double,
    LengthDelimited,
}

fn encoding(kind: &Kind) -> Encoding {
    match kind {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => {
            Encoding::Varint
        }
        Kind::Sint32 | Kind::Sint64 => Encoding::Zigzag,
        Kind::Fixed32 | Kind::Sfixed32 => Encoding::Fixed32,
        Kind::Fixed64 | Kind::Sfixed64 => Encoding::Fixed64,
        Kind::Float => Encoding::Float,
        Kind::Double => Encoding::Double,
        Kind::String | Kind::Bytes | Kind::Message(_) => Encoding::LengthDelimited,
    }
}

fn is_numeric(kind: &Kind) -> bool {
    encoding(kind) != Encoding::LengthDelimited
}

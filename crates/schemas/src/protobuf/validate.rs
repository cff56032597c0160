//! `prost_reflect` expects descriptors that `protoc` has checked, and panics on some others. This
//! module checks those rules before a file is linked, and bounds the work that linking takes.

use std::collections::{HashMap, HashSet};

use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    UninterpretedOption,
};
use prost_reflect::{DescriptorPool, Kind};

use super::names::{join, last_part};
use super::parse::{ParsedFile, is_word};
use crate::error::InvalidSchema;

/// The longest name, counted with its package and the messages around it.
pub(super) const MAX_NAME_BYTES: usize = 500;
/// The depth to which `protoc` and `protox` let messages nest.
pub(super) const MAX_MESSAGE_DEPTH: usize = 31;
/// The most reserved and extension ranges of one message or enum. Each field is compared with each.
const MAX_RANGES: usize = 2_000;

pub(super) fn malformed(cause: impl Into<String>) -> InvalidSchema {
    InvalidSchema::Malformed(cause.into())
}

/// The extension numbers that the files so far have taken, each with the extended message's name.
pub(super) type ExtensionNumbers = HashSet<(String, i32)>;

pub(super) fn file(file: &ParsedFile, taken: &mut ExtensionNumbers) -> Result<(), InvalidSchema> {
    Validator { is_text: file.encoded.is_none(), taken }.file(&file.proto)
}

struct Validator<'a> {
    is_text: bool,
    taken: &'a mut ExtensionNumbers,
}

/// Gives the options that a declaration has as text, whichever kind of declaration it is.
macro_rules! options {
    ($declaration:expr) => {
        $declaration.options.as_ref().map_or(&[][..], |options| &options.uninterpreted_option)
    };
}

impl Validator<'_> {
    fn file(&mut self, file: &FileDescriptorProto) -> Result<(), InvalidSchema> {
        let mut package = String::new();
        for part in file.package().split('.').filter(|_| !file.package().is_empty()) {
            package = self.declaration(&package, part, &[])?;
        }
        self.options(options!(file))?;
        self.extensions(&package, &file.extension, &file.message_type)?;
        for message in &file.message_type {
            self.message(&package, message, 1)?;
        }
        for enumeration in &file.enum_type {
            self.enumeration(&package, enumeration)?;
        }
        for service in &file.service {
            let name = self.declaration(&package, service.name(), options!(service))?;
            for method in &service.method {
                self.declaration(&name, method.name(), options!(method))?;
            }
        }
        Ok(())
    }

    /// Checks a declaration's name and options, and returns its full name.
    fn declaration(
        &self,
        scope: &str,
        name: &str,
        options: &[UninterpretedOption],
    ) -> Result<String, InvalidSchema> {
        let full_name = join(scope, name);
        if full_name.len() > MAX_NAME_BYTES {
            return Err(malformed(format!(
                "the name {full_name:.60}... has over {MAX_NAME_BYTES} characters"
            )));
        }
        if !name.chars().all(is_word) || name.bytes().next().is_none_or(|b| b.is_ascii_digit()) {
            return Err(malformed(format!("{name:?} is not a valid name")));
        }
        self.options(options)?;
        Ok(full_name)
    }

    /// In a descriptor, an option's text would escape the limits that apply to a schema's text.
    fn options(&self, options: &[UninterpretedOption]) -> Result<(), InvalidSchema> {
        if self.is_text || options.is_empty() {
            return Ok(());
        }
        Err(malformed("the descriptor has uninterpreted options: compile it with protoc first"))
    }

    fn message(
        &mut self,
        scope: &str,
        message: &DescriptorProto,
        depth: usize,
    ) -> Result<(), InvalidSchema> {
        let name = self.declaration(scope, message.name(), options!(message))?;
        if is_map_entry(message) {
            check_map_entry(&name, message)?;
        } else if depth > MAX_MESSAGE_DEPTH {
            return Err(malformed(format!(
                "messages are nested more than {MAX_MESSAGE_DEPTH} levels deep"
            )));
        }
        if scope == "google.protobuf" && name.ends_with("Options") {
            check_options_message(&name, message)?;
        }
        let reserved = message.reserved_range.iter().map(|range| (range.start(), range.end()));
        let extensions = message.extension_range.iter().map(|range| (range.start(), range.end()));
        let ranges: Vec<_> = reserved.chain(extensions).collect();
        if ranges.iter().any(|&(start, end)| start < 1 || end < 1) {
            return Err(malformed(format!("{name} has a range of field numbers below 1")));
        }
        check_ranges(&name, ranges.into_iter().map(|(start, end)| (start, end - 1)).collect())?;
        for range in &message.extension_range {
            self.options(options!(range))?;
        }
        for oneof in &message.oneof_decl {
            self.declaration(&name, oneof.name(), options!(oneof))?;
        }
        self.fields(&name, &message.field, &message.nested_type)?;
        let reserved_names: HashSet<_> = message.reserved_name.iter().map(String::as_str).collect();
        for field in &message.field {
            let cause = if field.extendee.is_some() {
                "is a field, so it cannot extend a message"
            } else if field.oneof_index.is_some() && field.label() != Label::Optional {
                "is in a oneof, so it cannot be repeated or required"
            } else if reserved_names.contains(field.name()) {
                "has a name that is reserved"
            } else {
                continue;
            };
            return Err(malformed(format!("{name}.{} {cause}", field.name())));
        }
        self.extensions(&name, &message.extension, &message.nested_type)?;
        for enumeration in &message.enum_type {
            self.enumeration(&name, enumeration)?;
        }
        message.nested_type.iter().try_for_each(|nested| self.message(&name, nested, depth + 1))
    }

    /// Checks fields or extensions. `messages` are the messages that are declared beside them.
    fn fields(
        &self,
        scope: &str,
        fields: &[FieldDescriptorProto],
        messages: &[DescriptorProto],
    ) -> Result<(), InvalidSchema> {
        let messages: HashSet<_> = messages.iter().map(DescriptorProto::name).collect();
        for field in fields {
            let name = self.declaration(scope, field.name(), options!(field))?;
            let body = last_part(field.type_name());
            let has_body = messages.contains(body) && body.to_ascii_lowercase() == field.name();
            if field.r#type() == Type::Group && !has_body {
                return Err(malformed(format!("the group {name} has no message of its name")));
            }
            if field.r#type() == Type::Bytes && !has_valid_escapes(field.default_value()) {
                return Err(malformed(format!("the default of {name} is not escaped correctly")));
            }
        }
        Ok(())
    }

    fn extensions(
        &mut self,
        scope: &str,
        extensions: &[FieldDescriptorProto],
        messages: &[DescriptorProto],
    ) -> Result<(), InvalidSchema> {
        self.fields(scope, extensions, messages)?;
        for extension in extensions {
            let (extended, number) = (last_part(extension.extendee()), extension.number());
            if !self.taken.insert((extended.to_owned(), number)) {
                return Err(malformed(format!(
                    "two extensions of {extended} have the number {number}"
                )));
            }
        }
        Ok(())
    }

    fn enumeration(
        &self,
        scope: &str,
        enumeration: &EnumDescriptorProto,
    ) -> Result<(), InvalidSchema> {
        let name = self.declaration(scope, enumeration.name(), options!(enumeration))?;
        for value in &enumeration.value {
            self.declaration(scope, value.name(), options!(value))?;
        }
        let ranges = enumeration.reserved_range.iter().map(|range| (range.start(), range.end()));
        check_ranges(&name, ranges.collect())
    }
}

fn is_map_entry(message: &DescriptorProto) -> bool {
    let sets_map_entry = |option: &UninterpretedOption| {
        matches!(&option.name[..], [part] if part.name_part == "map_entry" && !part.is_extension)
            && option.identifier_value() == "true"
    };
    let options = message.options.as_ref();
    options.is_some_and(|options| options.map_entry())
        || options!(message).iter().any(sets_map_entry)
}

fn check_map_entry(name: &str, entry: &DescriptorProto) -> Result<(), InvalidSchema> {
    let is_field = |field: &FieldDescriptorProto, name, number| {
        (field.name(), field.number(), field.label()) == (name, number, Label::Optional)
    };
    let is_key_type = |key: &FieldDescriptorProto| {
        key.type_name().is_empty()
            && !matches!(key.r#type(), Type::Double | Type::Float | Type::Bytes)
    };
    let has_no_types = entry.nested_type.is_empty() && entry.enum_type.is_empty();
    match &entry.field[..] {
        [key, value]
            if is_field(key, "key", 1)
                && is_field(value, "value", 2)
                && is_key_type(key)
                && has_no_types =>
        {
            Ok(())
        }
        _ => Err(malformed(format!(
            "the map entry {name} must have only key = 1, which is an integer, a bool or a \
             string, and value = 2"
        ))),
    }
}

/// A client may register its own copy of `descriptor.proto`. The options that `prost` knows must
/// have their usual types there.
fn check_options_message(name: &str, message: &DescriptorProto) -> Result<(), InvalidSchema> {
    let Some(usual) = DescriptorPool::global().get_message_by_name(name) else { return Ok(()) };
    let enums: HashMap<_, _> =
        message.enum_type.iter().map(|found| (found.name(), join(name, found.name()))).collect();
    let has_usual_type = |field: &FieldDescriptorProto| {
        let Some(usual) = usual.get_field(field.number().cast_unsigned()) else { return true };
        let type_name = field.type_name().trim_start_matches('.');
        match usual.kind() {
            _ if field.name() != usual.name() => false,
            Kind::Message(usual) => last_part(type_name) == usual.name(),
            Kind::Enum(_) => enums.get(last_part(type_name)).is_some_and(|full_name| {
                full_name == type_name || !field.type_name().contains('.')
            }),
            _ => type_name.is_empty() && field.r#type == usual.field_descriptor_proto().r#type,
        }
    };
    let has_usual_ranges = message.extension_range.iter().all(|range| {
        !usual.fields().any(|field| (range.start()..range.end()).contains(&(field.number() as i32)))
    });
    if has_usual_ranges && message.field.iter().all(has_usual_type) {
        return Ok(());
    }
    Err(malformed(format!("{name} differs from Google's message of that name")))
}

/// Checks ranges that are given by their first and last numbers.
fn check_ranges(owner: &str, mut ranges: Vec<(i32, i32)>) -> Result<(), InvalidSchema> {
    if ranges.len() > MAX_RANGES {
        return Err(malformed(format!("{owner} has over {MAX_RANGES} ranges of numbers")));
    }
    ranges.sort_unstable();
    if let Some((first, last)) = ranges.iter().find(|(first, last)| first > last) {
        return Err(malformed(format!("in {owner}, the range {first} to {last} is empty")));
    }
    match ranges.windows(2).find(|pair| pair[1].0 <= pair[0].1) {
        Some(pair) => Err(malformed(format!("in {owner}, two ranges include {}", pair[1].0))),
        None => Ok(()),
    }
}

/// Tells whether a default for bytes is ASCII, and has no octal escape above 255.
fn has_valid_escapes(default: &str) -> bool {
    let mut rest = default.as_bytes();
    loop {
        rest = match rest {
            [] => return default.is_ascii(),
            [b'\\', b'4'..=b'7', b'0'..=b'7', b'0'..=b'7', ..] => return false,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
        };
    }
}

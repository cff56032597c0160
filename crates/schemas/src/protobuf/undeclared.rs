//! Confluent accepts a custom option that no file declares, and users rely on that for the options
//! of their code generators. Such an option cannot be linked, so it is taken out of the file first
//! and kept as text. It appears in the stored text, but not in the descriptor.

use std::collections::{HashMap, HashSet};

use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::names::{join, last_part};
use super::options::quoted_bytes;

/// Holds `name = value` for each option, by its declaration's full name. The file's name is empty.
pub(super) type UndeclaredOptions = HashMap<String, Vec<String>>;

/// Takes out the options that neither `file` nor any file in `imported` declares.
pub(super) fn take(file: &mut FileDescriptorProto, imported: &DescriptorPool) -> UndeclaredOptions {
    let mut declared: HashSet<_> =
        imported.all_extensions().map(|extension| extension.name().to_owned()).collect();
    declared.extend(file.extension.iter().map(|extension| extension.name().to_owned()));
    let mut messages: Vec<_> = file.message_type.iter().collect();
    while let Some(message) = messages.pop() {
        declared.extend(message.extension.iter().map(|extension| extension.name().to_owned()));
        messages.extend(&message.nested_type);
    }
    let mut taker = Taker { declared, taken: UndeclaredOptions::new() };
    taker.file(file);
    taker.taken
}

struct Taker {
    /// The names of all extensions, without their scopes.
    declared: HashSet<String>,
    taken: UndeclaredOptions,
}

/// Takes the undeclared options of each declaration in a list, whichever kind they are.
macro_rules! take_from {
    ($taker:ident, $scope:expr, $declarations:expr) => {
        for declaration in $declarations {
            let owner = join($scope, declaration.name());
            if let Some(options) = &mut declaration.options {
                $taker.options(owner, &mut options.uninterpreted_option);
            }
        }
    };
}

impl Taker {
    fn options(&mut self, owner: String, options: &mut Vec<UninterpretedOption>) {
        let undeclared = options.extract_if(.., |option| {
            let first = option.name.first().filter(|part| part.is_extension);
            first.is_some_and(|part| !self.declared.contains(last_part(&part.name_part)))
        });
        self.taken.insert(owner, undeclared.map(|option| text(&option)).collect());
    }

    fn file(&mut self, file: &mut FileDescriptorProto) {
        let package = file.package().to_owned();
        if let Some(options) = &mut file.options {
            self.options(String::new(), &mut options.uninterpreted_option);
        }
        self.types(&package, &mut file.message_type, &mut file.enum_type);
        take_from!(self, &package, &mut file.extension);
        take_from!(self, &package, &mut file.service);
        for service in &mut file.service {
            let scope = join(&package, service.name());
            take_from!(self, &scope, &mut service.method);
        }
    }

    fn types(
        &mut self,
        scope: &str,
        messages: &mut [DescriptorProto],
        enums: &mut [EnumDescriptorProto],
    ) {
        take_from!(self, scope, &mut *messages);
        take_from!(self, scope, &mut *enums);
        take_from!(self, scope, enums.iter_mut().flat_map(|enumeration| &mut enumeration.value));
        for message in messages {
            let scope = join(scope, message.name());
            take_from!(self, &scope, message.field.iter_mut().chain(&mut message.extension));
            take_from!(self, &scope, &mut message.oneof_decl);
            self.types(&scope, &mut message.nested_type, &mut message.enum_type);
        }
    }
}

fn text(option: &UninterpretedOption) -> String {
    let name = option.name.iter().map(|part| {
        if part.is_extension { format!("({})", part.name_part) } else { part.name_part.clone() }
    });
    let value = (option.identifier_value.clone())
        .or(option.positive_int_value.map(|number| number.to_string()))
        .or(option.negative_int_value.map(|number| number.to_string()))
        .or(option.double_value.map(|number| format!("{number:?}").replace("inf", "1e999")))
        .or(option.string_value.as_deref().map(quoted_bytes))
        .unwrap_or_else(|| format!("{{ {} }}", option.aggregate_value()));
    format!("{} = {value}", name.collect::<Vec<_>>().join("."))
}

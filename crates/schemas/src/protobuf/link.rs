//! This module resolves a file's imports and type names. An import names either a reference or a
//! built-in file, so nothing is ever read from a disk.

use std::collections::{BTreeSet, HashMap, HashSet};

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorError, DescriptorPool, FileDescriptor, ReflectMessage, Syntax};

use super::builtin;
use super::parse::{self, ParsedFile};
use super::undeclared::{self, UndeclaredOptions};
use super::validate::{self, ExtensionNumbers, malformed};
use crate::error::InvalidSchema;
use crate::limits::MAX_NESTING;
use crate::source::Source;

/// A stored schema has no file name. Confluent's clients expect this one in its descriptor.
const SERIALIZED_NAME: &str = "default";
/// The name of the schema itself while it is linked. No import may have it.
const ROOT_NAME: &str = "";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ImportKind {
    Plain,
    Public,
    Weak,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Import {
    pub(super) kind: ImportKind,
    pub(super) name: String,
}

pub(super) struct LinkedFile {
    pub(super) descriptor: FileDescriptor,
    /// The imports as the file declares them. `descriptor` also lists what these make public.
    pub(super) imports: Vec<Import>,
    pub(super) undeclared_options: UndeclaredOptions,
}

impl LinkedFile {
    /// Returns the file as a `FileDescriptorProto`, with its custom options.
    pub(super) fn serialized(&self) -> Vec<u8> {
        let positions = |kind| {
            let imports = (0..).zip(&self.imports);
            imports.filter(|(_, import)| import.kind == kind).map(|(index, _)| index).collect()
        };
        let header = FileDescriptorProto {
            name: Some(SERIALIZED_NAME.to_owned()),
            dependency: self.imports.iter().map(|import| import.name.clone()).collect(),
            public_dependency: positions(ImportKind::Public),
            weak_dependency: positions(ImportKind::Weak),
            syntax: (self.descriptor.syntax() == Syntax::Proto3).then(|| "proto3".to_owned()),
            ..FileDescriptorProto::default()
        };
        with_header(&self.descriptor.encode_to_vec(), &header)
            .expect("a descriptor that was just encoded can be decoded")
    }
}

pub(super) struct Linker<'a> {
    references: &'a [Source<'a>],
    /// The files that have been imported so far.
    pool: DescriptorPool,
    extension_numbers: ExtensionNumbers,
    /// For each imported file, the files that it imports publicly, directly or through others.
    public_imports: HashMap<String, BTreeSet<String>>,
    /// The chain of files whose imports are being resolved.
    importing: Vec<String>,
}

impl<'a> Linker<'a> {
    pub(super) fn new(references: &'a [Source<'a>]) -> Self {
        Self {
            references,
            pool: DescriptorPool::new(),
            extension_numbers: ExtensionNumbers::new(),
            public_imports: HashMap::new(),
            importing: Vec::new(),
        }
    }

    /// Links a schema. The linker keeps the imported files for the next call, but not the schema.
    pub(super) fn link(&mut self, source: &str) -> Result<LinkedFile, InvalidSchema> {
        let mut file = parse::file(source)?;
        let imports = self.import_all(&file.proto)?;
        validate::file(&file, &mut self.extension_numbers.clone())?;
        let undeclared_options = undeclared::take(&mut file.proto, &self.pool);
        let (mut pool, visible) = (self.pool.clone(), self.visible_through(imports.iter()));
        add(&mut pool, ROOT_NAME, file, visible)?;
        let descriptor = pool.get_file_by_name(ROOT_NAME).expect("the file was just added");
        Ok(LinkedFile { descriptor, imports, undeclared_options })
    }

    fn import_all(&mut self, file: &FileDescriptorProto) -> Result<Vec<Import>, InvalidSchema> {
        let mut imports = Vec::new();
        let mut seen = HashSet::new();
        for (index, name) in (0..).zip(&file.dependency) {
            if !seen.insert(name) {
                return Err(malformed(format!("{name:?} is imported twice")));
            }
            self.import(name)?;
            let kind = if file.public_dependency.contains(&index) {
                ImportKind::Public
            } else if file.weak_dependency.contains(&index) {
                ImportKind::Weak
            } else {
                ImportKind::Plain
            };
            imports.push(Import { kind, name: name.clone() });
        }
        Ok(imports)
    }

    fn import(&mut self, name: &str) -> Result<(), InvalidSchema> {
        if self.public_imports.contains_key(name) {
            return Ok(());
        }
        if self.importing.iter().any(|importing| importing == name) {
            return Err(malformed(format!("{name:?} imports itself, directly or through others")));
        }
        if self.importing.len() >= MAX_NESTING {
            return Err(InvalidSchema::TooDeep);
        }
        // Of two references with one name, the later one is the nearer to the schema.
        let reference = self.references.iter().rfind(|reference| reference.name == name);
        let source = reference.map(|reference| reference.text).filter(|_| name != ROOT_NAME);
        let file = match source.or_else(|| builtin::text(name)) {
            Some(source) => parse::file(source),
            None => Ok(builtin::well_known(name).ok_or_else(|| not_found(name))?),
        };
        self.importing.push(name.to_owned());
        let added = file.and_then(|file| self.add_import(name, file));
        self.importing.pop();
        added.map_err(|cause| match cause {
            InvalidSchema::Reference { .. } => cause,
            _ => InvalidSchema::Reference { name: name.to_owned(), cause: Box::new(cause) },
        })
    }

    fn add_import(&mut self, name: &str, mut file: ParsedFile) -> Result<(), InvalidSchema> {
        let imports = self.import_all(&file.proto)?;
        validate::file(&file, &mut self.extension_numbers)?;
        undeclared::take(&mut file.proto, &self.pool);
        let visible = self.visible_through(imports.iter());
        add(&mut self.pool, name, file, visible)?;
        let public = imports.iter().filter(|import| import.kind == ImportKind::Public);
        self.public_imports.insert(name.to_owned(), self.visible_through(public));
        Ok(())
    }

    /// Returns the files whose types these imports make visible. The pool is given them all as
    /// plain imports, because `prost_reflect` follows a public import for only one step.
    fn visible_through<'i>(&self, imports: impl Iterator<Item = &'i Import>) -> BTreeSet<String> {
        let mut visible = BTreeSet::new();
        for import in imports {
            visible.insert(&import.name);
            visible.extend(&self.public_imports[&import.name]);
        }
        visible.into_iter().cloned().collect()
    }
}

fn not_found(name: &str) -> InvalidSchema {
    malformed(format!(
        "the import {name:?} is neither built in nor the name of a reference: register that \
         file under a subject, and add a reference to it with this name"
    ))
}

fn add(
    pool: &mut DescriptorPool,
    name: &str,
    file: ParsedFile,
    visible: BTreeSet<String>,
) -> Result<(), InvalidSchema> {
    let header = FileDescriptorProto {
        name: Some(name.to_owned()),
        dependency: visible.into_iter().collect(),
        syntax: file.proto.syntax.clone().filter(|syntax| !syntax.is_empty()),
        ..FileDescriptorProto::default()
    };
    let added = match file.encoded {
        Some(encoded) => pool.decode_file_descriptor_proto(&with_header(&encoded, &header)?[..]),
        None => pool.add_file_descriptor_proto(FileDescriptorProto {
            name: header.name,
            dependency: header.dependency,
            public_dependency: Vec::new(),
            weak_dependency: Vec::new(),
            ..file.proto
        }),
    };
    added.map_err(|error| located(&error, name))
}

fn located(error: &DescriptorError, file: &str) -> InvalidSchema {
    let cause = error.to_string().replace('\'', "\"");
    match (error.line(), error.column()) {
        (Some(line), Some(column)) if error.file() == Some(file) => {
            malformed(format!("line {}, column {}: {cause}", line + 1, column + 1))
        }
        _ => malformed(cause),
    }
}

/// Replaces the name, the imports and the syntax of an encoded descriptor, and drops its source
/// locations. It copies the other fields as bytes, because `prost` would drop custom options.
fn with_header(encoded: &[u8], header: &FileDescriptorProto) -> Result<Vec<u8>, InvalidSchema> {
    const REPLACED: [u32; 6] = [1, 3, 9, 10, 11, 12];
    // `google.protobuf.Empty` has no fields, so it keeps every field as an unknown one.
    let mut fields = ().transcode_to_dynamic();
    fields.merge(encoded).map_err(|error| malformed(error.to_string()))?;
    let mut result = header.encode_to_vec();
    for field in fields.unknown_fields().filter(|field| !REPLACED.contains(&field.number())) {
        field.encode(&mut result);
    }
    Ok(result)
}

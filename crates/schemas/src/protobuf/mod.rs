//! This module implements Protobuf schemas, in the syntaxes proto2 and proto3.
//!
//! A client sends either the text of a `.proto` file or a `FileDescriptorProto` in base64. Both
//! are linked into a descriptor, and the stored text is printed from that descriptor, so that the
//! two forms of one schema get one id.
//!
//! | Module | Its job |
//! |---|---|
//! | `parse` | Reads one file in either form. |
//! | `validate` | Checks the rules that `prost_reflect` takes for granted. |
//! | `link` | Resolves a file's imports to references and to the files of `builtin`. |
//! | `undeclared` | Keeps the custom options that no file declares. |
//! | `print` | Prints a file, with `names` for type names and `options` for options. |
//! | `compatibility`, `changes` | Compare two schemas. |
//! | `decode`, `encode` | Convert records to and from JSON, with `wire` and `indexes`. |

mod builtin;
mod changes;
mod compatibility;
mod decode;
mod encode;
mod indexes;
mod link;
mod names;
mod options;
mod parse;
mod print;
mod undeclared;
mod validate;
mod wire;

use base64::prelude::{BASE64_STANDARD, Engine};

use self::link::{LinkedFile, Linker};
use self::print::Style;
use crate::compatibility::{Change, Incompatibility};
use crate::error::{DecodeError, EncodeError, InvalidSchema};
use crate::limits::MAX_SCHEMA_BYTES;
use crate::source::Source;

pub(crate) struct ProtobufSchema {
    file: LinkedFile,
    text: String,
}

impl ProtobufSchema {
    pub(crate) fn parse(source: &str, references: &[Source]) -> Result<Self, InvalidSchema> {
        let mut linker = Linker::new(references);
        let mut file = linker.link(source)?;
        let text = print::file(&file, Style::Stored);
        if text.len() > MAX_SCHEMA_BYTES {
            return Err(InvalidSchema::TooLarge(text.len()));
        }
        // After a restart only the stored text is left. Parsing it now proves that it is valid,
        // and makes the schema behave the same before the restart and after it.
        if text != source {
            file = linker.link(&text)?;
        }
        Ok(Self { file, text })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn normalized(&self) -> String {
        print::file(&self.file, Style::Normalized)
    }

    pub(crate) fn formatted(&self, format: &str) -> Option<String> {
        let is_serialized = format.eq_ignore_ascii_case("serialized");
        is_serialized.then(|| BASE64_STANDARD.encode(self.file.serialized()))
    }

    pub(crate) fn check_reads(&self, writer: &Self) -> Vec<Incompatibility> {
        compatibility::check(&self.file.descriptor, &writer.file.descriptor)
    }

    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        changes::between(&self.file, &new.file)
    }

    pub(crate) fn decode(&self, mut payload: &[u8]) -> Result<String, DecodeError> {
        let message = indexes::read(&self.file.descriptor, &mut payload)?;
        decode::to_json(&message, payload)
    }

    pub(crate) fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, EncodeError> {
        encode::from_json(&self.file.descriptor, json, message)
    }
}

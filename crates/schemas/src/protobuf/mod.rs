//! This module refuses every schema of its format.

use crate::compatibility::{Change, Incompatibility};
use crate::error::{DecodeError, EncodeError, InvalidSchema};
use crate::source::Source;

pub(crate) enum ProtobufSchema {}

impl ProtobufSchema {
    pub(crate) fn parse(_text: &str, _references: &[Source]) -> Result<Self, InvalidSchema> {
        Err(InvalidSchema::Malformed("Protobuf schemas are not supported".to_owned()))
    }

    pub(crate) fn text(&self) -> &str {
        match *self {}
    }

    pub(crate) fn normalized(&self) -> String {
        match *self {}
    }

    pub(crate) fn formatted(&self, _format: &str) -> Option<String> {
        match *self {}
    }

    pub(crate) fn check_reads(&self, _writer: &Self) -> Vec<Incompatibility> {
        match *self {}
    }

    pub(crate) fn changes_to(&self, _new: &Self) -> Vec<Change> {
        match *self {}
    }

    pub(crate) fn decode(&self, _payload: &[u8]) -> Result<String, DecodeError> {
        match *self {}
    }

    pub(crate) fn encode(
        &self,
        _json: &str,
        _message: Option<&str>,
    ) -> Result<Vec<u8>, EncodeError> {
        match *self {}
    }
}

//! Configs and modes. Each belongs to a subject, to a context or to the whole registry.

use clattering_schemas::Level;
use serde::{Deserialize, Serialize};

use crate::document::Document;

/// Declares `Config`. Each field that a scope leaves unset comes from the next wider scope.
macro_rules! config {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct Config {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        impl Config {
            /// Takes each field that is unset here from `other`.
            pub fn or(self, other: &Self) -> Self {
                Self { $($field: self.$field.or_else(|| other.$field.clone()),)* }
            }
        }
    };
}

config! {
    /// The subject that requests for this one go to.
    alias: String,
    normalize: bool,
    validate_fields: bool,
    validate_rules: bool,
    compatibility_level: Level,
    /// A property of the metadata. Only versions that agree in it must be compatible.
    compatibility_group: String,
    default_metadata: Document,
    override_metadata: Document,
    default_rule_set: Document,
    override_rule_set: Document,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mode {
    #[default]
    #[serde(rename = "READWRITE")]
    ReadWrite,
    #[serde(rename = "READONLY")]
    ReadOnly,
    /// This is read-only, whatever the modes of narrower scopes say.
    #[serde(rename = "READONLY_OVERRIDE")]
    ReadOnlyOverride,
    /// A registration gives its own id, and compatibility is not checked.
    #[serde(rename = "IMPORT")]
    Import,
}

impl Mode {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::ReadOnly | Self::ReadOnlyOverride)
    }
}

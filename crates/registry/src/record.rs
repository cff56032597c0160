//! The records of `_schemas`. Keys and values are JSON, in the form that Confluent's registry uses.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::content::{Version, VersionKey, to_json};
use crate::settings::{Config, Mode};
use crate::subject::Subject;

/// A `NOOP` record under this name holds a context's highest id. Other registries skip such records.
const HIGHEST_ID: &str = "__highest_id";

/// A record's key and value. A record without a value is a tombstone.
pub type RawRecord = (Vec<u8>, Option<Vec<u8>>);

pub(crate) enum Record {
    Version(Version),
    /// Deletes a version for good.
    VersionRemoved(VersionKey),
    /// The key names a version, but the value does not describe it. It may still show an id.
    VersionUnreadable(VersionKey, Option<i32>),
    /// Soft-deletes the subject's versions up to this one. The tombstone changes nothing.
    SubjectDeleted(Subject, Option<i32>),
    /// Removes the soft-deleted versions in a scope. Only Confluent's registry writes this.
    ScopeCleared(Subject),
    Config(Subject, Option<Box<Config>>),
    Mode(Subject, Option<Mode>),
    /// This record outlives the versions, so that no id is given out twice.
    HighestId(Subject, i32),
    /// A record that means nothing to this registry, such as the mark of a context.
    Other,
}

#[derive(Serialize, Deserialize)]
struct Key {
    keytype: String,
    subject: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(default)]
    magic: u8,
}

impl Record {
    /// Returns `None` if the record is not a registry's.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Option<Self> {
        let Key { keytype, subject, version, .. } = serde_json::from_slice(key).ok()?;
        let subject = subject.unwrap_or_else(Subject::global);
        let field = |name: &str| serde_json::from_slice::<Value>(value?).ok()?.get(name).cloned();
        let number = |name| i32::try_from(field(name)?.as_i64()?).ok();
        Some(match (&*keytype, value) {
            ("SCHEMA", None) => Self::VersionRemoved((subject, version?)),
            ("SCHEMA", Some(value)) => {
                let key = (subject, version.filter(|it| *it > 0)?);
                match serde_json::from_slice::<Version>(value) {
                    Ok(it) if it.key() == key && it.id >= 0 => Self::Version(it),
                    _ => Self::VersionUnreadable(key, number("id")),
                }
            }
            ("DELETE_SUBJECT", Some(_)) => Self::SubjectDeleted(subject, Some(number("version")?)),
            ("CLEAR_SUBJECT", Some(_)) => Self::ScopeCleared(subject),
            ("CONFIG", None) => Self::Config(subject, None),
            ("CONFIG", Some(it)) => Self::Config(subject, Some(serde_json::from_slice(it).ok()?)),
            ("MODE", None) => Self::Mode(subject, None),
            ("MODE", Some(_)) => Self::Mode(subject, Some(Mode::deserialize(field("mode")?).ok()?)),
            ("NOOP", Some(_)) if *subject.name == *HIGHEST_ID => {
                Self::HighestId(Subject::whole_context(&subject.context), number("id")?)
            }
            _ => Self::Other,
        })
    }

    /// Says whether a replay would find in this record exactly what was encoded.
    pub fn reads_back(raw @ (key, value): &RawRecord) -> bool {
        value.is_none()
            || Self::decode(key, value.as_deref()).and_then(Self::encode).as_ref() == Some(raw)
    }

    /// Returns `None` for the kinds that this registry only reads.
    pub fn encode(self) -> Option<RawRecord> {
        let (keytype, subject, version, value) = match self {
            Self::Version(it) => {
                ("SCHEMA", it.subject.clone(), Some(it.version), Some(to_json(&it)))
            }
            Self::VersionRemoved((subject, version)) => ("SCHEMA", subject, Some(version), None),
            Self::SubjectDeleted(subject, last) => {
                let value = last.map(|it| json!({ "subject": subject, "version": it }).to_string());
                ("DELETE_SUBJECT", subject, None, value)
            }
            Self::Config(scope, config) => ("CONFIG", scope, None, config.map(|it| to_json(&it))),
            Self::Mode(scope, mode) => {
                ("MODE", scope, None, mode.map(|it| json!({ "mode": it }).to_string()))
            }
            Self::HighestId(context, id) => {
                let subject = Subject { name: HIGHEST_ID.into(), ..context };
                ("NOOP", subject, None, Some(json!({ "id": id }).to_string()))
            }
            Self::VersionUnreadable(..) | Self::ScopeCleared(_) | Self::Other => return None,
        };
        let subject = Some(subject).filter(|it| !it.is_global());
        let key =
            Key { keytype: keytype.into(), subject, version, magic: version.is_some().into() };
        Some((to_json(&key).into(), value.map(String::into_bytes)))
    }
}

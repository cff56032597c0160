//! What an id stands for, and the versions that use it.

use std::sync::{Arc, OnceLock};

use clattering_schemas::Format;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::document::Document;
use crate::subject::Subject;

/// The first half of a SHA-256 hash.
pub(crate) type Fingerprint = [u8; 16];
/// A subject, and the number of one of its versions.
pub(crate) type VersionKey = (Subject, i32);

/// The fields that make up a schema's identity, as records and replies spell them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Content {
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_avro")]
    pub schema_type: Format,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Document>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_set: Option<Document>,
    pub schema: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub name: String,
    /// Unless this names a context, it is in the context of the schema that refers to it.
    pub subject: String,
    pub version: i32,
}

impl Reference {
    pub fn target(&self, context: &str) -> VersionKey {
        (Subject::parse(&self.subject, context), self.version)
    }
}

impl Content {
    /// Two schemas are the same if their fingerprints are.
    pub fn fingerprint(&self, context: &str) -> Fingerprint {
        self.fingerprint_with(&self.schema, context)
    }

    /// Returns the fingerprint that this would have with another text.
    pub fn fingerprint_with(&self, text: &str, context: &str) -> Fingerprint {
        let references = self.references.iter().map(|it| json!([it.name, it.target(context)]));
        let references = Value::from_iter(references).to_string();
        let [metadata, rules] = [&self.metadata, &self.rule_set]
            .map(|it| it.as_ref().filter(|it| !it.is_empty()).map_or("", Document::text));
        fingerprint(
            [self.schema_type.name(), text, &references, metadata, rules].map(str::as_bytes),
        )
    }

    pub fn metadata_bytes(&self) -> usize {
        [&self.metadata, &self.rule_set].into_iter().flatten().map(|it| it.text().len()).sum()
    }

    pub fn bytes(&self) -> usize {
        let references = self.references.iter().map(|it| it.name.len() + it.subject.len());
        self.schema.len() + self.metadata_bytes() + references.sum::<usize>()
    }

    /// Returns the metadata's `properties`, or null.
    pub fn properties(&self) -> Value {
        self.metadata
            .as_ref()
            .and_then(|it| it.to_object().remove("properties"))
            .unwrap_or_default()
    }
}

/// One version of a subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub subject: Subject,
    pub version: i32,
    pub id: i32,
    /// Where a record has no GUID, replaying it derives one from the fingerprint.
    #[serde(default, with = "guid_text")]
    pub guid: Uuid,
    #[serde(flatten, with = "shared")]
    pub content: Arc<Content>,
    #[serde(default)]
    pub deleted: bool,
    #[serde(skip)]
    pub fingerprint: Fingerprint,
    /// These are the fingerprints with the text as this registry prints it, plain and normalized.
    /// They find a schema that another registry has stored, or that was stored without normalizing.
    #[serde(skip)]
    pub reprinted: OnceLock<Option<[Fingerprint; 2]>>,
}

impl Version {
    pub fn key(&self) -> VersionKey {
        (self.subject.clone(), self.version)
    }
}

pub(crate) fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Fingerprint {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    std::array::from_fn(|index| hash[index])
}

pub(crate) fn json_bytes(value: &impl Serialize) -> usize {
    to_json(value).len()
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the registry's maps have strings as keys")
}

fn is_avro(format: &Format) -> bool {
    *format == Format::Avro
}

/// Reads `null` as the default value.
pub(crate) fn or_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) mod guid_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use uuid::Uuid;

    pub fn serialize<S: Serializer>(guid: &Uuid, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(guid)
    }

    /// An absent GUID is the nil one.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Uuid, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?.filter(|it| !it.is_empty());
        text.map_or(Ok(Uuid::nil()), |text| text.parse().map_err(D::Error::custom))
    }
}

mod shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Content;

    pub fn serialize<S: Serializer>(it: &Arc<Content>, serializer: S) -> Result<S::Ok, S::Error> {
        Content::serialize(it, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Content>, D::Error> {
        Content::deserialize(from).map(Arc::new)
    }
}

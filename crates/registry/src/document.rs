//! The metadata or the rule set of a schema: a JSON object that the registry stores as text.

use std::collections::HashSet;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(crate) type Object = Map<String, Value>;

/// The text is compact and has its keys sorted, so equal objects have equal texts. A parsed object
/// could take a hundred times the memory.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Document(Box<RawValue>);

impl Document {
    /// Fails unless the text reads back as the same object. Otherwise a confirmed record could be
    /// skipped in the replay.
    pub fn new(mut object: Object) -> serde_json::Result<Self> {
        object.sort_keys();
        object.values_mut().for_each(Value::sort_all_objects);
        let text = serde_json::value::to_raw_value(&object)?;
        if serde_json::from_str::<Object>(text.get())? != object {
            return Err(Error::custom("the object changes when it is stored"));
        }
        Ok(Self(text))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn is_empty(&self) -> bool {
        self.text() == "{}"
    }

    pub fn to_object(&self) -> Object {
        serde_json::from_str(self.text()).expect("`new` has parsed this text")
    }

    /// Merges documents, of which the later ones win. An empty result counts as none.
    pub fn merged(layers: [&Option<Self>; 3]) -> serde_json::Result<Option<Self>> {
        let mut merged = Object::new();
        layers.into_iter().flatten().for_each(|it| merge(&mut merged, it.to_object()));
        Some(merged).filter(|it| !it.is_empty()).map(Self::new).transpose()
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Object::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Lays `top` over `base`. Objects merge by key. In lists, an item replaces one of the same `name`.
fn merge(base: &mut Object, top: Object) {
    for (key, new) in top {
        match (base.get_mut(&key), new) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new)) => {
                let name = |item: &Value| item.get("name").unwrap_or(item).to_string();
                let replaced: HashSet<_> = new.iter().map(name).collect();
                old.retain(|item| !replaced.contains(&name(item)));
                old.extend(new);
            }
            (_, new) => _ = base.insert(key, new),
        }
    }
}

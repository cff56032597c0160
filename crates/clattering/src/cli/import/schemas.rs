//! Copies a registry's schemas over its REST API, with their ids and version numbers.
//!
//! Soft-deleted versions are copied too, because records outlive the versions that wrote them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use clattering_protocol::Quoted;
use serde_json::{Value, json};

use crate::cli::output::each;
use crate::cli::registry::{Registry, escape, refusal_status};

const SOURCE: &str = "the source's registry";
const DESTINATION: &str = "the destination's registry";
const CONTENT: [&str; 5] = ["schema", "schemaType", "references", "metadata", "ruleSet"];

struct SchemaVersion {
    subject: String,
    number: i64,
    /// This is the version as the source shows it.
    shown: Value,
    is_deleted: bool,
    is_missing: bool,
}

impl SchemaVersion {
    fn path(&self) -> String {
        format!("/subjects/{}/versions/{}", escape(&self.subject), self.number)
    }

    fn name(&self) -> String {
        format!("version {} of subject {}", self.number, Quoted(&self.subject))
    }

    fn body(&self, other_fields: &[&str]) -> Value {
        let fields = CONTENT.iter().chain(other_fields);
        fields.filter_map(|&field| Some((field, self.shown.get(field)?.clone()))).collect()
    }

    /// Returns whether the registry has this version. It fails if it has another in its place.
    fn is_in(&self, registry: &Registry) -> anyhow::Result<bool> {
        let Some(found) = optional(registry.get(&format!("{}?deleted=true", self.path())))? else {
            return Ok(false);
        };
        // The registry has its own spelling of a schema, so only it can compare two texts.
        let lookup = format!("/subjects/{}?deleted=true", escape(&self.subject));
        ensure!(
            found["id"] == self.shown["id"]
                && optional(registry.post(&lookup, &self.body(&[])))?.is_some(),
            "{} has another id or another schema than in the source",
            self.name()
        );
        Ok(true)
    }
}

pub struct SchemaImport {
    destination: Registry,
    /// The versions are in the order of their ids.
    versions: Vec<SchemaVersion>,
    /// These are the source's configs, by their paths.
    configs: BTreeMap<String, Value>,
}

impl SchemaImport {
    /// Reads the source. It fails if the destination has other schemas under the same versions.
    pub fn plan(source: Registry, destination: Registry) -> anyhow::Result<Self> {
        let mut import = Self { destination, versions: Vec::new(), configs: BTreeMap::new() };
        import.read(&source).context(SOURCE)?;
        for version in &mut import.versions {
            version.is_missing = !version.is_in(&import.destination).context(DESTINATION)?;
        }
        Ok(import)
    }

    fn read(&mut self, source: &Registry) -> anyhow::Result<()> {
        let mut config_paths = vec!["/config".to_owned()];
        for subject in each(&source.get("/subjects?deleted=true")?).filter_map(Value::as_str) {
            let path = format!("/subjects/{}/versions", escape(subject));
            let live = optional(source.get(&path))?.unwrap_or_default();
            for number in
                each(&source.get(&format!("{path}?deleted=true"))?).filter_map(Value::as_i64)
            {
                self.versions.push(SchemaVersion {
                    subject: subject.to_owned(),
                    number,
                    shown: source.get(&format!("{path}/{number}?deleted=true"))?,
                    is_deleted: !each(&live).any(|it| *it == number),
                    is_missing: true,
                });
            }
            config_paths.push(format!("/config/{}", escape(subject)));
        }
        self.versions.sort_by_key(|it| (it.shown["id"].as_i64(), it.number));
        for path in config_paths {
            self.configs.extend(optional(source.get(&path))?.map(|config| (path, config)));
        }
        Ok(())
    }

    pub fn missing_count(&self) -> usize {
        self.versions.iter().filter(|it| it.is_missing).count()
    }

    pub fn run(&self) -> anyhow::Result<()> {
        let registered = self.register_missing();
        // This also ends the mode that a killed run has left.
        let restored = self.leave_import_mode();
        registered.and(restored).and_then(|()| self.finish()).context(DESTINATION)
    }

    fn register_missing(&self) -> anyhow::Result<()> {
        let registry = &self.destination;
        let mut pending = Vec::from_iter(self.versions.iter().filter(|it| it.is_missing));
        for subject in BTreeSet::from_iter(pending.iter().map(|it| &it.subject)) {
            let path = format!("/mode/{}?force=true", escape(subject));
            registry.put(&path, &json!({ "mode": "IMPORT" }))?;
        }
        // A schema may refer to a version that has a higher id, and then needs another round.
        while !pending.is_empty() {
            let (count, mut first_failure) = (pending.len(), Ok(()));
            pending.retain(|version| {
                let path = format!("/subjects/{}/versions", escape(&version.subject));
                let outcome = registry.post(&path, &version.body(&["id", "version", "guid"]));
                let has_failed = outcome.is_err();
                if first_failure.is_ok() {
                    first_failure = outcome.map(drop).with_context(|| version.name());
                }
                has_failed
            });
            if pending.len() == count {
                return first_failure;
            }
        }
        Ok(())
    }

    fn leave_import_mode(&self) -> anyhow::Result<()> {
        for subject in BTreeSet::from_iter(self.versions.iter().map(|it| &it.subject)) {
            let path = format!("/mode/{}", escape(subject));
            if optional(self.destination.get(&path))?.is_some_and(|it| it["mode"] == "IMPORT") {
                self.destination.delete(&path)?;
            }
        }
        Ok(())
    }

    /// Checks the new versions, deletes those that the source has deleted, and copies the configs.
    fn finish(&self) -> anyhow::Result<()> {
        let registry = &self.destination;
        for version in self.versions.iter().filter(|it| it.is_missing) {
            ensure!(version.is_in(registry)?, "{} is missing after the import", version.name());
        }
        for version in self.versions.iter().rev().filter(|it| it.is_deleted) {
            if optional(registry.get(&version.path()))?.is_some() {
                registry.delete(&version.path()).with_context(|| version.name())?;
            }
        }
        for (path, config) in &self.configs {
            if optional(registry.get(path))?.as_ref() != Some(config) {
                registry.put(path, config).with_context(|| path.clone())?;
            }
        }
        Ok(())
    }
}

/// Turns the status 404 into `None`.
fn optional(reply: anyhow::Result<Value>) -> anyhow::Result<Option<Value>> {
    match reply {
        Err(failure) if refusal_status(&failure) == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}

//! `clattering schemas list`, `show` and `compare`.

use std::collections::HashMap;
use std::io::{self, IsTerminal};

use anyhow::Context;
use clattering_protocol::{Printable, Quoted};
use clattering_schemas::{SchemaId, readable};
use serde_json::{Value, json};

use crate::cli::output::{Report, each, table};
use crate::cli::registry::{Registered, Registry, Version};

/// Asks for the latest version of each subject in every context.
const LATEST_VERSIONS: &str = "/schemas?latestOnly=true&subjectPrefix=%3A*%3A";

pub fn subjects(registry: &Registry) -> anyhow::Result<Report> {
    let (names, latest) = (registry.get("/subjects")?, registry.get(LATEST_VERSIONS)?);
    let latest: HashMap<_, _> = each(&latest).map(|it| (&it["subject"], it)).collect();
    // Confluent's registry lists only so many schemas in one reply, so some may be missing.
    let rows = each(&names).map(|name| match latest.get(name) {
        Some(&found) => summary(&Registered(found.clone())),
        None => summary(&registry.version(name.as_str().unwrap_or_default(), Version::Latest)?),
    });
    Ok(list(rows.collect::<anyhow::Result<_>>()?))
}

pub fn versions(registry: &Registry, subject: &str) -> anyhow::Result<Report> {
    let numbers = registry.versions(subject)?.into_iter();
    let rows = numbers.map(|number| summary(&registry.version(subject, Version::Number(number))?));
    Ok(list(rows.collect::<anyhow::Result<_>>()?))
}

fn list(json: Value) -> Report {
    Report { text: table(&json, &["subject", "version", "id", "format"]), json }
}

fn summary(schema: &Registered) -> anyhow::Result<Value> {
    Ok(json!({
        "subject": schema.0["subject"],
        "version": schema.0["version"],
        "id": schema.0["id"],
        "format": schema.format()?.name(),
    }))
}

pub fn show(registry: &Registry, subject: &str, version: Version) -> anyhow::Result<Report> {
    whole(&registry.version(subject, version)?)
}

pub fn show_id(registry: &Registry, id: i32) -> anyhow::Result<Report> {
    let mut report = whole(&registry.schema(SchemaId::Id(id), None)?)?;
    report.json["id"] = id.into();
    // Several subjects may have the schema.
    report.json["subject"] = Value::Null;
    Ok(report)
}

/// The text is nothing but the schema, so that it can be saved as a file.
fn whole(schema: &Registered) -> anyhow::Result<Report> {
    let mut json = summary(schema)?;
    json["references"] = each(&schema.0["references"]).cloned().collect();
    json["schema"] = schema.text()?.into();
    let is_terminal = io::stdout().is_terminal();
    let line = |line| match is_terminal {
        true => format!("{}\n", Printable::of(line)),
        false => format!("{line}\n"),
    };
    let text = readable(schema.format()?, schema.text()?);
    Ok(Report { text: text.lines().map(line).collect(), json })
}

pub fn compare(
    registry: &Registry,
    subject: &str,
    old: Option<Version>,
    new: Version,
) -> anyhow::Result<Report> {
    let new = registry.version(subject, new)?;
    let (new_number, name) = (new.version()?, Quoted(subject));
    let old = match old {
        Some(version) => version,
        None => {
            let before = registry.versions(subject)?.into_iter().rfind(|&it| it < new_number);
            let missing = || format!("subject {name} has no version before version {new_number}");
            Version::Number(before.with_context(missing)?)
        }
    };
    let old = registry.version(subject, old)?;
    let old_number = old.version()?;
    let changes = clattering_schemas::compare(
        &registry.parse(&old).with_context(|| format!("version {old_number}"))?,
        &registry.parse(&new).with_context(|| format!("version {new_number}"))?,
    );
    let span = format!("from version {old_number} to version {new_number} of {name}");
    let mut text = match changes.is_empty() {
        true => format!("No field changed {span}.\n"),
        false => format!("Changes {span}:\n"),
    };
    text.extend(changes.iter().map(|it| format!("  {}\n", Printable::of(&it.to_string()))));
    let json = json!({
        "subject": subject,
        "old_version": old_number,
        "new_version": new_number,
        "changes": changes,
    });
    Ok(Report { json, text })
}

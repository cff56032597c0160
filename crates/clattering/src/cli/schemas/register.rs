//! `clattering schemas register` and `check`, which send a schema's file to the registry.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use clattering_protocol::Quoted;
use clattering_schemas::Format;
use clattering_schemas::limits::MAX_TOTAL_BYTES;
use serde_json::{Value, json};

use crate::cli::output::{Report, cell, each};
use crate::cli::registry::{
    Registered, Registry, SubjectVersion, escape, in_context_of, refusal_status,
};

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

/// A schema that may become a subject's next version.
#[derive(Args)]
pub struct Candidate {
    /// The subject, such as orders-value
    subject: String,

    /// The schema's file, or - for standard input
    file: PathBuf,

    /// The schema's format [default: by the file's extension: .avsc, .proto or .json]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<FormatName>,

    /// A type, an import or a $ref that the schema uses, and the subject that defines it; repeat it
    #[arg(long, value_name = "NAME=SUBJECT[:VERSION]", value_parser = parse_reference)]
    reference: Vec<(String, SubjectVersion)>,

    /// Let the registry normalize the schema first
    #[arg(long)]
    normalize: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    Avro,
    Protobuf,
    Json,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAME=SUBJECT, or NAME=SUBJECT:VERSION")]
struct NotAReference;

fn parse_reference(text: &str) -> Result<(String, SubjectVersion), NotAReference> {
    let parts = text.split_once('=').map(|(name, target)| (name.trim(), target.trim()));
    let parts = parts.filter(|(name, target)| !name.is_empty() && !target.is_empty());
    let (name, target) = parts.ok_or(NotAReference)?;
    let Ok(target) = target.parse();
    Ok((name.to_owned(), target))
}

pub fn register(registry: &Registry, candidate: &Candidate) -> anyhow::Result<Report> {
    let body = candidate.body(registry)?;
    let subject = format!("/subjects/{}", escape(&candidate.subject));
    let query = if candidate.normalize { "?normalize=true" } else { "" };
    let mut added = match registry.post(&format!("{subject}/versions{query}"), &body) {
        Err(failure) if refusal_status(&failure) == Some(CONFLICT) => {
            // The refusal has all reasons in one text, whereas a check lists them.
            let reasons = candidate.problems(registry, &body)?;
            return Ok(candidate.incompatible(reasons.unwrap_or(json!([failure.to_string()]))));
        }
        outcome => outcome.with_context(|| candidate.describe(&body))?,
    };
    // Before Confluent's version 8, the reply has only the id.
    if added["version"].is_null() {
        added = registry.post(&format!("{subject}{query}"), &body)?;
    }
    let added = Registered(added);
    let (id, version) = (added.id()?, added.version()?);
    let name = Quoted(&candidate.subject);
    Ok(Report {
        text: format!("The schema is version {version} of {name}, and has the id {id}.\n"),
        json: json!({ "subject": candidate.subject, "version": version, "id": id }),
    })
}

pub fn check(registry: &Registry, candidate: &Candidate) -> anyhow::Result<Report> {
    if let Some(problems) = candidate.problems(registry, &candidate.body(registry)?)? {
        return Ok(candidate.incompatible(problems));
    }
    let is_new = match registry.versions(&candidate.subject) {
        Err(failure) if refusal_status(&failure) == Some(NOT_FOUND) => true,
        outcome => outcome?.is_empty(),
    };
    let name = Quoted(&candidate.subject);
    let text = match is_new {
        true => format!("Subject {name} has no version yet, so the schema can be its first.\n"),
        false => format!("The schema is compatible with {name}.\n"),
    };
    let json = json!({ "subject": candidate.subject, "compatible": true, "problems": [] });
    Ok(Report { json, text })
}

impl Candidate {
    fn body(&self, registry: &Registry) -> anyhow::Result<Value> {
        let text = read(&self.file).with_context(|| format!("cannot read {:?}", self.file))?;
        let format = self.format()?;
        let references =
            self.reference.iter().map(|(name, SubjectVersion { subject, version })| {
                let found = registry.version(&in_context_of(&self.subject, subject), *version);
                let found = found.with_context(|| format!("--reference {}", Quoted(name)))?;
                Ok(json!({ "name": name, "subject": subject, "version": found.version()? }))
            });
        let references: Value = references.collect::<anyhow::Result<_>>()?;
        Ok(json!({ "schemaType": format.name(), "schema": text, "references": references }))
    }

    fn format(&self) -> anyhow::Result<Format> {
        let extension = self.file.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match (self.format, extension.to_str()) {
            (Some(FormatName::Avro), _) | (None, Some("avsc" | "avro")) => Format::Avro,
            (Some(FormatName::Protobuf), _) | (None, Some("proto")) => Format::Protobuf,
            (Some(FormatName::Json), _) | (None, Some("json")) => Format::Json,
            (None, _) => {
                bail!("{:?} does not end in .avsc, .proto or .json, so give --format", self.file)
            }
        })
    }

    /// Returns the reasons why the schema breaks the subject's compatibility level, if it does.
    fn problems(&self, registry: &Registry, body: &Value) -> anyhow::Result<Option<Value>> {
        let (subject, normalize) = (escape(&self.subject), self.normalize);
        let path = format!(
            "/compatibility/subjects/{subject}/versions?verbose=true&normalize={normalize}"
        );
        let reply = registry.post(&path, body).with_context(|| self.describe(body))?;
        let verdict = reply["is_compatible"].as_bool();
        let is_compatible = verdict.context("the registry's reply has no verdict")?;
        Ok((!is_compatible).then(|| each(&reply["messages"]).cloned().collect()))
    }

    fn incompatible(&self, problems: Value) -> Report {
        let mut text = format!("The schema is not compatible with {}:\n", Quoted(&self.subject));
        text.extend(each(&problems).map(|problem| format!("  {}\n", cell(problem))));
        let json = json!({ "subject": self.subject, "compatible": false, "problems": problems });
        Report { json, text }
    }

    /// Names the format too, because a refusal may be due to a misleading extension.
    fn describe(&self, body: &Value) -> String {
        format!("{:?} as {}", self.file, cell(&body["schemaType"]))
    }
}

/// Gives the same text whichever byte order mark and line ends the file has.
fn read(path: &Path) -> anyhow::Result<String> {
    let input: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(MAX_TOTAL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_TOTAL_BYTES, "it has more than {MAX_TOTAL_BYTES} bytes");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8");
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

//! The flags that name a schema registry, and a client for Confluent's REST API.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use clattering_protocol::{Printable, Quoted};
use clattering_schemas::limits::{MAX_REFERENCES, MAX_TOTAL_BYTES};
use clattering_schemas::{Format, Schema, SchemaId, Source};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::http::{HttpApi, HttpArg, RegistryRefusal};
use super::output::each;
use super::server::Server;

/// These characters are escaped in a path or a query.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Args)]
pub struct RegistryArgs {
    /// Another schema registry, with NAME:PASSWORD@ before its host to log in [default: the broker's]
    #[arg(long = "schema-registry", global = true, env = "CLATTERING_SCHEMA_REGISTRY_URL")]
    #[arg(value_name = "URL", hide_env_values = true)]
    url: Option<String>,

    #[command(flatten)]
    http: HttpArg,
}

impl RegistryArgs {
    pub fn find(&self, server: &Server) -> anyhow::Result<Registry> {
        Ok(Registry(match &self.url {
            Some(url) => HttpApi::at_url(url, server.tls()?).context("--schema-registry")?,
            None => self.http.find(server)?,
        }))
    }
}

/// A version's number, or `latest`.
#[derive(Clone, Copy)]
pub enum Version {
    Latest,
    Number(i32),
}

#[derive(Debug, thiserror::Error)]
#[error("expected a version's number, or latest")]
pub struct NotAVersion;

impl FromStr for Version {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        if text.eq_ignore_ascii_case("latest") {
            return Ok(Self::Latest);
        }
        text.parse().ok().filter(|&number| number > 0).map(Self::Number).ok_or(NotAVersion)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("latest"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// `SUBJECT[:VERSION]`. The subject may have colons of its own, as in `:.context:orders-value`.
#[derive(Clone)]
pub struct SubjectVersion {
    pub subject: String,
    pub version: Version,
}

impl FromStr for SubjectVersion {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let parts = text.rsplit_once(':').and_then(|(name, end)| Some((name, end.parse().ok()?)));
        let (subject, version) = parts.unwrap_or((text, Version::Latest));
        Ok(Self { subject: subject.to_owned(), version })
    }
}

/// A schema as a registry returns it.
pub struct Registered(pub Value);

impl Registered {
    pub fn text(&self) -> anyhow::Result<&str> {
        self.0["schema"].as_str().context("the registry's reply has no schema")
    }

    /// A registry leaves the format out if it is Avro.
    pub fn format(&self) -> anyhow::Result<Format> {
        Ok(self.0["schemaType"].as_str().map(str::parse).transpose()?.unwrap_or_default())
    }

    pub fn id(&self) -> anyhow::Result<i32> {
        number(&self.0, "id")
    }

    pub fn version(&self) -> anyhow::Result<i32> {
        number(&self.0, "version")
    }
}

fn number(reply: &Value, field: &str) -> anyhow::Result<i32> {
    let number = reply[field].as_i64().and_then(|it| it.try_into().ok());
    number.with_context(|| format!("the registry's reply has no {field}"))
}

/// The schemas that one schema depends on.
#[derive(Default)]
struct Dependencies {
    names: HashSet<String>,
    /// Each name and text comes after those that it depends on.
    sources: Vec<(String, String)>,
    bytes: usize,
}

pub struct Registry(HttpApi);

impl Registry {
    /// Returns the broker's own registry.
    pub fn of_broker(http: &HttpArg, server: &Server) -> anyhow::Result<Self> {
        http.find(server).map(Self)
    }

    pub fn at_url(url: &str, server: &Server) -> anyhow::Result<Self> {
        HttpApi::at_url(url, server.tls()?).map(Self)
    }

    pub fn put(&self, path: &str, body: &Value) -> anyhow::Result<()> {
        self.0.put(path, body).map(drop)
    }

    pub fn delete(&self, path: &str) -> anyhow::Result<()> {
        self.0.delete(path).map(drop)
    }

    pub fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.0.json(path)
    }

    pub fn post(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        self.0.post(path, body, Duration::ZERO)
    }

    pub fn version(&self, subject: &str, version: Version) -> anyhow::Result<Registered> {
        self.get(&format!("/subjects/{}/versions/{version}", escape(subject))).map(Registered)
    }

    /// Returns the numbers of a subject's versions, in ascending order.
    pub fn versions(&self, subject: &str) -> anyhow::Result<Vec<i32>> {
        let reply = self.get(&format!("/subjects/{}/versions", escape(subject)))?;
        let mut numbers: Vec<i32> =
            serde_json::from_value(reply).context("the registry's reply has no versions")?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Each context has its own ids. `subject` tells the registry in which context to look first.
    pub fn schema(&self, id: SchemaId, subject: Option<&str>) -> anyhow::Result<Registered> {
        let hint = subject.map_or(String::new(), |it| format!("subject={}", escape(it)));
        let path = match id {
            SchemaId::Id(_) => format!("/schemas/ids/{id}"),
            SchemaId::Guid(_) => format!("/schemas/guids/{id}"),
        };
        let mut found = self.get(format!("{path}?{hint}").trim_end_matches('?'))?;
        // The references are relative to the schema's context, which that reply does not name.
        if each(&found["references"]).next().is_some() {
            found["subject"] = match id {
                SchemaId::Id(_) => {
                    self.get(&format!("{path}/subjects?deleted=true&{hint}"))?[0].clone()
                }
                SchemaId::Guid(_) => {
                    let ids = self.get(&format!("{path}/ids"))?;
                    ids[0]["context"].as_str().map(|context| format!(":{context}:")).into()
                }
            };
        }
        Ok(Registered(found))
    }

    /// Fetches the schemas that a schema refers to, and parses it.
    pub fn parse(&self, schema: &Registered) -> anyhow::Result<Schema> {
        let mut dependencies = Dependencies::default();
        self.add_references(schema, &mut dependencies)?;
        let sources = dependencies.sources.iter().map(|(name, text)| Source { name, text });
        Schema::parse(schema.format()?, schema.text()?, &Vec::from_iter(sources))
            .or_else(|cause| bail!("cannot parse it: {}", Printable::of(&cause.to_string())))
    }

    fn add_references(&self, schema: &Registered, all: &mut Dependencies) -> anyhow::Result<()> {
        for reference in each(&schema.0["references"]) {
            let [name, subject] =
                ["name", "subject"].map(|field| reference[field].as_str().unwrap_or_default());
            if !all.names.insert(name.to_owned()) {
                continue;
            }
            let subject = in_context_of(schema.0["subject"].as_str().unwrap_or_default(), subject);
            let version = number(reference, "version")?;
            // Records outlive the versions that wrote them, so a deleted version counts too.
            let path = format!("/subjects/{}/versions/{version}?deleted=true", escape(&subject));
            let found = self.get(&path).with_context(|| format!("reference {}", Quoted(name)));
            let found = Registered(found?);
            all.bytes += found.text()?.len();
            ensure!(
                all.names.len() <= MAX_REFERENCES && all.bytes <= MAX_TOTAL_BYTES,
                "it depends on more than {MAX_REFERENCES} schemas or {MAX_TOTAL_BYTES} bytes"
            );
            self.add_references(&found, all)?;
            all.sources.push((name.to_owned(), found.text()?.to_owned()));
        }
        Ok(())
    }
}

/// A reference that names no context means the context of the subject that has the reference.
pub fn in_context_of(referrer: &str, subject: &str) -> String {
    match referrer.strip_prefix(":.").and_then(|rest| rest.split_once(':')) {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.to_owned(),
    }
}

pub fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// Returns the HTTP status with which a registry refused a request.
pub fn refusal_status(failure: &anyhow::Error) -> Option<u16> {
    failure.downcast_ref::<RegistryRefusal>().map(|refusal| refusal.status)
}

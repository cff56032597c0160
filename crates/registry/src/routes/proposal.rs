//! A schema that a client sends in order to register it, to look it up or to check it.

use std::sync::Arc;

use clattering_schemas::limits::MAX_REFERENCES;
use clattering_schemas::{InvalidSchema, Schema};
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::content::{Content, Reference, Version, guid_text, or_default};
use crate::document::Document;
use crate::error::{Code, Error};
use crate::limits::{MAX_BODY_BYTES, MAX_METADATA_BYTES};
use crate::parser::missing_reference;
use crate::registry::{Action, Registry};
use crate::request::Request;
use crate::settings::{Config, Mode};
use crate::subject::Subject;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    schema: Option<String>,
    schema_type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    references: Vec<Reference>,
    /// These two are parsed only once their size is known to be within the limit.
    metadata: Option<Box<RawValue>>,
    rule_set: Option<Box<RawValue>>,
    id: Option<i32>,
    version: Option<i32>,
    #[serde(default, with = "guid_text")]
    guid: Uuid,
}

pub(super) struct Proposal {
    pub subject: Subject,
    /// This has the text in its stored form, and the metadata and rules that the client gave.
    given: Content,
    /// This also has the metadata and rules that the version inherits.
    pub content: Content,
    pub schema: Arc<Schema>,
    pub config: Config,
    normalizes: bool,
    pub id: Option<i32>,
    pub version: Option<i32>,
    pub guid: Uuid,
}

impl<'a> Registry<'a> {
    pub(super) fn proposal(&self, request: &Request, subject: &Subject) -> Result<Proposal, Error> {
        let body: Body = request.body(MAX_BODY_BYTES)?;
        let config = self.state.config(subject);
        let latest = self.state.versions(subject, false).next_back().map(|it| &*it.content);
        let (metadata, rule_set) = (document(body.metadata)?, document(body.rule_set)?);
        let mut given = match (body.schema.filter(|it| !it.trim().is_empty()), latest) {
            (Some(schema), _) => {
                let format = body.schema_type.filter(|it| !it.is_empty()).map(|it| it.parse());
                let format = format.transpose().map_err(|it| Error::new(Code::InvalidBody, it))?;
                let (schema_type, references) = (format.unwrap_or_default(), body.references);
                Content { schema_type, references, metadata, rule_set, schema }
            }
            // A request may change only the metadata or the rules of the latest schema.
            (None, Some(latest)) if metadata.is_some() || rule_set.is_some() => {
                Content { metadata, rule_set, ..latest.clone() }
            }
            (None, _) => return Err(Error::new(Code::InvalidSchema, "Empty schema")),
        };
        self.pin_references(&mut given.references, subject)?;
        let schema = self.parse(&given, subject)?;
        let normalizes = request.flag("normalize") || config.normalize == Some(true);
        given.schema = if normalizes { schema.normalized() } else { schema.text().to_owned() };
        if normalizes {
            given.references.sort_by(|one, other| one.name.cmp(&other.name));
        }

        let mut content = given.clone();
        if self.state.mode(subject) != Mode::Import {
            let own = content.metadata.take().or_else(|| latest?.metadata.clone());
            content.metadata =
                Document::merged([&config.default_metadata, &own, &config.override_metadata])
                    .map_err(invalid_document)?;
            let own = content.rule_set.take().or_else(|| latest?.rule_set.clone());
            content.rule_set =
                Document::merged([&config.default_rule_set, &own, &config.override_rule_set])
                    .map_err(invalid_document)?;
        }
        check_metadata_size(content.metadata_bytes())?;
        // Clients write 0 or -1 to leave the choice to the registry.
        let [id, version] = [body.id, body.version].map(|it| it.filter(|it| *it > 0));
        let (subject, guid) = (subject.clone(), body.guid);
        Ok(Proposal { subject, given, content, schema, config, normalizes, id, version, guid })
    }

    /// Checks the rights to the references, and replaces the version -1 with the latest one.
    fn pin_references(&self, references: &mut [Reference], of: &Subject) -> Result<(), Error> {
        if references.len() > MAX_REFERENCES {
            return Err(InvalidSchema::TooManyReferences(references.len()).into());
        }
        for reference in references {
            let (subject, version) = reference.target(&of.context);
            self.require(Action::Describe, &subject)?;
            if version == -1 {
                let latest = self.state.versions(&subject, false).next_back();
                reference.version = latest.ok_or_else(|| missing_reference(subject, -1))?.version;
            }
        }
        Ok(())
    }

    /// Returns the newest of the versions that `accepts` and that have the proposed schema.
    pub(super) fn find(
        &self,
        proposal: &Proposal,
        accepts: impl Fn(&Version) -> bool,
    ) -> Option<&'a Version> {
        let Proposal { subject, given, content, normalizes, .. } = proposal;
        let wanted = [content, given].map(|it| it.fingerprint(&subject.context));
        let candidates = || self.state.versions(subject, true).rev().filter(|it| accepts(it));
        let exact = |wanted| candidates().find(|it| it.fingerprint == wanted);
        let reprinted = |wanted| {
            let mut candidates =
                candidates().filter(|it| it.content.schema_type == given.schema_type);
            candidates.find(|it| self.reprint(it, *normalizes) == Some(wanted))
        };
        let found = wanted.into_iter().find_map(exact);
        found.or_else(|| wanted.into_iter().find_map(reprinted)).map(|it| &**it)
    }

    /// Returns the fingerprint that a version would get if it were registered now.
    fn reprint(&self, version: &Version, normalized: bool) -> Option<[u8; 16]> {
        let both = version.reprinted.get_or_init(|| {
            let (schema, context) = (self.parse_stored(version).ok()?, &version.subject.context);
            let mut sorted = Content::clone(&version.content);
            sorted.references.sort_by(|one, other| one.name.cmp(&other.name));
            let plain = version.content.fingerprint_with(schema.text(), context);
            Some([plain, sorted.fingerprint_with(&schema.normalized(), context)])
        });
        both.map(|it| it[usize::from(normalized)])
    }
}

fn document(given: Option<Box<RawValue>>) -> Result<Option<Document>, Error> {
    let Some(given) = given else { return Ok(None) };
    check_metadata_size(given.get().len())?;
    let document: Document = serde_json::from_str(given.get()).map_err(invalid_document)?;
    Ok(Some(document))
}

fn invalid_document(cause: serde_json::Error) -> Error {
    Error::new(Code::InvalidBody, format!("The metadata or the rule set is not valid: {cause}"))
}

fn check_metadata_size(bytes: usize) -> Result<(), Error> {
    if bytes <= MAX_METADATA_BYTES {
        return Ok(());
    }
    let message = format!(
        "The metadata and the rule set have {bytes} bytes, and the limit is {MAX_METADATA_BYTES}."
    );
    Err(Error::new(Code::SchemaTooLarge, message))
}

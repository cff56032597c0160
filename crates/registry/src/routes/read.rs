//! The routes that show and list. A list leaves out the subjects that the user may not see.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use clattering_schemas::SchemaId;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{Answer, Outcome};
use crate::content::{Content, Version, guid_text};
use crate::document::Document;
use crate::error::{Code, Error};
use crate::limits::MAX_LISTED_BYTES;
use crate::registry::{Registry, Wanted};
use crate::request::{Part, Request};
use crate::subject::{DEFAULT_CONTEXT, Prefix, Subject};

/// A schema or a version, as a reply shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shown<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<i32>,
    #[serde(with = "guid_text")]
    guid: Uuid,
    #[serde(flatten)]
    content: Cow<'a, Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_id: Option<i32>,
}

impl Shown<'_> {
    pub(super) fn answer(self, part: Part) -> Outcome {
        Ok(match part {
            Part::Whole => Answer::new(self),
            Part::Text => Answer { body: self.content.schema.clone(), records: Vec::new() },
        })
    }
}

impl<'a> Registry<'a> {
    /// Shows a version, with its text in the `format` that the request asks for.
    pub(super) fn show(&self, request: &Request, version: &'a Version) -> Result<Shown<'a>, Error> {
        let mut content = Cow::Borrowed(&*version.content);
        if let Some(format) = request.text("format") {
            content.to_mut().schema = self.parse(&content, &version.subject)?.formatted(format);
        }
        Ok(Shown {
            subject: Some(&version.subject),
            version: Some(version.version),
            id: Some(version.id),
            guid: version.guid,
            content,
            deleted: version.deleted.then_some(true),
            max_id: None,
        })
    }

    pub(super) fn show_schema(&self, request: &Request, id: SchemaId, part: Part) -> Outcome {
        let version = self.first_visible(self.with_schema_id(id, &request.subject_hint()), id)?;
        let max_id =
            request.flag("fetchMaxId").then(|| self.state.highest_id(&version.subject.context));
        let shown = self.show(request, version)?;
        Shown { subject: None, version: None, id: None, deleted: None, max_id, ..shown }
            .answer(part)
    }

    /// Returns the versions that use an id, as far as the request and the rights cover them.
    fn uses(&self, request: &Request, id: SchemaId) -> Result<Vec<&'a Arc<Version>>, Error> {
        let (hint, with_deleted) = (request.subject_hint(), request.flag("deleted"));
        self.first_visible(self.with_schema_id(id, &hint), id)?;
        let versions = self.with_schema_id(id, &hint).filter(|it| with_deleted || !it.deleted);
        Ok(versions.filter(|it| self.may_see(&it.subject)).collect())
    }

    pub(super) fn subjects_of_id(&self, request: &Request, id: SchemaId) -> Outcome {
        let subjects =
            BTreeSet::from_iter(self.uses(request, id)?.into_iter().map(|it| &it.subject));
        request.page(subjects).map(Answer::new)
    }

    pub(super) fn versions_of_id(&self, request: &Request, id: SchemaId) -> Outcome {
        let versions = self.uses(request, id)?.into_iter();
        let versions = versions.map(|it| json!({ "subject": it.subject, "version": it.version }));
        request.page(versions).map(Answer::new)
    }

    pub(super) fn ids_of_guid(&self, request: &Request, guid: SchemaId) -> Outcome {
        let hint = request.subject_hint();
        self.first_visible(self.with_schema_id(guid, &hint), guid)?;
        let visible = self.with_schema_id(guid, &hint).filter(|it| self.may_see(&it.subject));
        let ids = BTreeSet::from_iter(visible.map(|it| (&*it.subject.context, it.id)));
        let ids = ids.into_iter().map(|(context, id)| json!({ "context": context, "id": id }));
        request.page(ids).map(Answer::new)
    }

    /// Returns the visible subjects under `subjectPrefix`, or else under `default`.
    fn subjects(&self, request: &Request, default: &str) -> impl Iterator<Item = &'a Subject> {
        let prefix =
            Prefix::parse(request.text("subjectPrefix").unwrap_or(default), &request.context);
        self.state.subjects().filter(move |it| prefix.matches(it) && self.may_see(it))
    }

    pub(super) fn list_subjects(&self, request: &Request) -> Outcome {
        let (with_deleted, only_deleted) = (request.flag("deleted"), request.flag("deletedOnly"));
        let default = if request.context == DEFAULT_CONTEXT { ":*:" } else { "" };
        let subjects = self.subjects(request, default).filter(|it| {
            let is_live = self.state.versions(it, false).next_back().is_some();
            if only_deleted { !is_live } else { is_live || with_deleted }
        });
        request.page(subjects).map(Answer::new)
    }

    pub(super) fn list_schemas(&self, request: &Request) -> Outcome {
        let (with_deleted, only_latest) = (request.flag("deleted"), request.flag("latestOnly"));
        let has_rule_type = |version: &&Arc<Version>| {
            let Some(wanted) = request.text("ruleType") else { return true };
            let lists =
                version.content.rule_set.as_ref().map(Document::to_object).unwrap_or_default();
            lists.values().filter_map(|it| it.as_array()).flatten().any(|it| it["type"] == wanted)
        };
        let versions = self.subjects(request, "").flat_map(|subject| {
            let mut versions = self.state.versions(subject, with_deleted);
            if only_latest { Vec::from_iter(versions.next_back()) } else { versions.collect() }
        });
        let (mut list, mut bytes) = (Vec::new(), 0);
        for version in request.page(versions.filter(has_rule_type))? {
            let shown = self.show(request, version)?;
            bytes += shown.content.bytes();
            if bytes > MAX_LISTED_BYTES {
                let message = format!(
                    "These schemas have more than {MAX_LISTED_BYTES} bytes. Ask for them in pages, \
                     with offset and limit={}.",
                    list.len()
                );
                return Err(Error::new(Code::BadRequest, message));
            }
            list.push(shown);
        }
        Ok(Answer::new(list))
    }

    pub(super) fn list_contexts(&self, request: &Request) -> Outcome {
        let visible = self.state.subjects().filter(|it| self.may_see(it)).map(|it| &*it.context);
        let contexts = BTreeSet::from_iter(visible.chain([DEFAULT_CONTEXT])).into_iter();
        let prefix = request.text("contextPrefix").unwrap_or("");
        request.page(contexts.filter(|it| it.starts_with(prefix))).map(Answer::new)
    }

    pub(super) fn list_versions(&self, request: &Request, subject: &Subject) -> Outcome {
        let only_deleted = request.flag("deletedOnly");
        let with_deleted = only_deleted || request.flag("deleted");
        self.latest(subject, with_deleted)?;
        let versions = self.state.versions(subject, with_deleted);
        let versions = versions.filter(|it| it.deleted || !only_deleted);
        request.page(versions.map(|it| it.version)).map(Answer::new)
    }

    pub(super) fn show_version(
        &self,
        request: &Request,
        subject: &Subject,
        wanted: Wanted,
        part: Part,
    ) -> Outcome {
        self.show(request, self.version(subject, wanted, request.flag("deleted"))?)?.answer(part)
    }

    pub(super) fn referenced_by(&self, request: &Request, of: &Subject, wanted: Wanted) -> Outcome {
        let version = self.version(of, wanted, wanted != Wanted::Latest)?;
        let referrers = self.state.referring_to(version);
        let referrers = referrers.filter(|it| !it.deleted && self.may_see(&it.subject));
        request.page(BTreeSet::from_iter(referrers.map(|it| it.id))).map(Answer::new)
    }

    pub(super) fn latest_with_metadata(&self, request: &Request, subject: &Subject) -> Outcome {
        let with_deleted = request.flag("deleted");
        self.latest(subject, with_deleted)?;
        let found = self.state.versions(subject, with_deleted).rfind(|version| {
            let mut wanted = request.all("key").zip(request.all("value"));
            let properties = version.content.properties();
            wanted.all(|(key, value)| properties[key] == value)
        });
        let found = found.ok_or_else(|| Error::new(Code::SchemaNotFound, "Schema not found"))?;
        self.show(request, found)?.answer(Part::Whole)
    }
}

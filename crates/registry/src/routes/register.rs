//! Registering a schema, and looking one up.

use std::sync::{Arc, OnceLock};

use serde_json::json;
use uuid::Uuid;

use super::proposal::Proposal;
use super::{Answer, Outcome};
use crate::content::Version;
use crate::error::{Code, Error};
use crate::limits::{MAX_CONTEXTS, MAX_VERSIONS_OF_SUBJECT};
use crate::parser::missing_reference;
use crate::record::Record;
use crate::registry::Registry;
use crate::request::{Part, Request};
use crate::settings::Mode;
use crate::subject::Subject;

impl Registry<'_> {
    pub(super) fn look_up(&self, request: &Request, subject: &Subject) -> Outcome {
        let with_deleted = request.flag("deleted");
        self.latest(subject, with_deleted)?;
        let proposal = self.proposal(request, subject)?;
        let found = self.find(&proposal, |it| with_deleted || !it.deleted);
        let found = found.ok_or_else(|| Error::new(Code::SchemaNotFound, "Schema not found"))?;
        self.show(request, found)?.answer(Part::Whole)
    }

    pub(super) fn register(&self, request: &Request, subject: &Subject) -> Outcome {
        subject.check_name()?;
        if subject.is_context() {
            return Err(Error::new(Code::InvalidSubject, "The subject has no name."));
        }
        let proposal = self.proposal(request, subject)?;
        let agrees = |wanted: Option<i32>, actual| wanted.is_none_or(|it| it == actual);
        let is_wanted = |it: &Version| {
            !it.deleted && agrees(proposal.id, it.id) && agrees(proposal.version, it.version)
        };
        if let Some(existing) = self.find(&proposal, is_wanted) {
            return Ok(registered([], existing));
        }

        self.require_writable(subject)?;
        let version = match (self.state.mode(subject) == Mode::Import, proposal.id) {
            (true, Some(id)) => self.import(proposal, id)?,
            (false, None) => self.evolve(proposal)?,
            (true, None) => {
                return Err(Error::not_permitted(format!(
                    "Subject {subject} is not in read-write mode. In import mode, give an id."
                )));
            }
            (false, Some(_)) => {
                return Err(Error::not_permitted(format!(
                    "Subject {subject} is not in import mode"
                )));
            }
        };
        self.check_storable(&version)?;
        let highest_id = self.state.highest_id(&subject.context).max(version.id);
        let highest_id = Record::HighestId(Subject::whole_context(&subject.context), highest_id);
        Ok(registered([Record::Version(version.clone()), highest_id], &version))
    }

    /// Makes the subject's next version. It keeps the id that the context has for the same schema.
    fn evolve(&self, proposal: Proposal) -> Result<Version, Error> {
        let (subject, context) = (&proposal.subject, &proposal.subject.context);
        let number = self.next_version(subject)?;
        if let Some(wanted) = proposal.version.filter(|it| *it != number) {
            let cause = format!("the next version of '{subject}' is {number}, and not {wanted}");
            return Err(Error::invalid_schema(cause));
        }
        self.check_references_are_live(&proposal)?;
        let problems = self.problems_with_history(&proposal)?;
        if !problems.is_empty() {
            let message = format!(
                "Schema being registered is incompatible with an earlier schema for subject \
                 \"{subject}\", details: [{}]",
                problems.join("; ")
            );
            return Err(Error::new(Code::Incompatible, message));
        }
        let twin =
            self.state.with_fingerprint(context, proposal.content.fingerprint(context)).next();
        let (id, guid) = match twin {
            Some(twin) => (twin.id, twin.guid),
            None => (self.state.next_id(context)?, Uuid::nil()),
        };
        Ok(new_version(proposal, number, id, guid))
    }

    /// Makes a version with the id that the client gave. It replaces no other schema.
    fn import(&self, proposal: Proposal, id: i32) -> Result<Version, Error> {
        let (subject, context) = (&proposal.subject, &proposal.subject.context);
        let number = proposal.version.map_or_else(|| self.next_version(subject), Ok)?;
        let fingerprint = proposal.content.fingerprint(context);
        let twin = self.state.with_id(context, id).next();
        if twin.is_some_and(|it| it.fingerprint != fingerprint) {
            let message = format!("Overwrite new schema with id {id} is not permitted.");
            return Err(Error::not_permitted(message));
        }
        if self.state.version(&(subject.clone(), number)).is_some_and(|it| it.id != id) {
            return Err(Error::not_permitted(format!(
                "Version {number} of '{subject}' has another id. Delete it permanently first."
            )));
        }
        let guid = twin.map_or(proposal.guid, |it| it.guid);
        if self.state.guid_is_taken(guid, fingerprint) {
            return Err(Error::not_permitted(format!("Another schema has the GUID {guid}.")));
        }
        Ok(new_version(proposal, number, id, guid))
    }

    fn next_version(&self, subject: &Subject) -> Result<i32, Error> {
        let used_up =
            || Error::not_permitted(format!("Subject {subject} has no version number left."));
        self.state.next_version(subject).ok_or_else(used_up)
    }

    fn check_references_are_live(&self, proposal: &Proposal) -> Result<(), Error> {
        for reference in &proposal.content.references {
            let key = reference.target(&proposal.subject.context);
            if self.state.version(&key).is_none_or(|it| it.deleted) {
                return Err(missing_reference(key.0, key.1));
            }
        }
        Ok(())
    }

    /// Checks the limits, and that the text can be parsed in the form in which it will be stored.
    fn check_storable(&self, version: &Version) -> Result<(), Error> {
        let Version { subject, content, .. } = version;
        self.state.check_room(content.bytes())?;
        if self.state.versions(subject, true).count() >= MAX_VERSIONS_OF_SUBJECT {
            return Err(Error::not_permitted(format!(
                "A subject has at most {MAX_VERSIONS_OF_SUBJECT} versions. Delete some of \
                 '{subject}' permanently to make room."
            )));
        }
        let is_new_context = self.state.highest_id(&subject.context) == 0;
        if is_new_context && self.state.contexts().len() >= MAX_CONTEXTS {
            let message = format!(
                "The registry has at most {MAX_CONTEXTS} contexts. Emptied ones count, because their ids stay used, so use one of those again."
            );
            return Err(Error::not_permitted(message));
        }
        self.parse_stored(version).map(drop)
    }
}

/// With the nil GUID, the version gets the one that follows from its content.
fn new_version(proposal: Proposal, version: i32, id: i32, guid: Uuid) -> Version {
    let Proposal { subject, content, .. } = proposal;
    let fingerprint = content.fingerprint(&subject.context);
    let guid = if guid.is_nil() { Uuid::from_bytes(fingerprint) } else { guid };
    let (content, reprinted) = (Arc::new(content), OnceLock::new());
    Version { subject, version, id, guid, content, deleted: false, fingerprint, reprinted }
}

/// The reply has no text, because Python's client would cache that in place of the one it sent.
fn registered(records: impl IntoIterator<Item = Record>, version: &Version) -> Answer {
    let Version { id, version, guid, .. } = version;
    Answer::after(records, json!({ "id": id, "version": version, "guid": guid.to_string() }))
}

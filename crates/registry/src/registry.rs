//! One state, as one user may see it.

use std::fmt;
use std::sync::Arc;

use clattering_schemas::{Schema, SchemaId};
use uuid::Uuid;

use crate::content::{Content, Version};
use crate::error::{Code, Error};
use crate::parser::{Parser, dependencies};
use crate::state::State;
use crate::subject::{DEFAULT_CONTEXT, Subject};

/// What a request does to a subject. The names are those of the ACL operations that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Describe,
    Write,
    Delete,
    AlterConfigs,
}

/// The rights of the user who asks.
pub trait Rights {
    /// Says whether the user may act on a topic. With `None`, it asks about the cluster.
    fn allow(&self, action: Action, topic: Option<&str>) -> bool;
}

pub struct Registry<'a> {
    pub state: &'a State,
    pub parser: &'a Parser,
    pub rights: &'a dyn Rights,
    pub cluster_id: &'a str,
}

/// A parsed schema, with its id.
pub struct Found {
    pub id: i32,
    pub schema: Arc<Schema>,
}

/// A version as a path names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Latest,
    Number(i32),
}

impl Wanted {
    pub fn parse(text: &str) -> Result<Self, Error> {
        match text.trim().parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            Ok(-1) => Ok(Self::Latest),
            _ if text.trim().eq_ignore_ascii_case("latest") => Ok(Self::Latest),
            _ => Err(Error::new(
                Code::InvalidVersion,
                format!(
                    "The specified version '{text}' is not a valid version id. Allowed values are \
                     between [1, 2^31-1] and the string \"latest\""
                ),
            )),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("-1"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

impl<'a> Registry<'a> {
    /// Returns the parsed schema of an id or a GUID. `subject` only helps to find the context.
    pub fn schema(&self, subject: &str, id: SchemaId) -> Result<Found, Error> {
        let versions = self.with_schema_id(id, &Subject::parse(subject, DEFAULT_CONTEXT));
        self.found(self.first_visible(versions, id)?)
    }

    /// Returns the parsed schema of a version, which may be soft-deleted. -1 means the latest
    /// version that is not deleted.
    pub fn schema_of_version(&self, subject: &str, version: i32) -> Result<Found, Error> {
        let subject = self.open(&Subject::parse(subject, DEFAULT_CONTEXT), Action::Describe)?;
        let wanted = Wanted::parse(&version.to_string())?;
        self.found(self.version(&subject, wanted, wanted != Wanted::Latest)?)
    }

    fn found(&self, version: &Version) -> Result<Found, Error> {
        Ok(Found { id: version.id, schema: self.parse(&version.content, &version.subject)? })
    }

    pub(crate) fn may_see(&self, subject: &Subject) -> bool {
        self.rights.allow(Action::Describe, Some(&subject.topic()))
    }

    /// Fails unless the user may act on a subject.
    pub(crate) fn require(&self, action: Action, subject: &Subject) -> Result<(), Error> {
        let topic = subject.topic();
        if self.rights.allow(action, Some(&topic)) {
            return Ok(());
        }
        let message = format!(
            "The ACLs do not allow you {action:?} on the topic '{topic}', which governs the \
             subject '{subject}'."
        );
        Err(Error::new(Code::Forbidden, message))
    }

    /// Fails unless the user may change what concerns every subject.
    pub(crate) fn require_admin(&self) -> Result<(), Error> {
        let refusal = "The ACLs do not allow you AlterConfigs on the cluster.";
        let is_allowed = self.rights.allow(Action::AlterConfigs, None);
        if is_allowed { Ok(()) } else { Err(Error::new(Code::Forbidden, refusal)) }
    }

    /// Follows the subject's alias, if it has one, and checks the right to the subject that results.
    pub(crate) fn open(&self, subject: &Subject, action: Action) -> Result<Subject, Error> {
        let alias = self.state.own_config(subject).and_then(|it| it.alias.as_deref());
        let target =
            alias.filter(|it| !it.is_empty()).map(|it| Subject::parse(it, &subject.context));
        if target.is_some() {
            self.require(Action::Describe, subject)?;
        }
        let subject = target.unwrap_or_else(|| subject.clone());
        self.require(action, &subject)?;
        Ok(subject)
    }

    pub(crate) fn require_writable(&self, scope: &Subject) -> Result<(), Error> {
        match self.state.mode(scope).is_read_only() {
            true if scope.is_global() => {
                Err(Error::not_permitted("The registry is in read-only mode"))
            }
            true => Err(Error::not_permitted(format!("Subject {scope} is in read-only mode"))),
            false => Ok(()),
        }
    }

    /// Returns a subject's latest version, and fails if it has none.
    pub(crate) fn latest(
        &self,
        subject: &Subject,
        with_deleted: bool,
    ) -> Result<&'a Version, Error> {
        let latest = self.state.versions(subject, with_deleted).next_back();
        Ok(latest.ok_or_else(|| Error::no_subject(subject))?)
    }

    pub(crate) fn version(
        &self,
        subject: &Subject,
        wanted: Wanted,
        with_deleted: bool,
    ) -> Result<&'a Version, Error> {
        let latest = self.latest(subject, with_deleted)?;
        let Wanted::Number(number) = wanted else { return Ok(latest) };
        let found = self.state.version(&(subject.clone(), number));
        let found = found.filter(|it| with_deleted || !it.deleted);
        Ok(found.ok_or_else(|| Error::no_version(number))?)
    }

    /// Returns the versions that use an id or a GUID, whether or not the user may see them.
    ///
    /// An id is looked up in the context of `hint`. If that is the default context and lacks the id,
    /// another context counts if a subject of the same name has the id there.
    pub(crate) fn with_schema_id(
        &self,
        id: SchemaId,
        hint: &Subject,
    ) -> Box<dyn Iterator<Item = &'a Arc<Version>> + 'a> {
        let (state, id) = match id {
            SchemaId::Guid(guid) => return Box::new(self.state.with_guid(Uuid::from_bytes(guid))),
            SchemaId::Id(id) => (self.state, id),
        };
        let may_be_elsewhere = *hint.context == *DEFAULT_CONTEXT
            && !hint.is_context()
            && state.with_id(&hint.context, id).next().is_none();
        let has_subject =
            |it: &&Arc<str>| state.with_id(it, id).any(|it| it.subject.name == hint.name);
        let elsewhere = may_be_elsewhere.then(|| state.contexts().find(has_subject)).flatten();
        Box::new(state.with_id(elsewhere.unwrap_or(&hint.context), id))
    }

    /// A user may see a schema if the user may see one of the subjects that have it.
    pub(crate) fn first_visible(
        &self,
        versions: impl Iterator<Item = &'a Arc<Version>>,
        id: SchemaId,
    ) -> Result<&'a Version, Error> {
        let mut versions = versions.peekable();
        let exists = versions.peek().is_some();
        if let Some(visible) = versions.find(|it| self.may_see(&it.subject)) {
            return Ok(visible);
        }
        let id = match id {
            SchemaId::Id(id) => id.to_string(),
            SchemaId::Guid(guid) => Uuid::from_bytes(guid).to_string(),
        };
        Err(match exists {
            true => Error::new(
                Code::Forbidden,
                format!("The ACLs do not allow you Describe on any subject that has schema {id}."),
            ),
            false => Error::new(Code::SchemaNotFound, format!("Schema {id} not found")),
        })
    }

    /// Parses a schema of `subject`. The result shows what the schema depends on, so the user must
    /// be allowed to see all of that.
    pub(crate) fn parse(&self, content: &Content, subject: &Subject) -> Result<Arc<Schema>, Error> {
        let dependencies = dependencies(self.state, content, &subject.context)?;
        for (_, version) in &dependencies {
            let twins = self.state.with_id(&version.subject.context, version.id);
            if self.first_visible(twins, SchemaId::Id(version.id)).is_err() {
                self.require(Action::Describe, &version.subject)?;
            }
        }
        self.parser.parse(content, &dependencies)
    }

    /// Parses a stored version for the registry's own use, whatever the user may see.
    pub(crate) fn parse_stored(&self, version: &Version) -> Result<Arc<Schema>, Error> {
        let dependencies = dependencies(self.state, &version.content, &version.subject.context)?;
        self.parser.parse(&version.content, &dependencies)
    }
}

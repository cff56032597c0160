//! The answer to each request.

mod compatibility;
mod delete;
mod proposal;
mod read;
mod register;
mod settings;

use clattering_schemas::{Format, SchemaId};
use serde::Serialize;
use serde_json::json;

use crate::content::to_json;
use crate::error::{Code, Error};
use crate::record::{RawRecord, Record};
use crate::registry::{Action, Registry};
use crate::request::{Request, Route};

/// The JSON of a reply, and the records that must be durable before it is sent.
#[derive(Debug)]
pub struct Answer {
    pub body: String,
    pub records: Vec<RawRecord>,
}

impl Answer {
    fn new(reply: impl Serialize) -> Self {
        Self::after([], reply)
    }

    fn after(records: impl IntoIterator<Item = Record>, reply: impl Serialize) -> Self {
        let records = records.into_iter().filter_map(Record::encode).collect();
        Self { body: to_json(&reply), records }
    }
}

type Outcome = Result<Answer, Error>;

impl Registry<'_> {
    /// Answers a request. Unless it [is quick](Request::is_quick), this call may take long.
    pub fn answer(&self, request: &Request) -> Result<Answer, Error> {
        let answer = self.route(request)?;
        if !answer.records.iter().all(Record::reads_back) {
            let message =
                "The request cannot be stored. Its metadata or rules may be nested too deeply.";
            return Err(Error::new(Code::InvalidBody, message));
        }
        Ok(answer)
    }

    fn route(&self, request: &Request) -> Outcome {
        let read = |subject| self.open(subject, Action::Describe);
        match &request.route {
            Route::Root => Ok(Answer::new(json!({}))),
            Route::ClusterId => {
                let id = self.cluster_id;
                let clusters =
                    json!({ "kafka-cluster": id, "schema-registry-cluster": "schema-registry" });
                Ok(Answer::new(json!({ "scope": { "path": [], "clusters": clusters }, "id": id })))
            }
            Route::ServerVersion => Ok(Answer::new(
                json!({ "version": env!("CARGO_PKG_VERSION"), "commitId": "unknown" }),
            )),
            Route::Types => Ok(Answer::new(Format::ALL)),
            Route::Contexts => self.list_contexts(request),
            Route::DeleteContext(context) => self.delete_context(context),
            Route::Schemas => self.list_schemas(request),
            Route::Schema(id, part) => self.show_schema(request, *id, *part),
            Route::SubjectsOfId(id) => self.subjects_of_id(request, *id),
            Route::VersionsOfId(id) => self.versions_of_id(request, *id),
            Route::IdsOfGuid(guid) => self.ids_of_guid(request, *guid),
            Route::Subjects => self.list_subjects(request),
            Route::Versions(it) => self.list_versions(request, &read(it)?),
            Route::Version(it, wanted, part) => {
                self.show_version(request, &read(it)?, *wanted, *part)
            }
            Route::ReferencedBy(it, wanted) => self.referenced_by(request, &read(it)?, *wanted),
            Route::LatestWithMetadata(it) => self.latest_with_metadata(request, &read(it)?),
            Route::LookUp(it) => self.look_up(request, &read(it)?),
            Route::Check(it, wanted) => self.check(request, &read(it)?, *wanted),
            Route::Register(it) => self.register(request, &self.open(it, Action::Write)?),
            Route::DeleteSubject(it) => {
                self.delete_subject(request, &self.open(it, Action::Delete)?)
            }
            Route::DeleteVersion(it, wanted) => {
                self.delete_version(request, &self.open(it, Action::Delete)?, *wanted)
            }
            Route::Config(scope) => self.show_config(request, scope),
            Route::SetConfig(scope) => self.set_config(request, scope),
            Route::DeleteConfig(scope) => self.delete_config(scope),
            Route::Mode(scope) => self.show_mode(request, scope),
            Route::SetMode(scope) => self.set_mode(request, scope),
            Route::DeleteMode(scope) => self.delete_mode(scope),
        }
    }

    /// Returns true if this is a look-up by id that a later state would answer with the same schema.
    /// That is not certain for an id that this state has only in another context.
    pub fn has_id(&self, request: &Request) -> bool {
        match request.route {
            Route::Schema(SchemaId::Id(id), _) => {
                self.state.with_id(&request.subject_hint().context, id).next().is_some()
            }
            Route::Schema(guid, _) => {
                self.with_schema_id(guid, &request.subject_hint()).next().is_some()
            }
            _ => false,
        }
    }
}

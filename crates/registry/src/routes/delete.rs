//! Deleting. A soft delete hides a version but keeps its id readable. A permanent delete must follow
//! a soft one, and removes the version.

use super::{Answer, Outcome};
use crate::content::Version;
use crate::error::{Code, Error};
use crate::record::Record;
use crate::registry::{Registry, Wanted};
use crate::request::Request;
use crate::subject::Subject;

impl Registry<'_> {
    pub(super) fn delete_version(
        &self,
        request: &Request,
        of: &Subject,
        wanted: Wanted,
    ) -> Outcome {
        let is_permanent = request.flag("permanent");
        let version = self.version(of, wanted, is_permanent || wanted != Wanted::Latest)?;
        self.require_writable(of)?;
        let name = format!("Subject '{of}' Version {}", version.version);
        let records = match (is_permanent, version.deleted) {
            (false, false) => vec![Record::Version(Version { deleted: true, ..version.clone() })],
            (true, true) => vec![self.keep_highest_id(of), Record::VersionRemoved(version.key())],
            (false, true) => {
                let hint = "was soft deleted. Set permanent=true to delete permanently";
                return Err(Error::new(Code::VersionSoftDeleted, format!("{name} {hint}")));
            }
            (true, false) => {
                let hint = "was not deleted first before being permanently deleted";
                return Err(Error::new(Code::VersionNotSoftDeleted, format!("{name} {hint}")));
            }
        };
        self.check_unreferenced(version, |it| is_permanent || !it.deleted)?;
        Ok(Answer::after(records, version.version))
    }

    /// Also deletes the subject's config and mode.
    pub(super) fn delete_subject(&self, request: &Request, subject: &Subject) -> Outcome {
        let (is_permanent, last) = (request.flag("permanent"), self.latest(subject, true)?.version);
        self.require_writable(subject)?;
        match (is_permanent, self.latest(subject, false).is_ok()) {
            (false, false) => {
                let hint = "was soft deleted.Set permanent=true to delete permanently";
                let message = format!("Subject '{subject}' {hint}");
                return Err(Error::new(Code::SubjectSoftDeleted, message));
            }
            (true, true) => {
                let hint = "was not deleted first before being permanently deleted";
                let message = format!("Subject '{subject}' {hint}");
                return Err(Error::new(Code::SubjectNotSoftDeleted, message));
            }
            _ => {}
        }
        let versions = Vec::from_iter(self.state.versions(subject, is_permanent));
        for version in &versions {
            let stays = |it: &Version| it.subject != *subject && (is_permanent || !it.deleted);
            self.check_unreferenced(version, stays)?;
        }
        let mut records = Vec::new();
        if is_permanent {
            records.push(self.keep_highest_id(subject));
            records.extend(versions.iter().map(|it| Record::VersionRemoved(it.key())));
        }
        // Compaction keeps only the last of these records, so it covers the earlier deletes too.
        records.push(Record::SubjectDeleted(subject.clone(), (!is_permanent).then_some(last)));
        records
            .extend(self.state.own_config(subject).map(|_| Record::Config(subject.clone(), None)));
        records.extend(self.state.own_mode(subject).map(|_| Record::Mode(subject.clone(), None)));
        Ok(Answer::after(records, Vec::from_iter(versions.iter().map(|it| it.version))))
    }

    /// A context is listed while it has subjects, so an empty one is as good as deleted.
    pub(super) fn delete_context(&self, context: &Subject) -> Outcome {
        self.require_admin()?;
        if self.state.versions_in(context).next().is_some() {
            let message = format!("The context '{}' still has subjects.", context.context);
            return Err(Error::new(Code::ContextNotEmpty, message));
        }
        Ok(Answer { body: String::new(), records: Vec::new() })
    }

    /// Another registry may have written the version, and so left no record of the highest id.
    fn keep_highest_id(&self, Subject { context, .. }: &Subject) -> Record {
        Record::HighestId(Subject::whole_context(context), self.state.highest_id(context))
    }

    /// Fails if a version that `counts` refers to this one. For a permanent delete, soft-deleted
    /// versions count too, because their ids must stay readable.
    fn check_unreferenced(
        &self,
        version: &Version,
        counts: impl Fn(&Version) -> bool,
    ) -> Result<(), Error> {
        if !self.state.referring_to(version).any(|it| counts(it)) {
            return Ok(());
        }
        let Version { subject, version, .. } = version;
        let key = format!("{{magic=1,keytype=SCHEMA,subject={subject},version={version}}}");
        let message = format!("One or more references exist to the schema {key}.");
        Err(Error::new(Code::ReferenceExists, message))
    }
}

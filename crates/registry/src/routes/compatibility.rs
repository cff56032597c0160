//! Checks a schema against a subject's versions, at the subject's compatibility level.

use clattering_schemas::Level;
use serde_json::json;

use super::proposal::Proposal;
use super::{Answer, Outcome};
use crate::content::Version;
use crate::error::{Code, Error};
use crate::registry::{Registry, Wanted};
use crate::request::Request;
use crate::subject::Subject;

/// A reply names at most this many problems.
const MAX_PROBLEMS: usize = 50;

impl Registry<'_> {
    /// Checks against one version, or else against those that a registration would be checked against.
    pub(super) fn check(&self, request: &Request, of: &Subject, wanted: Option<Wanted>) -> Outcome {
        let earlier = wanted.map(|wanted| match wanted {
            Wanted::Latest => self.latest(of, false),
            number => self.version(of, number, false).map_err(|_| Error::no_version(number)),
        });
        let earlier = earlier.transpose()?;
        let proposal = self.proposal(request, of)?;
        let problems = match earlier {
            Some(earlier) => self.problems_with(&proposal, earlier)?,
            None if self.find(&proposal, |it| !it.deleted).is_some() => Vec::new(),
            None => self.problems_with_history(&proposal)?,
        };
        let mut reply = json!({ "is_compatible": problems.is_empty() });
        if request.flag("verbose") {
            reply["messages"] = problems.into();
        }
        Ok(Answer::new(reply))
    }

    /// Returns the problems with the newest version that has any. Only a transitive level looks
    /// beyond the latest version.
    pub(super) fn problems_with_history(&self, proposal: &Proposal) -> Result<Vec<String>, Error> {
        let group = proposal.config.compatibility_group.as_deref();
        let own = proposal.content.properties();
        let history =
            self.state.versions(&proposal.subject, false).rev().filter(|earlier| {
                group.is_none_or(|it| earlier.content.properties()[it] == own[it])
            });
        for earlier in history.take(if level(proposal).is_transitive() { usize::MAX } else { 1 }) {
            let problems = self.problems_with(proposal, earlier)?;
            if !problems.is_empty() {
                return Ok(problems);
            }
        }
        Ok(Vec::new())
    }

    fn problems_with(&self, proposal: &Proposal, earlier: &Version) -> Result<Vec<String>, Error> {
        let (level, number, new) = (level(proposal), earlier.version, &proposal.schema);
        if level == Level::None {
            return Ok(Vec::new());
        }
        let old = match self.parse(&earlier.content, &earlier.subject) {
            Ok(old) => old,
            Err(error) if error.code == Code::Forbidden => return Err(error),
            Err(cause) => {
                return Ok(vec![format!(
                    "Version {number} cannot be parsed, so {level} cannot be checked. Delete that \
                     version, or set the level to NONE. {cause}"
                )]);
            }
        };
        let mut problems = Vec::new();
        if level.is_backward() {
            let roles =
                format!("the new schema (the reader) cannot read version {number} (the writer)");
            let found = new.check_reads(&old).into_iter();
            problems.extend(found.map(|it| format!("Under {level}, {roles}. {it}")));
        }
        if level.is_forward() {
            let roles =
                format!("version {number} (the reader) cannot read the new schema (the writer)");
            let found = old.check_reads(new).into_iter();
            problems.extend(found.map(|it| format!("Under {level}, {roles}. {it}")));
        }
        if problems.len() > MAX_PROBLEMS {
            let more = problems.drain(MAX_PROBLEMS..).count();
            problems.push(format!("There are {more} more problems."));
        }
        Ok(problems)
    }
}

fn level(proposal: &Proposal) -> Level {
    proposal.config.compatibility_level.unwrap_or_default()
}

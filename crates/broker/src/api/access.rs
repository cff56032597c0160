//! The gate between decoding a request and its handler, where ACLs apply.
//!
//! A handler sees only the parts of a request that are allowed. The refusals of the other parts are
//! added to its reply, and what the client may not see is taken out.

use std::sync::Arc;

use clattering_metadata::{Operation, Resource};
use clattering_protocol::{ErrorCode, Request};

use super::{Api, Call, Divisible, Rights};
use crate::services::faults::{RequestPart, Selector};
use crate::storage::Topics;

/// An access rule returns the gate with what may go on to the handler, or else the whole response.
pub(crate) type Authorized<'a, R> = Result<Gate<'a, R>, Box<<R as Request>::Response>>;

/// A gate holds a request while its access rule removes the parts that are not allowed.
pub(crate) struct Gate<'a, R: Api> {
    pub call: &'a Call<'a>,
    pub request: R,
    pub version: i16,
    pub rights: Arc<Rights>,
    amendments: Amendments<R::Response>,
}

/// These changes must be made to a handler's response before it is sent.
pub(crate) struct Amendments<T>(Vec<Amendment<T>>);
type Amendment<T> = Box<dyn FnOnce(&mut T) + Send>;

impl<T> Amendments<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn apply(self, mut reply: T) -> T {
        self.0.into_iter().for_each(|amend| amend(&mut reply));
        reply
    }
}

/// The part of a request that may go on to the handler.
pub(crate) struct Allowed<R: Api> {
    pub request: R,
    pub amendments: Amendments<R::Response>,
    /// The ACLs of this snapshot allowed it. It is `None` if none apply to the client.
    pub topics: Option<Arc<Topics>>,
}

/// Applies an API's access rule. It fails with the whole response if nothing is allowed.
pub(crate) fn authorize<R: Api>(
    call: &Call<'_>,
    request: R,
) -> Result<Allowed<R>, Box<R::Response>> {
    let amendments = Amendments(Vec::new());
    let Some(rights) = Rights::of(call) else {
        return Ok(Allowed { request, amendments, topics: None });
    };
    let topics = Some(rights.topics.clone());
    let gate = Gate { call, request, version: call.version, rights: Arc::new(rights), amendments };
    R::authorize(gate).map(|Gate { request, amendments, .. }| Allowed {
        request,
        amendments,
        topics,
    })
}

impl<'a, R: Api> Gate<'a, R> {
    pub(crate) fn is_amended(&self) -> bool {
        !self.amendments.is_empty()
    }

    /// Refuses the whole request unless the client may do this.
    pub(crate) fn require(
        self,
        operation: Operation,
        resource: impl Fn(&R) -> Resource<'_>,
    ) -> Authorized<'a, R> {
        let resource = resource(&self.request);
        if self.rights.allows_or_logs(operation, resource) {
            return Ok(self);
        }
        let code = code_for(resource);
        self.refuse(code)
    }

    pub(crate) fn refuse(self, code: i16) -> Authorized<'a, R> {
        let refusal = self.request.refusal(self.version, code);
        self.reply(refusal)
    }

    /// Answers without the handler.
    pub(crate) fn reply(self, reply: R::Response) -> Authorized<'a, R> {
        Err(Box::new(self.amendments.apply(reply)))
    }

    pub(crate) fn amend(
        mut self,
        amend: impl FnOnce(&mut R::Response, &Rights) + Send + 'static,
    ) -> Self {
        let rights = self.rights.clone();
        self.amendments.0.push(Box::new(move |reply| amend(reply, &rights)));
        self
    }
}

impl<'a, R: Api + Divisible> Gate<'a, R> {
    /// Refuses each part on whose resource the client may not do this.
    pub(crate) fn require_of_each(self, operation: Operation) -> Authorized<'a, R> {
        self.require_unless(operation, |_| false)
    }

    pub(crate) fn require_unless(
        mut self,
        operation: Operation,
        is_exempt: impl Fn(Resource<'_>) -> bool,
    ) -> Authorized<'a, R> {
        let rights = self.rights.clone();
        let denial_code = |part: RequestPart<'_>| {
            // The handler refuses an id that no topic has.
            let resource = part.resource(&rights.topics).filter(|it| !is_exempt(*it))?;
            (!rights.allows(operation, resource)).then(|| code_for(resource))
        };
        while let Some(part) = self.request.find_part(&|part| denial_code(part).is_some()) {
            let code = denial_code(part);
            part.resource(&rights.topics)
                .into_iter()
                .for_each(|it| rights.note_denial(operation, it));
            let (denied, rest) = self.request.split(&|part| denial_code(part) == code);
            let refusal = denied.refusal(self.version, code.unwrap_or_default());
            let Some(rest) = rest else { return Err(Box::new(self.amendments.apply(refusal))) };
            self.request = rest;
            self = self.amend(|reply, _| R::merge(reply, refusal, &Selector::default()));
        }
        Ok(self)
    }
}

pub(crate) fn topic_denied() -> i16 {
    ErrorCode::TopicAuthorizationFailed.code()
}

pub(crate) fn code_for(resource: Resource<'_>) -> i16 {
    error_for(resource).code()
}

pub(crate) fn error_for(resource: Resource<'_>) -> ErrorCode {
    match resource {
        Resource::Topic(_) => ErrorCode::TopicAuthorizationFailed,
        Resource::Group(_) => ErrorCode::GroupAuthorizationFailed,
        Resource::Cluster => ErrorCode::ClusterAuthorizationFailed,
        Resource::TransactionalId(_) => ErrorCode::TransactionalIdAuthorizationFailed,
    }
}

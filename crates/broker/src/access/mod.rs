//! The gate between decoding a request and its handler, where ACLs apply.
//!
//! Routing demands [`Guarded`], so an API cannot be served until it says what it needs. A handler
//! sees only the parts of a request that are allowed. The refusals of the other parts are added to
//! its reply, and what the client may not see is taken out.

mod cluster;
mod denials;
mod groups;
mod metadata;
mod records;
mod rights;
mod topics;
mod transactions;

use std::sync::Arc;

use clattering_metadata::{Operation, Resource};
use clattering_protocol::ErrorCode;

use crate::api::Call;
use crate::shape::{Divisible, Part, Selection, Shape};

pub(crate) use self::denials::Denials;
pub(crate) use self::rights::{Rights, subject};

/// What an API needs.
pub(crate) trait Guarded: Shape<Response: Send + 'static> + 'static {
    fn guard(gate: Gate<Self>) -> Verdict<Self>;
}

/// What may go on to the handler, or else the whole reply.
type Verdict<R> = Result<Gate<R>, Box<<R as clattering_protocol::Request>::Response>>;

/// A request on its way through.
pub(crate) struct Gate<R: Shape> {
    request: R,
    version: i16,
    rights: Arc<Rights>,
    amendments: Amendments<R::Response>,
}

/// What must be done to a handler's reply before it is sent.
pub(crate) struct Amendments<T>(Vec<Amendment<T>>);
type Amendment<T> = Box<dyn FnOnce(&mut T) + Send>;

impl<T> Amendments<T> {
    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn apply(self, mut reply: T) -> T {
        self.0.into_iter().for_each(|amend| amend(&mut reply));
        reply
    }
}

pub(crate) type Admitted<R, T> = Result<(R, Amendments<T>), Box<T>>;

pub(crate) fn admit<R: Guarded>(call: &Call<'_>, request: R) -> Admitted<R, R::Response> {
    let amendments = Amendments::none();
    let Some(rights) = Rights::of(call) else { return Ok((request, amendments)) };
    let gate = Gate { request, version: call.version, rights: Arc::new(rights), amendments };
    R::guard(gate).map(|gate| (gate.request, gate.amendments))
}

impl<R: Guarded> Gate<R> {
    /// Refuses the whole request unless the client may do this.
    fn require(self, operation: Operation, resource: impl Fn(&R) -> Resource<'_>) -> Verdict<R> {
        let resource = resource(&self.request);
        if self.rights.check(operation, resource) {
            return Ok(self);
        }
        let code = code_for(resource);
        self.refuse(code)
    }

    fn refuse(self, code: i16) -> Verdict<R> {
        let refusal = self.request.refusal(self.version, code);
        self.reply(refusal)
    }

    /// Answers without the handler.
    fn reply(self, reply: R::Response) -> Verdict<R> {
        Err(Box::new(self.amendments.apply(reply)))
    }

    fn amend(mut self, amend: impl FnOnce(&mut R::Response, &Rights) + Send + 'static) -> Self {
        let rights = self.rights.clone();
        self.amendments.0.push(Box::new(move |reply| amend(reply, &rights)));
        self
    }
}

impl<R: Guarded + Divisible> Gate<R> {
    /// Refuses each part on whose resource the client may not do this.
    fn require_of_each(self, operation: Operation) -> Verdict<R> {
        self.require_unless(operation, |_| false)
    }

    fn require_unless(
        mut self,
        operation: Operation,
        is_exempt: impl Fn(Resource<'_>) -> bool,
    ) -> Verdict<R> {
        let rights = self.rights.clone();
        let verdict = |part: Part<'_>| {
            // The handler refuses an id that no topic has.
            let resource = part.resource(&rights.topics).filter(|it| !is_exempt(*it))?;
            (!rights.may(operation, resource)).then(|| code_for(resource))
        };
        while let Some(part) = self.request.find_part(&|part| verdict(part).is_some()) {
            let code = verdict(part);
            part.resource(&rights.topics)
                .into_iter()
                .for_each(|it| rights.note_denial(operation, it));
            let (denied, rest) = self.request.split(&|part| verdict(part) == code);
            let refusal = denied.refusal(self.version, code.unwrap_or_default());
            let Some(rest) = rest else { return Err(Box::new(self.amendments.apply(refusal))) };
            self.request = rest;
            self = self.amend(|reply, _| R::merge(reply, refusal, &Selection::default()));
        }
        Ok(self)
    }
}

fn topic_denied() -> i16 {
    ErrorCode::TopicAuthorizationFailed.code()
}

fn code_for(resource: Resource<'_>) -> i16 {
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

/// For APIs that need one thing, of the whole request or of each of its parts.
macro_rules! needs {
    ($($request:ty),+: nothing) => {
        needs!($($request),+ => |gate| Ok(gate));
    };
    ($($request:ty),+: $operation:ident of each) => {
        needs!($($request),+ => |gate| gate.require_of_each($operation));
    };
    ($($request:ty),+: $operation:ident of $kind:ident $(($field:ident))?) => {
        needs!($($request),+ => |gate| gate.require($operation, |_it| $kind $((&_it.$field))?));
    };
    ($($request:ty),+ => |$gate:ident| $verdict:expr) => {
        $(impl super::Guarded for $request {
            fn guard($gate: super::Gate<Self>) -> super::Verdict<Self> {
                $verdict
            }
        })+
    };
}
use needs;

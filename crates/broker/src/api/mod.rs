//! What an API is made of. Each file in `handlers` implements [`Api`] for one kind of request.

mod access;
pub(crate) mod authorized_operations;
mod call;
mod client;
mod error_form;
mod injected_error;
mod refused_batches;
mod reply;
mod rights;
mod round_trip;
mod throttle_time;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use clattering_protocol::DecodeError;
use clattering_protocol::messages::TopicName;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub(crate) use self::access::{
    Allowed, Authorized, Gate, authorize, code_for, error_for, topic_denied,
};
pub(crate) use self::call::Call;
pub(crate) use self::client::{Client, Mute};
pub(crate) use self::error_form::{
    Divisible, ErrorForm, added, by_item, by_partition, top_level_error,
};
pub(crate) use self::injected_error::InjectedError;
pub(crate) use self::refused_batches::RefusedBatches;
pub(crate) use self::reply::{Chunk, Encoder, Envelope, Outgoing, Reply, RequestError};
pub(crate) use self::rights::Rights;
pub(crate) use self::throttle_time::ThrottleTime;
use crate::services::faults::Selector;
use crate::storage::Topics;

/// One of Kafka's APIs: its versions, its access rule and its handler. [`ErrorForm`] says how it fails.
pub(crate) trait Api: ErrorForm<Response: ThrottleTime + Send + 'static> + 'static {
    const VERSIONS: RangeInclusive<i16>;
    const SCHEDULING: Scheduling = Scheduling::Serial;
    /// A fault can pick out parts of a request by these.
    const SELECTORS: &[SelectorKind] = &[];
    /// From this version on, a client that is over its `controller_mutation_rate` is refused (KIP-599).
    const REFUSED_OVER_QUOTA_SINCE: i16 = i16::MAX;

    /// Applies the ACLs. It is not called for a client that may do everything.
    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self>;

    /// Serves the parts of a request that are allowed and that no fault has taken.
    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = Self::Response> + Send;

    /// Says whether a fault with this selector concerns the request.
    fn is_selected_by(&self, _call: &Call<'_>, selector: &Selector) -> bool {
        self.is_named_by(selector)
    }

    /// Serves a request to which faults give one or more errors.
    fn handle_with_errors(
        call: Call<'_>,
        request: Self,
        errors: &[InjectedError<'_>],
    ) -> impl Future<Output = Self::Response> + Send {
        injected_error::serve_other_parts(call, request, errors)
    }

    /// Can refuse or answer a request before ACLs and faults see it.
    fn precheck(&self, _call: &Call<'_>) -> Result<Option<Self::Response>, DecodeError> {
        Ok(None)
    }

    /// Starts a request that has met no fault. Produce and Fetch have faster ways than [`Self::handle`].
    fn start(
        call: Call<'_>,
        request: Self,
        _clearance: Clearance,
    ) -> Start<'_, Self::Response, impl Future<Output = Reply<Self::Response>> + Send> {
        Start::Running(Self::handle(call, request).map(Reply::from))
    }

    /// Makes a fetch ask for at most so many bytes.
    fn limit_reply(&mut self, _max_bytes: i32) {}

    /// Names the topics whose partitions this request creates or deletes.
    fn mutated_topics(&self, _call: &Call<'_>) -> BTreeSet<TopicName> {
        BTreeSet::new()
    }

    /// Chooses how the reply to this request becomes bytes.
    fn encoder(&self) -> Encoder<Self::Response> {
        reply::encode
    }
}

/// When a connection may start a request of an API.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheduling {
    /// It starts once the requests before it are answered, and the memory budget has room for replies.
    Serial,
    /// Its reply is small, or only as large as the budget allows. So it starts even while the budget
    /// is exhausted, which keeps groups alive.
    SmallReply,
    /// Its reply is small, and its handler fixes the order of its write before it returns its future.
    /// So the next request of this API may start while this one waits for the disk.
    Pipelined,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SelectorKind {
    Group,
    Topic,
    Partition,
}

/// What the pipeline has found out about a request on its way to the handler.
pub(crate) struct Clearance {
    /// The ACLs of this snapshot allowed the request. It is `None` if none apply to the client.
    pub topics: Option<Arc<Topics>>,
    /// This is true if the ACLs will change the handler's reply.
    pub is_amended: bool,
    pub request_bytes: usize,
}

/// How far a handler has come when [`Api::start`] returns.
pub(crate) enum Start<'a, T, F> {
    Running(F),
    /// The outer future gives the request's writes their place in the log, and no later request may
    /// start until it has. The inner future waits for the response.
    Submitting(BoxFuture<'a, BoxFuture<'static, T>>),
}

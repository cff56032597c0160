//! The way from a handler to a group's coordinator, which makes the decisions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clattering_coordinator::{Caller, Request, Response, Ticket};
use clattering_log::TransactionGuard;
use clattering_protocol::{Encodable, ErrorCode};
use tokio::time::Instant;

use crate::api::Call;
use crate::services::coordinator_driver::PendingReply;
use crate::services::groups::CoordinatorRef;

pub(super) const MAX_GATHERED_BYTES: usize = 32 << 20;

/// Gives a request to its group's coordinator at once. The result waits for the reply.
pub(super) fn forward<'a>(
    call: &Call<'a>,
    request: Request,
) -> impl Future<Output = Response> + use<'a> {
    let (groups, client) = (&call.services.groups, call.client);
    groups.member_connections.note(
        &client.member,
        client.peer,
        &call.client_id,
        &request,
        &call.env.clock,
    );
    groups.watch_leaver(&request, &client.closing);
    forward_to(call, request.group_id().and_then(|id| groups.coordinators.of(id)), request, None)
}

/// Answers the parts of one request in turn. A short request can name a large group many
/// times, so once the answers fill a response, the remaining parts are refused.
pub(super) async fn forward_each<T: Encodable>(
    call: &Call<'_>,
    requests: impl Iterator<Item = Request>,
    unwrap: impl Fn(Response) -> T,
) -> Vec<T> {
    let mut answers = Vec::new();
    let mut bytes = 0;
    for request in requests {
        let answer = unwrap(if bytes < MAX_GATHERED_BYTES {
            forward(call, request).await
        } else {
            request.error_response(call.version, ErrorCode::MessageTooLarge)
        });
        bytes += size_of::<T>() + answer.compute_size(call.version).unwrap_or(0);
        answers.push(answer);
    }
    answers
}

/// Gives a request to `coordinator` at once. A request of a transaction comes with its `guard`.
pub(in crate::handlers) fn forward_to<'a>(
    call: &Call<'a>,
    coordinator: Option<CoordinatorRef>,
    request: Request,
    guard: Option<TransactionGuard>,
) -> impl Future<Output = Response> + use<'a> {
    let Call { client, version, .. } = *call;
    let refusal = |request: &Request| request.error_response(version, ErrorCode::NotCoordinator);
    let on_closing =
        matches!(request, Request::Join(_) | Request::Sync(_)).then(|| refusal(&request));
    let is_heartbeat =
        matches!(request, Request::ConsumerHeartbeat(_) | Request::ShareHeartbeat(_));
    let round_trip = is_heartbeat.then(|| client.round_trip.lock().note_heartbeat(Instant::now()));
    let caller = Caller {
        is_reconnected: is_heartbeat && !client.has_sent_heartbeat.swap(true, Relaxed),
        round_trip: round_trip.unwrap_or_default(),
        // This is a placeholder, as the driver gives each request its ticket.
        ticket: Ticket(0),
        version,
        client_id: call.client_id.clone(),
        client_host: client.peer.ip().to_canonical(),
        subject: call.subject(),
    };
    let answer = match &coordinator {
        None => PendingReply::ready(refusal(&request)),
        Some(coordinator) => call.services.groups.submit(coordinator, caller, request, guard),
    };
    async move {
        match answer.get(&client.closing).await {
            Some(Ok(response)) => {
                let interval_ms = match &response {
                    Response::ConsumerHeartbeat(reply) => reply.heartbeat_interval_ms,
                    Response::ShareHeartbeat(reply) => reply.heartbeat_interval_ms,
                    _ => 0,
                };
                if interval_ms > 0 {
                    let interval = Duration::from_millis(interval_ms as u64);
                    client.round_trip.lock().note_heartbeat_reply(Instant::now(), interval);
                }
                response
            }
            Some(Err(response)) => response.into_error(version, ErrorCode::NotCoordinator),
            None => on_closing.expect("only JoinGroup and SyncGroup are parked"),
        }
    }
}

/// Takes the expected variant out of a coordinator's response.
macro_rules! expect_response {
    ($variant:ident, $response:expr) => {
        match $response {
            clattering_coordinator::Response::$variant(response) => response,
            other => unreachable!("a {} request was answered with {other:?}", stringify!($variant)),
        }
    };
}
pub(in crate::handlers) use expect_response;

//! Fetch: reads, and waits for `min_bytes` on the partitions' own signals.
//!
//! A reply that ACLs or a fault may change is made in memory, and without a session, whose
//! partitions neither would see.

mod plan;
mod session;
mod source;
mod standing;

use std::time::Duration;

use clattering_protocol::messages::{ApiKey, FetchRequest, FetchResponse};
use clattering_protocol::{ErrorCode, Frame, encode_fetch_response, encode_response};

use self::plan::Fetched;
use super::{Call, Started, answer_admitted};
use crate::access;
use crate::connection::{Hangup, Outgoing, Part};

pub(crate) use self::session::{MAX_SESSION_PARTITIONS, Session};
pub(crate) use self::standing::StandingFetch;

const OPENING_EPOCH: i32 = 0;
const SESSIONLESS_EPOCH: i32 = -1;

/// A connection keeps no larger request between its fetches.
const MAX_STANDING_BYTES: usize = 16 << 10;

pub(crate) fn is_from_a_replica(request: &FetchRequest) -> bool {
    request.replica_id.0 >= 0 || request.replica_state.replica_id.0 >= 0
}

pub(super) fn start<'a>(call: Call<'a>, frame: &Frame, request: FetchRequest) -> Started<'a> {
    let (correlation_id, may_stand) = (frame.correlation_id, frame.size() <= MAX_STANDING_BYTES);
    // A replica's partitions are not checked one by one, so they must not enter a session.
    let is_undisturbed =
        !call.node.faults.threaten(ApiKey::Fetch, &call.client_id) && !is_from_a_replica(&request);
    // No newer than the ACLs that admit the request, since a session takes it for checked.
    let topics = call.node.catalog.topics();
    let (version, max_bytes) = (call.version, call.node.max_response_bytes());
    let encode = move |fetched| encode(correlation_id, version, fetched, max_bytes).map(Some);
    let is_full = [OPENING_EPOCH, SESSIONLESS_EPOCH].contains(&request.session_epoch);
    let session = call.client.fetch_session.lock().take_if(|it| it.id == request.session_id);
    match access::admit(&call, request) {
        Ok((request, amendments)) if amendments.is_empty() && is_undisturbed => {
            Started::Running(match request.session_epoch {
                SESSIONLESS_EPOCH => Box::pin(async move {
                    encode(standing::fetch(call, request, true, may_stand).await)
                }),
                _ => {
                    Box::pin(
                        async move { encode(session::fetch(call, topics, session, request).await) },
                    )
                }
            })
        }
        _ if !is_full => {
            Started::Running(Box::pin(
                async move { encode(failure(ErrorCode::FetchSessionIdNotFound)) },
            ))
        }
        admitted => answer_admitted(call, correlation_id, admitted, |call, request| async {
            standing::fetch(call, request, false, false).await.response
        }),
    }
}

fn encode(
    correlation_id: i32,
    version: i16,
    fetched: Fetched,
    max_bytes: usize,
) -> Result<Outgoing, Hangup> {
    let Fetched { response, extents } = fetched;
    if extents.iter().all(Option::is_none) {
        return Ok(encode_response(correlation_id, version, &response, max_bytes)?.into());
    }
    let sizes: Vec<_> = extents.iter().map(|it| it.as_ref().map_or(0, |it| it.size())).collect();
    let pieces = encode_fetch_response(correlation_id, version, &response, &sizes, max_bytes)?;
    let mut records = extents.into_iter().flatten().map(Part::Records);
    let parts = pieces.into_iter().flat_map(|piece| [Some(Part::Bytes(piece)), records.next()]);
    Ok(Outgoing::InParts(parts.flatten().collect()))
}

fn failure(error: ErrorCode) -> Fetched {
    Fetched {
        response: FetchResponse::default().with_error_code(error.code()),
        extents: Vec::new(),
    }
}

fn max_wait(request: &FetchRequest) -> Duration {
    Duration::from_millis(u64::try_from(request.max_wait_ms).unwrap_or(0))
}

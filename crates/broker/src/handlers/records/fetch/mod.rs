//! Fetch: reads, and waits for `min_bytes` on the partitions' own signals.
//!
//! A reply that ACLs or a fault may change is made in memory, and without a session, whose
//! partitions neither would see.

mod plan;
mod rack;
mod session;
mod sessionless;
mod source;

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use clattering_metadata::Operation::{ClusterAction, Read};
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{ApiKey, FetchRequest, FetchResponse};
use clattering_protocol::{DecodeError, ErrorCode, encode_fetch_response};
use futures_util::FutureExt;
use futures_util::future::Either;
use parking_lot::Mutex;

use self::plan::Fetched;
use self::rack::AbsentNodes;
use self::session::Session;
use self::sessionless::CachedFetch;
use crate::api::{
    Api, Authorized, Call, Clearance, Client, Encoder, Gate, Reply, Scheduling, SelectorKind,
    Start, by_partition, topic_denied,
};
use crate::services::faults::RequestPart;
use crate::services::groups::ReadPositions;

const OPENING_EPOCH: i32 = 0;
const SESSIONLESS_EPOCH: i32 = -1;

/// A connection does not cache a larger request between its fetches.
const MAX_CACHED_BYTES: usize = 16 << 10;

/// What a connection keeps between its fetches.
#[derive(Default)]
struct FetchState {
    session: Mutex<Option<Box<Session>>>,
    last_fetch: Mutex<Option<Box<CachedFetch>>>,
    positions: OnceLock<Arc<ReadPositions>>,
    absent_nodes: Mutex<AbsentNodes>,
}

impl FetchState {
    fn of(client: &Client) -> &Self {
        let state = client.fetch_state.get_or_init(|| Box::new(Self::default()));
        state.downcast_ref().expect("only the Fetch handler sets it")
    }

    fn positions(call: &Call<'_>) -> Arc<ReadPositions> {
        let new = || {
            let (starts, clock) =
                (call.services.groups.read_starts.clone(), call.env.clock.clone());
            Arc::new(ReadPositions::new(starts, clock, &call.client_id, call.client.peer.ip()))
        };
        Self::of(call.client).positions.get_or_init(new).clone()
    }
}

by_partition!(FetchRequest: topics[topic, topic_id].partitions => responses.partitions,
    |_request, topic, it, result| RequestPart::partition(&topic.topic, it.partition).with_id(topic.topic_id),
    (result.partition_index, result.high_watermark, result.records) = (it.partition, -1, Some(Bytes::new())),
    without max_wait_ms);

impl Api for FetchRequest {
    const VERSIONS: RangeInclusive<i16> = 4..=18;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let (call, id, epoch) = (gate.call, gate.request.session_id, gate.request.session_epoch);
        match authorize_partitions(gate) {
            Ok(gate) if !gate.is_amended() => Ok(gate),
            denied => {
                decline_session(call, id, epoch).map_or(denied, |refusal| Err(Box::new(refusal)))
            }
        }
    }

    /// Serves a fetch in memory and without a session.
    async fn handle(call: Call<'_>, request: Self) -> FetchResponse {
        match decline_session(&call, request.session_id, request.session_epoch) {
            Some(refusal) => refusal,
            None => sessionless::fetch(call, request, false, false).await.response,
        }
    }

    fn precheck(&self, call: &Call<'_>) -> Result<Option<FetchResponse>, DecodeError> {
        let decline = || decline_session(call, self.session_id, self.session_epoch);
        Ok(if may_use_session(call, self) { None } else { decline() })
    }

    /// If nothing will change the reply, it can use a session and leave records in their files.
    fn start(
        call: Call<'_>,
        request: Self,
        clearance: Clearance,
    ) -> Start<'_, FetchResponse, impl Future<Output = Fetched> + Send> {
        let is_direct = !clearance.is_amended && may_use_session(&call, &request);
        // A session assumes that its partitions passed the ACLs, so it gets the snapshot that was checked.
        let topics = clearance.topics.unwrap_or_else(|| call.topics());
        let session =
            FetchState::of(call.client).session.lock().take_if(|it| it.id == request.session_id);
        Start::Running(match request.session_epoch {
            _ if !is_direct => Either::Left(Box::pin(Self::handle(call, request)).map(Reply::from)),
            SESSIONLESS_EPOCH => {
                let may_cache = clearance.request_bytes <= MAX_CACHED_BYTES;
                Either::Right(Either::Left(sessionless::fetch(call, request, true, may_cache)))
            }
            _ => Either::Right(Either::Right(session::fetch(call, topics, session, request))),
        })
    }

    fn limit_reply(&mut self, max_bytes: i32) {
        self.max_bytes = self.max_bytes.min(max_bytes);
    }

    fn encoder(&self) -> Encoder<FetchResponse> {
        |envelope, reply| envelope.encode_spliced(reply, encode_fetch_response)
    }
}

fn authorize_partitions(gate: Gate<'_, FetchRequest>) -> Authorized<'_, FetchRequest> {
    if is_from_a_replica(&gate.request) {
        let may = gate.rights.allows_or_logs(ClusterAction, Cluster);
        return if may { Ok(gate) } else { gate.refuse(topic_denied()) };
    }
    // The allowed partitions still wait, or one denied topic would make a consumer spin.
    let max_wait_ms = gate.request.max_wait_ms;
    let mut gate = gate.require_of_each(Read)?;
    gate.request.max_wait_ms = max_wait_ms;
    Ok(gate)
}

fn is_from_a_replica(request: &FetchRequest) -> bool {
    request.replica_id.0 >= 0 || request.replica_state.replica_id.0 >= 0
}

/// A replica's partitions are not authorized one by one, and a fault would not see those of a session.
fn may_use_session(call: &Call<'_>, request: &FetchRequest) -> bool {
    !call.services.faults.may_match(ApiKey::Fetch, &call.client_id) && !is_from_a_replica(request)
}

/// Ends the session that a request names. Returns the refusal of an incremental request, after which
/// its client sends a full one.
fn decline_session(call: &Call<'_>, id: i32, epoch: i32) -> Option<FetchResponse> {
    FetchState::of(call.client).session.lock().take_if(|it| it.id == id);
    let is_full = [OPENING_EPOCH, SESSIONLESS_EPOCH].contains(&epoch);
    (!is_full).then(|| failure(ErrorCode::FetchSessionIdNotFound).response)
}

fn failure(error: ErrorCode) -> Fetched {
    FetchResponse::default().with_error_code(error.code()).into()
}

fn max_wait(request: &FetchRequest) -> Duration {
    Duration::from_millis(u64::try_from(request.max_wait_ms).unwrap_or(0))
}

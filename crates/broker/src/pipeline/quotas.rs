//! Applies a client's quotas to one request.
//!
//! As in Kafka (KIP-219), a request over a quota is still served. Its response has a throttle time, and its
//! connection starts no other request until that time has passed.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clattering_metadata::{Image, QuotaKind};
use clattering_protocol::messages::{ApiKey, TopicName};
use clattering_protocol::{Encodable, StrBytes};
use futures_util::future::BoxFuture;

use super::{Started, Submitted};
use crate::api::{Api, Call, Mute, Reply, ThrottleTime};
use crate::services::Services;
use crate::services::quotas::{Limit, ThrottledFetcher};
use crate::services::security::Principal;

/// These are the quotas that apply to a request.
pub(super) struct Metering {
    services: Arc<Services>,
    mute: Arc<Mute>,
    client: (Principal, StrBytes, IpAddr),
    version: i16,
    /// This has the throttle time that a produce has earned by its size.
    produced: Option<(Limit, Duration)>,
    fetched: Option<Limit>,
    /// This has the topics that the request may change, each with its number of partitions before.
    mutations: Option<(Limit, Vec<(TopicName, i32)>)>,
    pub request_time: Option<Limit>,
    is_fetch: bool,
}

impl Metering {
    /// Returns `None` if no quota applies. It counts a produce at once, so that the produces behind it on
    /// its connection do not start.
    pub fn begin<R: Api>(call: &Call<'_>, request: &mut R, bytes: usize) -> Option<Box<Self>> {
        // Before its login, a client could use up the quota of another.
        if !R::Response::CAN_BE_THROTTLED || !call.client.login.has_succeeded() {
            return None;
        }
        let (topics, principal) = (call.topics(), call.client.login.principal());
        let limit = |kind, applies: bool| {
            let (quotas, user) = (topics.image.quotas(), principal.name());
            applies.then(|| call.services.quotas.of_client(quotas, kind, user, &call.client_id))?
        };
        let is_fetch = [ApiKey::Fetch as i16, ApiKey::ShareFetch as i16].contains(&R::KEY);
        let mutated = request.mutated_topics(call);
        let produced = limit(QuotaKind::ProducerByteRate, R::KEY == ApiKey::Produce as i16);
        let fetched = limit(QuotaKind::ConsumerByteRate, is_fetch);
        let mutations = limit(QuotaKind::ControllerMutationRate, !mutated.is_empty());
        let request_time = limit(QuotaKind::RequestPercentage, true);
        [&produced, &fetched, &mutations, &request_time].into_iter().flatten().next()?;

        let mute = call.client.mute.get_or_init(Arc::default).clone();
        let produced = produced.map(|limit| (limit.clone(), limit.record(bytes as f64)));
        produced.iter().for_each(|(_, time)| mute.extend(*time));
        if let Some(limit) = &fetched {
            // Small replies spread a consumer's quota evenly over time. A consumer that is over its quota,
            // as on a new connection, gets only the first batch.
            let max_bytes = if limit.record(0.0).is_zero() { limit.per_window() as i32 } else { 0 };
            request.limit_reply(max_bytes.max(1));
        }
        let before =
            mutated.into_iter().map(|it| (it.clone(), partition_count(&topics.image, &it)));
        Some(Box::new(Self {
            services: call.services.clone(),
            mute,
            client: (principal, call.client_id.clone(), call.client.peer.ip().to_canonical()),
            version: call.version,
            produced,
            fetched,
            mutations: mutations.map(|limit| (limit, before.collect())),
            request_time,
            is_fetch,
        }))
    }

    /// Returns the wait after which the client may change partitions again, if it may not now.
    pub fn wait_for_mutations(&self) -> Option<Duration> {
        let (limit, _) = self.mutations.as_ref()?;
        Some(limit.record(0.0))
            .filter(|it| !it.is_zero())
            .inspect(|it| limit.note_throttle_time(*it))
    }

    /// Counts the reply, and gives it the longest of the throttle times.
    pub fn finish<T: Encodable + ThrottleTime>(self, reply: &mut Reply<T>) {
        let fetched = self.fetched.map(|limit| {
            let records: usize = reply.extents.iter().flatten().map(|it| it.size()).sum();
            let bytes = records + reply.response.compute_size(self.version).unwrap_or(0);
            (limit.clone(), limit.record(bytes as f64))
        });
        let mutated = self.mutations.map(|(limit, before)| {
            let topics = self.services.catalog.topics();
            let changes = before
                .iter()
                .map(|(name, count)| count.abs_diff(partition_count(&topics.image, name)));
            (limit.clone(), limit.record(changes.map(f64::from).sum()))
        });
        let timed = self.request_time.map(|limit| (limit.clone(), limit.record(0.0)));
        let longest =
            [self.produced, fetched, mutated, timed].into_iter().flatten().max_by_key(|it| it.1);
        let Some((limit, time)) = longest.filter(|(_, time)| !time.is_zero()) else { return };
        reply.response.set_throttle_time(time.as_millis() as i32);
        self.mute.extend(time);
        limit.note_throttle_time(time);
        if self.is_fetch {
            let (principal, client_id, address) = self.client;
            self.services.quotas.note_throttled(ThrottledFetcher {
                client_id: client_id.to_string(),
                address,
                kind: limit.kind.name().to_owned(),
                user_and_quota: Some((principal.name().to_owned(), limit.quota)),
                throttle_time: time,
            });
        }
    }
}

fn partition_count(image: &Image, name: &str) -> i32 {
    image.topic(name).map_or(0, |it| it.partitions)
}

/// Counts the time that a thread has spent on a request since `began`, and all that it spends later. The
/// time in which the request waits, for records or for the disk, does not count.
pub(super) fn count_time(started: Started<'_>, limit: Limit, began: Instant) -> Started<'_> {
    record_time(&limit, began);
    match started {
        Started::Running(reply) => Started::Running(timed(reply, limit)),
        Started::Alone(reply) => Started::Alone(timed(reply, limit)),
        Started::Submitting(submitting) => Started::Submitting(Box::pin(async move {
            let Submitted(reply) = timed(submitting, limit.clone()).await;
            Submitted(timed(reply, limit))
        })),
    }
}

fn timed<'a, T: 'a>(mut work: BoxFuture<'a, T>, limit: Limit) -> BoxFuture<'a, T> {
    Box::pin(poll_fn(move |context| {
        let (began, outcome) = (Instant::now(), work.as_mut().poll(context));
        record_time(&limit, began);
        outcome
    }))
}

/// The quota is a percentage of one thread's time.
fn record_time(limit: &Limit, began: Instant) {
    limit.record(began.elapsed().as_secs_f64() * 100.0);
}

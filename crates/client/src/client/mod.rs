//! Routes each request to the right broker, and retries it when the route has changed.

pub(crate) mod commits;
pub(crate) mod configs;
pub(crate) mod fetch;
pub(crate) mod groups;
pub(crate) mod import;
mod last_records;
pub(crate) mod offsets;
pub(crate) mod partitions;
pub(crate) mod quotas;
mod security;
pub(crate) mod share_offsets;
pub(crate) mod topics;
pub(crate) mod transactions;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use clattering_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use clattering_protocol::{ErrorCode, HTTP_ADDRESS_TAG, NO_MAJORITY_TAG, StrBytes};
use clattering_records::Timestamp;

use crate::connection::{Connection, VersionedRequest, api_versions_request};
use crate::error::{check, check_with};
use crate::{Credentials, Error, Result, Topic};

/// A call is retried for this long, which is enough for a broker's restart.
const RETRY_TIME: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Client {
    /// The broker that gets the requests that any broker can serve. In a cluster, the next broker
    /// takes its place when it fails.
    bootstrap: String,
    credentials: Credentials,
    /// Once this flag is set, the client retries nothing and waits for no rebalance.
    pub stop: Arc<AtomicBool>,
    connections: HashMap<String, Connection>,
    brokers: HashMap<i32, String>,
    /// This has each coordinator's address, by the key type of FindCoordinator and the key.
    coordinators: HashMap<(i8, String), String>,
    pub(crate) known_topics: HashMap<String, Topic>,
}

#[derive(Clone, Copy)]
pub(crate) enum Route<'a> {
    Any,
    Broker(i32),
    CoordinatorOf(&'a str),
    TransactionCoordinatorOf(&'a str),
}

impl Client {
    /// Connects to the first server of a comma-separated list that answers. If none answers, the
    /// call fails without a retry.
    pub fn connect(servers: &str, credentials: Credentials) -> Result<Self> {
        let mut failure = Error::Invalid("no bootstrap server is given".into());
        for address in servers.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            match Connection::open(address, &credentials) {
                Ok(connection) => {
                    let connections = [(address.to_owned(), connection)].into();
                    let (stop, brokers, coordinators, known_topics) = Default::default();
                    let bootstrap = address.to_owned();
                    return Ok(Self {
                        bootstrap,
                        credentials,
                        stop,
                        connections,
                        brokers,
                        coordinators,
                        known_topics,
                    });
                }
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    /// Returns the server that answered, as `HOST:PORT`.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Returns the bootstrap server's HTTP address, if it is a Clattering broker that serves HTTP.
    pub fn http_address(&self) -> Option<SocketAddr> {
        let Connection { api_versions, peer, .. } = self.connections.get(&self.bootstrap)?;
        let text = api_versions.unknown_tagged_fields.get(&HTTP_ADDRESS_TAG)?;
        let bound: SocketAddr = str::from_utf8(text).ok()?.parse().ok()?;
        let is_ours = bound.ip().is_loopback() && peer.ip().is_loopback();
        Some(if is_ours { bound } else { SocketAddr::new(peer.ip(), bound.port()) })
    }

    /// Returns the bootstrap server's warning, if it is a Clattering node that has no majority now.
    pub fn no_majority_warning(&mut self) -> Result<Option<String>> {
        let tags = self
            .retry(|client| client.call(Route::Any, &api_versions_request()))?
            .unknown_tagged_fields;
        Ok(tags.get(&NO_MAJORITY_TAG).map(|text| String::from_utf8_lossy(text).into_owned()))
    }

    pub fn cluster_id(&mut self) -> Result<String> {
        Ok(self.retry(Self::cluster_metadata)?.cluster_id.unwrap_or_default().to_string())
    }

    pub fn broker_ids(&mut self) -> Result<Vec<i32>> {
        Ok(self.cluster_metadata()?.brokers.iter().map(|broker| broker.node_id.0).collect())
    }

    fn cluster_metadata(&mut self) -> Result<MetadataResponse> {
        self.metadata(&MetadataRequest::default().with_topics(Some(Vec::new())))
    }

    pub(crate) fn metadata(&mut self, request: &MetadataRequest) -> Result<MetadataResponse> {
        let reply = self.call(Route::Any, request)?;
        let brokers = reply.brokers.iter().map(|it| (it.node_id.0, address(&it.host, it.port)));
        self.brokers = brokers.collect();
        Ok(reply)
    }

    pub(crate) fn call<R: VersionedRequest>(
        &mut self,
        route: Route<'_>,
        request: &R,
    ) -> Result<R::Response> {
        let address = self.resolve(route)?;
        let outcome = self.call_at(address.clone(), request);
        if outcome.is_err() && address == self.bootstrap && self.brokers.len() > 1 {
            let mut others = self.brokers.values().filter(|other| **other != address);
            let next =
                others.clone().filter(|other| **other > address).min().or(others.by_ref().min());
            self.bootstrap = next.cloned().unwrap_or(address);
        }
        outcome
    }

    fn call_at<R: VersionedRequest>(
        &mut self,
        address: String,
        request: &R,
    ) -> Result<R::Response> {
        let connection = match self.connections.entry(address.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(Connection::open(&address, &self.credentials)?),
        };
        connection
            .renew_login(&self.credentials)
            .and_then(|()| connection.call(request, &self.stop))
            .inspect_err(|_| drop(self.connections.remove(&address)))
    }

    fn resolve(&mut self, route: Route<'_>) -> Result<String> {
        match route {
            Route::Any => Ok(self.bootstrap.clone()),
            Route::Broker(id) => {
                if !self.brokers.contains_key(&id) {
                    check(ErrorCode::LeaderNotAvailable.code(), "broker", &id.to_string())?;
                }
                Ok(self.brokers[&id].clone())
            }
            Route::CoordinatorOf(group) => self.find_coordinator(0, "group", group),
            Route::TransactionCoordinatorOf(id) => self.find_coordinator(1, "transactional id", id),
        }
    }

    fn find_coordinator(&mut self, key_type: i8, kind: &str, name: &str) -> Result<String> {
        let key = (key_type, name.to_owned());
        if !self.coordinators.contains_key(&key) {
            let request =
                FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(name));
            let found = self.call(Route::Any, &request)?;
            check_with(found.error_code, &found.error_message, kind, name)?;
            self.coordinators.insert(key.clone(), address(&found.host, found.port));
        }
        Ok(self.coordinators[&key].clone())
    }

    /// Calls `attempt` until it succeeds or fails for good, so `attempt` must be safe to repeat.
    pub(crate) fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut first_failure = None;
        loop {
            match attempt(self) {
                Err(failure)
                    if failure.is_retriable()
                        && !self.stop.load(Ordering::Relaxed)
                        && first_failure.get_or_insert_with(Instant::now).elapsed()
                            < RETRY_TIME =>
                {
                    self.coordinators.clear();
                    self.known_topics.clear();
                    thread::sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from(text.to_owned()).into()
}

pub(crate) fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

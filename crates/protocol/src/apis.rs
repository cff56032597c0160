//! An API that the broker serves, and its range of versions. The broker has the list of them.

use kafka_protocol::messages::ApiKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServedApi {
    pub key: ApiKey,
    pub min_version: i16,
    pub max_version: i16,
}

/// Decoding can reserve about 150 times a request's size, so only Produce, which is walked
/// before it is decoded, may be larger than this.
const MAX_DECODED_REQUEST_BYTES: usize = 8 << 20;

impl ServedApi {
    pub const fn new(key: ApiKey, min_version: i16, max_version: i16) -> Self {
        Self { key, min_version, max_version }
    }

    pub fn serves(self, version: i16) -> bool {
        (self.min_version..=self.max_version).contains(&version)
    }

    /// Like Kafka, we advertise Produce from v0: librdkafka stops compressing otherwise.
    pub fn advertised_min_version(self) -> i16 {
        if self.key == ApiKey::Produce { 0 } else { self.min_version }
    }

    /// The largest request of this API, given `socket.request.max.bytes`.
    pub(crate) fn max_request_bytes(self, configured: usize) -> usize {
        if self.key == ApiKey::Produce {
            configured
        } else {
            configured.min(MAX_DECODED_REQUEST_BYTES)
        }
    }
}

//! The features that the broker reports (KIP-584). Their levels are fixed.

/// Admin tools take this feature's level for the broker's version. It has no level 0.
pub(super) const METADATA_VERSION: &str = "metadata.version";

/// These features are KIP-848, the behaviour of Kafka 4.4, share groups with dead-letter topics, and
/// KIP-890. A client that sees the last no longer sends AddPartitionsToTxn.
pub(super) const FEATURES: [(&str, i16); 4] = [
    ("group.version", 1),
    (METADATA_VERSION, 33),
    ("share.version", 2),
    ("transaction.version", 2),
];

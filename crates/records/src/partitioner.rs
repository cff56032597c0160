//! Where a record with a key belongs.

/// The partition that Java's producer chooses for `key`, out of one or more.
pub fn partition_for_key(key: &[u8], partitions: i32) -> i32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED).cast_signed() & i32::MAX) % partitions
}

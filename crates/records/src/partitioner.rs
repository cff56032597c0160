//! Chooses the partition for a record with a key.

/// Returns the partition that Java's producer chooses for `key`. `partitions` must be at least 1.
pub fn partition_for_key(key: &[u8], partitions: i32) -> i32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED).cast_signed() & i32::MAX) % partitions
}
